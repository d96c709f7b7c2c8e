"""The ensemble on several fields at once, against separate fits and known fields."""

import numpy as np
import pytest
from scipy import ndimage

from landgrain.core import apply_model, save_model, upscale_plots
from landgrain.core.modeling.dataset.metrics import compute_score
from landgrain.core.modeling.estimators.ensemble import EnsembleRegressor
from landgrain.core.raster.engine import Engine
from tools.files import read_raster

TRAIN, TEST = slice(150), slice(150, None)


def make_features(seed):
    """Return 1,150 rows of five independent bands and two coordinates."""
    rng = np.random.default_rng(seed)
    return np.c_[rng.normal(size=(1150, 5)), rng.uniform(0, 200, (1150, 2))]


def score_fields(X, y, train_y=None):
    """Fit `y` (sample, field), or `train_y`, on the rows TRAIN, and return each R2 on TEST."""
    estimator = EnsembleRegressor().fit(X[TRAIN], y[TRAIN] if train_y is None else train_y)
    predicted = estimator.predict(X[TEST]).reshape(y[TEST].shape)
    return 1 - np.mean((predicted - y[TEST]) ** 2, axis=0) / y[TEST].var(axis=0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("missing_fraction", [0, 0.3])
def test_unrelated_fields_score_as_in_their_own_runs(seed, missing_fraction):
    X, rng = make_features(seed), np.random.default_rng(seed + 100)
    signals = [X[:, 0], np.sin(2 * X[:, 1]), X[:, 2] > 0.3, np.sin(X[:, 5] / 25), 0 * X[:, 0]]
    y = np.transpose(signals) + rng.normal(0, 0.2, (len(X), len(signals)))
    train_y = np.where(rng.random(y[TRAIN].shape) < missing_fraction, np.nan, y[TRAIN])
    separate_r2 = [score_fields(X, y[:, [field]], train_y[:, [field]])[0] for field in range(5)]
    joint_r2 = score_fields(X, y, train_y)
    assert np.all(joint_r2 > np.subtract(separate_r2, 0.02))
    assert joint_r2[-1] < 0.02  # the last field is noise


def test_many_fields_on_one_gradient_gain_from_the_joint_model():
    X, rng = make_features(3), np.random.default_rng(4)
    responses = np.exp(-((X[:, :1] + X[:, 1:2] / 2 - np.linspace(-1.5, 1.5, 30)) ** 2))
    presence = (rng.random(responses.shape) < 0.7 * responses).astype(float)
    separate_r2 = [score_fields(X, presence[:, [field]])[0] for field in range(0, 30, 3)]
    assert score_fields(X, presence)[::3].mean() > np.mean(separate_r2) + 0.01


def test_skewed_field_is_predicted_as_an_unbiased_mean():
    ratios = []
    for seed in range(8):
        X, rng = make_features(seed), np.random.default_rng(seed + 100)
        y = np.exp(X[:, 0] / 2 + rng.normal(0, 0.7, len(X)))
        estimator = EnsembleRegressor().fit(X[TRAIN], y[TRAIN])
        assert estimator.fitted_.groups[0].scaling.is_square_root.all()
        ratios.append(estimator.predict(X[TEST]).mean() / y[TEST].mean())
    assert np.mean(ratios) == pytest.approx(1, abs=0.06)


def test_groups_of_fields_keep_their_bits_when_tiled_saved_or_selected(tmp_path):
    rng = np.random.default_rng(5)
    image = ndimage.gaussian_filter(rng.normal(size=(3, 60, 70)), (0, 2, 2))
    image[:, :9, :9] = np.nan
    plots = rng.integers(10, 60, (70, 2))
    values = np.exp(8 * rng.random((20, 3)) @ image[:, plots[:, 0], plots[:, 1]])
    values[3], values[7, :20] = 5, np.nan
    fields = {f"field {index}": row for index, row in enumerate(values)}
    result = upscale_plots(image, plots, fields, keep_outliers=True)
    assert np.all(result[3, 9:] == 5)
    with Engine(tile_side=23, threads=3) as engine:
        np.testing.assert_array_equal(result.details.to_map(engine), result)
    save_model(result.details.model, tmp_path / "model.json")
    np.testing.assert_array_equal(apply_model(image, tmp_path / "model.json"), result)
    for indices in ([19, 3, 7, 0], [5]):
        selected = result.details.model.select_fields(indices)
        np.testing.assert_array_equal(apply_model(image, selected), result[indices])


def test_six_cover_fractions_of_berlin_gain_from_the_joint_model(data):
    image, truth = (read_raster(data / f"berlin/{name}.tif") for name in ("predictors", "truth"))
    is_valid = np.isfinite(image).all(axis=0) & np.isfinite(truth).all(axis=0)
    plots = np.random.default_rng(0).permutation(np.argwhere(is_valid))[:150]
    values = truth[:, plots[:, 0], plots[:, 1]].astype(float)
    joint = upscale_plots(image, plots, dict(zip("abcdef", values, strict=True)))
    separate = upscale_plots(image, plots, {"c": values[2]})
    joint_r2, separate_r2 = (
        compute_score(truth[2, is_valid], np.asarray(band)[is_valid]).r2
        for band in (joint[2], separate[0])
    )
    assert joint_r2 > separate_r2


def test_raster_with_values_only_at_the_plots_gets_no_focal_statistics():
    rng = np.random.default_rng(6)
    plots = np.column_stack(np.divmod(rng.choice(300 * 300, 80, replace=False), 300))
    image = np.full((2, 300, 300), np.nan)
    image[:, plots[:, 0], plots[:, 1]] = bands = rng.normal(size=(2, 80))
    details = upscale_plots(image, plots, {"y": bands.sum(axis=0)}).details
    assert not details.model.uses_windows
    assert details.headlines["R2"] > 0.95
