"""Accuracy metrics of predictions against observations."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np


class Score(NamedTuple):
    """Metrics in the unit of the field. The attribute names are the columns of SCORES."""

    n: int
    bias: float
    mae: float
    rmse: float
    r2: float  # 1 - SSE / SST; NaN for a constant field


def compute_score(
    observed: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None = None
) -> Score:
    """Score the plots that have both values and, if `weights` is given, a positive weight."""
    is_valid = ~np.isnan(observed + predicted)
    if weights is not None:
        is_valid &= weights > 0
    if not is_valid.any():
        return Score(0, math.nan, math.nan, math.nan, math.nan)
    observed, predicted = observed[is_valid], predicted[is_valid]
    errors = predicted - observed
    weights = None if weights is None else weights[is_valid]
    bias, mae, mse = (
        float(np.average(values, weights=weights)) for values in (errors, abs(errors), errors**2)
    )
    if weights is None or not np.ptp(observed):
        r2 = 1 - compute_unexplained_fraction(observed, predicted)
    else:
        r2 = 1 - mse / np.cov(observed, aweights=weights, bias=True)
    return Score(len(errors), bias, mae, math.sqrt(mse), float(r2))


def compute_unexplained_fraction(observed: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return SSE / SST along the last axis, ignoring NaN. It is NaN for a constant field."""
    observed, predicted = np.broadcast_arrays(observed, predicted)
    is_valid = ~np.isnan(observed + predicted)
    reduction = {"axis": -1, "where": is_valid}
    has_variance = observed.max(initial=-np.inf, **reduction) > observed.min(
        initial=np.inf, **reduction
    )
    mean = observed.sum(**reduction) / np.maximum(is_valid.sum(axis=-1), 1)
    total_squares = np.sum((observed - mean[..., None]) ** 2, **reduction)
    return np.sum((predicted - observed) ** 2, **reduction) / np.where(
        has_variance, total_squares, np.nan
    )


def compute_aic(residual_squares: float, sample_count: int, coefficient_count: int) -> float:
    """Return Akaike's information criterion of a least-squares fit.

    As in R, the variance counts as one more parameter.
    """
    variance = max(residual_squares / sample_count, 1e-300)
    return sample_count * (math.log(2 * math.pi * variance) + 1) + 2 * (coefficient_count + 1)
