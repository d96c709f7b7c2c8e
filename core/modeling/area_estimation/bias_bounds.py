"""Allowances for the biases that residuals cannot reveal: selection, extrapolation and transfer.

An allowance is a pair of distances below and above an estimate, with shape (2, zone, field).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from .confidence import split_by_sign

# The minimum regression slope of predictions on observations. The bias bounds divide by the slope,
# so this keeps them finite for a weak model.
MIN_SLOPE = 0.25
# The mean absolute difference between two standard normal values.
MEAN_ABS_DIFFERENCE = 2 / np.sqrt(np.pi)
# A cell is "unsupported" if it is so far outside the area of applicability that it may be different
# land cover. It counts as 0 to 1 unsupported cells while its dissimilarity index exceeds the
# applicability threshold by the first to the second of these amounts.
UNSUPPORTED_RAMP = (0.5, 1.5)
MAX_DISSIMILARITY = 3.0  # limits the influence of a few extreme cells
# The fraction of cells that lies far outside the area of applicability of even a large random
# sample, and that is therefore no evidence of a biased sample.
OUTLIER_FRACTION = 0.005
# The assumed difference between the mean predictions of the cross-validation models and of the
# final model, in standard errors of the mean residual.
REFIT_ERROR = 0.15
# The assumed standard deviation of the bias on another date, as a multiple of the field's standard
# deviation, or of the class's misclassification rate.
TRANSFER_DEVIATION = 0.25
CLASS_TRANSFER_DEVIATION = 0.5


class FieldStatistics(NamedTuple):
    """Statistics of the cross-validation records, each with shape (field,)."""

    deviation: np.ndarray  # standard deviation of the observations
    minimum: np.ndarray
    maximum: np.ndarray
    slope: np.ndarray  # regression slope of predictions on observations, minus its standard error
    mean_squared_error: np.ndarray

    @classmethod
    def from_records(cls, observed: np.ndarray, predicted: np.ndarray) -> FieldStatistics:
        """Compute the statistics of `observed` and out-of-fold `predicted`, each (plot, field)."""
        variance = observed.var(axis=0)
        covariance = ((observed - observed.mean(axis=0)) * predicted).mean(axis=0)
        divisor = np.where(variance > 0, variance, np.inf)
        slope = covariance / divisor
        slope -= np.sqrt((predicted - slope * observed).var(axis=0) / divisor / len(observed))
        return cls(
            np.sqrt(variance),
            observed.min(axis=0),
            observed.max(axis=0),
            slope.clip(MIN_SLOPE, 1),
            ((observed - predicted) ** 2).mean(axis=0),
        )


class Extrapolation(NamedTuple):
    """How far the map extrapolates, as means over the cells of each zone (zone, field)."""

    outside: np.ndarray  # the fraction of cells outside the area of applicability
    # The dissimilarity index, counted as 0 for cells inside the area of applicability.
    distance: np.ndarray
    # The fraction of cells so far outside the area of applicability that they may be other land
    # cover.
    unsupported: np.ndarray


def measure_extrapolation(bands: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Compute three per-cell measures of how far a model extrapolates from its training data.

    `bands` (3 * area, cell) has distance, dissimilarity index and inside flag for each area of
    applicability, and `thresholds` (area,) their index thresholds. The result (3 * area, cell)
    stacks: 1 for cells outside; their dissimilarity index; and a weight from 0 to 1 for cells so
    far outside that they may be other land cover.
    """
    dissimilarity = bands[1::3]
    outside = 1 - bands[2::3]
    start, end = UNSUPPORTED_RAMP
    unsupported = ((dissimilarity - thresholds[:, None] - start) / (end - start)).clip(0, 1)
    return np.vstack([outside, outside * np.minimum(dissimilarity, MAX_DISSIMILARITY), unsupported])


def compute_imbalance_p_value(
    predicted: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray,
    map_mean: float,
    design_effect: float = 1.0,
) -> float:
    """Test (two-sided t) that the predictions at the plots have the mean `map_mean`.

    `weights` sum to 1. `design_effect` multiplies the variance, to allow for clustered plots.
    """
    sample_mean = weights @ predicted
    variance = weights**2 @ ((predicted - sample_mean) ** 2 + (REFIT_ERROR * residuals) ** 2)
    if not variance > 0 or not np.ptp(predicted):
        return 1.0
    plot_count = np.count_nonzero(weights)
    standard_error = np.sqrt(design_effect * variance * plot_count / max(plot_count - 1, 1))
    return float(2 * stdtr(max(plot_count - 1, 1), -abs(sample_mean - map_mean) / standard_error))


def compute_omission_p_value(unsupported: np.ndarray, plot_count: int) -> float:
    """Return the probability that `plot_count` random plots all miss a given part of a zone.

    That part is the largest of the area fractions `unsupported` (field,), which lie far outside the
    area of applicability. A small result is evidence that the plots are not random.
    """
    return float((1 - np.clip(unsupported.max() - OUTLIER_FRACTION, 0, 1)) ** plot_count)


def bound_selection_bias(
    map_excess: np.ndarray, statistics: FieldStatistics, has_classes: bool
) -> np.ndarray:
    """Bound the bias of a mean if the plots were selected by their value.

    Returns the distances (2, zone, field) by which to widen the confidence interval downwards and
    upwards. `map_excess` is the map's mean minus the mean prediction at the plots. If the selection
    depends on the field itself, the map shows only the fraction `statistics.slope` of the true
    difference. This is the proxy pattern-mixture bound (Andridge and Little 2011).
    """
    # The estimate already corrects the fraction `slope` of `map_excess` for classes, and all of it
    # for a continuous field.
    corrected_fraction = statistics.slope if has_classes else 1
    return split_by_sign(map_excess * (1 / statistics.slope - corrected_fraction))


def bound_extrapolation_bias(
    extrapolation: Extrapolation,
    statistics: FieldStatistics,
    lower_bound: np.ndarray,
    has_classes: bool,
) -> np.ndarray:
    """Bound the bias of a mean that comes from cells outside the area of applicability.

    Returns the distances (2, zone, field) by which to widen the confidence interval downwards and
    upwards. It assumes that the field varies with the features as fast outside the plots' range as
    inside it. In a cell far outside, a quantity may also be at its `lower_bound`, and any class is
    possible.
    """
    value_range = statistics.maximum - statistics.minimum
    max_overestimate = np.where(
        np.isnan(lower_bound), value_range, statistics.maximum - lower_bound
    )
    drift = extrapolation.distance * MEAN_ABS_DIFFERENCE * statistics.deviation
    max_underestimate = value_range if has_classes else np.zeros_like(value_range)
    return (
        drift + extrapolation.unsupported * np.array([max_overestimate, max_underestimate])[:, None]
    )


def compute_transfer_variance(statistics: FieldStatistics, has_classes: bool) -> np.ndarray:
    """Return the assumed variance (field,) of the map's bias on another date or scene."""
    if has_classes:
        return (CLASS_TRANSFER_DEVIATION * statistics.mean_squared_error) ** 2
    return (TRANSFER_DEVIATION * statistics.deviation) ** 2


def bound_normalization_bias(removed_shift: np.ndarray, statistics: FieldStatistics) -> np.ndarray:
    """Bound the bias of a mean if radiometric normalization removed real change.

    `removed_shift` (field,) is the amount by which normalization lowered the map's mean. Returns
    the distances (2, field) by which to widen the confidence interval downwards and upwards, each
    at most one standard deviation of the field.
    """
    limit = statistics.deviation
    return split_by_sign((removed_shift / statistics.slope).clip(-limit, limit))
