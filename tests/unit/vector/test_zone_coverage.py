"""Fractional cell coverage and zone areas, compared with shapely's intersections."""

import numpy as np
import pyproj
import pytest
import shapely

from landgrain.core import ArraySource, Grid
from landgrain.core.io.crs import get_wgs84_wkt
from landgrain.core.raster.crs import build_grid
from landgrain.core.raster.engine import Engine
from landgrain.core.vector import zones as zones_module
from landgrain.core.vector.features import Features, Mask
from landgrain.core.vector.geometry import Geometry
from landgrain.core.vector.named_zones import NamedZones
from landgrain.core.vector.zone_areas import ZoneAreas
from landgrain.core.vector.zone_means import ZoneMeans
from landgrain.core.vector.zones import Zones

GRID = Grid(20, 24, (1000, 100, 0, 5000, 0, -100))  # cells of 1 ha


def format_ring(rows_and_columns, grid=GRID):
    """Return a closed WKT ring in map coordinates, from (row, column) vertices on `grid`."""
    x, y = grid.to_map(*np.transpose([*rows_and_columns, rows_and_columns[0]]))
    return (
        f"({', '.join(f'{vertex_x} {vertex_y}' for vertex_x, vertex_y in zip(x, y, strict=True))})"
    )


def format_box(top, left, bottom, right, grid=GRID):
    """Return the WKT ring, in map coordinates, of a rectangle given in cells of `grid`."""
    return format_ring([(top, left), (top, right), (bottom, right), (bottom, left)], grid)


def make_features(wkts, crs=""):
    wkbs = [shapely.from_wkt(wkt).wkb for wkt in wkts]
    return Features("zones", range(len(wkts)), [Geometry(wkb, crs) for wkb in wkbs])


def intersect_with_cells(wkt):
    """Return the hectares that each cell of GRID shares with a polygon, and its total area."""
    polygon, areas = shapely.make_valid(shapely.from_wkt(wkt)), np.zeros(GRID.window.shape)
    for row, col in np.ndindex(areas.shape):
        cell = shapely.from_wkt(f"POLYGON ({format_box(row, col, row + 1, col + 1)})")
        areas[row, col] = cell.intersection(polygon).area / 1e4
    return areas, polygon.area / 1e4


def measure_zones(cells, features, grid=GRID, area=None, unmapped=None):
    """Return the ZoneMeans and ZoneAreas of the raster `cells` for the zones in `features`."""
    zones = NamedZones.from_features(features, None, grid, 1)
    with Engine(1) as engine:
        means = ZoneMeans.from_source(ArraySource(cells, grid), zones.zones, engine, 0)
    return means, ZoneAreas.measure(zones, means, area, unmapped)


def test_areas_and_means_match_ogr_intersections_for_any_polygon(monkeypatch):
    monkeypatch.setattr(zones_module, "MAX_CROSSINGS_PER_BATCH", 100)
    rng = np.random.default_rng(0)
    cells = rng.random(GRID.window.shape).astype(np.float32)
    cells[5:9, 3:15] = np.nan
    # Random vertices give rings in both directions, most of which intersect themselves.
    rings = [
        format_ring(rng.uniform(0, 20, 2) + rng.normal(0, size, (count, 2)))
        for size in np.geomspace(0.05, 12, 6)
        for count in (3, 6)
    ]
    wkts = [
        *(f"POLYGON ({ring})" for ring in rings),
        f"POLYGON ({format_box(1.2, 4.55, 19.1, 4.6)})",
        f"POLYGON ({format_box(-3, -2.5, 12.5, 30)}, {format_box(2.2, 2.2, 6.7, 9.1)})",
        f"MULTIPOLYGON (({format_box(1, 1, 1.5, 2)}), ({format_box(1.9, 1, 1.7, 2.5)}))",
        f"POLYGON ({format_box(40, 40, 42, 43)})",
    ]
    means, areas = measure_zones(cells, make_features(wkts))
    for index, wkt in enumerate(wkts):
        weights, zone_ha = intersect_with_cells(wkt)
        weights[np.isnan(cells)] = 0
        assert areas.zone_ha[index, 0] == pytest.approx(zone_ha, rel=1e-5)
        assert areas.mapped_ha[index, 0] == pytest.approx(weights.sum(), rel=1e-5)
        if weights.any():
            expected = np.nansum(weights * cells) / weights.sum()
            assert means.means[index, 0] == pytest.approx(expected, rel=1e-5)
            assert (weights[tuple(means.sample_cells[index].T)] > 0).all()
    assert areas.zone_ha[-1] == areas.mapped_ha[-1] == 20 * 24 - 4 * 12


def test_coverage_does_not_depend_on_the_window():
    ring = format_ring(np.random.default_rng(1).uniform(-3, 27, (9, 2)))
    zones, results = Zones(make_features([f"POLYGON ({ring})"]).shapes, GRID), []
    for side in (7, 24):
        results.append(np.zeros(GRID.window.shape))
        for window in GRID.window.split(side):
            for runs, fractions in zones.iter_coverage(window):
                for _, row, start, stop, fraction in zip(*runs, fractions, strict=True):
                    results[-1][window.get_slices_in(GRID.window)[1:]][row, start:stop] = fraction
    assert results[0].any()
    np.testing.assert_array_equal(*results)


def test_a_zone_that_leaves_a_geographic_grid_has_its_area_on_the_ellipsoid():
    grid = build_grid(20, 20, (10, 0.1, 0, 62, 0, -0.1), get_wgs84_wkt())
    wkts = [f"POLYGON ({format_box(5.5, 2, bottom, 9.3, grid)})" for bottom in (15, 150)]
    _, areas = measure_zones(np.ones((20, 20)), make_features(wkts, get_wgs84_wkt()), grid)
    to_equal_area = pyproj.Transformer.from_crs(4326, 6933, always_xy=True)
    for index, wkt in enumerate(wkts):
        polygon = shapely.transform(
            shapely.from_wkt(wkt), to_equal_area.transform, interleaved=False
        )
        assert areas.zone_ha[index, 0] == pytest.approx(polygon.area / 1e4, rel=1e-4)
    assert areas.zone_ha[0] == areas.mapped_ha[0]
    assert areas.is_incomplete[:, 0].tolist() == [False, True, False]


def test_study_area_hectares_are_those_of_the_union_of_its_polygons_even_outside_the_grid():
    boxes = [(0, -10, 10, 5), (0, 0, 10, 10)]
    area = make_features([f"POLYGON ({format_box(*box)})" for box in boxes])
    cells = np.full(GRID.window.shape, np.nan)
    cells[:10, :8] = 1
    _, areas = measure_zones(cells, None, area=area)
    assert (areas.mapped_ha[0, 0], areas.zone_ha[0, 0]) == pytest.approx((80, 200))


@pytest.mark.parametrize(
    ("unmapped", "nodata_count", "expected"),
    [
        (None, 0, (1000, 900, 1100)),
        (None, 5, (950, 855, 1145)),
        (None, 6, (np.nan, np.nan, np.nan)),
        ("exclude", 60, (400, 360, 440)),
        ("extrapolate", 60, (1000, 480, 1640)),
    ],
)
def test_totals_depend_on_the_unmapped_parameter(unmapped, nodata_count, expected):
    """UNMAPPED decides whether a zone's total excludes its nodata area or extrapolates to it."""
    cells, mask = np.ones(GRID.window.shape), np.zeros(GRID.window.shape, bool)
    mask.flat[:100], cells.flat[:nodata_count] = True, np.nan
    _, areas = measure_zones(cells, Features("zones", [0], [Mask(mask)]), unmapped=unmapped)
    totals = areas.compute_totals((10, 9, 11), (2, 20))
    np.testing.assert_allclose([values[0, 0] for values in totals], expected)
    assert ("UNMAPPED" in areas.describe_incomplete()) == (nodata_count > 5)
