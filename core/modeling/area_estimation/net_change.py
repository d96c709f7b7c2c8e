"""Convert a mapped difference or slope to an estimate of the real change, with its limits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

MIN_LOWER_SLOPE = 0.1
# The fraction of the model error that is common to all changed cells, and does not average out.
SYSTEMATIC_ERROR_FRACTION = 0.15


class Shrinkage(NamedTuple):
    """The mapped difference for a real change of 1, and its standard error, each (field,)."""

    slope: np.ndarray
    slope_error: np.ndarray

    def compute_lower_slope(self, level: float) -> np.ndarray:
        """Return the lower confidence limit of `slope` at `level`, such as 0.9."""
        return np.maximum(self.slope - ndtri((1 + level) / 2) * self.slope_error, MIN_LOWER_SLOPE)

    def estimate_change(
        self,
        difference: np.ndarray,
        margins: ArrayLike,
        level: float,
        bias_bounds: ArrayLike = 0.0,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the real change for a mapped `difference` (..., field), and its confidence limits.

        `margins` are its random errors at `level`, below and above it. `bias_bounds` are the least
        and the most that another radiometric normalization would add to it. Both are in the unit of
        `difference`, and broadcast to (2, ..., field).
        """
        shape = (2, *np.shape(difference))
        bounds = difference + np.broadcast_to(bias_bounds, shape)
        lower_margin, upper_margin = np.broadcast_to(margins, shape) / self.slope
        lower, upper = bounds / self.slope
        # A regression model underestimates the size of a change, so the slope of mapped on real
        # change lies between its lower confidence limit and 1.
        extremes = np.array([bounds, bounds / self.compute_lower_slope(level)])
        return (
            difference / self.slope,
            lower - np.hypot(lower - extremes[:, 0].min(axis=0), lower_margin),
            upper + np.hypot(extremes[:, 1].max(axis=0) - upper, upper_margin),
        )
