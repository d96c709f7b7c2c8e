"""The margins of error of an estimate with a skewed distribution."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

# Multiplies the skewness correction. A sample that misses the long tail of the errors needs the
# largest correction, but also underestimates the skewness.
SKEWNESS_INFLATION = 3.0
MAX_CHANCE_SKEWNESS = 2.0  # a sample skewness within this many standard errors of 0 is treated as 0


def compute_skewness(residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the skewness (field,) of the weighted mean of `residuals` (plot, field).

    The result is 0 where normally distributed residuals could be as skewed by chance.
    """
    terms = weights[:, None] * residuals
    deviation = np.sqrt((terms**2).sum(axis=0))
    skewness = ((terms / np.where(deviation > 0, deviation, np.inf)) ** 3).sum(axis=0)
    standard_error = np.sqrt(6 * (weights**6).sum() / (weights @ weights) ** 3)
    return np.where(abs(skewness) > MAX_CHANCE_SKEWNESS * standard_error, skewness, 0)


def compute_margins(
    variance: np.ndarray, degrees_of_freedom: ArrayLike, skewness: ArrayLike, level: float
) -> np.ndarray:
    """Return the distances (2, ...) from an estimate to its lower and upper confidence limits.

    This is Student's t interval, extended towards the long tail by a Cornish-Fisher term (Johnson
    1978).
    """
    quantile = stdtrit(degrees_of_freedom, (1 + level) / 2)
    extension = SKEWNESS_INFLATION * np.multiply(skewness, (2 * quantile**2 + 1) / 6)
    return (quantile + split_by_sign(extension)) * np.sqrt(variance)


def split_by_sign(shift: np.ndarray) -> np.ndarray:
    """Convert a signed `shift` to non-negative distances (2, ...) downwards and upwards."""
    return np.array([-shift, shift]).clip(0)
