"""Gaussian process regression, with covariance parameters at their maximum a posteriori.

The covariance is the sum of a constant, a linear term for each group of features, a smooth term
(Matern 3/2) with a length scale for each of some groups, a spatial term (exponential), and noise.
Several fields share these parameters, and so share every matrix but their right-hand sides.
The parameters have log-normal priors. (1 - t / 64)^64 replaces exp(-t): it is still a valid
covariance, and is much faster to compute.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve, lapack, solve_triangular
from scipy.spatial.distance import cdist

from ...feedback import raise_if_cancelled
from ...jit import compile_kernel

MAX_TUNING_SAMPLES = 300
# With more samples than this, the process is approximated with knots (inducing points).
MAX_EXACT_SAMPLES = 700
SMOOTH_KNOT_COUNT = 256
SPATIAL_KNOT_COUNT = 400
SAMPLES_PER_BATCH = 2048
MAX_NEWTON_STEPS = 8
# Optimization stops when the expected decrease of the negative log posterior, per field, is below
# this.
CONVERGENCE_TOLERANCE = 0.05
# With more fields than this, the information matrix is estimated from this many random linear
# combinations of the fields.
MAX_INFORMATION_FIELDS = 8
PRIOR_LOG_DEVIATION = 0.8  # the prior standard deviation of the logarithm of each parameter
MIN_NOISE_VARIANCE = 1e-4


class ProcessInputs(NamedTuple):
    """The inputs of each covariance term. Each array has shape (sample, feature)."""

    linear: Sequence[np.ndarray]
    smooth: Sequence[np.ndarray]
    coordinates: np.ndarray

    def select_first_samples(self, count: int) -> ProcessInputs:
        return ProcessInputs(
            [group[:count] for group in self.linear],
            [group[:count] for group in self.smooth],
            self.coordinates[:count],
        )


class CovarianceParameters(NamedTuple):
    """The parameters of the covariance. Variances are fractions of the variance of the field."""

    noise_variance: float
    spatial_variance: float
    spatial_range: float  # in cells
    smooth_variance: float = 1  # has no effect without `length_scales`
    linear_variances: np.ndarray = np.zeros(0)  # one variance for each group of features
    length_scales: np.ndarray = np.zeros(0)  # one for each feature group of the smooth term

    def to_logs(self) -> np.ndarray:
        """Return the natural logarithms of all parameters, as one flat vector for the optimizer."""
        return np.log([*self[:4], *self.linear_variances, *self.length_scales])

    def replace_logs(self, logs: np.ndarray) -> CovarianceParameters:
        """Return the parameters that the `to_logs` vector `logs` encodes, shaped like `self`."""
        noise, spatial, spatial_range, smooth, *by_group = np.exp(logs)
        linear, length_scales = np.split(np.array(by_group), [len(self.linear_variances)])
        return CovarianceParameters(noise, spatial, spatial_range, smooth, linear, length_scales)


class PosteriorMean(NamedTuple):
    """The coefficients of the posterior mean. The kernel weights belong to the first samples."""

    intercepts: np.ndarray  # (field,)
    slopes: Sequence[np.ndarray]  # one (input, field) array for each group of features
    smooth_weights: np.ndarray  # (sample, field)
    spatial_weights: np.ndarray  # (sample, field)
    # Observed minus leave-one-out prediction, for the first MAX_EXACT_SAMPLES samples only.
    leave_one_out_residuals: np.ndarray


@compile_kernel
def _compute_correlation(
    scaled_distances: np.ndarray, is_smooth: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the exponential or, if `is_smooth`, Matern correlation of points at these distances.

    A scaled distance t is a distance divided by the range. The second result, (1 - t / 64)^63, is a
    factor of the correlation's derivative with respect to the range.
    """
    correlation, power_63 = np.empty(scaled_distances.shape), np.empty(scaled_distances.shape)
    for row in range(len(scaled_distances)):
        for column in range(scaled_distances.shape[1]):
            t = scaled_distances[row, column]
            base = product = square = 1 - t / 64 if t < 24 else 0.0
            for _ in range(5):
                square *= square
                product *= square
            correlation[row, column] = product * base * (1 + is_smooth * t)
            power_63[row, column] = product
    return correlation, power_63


def optimize_covariance(
    inputs: ProcessInputs,
    y: np.ndarray,
    prior: CovarianceParameters,
    max_steps: int = MAX_NEWTON_STEPS,
) -> CovarianceParameters:
    """Maximize the posterior on the first MAX_TUNING_SAMPLES samples, by damped Newton steps.

    `y` is (sample, field). The fields are taken as independent draws from one process.
    """
    likelihood = _MarginalLikelihood(
        inputs.select_first_samples(MAX_TUNING_SAMPLES), y[:MAX_TUNING_SAMPLES]
    )
    prior_logs = prior.to_logs()
    prior_precision = np.full(len(prior_logs), PRIOR_LOG_DEVIATION**-2)
    best_logs = prior_logs
    best_cost = np.inf
    step = np.zeros_like(prior_logs)
    for _ in range(max_steps):
        raise_if_cancelled()
        logs = best_logs + step
        cost, gradient, information = likelihood.evaluate(prior.replace_logs(logs))
        cost += prior_precision @ (logs - prior_logs) ** 2 / 2
        if not cost < best_cost:  # also true if the cost is NaN
            step /= 3
            continue
        best_logs = logs
        best_cost = cost
        gradient += prior_precision * (logs - prior_logs)
        step = np.linalg.solve(information + np.diag(prior_precision), -gradient)
        if -gradient @ step < CONVERGENCE_TOLERANCE * y.shape[1]:
            break
        step /= max(abs(step).max() / 2, 1)
    return prior.replace_logs(best_logs)


class _MarginalLikelihood:
    """The likelihood of covariance parameters, for the values `y` (sample, field) at `inputs`."""

    def __init__(self, inputs: ProcessInputs, y: np.ndarray) -> None:
        self.y = y
        self.field_combinations = np.eye(y.shape[1])
        if y.shape[1] > MAX_INFORMATION_FIELDS:
            signs = np.random.default_rng(0).choice([-1, 1], (y.shape[1], MAX_INFORMATION_FIELDS))
            self.field_combinations = signs / np.sqrt(MAX_INFORMATION_FIELDS)
        self.spatial_distances = cdist(inputs.coordinates, inputs.coordinates)
        shape = -1, len(y), len(y)
        self.gram_matrices = np.reshape([group @ group.T for group in inputs.linear], shape)
        self.squared_distances = np.reshape(
            [cdist(group, group, "sqeuclidean") for group in inputs.smooth], shape
        )

    def evaluate(self, parameters: CovarianceParameters) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the negative log likelihood and its derivatives.

        The derivatives are the gradient and the average information matrix, with respect to the
        logarithms of `parameters`.
        """
        y = self.y
        diagonal = np.diag_indices(len(y))
        scaled_distances = self.spatial_distances / parameters.spatial_range
        spatial, range_derivative = _compute_correlation(scaled_distances, False)
        range_derivative *= scaled_distances
        linear = np.tensordot(parameters.linear_variances, self.gram_matrices, 1)
        covariance = linear + parameters.spatial_variance * spatial + 1
        smooth = length_derivative = np.zeros((len(y), len(y)))
        if len(self.squared_distances):
            scaled_distances = np.sqrt(
                np.tensordot(parameters.length_scales**-2.0, self.squared_distances, 1)
            )
            smooth, length_derivative = _compute_correlation(scaled_distances, True)
            covariance += parameters.smooth_variance * smooth
        covariance[diagonal] += parameters.noise_variance + MIN_NOISE_VARIANCE
        inverse, log_determinant = _invert_covariance(covariance)
        weights = inverse @ y
        field_count = y.shape[1]
        covariance_gradient = field_count * inverse - weights @ weights.T

        # The derivative of the covariance by each parameter is a factor times a matrix. The matrix
        # of the noise is the identity, and is not listed.
        matrices = [
            spatial,
            range_derivative,
            smooth,
            *self.gram_matrices,
            *(self.squared_distances * length_derivative),
        ]
        factors = np.array(
            [
                parameters.noise_variance,
                parameters.spatial_variance,
                parameters.spatial_variance,
                parameters.smooth_variance,
                *parameters.linear_variances,
                *(parameters.smooth_variance * 65 / 64 / parameters.length_scales**2),
            ]
        )
        traces = [np.trace(covariance_gradient)]
        traces += [np.vdot(matrix, covariance_gradient) for matrix in matrices]
        combined = (weights @ self.field_combinations).T
        products = np.array([combined, *(combined @ matrix for matrix in matrices)])
        products *= factors[:, None, None]
        solved_products = products.reshape(-1, len(y)) @ inverse
        return (
            (np.vdot(y, weights) + field_count * log_determinant) / 2,
            factors * traces / 2,
            solved_products.reshape(len(factors), -1) @ products.reshape(len(factors), -1).T / 2,
        )


def _invert_covariance(covariance: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the inverse and the log determinant of `covariance`, which is overwritten."""
    cholesky = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)[0]
    log_determinant = 2 * np.log(cholesky.diagonal()).sum()
    triangle = lapack.dpotri(cholesky, lower=True, overwrite_c=True)[0]
    inverse = triangle.T + triangle
    np.fill_diagonal(inverse, triangle.diagonal())
    return inverse, log_determinant


class _KernelTerm(NamedTuple):
    """The spatial or the smooth term of the covariance."""

    points: np.ndarray  # (sample, feature), divided by the range or the length scales
    is_smooth: bool
    variance: float
    knot_count: int

    def compute_covariance(self, rows: slice, columns: slice) -> np.ndarray:
        """Return this term's covariance matrix between the samples `rows` and `columns`."""
        distances = _compute_distances(self.points[rows], self.points[columns])
        return self.variance * _compute_correlation(distances, self.is_smooth)[0]


def solve_posterior_mean(
    inputs: ProcessInputs, y: np.ndarray, parameters: CovarianceParameters
) -> PosteriorMean:
    """Fit `y` (sample, field). The samples must be in random order, as the first may be knots."""
    groups = [np.ones((len(y), 1)), *inputs.linear]
    group_sizes = [group.shape[1] for group in groups]
    prior_deviations = np.repeat(np.sqrt([1, *parameters.linear_variances]), group_sizes)
    design = np.hstack(groups) * prior_deviations
    coordinates = inputs.coordinates / parameters.spatial_range
    terms = [_KernelTerm(coordinates, False, parameters.spatial_variance, SPATIAL_KNOT_COUNT)]
    if inputs.smooth:
        pairs = zip(inputs.smooth, parameters.length_scales, strict=True)
        points = np.hstack([group / length_scale for group, length_scale in pairs])
        terms.append(_KernelTerm(points, True, parameters.smooth_variance, SMOOTH_KNOT_COUNT))

    noise_variance = parameters.noise_variance + MIN_NOISE_VARIANCE
    solve = _solve_exactly if len(y) <= MAX_EXACT_SAMPLES else _solve_with_knots
    (coefficients, *kernel_weights), residuals = solve(design, terms, y, noise_variance)
    coefficients = coefficients * prior_deviations[:, None]
    intercepts, *slopes = np.split(coefficients, np.cumsum(group_sizes)[:-1])
    spatial_weights = parameters.spatial_variance * kernel_weights[0]
    smooth_weights = parameters.smooth_variance * kernel_weights[1] if inputs.smooth else y[:0]
    return PosteriorMean(intercepts[0], slopes, smooth_weights, spatial_weights, residuals)


def _solve_exactly(
    design: np.ndarray, terms: Sequence[_KernelTerm], y: np.ndarray, noise_variance: float
) -> tuple[list[np.ndarray], np.ndarray]:
    """Solve the Gaussian process for `y` by a Cholesky factorization of the full covariance.

    Returns the coefficients of `design` followed by the sample weights of each of `terms`, and the
    leave-one-out residuals.
    """
    covariance = design @ design.T + noise_variance * np.eye(len(y))
    for term in terms:
        covariance += term.compute_covariance(slice(None), slice(None))
    inverse, _ = _invert_covariance(covariance)
    weights = inverse @ y
    return [design.T @ weights, *(weights for _ in terms)], weights / inverse.diagonal()[:, None]


def _solve_with_knots(
    design: np.ndarray, terms: Sequence[_KernelTerm], y: np.ndarray, noise_variance: float
) -> tuple[list[np.ndarray], np.ndarray]:
    """Approximate `_solve_exactly` by the Nystrom method, with the first samples as knots."""

    def compute_knot_covariances(rows: slice) -> list[np.ndarray]:
        return [term.compute_covariance(rows, slice(term.knot_count)) for term in terms]

    sizes = [design.shape[1], *(term.knot_count for term in terms)]
    normal_matrix = np.zeros((sum(sizes), sum(sizes)))
    right_side = np.zeros((sum(sizes), y.shape[1]))
    for start in reversed(range(0, len(y), SAMPLES_PER_BATCH)):
        raise_if_cancelled()
        rows = slice(start, start + SAMPLES_PER_BATCH)
        basis = np.hstack([design[rows], *compute_knot_covariances(rows)])
        normal_matrix += basis.T @ basis
        right_side += basis.T @ y[rows]
    between_knots = [
        matrix[: matrix.shape[1]] for matrix in compute_knot_covariances(slice(SPATIAL_KNOT_COUNT))
    ]
    normal_matrix += noise_variance * block_diag(np.eye(sizes[0]), *between_knots)
    # Inflate the diagonal slightly, so that the matrix stays positive definite despite rounding.
    normal_matrix[np.diag_indices(len(right_side))] *= 1 + 1e-9
    cholesky = cho_factor(normal_matrix, check_finite=False)
    solution = cho_solve(cholesky, right_side, check_finite=False)
    # `basis` is from the last batch of the loop above, which holds the first samples.
    basis = basis[:MAX_EXACT_SAMPLES]
    whitened = solve_triangular(cholesky[0], basis.T, trans="T", check_finite=False)
    leverages = np.minimum((whitened**2).sum(axis=0), 1 - 1e-9)
    residuals = (y[: len(basis)] - basis @ solution) / (1 - leverages[:, None])
    return np.split(solution, np.cumsum(sizes)[:-1]), residuals


def _compute_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the Euclidean distance matrix between the rows of `first` and of `second`."""
    if first.shape[1] <= 2:
        return cdist(first, second)
    squared = (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T
    return np.sqrt(np.abs(squared, out=squared), out=squared)
