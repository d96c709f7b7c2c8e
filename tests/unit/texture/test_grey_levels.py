import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landgrain.core import ArraySource, InputError
from landgrain.core.raster import percentiles
from landgrain.core.raster.engine import Engine
from landgrain.core.texture.levels import fit_grey_levels
from landgrain.core.texture.settings import GlcmSettings
from tests.support.strategies import seeds


def quantize_values(values, **settings):
    """Fit grey levels to `values` with the GLCM `settings`, and return each value's level."""
    source = ArraySource(np.array(values)[None])
    with Engine() as engine:
        (fitted,) = fit_grey_levels(source, GlcmSettings(**settings), engine, 0)
    return fitted.apply(source.read(source.grid.window)).ravel().tolist()


def test_range_quantization_spans_the_minimum_to_the_maximum_value():
    assert quantize_values(np.uint16([0, 255, 256, 6200]), levels=32, quantize="range") == [
        0,
        1,
        1,
        31,
    ]
    assert quantize_values(np.float32([-0.2, 0.1, 0.4, 0.8]), levels=4, quantize="range") == [
        0,
        1,
        2,
        3,
    ]


def test_bins_are_closed_on_the_left():
    assert quantize_values(range(50), levels=49, quantize="range") == [*range(49), 48]


@pytest.mark.parametrize(("quantize", "counts"), [("range", [15, 0, 0, 1]), ("quantile", [4] * 4)])
def test_outlier_collapses_the_levels_of_range_but_not_of_quantile_quantization(quantize, counts):
    actual = quantize_values([*range(1, 16), 1000], levels=4, quantize=quantize)
    assert np.bincount(actual).tolist() == counts


def test_quantile_quantization_gives_values_tied_at_the_minimum_their_own_grey_level():
    assert quantize_values([0] * 18 + [1, 2], levels=4, quantize="quantile") == [0] * 18 + [3, 3]


def test_robust_quantization_clamps_a_few_saturated_cells():
    actual = quantize_values([*range(4000), 65535, 65535], levels=4)
    assert np.bincount(actual) == pytest.approx([1000] * 4, abs=6)


def test_robust_quantization_uses_minimum_and_maximum_when_its_percentiles_are_equal():
    assert quantize_values([5] * 5000 + [9], levels=4)[-2:] == [0, 3]


def test_a_fixed_range_clamps_and_missing_cells_get_no_level():
    assert quantize_values([-5, 0, 5, 10, 99, np.nan], levels=2, range=(0, 10)) == [
        0,
        0,
        1,
        1,
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("values", "message_pattern"), [(range(7), "6.*0 to 5"), ([0, 2.5], "2.5"), ([-1, 2], "-1")]
)
def test_quantize_none_rejects_values_that_are_not_levels(values, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        quantize_values(values, levels=6, quantize="none")


@given(
    seeds, st.sampled_from(["f4", "f8", "i2"]), st.sampled_from([1e-30, 1.0, 300.0]), st.booleans()
)
def test_quantiles_are_exact_above_the_histogram_bin_limit(monkeypatch, seed, dtype, scale, ties):
    monkeypatch.setattr(percentiles, "MAX_BINS", 64)
    rng = np.random.default_rng(seed)
    image = (scale * rng.standard_t(3, (2, 3, 1100))).astype(dtype)
    if ties:
        image[rng.random(image.shape) < 0.4] = -0.0
    masked = np.ma.masked_where(rng.random(image.shape) < 0.2, image)
    fractions = [0, 0.001, 0.3, 0.5, 0.999, 1]
    with Engine() as engine:
        actual = percentiles.Distribution(ArraySource(masked), engine).compute_quantiles(fractions)
    expected = np.nanquantile(masked.astype(float).filled(np.nan), fractions, axis=(1, 2)).T
    np.testing.assert_allclose(actual, expected, rtol=1e-12)
