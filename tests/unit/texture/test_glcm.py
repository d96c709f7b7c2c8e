import pickle
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landgrain.core import ArraySource, InputError, glcm_textures
from landgrain.core.raster.engine import Engine
from landgrain.core.texture.glcm import build_texture_sources
from landgrain.core.texture.settings import MEASURES, GlcmSettings
from tests.support import texture_oracle as oracle
from tests.support.strategies import directions, level_images


@given(st.data(), st.sampled_from([2, 5, 64, 256]), st.sampled_from([3, 5, 9]), directions)
def test_glcm_textures_equal_the_brute_force_reference(data, levels, window, directions):
    image = data.draw(level_images(levels, 13 if levels < 256 else 5))
    convention = data.draw(st.sampled_from(["symmetric", "symmetric", "envi"]))
    allowed = MEASURES[:10] if convention == "envi" else MEASURES
    measure_subsets = st.lists(st.sampled_from(allowed), min_size=1, unique=True)
    settings = {
        "levels": levels,
        "window": window,
        "directions": directions,
        "convention": convention,
        "measures": data.draw(st.just(allowed) | measure_subsets),
        "shape": data.draw(st.sampled_from(["square", "disc"])),
        "distance": data.draw(st.integers(1, window // 2)),
        "combine": data.draw(st.sampled_from(["average", "pooled", "separate"])),
        "min_valid": data.draw(st.sampled_from([0, 0, 25, 60, 100])),
    }
    actual = glcm_textures(image, quantize="none", **settings)
    oracle.assert_close(actual, oracle.compute_glcm_textures(image, **settings))


@pytest.mark.parametrize("combine", ["average", "pooled"])
@pytest.mark.parametrize("min_level", [0, 254])
@pytest.mark.slow
def test_the_largest_window_and_levels_do_not_overflow(combine, min_level):
    image = np.random.default_rng(0).integers(min_level, 256, (201, 202)).astype(float)
    settings = {"levels": 256, "window": 201, "measures": MEASURES, "combine": combine}
    actual = glcm_textures(image, quantize="none", **settings)
    expected = oracle.compute_glcm_textures(image, only=[(100, 101)], **settings)
    oracle.assert_close(actual[:, 100, 101], expected[:, 100, 101])


@given(st.data(), st.sampled_from([2, 7, 64]), st.sampled_from([3, 15, 21]), directions)
def test_dense_and_sliding_histogram_sums_are_equal(data, levels, window, directions):
    image = data.draw(level_images(levels, 30))
    convention = data.draw(st.sampled_from(["symmetric", "envi"]))
    measures = ["asm", "entropy"]
    if convention == "symmetric":
        measures += ["imc1", "sum_entropy", "difference_entropy"]
    settings = {
        "levels": levels,
        "window": window,
        "directions": directions,
        "convention": convention,
        "measures": measures,
        "shape": data.draw(st.sampled_from(["square", "disc"])),
        "combine": data.draw(st.sampled_from(["average", "pooled"])),
    }
    results = []
    for use_dense_sum in (False, True):
        with patch("landgrain.core.texture.totals.is_dense_sum_faster", return_value=use_dense_sum):
            results.append(glcm_textures(image, quantize="none", min_valid=0, **settings))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("window", [181, 183])
def test_dense_histogram_counts_do_not_overflow_in_a_constant_window(window):
    image = np.zeros((window, window + 1))
    image[0, -1] = 1
    settings = {"levels": 4, "window": window, "measures": ["entropy", "imc1", "sum_entropy"]}
    cells = [(window // 2, window // 2 + step) for step in (0, 1)]
    actual = glcm_textures(image, quantize="none", **settings)
    expected = oracle.compute_glcm_textures(image, only=cells, **settings)
    for row, col in cells:
        oracle.assert_close(actual[:, row, col], expected[:, row, col])


def test_first_order_measures_are_accurate_with_a_large_offset():
    values = 1e6 + np.random.default_rng(1).exponential(1e-3, (12, 12))
    settings = {"measures": ["range", "skewness"], "window": 5, "levels": 2}
    expected = oracle.compute_glcm_textures(np.zeros((12, 12)), values=values, **settings)
    oracle.assert_close(glcm_textures(values, **settings), expected)


@pytest.mark.parametrize("shape", ["square", "disc"])
def test_glcm_textures_are_identical_for_any_tile_size_and_thread_count(shape):
    rng = np.random.default_rng(2)
    image = rng.normal(size=(2, 300, 171)).cumsum(axis=2)
    image[rng.random(image.shape) < 0.03] = np.nan
    settings = GlcmSettings(measures=MEASURES, window=9, shape=shape, min_valid=30)
    results = []
    for threads, tile_side in [(1, 1024), (2, 17), (3, 64)]:
        with Engine(threads, tile_side=tile_side) as engine:
            maps = build_texture_sources(ArraySource(image), settings, engine)
            results.append(engine.read_array(pickle.loads(pickle.dumps(maps))))
    np.testing.assert_array_equal(results[0], results[1])
    np.testing.assert_array_equal(results[0], results[2])


def test_default_settings_give_eight_texture_bands_per_input_band():
    image = np.random.default_rng(3).random((3, 40, 50))
    assert glcm_textures(image[0]).shape == (8, 40, 50)
    np.testing.assert_array_equal(glcm_textures(image)[16:], glcm_textures(image, bands=[3]))


def test_a_constant_raster_has_no_texture():
    measures = ["contrast", "entropy", "homogeneity", "correlation", "skewness", "imc1"]
    centre = glcm_textures(np.full((9, 9), 7.5), window=3, measures=measures)[:, 4, 4]
    assert centre.tolist() == [0, 0, 1, 1, 0, 0]


def test_a_single_outlier_cell_matches_the_definition():
    image = np.zeros((9, 9))
    image[4, 4] = 63
    actual = glcm_textures(image, window=3, measures=MEASURES, quantize="none")
    oracle.assert_close(actual, oracle.compute_glcm_textures(image, 64, MEASURES, 3))
    assert np.nanmax(abs(actual[2])) <= 1


def test_an_isolated_valid_cell_is_nodata():
    image = np.full((5, 5), np.nan)
    image[2, 2] = 1
    assert np.isnan(glcm_textures(image, window=3, min_valid=0, measures=MEASURES)).all()


def test_a_raster_smaller_than_the_window_logs_a_warning(caplog):
    assert np.isnan(glcm_textures(np.arange(50.0)[None])).all()
    assert "Lower WINDOW or MIN_VALID" in caplog.text


@pytest.mark.parametrize(
    ("settings", "message_pattern"),
    [
        ({"window": 4}, "odd"),
        ({"window": 203}, "201"),
        ({"window": 7.5}, "whole"),
        ({"levels": 257}, "256"),
        ({"measures": ["energy"]}, "asm"),
        ({"measures": []}, "MEASURES is empty"),
        ({"range": (2, 1)}, "RANGE"),
        ({"range": (0, 1), "quantize": "quantile"}, "RANGE"),
        ({"window": 3, "distance": 3}, "DISTANCE"),
        ({"window": 3, "distance": 2, "shape": "disc", "directions": [45]}, "DISTANCE"),
        ({"convention": "envi", "measures": ["imc1"]}, "imc1"),
        ({"bands": [2]}, "band 2"),
    ],
)
def test_invalid_settings_raise_an_error_naming_the_parameter(settings, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        glcm_textures(np.eye(20), **settings)
