import numpy as np
import pytest

from landgrain.core import InputError, apply_model, save_model, woody_cover
from landgrain.core.modeling.dataset.metrics import compute_score
from landgrain.core.raster.engine import Engine
from tests.support.inputs.woody_cover import savanna  # noqa: F401
from tools.files import read_raster


def mask_eastern_half(cover):
    """Return a copy of the 2D array `cover` with NaN in the right half of its columns."""
    return np.where(np.arange(cover.shape[1]) < cover.shape[1] // 2, cover, np.nan)


@pytest.mark.slow
def test_ensemble_trained_on_western_gewata_beats_median_cart_in_the_east(data):
    """On the Gewata data, the default model generalizes better than the median of CART trees."""
    image, (truth,) = (
        read_raster(data / "gewata/landsat.tif")[:, ::2],
        read_raster(data / "gewata/tree_cover_vcf.tif")[:, ::2],
    )
    settings = {"red": 3, "nir": 4, "samples": 3000}
    forest = woody_cover(image, mask_eastern_half(truth), **settings)
    median_cart = woody_cover(
        image, mask_eastern_half(truth), method="median_cart", context=0, **settings
    )
    east = np.where(np.isnan(mask_eastern_half(truth)) & (truth <= 100), truth, np.nan)
    assert compute_score(east, forest[0]).r2 > compute_score(east, median_cart[0]).r2 > 0.85
    is_in_interval = ((forest[1] <= east) & (east <= forest[2]))[~np.isnan(east)]
    assert 0.85 <= is_in_interval.mean() <= 0.95


def test_cross_validated_r2_of_a_random_target_is_about_zero(savanna):
    noise = np.random.default_rng(0).uniform(0, 100, (120, 120))
    assert (
        woody_cover(savanna.image, noise, samples=600).details.validation.headline.score().r2 < 0.02
    )


@pytest.mark.parametrize("method", ["ensemble", "forest", "median_cart"])
@pytest.mark.slow
def test_nodata_predictors_are_imputed_only_when_fill_gaps_is_set(savanna, method):
    image, truth = savanna.image.copy(), 100 * savanna.cover[0]
    image[2:4, 20:50, 70:] = np.nan
    image[:, 100:, 100:] = np.nan
    settings = {"method": method, "samples": 800, "red": 3, "nir": 4}
    unfilled, filled = (
        woody_cover(image, mask_eastern_half(truth), fill_gaps=fill, **settings)
        for fill in (False, True)
    )
    np.testing.assert_array_equal(np.isnan(unfilled[0]), np.isnan(image).any(axis=0))
    np.testing.assert_array_equal(np.isnan(filled[0]), np.isnan(image).all(axis=0))
    assert compute_score(truth[20:50, 70:], filled[0, 20:50, 70:]).rmse < 0.5 * truth.std()
    has_gap = filled.details.validation.samples.cells[-1] > 0
    assert has_gap.mean() == pytest.approx(0.107, abs=0.04)


def test_woody_cover_is_identical_for_any_tile_size_and_thread_count(savanna):
    single_threaded, multithreaded = (
        woody_cover(
            savanna.image, 100 * savanna.cover[0], samples=300, context=5, threads=thread_count
        )
        for thread_count in (1, 3)
    )
    np.testing.assert_array_equal(single_threaded, multithreaded)
    with Engine(tile_side=23) as engine:
        np.testing.assert_array_equal(single_threaded.details.to_map(engine), single_threaded)


def test_permutation_importance_finds_the_informative_band():
    image = np.random.default_rng(1).random((4, 40, 40))
    importance = woody_cover(
        image, 100 * image[2], context=0, samples=500
    ).details.importance.mse_increase[:, 0]
    assert importance[2] > 20 * abs(np.delete(importance, 2)).max()


def test_with_8_plots_the_interval_is_wider_than_every_out_of_fold_residual(savanna):
    plots = np.arange(16).reshape(8, 2) * 7
    result = woody_cover(
        savanna.image, plots=plots, fields={"cover": np.arange(8) / 10}, cover_units="fraction"
    )
    assert np.mean(result[2] - result[1]) > abs(result.details.validation.headline.residuals).max()
    assert 1 < result[0].mean() < 70


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either REFERENCE or PLOTS"),
        ({"plots": np.eye(9, 2), "fields": {"cover": 90 + 20 * np.arange(9)}}, "upscaleplots"),
        ({"reference": np.full((120, 120), 0.5)}, "COVER_UNITS"),
        ({"reference": np.full((120, 120), 50), "red": 3}, "both RED and NIR"),
        ({"reference": np.full((120, 120), 50), "red": 3, "nir": 7}, "NIR names band 7"),
        ({"reference": np.full((120, 120), 50), "context": 4}, "odd"),
        ({"reference": np.full((120, 120), 50), "samples": 5}, "at least 8"),
        ({"reference": np.full((120, 120), 50), "samples": 1_000_001}, "1,000,000"),
    ],
)
def test_invalid_arguments_raise_input_error(savanna, arguments, message):
    with pytest.raises(InputError, match=message):
        woody_cover(savanna.image, **arguments)


@pytest.mark.filterwarnings("ignore:overflow")
def test_huge_values_give_a_model_that_can_be_saved_or_an_input_error(tmp_path):
    random = np.random.default_rng(0)
    image, plots = random.normal(size=(3, 60, 60)), random.integers(0, 60, (60, 2))
    plots[0], image[2, :20] = (20, 30), 1e20
    fields = {"cover": np.clip(50 + 15 * image[0][tuple(plots.T)], 0, 100)}
    result = woody_cover(image, plots=plots, fields=fields)
    save_model(result.details.model, tmp_path / "model.json")
    np.testing.assert_array_equal(apply_model(image, tmp_path / "model.json"), result)
    image[2, :20] = 1e300
    with pytest.raises(InputError, match="beyond 3e38"):
        woody_cover(image, plots=plots, fields=fields, context=0)
