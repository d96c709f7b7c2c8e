"""Runs at the documented input size limits, with limits on memory, CPU time and open files."""

import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tools.files import TRANSFORM, make_point_wkts, write_sparse, write_vector

from .measure import (
    TILED,
    ResultTable,
    get_qgis_process,
    get_scratch_directory,
    measure_process,
    read_sample_raster,
    save_scratch_raster,
    tile_by_mirroring,
)

# Polls resident memory: RLIMIT_AS would also count address space that threads only reserve.
RESOURCE_LIMIT_SCRIPT = """
import pathlib, resource, subprocess, sys, time
resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
resource.setrlimit(resource.RLIMIT_CPU, (int(sys.argv[1]),) * 2)
run = subprocess.Popen(sys.argv[2:])
while run.poll() is None:
    pages = int(pathlib.Path(f"/proc/{run.pid}/statm").read_text().split()[1])
    if pages * resource.getpagesize() > 2e9:
        run.kill()
    time.sleep(0.05)
sys.exit(run.returncode)
"""


class Case(NamedTuple):
    """A benchmark run: its label (`job`), algorithm, parameter factory and limits."""

    job: str
    algorithm: str
    parameters: Callable[[], dict]
    seconds: int = 60  # the limit on CPU time, which machine load hardly affects
    expected_error: str = ""  # a substring of the error message, if the run must fail
    cache: str = "5%"  # GDAL_CACHEMAX


def build_sparse_input(kind: str) -> dict:
    """Return INPUT and EXTENT for a sparse raster with 2,000,000 cells per side.

    `kind` is the file extension, "tif" or "vrt". EXTENT covers the 500 x 500 stored cells.
    """
    cells = tile_by_mirroring(read_sample_raster("naip_chico/chico_2020_9.tif")[3], (500, 500))
    path, extent = write_sparse(
        get_scratch_directory() / f"sparse_{kind}.{kind}", cells, 2_000_000, 0
    )
    return {"INPUT": path, "EXTENT": extent}


def build_many_threads_input(**extra_parameters: object) -> dict:
    """Return the parameters of a run with THREADS=64 on a 5,000 x 5,000 raster."""
    return {
        "INPUT": save_scratch_raster(
            "scene", tile_by_mirroring(read_sample_raster(), (5000, 5000))
        ),
        "THREADS": 64,
    } | extra_parameters


def build_sites_input(count: int, **extra_parameters: object) -> dict:
    """Return `evaluateproxy` parameters with a random binary raster and `count` random sites."""
    random = np.random.default_rng(0)
    rows, cols = random.integers(0, 1000, (2, count))
    path = get_scratch_directory() / f"sites_{count}.gpkg"
    if count > 100_000:
        path = path.with_suffix(".csv")
        x, y = TRANSFORM[0] + 30 * cols + 15, TRANSFORM[3] - 30 * rows - 15
        np.savetxt(path, np.column_stack([x, y]), "%d", ",", header="x,y", comments="")
    else:
        write_vector(
            path, make_point_wkts(rows, cols), kind=[f"type {index}" for index in range(count)]
        )
    proxy = save_scratch_raster("proxy", (random.random((1000, 1000)) < 0.001).astype("u1"))
    return {
        "INPUT": proxy,
        "SITES": path,
        "OUTPUT": get_scratch_directory() / "hits.csv",
    } | extra_parameters


def build_references_input() -> dict:
    """Return `coverfraction` parameters with 600 canopy height tiles as REFERENCE."""
    heights = np.random.default_rng(0).uniform(0, 5, (60, 60)).astype("f4")
    x, _, _, y, _, _ = TRANSFORM
    tiles = [
        save_scratch_raster(
            f"tile_{index}",
            heights,
            transform=(x + index % 30 * 60, 1, 0, y - index // 30 * 60, 0, -1),
        )
        for index in range(600)
    ]
    return {"GRID": save_scratch_raster("coarse", heights), "REFERENCE": tiles, "THRESHOLD": 2}


def build_plots_input(count: int, **extra_parameters: object) -> dict:
    """Return INPUT, a 1,000 x 1,000 raster, and PLOTS, a CSV file of `count` random plots."""
    rows, cols = np.random.default_rng(0).integers(0, 1000, (2, count))
    x, y = TRANSFORM[0] + 30 * cols + 15, TRANSFORM[3] - 30 * rows - 15
    table = np.column_stack([x, y, read_sample_raster("gewata/tree_cover_vcf.tif")[rows, cols]])
    np.savetxt(
        path := get_scratch_directory() / "plots.csv",
        table,
        "%d",
        ",",
        header="x,y,cover",
        comments="",
    )
    return {
        "INPUT": save_scratch_raster("corner", read_sample_raster()[:, :1000, :1000]),
        "PLOTS": path,
    } | extra_parameters


def build_many_bands_input(options: Sequence[str] = (), **extra_parameters: object) -> dict:
    """Return `woodycover` parameters for a 1,024-band raster with GeoTIFF creation `options`."""
    image = np.tile(read_sample_raster()[:, :160, :160], (171, 1, 1))[:1024]
    image = image + np.random.default_rng(0).normal(0, 20, image.shape).astype("f4")
    cover = save_scratch_raster(
        "cover", read_sample_raster("gewata/tree_cover_vcf.tif")[:160, :160]
    )
    return {
        "INPUT": save_scratch_raster("bands", image, list(options)),
        "REFERENCE": cover,
        "COVER_UNITS": "percent",
    } | extra_parameters


SPARSE_JOB_TEMPLATE = "A small EXTENT of a sparse {} 2,000,000 cells a side"
CASES = [
    # QGIS fills GDAL's block cache when it opens this file, so `cache` is fixed at 400 MB, which
    # is the default on a machine with 8 GB of memory.
    Case(
        SPARSE_JOB_TEMPLATE.format("GeoTIFF"),
        "glcmtextures",
        partial(build_sparse_input, "tif"),
        cache="400",
    ),
    Case(SPARSE_JOB_TEMPLATE.format("VRT"), "glcmtextures", partial(build_sparse_input, "vrt")),
    Case(
        SPARSE_JOB_TEMPLATE.format("VRT"), "structuraldiversity", partial(build_sparse_input, "vrt")
    ),
    Case(SPARSE_JOB_TEMPLATE.format("VRT"), "kmeans", partial(build_sparse_input, "vrt")),
    Case("THREADS=64 on 25 M cells", "glcmtextures", build_many_threads_input, 120),
    Case("THREADS=64 on 25 M cells", "kmeans", build_many_threads_input, 120),
    Case(
        "100,000 distinct types",
        "evaluateproxy",
        partial(build_sites_input, 100_000, TYPE_FIELD="kind"),
    ),
    Case("100,000 plots", "upscaleplots", partial(build_plots_input, 100_000, FIELDS="cover"), 180),
    Case(
        "100,000 plots, `idw`",
        "upscaleplots",
        partial(build_plots_input, 100_000, FIELDS="cover", METHOD="idw"),
        300,
    ),
    Case(
        "1,000,000 plots",
        "upscaleplots",
        partial(build_plots_input, 10**6, FIELDS="cover"),
        30,
        "the limit",
    ),
    Case("1,024 bands", "woodycover", build_many_bands_input, 120),
    Case(
        "1,024 bands in one compressed tile",
        "woodycover",
        partial(build_many_bands_input, TILED),
        120,
    ),
    Case(
        "1,024 bands, `forest`", "woodycover", partial(build_many_bands_input, METHOD="forest"), 240
    ),
    Case("5,000 plots", "representativeness", partial(build_plots_input, 5000)),
    Case("20,000 plots", "representativeness", partial(build_plots_input, 20_000)),
    Case("600 references", "coverfraction", build_references_input),
    Case("1,000,000 sites in a CSV", "evaluateproxy", partial(build_sites_input, 1_000_000), 120),
    Case(
        "2,000,000 sites in a CSV",
        "evaluateproxy",
        partial(build_sites_input, 2_000_000),
        30,
        "the limit",
    ),
]


def get_child_cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def run_suite(cases: list[Case] = CASES) -> None:
    """Run each of `cases` under resource limits, and print its CPU time and peak memory."""
    table = ResultTable()
    for case in cases:
        parameters = {"OUTPUT": get_scratch_directory() / "limit.tif"} | case.parameters()
        command = get_qgis_process().build_command(case.algorithm, **parameters)
        limited_command = [sys.executable, "-c", RESOURCE_LIMIT_SCRIPT, str(case.seconds), *command]
        job = f"`{case.algorithm}`: {case.job}"
        start = get_child_cpu_seconds()
        try:
            usage = measure_process(
                limited_command, get_qgis_process().environment | {"GDAL_CACHEMAX": case.cache}
            )
        except RuntimeError as error:
            if case.expected_error and case.expected_error in str(error):
                table.add_result(
                    job,
                    f"refused in {get_child_cpu_seconds() - start:.2g} s",
                    target=f"{case.seconds:g} s",
                )
            else:
                print(error, file=sys.stderr)
                table.add_result(job, "failed", target="**missed**")
        else:
            table.add_resource_limit(
                job, usage._replace(seconds=get_child_cpu_seconds() - start), case.seconds
            )
