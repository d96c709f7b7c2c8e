"""Fit a variogram to the cross-validation residuals, to model their spatial autocorrelation.

The covariance is a nugget plus an exponential function of distance. A few plots barely constrain
the range and the partial sill, so a grid of both is averaged, weighted by the prior times the
restricted likelihood (REML).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ...feedback import raise_if_cancelled

MAX_KNOTS = 400  # a larger set of plots is represented by a random subset of this size
RELATIVE_RANGES = np.geomspace(0.01, 1, 8)  # candidate ranges, as fractions of the area's side
SILL_FRACTIONS = np.linspace(0.05, 0.95, 10)  # candidate partial sills, as fractions of the sill
# The prior of the variogram range, relative to the area's side, is log-normal with different
# standard deviations below and above its mode. The one below is smaller, because cross-validation
# residuals understate autocorrelation.
RANGE_PRIOR_MODE = 0.07
RANGE_PRIOR_DEVIATIONS = (0.4, 1.0)
SILL_FRACTION_PRIOR = (4, 6)  # parameters of a beta distribution


def compute_semivariances(
    distances: np.ndarray, ranges: np.ndarray, axis: int | None = None
) -> np.ndarray:
    """Average the exponential semivariance of `distances` over `axis`, for a sill of 1.

    The result has a last axis with one value for each of `ranges`.
    """
    distances = distances.astype(np.float32)
    mean_correlations = [
        np.exp(distances / np.float32(-variogram_range)).mean(axis, np.float64)
        for variogram_range in ranges
    ]
    return 1 - np.stack(mean_correlations, axis=-1)


def _compute_reml(correlations: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute a variogram's restricted likelihood (REML) for each ratio of partial sill to sill.

    `errors` (plot, field) have an unknown constant mean, and the ratios are SILL_FRACTIONS. Returns
    the log likelihood (ratio,) and the best total sill (ratio, field). One eigendecomposition of
    the spatial `correlations` (plot, plot) serves every ratio.
    """
    degrees_of_freedom = len(errors) - 1
    is_varying = np.ptp(errors, axis=0) > 0
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    precision = 1 / (np.outer(SILL_FRACTIONS, eigenvalues.clip(0)) + 1 - SILL_FRACTIONS[:, None])
    rotated_ones = eigenvectors.sum(axis=0)
    rotated_errors = eigenvectors.T @ (errors - errors.mean(axis=0))
    mean_precision = precision @ rotated_ones**2
    explained_by_mean = (precision * rotated_ones @ rotated_errors) ** 2 / mean_precision[:, None]
    residual_squares = precision @ rotated_errors**2 - explained_by_mean
    total_sills = is_varying * residual_squares / degrees_of_freedom
    log_residuals = np.log(residual_squares[:, is_varying]).sum(axis=1) / max(is_varying.sum(), 1)
    log_determinants = np.log(precision).sum(axis=1) - np.log(mean_precision)
    return (log_determinants - degrees_of_freedom * log_residuals) / 2, total_sills


@dataclass(frozen=True)
class Variogram:
    """A nugget plus a mixture of exponential variograms, one for each of `ranges` (metres)."""

    ranges: np.ndarray
    sills: np.ndarray  # (range, field) partial sills
    nugget: np.ndarray  # (field,)
    knots: np.ndarray  # (knot, 2) positions in metres of the plots that were fitted
    knot_indices: np.ndarray  # (plot,) index of the nearest knot

    @classmethod
    def fit(cls, positions: np.ndarray, errors: np.ndarray, ranges: np.ndarray) -> Variogram:
        """Fit to `errors` (plot, field) at `positions` (plot, 2) in metres.

        All fields share one posterior of the range and the sill fraction, from their mean log
        likelihood.
        """
        knot_plots = np.sort(np.random.default_rng(0).permutation(len(positions))[:MAX_KNOTS])
        knots = positions[knot_plots]
        errors = errors[knot_plots]
        knot_count = len(knot_plots)
        knot_indices = KDTree(knots).query(positions)[1]
        knot_indices[knot_plots] = np.arange(knot_count)
        distances = cdist(knots, knots)

        log_posterior = np.empty((len(ranges), len(SILL_FRACTIONS)))
        total_sills = np.empty((*log_posterior.shape, errors.shape[1]))
        for index, variogram_range in enumerate(ranges):
            raise_if_cancelled()
            correlations = np.exp(-distances / variogram_range)
            log_posterior[index], total_sills[index] = _compute_reml(correlations, errors)

        prior_deviations = np.where(RELATIVE_RANGES < RANGE_PRIOR_MODE, *RANGE_PRIOR_DEVIATIONS)
        range_z_scores = np.log(RELATIVE_RANGES / RANGE_PRIOR_MODE) / prior_deviations
        log_posterior -= range_z_scores[:, None] ** 2 / 2
        alpha, beta = SILL_FRACTION_PRIOR
        log_posterior += (alpha - 1) * np.log(SILL_FRACTIONS) + (beta - 1) * np.log1p(
            -SILL_FRACTIONS
        )
        posterior = np.exp(log_posterior - log_posterior.max())
        total_sills *= (posterior / posterior.sum())[..., None]
        nugget = ((1 - SILL_FRACTIONS) @ total_sills).sum(axis=0)
        return cls(ranges, SILL_FRACTIONS @ total_sills, nugget, knots, knot_indices)

    def compute_kriging_weights(self, points: np.ndarray) -> np.ndarray:
        """Return the block kriging weights (plot,) for the mean over `points` (point, 2).

        Negative weights are set to 0. A tight cluster of plots gets about the weight of one plot.
        """
        sills = self.sills.sum(axis=1)
        plots_per_knot = np.bincount(self.knot_indices)
        if not self.nugget.any():
            return 1 / (len(plots_per_knot) * plots_per_knot[self.knot_indices])
        between_knots = (
            compute_semivariances(cdist(self.knots, self.knots)[None], self.ranges, 0) @ sills
        )
        knots_to_points = compute_semivariances(cdist(self.knots, points), self.ranges, 1) @ sills
        system = np.pad(
            between_knots - np.diag(self.nugget.sum() / plots_per_knot), (0, 1), constant_values=1
        )
        system[-1, -1] = 0
        weights = np.linalg.solve(system, np.append(knots_to_points, 1))[:-1].clip(0)
        return (weights / weights.sum() / plots_per_knot)[self.knot_indices]

    def compute_semivariance_to_plots(self, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the weighted mean semivariance from each point to the plots, as (point, range)."""
        distances = cdist(points, self.knots)
        return np.bincount(self.knot_indices, weights) @ compute_semivariances(
            distances[None], self.ranges, 0
        )

    def compute_extension_variance(
        self,
        zone_to_plots: np.ndarray,
        within_zone: np.ndarray,
        cell_counts: np.ndarray,
        weights: np.ndarray,
    ) -> np.ndarray:
        """Return the variance (zone, field) of a zone's mean error minus the plots' weighted mean.

        `zone_to_plots` and `within_zone` (zone, range) are each zone's mean semivariances to the
        plots and between its own cells.
        """
        between_plots = np.bincount(
            self.knot_indices, weights
        ) @ self.compute_semivariance_to_plots(self.knots, weights)
        spatial_variance = (2 * zone_to_plots - within_zone - between_plots).clip(0) @ self.sills
        return spatial_variance + np.outer(weights @ weights + 1 / cell_counts, self.nugget)
