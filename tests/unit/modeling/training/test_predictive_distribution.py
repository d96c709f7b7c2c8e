"""Prediction intervals, exceedance probabilities and hectares above a cutoff, on known truths."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit

from landgrain.core import (
    InputError,
    apply_model,
    classify,
    estimate_totals,
    kmeans,
    load_model,
    save_model,
    upscale_plots,
)
from landgrain.core.json_reader import JsonReader
from landgrain.core.modeling.training.calibration import calibrate_distribution
from landgrain.core.modeling.training.censored_regression import CensoredRegression
from landgrain.core.modeling.training.predictive_distribution import (
    FieldPredictions,
    PredictiveDistribution,
)
from landgrain.core.statistics.piecewise_linear import PiecewiseLinear
from tools.harness import CHECKOUT

FIXTURES = CHECKOUT / "tests/fixtures"
# By name: a function from a random generator and means in 0..1 to values, and their bounds.
GENERATORS = {
    "normal": (lambda rng, mean: rng.normal(mean, 0.2), (np.nan, np.nan)),
    "skewed": (lambda rng, mean: rng.gamma(2, mean / 2), (0, np.nan)),
    "bounded": (lambda rng, mean: rng.beta(5 * mean, 5 - 5 * mean), (0, 1)),
    "zero-heavy": (lambda rng, mean: rng.normal(1.4 * mean - 0.4, 0.3).clip(0), (0, np.nan)),
    "presence": (lambda rng, mean: 1.0 * (rng.random(len(mean)) < mean), (0, 1)),
    "counts": (lambda rng, mean: 1.0 * rng.poisson(3 * mean), (0, np.nan)),
}


def simulate_field(name, seed=0):
    """Return a distribution fitted to 1,000 plots, and 20,000 new predictions and true values."""
    rng = np.random.default_rng(seed)
    generate_values, bounds = GENERATORS[name]
    means = rng.uniform(0.05, 0.95, 21_000)
    values = generate_values(rng, means)
    distribution = calibrate_distribution(values[:1000], FieldPredictions(means[:1000]), *bounds)
    return distribution, FieldPredictions(means[1000:]), values[1000:], bounds


@pytest.fixture(scope="module")
def landscape():
    """An image, a skewed field that it predicts with noise, and 150 random plots."""
    rng = np.random.default_rng(0)
    image = rng.random((2, 50, 60), np.float32)
    truth = rng.gamma(3, (1 + 9 * image[0]) / 3)
    plots = np.column_stack(np.unravel_index(rng.choice(truth.size, 150, False), truth.shape))
    return image, truth, plots


@pytest.fixture(scope="module")
def fit_result(landscape):
    """The map of the landscape's field, with 80 percent intervals and a cutoff of 12."""
    image, truth, plots = landscape
    return upscale_plots(image, plots, {"y": truth[tuple(plots.T)]}, confidence=80, cutoff=12)


def test_piecewise_linear_matches_numpy_and_extrapolates_its_end_segments():
    function = PiecewiseLinear(np.array([0.0, 1, 3]), np.array([5.0, 7, 6]))
    x = np.append(np.random.default_rng(0).uniform(0, 3, 2500), [-1, 5, np.nan])
    expected = np.append(np.interp(x[:-3], function.knots, function.values), [3, 5, np.nan])
    np.testing.assert_allclose(function.evaluate(x), expected)
    np.testing.assert_allclose(function.evaluate_cells(x), expected, rtol=1e-6)


def test_censored_regression_finds_the_optimum_of_a_general_optimizer():
    rng = np.random.default_rng(0)
    x, offsets = rng.normal(size=(2, 200))
    values = (x + np.exp(0.3 * x + offsets / 4) * rng.logistic(size=200)).clip(-1, 2)

    def compute_loss(coefficients):
        a, b, c, d = coefficients
        model = stats.logistic(a + b * x, np.exp(c + d * x + offsets / 4))
        censored = np.where(values == 2, model.logsf(values), model.logcdf(values))
        is_exact = (values > -1) & (values < 2)
        return (coefficients**2).sum() / 2 - np.where(
            is_exact, model.logpdf(values), censored
        ).sum()

    regression = CensoredRegression(values, x, offsets / 4, values == -1, values == 2)
    coefficients, _ = regression.fit(np.zeros(4), np.ones(4))
    np.testing.assert_allclose(coefficients, minimize(compute_loss, np.zeros(4)).x, atol=0.01)


@pytest.mark.parametrize("name", ["normal", "skewed", "bounded"])
@pytest.mark.parametrize("level", [0.5, 0.8, 0.95])
def test_each_tail_has_its_probability(name, level):
    """About (1 - `level`) / 2 of new values lie below the interval, and as many above it."""
    distribution, predictions, values, bounds = simulate_field(name)
    lower, upper = distribution.compute_interval(predictions, level, *bounds)
    tails = [np.mean(values < lower), np.mean(values > upper)]
    assert tails == pytest.approx([(1 - level) / 2] * 2, abs=0.03)


@pytest.mark.parametrize("name", GENERATORS)
@pytest.mark.parametrize("cutoff", [0, 0.6])
def test_exceedance_is_calibrated_in_each_fifth_of_the_predictions(name, cutoff):
    distribution, predictions, values, bounds = simulate_field(name)
    probabilities = distribution.compute_exceedance(predictions, cutoff, *bounds)
    errors = (probabilities - (values > cutoff))[np.argsort(predictions.mean)]
    assert abs(errors.reshape(5, -1).mean(axis=1)).max() < 0.08


def test_exceedance_of_a_quantile_is_its_upper_tail():
    distribution, _, _, bounds = simulate_field("skewed")
    prediction = FieldPredictions(np.array([0.5]))
    probabilities = expit(np.linspace(-3, 5, 9))
    quantiles = np.ravel(distribution.compute_quantiles(prediction, probabilities))
    tails = [distribution.compute_exceedance(prediction, q, *bounds)[0] for q in quantiles]
    np.testing.assert_allclose(tails, 1 - probabilities, atol=1e-5)


def test_cell_results_have_the_same_bits_in_any_tile():
    distribution, predictions, _, bounds = simulate_field("zero-heavy")

    def compute_bands(means):
        """Return the 90 percent limits and exceedance probability of `means`, as (3, cell)."""
        tile = FieldPredictions(means, means / 7)
        exceedance = distribution.compute_exceedance(tile, 0.3, *bounds)
        return np.array([*distribution.compute_interval(tile, 0.9, *bounds), exceedance])

    means = predictions.mean.astype(np.float32)
    tiles = map(compute_bands, np.split(means, [1, 4, 21, 1100, 3333]))
    np.testing.assert_array_equal(np.hstack(list(tiles)), compute_bands(means))


@pytest.mark.parametrize("seed", range(150))
def test_degenerate_samples_give_ordered_limits_and_a_loadable_distribution(seed):
    rng = np.random.default_rng(seed)
    count, unit = rng.choice([1, 2, 3, 8, 60]), rng.choice([1e-12, 1, 100, 1e12])
    patterns = [
        np.full(count, 0.5),
        rng.random(count),
        rng.random(count).round(rng.integers(2)),
        1.0 * (np.arange(count) == 0),
        rng.random(count) ** 40,
        1 - 1e-6 * rng.random(count),
    ]
    observed, mean, uncertainty = (
        (unit * patterns[index]).astype(np.float32) for index in rng.integers(6, size=3)
    )
    bounds = rng.choice([0, np.nan]), rng.choice([np.float32(unit), np.nan])
    fitted = calibrate_distribution(observed, FieldPredictions(mean, uncertainty), *bounds)
    distribution = PredictiveDistribution.from_json(JsonReader(fitted.to_json()))
    cells = FieldPredictions(np.float32(unit) * np.array([0, 0.3, 1, np.nan], np.float32))
    inner, outer = (distribution.compute_interval(cells, level, *bounds) for level in (0.5, 0.99))
    limits = np.array([outer[0], *inner, outer[1]])
    probabilities = distribution.compute_exceedance(cells, 0.4 * unit, *bounds)
    assert np.isfinite(limits[:, :3]).all() and (np.diff(limits[:, :3], axis=0) >= 0).all()
    assert ((probabilities[:3] >= 0) & (probabilities[:3] <= 1)).all()
    assert np.isnan(limits[:, 3]).all() and np.isnan(probabilities[3])


@pytest.mark.parametrize("method", ["forest", "kriging", "idw"])
def test_every_method_covers_the_truth_at_the_requested_level(landscape, method):
    image, truth, plots = landscape
    fields = {"y": truth[tuple(plots.T)]}
    lower, upper = upscale_plots(
        image, plots, fields, method=method, confidence=70
    ).details.interval()
    assert np.mean((lower <= truth) & (truth <= upper)) == pytest.approx(0.7, abs=0.08)


def test_interval_of_a_skewed_field_is_longer_above_the_prediction(landscape, fit_result):
    applied = apply_model(landscape[0], fit_result.details.model, confidence=95)
    lower, upper = np.asarray(applied.details.interval())
    mean = np.asarray(fit_result)[0]
    assert np.mean(upper - mean) > 1.3 * np.mean(mean - lower)


def test_saved_model_gives_the_same_maps_and_other_levels(landscape, fit_result, tmp_path):
    save_model(fit_result.details.model, path := tmp_path / "model.json")
    applied = apply_model(landscape[0], path, confidence=80, cutoff=12).details
    np.testing.assert_array_equal(applied.interval(), fit_result.details.interval())
    np.testing.assert_array_equal(applied.map_exceedance(), fit_result.details.map_exceedance())
    assert applied.map_exceedance().names == ("y_above",)
    wider = apply_model(landscape[0], path, confidence=99).details.interval()
    assert (np.asarray(wider)[1] > np.asarray(applied.interval())[1]).all()


def test_area_above_the_cutoff_is_covered_where_thresholding_misses_it(landscape, fit_result):
    image, truth, _ = landscape
    table = estimate_totals(image, fit_result.details.model, cutoff=12, confidence=95)
    without_cutoff = estimate_totals(image, fit_result.details.model, confidence=95)
    assert table["field"].tolist() == ["y", "y_above"]
    assert table.rows()[0] == without_cutoff.rows()[0]
    true_ha = np.mean(truth > 12) * table["area_ha"][1]
    assert table["total_lower"][1] < true_ha < table["total_upper"][1]
    assert np.mean(np.asarray(fit_result) > 12) * table["area_ha"][1] < table["total_lower"][1]
    assert (table["total_unit"][1], table["estimator"][1]) == ("ha", "model-assisted")


def test_rescaled_fields_get_rows_above_the_cutoff_after_their_remainder(landscape):
    image, _, plots = landscape
    fields = {name: 45 * band[tuple(plots.T)] for name, band in zip("ab", image, strict=True)}
    model = upscale_plots(image, plots, fields, rescale=True, method="kriging").details.model
    table = estimate_totals(image, model, cutoff=36)
    assert table["field"].tolist() == ["a", "b", "other", "a_above", "b_above"]
    assert table["mean"] == pytest.approx([22.5, 22.5, 55, 20, 20], abs=2)


def test_cutoff_is_rejected_without_a_quantity_and_required_for_exceedance(landscape, fit_result):
    image, truth, plots = landscape
    classifier = classify(image, plots, np.where(truth[tuple(plots.T)] > 5, "high", "low"))
    for result in (classifier, kmeans(image)):
        with pytest.raises(InputError, match="CUTOFF needs a model of a quantity"):
            apply_model(image, result.details.model, cutoff=1)
    with pytest.raises(InputError, match="Set CUTOFF"):
        apply_model(image, fit_result.details.model).details.map_exceedance()


def test_format_2_model_gives_nested_intervals_and_the_area_above_a_cutoff():
    image = np.load(FIXTURES / "format_2/maps.npz")["ensemble.INPUT"]
    model = load_model(FIXTURES / "format_2/ensemble.json")
    upper_limits = [
        np.nanmean(apply_model(image, model, confidence=level).details.interval()[1])
        for level in (50, 90, 99)
    ]
    assert upper_limits == sorted(set(upper_limits))
    cutoff = float(np.nanmedian(model.out_of_fold.observed[:, 0]))
    table = estimate_totals(image, model, cutoff=cutoff)
    assert table["mean"][len(model.target.names)] == pytest.approx(50, abs=15)


@pytest.mark.parametrize("options", [{"confidence": 95}, {"cutoff": 50}])
def test_format_1_model_has_only_its_stored_interval(options):
    image = np.load(FIXTURES / "format_1/maps.npz")["image"]
    with pytest.raises(InputError, match=r"0\.1\.0.*Fit it again"):
        apply_model(image, FIXTURES / "format_1/trees.json", **options)
