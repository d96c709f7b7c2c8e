"""Checks that every estimator must pass, including the example in docs/architecture.md."""

import pickle

import numpy as np
import pytest
from scipy import ndimage

from landgrain.core import apply_model, save_model, texture_models, upscale_plots, woody_cover
from landgrain.core.modeling.dataset.metrics import compute_score
from landgrain.core.modeling.estimators import GENERAL_ESTIMATORS
from landgrain.core.raster.engine import Engine
from tests.support.manual import extract_examples
from tests.support.subprocesses import run_python
from tools.harness import CHECKOUT

RNG = np.random.default_rng(0)
IMAGE = 120 + 150 * ndimage.gaussian_filter(RNG.normal(size=(3, 50, 60)), (0, 2, 2))
IMAGE[:2, :4, :6] = np.nan
TRUTH = IMAGE[0] / 2 - 10
PLOTS = np.column_stack(np.divmod(RNG.choice(40 * 50, 60, replace=False), 50)) + 6
VALUES = TRUTH[tuple(PLOTS.T)]
TOOLS = {"idw": upscale_plots, "median_cart": woody_cover, "linear": texture_models}


@pytest.fixture(params=[*GENERAL_ESTIMATORS, *TOOLS])
def fit_map(request):
    """Return a function that fits the parametrized estimator and returns its map of cover."""
    tool = TOOLS.get(request.param, upscale_plots)
    options = {"window": 3, "permutations": 0, "max_terms": 2} if tool is texture_models else {}

    def run_tool(values=VALUES, plots=PLOTS, image=IMAGE, **settings):
        arguments = {"plots": plots, "fields": {"cover": values}, "method": request.param}
        return tool(image, **arguments, **options, **settings)

    return run_tool


def test_linear_signal_is_recovered_within_bounds_and_nodata_is_kept(fit_map):
    result = fit_map()
    lower, upper = result.details.interval()
    assert compute_score(TRUTH.ravel(), result[0].ravel()).r2 > 0.6
    assert np.isnan(result[:, :4, :6]).all()
    valid = ~np.isnan(result[0])
    assert np.all(
        ((lower >= 0) & (lower <= result[0]) & (result[0] <= upper) & (upper <= 100))[valid]
    )
    assert np.mean(((lower <= TRUTH) & (upper >= TRUTH))[valid]) > 0.75
    assert result.details.importance.names[
        result.details.importance.mse_increase.argmax()
    ].startswith("b1")


def test_threads_tiles_pickling_and_saving_give_identical_maps(fit_map, tmp_path):
    result = fit_map(threads=1)
    np.testing.assert_array_equal(fit_map(threads=3), result)
    with Engine(tile_side=17) as engine:
        np.testing.assert_array_equal(result.details.to_map(engine), result)
    save_model(result.details.model, tmp_path / "model.json")
    for model in (tmp_path / "model.json", pickle.loads(pickle.dumps(result)).details.model):
        reapplied = apply_model(IMAGE, model)
        np.testing.assert_array_equal(reapplied, result)
        np.testing.assert_array_equal(reapplied.details.interval(), result.details.interval())
        np.testing.assert_array_equal(
            reapplied.details.applicability(), result.details.applicability()
        )


def test_held_out_values_do_not_leak_into_their_predictions(fit_map):
    before = fit_map().details.validation
    test_mask = before.samples.folds == 0
    after = fit_map(np.where(test_mask, 100 - VALUES, VALUES)).details.validation
    np.testing.assert_array_equal(
        after.headline.predictions[test_mask], before.headline.predictions[test_mask]
    )


def test_noise_has_no_skill_even_with_duplicated_plots(fit_map):
    noise = np.random.default_rng(1).uniform(0, 100, 60)
    for repeat_count in (1, 3):
        result = fit_map(noise.repeat(repeat_count), PLOTS.repeat(repeat_count, axis=0))
        assert result.details.validation.headline.score().r2 < 0.05


def test_constant_field_constant_band_and_minimum_plot_count_are_handled(fit_map):
    assert np.nanmax(abs(fit_map(np.full(60, 7.0))[0] - 7)) < 1e-4
    constant_band_image = np.concatenate([IMAGE[:1], np.ones((1, 50, 60))])
    assert np.isfinite(fit_map(VALUES[:8], PLOTS[:8], constant_band_image)[:, 5:-5, 5:-5]).all()


def test_fill_gaps_predicts_cells_with_missing_bands(fit_map):
    assert np.isfinite(fit_map(fill_gaps=True)[:, 1:4, 1:6]).all()


def test_documented_example_estimator_works_in_every_mapping_tool(tmp_path):
    code, _ = extract_examples(CHECKOUT / "docs/architecture.md", "py")
    (tmp_path / "ridge.py").write_text(code)
    np.savez(tmp_path / "inputs.npz", image=IMAGE, plots=PLOTS, values=VALUES)
    stdout = run_python(
        "import numpy as np\nfrom landgrain.core.modeling import estimators\n"
        f"estimators.__path__.append({str(tmp_path)!r})\n"
        "estimators.GENERAL_ESTIMATORS['ridge'] = 'ridge.RidgeRegressor'\n"
        "from landgrain import core\n"
        f"image, plots, values = np.load({str(tmp_path / 'inputs.npz')!r}).values()\n"
        "for tool, options in ((core.upscale_plots, {}), (core.woody_cover, {}), "
        "(core.texture_models, {'window': 3})):\n"
        "    result = tool(image, plots=plots, fields={'y': values}, method='ridge', **options)\n"
        f"    core.save_model(result.details.model, path := {str(tmp_path / 'm.json')!r})\n"
        "    np.testing.assert_array_equal(core.apply_model(image, path), result)\n"
        "    print(result.details.validation.headline.score().r2)"
    )
    assert [float(r2) > 0.8 for r2 in stdout.split()] == [True] * 3
