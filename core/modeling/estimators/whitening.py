"""Groups of features for the ensemble, each decorrelated on an unlabeled sample of the raster."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...statistics.linear_transform import LinearTransform
from ...statistics.standardization import Standardizer
from ..preprocessing.pca import MAX_COMPONENTS

MAX_BANDS = 32  # more bands are represented by this many principal components
WHITENING_EXPONENT = 0.5  # full whitening (1) would give noise the same weight as signal
MANY_BANDS_WHITENING_EXPONENT = 0.25  # the later components of collinear bands are mostly noise
SMOOTH_VARIANCE_FRACTION = 0.98


class FocalLayout(NamedTuple):
    """The layout of the focal statistics, which are the last features.

    Each statistic has `band_count` consecutive features. Their order is the mean and the standard
    deviation of the smallest window, the means of the larger windows, and then pairs of slopes.
    """

    band_count: int
    statistic_count: int
    scale_count: int


class FeatureWhitener:
    """Partially whitened principal components of groups of features. It needs no labels.

    `reference_cells` (feature, cell) represent the raster, and their first `band_count` features
    are the input bands. Every transform takes all features, and subtracts their means.
    """

    def __init__(
        self,
        reference_cells: np.ndarray,
        band_count: int,
        coordinate_index: int = -1,
        focal_layout: FocalLayout | None = None,
    ) -> None:
        self.reference_cells = reference_cells
        # The feature index of the first of the two coordinates, or -1 if there are no coordinates.
        self.coordinate_index = coordinate_index
        self.scaling = Standardizer.from_samples(reference_cells)
        self.has_many_bands = band_count > MAX_BANDS
        bands = range(band_count)
        self.trend = self._fit_components(bands, MAX_BANDS)

        smooth_groups: list[Sequence[int]] = [bands]
        linear_groups: list[Sequence[int]] = []
        if focal_layout:
            size, statistic_count, scale_count = focal_layout
            end = len(reference_cells)
            statistics = [
                range(start, start + size)
                for start in range(end - size * statistic_count, end, size)
            ]
            means = [statistics[0], *statistics[2 : scale_count + 1]]
            slopes = statistics[scale_count + 1 :]
            gradients = [
                [*vertical, *horizontal]
                for vertical, horizontal in zip(slopes[::2], slopes[1::2], strict=True)
            ]
            smooth_groups += [*means[:2], statistics[1]]
            linear_groups = [*means[2:], *gradients]
        max_smooth_components = MAX_COMPONENTS if focal_layout else MAX_BANDS
        # All `groups` are inputs of the Gaussian process's linear term. The first of them, one
        # for each of `smooth_sizes`, are also inputs of its smooth (Matern) term.
        self.groups = [
            self._fit_components(group, max_smooth_components) for group in smooth_groups
        ]
        self.groups += [self._fit_components(group, MAX_BANDS) for group in linear_groups]
        # The number of leading components of each smooth group that enter the smooth term.
        self.smooth_sizes = [
            self._count_main_components(group) for group in self.groups[: len(smooth_groups)]
        ]

        # The trees get the inputs of the smooth term, the other components of those groups, and
        # the standardized features.
        unrotated = [feature for group in [*smooth_groups[1:], *linear_groups] for feature in group]
        unrotated += bands[:: math.ceil(band_count / MAX_BANDS)]
        sized_groups = list(zip(self.groups, self.smooth_sizes, strict=False))
        weights = [group.weights[:size] for group, size in sized_groups]
        weights += [group.weights[size:] for group, size in sized_groups]
        weights.append(np.diag(self.scaling.factor)[unrotated])
        self.projection = LinearTransform.from_weights(self.scaling.offset, np.vstack(weights))

    def _fit_components(self, features: Sequence[int], max_count: int) -> LinearTransform:
        """Fit a partially whitened PCA of `features`, with at most `max_count` components."""
        rows = list(features)
        exponent = MANY_BANDS_WHITENING_EXPONENT if len(rows) > MAX_BANDS else WHITENING_EXPONENT
        pca = LinearTransform.fit_pca(self.reference_cells[rows], max_count, exponent)
        weights = np.zeros((len(pca.weights), len(self.reference_cells)))
        weights[:, rows] = pca.weights
        return LinearTransform.from_weights(self.scaling.offset, weights)

    def _count_main_components(self, group: LinearTransform) -> int:
        """Return how many leading outputs of `group` have SMOOTH_VARIANCE_FRACTION of its variance.

        The others hardly change a distance, and would only slow down the prediction.
        """
        variances = group(self.reference_cells).var(axis=1, dtype=float).cumsum()
        return int(np.searchsorted(variances, SMOOTH_VARIANCE_FRACTION * variances[-1])) + 1

    def compute_smooth_factors(self, length_scales: np.ndarray) -> np.ndarray:
        """Return the inverse length scale of each of the first outputs of `projection`."""
        return np.repeat(1 / length_scales, self.smooth_sizes)

    def get_coordinates(self, cells: np.ndarray) -> np.ndarray:
        """Return the two coordinate features of `cells` (feature, cell), as (cell, 2)."""
        return cells[self.coordinate_index : self.coordinate_index + 2].T.astype(float)

    def estimate_area_side(self) -> float:
        """Return the side of a square whose coordinates have the spread of the reference cells."""
        coordinates = self.reference_cells[self.coordinate_index : self.coordinate_index + 2]
        covariance = np.cov(coordinates, bias=True)
        return np.sqrt(12 * np.sqrt(abs(np.linalg.det(covariance))))
