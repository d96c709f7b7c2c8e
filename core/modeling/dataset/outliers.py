"""Find plot values that are gross errors, such as a misplaced decimal point.

A suspect value is compared with its predictive distribution from the other plots. That is a
Bayesian ridge regression on the predictors, averaged over transforms from linear to logarithmic,
so the tail of a skewed field is not taken for an error.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import softmax, stdtr

from ...feedback import raise_if_cancelled
from ...statistics.standardization import Standardizer

MIN_REFERENCE_PLOTS = 10
MAX_REFERENCE_PLOTS = 300
# The largest residuals are tested together, so that one outlier cannot mask another.
MAX_SUSPECTS = 3
# An outlier must differ from its prediction by at least this factor.
MIN_RATIO = 3
# An outlier is influential if its squared residual exceeds this fraction of the total sum of
# squares of the other plots.
MIN_INFLUENCE = 0.05
# Significance levels, after a Bonferroni correction for the number of plots.
ALPHA_SUSPICIOUS = 0.5
ALPHA_ISOLATED = 0.03
ALPHA_ERROR = 1e-4
# ALPHA_ISOLATED applies to a value that exceeds all other values by this factor.
MIN_ISOLATION = 1.5
# A field with a larger fraction of zeros usually has a long-tailed distribution, so its values are
# tested at the stricter ALPHA_ERROR.
MAX_ZERO_FRACTION = 0.25
MAX_DEGREES_OF_FREEDOM = 12  # real residuals have heavier tails than a normal distribution
# y is transformed to asinh(y / (c x the median of |y|)), which is linear for a large c.
TRANSFORM_CONSTANTS = np.array([1e3, 3, 1, 0.3, 0.1, 1e-3])
SIGNAL_TO_NOISE_RATIOS = np.array([1e-2, 0.1, 1, 10, 100])
MAX_STANDARD_SCORE = 5  # standardized predictors are clipped to plus or minus this value


class Outlier(NamedTuple):
    plot_index: int
    prediction: float
    is_error: bool  # False if the value may be a true extreme of a long-tailed distribution


def find_outliers(values: np.ndarray, predictors: np.ndarray) -> list[Outlier]:
    """The influential outliers among one field's `values`, given `predictors` (plot, variable).

    Zeros are not tested, and do not count as reference plots: they say nothing about the tail.
    """
    plots = np.flatnonzero(~np.isnan(values) & (values != 0))
    if len(plots) <= MIN_REFERENCE_PLOTS or not np.ptp(values[plots]):
        return []
    reference = np.random.default_rng(0).permutation(plots)[:MAX_REFERENCE_PLOTS]
    deviations = abs(values[plots] - np.median(values[plots]))
    extremes = plots[np.argsort(-deviations, kind="stable")[:MAX_REFERENCE_PLOTS]]
    # Test only a random subset (`reference`) and the values farthest from the median (`extremes`).
    # Among many plots, no other value is large enough to influence the fit.
    tested = np.union1d(reference, extremes)
    scaling = Standardizer.from_samples(predictors[reference].T)
    x = np.nan_to_num((predictors[tested] - scaling.offset) * scaling.factor)
    x = x.clip(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE) / np.sqrt(x.shape[1])
    y, is_reference = values[tested], np.isin(tested, reference)
    residuals = _compute_residuals(y, x, is_reference)
    ranked = np.argsort(-abs(residuals), kind="stable")
    outliers: list[Outlier] = []
    for count in range(min(MAX_SUSPECTS, len(plots) - MIN_REFERENCE_PLOTS), 0, -1):
        raise_if_cancelled()
        suspects = ranked[:count]
        other_values = np.delete(values, tested[suspects])
        other_values = other_values[~np.isnan(other_values)]
        is_influential = (
            residuals[suspects[-1]] ** 2 > MIN_INFLUENCE * len(other_values) * other_values.var()
        )
        is_fitted = is_reference.copy()
        is_fitted[suspects] = False
        if not (is_influential and np.ptp(y[is_fitted])):
            continue
        predictions, p_values = _predict_with_p_values(
            y[is_fitted], x[is_fitted], y[suspects], x[suspects]
        )
        p_value = p_values.max() * len(plots)
        if p_value < ALPHA_SUSPICIOUS and _is_decimal_shift(y[suspects], predictions, other_values):
            is_error = bool(p_value < _select_alpha(y[suspects], predictions, other_values))
            outliers = [
                Outlier(index, prediction, is_error)
                for index, prediction in zip(
                    tested[suspects].tolist(), predictions.tolist(), strict=True
                )
            ]
            if is_error:
                break
    return outliers


def _is_decimal_shift(
    observed: np.ndarray, predictions: np.ndarray, other_values: np.ndarray
) -> bool:
    """Return whether a misplaced decimal point could explain the `observed` values.

    Each must differ from its prediction by a factor of at least MIN_RATIO. The result is False for
    a field of integer counts below 10.
    """
    magnitudes = abs(np.append(other_values, observed))
    is_small_count = magnitudes.max() < 10 and not np.any(magnitudes % 1)
    smaller, larger = np.sort(abs(np.array([observed, predictions])), axis=0)
    return not is_small_count and bool(np.all(larger >= MIN_RATIO * smaller))


def _select_alpha(observed: np.ndarray, predictions: np.ndarray, other_values: np.ndarray) -> float:
    """Return the significance level below which the suspect values count as errors.

    A disturbance can cause a truly small value. A small value is therefore an error only if it lies
    below `other_values` by more than their range.
    """
    is_small = abs(observed) < abs(predictions)
    if np.any(abs(other_values).min() - abs(observed[is_small]) < np.ptp(other_values)):
        return 0.0
    is_isolated = abs(observed).min() > MIN_ISOLATION * abs(other_values).max()
    has_few_zeros = np.mean(other_values == 0) <= MAX_ZERO_FRACTION
    return ALPHA_ISOLATED if is_isolated and has_few_zeros else ALPHA_ERROR


def _compute_residuals(values: np.ndarray, x: np.ndarray, is_reference: np.ndarray) -> np.ndarray:
    """Return the residuals of a ridge regression, fitted on winsorized values for robustness."""
    y, design = values[is_reference], x[is_reference]
    y = y.clip(*np.quantile(y, [0.05, 0.95]))
    dual = np.linalg.solve(design @ design.T + np.eye(len(y)), y - y.mean())
    return values - y.mean() - x @ (dual @ design)


def _predict_with_p_values(
    y: np.ndarray, x: np.ndarray, new_y: np.ndarray, new_x: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a Bayesian ridge regression of `y` on `x` (plot, variable), and test `new_y`.

    Returns the prediction at each row of `new_x`, and the one-sided p-value of each `new_y`.
    """
    count, centre = len(y), x.mean(axis=0)
    x, new_x = x - centre, new_x - centre
    eigenvalues, eigenvectors = np.linalg.eigh(x @ x.T)
    cross = new_x @ x.T @ eigenvectors
    log_likelihoods, predictions, scores = [], [], []
    for constant in TRANSFORM_CONSTANTS * np.median(abs(y)):
        z = np.arcsinh(y / constant)
        rotated = (z - z.mean()) @ eigenvectors
        log_jacobian = -np.log(np.hypot(y, constant)).sum() * (count - 1) / count
        for ratio in SIGNAL_TO_NOISE_RATIOS:
            precision = 1 / (1 + ratio * eigenvalues)
            noise = precision @ rotated**2 / (count - 1)
            mean = z.mean() + ratio * cross @ (precision * rotated)
            leverage = ratio * (new_x**2).sum(axis=1) - ratio**2 * cross**2 @ precision
            deviation = np.sqrt(noise * (1 + 1 / count + leverage))
            log_likelihoods.append(
                log_jacobian + (np.log(precision).sum() - (count - 1) * np.log(noise)) / 2
            )
            predictions.append(constant * np.sinh(mean.clip(z.min(), z.max())))
            scores.append((np.arcsinh(new_y / constant) - mean) / deviation)
    weights = softmax(log_likelihoods)
    prediction = weights @ predictions
    tails = stdtr(min(count - 1, MAX_DEGREES_OF_FREEDOM), -np.abs(scores))
    # A log transform makes any value near 0 look extreme. A value below its prediction therefore
    # gets the larger of two p-values: that of all transforms, and that of the linear one alone.
    linear_count = len(SIGNAL_TO_NOISE_RATIOS)
    linear_tail = softmax(log_likelihoods[:linear_count]) @ tails[:linear_count]
    is_small = abs(new_y) < abs(prediction)
    return prediction, np.maximum(weights @ tails, np.where(is_small, linear_tail, 0))
