"""Run time of each algorithm through the Python API, `processing.run` and `qgis_process`."""

import numpy as np

from .in_qgis import run_in_processing
from .jobs import LARGE, MEDIUM, SMALL, build_jobs
from .measure import (
    ResultTable,
    format_target,
    measure_end_to_end,
    measure_seconds,
)


def time_by_size() -> None:
    """Print each algorithm's run time at three raster sizes through each interface.

    A second table gives the longest intervals between cancellation checks and between progress
    updates.
    """
    print("Seconds through arrays / `processing.run` / `qgis_process`.\n")
    table = ResultTable(
        "Algorithm",
        "0.04 M cells",
        "2.6 M",
        "26 M",
        "Peak GB (1.5)",
        "Ten times the cells (11x)",
    )
    feedback_by_algorithm = {}
    for name in build_jobs(SMALL):
        times = {}
        for side in (SMALL, MEDIUM, LARGE):
            job = build_jobs(side)[name]
            repeats = 2 if side == SMALL else 1  # the first call includes JIT compilation
            arrays = measure_seconds(job.on_arrays, repeats)
            feedbacks = [run_in_processing(name, job.parameters) for _ in range(repeats)]
            feedback_by_algorithm[name] = min(feedbacks, key=lambda feedback: feedback.seconds)
            usage = measure_end_to_end(name, **job.parameters)
            times[side] = (arrays, feedback_by_algorithm[name].seconds, usage.seconds)
        growth = max(np.divide(times[LARGE], times[MEDIUM]))
        cells = [
            " / ".join(f"{value:.2f}" for value in interface_seconds)
            for interface_seconds in times.values()
        ]
        checks = [
            (f"{usage.gigabytes:.2f}", usage.gigabytes <= 1.5),
            (f"{growth:.1f}x", growth <= 11),
        ]
        table.print_row(name, *cells, *(format_target(*check) for check in checks))
    print()
    table = ResultTable(
        "Algorithm, 26 M cells",
        "Longest wait for a cancel (2 s)",
        "Longest halt of the progress bar",
    )
    for name, feedback in feedback_by_algorithm.items():
        wait = np.diff(feedback.poll_times).max()
        table.print_row(
            name,
            format_target(f"{wait:.2f} s", wait < 2),
            f"{np.diff(feedback.progress_times).max():.2f} s",
        )


def run_suite() -> None:
    """Print the tables of run time by raster size and of cancellation latency."""
    time_by_size()
