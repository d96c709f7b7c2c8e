"""Polygon texture run time against other programs, whose time excludes rasterizing the polygons."""

from functools import partial
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr

from landgrain.core import ArraySource, Grid, polygon_textures
from landgrain.core.texture.settings import MEASURES
from landgrain.core.vector.reading import read_features
from tools.files import TRANSFORM, make_box_wkt, write_vector

from .measure import (
    SCENE,
    ResultTable,
    get_scratch_directory,
    measure_end_to_end,
    measure_seconds,
    read_sample_raster,
    save_scratch_raster,
    tile_by_mirroring,
)
from .texture import quantize_to_64_levels
from .texture_peers import POLYGON_PEERS

SIDE = 2000


def write_polygon_grid(row_count: int, column_count: int, side: int = SIDE) -> Path:
    """Write a GeoPackage of irregular quadrilaterals that tile a `side` x `side` raster."""
    corners = np.indices((row_count + 1, column_count + 1), float)
    corners[:, 1:-1, 1:-1] += np.random.default_rng(0).uniform(
        -0.3, 0.3, (2, row_count - 1, column_count - 1)
    )
    x, y = Grid(side, side, TRANSFORM).to_map(
        corners[0] * side / row_count, corners[1] * side / column_count
    )
    ring = [(0, 0), (0, 1), (1, 1), (1, 0), (0, 0)]
    shapes = [
        f"POLYGON (({', '.join(f'{x[i + a, j + b]} {y[i + a, j + b]}' for a, b in ring)}))"
        for i, j in np.ndindex(row_count, column_count)
    ]
    path = get_scratch_directory() / f"fields{len(shapes)}.gpkg"
    return write_vector(path, shapes, label=range(1, len(shapes) + 1))


def rasterize_labels(layer: Path) -> np.ndarray:
    """Return the "label" field of `layer` as an integer array of shape (SIDE, SIDE)."""
    with gdal.ExceptionMgr(), ogr.ExceptionMgr():
        raster = gdal.GetDriverByName("MEM").Create("", SIDE, SIDE, 1, gdal.GDT_Int32)
        raster.SetGeoTransform(TRANSFORM)
        with gdal.quiet_errors():  # suppresses the warning that `raster` has no CRS
            gdal.Rasterize(raster, str(layer), attribute="label")
        return raster.ReadAsArray()


def run_suite() -> None:
    """Print the speedup of `polygon_textures` over other libraries, and end-to-end resource use."""
    table, band = ResultTable(), tile_by_mirroring(read_sample_raster()[3], (SIDE, SIDE))
    image = ArraySource(band, Grid(SIDE, SIDE, TRANSFORM))
    for row_count, column_count, target in [(10, 20, 3), (100, 100, 20)]:
        layer = write_polygon_grid(row_count, column_count)
        features = read_features(layer, "fields", image.grid)
        landgrain_seconds = measure_seconds(partial(polygon_textures, image, features), 7)
        peers = {
            n: peer(quantize_to_64_levels(band), rasterize_labels(layer))
            for n, peer in POLYGON_PEERS.items()
        }
        for name, peer_seconds in peers.items():
            job = f"GLCM core of {row_count * column_count:,} polygons, 4 M cells"
            table.add_speedup(
                job,
                landgrain_seconds,
                name,
                peer_seconds,
                target if peer_seconds == min(peers.values()) else None,
            )

    parameters = {
        "INPUT": save_scratch_raster("scene", tile_by_mirroring(read_sample_raster()[3], SCENE)),
        "OUTPUT": "{out}/textures.gpkg",
    }
    for job, layer in [
        (
            "one polygon",
            write_vector(get_scratch_directory() / "whole.gpkg", [make_box_wkt(0, 0, *SCENE)]),
        ),
        ("100,000 polygons", write_polygon_grid(250, 400, SCENE[0])),
    ]:
        usage = measure_end_to_end(
            "polygontextures", POLYGONS=layer, MEASURES=list(MEASURES), **parameters
        )
        table.add_resource_limit(f"All measures end to end, {job} over 50 M cells", usage)
