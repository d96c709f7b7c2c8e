"""A robust fit of the gain and offset between two dates of the same cells."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ..raster.grid import Window
from ..raster.source import Source, View

MIN_CELL_COUNT = 50
ITERATION_COUNT = 20


class RadiometricTransform(NamedTuple):
    """A linear radiometric transform by band: earlier = `gain` * later + `offset`."""

    gain: np.ndarray
    offset: np.ndarray

    @classmethod
    def fit(cls, later: np.ndarray, earlier: np.ndarray) -> RadiometricTransform:
        """Fit to the same cells (band, n) at two dates. Up to half of them may have changed."""
        later, earlier = (np.ascontiguousarray(cells, float) for cells in (later, earlier))
        interquartile_ranges = [
            np.ptp(np.quantile(cells, [0.25, 0.75], axis=1), axis=0) for cells in (later, earlier)
        ]
        # Change in one direction biases the quartiles, so unit gains are a second starting point.
        initial_gains = [_compute_gain(*interquartile_ranges), np.ones(len(later))]
        fits = [_fit_trimmed(later, earlier, gain) for gain in initial_gains]
        _, best_transform = min(fits, key=lambda fit: fit[0])
        return best_transform

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Transform `cells` of shape (band, ...)."""
        shape = (-1, *[1] * (cells.ndim - 1))
        gain, offset = (coefficients.astype(cells.dtype).reshape(shape) for coefficients in self)
        transformed = cells * gain
        transformed += offset
        return transformed


def _compute_gain(later: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    """Return `earlier` / `later`, two dates' dispersions by band, or 1 where either is 0."""
    return np.divide(earlier, later, out=np.ones(len(later)), where=(later > 0) & (earlier > 0))


def _compute_median(values: np.ndarray) -> np.ndarray:
    """Return the median along the last axis. NumPy's SIMD sort is faster than `np.median`."""
    ordered = np.sort(values)
    count = values.shape[-1]
    return (ordered[..., (count - 1) // 2] + ordered[..., count // 2]) / 2


def _fit_trimmed(
    later: np.ndarray, earlier: np.ndarray, gain: np.ndarray
) -> tuple[float, RadiometricTransform]:
    """Fit a gain and offset from `later` to `earlier` (band, n), iteratively trimming outliers.

    Starts from `gain`, and matches the means and standard deviations of the inliers. Returns the
    loss (the sum of the log residual scales) and the transform.
    """
    match = RadiometricTransform(gain, np.median(earlier - gain[:, None] * later, axis=1))
    min_scale = 1e-6 * earlier.std(axis=1) + 1e-30
    # The first half of the iterations keeps the best 50 percent of the cells. The rest drops only
    # outliers (chi-squared, p < 0.01), because heavy trimming biases the gain.
    outlier_factor = chdtri(len(later), 0.01) / chdtri(len(later), 0.5)
    for iteration in range(ITERATION_COUNT):
        residuals = abs(match(later) - earlier)
        scales = np.maximum(_compute_median(residuals), min_scale)
        distances = ((residuals / scales[:, None]) ** 2).sum(axis=0)
        limit_factor = 1 if iteration < ITERATION_COUNT // 2 else outlier_factor
        is_inlier = distances <= _compute_median(distances) * limit_factor
        later_inliers = later.compress(is_inlier, axis=1)
        earlier_inliers = earlier.compress(is_inlier, axis=1)
        gain = _compute_gain(later_inliers.std(axis=1), earlier_inliers.std(axis=1))
        offset = earlier_inliers.mean(axis=1) - gain * later_inliers.mean(axis=1)
        match = RadiometricTransform(gain, offset)
    return float(np.log(scales).sum()), match


class NormalizedView(View):
    """A source with the radiometric transform `match` applied."""

    def __init__(self, source: Source, match: RadiometricTransform) -> None:
        super().__init__(source)
        self.match = match

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the cells (band, row, column) of `window`, with the gain and offset applied."""
        return np.ascontiguousarray(self.match(self.source.read_inside(window)))
