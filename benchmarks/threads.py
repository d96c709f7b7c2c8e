"""Two threads against one, for every algorithm."""

from collections.abc import Callable
from functools import partial

from .in_qgis import run_in_processing
from .jobs import LARGE, Job, build_jobs, build_single_band_jobs
from .measure import (
    REPEAT_COUNT,
    ResultTable,
    find_min_interleaved,
    format_target,
    measure_end_to_end,
    measure_seconds,
)

ROUNDS = 5


def format_speedup(run: Callable[[int], float], rounds: int, min_speedup: float = 0) -> str:
    """Format the seconds of `run(1)` and `run(2)`, where the argument is the thread count.

    The text includes their ratio, and is flagged as missed if that is below `min_speedup`.
    """
    one_thread_seconds, two_thread_seconds = find_min_interleaved(
        partial(run, 1), partial(run, 2), rounds=rounds
    )
    speedup = one_thread_seconds / two_thread_seconds
    text = f"{one_thread_seconds:.2f} / {two_thread_seconds:.2f} = {speedup:.2f}x"
    return format_target(text, speedup >= min_speedup)


def time_on_arrays(job: Job, threads: int) -> float:
    """Return the seconds that `job` takes through the Python API."""
    return measure_seconds(partial(job.on_arrays, threads=threads), REPEAT_COUNT)


def time_in_processing(name: str, job: Job, threads: int) -> float:
    """Return the seconds that `job` of algorithm `name` takes through `processing.run`."""
    return run_in_processing(name, job.parameters | {"THREADS": threads}).seconds


def time_qgis_process(name: str, job: Job, threads: int) -> float:
    """Return the seconds that `job` of algorithm `name` takes through `qgis_process`."""
    return measure_end_to_end(name, THREADS=threads, **job.parameters).seconds


def run_suite() -> None:
    """Print each algorithm's speedup from one to two threads, through each interface."""
    table = ResultTable(
        "Algorithm, 26 M cells", "Arrays (1.7x)", "`processing.run` (1.7x)", "`qgis_process`"
    )
    rows = [(name, name, job) for name, job in build_jobs(LARGE).items()]
    rows += [
        (f"{name}, 256 M cells", name, job) for name, job in build_single_band_jobs(16_000).items()
    ]
    for label, name, job in rows:
        table.print_row(
            label,
            format_speedup(partial(time_on_arrays, job), ROUNDS, 1.7),
            format_speedup(partial(time_in_processing, name, job), ROUNDS, 1.7),
            format_speedup(partial(time_qgis_process, name, job), 2),
        )
