"""A stratified probability sample, and the means that it estimates."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .difference_estimator import estimate_correction

MIN_STRATUM_PLOTS = 2  # fewer plots give no variance


class StratifiedMeans(NamedTuple):
    """Estimates of the area's mean of several variables."""

    mean: np.ndarray  # (variable,)
    stratum_means: np.ndarray  # (stratum, variable)
    # (plot, variable) residuals, scaled so that their sums of products are the (co)variances of
    # `mean`.
    residuals: np.ndarray
    skewness: np.ndarray  # (variable,)

    @property
    def variance(self) -> np.ndarray:
        """The sampling variance of `mean`, as (variable,)."""
        return (self.residuals**2).sum(axis=0)


class StratifiedSample(NamedTuple):
    """The design of a sample in which each stratum has at least `MIN_STRATUM_PLOTS` plots."""

    strata: np.ndarray  # (plot,) stratum indices
    weights: np.ndarray  # (plot,) positive; only their ratios within a stratum matter
    proportions: np.ndarray  # (stratum,) fractions of the area, which sum to 1
    # (stratum,) whether the stratum's plots are from a larger area than the one to estimate. Its
    # mean then has the variance of a single plot.
    is_synthetic: np.ndarray | bool = False

    def estimate_means(self, values: np.ndarray) -> StratifiedMeans:
        """Estimate the area's mean of each column of `values` (plot, variable)."""
        values = values.astype(np.float64)
        correction = estimate_correction(values, self.weights, self.strata, self.proportions)
        variance_factors = np.where(self.is_synthetic, self.effective_sizes, 1)[self.strata]
        scales = np.sqrt(correction.variance_weights * variance_factors)[:, None]
        residuals = scales * (values - correction.stratum_means[self.strata])
        return StratifiedMeans(
            correction.shift, correction.stratum_means, residuals, correction.skewness
        )

    @property
    def area_weights(self) -> np.ndarray:
        """The fraction of the area that each plot represents, as (plot,)."""
        weight_sums = np.bincount(self.strata, self.weights)
        return self.weights * (self.proportions / weight_sums)[self.strata]

    @property
    def effective_sizes(self) -> np.ndarray:
        """Kish's effective number of plots in each stratum, as (stratum,)."""
        weight_sums = np.bincount(self.strata, self.weights)
        return weight_sums**2 / np.bincount(self.strata, self.weights**2)

    @property
    def plot_proportions(self) -> np.ndarray:
        """The fraction of the area that a typical plot of each stratum represents."""
        return self.proportions / np.where(self.is_synthetic, 1, self.effective_sizes)

    @property
    def degrees_of_freedom(self) -> float:
        """Satterthwaite's degrees of freedom of a mean, for equal variances in all strata."""
        variances = self.proportions * self.plot_proportions
        stratum_degrees = np.maximum(self.effective_sizes - 1, 1)
        return float(variances.sum() ** 2 / (variances**2 / stratum_degrees).sum())
