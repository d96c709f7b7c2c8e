"""Parsing numbers in plot tables, and sampling the cells of polygon plots."""

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from landgrain.core import InputError, open_raster
from landgrain.core.vector.features import Features
from landgrain.core.vector.geometry import Geometry
from tools.files import get_crs_wkt, make_box_wkt, write_raster


def parse_numbers(texts):
    """Parse `texts` as one column of a plot table, and return an array of floats."""
    return Features("plots", range(len(texts)), [], {"f": texts}).parse_numbers("f")


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1,5", " 2 ", "NA", "", None, "-3e2"], [1.5, 2, np.nan, np.nan, np.nan, -300]),
        (["1 234,5", "1\N{NO-BREAK SPACE}000", "1'000.5"], [1234.5, 1000, 1000.5]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "0.5"], [1234, 0.5]),
        (["1.234", "1.000,5"], [1234, 1000.5]),
        (["1,234,567", "1,000"], [1234567, 1000]),
    ],
)
def test_numbers_are_parsed_in_any_locale(texts, numbers):
    np.testing.assert_array_equal(parse_numbers(texts), numbers)


@pytest.mark.parametrize(
    "texts",
    [
        ["1,234", "7"],
        ["1.234", "7.000"],
        ["1.234", "0,5", "0.5"],
        ["1 2"],
        ["5%"],
        ["1_000"],
        ["inf"],
        ["1,2,3"],
    ],
)
def test_invalid_or_ambiguous_numbers_are_rejected(texts):
    with pytest.raises(InputError, match="feature 0"):
        parse_numbers(texts)


@given(st.integers(1, 900), st.integers(1, 900))
def test_polygon_is_sampled_evenly_with_at_most_25_cells(tmp_path, height, width):
    grid = open_raster(write_raster(tmp_path / "grid.tif", np.zeros((1000, 1000), "u1"))).grid
    wkb = shapely.from_wkt(make_box_wkt(7, 9, 7 + height, 9 + width)).wkb
    cells = Geometry(wkb, get_crs_wkt("EPSG:32736")).select_cells(grid, 25) - [
        7,
        9,
    ]
    assert len(np.unique(cells, axis=0)) == min(25, height * width)
    assert ((cells >= 0) & (cells < [height, width])).all()
    assert (abs((cells + 0.5).mean(axis=0) / [height, width] - 0.5) < 0.1).all()
    assert (np.ptp(cells, axis=0) + 1).max() >= 0.7 * max(height, width)
