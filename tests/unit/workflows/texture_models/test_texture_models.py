import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from landgrain.core import InputError, apply_model, glcm_textures, texture_models
from landgrain.core.modeling.dataset.samples import Samples
from landgrain.core.modeling.estimators.best_subset import BestSubsetRegressor, BestSubsetsBySize
from landgrain.core.modeling.estimators.subset_search import DesignMatrix, select_plot_pairs
from landgrain.core.modeling.training.cross_validation import OutOfFoldPredictions, train_by_fold
from landgrain.core.raster.engine import Engine
from landgrain.core.workflows.texture_models.model_table import build_model_table
from landgrain.core.workflows.texture_models.settings import TextureModelSettings
from tests.support.inputs.texture_models import forest  # noqa: F401
from tests.support.strategies import seeds


def make_samples(x, y):
    """Return Samples with predictors `x` (plots, variables), targets `y` and one fold per plot."""
    plot_indices, y = np.arange(len(x)), y.reshape(len(x), -1)
    coordinates = np.random.default_rng(0).random((len(x), 2)) * 100
    return Samples(
        tuple(f"f{index}" for index in range(y.shape[1])),
        plot_indices,
        y,
        coordinates,
        plot_indices,
        plot_indices,
        plot_indices,
        x.T,
        coordinates,
        plot_indices,
    )


def build_linear_trainer(transform):
    """Return a function that fits a best-subset regression to Samples and returns the fit."""

    def train(samples):
        estimator = BestSubsetRegressor(TextureModelSettings().max_terms, transform)
        return estimator.fit(samples.cells.T, samples.values, plots=samples.plot_structure).fitted_

    return train


def compute_model_rows(x, y, **options):
    """Return the table of best-subset regressions of `y` on `x`, as one dict per row."""
    with Engine() as engine:
        table = build_model_table(
            make_samples(x, y),
            list(map(str, range(x.shape[1]))),
            TextureModelSettings(transform="none", **options),
            engine,
        )
    return [dict(zip(table.columns, row, strict=True)) for row in table.rows()]


def compute_expected_fit(x, y):
    """Return the coefficients, R2, AICc and leave-two-out R2, by brute-force refitting."""
    design, count = np.column_stack([np.ones(len(y)), x]), len(y)
    coefficients, (residual,), *_ = np.linalg.lstsq(design, y)
    errors = []
    for pair in map(list, itertools.combinations(range(count), 2)):
        fitted = np.linalg.lstsq(np.delete(design, pair, axis=0), np.delete(y, pair))[0]
        errors += list(design[pair] @ fitted - y[pair])
    k = design.shape[1] + 1
    likelihood = stats.norm.logpdf(y, design @ coefficients, np.sqrt(residual / count)).sum()
    return {
        "coefficients": coefficients,
        "r2": 1 - residual / (count * y.var()),
        "aicc": 2 * k - 2 * likelihood + 2 * k * (k + 1) / (count - k - 1),
        "r2_cv": 1 - np.mean(np.square(errors)) / y.var(),
    }


@settings(max_examples=8)
@given(seeds, st.integers(8, 11), st.integers(1, 4))
def test_subset_search_equals_brute_force_with_collinear_and_constant_variables(seed, count, terms):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(50, 3, (count, 7)), rng.normal(size=(count, 2))
    x[:, 0], x[:, 4], x[:, 5] = 7, x[:, 1] * 2, x[:, 2] - x[:, 3]
    rows = compute_model_rows(x, y, max_terms=terms, permutations=0)
    assert len(rows) == 2 * terms * 2
    for field, size in itertools.product(range(2), range(1, terms + 1)):
        fits = {
            subset: compute_expected_fit(x[:, subset], y[:, field])
            for subset in itertools.combinations(range(7), size)
            if np.linalg.matrix_rank(x[:, subset] - x[:, subset].mean(axis=0), 1e-8) == size
        }
        for row in (row for row in rows if (row["field"], row["terms"]) == (f"f{field}", size)):
            expected, criterion = (
                fits[tuple(map(int, row["variables"].split(",")))],
                row["criterion"],
            )
            assert row[criterion] == pytest.approx(max(fit[criterion] for fit in fits.values()))
            row["coefficients"] = np.array(row["coefficients"].split(","), float)
            for name, value in expected.items():
                assert row[name] == pytest.approx(value, rel=1e-6)


def test_leave_two_out_validation_on_sampled_plot_pairs_approximates_that_on_all_pairs():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 3))
    y, design = x[:, 0] + rng.normal(size=400), DesignMatrix(x, 2)
    all_pairs = np.column_stack(np.triu_indices(400, 1)).astype(np.uint32)
    actual = [
        design.score_leave_two_out(np.array([0, 1]), y, pairs)
        for pairs in (select_plot_pairs(400, 0), all_pairs)
    ]
    assert actual[0] == pytest.approx(actual[1], abs=1e-4)


def test_a_known_linear_model_is_recovered():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(40, 40))
    y = np.exp(1 + 0.8 * x[:, 7] - 0.5 * x[:, 23] + rng.normal(0, 0.1, 40))
    (model,) = build_linear_trainer("auto")(make_samples(x, y)).models
    assert (model.variables.tolist(), model.scale) == ([7, 23], "log")
    assert model.coefficients == pytest.approx([1, 0.8, -0.5], abs=0.06)
    assert model.smearing == pytest.approx(np.mean(y / np.exp(model.predict_transformed(x.T))))


@pytest.mark.parametrize(("plots", "max_size"), [(4, 0), (6, 2), (30, 3)])
def test_best_subset_of_each_size_predicts_as_brute_force_least_squares(plots, max_size):
    rng = np.random.default_rng(plots)
    x = rng.normal(1e4, 1, (plots + 9, 6)) * [1, 1e-5, 1e3, 1, 1, 0]
    x, test_x = x[:plots], x[plots:]
    y = np.column_stack([rng.normal(size=(plots, 2)), np.full(plots, 0.1)])
    actual = BestSubsetsBySize(x, y, 3).predict(test_x)
    assert actual[..., 2] == pytest.approx(0.1)
    scaled_x, scaled_test_x = (
        (part[:, :5] - x[:, :5].mean(0)) / x[:, :5].std(0) for part in (x, test_x)
    )
    for size, column in itertools.product(range(4), range(2)):
        fits = []
        for subset in map(list, itertools.combinations(range(5), min(size, max_size))):
            design, test_design = (
                np.insert(part[:, subset], 0, 1, axis=1) for part in (scaled_x, scaled_test_x)
            )
            slopes = np.linalg.lstsq(design, y[:, column], rcond=None)[0]
            fits.append((np.sum((design @ slopes - y[:, column]) ** 2), test_design @ slopes))
        expected = min(fits, key=lambda fit: fit[0])[1].clip(y[:, column].min(), y[:, column].max())
        assert actual[:, size, column] == pytest.approx(expected, abs=1e-8)


def test_noise_has_uniform_p_values_and_negative_cross_validated_r2():
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=(15, 40)), rng.normal(size=(15, 60))
    rows = [
        row
        for row in compute_model_rows(x, y, permutations=199)
        if (row["terms"], row["criterion"]) == (3, "r2")
    ]
    assert np.median([row["r2"] for row in rows]) > 0.7
    assert np.median([row["null_median"] for row in rows]) == pytest.approx(
        np.median([row["r2"] for row in rows]), abs=0.03
    )
    assert stats.kstest([row["p"] for row in rows], "uniform").pvalue > 0.05
    with Engine() as engine:
        samples = make_samples(x, y[:, :20])
        train = build_linear_trainer("none")
        models = train_by_fold(lambda fold: train(fold).predict_cells, samples, engine, 0)
    out_of_fold = OutOfFoldPredictions.from_models("linear", "random", models, samples)
    assert np.mean([out_of_fold.score(field).r2 for field in range(20)]) < 0


def test_numbers_of_regressions_with_1_2_and_3_predictors_match_the_published_study(forest):
    image, plots, height = forest
    fields = {f"f{index}": height[:15] + index for index in range(14)}
    actual = texture_models(
        image, plots[:15], fields, blue=1, red=3, nir=4, permutations=10
    ).details
    assert actual.candidates == [560, 10_920, 138_320]


def test_predictions_are_clipped_to_the_training_range(forest):
    image, plots, height = forest
    actual = texture_models(
        image, plots, {"height": height}, bands=[4], method="linear", permutations=0
    )
    (model,), names = actual.details.model.estimator.models, actual.details.feature_source.names
    textures = glcm_textures(image[3], measures=[name.removeprefix("b4_") for name in names])
    fitted = model.coefficients[0] + np.tensordot(model.coefficients[1:], textures, 1)
    np.testing.assert_allclose(
        actual[0], np.exp(fitted).clip(height.min(), height.max()) * model.smearing, rtol=1e-5
    )

    extreme_image = image.copy()
    extreme_image[:, :40] = np.random.default_rng(4).choice([-50, 50], (4, 40, 120))
    mapped = apply_model(extreme_image, actual.details.model, check_bands=False)
    assert height.min() <= np.nanmin(mapped) <= np.nanmax(mapped) <= 1.05 * height.max()
    np.testing.assert_array_equal(
        mapped[:, 50:], actual[:, 50:]
    )  # the model quantizes with its stored grey levels


@pytest.mark.parametrize(
    ("options", "message_pattern"),
    [
        ({"max_terms": 9}, "50,000,000"),
        ({"red": 3}, "both RED and NIR"),
        ({"transform": "log"}, "negative"),
        ({"window": 203}, "201"),
    ],
)
def test_invalid_settings_raise_input_error(forest, options, message_pattern):
    image, plots, height = forest
    with pytest.raises(InputError, match=message_pattern):
        texture_models(image, plots, {"height": height - 30}, **options)
