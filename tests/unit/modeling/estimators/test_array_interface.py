"""Every estimator fits and predicts on plain arrays, without an engine, a raster or settings."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from landgrain.core.modeling.dataset.metrics import compute_score
from landgrain.core.modeling.estimators import ESTIMATORS, load_estimator_class
from landgrain.core.modeling.estimators.sklearn_adapter import SklearnAdapter

RNG = np.random.default_rng(0)
# The columns are three band values followed by two spatial coordinates.
FEATURES = np.hstack([RNG.uniform(-1, 1, (300, 3)), RNG.uniform(0, 100, (300, 2))])
VALUES = 50 + 20 * FEATURES[:, 0] + RNG.normal(0, 1, 300)
TRAIN, TEST = slice(200), slice(200, None)
REGRESSORS = [*(method for method in ESTIMATORS if method != "classifier"), "sklearn"]


def build_estimator(method):
    if method == "sklearn":
        return SklearnAdapter(LinearRegression())
    return load_estimator_class(method)(random_state=1)


@pytest.mark.parametrize("method", REGRESSORS)
def test_regressor_fits_one_field(method):
    estimator = build_estimator(method)
    assert estimator.fit(FEATURES[TRAIN], VALUES[TRAIN]) is estimator
    predictions = estimator.predict(FEATURES[TEST])
    assert predictions.shape == (100,)
    assert compute_score(VALUES[TEST], predictions).r2 > 0.7


@pytest.mark.parametrize("method", REGRESSORS)
def test_regressor_fits_several_fields_with_missing_values(method):
    values = np.column_stack([VALUES, -2 * VALUES])
    values[:20, 1] = np.nan
    estimator = build_estimator(method).fit(FEATURES[TRAIN], values[TRAIN])
    predictions = estimator.predict(FEATURES[TEST])
    assert predictions.shape == (100, 2)
    assert compute_score(values[TEST, 1], predictions[:, 1]).r2 > 0.7


@pytest.mark.parametrize("method", ["forest", "median_cart", "idw", "sklearn"])
def test_sample_weight_shifts_predictions_towards_heavier_samples(method):
    features = np.tile(FEATURES[:100], (2, 1))
    values = np.repeat([0.0, 10.0], 100)
    estimator = build_estimator(method).fit(features, values, np.repeat([0.05, 1], 100))
    assert estimator.predict(FEATURES[TEST]).mean() > 7


@pytest.mark.parametrize("method", ["ensemble", "kriging", "linear"])
def test_unweighted_estimator_rejects_unequal_sample_weight(method):
    with pytest.raises(ValueError, match="sample_weight"):
        build_estimator(method).fit(FEATURES, VALUES, np.linspace(1, 2, 300))


def test_mismatched_sample_counts_are_rejected():
    with pytest.raises(ValueError, match="one row for each"):
        build_estimator("forest").fit(FEATURES, VALUES[TRAIN])


@pytest.mark.parametrize(("offset", "scale"), [(1e5, 1), (0, 1e25), (0, 1e-25)])
def test_forest_is_accurate_at_any_magnitude(offset, scale):
    values = offset + scale * VALUES
    estimator = build_estimator("forest").fit(FEATURES[TRAIN], values[TRAIN])
    assert compute_score(values[TEST], estimator.predict(FEATURES[TEST])).r2 > 0.9


def test_classifier_predicts_class_indices_and_probabilities():
    classes = np.digitize(FEATURES[:, 0], [-0.3, 0.3])
    classifier = build_estimator("classifier").fit(FEATURES[TRAIN], classes[TRAIN])
    assert np.mean(classifier.predict(FEATURES[TEST]) == classes[TEST]) > 0.85
    np.testing.assert_allclose(classifier.predict_proba(FEATURES[TEST]).sum(axis=1), 1, rtol=1e-6)
    assert classifier.predict(np.full((1, 5), np.nan)).tolist() == [-1]
