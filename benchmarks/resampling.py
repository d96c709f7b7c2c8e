"""Landgrain's resampling against GDAL's warper: time, and dependence on the tiling."""

from collections.abc import Callable
from functools import partial

import numpy as np
from osgeo import gdal, gdal_array

from landgrain.core import ArraySource, Grid
from landgrain.core.raster.area_mean import AreaMean
from landgrain.core.raster.crs import build_grid
from landgrain.core.raster.grid import Window
from landgrain.core.raster.stack import resample_to_grid
from tools.files import TRANSFORM, UTM, get_crs_wkt

from .measure import ResultTable, measure_interleaved, read_sample_raster, tile_by_mirroring

SIDE = 3000
WindowReader = Callable[[Window], np.ndarray]


def warp_window(dataset: gdal.Dataset, grid: Grid, method: str, window: Window) -> np.ndarray:
    """Return `dataset` resampled to `window` of `grid` by `gdal.Warp` with algorithm `method`."""
    x, cell_width, _, y, _, cell_height = grid.crop_to(window).transform
    bounds = x, y + cell_height * window.height, x + cell_width * window.width, y
    size = {"width": window.width, "height": window.height}
    options = {"dstSRS": grid.crs, "outputBounds": bounds, "resampleAlg": method}
    return gdal.Warp("", dataset, format="MEM", **size, **options).ReadAsArray()


def read_tiled(read_window: WindowReader, grid: Grid, tile_side: int) -> np.ndarray:
    """Read all of `grid` in tiles of `tile_side` cells, as an array of shape (1, row, column)."""
    cells = np.empty((1, *grid.window.shape), np.float32)
    for tile in grid.window.split(tile_side):
        cells[tile.get_slices_in(grid.window)] = read_window(tile)
    return cells


def run_suite() -> None:
    """Print Landgrain's and GDAL's resampling times, and the fraction of tile-dependent cells."""
    band = tile_by_mirroring(read_sample_raster()[3], (SIDE, SIDE)).astype(np.float32)
    utm, neighbour = (get_crs_wkt(crs) for crs in (UTM, "EPSG:32735"))
    source = ArraySource(band, build_grid(SIDE, SIDE, TRANSFORM, utm))
    dataset = gdal_array.OpenArray(band)
    dataset.SetGeoTransform(TRANSFORM)
    dataset.SetProjection(utm)
    shifted = build_grid(2000, 2000, (TRANSFORM[0] + 100, 20, 0, TRANSFORM[3] - 100, 0, -20), utm)
    reprojected = build_grid(2000, 2000, (915_000, 20, 0, 7_280_000, 0, -20), neighbour)
    coarse = build_grid(400, 400, (TRANSFORM[0] + 100, 200, 0, TRANSFORM[3] - 100, 0, -200), utm)
    cases = [
        ("Bilinear, 4 M cells", shifted, "bilinear", resample_to_grid(source, shifted)),
        ("The same in another CRS", reprojected, "bilinear", resample_to_grid(source, reprojected)),
        ("Area-weighted mean of 7 M cells", coarse, "average", AreaMean(source, coarse)),
    ]
    table = ResultTable("One thread", "Landgrain", "GDAL", "Cells that depend on the tiling")
    with gdal.ExceptionMgr():
        for label, grid, method, resampled in cases:
            readers = resampled.read, partial(warp_window, dataset, grid, method)
            seconds = measure_interleaved(*(partial(read_tiled, r, grid, 512) for r in readers))
            differing = [
                np.mean(abs(read_tiled(reader, grid, 512) - read_tiled(reader, grid, 150)) > 0)
                for reader in readers
            ]
            times = [f"{value:.3g} s" for value in seconds]
            table.print_row(label, *times, f"{differing[0]:.1%} against {differing[1]:.1%}")
