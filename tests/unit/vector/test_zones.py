"""The scanline rasterizer of zones, areas and plots, compared with GDAL's rasterizer."""

import numpy as np
import pytest
import rasterio.features
import shapely

from landgrain.core import ArraySource, Grid
from landgrain.core.io.crs import get_wgs84_wkt
from landgrain.core.io.errors import translate_gdal_errors
from landgrain.core.io.geometry import EMPTY_WKB, GeometryReprojector
from landgrain.core.raster.crs import build_grid
from landgrain.core.raster.engine import Engine
from landgrain.core.vector import rasterization
from landgrain.core.vector import zones as zones_module
from landgrain.core.vector.features import Mask
from landgrain.core.vector.geometry import Geometry
from landgrain.core.vector.zone_means import ZoneMeans
from landgrain.core.vector.zones import Zones

GRID = Grid(600, 700)


def make_geometry(wkt):
    with translate_gdal_errors("Invalid WKT."):
        return Geometry(GeometryReprojector("", "").reproject_wkt(wkt) or EMPTY_WKB, "")


def make_polygon(corners):
    """Return a polygon Geometry with the (x, y) vertices `corners`."""
    return make_geometry(f"POLYGON (({', '.join(f'{x} {y}' for x, y in [*corners, corners[0]])}))")


def make_rectangle(left, top, right, bottom):
    return make_polygon([(left, top), (right, top), (right, bottom), (left, bottom)])


def rasterize_with_gdal(geometry):
    """Return the boolean mask of `geometry` on GRID, as GDAL rasterizes it."""
    shape = shapely.from_wkb(geometry.wkb)
    transform = rasterio.Affine.from_gdal(*GRID.transform)
    return rasterio.features.rasterize([shape], GRID.window.shape, transform=transform) > 0


def sum_by_centres(cells, shapes, grid=GRID):
    """Return, for each of `shapes`, the sum of the `cells` whose centres lie inside it."""
    totals = np.zeros(len(shapes))
    for runs in Zones(shapes, grid).iter_runs(grid.window):
        for zone, row, start, stop in zip(*runs, strict=True):
            totals[zone] += cells[row, start:stop].sum()
    return totals


@pytest.mark.parametrize("max_crossings", [500, zones_module.MAX_CROSSINGS_PER_BATCH])
def test_invalid_overlapping_and_distant_polygons_match_gdal(max_crossings, monkeypatch):
    monkeypatch.setattr(zones_module, "MAX_CROSSINGS_PER_BATCH", max_crossings)
    monkeypatch.setattr(rasterization, "MAX_CROSSINGS_PER_BATCH", max_crossings)
    rng = np.random.default_rng(0)
    cells = rng.integers(1, 1000, GRID.window.shape)
    shapes = [
        make_polygon(rng.uniform(-100, 800, 2) + rng.normal(0, size, (7, 2)))
        for size in np.geomspace(3, 400, 60)
    ]
    shapes += [
        make_geometry(
            "POLYGON Z ((9 9 1,650 9 1,650 590 1,9 9 1),(300 50 1,600 50 1,600 300 1,300 50 1))"
        ),
        make_geometry("CURVEPOLYGON (CIRCULARSTRING (480 500, 560 500, 480 500))"),
        Mask(rng.random(cells.shape) < 0.3),
    ]
    masks = [geometry.rasterize_mask(GRID, GRID.window) for geometry in shapes]
    for geometry, mask in zip(shapes[:-1], masks, strict=False):
        np.testing.assert_array_equal(mask, rasterize_with_gdal(geometry))
    expected = [*(cells[mask].sum() for mask in masks), 0]
    np.testing.assert_array_equal(sum_by_centres(cells, [*shapes, None]), expected)

    cell_indices = rng.integers(0, 600, (300, 2))
    members = dict(Zones(shapes, GRID).iter_members(cell_indices))
    for index, mask in enumerate(masks):
        assert (
            sorted(members.get(index, [])) == np.flatnonzero(mask[tuple(cell_indices.T)]).tolist()
        )


@pytest.mark.parametrize("top", [0, 4_300_015])
@pytest.mark.parametrize("row_height", [30, -30])
def test_cell_centres_on_a_polygon_edge_are_rasterized_alike_for_areas_plots_and_zones(
    top, row_height
):
    grid, rng = Grid(40, 40, (500_015, 30, 0, top, 0, row_height)), np.random.default_rng(0)
    cells = rng.integers(1, 10**6, grid.window.shape)
    square = np.array([[3, 3], [3, 9], [9, 9], [9, 3]])
    corners = [square, square[:3], square[1:], *rng.integers(0, 40, (40, 3, 2))]
    shapes = [make_polygon(np.column_stack(grid.to_map(*(ring + 0.5).T))) for ring in corners]
    masks = [geometry.rasterize_mask(grid, grid.window) for geometry in shapes]
    assert masks[0].sum() == len(shapes[0].select_cells(grid, 100)) == 36
    assert sum_by_centres(cells, shapes, grid).tolist() == [cells[mask].sum() for mask in masks]


@pytest.mark.parametrize(
    ("wkt", "cell_count"),
    [
        ("MULTIPOINT (2.5 3.5, 8.1 3.5, -4 1)", 2),
        ("LINESTRING (2.5 3.4, 11.5 3.4)", 10),
        (
            "GEOMETRYCOLLECTION (POLYGON ((0 0, 4 0, 4 4, 0 4, 0 0)), "
            "POLYGON ((2 0, 6 0, 6 4, 2 4, 2 0)), POINT (9.5 9.5))",
            25,
        ),
        ("POLYGON EMPTY", 0),
    ],
)
def test_points_lines_and_overlapping_collections_are_rasterized(wkt, cell_count):
    geometry = make_geometry(wkt)
    assert geometry.rasterize_mask(GRID, GRID.window).sum() == cell_count
    assert len(geometry.select_cells(GRID, 100)) == cell_count


def test_adjacent_zones_share_no_cell():
    tiles = [make_rectangle(x, y, x + 10, y + 10) for x in (0.5, 10.5) for y in (0.5, 10.5)]
    assert sum_by_centres(np.ones(GRID.window.shape), tiles).tolist() == [100] * 4


def test_a_zone_wraps_around_the_edge_of_a_global_grid():
    world = build_grid(180, 360, (0, 1, 0, 90, 0, -1), get_wgs84_wkt())
    shapes = [
        make_rectangle(-10, 0, 5, 10),
        make_rectangle(-60, 0, -50, 10),
        make_rectangle(-180, -90, 180, 90),
    ]
    assert sum_by_centres(np.ones((180, 360)), shapes, world).tolist() == [150, 100, 64800]
    with Engine(1) as engine:
        source = ArraySource(np.ones((180, 360)), world)
        means = ZoneMeans.from_source(source, Zones(shapes, world), engine, 0)
    assert means.cell_counts.tolist() == [150, 100, 64800, 64800]
