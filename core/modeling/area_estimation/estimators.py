"""Estimate zone means with confidence intervals, from a map and its validation errors.

Each estimate is the map's mean plus a weighted mean of the errors. For classes, the errors are
averaged within each mapped class, which corrects the areas for misclassification. The confidence
interval combines the sampling error with an allowance for each bias that the errors cannot reveal.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

from ...vector.zone_means import ZoneMeans
from ...vector.zones import Zones
from ..dataset.target import Target
from .bias_bounds import (
    Extrapolation,
    bound_extrapolation_bias,
    bound_normalization_bias,
    bound_selection_bias,
    compute_transfer_variance,
)
from .confidence import compute_margins
from .sampling_design import ValidationSample, select_sample
from .sampling_error import ZoneCorrections, estimate_zone_corrections
from .spatial_layout import LocatedPlots, SpatialLayout
from .transfer import Transfer

MODEL_ASSISTED = "model-assisted"
MODEL_BASED = "model-based"
# A zone gets no confidence interval if more than MAX_OUTSIDE_FRACTION of it is outside the area of
# applicability, and more than MAX_UNSUPPORTED_FRACTION is so far outside that it may be other land
# cover.
MAX_OUTSIDE_FRACTION = 0.5
MAX_UNSUPPORTED_FRACTION = 0.05
MIN_REPORTED_WIDENING = 1.25  # extrapolation is reported if it widens an interval by this factor

CLEAR_CASES_REASON = (
    "No confidence interval: the model was trained on drawn polygons or marked clear cases, which "
    "hide the map's errors. Measure the points of a plan from planplots, and give them as "
    "TEST_PLOTS."
)
UNSUPPORTED_REASON = (
    "No confidence interval: most of the zone is outside the area of applicability, in part far "
    "outside, so its mean is an extrapolation. Add plots there, or exclude such cells with "
    "MASK."
)
EXTRAPOLATION_REASON = (
    "The interval is widened for cells outside the area of applicability. Add plots there, or "
    "exclude such cells with MASK."
)
SELECTION_REASON = (
    "The interval is widened because the map is higher or lower at the plots than over the area, "
    "as if they were chosen by their value. A plan from planplots avoids that."
)
TRANSFER_REASON = (
    "The interval is widened because INPUT is of another date or scene than the model was fitted "
    "on, and no plot measures the error there. Fit a model on plots of that date to narrow it."
)


class Means(NamedTuple):
    """Estimates as (zone, field), with the whole area as the last zone. Classes are in percent."""

    mean: np.ndarray
    lower: np.ndarray  # the lower confidence limit; NaN where there is no interval
    upper: np.ndarray
    plots: np.ndarray  # the number of plots in the zone
    estimator: np.ndarray  # MODEL_ASSISTED, MODEL_BASED, or "" without a mean
    reason: np.ndarray  # why the interval is empty or widened, or ""
    outside: np.ndarray  # the percent of the zone outside the area of applicability
    level: float  # the confidence level of the intervals, such as 0.9

    @property
    def assisted(self) -> np.ndarray:
        """A mask (zone, field) of the means that come from the model-assisted estimator."""
        return self.estimator == MODEL_ASSISTED


def estimate_means(
    target: Target,
    plot_sets: Sequence[LocatedPlots],
    zones: Zones,
    zone_means: ZoneMeans,
    transfer: Transfer,
    level: float,
    indicator_fields: Collection[int] = (),
) -> Means:
    """Estimate the mean of each field in each zone, with a confidence interval at `level`.

    `plot_sets` holds the training plots, followed by any test plots. The bands of `zone_means` are
    the mapped fields (1 or 0 for a class), followed by those of `measure_extrapolation`.
    `indicator_fields` are the indices of fields that are 0 or 100 at a plot, and mapped as a
    probability in percent.
    """
    field_count = len(target.fields)
    has_classes = target.has_classes
    shape = (zones.count + 1, field_count)
    map_means = zone_means.means[:, :field_count]
    # The model has one area of applicability for all fields, or one for each field. A field's
    # above-cutoff indicator uses the area of that field.
    extrapolation = np.array(np.hsplit(zone_means.means[:, field_count:], 3))
    extrapolation = extrapolation[..., np.arange(field_count) % extrapolation.shape[2]]
    layouts = [SpatialLayout(zones, zone_means, plots) for plots in plot_sets]
    limits = np.full((3, *shape), np.nan)
    plot_counts = np.zeros(shape, np.int64)
    estimators, reasons = np.full((2, *shape), "", object)
    all_fields = list(range(field_count))
    # Classes are estimated jointly. Each quantity is estimated from the plots that measured it.
    field_groups = [all_fields] if has_classes else [[field] for field in all_fields]
    with threadpool_limits(1, "blas"):
        for fields in field_groups:
            map_columns = map_means[:, fields], Extrapolation(*extrapolation[..., fields])
            sample = select_sample(
                [
                    ValidationSample(layout, fields, has_classes, *map_columns, index > 0)
                    for index, layout in enumerate(layouts)
                ]
            )
            if sample is None:
                continue
            corrections = estimate_zone_corrections(sample, transfer.changed_fraction > 0)
            # Even if no plot is misclassified, a proportion gets a minimum margin of error: the
            # error rate at which a sample without any error has the probability 1 - `level`.
            full_scale = 1 if has_classes else 100 if fields[0] in indicator_fields else 0
            min_margin = full_scale * (1 - (1 - level) ** (1 / len(sample.plots)))
            margins, reasons[:, fields] = _compute_total_margins(
                sample, corrections, transfer, target.low[fields], level, min_margin
            )
            mean = sample.map_means + corrections.shift
            limits[..., fields] = mean, mean - margins[0], mean + margins[1]
            plot_counts[:, fields] = corrections.plot_counts
            estimators[:, fields] = np.where(corrections.is_assisted, MODEL_ASSISTED, MODEL_BASED)
    mean, lower, upper = (
        target.clip_to_bounds(limit.T).T * target.display_scale for limit in limits
    )
    estimators[np.isnan(mean)] = reasons[np.isnan(mean)] = ""
    outside = (100 * extrapolation[0]).round(9)
    return Means(mean, lower, upper, plot_counts, estimators, reasons, outside, level)


def _compute_total_margins(
    sample: ValidationSample,
    corrections: ZoneCorrections,
    transfer: Transfer,
    lower_bound: np.ndarray,
    level: float,
    min_margin: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the margins of error (2, zone, field) below and above each mean, and explanations.

    The margins combine the sampling error with bounds on the biases from extrapolation, plot
    selection and another image date. Errors of unknown sign add in quadrature, and a bias of known
    sign adds to that side only. Each explanation (zone, field) is a sentence on why the interval is
    widened or missing, or ""; if several apply, the last one assigned is reported.
    """
    statistics = sample.statistics
    reasons = np.full(sample.map_means.shape, "", object)
    sampling_margins = compute_margins(
        corrections.variance, corrections.degrees_of_freedom, corrections.skewness, level
    )
    sampling_margins = np.maximum(sampling_margins, min_margin)

    extrapolation_bias = bound_extrapolation_bias(
        sample.extrapolation, statistics, lower_bound, sample.has_classes
    )
    if not corrections.is_extrapolated[-1]:
        # The correction from a probability sample already includes the whole area's extrapolation
        # bias (the last row), so each zone keeps only its excess over that.
        extrapolation_bias = (extrapolation_bias - extrapolation_bias[:, -1:]).clip(0)
    margins = np.hypot(sampling_margins, extrapolation_bias * corrections.is_extrapolated)
    is_widened = margins.sum(axis=0) > MIN_REPORTED_WIDENING * sampling_margins.sum(axis=0)

    signed_bias = bound_selection_bias(corrections.map_excess, statistics, sample.has_classes)
    reasons[signed_bias.any(axis=0)] = SELECTION_REASON
    reasons[is_widened] = EXTRAPOLATION_REASON
    if transfer.changed_fraction:
        # `transfer.changed_fraction` is known only for the whole area (the last row). The cells
        # that differ from the training raster could all be in one zone, so each zone uses 1.
        changed_fractions = np.ones((len(reasons), 1))
        changed_fractions[-1] = transfer.changed_fraction
        variance = changed_fractions * compute_transfer_variance(statistics, sample.has_classes)
        margins = np.hypot(margins, ndtri((1 + level) / 2) * np.sqrt(variance))
        map_excess = sample.map_means - corrections.mean_prediction
        attenuation = bound_selection_bias(map_excess, statistics, sample.has_classes)
        signed_bias = np.maximum(signed_bias, attenuation)
        if transfer.removed_shift is not None:
            removed_shift = transfer.removed_shift[sample.fields]
            signed_bias += bound_normalization_bias(removed_shift, statistics)[:, None]
        reasons[:] = TRANSFER_REASON
    margins += signed_bias

    is_unsupported = sample.extrapolation.unsupported > MAX_UNSUPPORTED_FRACTION
    is_unsupported &= sample.extrapolation.outside > MAX_OUTSIDE_FRACTION
    is_unsupported &= corrections.is_extrapolated
    margins[:, is_unsupported] = np.nan
    reasons[is_unsupported] = UNSUPPORTED_REASON
    if sample.layout.plots.out_of_fold.has_selected_labels:
        margins[:] = np.nan
        reasons[:] = CLEAR_CASES_REASON
    return margins, reasons
