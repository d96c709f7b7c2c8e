"""CELL_SIZE: averages of finer layers, majorities of classes, and interpolation."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landgrain import core
from landgrain.core import ArraySource, Grid, InputError
from tests.support.inputs.cell_size import LANDSAT, load_stack, make_transform


def make_source(cells, size):
    """Return an ArraySource of `cells` on a grid whose cell size is `size` metres."""
    return ArraySource(cells, Grid(*cells.shape[-2:], make_transform(size)))


def test_interpolation_preserves_a_linear_ramp_and_nodata():
    plane = np.add.outer(3.0 * np.arange(4), 6.0 * np.arange(6))
    actual = load_stack([make_source(LANDSAT, 30), make_source(plane, 90)], cell_size=30)[2]
    rows, cols = (np.clip(np.arange(n) - 1.0, 0, maximum) for n, maximum in ((12, 9), (16, 15)))
    np.testing.assert_allclose(actual, np.add.outer(rows, 2 * cols), atol=1e-9)
    plane[1, 1] = np.nan
    with_nodata = load_stack([make_source(LANDSAT, 30), make_source(plane, 90)], cell_size=30)[2]
    assert np.isnan(with_nodata[3:6, 3:6]).all()
    assert np.isnan(with_nodata).sum() == 9


@given(st.integers(2, 6), st.integers(0, 99))
def test_majority_resampling_is_independent_of_class_codes(factor, seed):
    rng = np.random.default_rng(seed)
    classes, codes = rng.integers(0, 4, (12 * factor, 16 * factor)), rng.permutation(50)
    actual, renumbered = (
        load_stack(
            make_source(LANDSAT, 30),
            class_input=make_source(class_raster, 30 / factor),
            cell_size=30,
        )[2]
        for class_raster in (classes, codes[classes])
    )
    np.testing.assert_array_equal(renumbered, codes[np.asarray(actual, np.int64)])
    blocks = classes.reshape(12, factor, 16, factor).swapaxes(1, 2).reshape(192, -1)
    for block, mode in zip(blocks.tolist(), actual.ravel().tolist(), strict=True):
        assert block.count(mode) == max(Counter(block).values())


def test_classes_are_not_interpolated_and_means_exclude_masked_cells():
    classes = np.random.default_rng(1).integers(1, 9, (4, 6))
    actual = load_stack(
        make_source(LANDSAT, 30), class_input=make_source(classes, 90), cell_size=30
    )
    np.testing.assert_array_equal(actual[2], np.kron(classes, np.ones((3, 3)))[:, :16])
    fine = np.ones((40, 40))
    fine[3, 3] = 1000
    actual = load_stack(make_source(fine, 1), mask=make_source(fine < 2, 1), cell_size=10)
    np.testing.assert_allclose(actual, np.ones((1, 4, 4)))


def test_cell_size_is_in_metres_on_geographic_grids_and_independent_of_tiling(data):
    layers = [data / "mongon/predictors.tif"]
    untiled = load_stack(layers, cell_size=47)
    np.testing.assert_array_equal(untiled, load_stack(layers, 16, cell_size=47))
    np.testing.assert_array_equal(
        load_stack(layers, cell_size=19), load_stack(layers, 48, cell_size=19)
    )
    lonlat = load_stack(next((data / "amazon_s2_lonlat").glob("*.tif")), cell_size=100).grid
    assert -lonlat.transform[5] * 110_600 == pytest.approx(100, rel=0.01)


def test_cell_size_larger_than_the_raster_is_rejected():
    with pytest.raises(InputError, match="Lower it"):
        core.kmeans(make_source(LANDSAT, 30), cell_size=5000)
