"""The least-squares line of a series of yearly means, in which each year is one observation."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...modeling.area_estimation.confidence import compute_margins


class LineFit(NamedTuple):
    """Arrays with one value for each series."""

    slope: np.ndarray
    slope_variance: np.ndarray
    degrees_of_freedom: np.ndarray

    def compute_margin(self, level: float) -> np.ndarray:
        """Return the half-width of the slope's confidence interval at `level`, such as 0.9."""
        skewness = np.zeros_like(self.slope)
        return compute_margins(self.slope_variance, self.degrees_of_freedom, skewness, level)[0]


def fit_lines(values: np.ndarray, times: np.ndarray) -> LineFit:
    """Regress `values` (..., date) on `times`, without NaN values. Too few dates give NaN."""
    is_valid = ~np.isnan(values)
    counts = is_valid.sum(axis=-1)

    def subtract_mean(array: np.ndarray) -> np.ndarray:
        mean = np.where(is_valid, array, 0).sum(axis=-1) / counts
        return np.where(is_valid, array - mean[..., None], 0)

    with np.errstate(invalid="ignore", divide="ignore"):
        x, y = subtract_mean(times), subtract_mean(values)
        time_squares = (x * x).sum(axis=-1)
        slope = (x * y).sum(axis=-1) / time_squares
        residual_variance = ((y - slope[..., None] * x) ** 2).sum(axis=-1) / (counts - 2)
        return LineFit(slope, residual_variance / time_squares, counts - 2.0)
