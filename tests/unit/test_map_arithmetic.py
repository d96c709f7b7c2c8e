"""Arithmetic on maps needs one grid, and units follow their bands."""

import operator
import pickle

import numpy as np
import pytest

from landgrain.core import InputError
from landgrain.core.arrays import Map
from landgrain.core.raster.grid import Grid

CELLS = np.arange(1.0, 41).reshape(2, 4, 5)


def make_map(left=500_000.0, cell_size=30):
    """Return a two-band Map of CELLS whose western edge is at the x coordinate `left`."""
    grid = Grid(4, 5, (left, cell_size, 0, 4_000_000, 0, -cell_size))
    return Map.from_array(CELLS.copy(), ("cover", "height"), grid, units=("percent", "m"))


@pytest.mark.parametrize("other", [make_map(left=500_030), make_map(cell_size=10)])
@pytest.mark.parametrize(
    "combine",
    [
        operator.sub,
        operator.imul,
        operator.gt,
        np.maximum,
        divmod,
        lambda first, second: first[0] / second,
        lambda first, second: np.where(first > 3, 0, second),
    ],
)
def test_arithmetic_between_maps_on_different_grids_raises_an_error(combine, other):
    first = make_map()
    with pytest.raises(InputError, match="different grids"):
        combine(first, other)
    np.testing.assert_array_equal(first, CELLS)


def test_arithmetic_on_one_grid_keeps_the_grid():
    first, ungeoreferenced = make_map(), Map.from_array(CELLS, ("a", "b"), Grid(4, 5))
    for result in (
        first + make_map(left=500_000.001),
        first + CELLS,
        ungeoreferenced + first,
        2 * first,
    ):
        assert result.grid == first.grid
        np.testing.assert_array_equal(result, 2 * CELLS)
    aligned = first[..., 1:] - make_map(left=500_030)[..., :-1]
    assert aligned.grid == first[..., 1:].grid
    np.testing.assert_array_equal(aligned, 1)


@pytest.mark.parametrize("compare", [np.testing.assert_array_equal, np.testing.assert_allclose])
@pytest.mark.parametrize("value", [1, np.nan, np.inf])
def test_values_can_be_compared_across_grids(compare, value):
    first, second = make_map(), make_map(left=0)
    first[0, 0, 0] = second[0, 0, 0] = value
    compare(first, second)
    with pytest.raises(AssertionError):
        compare(first, second + 1)


def test_numpy_functions_of_one_map_return_results_without_georeferencing():
    first = make_map()
    np.testing.assert_array_equal(np.diff(first), np.diff(CELLS))
    np.testing.assert_array_equal(np.gradient(first[0]), np.gradient(CELLS[0]))
    assert type(first.sum(axis=0)) is np.ndarray
    assert (first.mean(), first.std(), np.median(first)) == (20.5, CELLS.std(), 20.5)
    assert np.ma.is_masked(first + np.ma.masked_less(CELLS, 3))


def test_units_survive_indexing_and_are_dropped_by_arithmetic():
    first = make_map()
    assert first[1, 1:].units == first[[1]].copy().units == ("m",)
    assert pickle.loads(pickle.dumps(first)).units == ("percent", "m")
    assert first[1].to_xarray().attrs["units"] == "m"
    assert (first * 100).units == ("", "")
