"""The Gaussian processes of kriging and of the ensemble: their inputs, priors and fitted terms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...statistics.linear_transform import LinearTransform
from .gaussian_process import (
    MAX_NEWTON_STEPS,
    CovarianceParameters,
    PosteriorMean,
    ProcessInputs,
    optimize_covariance,
    solve_posterior_mean,
)
from .kernel_expansion import SmoothExpansion, SpatialExpansion, choose_lattice_step
from .whitening import FeatureWhitener

# Prior medians of the covariance parameters. Variances are fractions of the field's variance.
PRIOR_NOISE_VARIANCE = 0.2
PRIOR_SMOOTH_VARIANCE = 0.4
PRIOR_SPATIAL_VARIANCE = 0.1
PRIOR_LINEAR_VARIANCE = 0.6
# The prior length scale of the smooth term is this times the square root of the number of feature
# groups in that term.
PRIOR_LENGTH_SCALE = 0.9
PRIOR_RANGE_FRACTION = 0.05  # the spatial range, as a fraction of the side of the area
KRIGING_SPATIAL_VARIANCE = 0.3
KRIGING_LINEAR_VARIANCE = 1.0
RESIDUAL_NOISE_VARIANCE = 0.8
RESIDUAL_SPATIAL_VARIANCE = 0.2
LATTICE_STEPS_PER_RANGE = 4


class FittedProcess(NamedTuple):
    """A Gaussian process that was fitted to one or more standardized fields."""

    parameters: CovarianceParameters
    posterior: PosteriorMean
    # One transform per feature group, giving the inputs of the linear term.
    groups: Sequence[LinearTransform]


# A fitted process, and its weight in the prediction of each field, with shape (field,).
WeightedProcess = tuple[FittedProcess, np.ndarray]


class ProcessFitter:
    """Fits Gaussian processes to plots, whose features are `cells` (feature, plot).

    The plots must be in random order. Each `y` is (plot, field), with variance 1.
    """

    def __init__(self, whitener: FeatureWhitener, cells: np.ndarray) -> None:
        self.whitener = whitener
        self.cells = cells
        self.coordinates = whitener.get_coordinates(cells)
        self.prior_range = max(whitener.estimate_area_side(), 4) * PRIOR_RANGE_FRACTION

    def fit_kriging(self, y: np.ndarray) -> FittedProcess:
        """Fit universal kriging: a linear trend in the bands, and a spatial term."""
        prior = CovarianceParameters(
            PRIOR_NOISE_VARIANCE,
            KRIGING_SPATIAL_VARIANCE,
            self.prior_range,
            linear_variances=np.array([KRIGING_LINEAR_VARIANCE]),
        )
        return self._fit(y, [self.whitener.trend], prior)

    def fit_full_process(self, y: np.ndarray, max_steps: int = MAX_NEWTON_STEPS) -> FittedProcess:
        """Fit linear, smooth and spatial terms on all feature groups, in up to `max_steps`."""
        groups = self.whitener.groups
        smooth_count = len(self.whitener.smooth_sizes)
        prior = CovarianceParameters(
            PRIOR_NOISE_VARIANCE,
            PRIOR_SPATIAL_VARIANCE,
            self.prior_range,
            PRIOR_SMOOTH_VARIANCE,
            linear_variances=np.full(len(groups), PRIOR_LINEAR_VARIANCE / len(groups)),
            length_scales=np.full(smooth_count, PRIOR_LENGTH_SCALE * np.sqrt(smooth_count)),
        )
        return self._fit(y, groups, prior, max_steps)

    def fit_residual_kriging(self, y: np.ndarray) -> FittedProcess:
        """Fit a spatial term alone, to the residuals `y` of another model."""
        prior = CovarianceParameters(
            RESIDUAL_NOISE_VARIANCE, RESIDUAL_SPATIAL_VARIANCE, self.prior_range
        )
        return self._fit(y, [], prior)

    def _fit(
        self,
        y: np.ndarray,
        groups: Sequence[LinearTransform],
        prior: CovarianceParameters,
        max_steps: int = MAX_NEWTON_STEPS,
    ) -> FittedProcess:
        """Fit a Gaussian process to `y`, with covariance parameters optimized from `prior`.

        Each transform in `groups` gives the inputs of one linear term. The first of them, one for
        each of `prior.length_scales`, also give the inputs of the smooth (Matern) term.
        """
        linear_inputs = [group(self.cells).T.astype(float) for group in groups]
        smooth_sizes = self.whitener.smooth_sizes[: len(prior.length_scales)]
        smooth_inputs = [linear_inputs[group][:, :size] for group, size in enumerate(smooth_sizes)]
        inputs = ProcessInputs(linear_inputs, smooth_inputs, self.coordinates)
        parameters = optimize_covariance(inputs, y, prior, max_steps)
        return FittedProcess(parameters, solve_posterior_mean(inputs, y, parameters), groups)

    def sum_trends(self, processes: Sequence[WeightedProcess]) -> tuple[np.ndarray, np.ndarray]:
        """Return the intercepts (field,) and the slopes (field, feature) of the weighted sum."""
        intercepts = np.zeros(len(processes[0][1]))
        slopes = np.zeros((len(intercepts), len(self.cells)))
        for process, factors in processes:
            intercepts += factors * process.posterior.intercepts
            for group, group_slopes in zip(process.groups, process.posterior.slopes, strict=True):
                slopes += (factors * group_slopes).T @ group.weights
        return intercepts, slopes.astype(np.float32)

    def build_smooth_term(self, process: FittedProcess, factors: np.ndarray) -> SmoothExpansion:
        """Return the Matern term of the full `process`, times `factors` (field,)."""
        weights = (factors * process.posterior.smooth_weights).T
        scales = self.whitener.compute_smooth_factors(process.parameters.length_scales)
        scales = scales.astype(np.float32)
        points = self.whitener.projection(self.cells[:, : weights.shape[1]])[: len(scales)].T
        return SmoothExpansion(scales, points * scales, weights.astype(np.float32))

    def build_spatial_term(self, processes: Sequence[WeightedProcess]) -> SpatialExpansion:
        """Return the weighted sum of the spatial terms of `processes`."""
        weights = [factors * process.posterior.spatial_weights for process, factors in processes]
        rates = np.array([1 / process.parameters.spatial_range for process, _ in processes])
        return SpatialExpansion(
            np.ascontiguousarray(self.coordinates[: len(weights[0])], np.float32),
            rates.astype(np.float32),
            np.vstack(weights).T.astype(np.float32),
            choose_lattice_step(rates, LATTICE_STEPS_PER_RANGE),
        )
