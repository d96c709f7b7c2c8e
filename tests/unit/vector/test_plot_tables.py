"""Coordinate columns, sentinel values and number formats in tables of plots."""

import geopandas
import numpy as np
import pandas
import pytest

from landgrain.core import InputError
from landgrain.core.vector import reading
from landgrain.core.vector.features import Features
from landgrain.core.vector.locating import locate_features
from landgrain.core.vector.reading import read_features
from tests.support.inputs.plot_tables import CELLS, COVER, LAT, LON, X, Y, csv, grid, image  # noqa: F401
from tools.files import UTM, make_box_wkt, make_point_wkts, write_vector


def locate_cells(features, grid):
    """Return the (row, column) of each feature on `grid`, with shape (features, 2)."""
    return np.vstack(locate_features(features, grid, 1)[1])


def read_numbers(values, **others):
    """Read `values` as the numeric column of a plot table whose other columns are `others`."""
    return Features("plots", range(len(values)), [], {"f": values} | others).read_numbers("f")


@pytest.mark.parametrize(
    "columns",
    [
        {"x": X, "y": Y},
        {"Northing (m)": Y, "Easting (m)": X},
        {"POINT_X": X, "POINT_Y": Y, "N": COVER},
        {"xcoord": [f"{x:,}".replace(",", ".") for x in X], "ycoord": Y},
        {"Lat": LAT, "Lon": LON},
        {"decimalLongitude": LON, "decimalLatitude": LAT},
        {"X": LON, "Y": LAT},
        {"x": range(12), "y": range(12), "long": LON, "lat": LAT},
        {"lon": LON.round(4), "lat": LAT.round(4), "x": X, "y": Y},
        {"lon": ["31°2'E"] * 12, "lat": ["24°24'S"] * 12, "utm_e": X, "utm_n": Y},
    ],
    ids=lambda columns: " ".join(columns),
)
def test_coordinate_columns_give_points(csv, grid, columns):
    for vector_input in (csv(**columns), csv(";", **columns), pandas.DataFrame(columns)):
        np.testing.assert_array_equal(
            locate_cells(read_features(vector_input, "plots", grid), grid), CELLS
        )


@pytest.mark.parametrize(
    ("columns", "expected_message"),
    [
        ({"a": X, "b": Y}, "no columns such as x and y.*has: a, b"),
        ({"x": X + 500_000, "y": Y}, "No row.*x and y.*its own CRS"),
        ({"lon": LAT, "lat": LON}, "swapped"),
        ({"x": Y, "y": X}, "swapped"),
        ({"x": X, "y": Y, "lon": LON[::-1], "lat": LAT[::-1]}, "other locations"),
        ({"lon": ["31°2'E"] * 12, "lat": LAT}, "field lon of feature 1"),
    ],
)
def test_missing_or_ambiguous_coordinates_raise(csv, grid, columns, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_features(csv(**columns), "plots", grid)


def test_exclusion_reasons_distinguish_blank_and_outside_coordinates(csv, grid):
    features = read_features(csv(lon=[LON[0], None, 7], lat=[LAT[0], 1, 95]), "plots", grid)
    assert locate_features(features, grid, 1)[2] == ["", "no geometry", "outside the raster"]


def test_named_layers_and_geodataframes_are_read(grid, tmp_path):
    shapes = [make_box_wkt(row, col, row + 1, col + 1) for row, col in CELLS]
    path = write_vector(tmp_path / "plots.gpkg", [*shapes, None], cover=[*COVER, 1])
    outlines = geopandas.GeoSeries.from_wkt([*shapes, None], crs=UTM).to_crs(4326)
    frame = geopandas.GeoDataFrame(
        {"cover": pandas.array([*COVER, None], "Float64"), "site": "a"}, geometry=outlines
    )
    write_vector(
        path,
        [*map(str, outlines[:12]), None],
        "EPSG:4326",
        layer_name="degrees",
        cover=[*COVER, None],
        site=["a"] * 13,
    )
    for vector_input in (frame, frame.set_index(frame.index * 0), f"{path}|layername=degrees"):
        features = read_features(vector_input, "plots", grid)
        np.testing.assert_array_equal(np.vstack(locate_features(features, grid, 25)[1]), CELLS)
        np.testing.assert_array_equal(features.read_numbers("cover"), [*COVER, np.nan])
        assert (list(features.columns), len(set(features.ids))) == (["cover", "site"], 13)
        assert read_features(features, "plots", grid) is features
    for vector_input, expected_message in (
        (path, "layers: plots, degrees"),
        ("no.gpkg", "no.gpkg"),
        (3, "a path"),
    ):
        with pytest.raises(InputError, match=expected_message):
            read_features(vector_input, "plots", grid)


def test_the_feature_limit_raises_before_all_rows_are_read(csv, grid, tmp_path, monkeypatch):
    layer = write_vector(tmp_path / "plots.gpkg", make_point_wkts(*CELLS.T))
    for vector_input, max_rows_read in (
        (csv(x=X, y=Y), 6),
        (layer, 0),
        (pandas.DataFrame({"x": X, "y": Y}), 0),
    ):
        assert len(read_features(vector_input, "plots", grid, limit=12).ids) == 12
        cancellation_checks = []
        monkeypatch.setattr(
            reading,
            "raise_if_cancelled",
            lambda cancellation_checks=cancellation_checks: cancellation_checks.append(1),
        )
        with pytest.raises(InputError, match="more than 5 features"):
            read_features(vector_input, "plots", grid, limit=5)
        assert len(cancellation_checks) <= max_rows_read


@pytest.mark.parametrize(
    "sentinel", [-9999, -999, -99, -99999, -999.9, np.float32(-9999.9), 999, 9999, -32768, -3.4e38]
)
def test_nodata_code_in_a_numeric_field_is_read_as_nan(sentinel):
    np.testing.assert_array_equal(read_numbers([*COVER, sentinel, -8888]), [*COVER, np.nan, np.nan])


@pytest.mark.parametrize(
    "values",
    [[850, 999, 1200], [990, 991, 999], [-120, -99, -60], [5, 20, 400, 999], [-1, 4], [1, -5000]],
)
def test_plausible_measurements_that_equal_a_common_nodata_code_are_kept(values):
    np.testing.assert_array_equal(read_numbers(values), values)


def test_a_period_may_be_a_thousands_separator():
    assert read_numbers(["1.250", "980", "2,5"]).tolist() == [1250, 980, 2.5]
    assert read_numbers(["1.250", "980", "2.5"]).tolist() == [1.25, 980, 2.5]
    assert read_numbers(["1.250", "9.800", "-9999"], ph=["6.5"])[:2].tolist() == [1.25, 9.8]
    assert read_numbers(["1.251", "0"], ph=["6.5"]).tolist() == [1.251, 0]
    for other, other_columns in (("980", {}), ("0", {}), ("2.300", {"ph": ["6,5", "7"]})):
        with pytest.raises(InputError, match=r"either 1\.25 or 1250"):
            read_numbers(["1.250", other], **other_columns)
