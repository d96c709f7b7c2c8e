"""The design-based estimator of a mean from a map and a probability sample of its errors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..training.out_of_fold import sum_by_group
from .confidence import compute_skewness


class Correction(NamedTuple):
    """The `shift` to add to the map's mean, with its variance and skewness, each (field,)."""

    shift: np.ndarray
    variance: np.ndarray
    skewness: np.ndarray
    stratum_means: np.ndarray  # (stratum, field) mean errors
    weights: np.ndarray  # (plot,) weights that sum to 1
    # (plot,) the weight of each plot's squared deviation from its stratum's mean in `variance`
    variance_weights: np.ndarray


def estimate_correction(
    errors: np.ndarray, weights: np.ndarray, strata: np.ndarray, proportions: np.ndarray
) -> Correction:
    """Apply the post-stratified difference estimator to `errors` (plot, field).

    `weights` (plot,) are positive, `strata` (plot,) are stratum indices, and `proportions`
    (stratum,) are fractions of the area. With mapped classes as strata, this is the area estimator
    of Olofsson et al. (2014).
    """
    plot_counts = np.bincount(strata, minlength=len(proportions))
    stratum_weights = weights / np.bincount(strata, weights)[strata]
    stratum_means = sum_by_group(stratum_weights[:, None] * errors, strata, len(proportions))
    residuals = errors - stratum_means[strata]
    area_weights = stratum_weights * proportions[strata]
    variance_weights = area_weights**2 * (plot_counts / np.maximum(plot_counts - 1, 1))[strata]
    variance = variance_weights @ residuals**2
    # A stratum with under two plots has no variance of its own, so it gets the pooled one.
    variance += (proportions[plot_counts < 2] ** 2).sum() * (errors**2).mean(axis=0)
    weights = area_weights if area_weights.any() else stratum_weights
    weights = weights / weights.sum()
    skewness = compute_skewness(residuals, weights)
    shift = proportions @ stratum_means
    return Correction(shift, variance, skewness, stratum_means, weights, variance_weights)
