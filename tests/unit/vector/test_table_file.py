"""`Table.save`, in the back end of the running Python."""

import numpy as np
import pyproj
import pytest
import shapely

from landgrain import core
from landgrain.core import ArraySource, InputError, Table
from landgrain.core.raster.crs import build_grid
from landgrain.core.vector.reading import read_features
from tools.files import TRANSFORM, UTM, make_box_wkt, make_point_wkts, read_table, write_vector

GRID = build_grid(40, 50, TRANSFORM, pyproj.CRS(UTM).to_wkt())
DEGREE_GRID = build_grid(40, 50, (31, 0.01, 0, -24, 0, -0.01), pyproj.CRS(4326).to_wkt())
CELLS = np.array([[0.5, 0.5], [10.5, 20.5], [39.5, 49.5]])
X, Y = 300_000 + 30 * CELLS[:, 1], 7_300_000 - 30 * CELLS[:, 0]
COLUMNS = {"site": ["Müller ✓", "=1+1", None], "trees": [1, 2, 2**40], "cover": [0.25, np.nan, 80]}
POINTS = Table(COLUMNS, CELLS, grid=GRID)


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".SHP"])
def test_points_keep_their_values_and_crs(tmp_path, suffix):
    path = tmp_path / f"plots{suffix}"
    POINTS.save(path)
    rows = read_table(path)
    assert [tuple(row[name] for name in COLUMNS) for row in rows] == POINTS.rows()
    points = shapely.from_wkt([row["shape"] for row in rows])
    np.testing.assert_array_equal(shapely.get_coordinates(points), np.column_stack([X, Y]))
    degrees = [shape.point for shape in read_features(path, "plots", DEGREE_GRID).shapes]
    expected = pyproj.Transformer.from_crs(UTM, 4326, always_xy=True).transform(X, Y)
    np.testing.assert_allclose(np.transpose(degrees), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".ods"])
def test_a_spreadsheet_has_coordinate_columns_and_no_formula(tmp_path, suffix):
    path = tmp_path / f"plots{suffix}"
    POINTS.save(path)
    features = read_features(path, "plots", GRID)
    assert [shape.point for shape in features.shapes] == list(zip(X, Y, strict=True))
    assert features.columns["site"][:2] == ["Müller ✓", "'=1+1" if suffix == ".csv" else "=1+1"]
    for name in ("trees", "cover"):
        np.testing.assert_array_equal(features.read_numbers(name), COLUMNS[name])


def test_waypoints_are_in_degrees(tmp_path):
    POINTS.save(tmp_path / "plots.gpx")
    features = read_features(tmp_path / "plots.gpx", "plots", GRID)
    points = [shape.point for shape in features.shapes]
    np.testing.assert_allclose(points, np.column_stack([X, Y]), rtol=0, atol=0.01)
    assert features.columns["name"] == ["1", "2", "3"]
    assert features.columns["desc"][0] == "site Müller ✓, trees 1, cover 0.25"


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson"])
def test_polygons_are_written_and_other_geometries_are_null(tmp_path, suffix):
    box = shapely.from_wkt(make_box_wkt(1, 2, 5, 9))
    wkbs = [shapely.force_3d(box, 7).wkb, None, box.centroid.wkb]
    Table(COLUMNS, polygons=wkbs.copy, grid=GRID).save(tmp_path / f"zones{suffix}")
    shapes = shapely.from_wkt([row["shape"] for row in read_table(tmp_path / f"zones{suffix}")])
    assert shapes[0].equals(box)
    assert shapes[1:].tolist() == [None, None]


def test_tables_of_workflows_are_written_where_their_input_lies(tmp_path):
    cells = np.random.default_rng(0).random((40, 50))
    cells[5:9, 10:20] = 2
    image = ArraySource(cells, GRID)
    box = make_box_wkt(5, 10, 9, 20)
    point_wkts = make_point_wkts([6, 30], [12, 40])
    sites_path = write_vector(tmp_path / "sites.gpkg", point_wkts)
    for table, expected_wkts in (
        (core.find_patches(image, threshold=1.5), [box]),
        (core.polygon_textures(image, write_vector(tmp_path / "box.gpkg", [box])), [box]),
        (
            core.evaluate_proxy(ArraySource(1.0 * (cells > 1), GRID), sites_path, buffer=30).marked,
            point_wkts,
        ),
    ):
        table.save(tmp_path / "table.gpkg")
        wkts = [row["shape"] for row in read_table(tmp_path / "table.gpkg")]
        assert shapely.equals(shapely.from_wkt(wkts), shapely.from_wkt(expected_wkts)).all()


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".csv", ".xlsx", ".gpx"])
def test_a_table_without_rows_is_written(tmp_path, suffix):
    Table({"cover": np.empty(0)}, np.empty((0, 2)), grid=GRID).save(tmp_path / f"plots{suffix}")
    assert read_table(tmp_path / f"plots{suffix}") == []


def test_unsuitable_destinations_are_refused_and_left_unchanged(tmp_path):
    database_path = write_vector(tmp_path / "survey.gpkg", make_point_wkts([1], [1]))
    write_vector(database_path, make_point_wkts([2], [2]), layer_name="camps")
    files_before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for table, name, expected_message in (
        (POINTS, "survey.gpkg", "2 layers, which would be lost"),
        (POINTS, "plots.tif", r"End the path in one of \.gpkg"),
        (Table(COLUMNS), "scores.shp", "no geometry"),
        (Table(COLUMNS), "scores.gpx", "only points"),
        (Table(COLUMNS, CELLS), "plots.gpkg", "no `grid`"),
    ):
        with pytest.raises(InputError, match=expected_message):
            table.save(tmp_path / name)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files_before


@pytest.mark.parametrize("suffix", [".shp", ".geojson", ".gpx", ".csv", ".ods"])
def test_a_truncated_file_never_replaces_the_previous_one(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    path = tmp_path / f"plots{suffix}"
    POINTS.save(path)
    files_before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    max_file_bytes = max(map(len, files_before.values())) - 20
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, limits[1]))
    try:
        with pytest.raises((OSError, InputError)):
            POINTS.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == files_before
