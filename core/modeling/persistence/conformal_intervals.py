"""Convert the symmetric 90 percent intervals of formats 1 and 2 to predictive distributions.

Such an interval is the prediction plus or minus `width` times the scale
`(uncertainty + floor) * unit * trend`, where the trend is `level + slope * prediction`, clipped.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from ...json_reader import JsonReader
from ...statistics.piecewise_linear import PiecewiseLinear
from ..training.calibration import ERROR_KNOTS, LOGISTIC_PRIOR_SAMPLE_COUNT
from ..training.predictive_distribution import UNBOUNDED_SCALE, PredictiveDistribution

TREND_LIMITS = np.array([0.4, 2.0])
UPPER_LIMIT_LOGIT = float(logit(0.95))
# A linear trend that reaches TREND_LIMITS only at predictions beyond this magnitude is treated as
# constant.
MAX_KNOT = 1e30


def convert_interval(
    interval: JsonReader, observed: np.ndarray, predictions: np.ndarray
) -> PredictiveDistribution:
    """Return a symmetric distribution with the same 90 percent interval as the JSON `interval`.

    The other quantiles follow the stored errors, from `observed` and `predictions` (plot,).
    """
    trend = _convert_trend(interval.read_number("level"), interval.read_number("slope"))
    # The stored upper limit is `width` scale units from the prediction, and that of a logistic
    # distribution is UPPER_LIMIT_LOGIT units. `factor` converts the scale to keep that limit.
    factor = interval.read_number("width", 0, UNBOUNDED_SCALE) / UPPER_LIMIT_LOGIT
    distribution = PredictiveDistribution(
        PiecewiseLinear(trend.knots, trend.values * factor * interval.read_number("unit")),
        interval.read_number("floor"),
        imputation_variance=interval.read_number("per_unknown") * factor**2,
    )
    is_valid = ~np.isnan(observed + predictions)
    errors = abs(observed - predictions)[is_valid] / trend.evaluate(predictions[is_valid])
    if not len(errors) or not (limit := np.quantile(errors, 0.9)):
        return distribution
    logits = ERROR_KNOTS[ERROR_KNOTS > 0]
    plot_quantiles = np.quantile(errors, 2 * expit(logits) - 1) * UPPER_LIMIT_LOGIT / limit
    weight = len(errors) / (len(errors) + LOGISTIC_PRIOR_SAMPLE_COUNT)
    quantiles = weight * plot_quantiles + (1 - weight) * logits
    symmetric = (np.r_[-values[::-1], values] for values in (logits, quantiles))
    return replace(distribution, error_quantiles=PiecewiseLinear(*symmetric))


def estimate_mean_uncertainty(interval: JsonReader) -> float:
    """Return the plots' mean prediction uncertainty, from a stored prediction `interval`.

    The JSON key `floor` holds half of that mean. It is 1 if the method gives no uncertainty, and
    the result is then 0.
    """
    floor = interval.read_number("floor")
    return 0 if floor == 1 else 2 * floor


def _convert_trend(level: float, slope: float) -> PiecewiseLinear:
    """Return `level + slope * x`, clipped to TREND_LIMITS, as a function of x."""
    if abs(slope) * MAX_KNOT <= abs(TREND_LIMITS - level).max():
        return PiecewiseLinear.from_line(float(np.clip(level, *TREND_LIMITS)), 0)
    first, last = (TREND_LIMITS - level) / slope
    knots = np.array([2 * first - last, first, last, 2 * last - first])
    order = np.argsort(knots)
    return PiecewiseLinear(knots[order], TREND_LIMITS.repeat(2)[order])
