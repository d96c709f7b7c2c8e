"""Areas and distances against geodesics, in projections that stretch and skew."""

import numpy as np
import pytest

from landgrain.core import ArraySource, evaluate_proxy, land_use_proxy
from landgrain.core.raster.crs import build_grid
from landgrain.core.raster.engine import Engine
from landgrain.core.raster.geodesy import CellMetrics
from landgrain.core.workflows.land_use_proxy import distance_transform
from landgrain.core.workflows.land_use_proxy.classes import ClassMap
from tests.support.inputs.geodesy import GEOD, GRIDS, compute_geodesic_area, compute_lon_lat
from tools.files import get_crs_wkt


@pytest.fixture(params=GRIDS)
def grid(request):
    """Return each Grid of GRIDS in turn."""
    crs, transform, shape = GRIDS[request.param]
    return build_grid(*shape, transform, get_crs_wkt(crs))


def compute_geodesic_distances(grid, first, second):
    """Return the metres between `first` and `second`, each a (rows, columns) pair of arrays."""
    return GEOD.inv(*compute_lon_lat(grid, *first), *compute_lon_lat(grid, *second))[2]


def test_cell_areas_match_geodesic_areas(grid):
    cells = np.random.default_rng(0).integers(0, grid.window.shape, (30, 2))
    expected = [compute_geodesic_area(grid, row, col, row + 1, col + 1) for row, col in cells]
    assert CellMetrics(grid).compute_areas(*cells.T) == pytest.approx(expected, rel=2e-3)


def test_point_distances_match_geodesic_distances(grid):
    generator = np.random.default_rng(0)
    metrics = CellMetrics(grid)
    first = generator.uniform(8, np.subtract(grid.window.shape, 8), (50, 2))
    second = first + generator.uniform(-8, 8, (50, 2))
    for compute_points, tolerance in (
        (metrics.compute_metric_points, 1e-3),
        (metrics.compute_planar_positions, 0.03),
    ):
        actual = np.linalg.norm(compute_points(*first.T) - compute_points(*second.T), axis=1)
        assert actual == pytest.approx(
            compute_geodesic_distances(grid, first.T, second.T), rel=tolerance
        )


def test_class_distances_are_geodesic_and_independent_of_tile_size(grid, monkeypatch):
    monkeypatch.setattr(distance_transform, "MARGIN", 2)
    monkeypatch.setattr("landgrain.core.workflows.land_use_proxy.classes.BLOCK_SIDE", 16)
    is_class = np.random.default_rng(0).random(grid.window.shape) < 0.03
    with Engine() as engine:
        classes = ClassMap(ArraySource(is_class, grid), np.ones(1), engine, 0)
    actual = np.empty((2, *is_class.shape))
    for out, side in zip(actual, (500, 23), strict=True):
        for tile in grid.window.split(side):
            squared = np.full(tile.shape, np.inf)
            distance_transform.TileDistanceTransform(classes, tile, np.inf).update_min_distances(
                0, squared
            )
            out[tile.get_slices_in(grid.window)[1:]] = np.sqrt(squared)
    np.testing.assert_allclose(*actual, rtol=1e-9)
    class_centres = np.argwhere(is_class).T + 0.5
    for cell in np.random.default_rng(1).integers(0, is_class.shape, (15, 2)):
        nearest = compute_geodesic_distances(
            grid, np.broadcast_to(cell[:, None] + 0.5, class_centres.shape), class_centres
        ).min()
        assert actual[0][tuple(cell)] == pytest.approx(nearest, rel=0.025)


def test_class_proportions_are_weighted_by_ground_area(grid):
    half = grid.height // 2
    is_top_half = np.indices(grid.window.shape)[0] < half
    area_fraction = compute_geodesic_area(grid, 0, 0, half, grid.width) / compute_geodesic_area(
        grid, 0, 0, *is_top_half.shape
    )
    source = ArraySource(is_top_half, grid)
    assert evaluate_proxy(source, [[1, 1]], buffer=0).chance == pytest.approx(
        area_fraction, abs=1e-3
    )
    actual = land_use_proxy(source, is_top_half, classes=0).details
    assert actual.matched == pytest.approx(100 * area_fraction, abs=0.1)


def test_world_map_corners_are_finite_and_utm_is_planar():
    transform = (-18e6, 1e5, 0, 9e6, 0, -1e5)
    world = CellMetrics(build_grid(180, 360, transform, get_crs_wkt("ESRI:54009")))
    assert np.isfinite(world.compute_cell_sizes(world.grid.window)).all()
    assert world.compute_areas([90, 30, 90], [180, 100, 1]) == pytest.approx(1e10, rel=0.02)
    transform = (3e5, 30, 0, 7e6, 0, -30)
    utm = CellMetrics(build_grid(7000, 7000, transform, get_crs_wkt("EPSG:32736")))
    assert (utm.is_square, utm.compute_areas(0, 0)) == (True, 900)


def test_cells_centred_on_a_pole_have_almost_no_area():
    wkt = get_crs_wkt("EPSG:4326")
    metrics = CellMetrics(build_grid(721, 1440, (-180.125, 0.25, 0, 90.125, 0, -0.25), wkt))
    assert metrics.compute_areas(0, 0) < 1e-3 * metrics.compute_areas(360, 0)
