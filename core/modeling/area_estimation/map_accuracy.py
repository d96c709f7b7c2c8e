"""Design-based estimates of a map's accuracy, class areas and mean, from reference plots.

The estimators for classes are those of Stehman (2014), without the finite population correction.
With the map's classes as strata, they equal those of Olofsson et al. (2014).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..training.out_of_fold import sum_by_group
from .confidence import compute_margins
from .proportion_intervals import (
    StratumProportions,
    compute_proportion_margins,
    compute_ratio_limits,
)
from .stratified_sample import StratifiedMeans, StratifiedSample


class Estimate(NamedTuple):
    """Estimates with their confidence limits and standard errors. NaN means undefined."""

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    standard_error: np.ndarray


class ClassAccuracy(NamedTuple):
    """The estimates for a class map. All are fractions, of shape (class,) unless noted."""

    area: Estimate
    users_accuracy: Estimate
    producers_accuracy: Estimate
    overall_accuracy: Estimate  # (1,)


class QuantityAccuracy(NamedTuple):
    """The estimates for a map of a quantity, each of shape (1,)."""

    mean: Estimate  # the model-assisted estimate of the area's mean: the map's mean minus `bias`
    bias: Estimate  # the mean of map minus reference
    rmse: Estimate
    r2: Estimate  # 1 minus the mean squared error over the variance of the reference


def estimate_class_accuracy(
    sample: StratifiedSample,
    mapped: np.ndarray,
    reference: np.ndarray,
    mapped_fractions: np.ndarray,
    level: float,
) -> ClassAccuracy:
    """Estimate class areas and accuracies from the plots' `mapped` and `reference` class indices.

    `mapped_fractions` (stratum, class) is the fraction of each stratum that is mapped as a class.
    """
    classes = np.arange(mapped_fractions.shape[1], dtype=np.int64)
    is_mapped, is_reference = mapped[:, None] == classes, reference[:, None] == classes
    area = estimate_proportions(sample, is_reference, 1.0, level, is_class_area=True)
    overall = estimate_proportions(sample, (mapped == reference)[:, None], 1.0, level)
    correct = estimate_proportions(sample, is_mapped & is_reference, mapped_fractions, level)
    committed = estimate_proportions(sample, is_mapped & ~is_reference, mapped_fractions, level)
    omitted = estimate_proportions(sample, ~is_mapped & is_reference, 1 - mapped_fractions, level)
    return ClassAccuracy(
        area.to_estimate(),
        _estimate_accuracy_ratio(correct, committed),
        _estimate_accuracy_ratio(correct, omitted),
        overall.to_estimate(),
    )


class Proportions(NamedTuple):
    """Estimated fractions of the area, with the distances (2, condition) to their limits."""

    means: StratifiedMeans
    margins: np.ndarray

    def to_estimate(self) -> Estimate:
        """Return the proportions with confidence limits, clipped to 0 to 1, and standard errors."""
        value = self.means.mean
        limits = np.clip([value, value - self.margins[0], value + self.margins[1]], 0, 1)
        return Estimate(limits[0], limits[1], limits[2], np.sqrt(self.means.variance))


def estimate_proportions(
    sample: StratifiedSample,
    conditions: np.ndarray,
    possible_fractions: np.ndarray | float,
    level: float,
    is_class_area: bool = False,
) -> Proportions:
    """Estimate the fraction of the area where each of `conditions` (plot, condition) holds."""
    means = sample.estimate_means(conditions)
    estimates = StratumProportions(
        sample.proportions,
        sample.plot_proportions,
        means.stratum_means.clip(0, 1),
        sum_by_group(means.residuals**2, sample.strata, len(sample.proportions)),
        possible_fractions,
    )
    return Proportions(means, compute_proportion_margins(estimates, level, is_class_area))


def _estimate_accuracy_ratio(correct: Proportions, wrong: Proportions) -> Estimate:
    """Estimate correct / (correct + wrong) for each class."""
    total = correct.means.mean + wrong.means.mean
    with np.errstate(invalid="ignore"):
        ratio = correct.means.mean / total
    residuals = (1 - ratio) * correct.means.residuals - ratio * wrong.means.residuals
    covariance = (correct.means.residuals * wrong.means.residuals).sum(axis=0)
    error_product = np.sqrt(correct.means.variance * wrong.means.variance)
    lower, upper = compute_ratio_limits(
        np.array([correct.means.mean, wrong.means.mean]),
        np.array([correct.margins, wrong.margins]),
        covariance / np.where(error_product > 0, error_product, np.inf),
    )
    return Estimate(ratio, lower, upper, np.sqrt((residuals**2).sum(axis=0)) / total)


def estimate_quantity_accuracy(
    sample: StratifiedSample,
    mapped: np.ndarray,
    reference: np.ndarray,
    map_mean: float,
    level: float,
) -> QuantityAccuracy:
    """Estimate the mean and the errors of a map from the plots' `mapped` and `reference` values."""
    errors = (mapped - reference)[:, None]
    bias = sample.estimate_means(errors)
    degrees_of_freedom = sample.degrees_of_freedom
    below, above = compute_margins(bias.variance, degrees_of_freedom, bias.skewness, level)
    bias_error = np.sqrt(bias.variance)
    mean = map_mean - bias.mean

    observed = sample.estimate_means(reference[:, None])
    squared_errors = sample.estimate_means(errors**2)
    squared_deviations = sample.estimate_means((reference[:, None] - observed.mean) ** 2)
    # Deviations from the sample's own mean understate the variance by the variance of that mean.
    reference_variance = squared_deviations.mean + observed.variance
    if np.ptp(reference) == 0:
        reference_variance = np.array([np.nan])
    error_residuals = squared_errors.residuals / (squared_errors.mean.item() or 1)
    rmse = _estimate_on_log_scale(
        np.sqrt(squared_errors.mean), error_residuals / 2, degrees_of_freedom, level
    )
    unexplained = _estimate_on_log_scale(
        squared_errors.mean / reference_variance,
        error_residuals - squared_deviations.residuals / reference_variance,
        degrees_of_freedom,
        level,
    )
    return QuantityAccuracy(
        Estimate(mean, mean - above, mean + below, bias_error),
        Estimate(bias.mean, bias.mean - below, bias.mean + above, bias_error),
        rmse,
        Estimate(
            1 - unexplained.value,
            1 - unexplained.upper,
            1 - unexplained.lower,
            unexplained.standard_error,
        ),
    )


def _estimate_on_log_scale(
    value: np.ndarray, log_residuals: np.ndarray, degrees_of_freedom: float, level: float
) -> Estimate:
    """Add limits to a positive `value` (1,), from the residuals (plot, 1) of its logarithm."""
    variance = (log_residuals**2).sum(axis=0)
    # Squared errors have heavy tails, so a few plots dominate their variance. The fourth powers
    # give the reduced degrees of freedom (Satterthwaite 1946).
    fourth_powers = (log_residuals**4).sum(axis=0)
    tail_degrees = 2 * variance**2 / np.where(fourth_powers > 0, fourth_powers, np.nan)
    below, above = compute_margins(variance, np.fmin(tail_degrees, degrees_of_freedom), 0, level)
    return Estimate(value, value / np.exp(below), value * np.exp(above), value * np.sqrt(variance))
