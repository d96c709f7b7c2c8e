"""The correction of each zone's mapped mean, and the sampling error of that correction."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...feedback import raise_if_cancelled
from ..dataset.class_weights import reweight_by_class
from ..training.out_of_fold import sum_by_group
from .difference_estimator import estimate_correction
from .sampling_design import REJECTION_P_VALUE, WIDENING_P_VALUE, SamplingDesign, ValidationSample
from .variogram import Variogram

MIN_DEGREES_OF_FREEDOM = 4  # for a model-based confidence interval


@dataclass
class ZoneCorrections:
    """The correction of each zone's mapped mean. The whole area is the last zone.

    The first five arrays have shape (zone, field), and the next three (zone, 1).
    """

    shift: np.ndarray
    variance: np.ndarray
    degrees_of_freedom: np.ndarray
    skewness: np.ndarray
    # The map's mean minus the mean prediction at the plots, if this difference suggests that the
    # plots were not selected at random; otherwise 0.
    map_excess: np.ndarray
    plot_counts: np.ndarray
    is_assisted: np.ndarray
    is_extrapolated: np.ndarray  # whether the interval is widened for extrapolation bias
    mean_prediction: np.ndarray  # (field,) weighted mean of the predictions at the plots


def estimate_zone_corrections(sample: ValidationSample, is_transferred: bool) -> ZoneCorrections:
    """Estimate the bias correction of each zone's mapped mean, and its variance.

    A zone with a probability sample of plots uses their mean error (the model-assisted estimator).
    Other zones use the whole area's mean error and a variogram (the model-based estimator). No zone
    is model-assisted if `is_transferred`: the raster is of another date or scene than the plots.
    """
    whole_area_index = sample.layout.zones.count
    area_design = sample.area_design
    corrections = _estimate_model_based_corrections(sample)
    corrections.plot_counts[whole_area_index] = sample.count_visits(sample.area_members)
    if area_design and area_design.is_probability_sample:
        _apply_difference_estimator(corrections, sample, whole_area_index, area_design)
    covers_area = bool(
        area_design and area_design.is_spread and area_design.omission_p_value >= WIDENING_P_VALUE
    )
    # If the whole area fails the imbalance test, no zone counts as model-assisted: a zone could
    # pass that test only because it has few plots.
    is_area_imbalanced = (
        area_design and covers_area and area_design.imbalance_p_value < REJECTION_P_VALUE
    )
    is_reweighted = sample.has_classes and not corrections.is_assisted[whole_area_index]
    for zone, members in sample.layout.iter_members(sample.plots):
        raise_if_cancelled()
        corrections.plot_counts[zone] = sample.count_visits(members)
        design = sample.assess_zone_design(zone, members)
        if is_transferred or is_reweighted or design is None:
            continue
        if not design.is_spread or design.is_purposive:
            continue
        _apply_difference_estimator(corrections, sample, zone, design)
        if is_area_imbalanced:
            corrections.is_assisted[zone] = False
        if design.imbalance_p_value < WIDENING_P_VALUE:
            corrections.map_excess[zone] = sample.compute_map_excess(zone, design)
        elif not covers_area:
            corrections.map_excess[zone] = 0
    if is_transferred:
        corrections.is_assisted[:] = False
        corrections.is_extrapolated[:] = True
    return corrections


def _apply_difference_estimator(
    corrections: ZoneCorrections, sample: ValidationSample, zone: int, design: SamplingDesign
) -> None:
    """Overwrite the row `zone` of `corrections` with the difference estimator of its own plots."""
    members = design.members
    proportions = sample.stratum_proportions[zone]
    correction = estimate_correction(
        sample.errors[members], design.weights, sample.strata[members], proportions
    )
    corrections.shift[zone] = correction.shift
    corrections.skewness[zone] = correction.skewness
    # Keep the model-based variance where the sample's is 0, as when all plots miss a rare class.
    has_variance = correction.variance > 0
    corrections.variance[zone, has_variance] = correction.variance[has_variance]
    corrections.degrees_of_freedom[zone] = len(members) - 1
    corrections.is_assisted[zone] = design.is_probability_sample
    corrections.is_extrapolated[zone] = (
        design.omission_p_value < WIDENING_P_VALUE or not design.is_probability_sample
    )


def _estimate_model_based_corrections(sample: ValidationSample) -> ZoneCorrections:
    """Return bias corrections for the zones' mapped means that need no probability sample.

    Every zone gets the weighted mean cross-validation error of the whole area, with a variance from
    a variogram of those errors.
    """
    layout = sample.layout
    errors = sample.errors
    strata = sample.strata
    proportions = sample.stratum_proportions
    design = sample.area_design
    stratum_count = proportions.shape[1]
    stratum_sizes = np.bincount(strata, minlength=stratum_count)[:, None]
    stratum_means = sum_by_group(errors, strata, stratum_count) / np.maximum(stratum_sizes, 1)
    residuals = errors - stratum_means[strata]
    variogram = Variogram.fit(layout.plots.positions[sample.plots], residuals, layout.ranges)
    weights, prevalence_variance = _compute_plot_weights(sample, variogram)
    is_used = weights > 0
    area_correction = estimate_correction(
        errors[is_used], weights[is_used], strata[is_used], proportions[-1]
    )
    mean_prediction = np.average(sample.predicted, axis=0, weights=weights)
    weights[is_used] = area_correction.weights

    zone_to_plot_semivariances = layout.average_by_zone(
        variogram.compute_semivariance_to_plots(layout.whole_area_points, weights)
    )
    cell_counts = np.maximum(layout.zone_means.cell_counts, 1)
    variance = variogram.compute_extension_variance(
        zone_to_plot_semivariances, layout.within_zone_semivariances, cell_counts, weights
    )
    # Scale each zone's variance to its mix of strata, and add the variance of the stratum means.
    pooled_variance = (residuals**2).mean(axis=0)
    stratum_variances = sum_by_group(residuals**2, strata, stratum_count) + pooled_variance
    stratum_variances /= stratum_sizes + 1
    variance *= (
        proportions @ stratum_variances / np.where(pooled_variance > 0, pooled_variance, np.inf)
    )
    mean_variances = stratum_variances / np.maximum(stratum_sizes, 1)
    variance += (proportions - proportions[-1]) ** 2 @ mean_variances
    # The degrees of freedom are half of `effective_size`, to allow for fitting the variogram.
    effective_size = np.divide(
        pooled_variance, variance[-1], out=np.ones(len(pooled_variance)), where=variance[-1] > 0
    )
    degrees_of_freedom = np.minimum(effective_size / 2, len(errors) - 1)

    shift = proportions @ area_correction.stratum_means
    map_excess = np.zeros(len(pooled_variance))
    if prevalence_variance is not None:
        variance += (prevalence_variance - area_correction.variance).clip(0)
    elif not (design and design.is_spread):
        # Cross-validation exaggerates the errors of clustered plots. Shrink the correction `shift`
        # towards 0 by the ratio of its variance to its square.
        shift *= (1 - variance[-1] / np.maximum(area_correction.shift**2, 1e-300)).clip(0)
    if design and design.imbalance_p_value < WIDENING_P_VALUE and prevalence_variance is None:
        # The mean of clustered plots varies more by chance than that of independent plots, so
        # `design_effect` inflates the variance in the imbalance test.
        design_effect = 1.0 if design.is_spread else max(len(errors) / effective_size[0], 1.0)
        whole_area_index = layout.zones.count
        if (
            sample.compute_imbalance_p_value(whole_area_index, design, design_effect)
            < WIDENING_P_VALUE
        ):
            map_excess = sample.compute_map_excess(whole_area_index, design)
    zone_count = len(proportions)
    return ZoneCorrections(
        shift,
        variance,
        np.tile(np.maximum(degrees_of_freedom, MIN_DEGREES_OF_FREEDOM), (zone_count, 1)),
        np.tile(area_correction.skewness, (zone_count, 1)),
        np.tile(map_excess, (zone_count, 1)),
        plot_counts=np.zeros((zone_count, 1), np.int64),
        is_assisted=np.zeros((zone_count, 1), bool),
        is_extrapolated=np.ones((zone_count, 1), bool),
        mean_prediction=mean_prediction,
    )


def _compute_plot_weights(
    sample: ValidationSample, variogram: Variogram
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the plots' weights for the whole area, and the variance of the class proportions.

    The variance is None unless the weights were adjusted to estimated class proportions.
    """
    design = sample.area_design
    if design and design.is_spread:
        weights = np.zeros(len(sample.plots))
        weights[design.members] = design.weights
    else:
        weights = variogram.compute_kriging_weights(sample.layout.whole_area_points)
    if not sample.has_classes or (design and design.is_probability_sample):
        return weights, None
    return reweight_by_class(
        sample.observed.argmax(axis=1), sample.strata, weights, sample.map_means[-1]
    )
