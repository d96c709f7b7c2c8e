"""Raster reading and writing through each back end of `core/io`, each in its own process."""

import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tools.harness import CHECKOUT, plugin_path

SHAPE = 6, 4000, 4000
THREAD_COUNT = 2
ROUND_COUNT = 3
LAYOUTS = {
    "Tiles": ("a.tif", {}),
    "Tiles, DEFLATE": ("a.tif", {"COMPRESS": "DEFLATE", "ZLEVEL": "1"}),
    "Strips, LZW": ("a.tif", {"TILED": "NO", "BLOCKYSIZE": "4", "COMPRESS": "LZW"}),
    "VRT mosaic": ("a.vrt", {}),
}


def measure_layout(layout: str) -> str:
    """Return the minimum seconds to write and to read a raster, and the process's peak memory."""
    plugin_path()
    from landgrain.core import ArraySource, open_raster
    from landgrain.core.raster.engine import Engine
    from landgrain.core.raster.geotiff import RasterOutputSpec
    from landgrain.core.raster.writer import write_rasters

    file_name, options = LAYOUTS[layout]
    band = np.random.default_rng(0).integers(1, 200, SHAPE[1:], np.uint8).astype(np.float32)
    source = ArraySource(np.broadcast_to(band, SHAPE))
    timings = []
    for _ in range(ROUND_COUNT):
        with TemporaryDirectory() as directory, Engine(THREAD_COUNT) as engine:
            path = Path(directory, file_name)
            start_time = time.perf_counter()
            write_rasters([source], [RasterOutputSpec(path)], engine, options=options)
            write_end_time = time.perf_counter()
            cell_count = sum(cells.size for *_, cells in engine.iter_tiles([open_raster(path)]))
            timings.append((write_end_time - start_time, time.perf_counter() - write_end_time))
            assert cell_count == np.prod(SHAPE)
    write_seconds, read_seconds = np.min(timings, axis=0)
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"{write_seconds:.2f} s | {read_seconds:.2f} s | {peak_gigabytes:.2f} GB"


def run_suite() -> None:
    """Print the time to write and read 384 MB of float32 in each layout, through each back end."""
    print("| Layout | Back end | Write | Read | Peak memory |\n" + "| --- " * 5 + "|")
    for layout in LAYOUTS:
        # Hiding the package osgeo selects the rasterio back end.
        for backend, setup in (("osgeo", "pass"), ("rasterio", "sys.modules['osgeo'] = None")):
            code = (
                f"import sys; {setup}; from benchmarks.backends import measure_layout; "
                f"print(measure_layout({layout!r}))"
            )
            row = subprocess.check_output([sys.executable, "-c", code], cwd=CHECKOUT, text=True)
            print(f"| {layout} | {backend} | {row.strip()} |", flush=True)
