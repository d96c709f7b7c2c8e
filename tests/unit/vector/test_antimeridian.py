"""Polygons that cross the antimeridian select cells on both sides of it."""

import numpy as np
import pytest
import shapely

from landgrain.core.io.crs import get_wgs84_wkt
from landgrain.core.raster.crs import build_grid
from landgrain.core.raster.source import ArraySource
from landgrain.core.vector.area import StudyAreaView
from landgrain.core.vector.features import Features
from landgrain.core.vector.geometry import Geometry
from landgrain.core.vector.zones import Zones


def format_ring(west, east, south=-18, north=-15):
    """Return the WKT coordinates of a rectangular polygon with these bounds in degrees."""
    return f"(({west} {south}, {east} {south}, {east} {north}, {west} {north}, {west} {south}))"


def make_geometry(wkt):
    return Geometry(shapely.from_wkt(wkt).wkb, get_wgs84_wkt())


@pytest.mark.parametrize(("west", "width"), [(170, 20), (-190, 20), (-180, 360), (0, 360)])
@pytest.mark.parametrize(
    "wkt",
    [
        f"MULTIPOLYGON ({format_ring(178, 180)}, {format_ring(-180, -177)})",
        f"POLYGON {format_ring(178, -177)}",
        f"POLYGON {format_ring(178, 183)}",
    ],
    ids=["split", "jump", "continued"],
)
def test_areas_plots_and_zones_cross_the_antimeridian(wkt, west, width):
    grid = build_grid(10, width, (west, 1, 0, -10, 0, -1), get_wgs84_wkt())
    shape = make_geometry(wkt)
    rows, columns = np.indices((10, width))
    expected = (abs(rows - 6) <= 1) & (abs((west + columns) % 360 - 180) <= 2)
    area = StudyAreaView.from_area(
        ArraySource(np.ones((1, 10, width)), grid), Features("area", [1], [shape])
    )
    assert np.nansum(area.read(area.grid.window)) == expected.sum() == 15
    assert area.grid.width == (360 if west == -180 else 5)
    assert sorted(shape.select_cells(grid, 25).tolist()) == np.argwhere(expected).tolist()
    assert (
        sum((runs.stop - runs.start).sum() for runs in Zones([shape], grid).iter_runs(grid.window))
        == 15
    )


@pytest.mark.parametrize(
    ("ring", "cell_count"),
    [(format_ring(-180, 180), 360 * 3), (format_ring(-175, 175, -60, 60), 350 * 120)],
)
def test_a_global_latitude_belt_is_not_unwrapped(ring, cell_count):
    grid = build_grid(180, 360, (-180, 1, 0, 90, 0, -1), get_wgs84_wkt())
    assert make_geometry(f"POLYGON {ring}").rasterize_mask(grid, grid.window).sum() == cell_count
