"""Dask workers against threads on one machine, and the throughput of the raster writer."""

from functools import partial

import numpy as np

from landgrain.core import ArraySource, glcm_textures
from landgrain.core.raster.engine import Engine
from landgrain.core.raster.writer import RasterOutputSpec, write_rasters
from tools.harness import LocalDask

from .jobs import build_jobs
from .measure import (
    THREADS,
    ResultTable,
    find_min_interleaved,
    get_scratch_directory,
    measure_end_to_end,
    measure_seconds,
    read_sample_raster,
    tile_by_mirroring,
)

SIDE = 5060


def run_suite() -> None:
    """Print run times on local Dask workers and on threads, and the raster writer's throughput."""
    table = ResultTable(
        "End to end, 26 M cells", f"{THREADS} threads", f"{THREADS} Dask workers", "Ratio"
    )
    with LocalDask() as dask:
        dask.add_workers(THREADS)
        for name in ("glcmtextures", "kmeans", "upscaleplots", "woodycover"):
            measure_end_to_end(name, SCHEDULER=dask.address, **build_jobs(200)[name].parameters)
            local, remote = (
                measure_end_to_end(name, **build_jobs(SIDE)[name].parameters, **extra_parameters)
                for extra_parameters in ({}, {"SCHEDULER": dask.address})
            )
            table.print_row(
                name,
                f"{local.seconds:.3g} s",
                f"{remote.seconds:.3g} s",
                f"{remote.seconds / local.seconds:.2f}x",
            )
        run_textures = partial(
            measure_end_to_end, "glcmtextures", **build_jobs(SIDE)["glcmtextures"].parameters
        )
        thread_seconds, mosaic_seconds, worker_seconds = find_min_interleaved(
            lambda: run_textures().seconds,
            lambda: run_textures(OUTPUT="{out}/map.vrt").seconds,
            lambda: run_textures(OUTPUT="{out}/map.vrt", SCHEDULER=dask.address).seconds,
            rounds=2,
        )
        print()
        job = "Textures as a mosaic, on workers"
        ResultTable().add_time_ratio(
            job,
            worker_seconds,
            "threads, the faster output",
            min(thread_seconds, mosaic_seconds),
            1.2,
        )
    print()
    table = ResultTable("The writer alone, on one thread", "Million values a second")
    textures = ArraySource(
        np.asarray(glcm_textures(tile_by_mirroring(read_sample_raster()[3], (3072, 3072))))
    )
    zstd = {"COMPRESS": "ZSTD", "ZSTD_LEVEL": "1"}
    for label, options in (("Default (plain)", {}), ("ZSTD, level 1", zstd)):

        def write_textures(options: dict[str, str] = options) -> None:
            """Write the texture raster once with the GeoTIFF creation `options`, for timing."""
            with Engine(1) as engine:
                write_rasters(
                    [textures],
                    [RasterOutputSpec(get_scratch_directory() / "written.tif")],
                    engine,
                    options=options,
                )

        table.print_row(label, f"{8 * 3072**2 / measure_seconds(write_textures, 2) / 1e6:.0f}")
