"""preparescene and timeseries against reading and writing their files, and a small AREA."""

import json
import sys
from pathlib import Path

import numpy as np

from tools.downloads import generate_clouds, generate_season_curve, write_landsat
from tools.files import TRANSFORM, make_box_wkt, write_vector

from .measure import (
    SCENE,
    TILED,
    ResultTable,
    get_qgis_process,
    get_scratch_directory,
    measure_end_to_end,
    measure_process,
    read_sample_raster,
    save_scratch_raster,
    tile_by_mirroring,
)

DATE_COUNT = 23  # one year at the 16-day interval of MODIS or Landsat
# The I/O baseline: it decodes every block of `paths` and writes `bands` Float32 bands on all cores.
COPY_SCRIPT = """
import json, os, sys
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
import numpy as np
from osgeo import gdal
gdal.UseExceptions()
gdal.SetCacheMax(200 << 20)
paths, bands, target = json.loads(sys.argv[1])
first, lock = gdal.Open(paths[0]), Lock()
width, height = first.RasterXSize, first.RasterYSize
options = ["TILED=YES", "INTERLEAVE=BAND", "BIGTIFF=IF_SAFER"]
out = gdal.GetDriverByName("GTiff").Create(target, width, height, bands, gdal.GDT_Float32, options)
def copy(top):
    rows = min(256, height - top)
    for path in paths:
        cells = gdal.Open(path).ReadAsArray(0, top, width, rows)
    cells = cells.reshape(-1, rows, width)[0].astype(np.float32)
    with lock:
        for band in range(bands):
            out.GetRasterBand(band + 1).WriteArray(cells, 0, top)
        out.FlushCache()
list(ThreadPoolExecutor(os.cpu_count()).map(copy, range(0, height, 256)))
out.Close()
os.remove(target)
"""


def compare_with_copy(
    table: ResultTable,
    job: str,
    files: list[Path],
    bands: int,
    algorithm: str,
    **parameters: object,
) -> None:
    """Time `algorithm` against a GDAL copy of `files` plus the startup time of QGIS."""
    environment = get_qgis_process().environment
    task = json.dumps([list(map(str, files)), bands, str(get_scratch_directory() / "copy.tif")])
    landgrain_runs, copy_runs, startup_runs = [], [], []
    for _ in range(2):
        landgrain_runs.append(measure_end_to_end(algorithm, **parameters))
        copy_runs.append(measure_process([sys.executable, "-c", COPY_SCRIPT, task], environment))
        startup_runs.append(
            measure_process(["qgis_process", "help", f"landgrain:{algorithm}"], environment)
        )
    baseline_seconds = min(copy_runs).seconds + min(startup_runs).seconds
    table.add_time_ratio(
        job, min(landgrain_runs).seconds, "starting QGIS, reading and writing", baseline_seconds, 2
    )
    table.add_resource_limit(
        f"{job}: memory", max(landgrain_runs, key=lambda usage: usage.gigabytes)
    )


def time_prepare_scene(table: ResultTable, shape: tuple[int, int]) -> None:
    """Print the time and memory of `preparescene` on one and three synthetic Landsat products."""
    image = tile_by_mirroring(read_sample_raster().astype("f4"), shape) / 1e4
    products = [
        write_landsat(
            get_scratch_directory(),
            image,
            tile_by_mirroring(cloud, shape),
            f"2024-0{month}-01",
            options=TILED,
        )
        for month, cloud in enumerate(generate_clouds((3, 900, 900), 0.2, 0, 20), 1)
    ]
    for job, scene_paths, indices in (
        ("preparescene, one scene", products[:1], []),
        ("preparescene, the median of three and two indices", products, ["ndvi", "evi"]),
    ):
        files = [file for product in scene_paths for file in product.glob("*.TIF")]
        compare_with_copy(
            table, job, files, 6 + len(indices), "preparescene", SCENES=scene_paths, INDICES=indices
        )


def time_time_series(table: ResultTable, shape: tuple[int, int]) -> None:
    """Print the time and memory of `timeseries` on DATE_COUNT synthetic NDVI dates of `shape`."""
    days, cover = (
        np.arange(DATE_COUNT) * 16,
        read_sample_raster("gewata/tree_cover_vcf.tif").clip(0, 100),
    )
    ndvi = (
        2000
        + read_sample_raster()[3] / 10
        + 5000 * generate_season_curve(days, 80.0 + cover, 300.0 - cover)
    )
    names = (np.datetime64("2021-01-01") + days.astype("m8[D]")).astype(str).tolist()
    files = [
        save_scratch_raster("series", tile_by_mirroring(ndvi.astype("i2"), shape), names=names),
        save_scratch_raster(
            "clouds",
            tile_by_mirroring(generate_clouds(ndvi.shape, 1 / 3, 0, 20).astype("u1"), shape),
        ),
    ]
    parameters = {"INPUT": files[0], "CLOUDS": files[1], "SEASON": "{out}/season.tif"}
    compare_with_copy(
        table, f"timeseries, {DATE_COUNT} dates", files, 12 + 8, "timeseries", **parameters
    )


def time_small_area(table: ResultTable, shape: tuple[int, int]) -> None:
    """Print the run time of a 500 x 500 AREA of a `shape` raster, against a clipped raster."""
    image, (top, left) = (
        tile_by_mirroring(read_sample_raster(), shape),
        (side // 2 for side in shape),
    )
    corner = TRANSFORM[0] + 30 * left, 30, 0, TRANSFORM[3] - 30 * top, 0, -30
    full_scene = save_scratch_raster("whole", image)
    clipped_scene = save_scratch_raster(
        "alone", image[:, top : top + 500, left : left + 500], transform=corner
    )
    area = write_vector(
        get_scratch_directory() / "small.gpkg", [make_box_wkt(top, left, top + 500, left + 500)]
    )
    for algorithm in ("glcmtextures", "structuraldiversity", "kmeans"):
        landgrain_seconds, baseline_seconds = (
            min(measure_end_to_end(algorithm, **parameters) for _ in range(2)).seconds
            for parameters in ({"INPUT": full_scene, "AREA": area}, {"INPUT": clipped_scene})
        )
        table.add_time_ratio(
            f"{algorithm}, an AREA of 500 x 500 cells",
            landgrain_seconds,
            "clipped",
            baseline_seconds,
            1.25,
        )


def run_suite(shape: tuple[int, int] = SCENE) -> None:
    """Print the run times of `preparescene`, `timeseries` and a small AREA on `shape` rasters."""
    table = ResultTable()
    for benchmark in (time_prepare_scene, time_time_series, time_small_area):
        benchmark(table, shape)
