"""Timers, test scenes and the table of results."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from osgeo import gdal

from tools.files import write_raster
from tools.harness import SHARED, QgisProcess, create_scratch_directory

THREADS = os.cpu_count() or 1
TILED = ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1", "NUM_THREADS=ALL_CPUS", "BIGTIFF=IF_SAFER"]
SCENE = (7072, 7072)  # 50 million cells, as a Landsat scene has
# Each measurement is repeated, because the first allocation of a large result causes page faults,
# which cost up to 2 s per GB in a virtual machine. An immediate second run avoids them.
REPEAT_COUNT = 2
get_scratch_directory = cache(create_scratch_directory)
get_qgis_process = cache(QgisProcess)


def read_sample_raster(name: str = "gewata/landsat.tif") -> np.ndarray:
    """Read the raster `name` from the shared data directory. The default has 6 Landsat bands."""
    with gdal.ExceptionMgr():
        return gdal.Open(str(SHARED / "data" / name)).ReadAsArray()


def tile_by_mirroring(cells: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Return `cells` with the last two axes extended by reflection, or cropped, to `shape`."""
    padding = [
        (0, max(target_side - current_side, 0))
        for target_side, current_side in zip(shape, cells.shape[-2:], strict=True)
    ]
    padded = np.pad(cells, [(0, 0)] * (cells.ndim - 2) + padding, "symmetric")
    return np.ascontiguousarray(padded[..., : shape[0], : shape[1]])


def build_31_band_stack() -> np.ndarray:
    """Return 31 float32 bands: five shifted copies of the 6-band sample, and its tree cover.

    31 is the band count of the published study that `upscaleplots` implements.
    """
    dates = [
        np.roll(read_sample_raster(), (3 * date, -2 * date), (1, 2)) * (1 + 0.1 * date)
        for date in range(5)
    ]
    return np.concatenate(
        [*dates, read_sample_raster("gewata/tree_cover_vcf.tif")[None]], dtype=np.float32
    )


def save_scratch_raster(
    name: str, cells: np.ndarray, options: list[str] = TILED, **raster_options: object
) -> Path:
    """Write `cells` to `name`.tif in the temporary directory, and return the path."""
    return write_raster(
        get_scratch_directory() / f"{name}.tif", cells, options=options, **raster_options
    )


def measure_seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """The minimum wall time of `repeats` calls, which excludes compilation in the first."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def find_min_interleaved(*timers: Callable[[], float], rounds: int) -> list[float]:
    """Call each of `timers` `rounds` times, and return the minimum seconds that each reports.

    The calls are interleaved, so that machine load affects all timers equally.
    """
    return np.min([[timer() for timer in timers] for _ in range(rounds)], axis=0).tolist()


def measure_interleaved(
    *functions: Callable[[], object], rounds: int = 4, repeats: int = 1
) -> list[float]:
    """Return the minimum wall time in seconds of each of `functions`, called in alternation."""
    return find_min_interleaved(
        *(partial(measure_seconds, function, repeats) for function in functions), rounds=rounds
    )


class Usage(NamedTuple):
    """The run time and peak resident memory of a process."""

    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.gigabytes:.2f} GB"


def measure_process(command: list[str], environment: dict[str, str]) -> Usage:
    """The wall time and peak memory of a whole process."""
    # A child inherits its parent's peak memory, so a small intermediate process runs the command.
    probe = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    process = subprocess.run(
        [sys.executable, "-c", probe, *command], env=environment, capture_output=True, text=True
    )
    if process.returncode:
        raise RuntimeError(process.stderr[-3000:])
    elapsed, kilobytes = map(float, process.stdout.split())
    return Usage(elapsed, kilobytes * 1024 / 1e9)


def measure_end_to_end(algorithm: str, **parameters: object) -> Usage:
    """Run `algorithm` in `qgis_process`, and return its wall time and peak memory.

    `{out}` in a parameter value is replaced with a temporary output directory.
    """
    with tempfile.TemporaryDirectory(dir=get_scratch_directory()) as output_directory:
        defaults = {"OUTPUT": "{out}/map.tif"}
        command = get_qgis_process().build_command(algorithm, **(defaults | parameters))
        environment = get_qgis_process().environment
        return measure_process(
            [argument.replace("{out}", output_directory) for argument in command], environment
        )


class ResultTable:
    """A Markdown table whose header and rows are printed as they are added."""

    def __init__(self, *columns: str) -> None:
        columns = columns or ("Job", "Landgrain", "Against", "Result", "Target")
        self.print_row(*columns)
        self.print_row(*["---"] * len(columns))

    def print_row(self, *cells: object) -> None:
        print(f"| {' | '.join(map(str, cells))} |", flush=True)

    def add_result(
        self,
        job: str,
        landgrain_result: object,
        peer_result: object = "",
        result: str = "",
        target: str = "",
    ) -> None:
        """Print a row of the five default columns. `job` is the label of the benchmark."""
        self.print_row(job, landgrain_result, peer_result, result, target)

    def add_speedup(
        self,
        job: str,
        landgrain_seconds: float,
        peer: str,
        peer_seconds: float,
        min_ratio: float | None = None,
    ) -> None:
        """Print a row with the speedup over program `peer`, whose target is >= `min_ratio`."""
        ratio = peer_seconds / landgrain_seconds
        target = "" if min_ratio is None else format_target(f"{min_ratio:g}x", ratio >= min_ratio)
        self.add_result(
            job,
            f"{landgrain_seconds:.3g} s",
            f"{peer}: {peer_seconds:.3g} s",
            f"{ratio:.3g}x faster",
            target,
        )

    def add_time_ratio(
        self,
        job: str,
        landgrain_seconds: float,
        baseline: str,
        peer_seconds: float,
        max_ratio: float,
    ) -> None:
        """Print a row with `landgrain_seconds / peer_seconds`, whose target is <= `max_ratio`."""
        ratio = landgrain_seconds / peer_seconds
        target = format_target(f"within {max_ratio:g}x", ratio <= max_ratio)
        self.add_result(
            job,
            f"{landgrain_seconds:.3g} s",
            f"{baseline}: {peer_seconds:.3g} s",
            f"{ratio:.3g}x the time",
            target,
        )

    def add_value_ratio(
        self, job: str, value: float, baseline: str, baseline_value: float, max_ratio: float | None
    ) -> None:
        """Print a row with `value / baseline_value`, whose target is <= `max_ratio`."""
        target = (
            ""
            if max_ratio is None
            else format_target(f"at most {max_ratio:g}x", value <= max_ratio * baseline_value)
        )
        self.add_result(
            job,
            f"{value:.4g}",
            f"{baseline}: {baseline_value:.4g}",
            f"{value / baseline_value:.3f}x",
            target,
        )

    def add_upper_limit(self, job: str, value: float, limit: float, unit: str) -> None:
        """Print a row with `value`, flagged as missed if it exceeds `limit`."""
        self.add_result(
            job, f"{value:.3g} {unit}", target=format_target(f"{limit:g} {unit}", value <= limit)
        )

    def add_resource_limit(self, job: str, usage: Usage, max_seconds: float | None = None) -> None:
        """Print a row with `usage`, flagged as missed if it exceeds 1.5 GB or `max_seconds`."""
        limits = "1.5 GB" if max_seconds is None else f"{max_seconds:g} s, 1.5 GB"
        is_met = usage.gigabytes <= 1.5 and usage.seconds <= (max_seconds or np.inf)
        self.add_result(job, usage, target=format_target(limits, is_met))


def format_target(target: str, is_met: bool) -> str:
    """Return the text `target`, with the suffix ": **missed**" unless `is_met`."""
    return target if is_met else f"{target}: **missed**"
