"""Behaviour in which GDAL's bindings and pyogrio, pyproj or shapely differ unless translated.

`make test` runs these tests on one back end, and `make test-latest` on the other.
"""

import json

import numpy as np
import pyproj
import pytest
import shapely

from landgrain.core import Grid, InputError, Table
from landgrain.core.io.backend import BACKEND_NAME
from landgrain.core.io.crs import describe_crs, get_geodetic_crs, is_same_crs, reproject_points
from landgrain.core.io.geometry import EMPTY_WKB, buffer_geometry, flatten_geometry
from landgrain.core.raster.crs import build_grid
from landgrain.core.vector.reading import read_features
from tools.files import TRANSFORM, UTM, make_point_wkts, write_vector

CLARKE_UTM = "+proj=utm +zone=36 +south +ellps=clrk80"
SHIFTED_CLARKE_UTM = f"{CLARKE_UTM} +towgs84=-143,-90,-294"


def to_wkt(definition, dialect="WKT2_2019"):
    return pyproj.CRS(definition).to_wkt(dialect)


@pytest.mark.parametrize(
    ("field_type", "text", "expected"),
    [
        ("Integer", "7", 7),
        ("Integer64", "9007199254740993", 2**53 + 1),
        ("Integer(Boolean)", "1", True),
        ("Real", "7", 7.0),
        ("Date", "2024-03-31", "2024/03/31"),
        ("DateTime", "2024-03-31T12:00:00", "2024/03/31 12:00:00"),
        ("DateTime", "2024-03-31T12:00:00.250Z", "2024/03/31 12:00:00.250+00"),
        ("DateTime", "2024-03-31T12:00:00-02:00", "2024/03/31 12:00:00-02"),
        ("DateTime", "2024-03-31T12:00:00+05:30", "2024/03/31 12:00:00+0530"),
        ("Time", "01:02:03", "01:02:03"),
        ("JSonIntegerList", '"[1,2]"', [1, 2]),
    ],
)
def test_a_field_with_a_null_keeps_its_type(tmp_path, field_type, text, expected):
    (tmp_path / "plots.csv").write_text(f"WKT,value\nPOINT (1 2),{text}\nPOINT (3 4),\n")
    (tmp_path / "plots.csvt").write_text(f"WKT,{field_type}")
    values = read_features(tmp_path / "plots.csv", "plots", Grid(9, 9)).columns["value"]
    assert values == [expected, None]
    assert type(values[0]) is type(expected)


def test_a_shapefile_without_a_code_page_is_utf8(tmp_path):
    Table({"site": ["Müller ✓"]}, np.ones((1, 2)), grid=Grid(9, 9)).save(tmp_path / "plots.shp")
    (tmp_path / "plots.cpg").unlink()
    features = read_features(tmp_path / "plots.shp", "plots", Grid(9, 9))
    assert features.columns["site"] == ["Müller ✓"]


def test_curves_are_approximated_and_invalid_wkt_has_no_geometry(tmp_path):
    wkts = ["CURVEPOLYGON (CIRCULARSTRING (0 0, 2 0, 0 0))", "PointZ (1 2 3)", "unknown"]
    (tmp_path / "plots.csv").write_text("\n".join(["WKT", *map(json.dumps, wkts)]))
    circle, point, missing = read_features(tmp_path / "plots.csv", "plots", Grid(9, 9)).shapes
    assert shapely.from_wkb(circle.wkb).area == pytest.approx(np.pi, rel=1e-3)
    assert point.point == (1, 2)
    assert missing is None


def test_an_unclosed_ring_is_an_input_error(tmp_path):
    path = tmp_path / "area.geojson"
    path.write_text('{"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 1]]]}')
    with pytest.raises(InputError, match="closed"):
        read_features(path, "area", Grid(9, 9)).shapes[0].find_window(Grid(9, 9))


@pytest.mark.parametrize("name", ["plots!.gpkg", "plots;2.gpkg"])
def test_a_path_that_resembles_a_uri_never_opens_another_file(tmp_path, name):
    path = write_vector(tmp_path / "plots.gpkg", make_point_wkts([1], [1])).rename(tmp_path / name)
    grid = build_grid(9, 9, TRANSFORM, to_wkt(UTM))
    if BACKEND_NAME == "osgeo":
        assert list(read_features(path, "plots", grid).ids) == [1]
    else:
        with pytest.raises(InputError, match="Rename"):
            read_features(path, "plots", grid)


def test_a_buffer_has_30_segments_per_quadrant():
    polygon = shapely.from_wkb(buffer_geometry(shapely.Point(0, 0).wkb, 1))
    assert polygon.area == pytest.approx(60 * np.sin(np.pi / 60))


def test_coordinates_outside_the_domain_of_a_crs_are_missing():
    degrees, utm = to_wkt("EPSG:4326"), to_wkt(UTM)
    assert flatten_geometry(shapely.LineString([(33, 0), (33, 95)]).wkb, degrees, utm) == EMPTY_WKB
    points = reproject_points([33, 33], [0, 95], degrees, utm)
    np.testing.assert_allclose(points, [[500_000, np.nan], [10_000_000, np.nan]])


@pytest.mark.parametrize(
    ("first_wkt", "second_wkt", "expected"),
    [
        (to_wkt("EPSG:4326"), to_wkt("OGC:CRS84"), True),
        (to_wkt(UTM), to_wkt(UTM, "WKT1_ESRI"), True),
        (to_wkt(UTM), to_wkt("EPSG:32735"), False),
        (to_wkt(SHIFTED_CLARKE_UTM), to_wkt(f"{CLARKE_UTM} +towgs84=1,2,3"), False),
    ],
    ids=["axis order", "dialect", "zone", "datum shift"],
)
def test_crs_equivalence(first_wkt, second_wkt, expected):
    assert is_same_crs(first_wkt, second_wkt) is expected


@pytest.mark.parametrize(
    ("definition", "is_geographic", "unit_size", "semi_major_axis"),
    [
        ("EPSG:2263", False, 1200 / 3937, 6378137),  # US survey feet
        ("EPSG:4807", True, 0.9, 6378249.2),  # grads
        ("EPSG:32736+5773", False, 1, 6378137),  # a compound CRS with a vertical datum
        (SHIFTED_CLARKE_UTM, False, 1, 6378249.145),
    ],
)
def test_units_and_ellipsoid_of_a_crs(definition, is_geographic, unit_size, semi_major_axis):
    description = describe_crs(to_wkt(definition))
    assert description.is_geographic is is_geographic
    assert description.unit_size == pytest.approx(unit_size, rel=1e-12)
    assert get_geodetic_crs(to_wkt(definition)).semi_major_axis == pytest.approx(semi_major_axis)
