"""Several windows, diversity's recipes, and plots that are larger than the window."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landgrain.core import (
    InputError,
    apply_model,
    glcm_textures,
    load_model,
    polygon_textures,
    save_model,
    structural_diversity,
    texture_models,
)
from landgrain.core.texture.settings import ENVI_MEASURES, MEASURES, NESTINGS, SHAPES
from landgrain.core.workflows.texture_models import window_selection
from tests.support.inputs.texture_scales import NOISE, forest  # noqa: F401
from tests.support.strategies import level_images
from tools.files import make_box_wkt, write_raster, write_vector

window_size_lists = st.lists(st.sampled_from([3, 5, 9, 15]), min_size=1, unique=True)


@settings(max_examples=20)
@given(level_images(6, 30), window_size_lists, st.sampled_from(SHAPES), st.sampled_from(NESTINGS))
def test_one_run_with_several_window_sizes_equals_a_separate_run_for_each(
    image, windows, shape, nesting
):
    for method, method_options in [
        (glcm_textures, {"measures": MEASURES}),
        (structural_diversity, {"nesting": nesting}),
    ]:
        options = method_options | {"shape": shape, "min_valid": 20}
        combined = method(image, windows=windows, **options)
        separate = {
            window_size: method(image, window=window_size, **options) for window_size in windows
        }
        np.testing.assert_array_equal(combined, np.concatenate(list(separate.values())))
        assert list(combined.names) == [
            f"{name}_w{window_size}"
            for window_size, result in separate.items()
            for name in result.names
        ]


@pytest.mark.parametrize(
    ("options", "message_pattern"),
    [
        ({"windows": "7,8"}, "WINDOWS is 8. Give an odd"),
        ({"windows": "7,wide"}, "WINDOWS is 'wide'"),
        ({"windows": [7, 203]}, "201"),
        ({"windows": range(3, 99, 2)}, "at most 12"),
        ({"windows": [3, 9], "distance": 4}, "DISTANCE"),
    ],
)
@pytest.mark.parametrize("method", [glcm_textures, structural_diversity])
def test_invalid_windows_raise_an_error_naming_the_parameter(method, options, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        method(NOISE, **options)


def test_recipe_preset_does_not_override_parameters_that_the_user_set():
    patches = {"levels": 100, "window": 13, "delta": 2}
    dialog = {"levels": 10, "window": 7, "delta": 0, "nesting": "domain"}
    for options, expected_options in [
        ({}, patches),
        ({"window": 7}, patches | {"window": 7}),
        (dialog, patches),
        (dialog | {"levels": 20}, patches | {"levels": 20}),
    ]:
        result = structural_diversity(NOISE, recipe="patches", **options)
        np.testing.assert_array_equal(result, structural_diversity(NOISE, **expected_options))


def test_each_field_selects_its_true_window_size_and_the_model_can_be_saved(forest, tmp_path):
    result = texture_models(
        *forest, windows=[21, 5, 11], method="linear", max_terms=2, permutations=0
    )
    table = result.details.scales.table
    winners = table["folds_won"] == 10
    assert table["window"][winners].tolist() == [5, 21]
    assert table["r2"][winners].min() > 0.8 > table["r2"][~winners].max()
    assert "b1_entropy_w11" in result.details.features.columns
    assert {name.rpartition("_")[2] for name in result.details.feature_source.names} == {
        "w5",
        "w21",
    }
    save_model(result.details.model, tmp_path / "model.json")
    np.testing.assert_array_equal(
        apply_model(forest[0], load_model(tmp_path / "model.json")), result
    )


def test_window_size_for_a_fold_is_selected_without_its_held_out_plots(forest):
    image, plots, _ = forest
    options = {"windows": [5, 11, 21], "method": "linear", "max_terms": 1, "permutations": 0}
    values = forest[2]["of_21"].copy()
    before = texture_models(image, plots, {"y": values}, **options).details
    fold_mask = before.validation.samples.folds == 0
    # With these values, window size 5 scores best whenever the plots of fold 0 are included.
    values[fold_mask] = 0.5 + 300 * (forest[2]["of_5"][fold_mask] - 0.5)
    after = texture_models(image, plots, {"y": values}, transform="none", **options).details
    assert before.scales.choices[0] == after.scales.choices[0] == 21
    assert (after.scales.choices[np.arange(10) % window_selection.FOLD_GROUP_COUNT > 0] != 21).any()
    # The final model does not use window size 21, but fold 0 is still predicted with it.
    by_window = dict(zip(after.scales.window_sizes, after.scales.window_predictions, strict=True))
    assert after.scales.best_sizes != 21
    np.testing.assert_array_equal(
        after.validation.headline.predictions[fold_mask], by_window[21].predictions[fold_mask]
    )


def test_large_plots_use_polygon_textures_and_the_map_is_unbiased(tmp_path):
    spread = np.repeat(np.linspace(1, 4, 12), 40)
    image = np.random.default_rng(2).normal(0, spread, (80, 480))
    path = write_raster(tmp_path / "image.tif", image)
    corners = [(top, left) for top in (0, 40) for left in range(0, 480, 40)]
    shapes = [make_box_wkt(top, left, top + 40, left + 40) for top, left in corners]
    shapes[0] = make_box_wkt(18, 18, 23, 23)
    plots = write_vector(tmp_path / "plots.gpkg", shapes, y=[spread[left] for _, left in corners])
    result = texture_models(path, plots, "y", window=9, method="linear", permutations=0)
    polygon_table = polygon_textures(path, plots, measures=ENVI_MEASURES)
    windows = glcm_textures(path, window=9, measures=ENVI_MEASURES)
    for name, band in zip(windows.names, windows, strict=True):
        expected = [band[20, 20], *polygon_table[name][1:]]
        assert result.details.features[name] == pytest.approx(expected, rel=1e-5, abs=1e-6)
    assert abs(np.nanmean(np.asarray(result)[0] - spread)) < 0.1
    multi_window = texture_models(path, plots, "y", windows=[3, 9], method="linear", permutations=0)
    np.testing.assert_array_equal(multi_window, result)
    default = texture_models(path, plots, "y", window=9, permutations=0)
    np.testing.assert_equal(default.details.features.columns, result.details.features.columns)
    plot_means = np.nanmean(np.asarray(default)[0].reshape(2, 40, 12, 40), axis=(1, 3))
    true_error = np.sqrt(np.mean((plot_means - spread[::40]) ** 2))
    assert true_error < default.details.headlines["RMSE"] < 0.2


def test_best_window_size_is_selected_with_only_two_cross_validation_groups():
    rng = np.random.default_rng(5)
    roughness = np.kron(rng.uniform(1, 4, (6, 8)), np.ones((25, 25)))
    plots = 25 * np.argwhere(np.ones((6, 8))) + 12
    inputs = rng.normal(0, roughness), plots, {"y": roughness[tuple(plots.T)]}
    result = texture_models(
        *inputs, windows=[3, 21], groups=plots[:, 0] < 75, permutations=0
    ).details
    assert result.scales.choices.ravel().tolist() == [21, 21]
