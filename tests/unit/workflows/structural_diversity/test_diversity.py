import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landgrain.core import ArraySource, InputError, structural_diversity
from landgrain.core.raster.engine import Engine
from landgrain.core.texture.settings import METRICS, NESTINGS
from landgrain.core.workflows.structural_diversity.diversity_map import compute_diversity_map
from landgrain.core.workflows.structural_diversity.settings import DiversitySettings
from tests.support import texture_oracle as oracle
from tests.support.strategies import directions, level_images
from tools.files import read_raster


def compute_tiled_diversity(image, threads=2, tile_side=None, **options):
    """Return the diversity map of `image`, computed by tile, and its whole-raster value."""
    with Engine(threads, tile_side=tile_side) as engine:
        result = compute_diversity_map(ArraySource(image), DiversitySettings(**options), engine)
        return engine.read_array([pickle.loads(pickle.dumps(result.map))]), result.domain_value


@settings(max_examples=120)
@given(st.data(), st.sampled_from([2, 6, 30]), st.sampled_from([3, 5]), directions)
def test_structural_diversity_equals_the_brute_force_reference(data, levels, window, directions):
    image = data.draw(level_images(levels, 17))
    nesting = data.draw(st.sampled_from(NESTINGS))
    outer = 2 * window + data.draw(st.sampled_from([1, 3] if nesting == "window" else [-2, 1, 2]))
    options = {
        "levels": levels,
        "window": window,
        "nesting": nesting,
        "outer": outer,
        "overlap": data.draw(st.integers(window - 1, outer // 2)),
        "metric": data.draw(st.sampled_from(METRICS)),
        "delta": data.draw(st.integers(0, 2)),
        "shape": data.draw(st.sampled_from(["square", "disc"] if window > 3 else ["square"])),
        "rank": data.draw(st.booleans()),
        "distance": data.draw(st.integers(1, 2)),
        "directions": directions,
        "min_valid": data.draw(st.sampled_from([0, 0, 50, 100])),
    }
    actual = compute_tiled_diversity(image, tile_side=7, quantize="none", **options)
    for output, expected in zip(actual, oracle.compute_diversity(image, **options), strict=True):
        oracle.assert_close(np.atleast_1d(output), np.atleast_1d(expected))


def test_outer_window_larger_than_the_raster_equals_domain_nesting():
    """An outer window that covers the raster equals using the whole raster as the outer scale."""
    image = np.random.default_rng(0).random((60, 70))
    options = {"levels": 256, "delta": 2, "window": 13}
    domain = structural_diversity(image, **options)
    for nesting in ("window", "blocks"):
        oracle.assert_close(
            structural_diversity(image, nesting=nesting, outer=2001, **options), domain
        )


@pytest.mark.parametrize("nesting", NESTINGS)
@pytest.mark.parametrize("aggregate", [1, 3])
def test_diversity_is_identical_for_any_tile_size_and_thread_count(nesting, aggregate):
    rng = np.random.default_rng(1)
    image = rng.normal(size=(200, 260)).cumsum(axis=0)
    image[rng.random(image.shape) < 0.02] = np.nan
    options = {
        "nesting": nesting,
        "aggregate": aggregate,
        "levels": 100,
        "delta": 1,
        "min_valid": 0,
    }
    untiled, value = compute_tiled_diversity(image, 1, 1024, **options)
    for threads, tile_side in [(2, 13), (3, 64)]:
        tiled, tiled_value = compute_tiled_diversity(image, threads, tile_side, **options)
        np.testing.assert_array_equal(tiled, untiled)
        assert tiled_value == value


def test_diversity_is_higher_on_the_edges_of_circular_patches_than_elsewhere():
    rows, cols = np.mgrid[:90, :90]
    centres = [(22, 22), (24, 66), (66, 26), (67, 65)]
    distance = np.min([np.hypot(rows - y, cols - x) for y, x in centres], axis=0)
    image = np.random.default_rng(4).integers(0, 5, (90, 90)) + 5 * (distance <= 14)
    (actual,) = structural_diversity(image, quantize="none")
    ring, background = actual[abs(distance - 14) < 1], actual[abs(distance - 14) > 5]
    assert ring.min() > np.nanmax(background)


def test_white_noise_gives_nearly_constant_spatially_uncorrelated_diversity():
    image = np.random.default_rng(5).integers(0, 10, (90, 90))
    actual = structural_diversity(image, quantize="none")[0, 3:-3, 3:-3]
    assert np.mean(abs(actual / np.median(actual) - 1) < 0.01) > 0.9
    assert abs(np.corrcoef(actual[:, :-7].ravel(), actual[:, 7:].ravel())[0, 1]) < 0.1


def test_diversity_of_a_linear_gradient_is_high_only_at_grey_level_boundaries():
    image = np.repeat(np.arange(90.0), 90).reshape(90, 90)
    actual = structural_diversity(image, quantize="range")[0, 3:-3, 3:-3]
    assert np.ptp(actual, axis=1).max() == 0
    rows = np.arange(3, 87)
    on_step = (rows - 3) // 9 != (rows + 3) // 9
    assert actual[on_step].min() > 1.5 * actual[~on_step].max()


def test_mean_entropy_of_the_published_ndvi_raster_decreases_with_outer_window_size(data):
    image = read_raster(data / "siberia_ndvi/ndvi.tif")
    mean = {
        nesting: np.nanmean(structural_diversity(image, nesting=nesting)) for nesting in NESTINGS
    }
    assert mean["none"] > max(mean["window"], mean["blocks"])
    assert mean["domain"] < min(mean["window"], mean["blocks"])


def test_a_constant_raster_has_no_diversity():
    actual, value = compute_tiled_diversity(np.ones((20, 20)))
    assert (np.nanmax(actual), np.nanmin(actual), value) == (0, 0, 0)


@pytest.mark.parametrize(
    ("options", "message_pattern"),
    [
        ({"nesting": "window", "outer": 7}, "OUTER"),
        ({"nesting": "window", "outer": 20}, "odd"),
        ({"nesting": "window", "outer": 2003}, "2,001"),
        ({"nesting": "blocks", "overlap": 5}, "from 6 to 17"),
        ({"nesting": "blocks", "overlap": 18}, "from 6 to 17"),
        ({"delta": 3}, "DELTA"),
    ],
)
def test_invalid_settings_raise_an_error_naming_the_parameter(options, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        structural_diversity(np.eye(20), **options)
