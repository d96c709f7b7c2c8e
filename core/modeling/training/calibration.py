"""Fit a field's predictive distribution to its cross-validation results.

Observations and predictions are each transformed halfway to their normal scores, which reduces any
skewness or bimodality. A censored regression of the one on the other gives the location and the
scale. The quantiles of its errors are those of the plots, shrunk towards the logistic distribution.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from ...feedback import raise_if_cancelled
from ...statistics.piecewise_linear import PiecewiseLinear
from ..dataset.target import Target
from .censored_regression import LOGISTIC_VARIANCE, CensoredRegression
from .out_of_fold import OutOfFoldRecords
from .predictive_distribution import UNBOUNDED_SCALE, FieldPredictions, PredictiveDistribution

KNOT_COUNT = 9
# The normalizing transform blends normal scores, with this weight, and standardized values. A
# weight of 1 would distort nearly additive errors.
NORMAL_SCORE_WEIGHT = 0.5
# This multiple of the mean uncertainty is added to each prediction's uncertainty, because the trees
# of a forest can agree and still be wrong.
RELATIVE_UNCERTAINTY_OFFSET = 2.0
# The prior standard deviations of the coefficients of `CensoredRegression`: the intercept and slope
# of the location, then those of the logarithm of the scale.
PRIOR_DEVIATIONS = np.array([2.0, 0.3, 1.0, 0.3])
ERROR_KNOTS = logit(np.array([0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.99]))
# The error quantiles are shrunk towards a logistic distribution, which counts as this many plots.
LOGISTIC_PRIOR_SAMPLE_COUNT = 100
MIN_RELATIVE_ERROR = 1e-6  # in standard deviations of the field; near the rounding of float32


def calibrate_distributions(
    records: OutOfFoldRecords, target: Target, imputation_variances: np.ndarray
) -> list[PredictiveDistribution]:
    """Return the distribution of each field of `target`. Classes have none."""
    distributions = []
    for field in range(0 if target.has_classes else len(target.fields)):
        raise_if_cancelled()
        distribution = calibrate_distribution(
            records.observed[:, field],
            records.get_field_predictions(field),
            target.low[field],
            target.high[field],
            imputation_variances[field],
        )
        distributions.append(distribution)
    return distributions


def calibrate_distribution(
    observed: np.ndarray,
    predictions: FieldPredictions,
    low: float = np.nan,
    high: float = np.nan,
    imputation_variance: float = 0.0,
) -> PredictiveDistribution:
    """Fit to `observed` (plot,) and their out-of-fold `predictions`, skipping plots with NaN.

    `low` and `high` are the field's bounds, or NaN. `imputation_variance` is the increase in
    squared error per imputed fraction of the bands, in the field's unit.
    """
    is_valid = ~np.isnan(observed + predictions.mean)
    observed = observed[is_valid].astype(float)
    mean, uncertainty, imputed_fractions = (
        np.zeros(len(observed)) if array is None else array[is_valid].astype(float)
        for array in predictions
    )
    if not len(observed):
        return PredictiveDistribution(PiecewiseLinear.from_line(UNBOUNDED_SCALE, 0))
    if not np.ptp(observed.astype(np.float32)):
        constant = PiecewiseLinear.from_line(observed[0], 0)
        return PredictiveDistribution(PiecewiseLinear.from_line(0, 0), location=constant)

    deviation = max(observed.std(), MIN_RELATIVE_ERROR * abs(mean).max())
    transform = _fit_normalizing_transform(observed, deviation)
    if resolution := _detect_resolution(observed):
        transform = _move_censoring_thresholds(transform, low, high, resolution)
    prediction_transform = _fit_normalizing_transform(mean, deviation)
    values, x = transform.evaluate(observed), prediction_transform.evaluate(mean)
    offset = RELATIVE_UNCERTAINTY_OFFSET * uncertainty.mean()
    offset = offset if offset > MIN_RELATIVE_ERROR * deviation else deviation
    log_uncertainties = np.log(uncertainty + offset)
    # `trend` is the line of log uncertainty on the prediction `x`. It is subtracted below, because
    # the regression fits that dependence itself.
    trend = np.mean(log_uncertainties), np.mean(log_uncertainties * x)
    squared_error = max(np.mean((observed - mean) ** 2), (MIN_RELATIVE_ERROR * deviation) ** 2)
    intact_error = squared_error - imputation_variance * imputed_fractions.mean()
    imputation_ratio = imputation_variance / max(intact_error, squared_error / 10)
    log_imputation_factors = np.log1p(imputation_ratio * imputed_fractions) / 2
    regression = CensoredRegression(
        values,
        x,
        log_uncertainties - trend[0] - trend[1] * x + log_imputation_factors,
        observed <= low,
        observed >= high,
    )
    # The prior is that the predictions are unbiased, with errors of one size.
    prior_scale = np.sqrt(squared_error / LOGISTIC_VARIANCE) / deviation
    prior_means = np.array([0, mean.std() / deviation, np.log(prior_scale), 0])
    coefficients, covariance = regression.fit(prior_means, PRIOR_DEVIATIONS)

    # Evaluate the fitted location and scale at the knots of `prediction_transform`. Beyond the
    # plots' range, the scale grows only by the standard error of the location.
    knots, knot_x = prediction_transform.knots, prediction_transform.values
    inner_x = knot_x.clip(x.min(), x.max())
    scales = np.exp(coefficients[2] + coefficients[3] * inner_x)
    design = np.column_stack([np.ones_like(knot_x), knot_x])
    location_variances = (design @ covariance[:2, :2] * design).sum(axis=1).clip(0)
    scales = np.sqrt(scales**2 + location_variances / LOGISTIC_VARIANCE)
    log_scales = regression.standardize(coefficients)[1] - log_imputation_factors
    return PredictiveDistribution(
        scale=PiecewiseLinear(knots, scales * np.exp(-trend[0] - trend[1] * inner_x)),
        uncertainty_offset=offset,
        location=PiecewiseLinear(knots, design @ coefficients[:2]),
        transform=transform,
        error_quantiles=_estimate_error_quantiles(regression, coefficients, covariance[2, 2]),
        imputation_variance=imputation_ratio * np.exp(2 * log_scales).mean(),
        resolution=resolution,
    )


def _fit_normalizing_transform(values: np.ndarray, default_range: float) -> PiecewiseLinear:
    """Return an increasing function that gives `values` mean 0, variance 1 and less skewness.

    Beyond their range it has its mean slope. `default_range` replaces a range of 0.
    """
    scores = np.linspace(-1, 1, KNOT_COUNT) * ndtri(len(values) / (len(values) + 1))
    quantiles = np.quantile(values, ndtr(scores))
    value_range = np.ptp(quantiles)
    if value_range <= MIN_RELATIVE_ERROR * default_range:
        centre = values.mean()
        return PiecewiseLinear(centre + np.array([-default_range, default_range]), np.r_[-1.0, 1])
    # Tied quantiles become one knot. A tied minimum, such as 0, gets the score of its upper end.
    groups = np.cumsum(np.diff(quantiles, prepend=quantiles[0]) > MIN_RELATIVE_ERROR * value_range)
    sizes = np.bincount(groups)
    knots, scores = quantiles[np.cumsum(sizes) - sizes], np.bincount(groups, scores) / sizes
    if sizes[0] > 1:
        scores[0] = min(ndtri(np.mean(values <= knots[0])), scores[1] - 0.01)
    standardized = (knots - knots[0]) / values.std()
    scores = NORMAL_SCORE_WEIGHT * scores + (1 - NORMAL_SCORE_WEIGHT) * standardized
    knots, scores = (np.r_[2 * a[0] - a[-1], a, 2 * a[-1] - a[0]] for a in (knots, scores))
    transformed = PiecewiseLinear(knots, scores).evaluate(values)
    return PiecewiseLinear(knots, (scores - transformed.mean()) / transformed.std())


def _move_censoring_thresholds(
    transform: PiecewiseLinear, low: float, high: float, resolution: float
) -> PiecewiseLinear:
    """Return `transform` with a continuity correction at the field's bounds `low` and `high`.

    `resolution` is the step in which the field is recorded. Each bound maps to the value that
    `transform` had half a step inside it. A count of 0 then stands for everything below 0.5, and a
    field of only `low` and `high` gets a logistic regression.
    """
    bound_knots = [low, high]
    if not high - low < 2.5 * resolution:
        bound_knots += [low + resolution, high - resolution]
    is_near_bound = (abs(transform.knots[:, None] - [low, high]) < 1.5 * resolution).any(axis=1)
    knots = np.sort(np.r_[transform.knots[~is_near_bound], bound_knots])
    knots = knots[~np.isnan(knots)]
    shifts = 0.499 * resolution * (1.0 * (knots <= low) - (knots >= high))
    return PiecewiseLinear(knots, transform.evaluate(knots + shifts))


def _estimate_error_quantiles(
    regression: CensoredRegression, coefficients: np.ndarray, log_scale_variance: float
) -> PiecewiseLinear:
    """Return the quantile of the regression's error as a function of the probability's logit."""
    weight = len(regression.values) / (len(regression.values) + LOGISTIC_PRIOR_SAMPLE_COUNT)
    probabilities = weight * regression.estimate_error_cdf(coefficients, ERROR_KNOTS)
    probabilities += (1 - weight) * expit(ERROR_KNOTS)
    # An estimated scale lengthens the tails, as in Student's t distribution.
    inflation = 1 + log_scale_variance * abs(ERROR_KNOTS) / 2
    return PiecewiseLinear(logit(probabilities), inflation * ERROR_KNOTS)


def _detect_resolution(values: np.ndarray) -> float:
    """Return the step of which all `values` are multiples, as for counts, or 0 without ties."""
    distinct = np.unique(values.astype(np.float32)).astype(float)
    step = float(f"{np.diff(distinct).min():.4g}")
    multiples = distinct / step
    is_rounded = len(distinct) < len(values) and abs(multiples - multiples.round()).max() < 0.01
    return step if is_rounded else 0.0
