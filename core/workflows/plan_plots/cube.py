"""The local cube method (Grafström and Tillé 2013): a spatially balanced probability sample.

Each step shifts inclusion probability among a random point and its nearest neighbours, until one
of them has probability 0 or 1. A step preserves the Horvitz-Thompson totals of the balancing
variables, and its expected change is zero, so each point keeps its initial inclusion probability.
Without balancing variables, this is the local pivotal method.
"""

from __future__ import annotations

import numpy as np

from ...feedback import raise_if_cancelled
from ...jit import compile_inline, compile_kernel

PROBABILITY_TOLERANCE = 1e-9  # within this of 0 or 1, a point counts as rejected or selected
STEPS_PER_BATCH = 2000  # cancellation is checked between batches


def sample_local_cube(
    points: np.ndarray,
    balancing_variables: np.ndarray,
    probabilities: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw a spatially balanced probability sample of `points` (variable, n); return its indices.

    This is the local cube method (Grafström and Tillé 2013). The inclusion `probabilities` (n,)
    must sum to an integer. When too few points are undecided to balance all `balancing_variables`
    (variable, n), those are dropped from the last to the first.
    """
    order = np.argsort(probabilities >= 1 - PROBABILITY_TOLERANCE, kind="stable").astype(np.int64)
    points = np.ascontiguousarray(points[:, order], np.float32)
    constraints = np.ascontiguousarray(
        np.vstack([probabilities, balancing_variables]) / probabilities
    )
    undecided_count = int((probabilities < 1 - PROBABILITY_TOLERANCE).sum())
    probabilities = probabilities.astype(float)
    while undecided_count > 1:
        raise_if_cancelled()
        draws = rng.random((min(STEPS_PER_BATCH, undecided_count), 2))
        undecided_count = _run_cube_steps(
            points, constraints, probabilities, order, undecided_count, draws
        )
    return np.flatnonzero(probabilities > 0.5)


def draw_nested_order(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Order `points` so that the first half, quarter and so on are spatially balanced too."""
    count = points.shape[1]
    if count < 2:
        return np.arange(count)
    first_half = sample_local_cube(points, points[:0], np.full(count, count // 2 / count), rng)
    second_half = rng.permutation(np.setdiff1d(np.arange(count), first_half))
    return np.concatenate([first_half[draw_nested_order(points[:, first_half], rng)], second_half])


@compile_kernel
def _run_cube_steps(
    points: np.ndarray,
    constraints: np.ndarray,
    probabilities: np.ndarray,
    order: np.ndarray,
    undecided_count: int,
    draws: np.ndarray,
) -> int:
    """Run one step of the local cube sampling method for each pair of uniform random `draws`.

    A step shifts inclusion `probabilities` among neighbouring points until one reaches 0 or 1. The
    first `undecided_count` entries of `points` and `order` are the points that have reached
    neither, and a decided point is overwritten by the last of them. `order` maps each position to
    its index in `probabilities` and `constraints`. Returns the new `undecided_count`.
    """
    squared_distances = np.empty(undecided_count, np.float32)
    neighbours = np.empty(len(constraints) + 1, np.int64)
    basis = np.empty((len(neighbours), len(neighbours)))
    for step_index in range(len(draws)):
        if undecided_count < 2:
            break
        size = min(len(neighbours), undecided_count)
        _find_nearest_neighbours(
            points,
            np.int64(draws[step_index, 0] * undecided_count),
            squared_distances[:undecided_count],
            neighbours[:size],
        )
        for row in range(size - 1):
            for index in range(size):
                basis[row, index] = constraints[row, order[neighbours[index]]]
        _find_null_vector(basis, size)
        direction = basis[size - 1]
        # The longest steps along and against `direction` that keep probabilities within 0 to 1.
        max_forward = max_backward = np.inf
        for index in range(size):
            probability = probabilities[order[neighbours[index]]]
            rate = abs(direction[index])
            limit_at_one = (1 - probability) / rate
            limit_at_zero = probability / rate
            max_forward = min(max_forward, limit_at_one if direction[index] > 0 else limit_at_zero)
            max_backward = min(
                max_backward, limit_at_zero if direction[index] > 0 else limit_at_one
            )
        step_length = (
            max_forward
            if draws[step_index, 1] * (max_forward + max_backward) < max_backward
            else -max_backward
        )
        for index in range(size):
            probabilities[order[neighbours[index]]] += step_length * direction[index]
        for index in range(size):
            position = neighbours[index]
            if (
                not PROBABILITY_TOLERANCE
                < probabilities[order[position]]
                < 1 - PROBABILITY_TOLERANCE
            ):
                undecided_count -= 1
                order[position] = order[undecided_count]
                for variable in range(len(points)):
                    points[variable, position] = points[variable, undecided_count]
                for later_index in range(index + 1, size):
                    neighbours[later_index] = (
                        position
                        if neighbours[later_index] == undecided_count
                        else neighbours[later_index]
                    )
    return undecided_count


@compile_inline
def _find_nearest_neighbours(
    points: np.ndarray, position: int, squared_distances: np.ndarray, neighbours: np.ndarray
) -> None:
    """Fill `neighbours` with the positions of the points nearest `position`, nearest first."""
    squared_distances[:] = 0
    for variable in range(len(points)):
        values = points[variable]
        target_value = values[position]
        for index in range(len(squared_distances)):
            squared_distances[index] += (values[index] - target_value) * (
                values[index] - target_value
            )
    max_squared_distance = np.float32(np.inf)
    for index in range(len(squared_distances)):
        if squared_distances[index] < max_squared_distance:
            rank = min(index, len(neighbours) - 1)
            while rank and squared_distances[neighbours[rank - 1]] > squared_distances[index]:
                neighbours[rank] = neighbours[rank - 1]
                rank -= 1
            neighbours[rank] = index
            max_squared_distance = (
                squared_distances[neighbours[-1]]
                if index >= len(neighbours) - 1
                else max_squared_distance
            )


@compile_inline
def _find_null_vector(basis: np.ndarray, size: int) -> None:
    """Make the last of `size` rows a unit vector that is orthogonal to the others."""
    for row in range(size - 1):
        _orthonormalize_row(basis, row, size)
    for axis in range(size):
        basis[size - 1, :size] = 0
        basis[size - 1, axis] = 1
        if (
            _orthonormalize_row(basis, size - 1, size) > 0.5 / size
        ):  # at least one axis has a squared residual norm of 1 / size or more
            break


@compile_inline
def _orthonormalize_row(basis: np.ndarray, row: int, size: int) -> float:
    """Apply one Gram-Schmidt step to `row`, and return its squared norm before normalization.

    A row that depends linearly on the earlier rows becomes 0.
    """
    squared_norm = 0.0
    for earlier_row in range(row):
        projection = 0.0
        for index in range(size):
            projection += basis[row, index] * basis[earlier_row, index]
        for index in range(size):
            basis[row, index] -= projection * basis[earlier_row, index]
    for index in range(size):
        squared_norm += basis[row, index] ** 2
    for index in range(size):
        basis[row, index] *= 1 / np.sqrt(squared_norm) if squared_norm > 1e-8 else 0.0
    return squared_norm
