"""Detect spectral change by the Mahalanobis distance of band differences from those of noise."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ...jit import compile_kernel
from ...raster.grid import Window
from ...raster.source import Source, View

# The fraction of unchanged cells that is flagged; the single-cell and 3 x 3 tests get half each.
FALSE_ALARM_RATE = 0.005
ITERATION_COUNT = 6  # the iterations of outlier trimming in the robust covariance and median
MAX_CONTRAST_BIN_COUNT = 8
MIN_NOISE_STD = 0.01  # in standard deviations of the band


class BandDifferences(View):
    """From a stack of two dates: the band differences, their 3 x 3 means, and the local contrast.

    All are in units of `band_stds`. Two images are never perfectly co-registered, so they differ
    most at edges, where the contrast is high. The contrast is that of the smoother date, because
    an edge that exists at only one date is real change.
    """

    def __init__(self, dates: Source, band_stds: np.ndarray) -> None:
        super().__init__(dates)
        self.scale_factors = (1 / np.where(band_stds > 0, band_stds, 1)).astype(np.float32)
        self.names = (*dates.names, "contrast")
        self.halo = dates.halo + 1
        self.dtype = np.float32

    def read_inside(self, window: Window) -> np.ndarray:
        """Read a `window` inside the grid, in the same way as any other window."""
        return self.read(window)

    def read(self, window: Window) -> np.ndarray:
        """Return each band's difference, their 3 x 3 means and the local contrast in `window`."""
        out = np.zeros((len(self.names), *window.shape), np.float32)
        padded_dates = self.source.read(window.expand_by(1)).astype(np.float32)
        _compute_differences(padded_dates, self.scale_factors, out)
        return out


@compile_kernel
def _compute_differences(dates: np.ndarray, scale_factors: np.ndarray, out: np.ndarray) -> None:
    """Fill the zeroed `out` with the band differences, their 3 x 3 means and the local contrast.

    `dates` (2 * band, row, column) holds the earlier and then the later image, padded by 1 cell.
    Each band is multiplied by its entry of `scale_factors`.
    """
    band_count = len(scale_factors)
    height, width = out.shape[1:]
    zero = np.float32(0)
    contrast = np.empty((2, width), np.float32)
    valid_counts = np.empty(width, np.float32)
    for y in range(height):
        contrast[:] = 0
        for band in range(band_count):
            before = dates[band]
            after = dates[band_count + band]
            factor = scale_factors[band]
            focal_means = out[band_count + band, y]
            valid_counts[:] = 0
            for row_offset in range(3):
                for column_offset in range(3):
                    before_row = before[y + row_offset, column_offset:]
                    after_row = after[y + row_offset, column_offset:]
                    for x in range(width):
                        difference = after_row[x] - before_row[x]
                        focal_means[x] += difference if difference == difference else zero
                        valid_counts[x] += np.float32(difference == difference)
            for x in range(width):
                out[band, y, x] = (after[y + 1, x + 1] - before[y + 1, x + 1]) * factor
                focal_means[x] *= factor / valid_counts[x]
            for date in range(2):
                cells = dates[date * band_count + band]
                for x in range(width):
                    gradient = abs(cells[y, x + 1] - cells[y + 2, x + 1])
                    gradient += abs(cells[y + 1, x] - cells[y + 1, x + 2])
                    contrast[date, x] += gradient * factor if gradient == gradient else zero
        for x in range(width):
            out[2 * band_count, y, x] = min(contrast[0, x], contrast[1, x])


@compile_kernel
def _compute_squared_mahalanobis(
    cells: np.ndarray, mean: np.ndarray, whitening: np.ndarray
) -> np.ndarray:
    """Return the squared norm of `whitening @ (cell - mean)` for each of the (band, n) `cells`.

    The order of summation is fixed, unlike in BLAS, so results do not depend on the tiling.
    """
    squared_distances = np.zeros(cells.shape[1], np.float32)
    projection = np.empty(512, np.float32)
    for start in range(0, len(squared_distances), len(projection)):
        chunk = squared_distances[start : start + len(projection)]
        for axis in whitening:
            projection[:] = 0
            for band in range(len(axis)):
                values = cells[band, start:]
                weight = axis[band]
                band_mean = mean[band]
                for x in range(len(chunk)):
                    projection[x] += weight * (values[x] - band_mean)
            for x in range(len(chunk)):
                chunk[x] += projection[x] * projection[x]
    return squared_distances


class NoiseModel(NamedTuple):
    """The distribution of band differences on unchanged cells."""

    mean: np.ndarray  # (band,)
    whitening: np.ndarray  # (band, band): makes differences uncorrelated, with unit variance
    bin_contrasts: np.ndarray  # (bin,): the median contrast of each bin of cells
    thresholds: np.ndarray  # (bin,): the largest squared Mahalanobis distance that is still noise

    @classmethod
    def fit(cls, differences: np.ndarray, contrast: np.ndarray) -> NoiseModel:
        """Fit robustly to (band, n) `differences`, of which most must be of unchanged cells."""
        band_count = len(differences)
        chi2_median, chi2_inlier, chi2_alarm = chdtri(
            band_count, [0.5, 0.025, FALSE_ALARM_RATE / 2]
        )
        squared_deviations = (differences.T - np.median(differences, axis=1)) ** 2
        variances = np.maximum(np.median(squared_deviations, axis=0), MIN_NOISE_STD**2)
        squared_distances = (squared_deviations / variances).sum(axis=1)
        is_inlier = squared_distances <= np.median(squared_distances)
        for iteration in range(ITERATION_COUNT):
            mean = differences[:, is_inlier].mean(axis=1)
            covariance = np.atleast_2d(np.cov(differences[:, is_inlier]))
            covariance = covariance + MIN_NOISE_STD**2 * np.eye(band_count)
            whitening = np.linalg.inv(np.linalg.cholesky(covariance)).astype(np.float32)
            squared_distances = _compute_squared_mahalanobis(differences, mean, whitening)
            # The first iterations keep the nearest half of the cells, as the minimum covariance
            # determinant does. The later ones keep all but the outliers from the current inliers.
            uses_all_cells = iteration <= ITERATION_COUNT // 2
            median = np.median(
                squared_distances if uses_all_cells else squared_distances[is_inlier]
            )
            cutoff_ratio = 1 if iteration < ITERATION_COUNT // 2 else chi2_inlier / chi2_median
            is_inlier = squared_distances <= median * cutoff_ratio

        bin_count = min(MAX_CONTRAST_BIN_COUNT, len(is_inlier) // 200 + 1)
        bins = np.array_split(np.argsort(contrast, kind="stable"), bin_count)
        alarm_ratio = chi2_alarm / chi2_median
        medians = np.array(
            [_compute_inlier_median(squared_distances[members], alarm_ratio) for members in bins]
        )
        # Real change may dominate one bin. Noise never falls as contrast rises, so each bin's
        # median is capped by those of the bins above it.
        medians = np.minimum.accumulate(medians[::-1])[::-1].clip(chi2_median / 4)
        bin_contrasts = np.array([np.median(contrast[members]) for members in bins])
        return cls(mean, whitening, bin_contrasts, medians * chi2_alarm / chi2_median)

    def score(self, differences: np.ndarray, contrast: np.ndarray) -> np.ndarray:
        """Return the Mahalanobis distance of each cell, divided by the noise threshold.

        `differences` is (band, ...), and the result has the shape of `contrast`. A value above 1
        indicates change.
        """
        flat_differences = np.ascontiguousarray(differences.reshape(len(differences), -1))
        squared_distances = _compute_squared_mahalanobis(
            flat_differences, self.mean, self.whitening
        )
        thresholds = np.interp(contrast, self.bin_contrasts, self.thresholds).astype(np.float32)
        return np.sqrt(squared_distances.reshape(contrast.shape) / thresholds)


def _compute_inlier_median(values: np.ndarray, max_ratio: float) -> float:
    """Return a robust median, iteratively excluding `values` above `max_ratio` times the median."""
    median = np.quantile(values, 0.25)
    for _ in range(ITERATION_COUNT):
        median = np.median(values[values <= max_ratio * median])
    return float(median)


class NoiseModels(NamedTuple):
    """The noise of single-cell differences, and of their 3 x 3 means."""

    single_cell: NoiseModel
    focal_mean: NoiseModel

    @classmethod
    def fit(cls, sample: np.ndarray) -> NoiseModels:
        """Fit the noise distributions of single-cell differences and of their 3 x 3 means.

        The rows of `sample` are the band differences, their 3 x 3 means, and the local contrast.
        """
        differences, focal_means = np.split(np.ascontiguousarray(sample[:-1]), 2)
        contrast = sample[-1]
        return cls(NoiseModel.fit(differences, contrast), NoiseModel.fit(focal_means, contrast))


class ChangeScore(View):
    """One band that exceeds 1 where a cell's own difference, or its 3 x 3 mean, exceeds noise."""

    def __init__(self, differences: BandDifferences, noise_models: NoiseModels) -> None:
        super().__init__(differences)
        self.noise_models = noise_models
        self.names = ("change_score",)
        self.halo = differences.halo + 1

    def read_inside(self, window: Window) -> np.ndarray:
        """Return each cell's spectral difference over the noise threshold, as (1, row, column)."""
        cells = self.source.read(window.expand_by(1))
        differences, focal_means = np.split(cells[:-1], 2)
        contrast = cells[-1]
        padded_scores = np.array(
            [
                self.noise_models.single_cell.score(differences, contrast),
                self.noise_models.focal_mean.score(focal_means, contrast),
            ]
        )
        scores = padded_scores[:, 1:-1, 1:-1]
        # A focal mean blurs a patch beyond its edge, so its score counts only inside the patch:
        # where both scores are at least half their 3 x 3 maximum.
        is_inside_patch = (2 * scores >= compute_focal_max(padded_scores)).all(axis=0)
        single_cell_score, focal_score = scores
        return np.maximum(single_cell_score, focal_score * is_inside_patch)[None]


def compute_focal_max(cells: np.ndarray) -> np.ndarray:
    """Return the 3 x 3 maximum, ignoring NaN. The result lacks the outermost rows and columns."""
    maxima = np.fmax(np.fmax(cells[..., :-2, :], cells[..., 2:, :]), cells[..., 1:-1, :])
    return np.fmax(np.fmax(maxima[..., :-2], maxima[..., 2:]), maxima[..., 1:-1])
