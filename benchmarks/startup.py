"""Compilation time, the first run after precompilation, and the start-up time of small jobs."""

import io
import os
import resource
import shutil
import subprocess
import sys
import tarfile
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tools.harness import CHECKOUT, QgisProcess, create_scratch_directory, plugin_path

from .jobs import SMALL, build_jobs
from .measure import (
    ResultTable,
    format_target,
    measure_end_to_end,
    measure_interleaved,
    measure_process,
)

BASELINE_COMMIT = "233e489"  # release 0.2.0
# Runs the precompilation workloads on release 0.2.0, skipping the tools that 0.2.0 lacks.
BASELINE_SCRIPT = """
import logging, pathlib, tempfile
from landgrain.core.precompile_workloads import WORKLOADS, Inputs, Map, api
logging.disable()
Map.from_array = Map.of
with tempfile.TemporaryDirectory() as directory:
    inputs = Inputs(pathlib.Path(directory))
    for run_workload in WORKLOADS.values():
        try:
            run_workload(inputs)
        except AttributeError as error:
            if error.obj is not api:
                raise
"""
LOAD_PROVIDER_SCRIPT = (
    "import sys, time; sys.path.insert(0, sys.argv[1]); from qgis.core import QgsApplication\n"
    "app = QgsApplication([], False); start = time.perf_counter(); import landgrain\n"
    "plugin = landgrain.classFactory(None); plugin.initProcessing(); print(time.perf_counter() - "
    "start)"
)


class Duration(NamedTuple):
    """The seconds that a process took. `cpu` includes its child processes."""

    wall: float
    cpu: float


def measure_python(plugin_directory: Path, *arguments: str) -> Duration:
    """Run Python on the package in `plugin_directory`, which holds its own kernel cache."""
    initial_usage, start_time = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments],
        cwd=plugin_directory,
        env=remove_cache_variables(os.environ),
        stdout=subprocess.DEVNULL,
        check=True,
    )
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = usage.ru_utime + usage.ru_stime - initial_usage.ru_utime - initial_usage.ru_stime
    return Duration(time.perf_counter() - start_time, cpu_seconds)


def remove_cache_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """Return `environment` as users have it: kernels and bytecode are cached in the package."""
    names = ("NUMBA_CACHE_DIR", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in environment.items() if name not in names}


def copy_plugin() -> Path:
    """Return a new directory that contains the plugin `landgrain`, without any cache."""
    directory = create_scratch_directory()
    patterns = shutil.ignore_patterns(".*", "__pycache__", "build", "tests", "docs")
    shutil.copytree(CHECKOUT, directory / "landgrain", ignore=patterns)
    return directory


def extract_baseline() -> Path:
    """Return a new directory that contains `landgrain` 0.2.0, with the current workloads."""
    directory = create_scratch_directory()
    command = ["git", "archive", "--prefix=landgrain/", BASELINE_COMMIT]
    with tarfile.open(
        fileobj=io.BytesIO(subprocess.check_output(command, cwd=CHECKOUT))
    ) as archive:
        archive.extractall(directory, filter="data")
    shutil.copy(CHECKOUT / "core/precompile_workloads.py", directory / "landgrain/core")
    return directory


def time_compilation(table: ResultTable) -> None:
    """Compare the compilation of all kernels with 0.2.0.

    The CPU time of compilation is that of a run with an empty cache, less that of a second run.
    """
    precompile_arguments = ("-m", "landgrain.core.precompile")
    baseline_directory, directory = extract_baseline(), copy_plugin()
    baseline_cold, baseline_warm = (
        measure_python(baseline_directory, "-c", BASELINE_SCRIPT) for _ in range(2)
    )
    cold, warm = (
        measure_python(directory, *precompile_arguments, "--processes=1") for _ in range(2)
    )
    table.add_speedup(
        "Compiling every kernel, CPU time",
        cold.cpu - warm.cpu,
        "0.2.0",
        baseline_cold.cpu - baseline_warm.cpu,
        2,
    )
    directory = copy_plugin()
    parallel = measure_python(directory, *precompile_arguments)
    table.add_speedup(
        f"The whole precompilation in parallel ({parallel.cpu:.0f} s of CPU time), wall time",
        parallel.wall,
        "0.2.0 in one process",
        baseline_cold.wall,
        2,
    )
    time_first_run(table, directory)


def time_first_run(table: ResultTable, plugin_directory: Path) -> None:
    """Compare the first `upscaleplots` of a precompiled plugin with later runs."""
    qgis_process, output_directory = QgisProcess(), create_scratch_directory()
    command = qgis_process.build_command(
        "upscaleplots",
        **build_jobs(SMALL)["upscaleplots"].parameters,
        OUTPUT=output_directory / "map.tif",
        APPLICABILITY=output_directory / "applicability.tif",
        REPORT=output_directory / "report.html",
    )
    environment = remove_cache_variables(qgis_process.environment)
    environment["QGIS_PLUGINPATH"] = str(plugin_directory)
    first, *later = (measure_process(command, environment).seconds for _ in range(4))
    table.add_time_ratio("The first `upscaleplots`", first, "a later run", median(later), 1.3)


def time_small_jobs() -> None:
    """Print the provider's load time, and each algorithm's time in excess of `native:slope`."""
    command = [sys.executable, "-c", LOAD_PROVIDER_SCRIPT, plugin_path()]
    load_milliseconds = 1000 * min(
        float(subprocess.check_output(command, stderr=subprocess.DEVNULL)) for _ in range(3)
    )
    load_result = format_target(f"{load_milliseconds:.0f} ms", load_milliseconds <= 50)
    print(f"\nThe provider loads in {load_result} (50 ms).\n")
    jobs = build_jobs(SMALL)
    slope = partial(measure_end_to_end, "native:slope", INPUT=jobs["kmeans"].parameters["INPUT"])
    table = ResultTable("Algorithm, 0.04 M cells", "`native:slope`", "More than that (1.5 s)")
    for name, job in jobs.items():
        landgrain_seconds, native_seconds = measure_interleaved(
            partial(measure_end_to_end, name, **job.parameters), slope, rounds=3
        )
        extra_seconds = landgrain_seconds - native_seconds
        result = format_target(f"{extra_seconds:.2f} s", extra_seconds <= 1.5)
        table.print_row(name, f"{native_seconds:.2f} s", result)


def run_suite() -> None:
    """Print the tables of compilation and of small jobs."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # users' runs load cached bytecode
    time_compilation(ResultTable())
    time_small_jobs()
