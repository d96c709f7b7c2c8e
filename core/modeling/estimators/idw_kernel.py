"""The compiled kernels of inverse distance weighting."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...jit import compile_inline, compile_inline_fma, compile_kernel
from ...statistics.distances import (
    CELLS_PER_BLOCK,
    INFINITE_DISTANCE,
    UNROLL_FACTOR,
    compute_four_distances,
    pad_points,
)
from ...statistics.standardization import Standardizer

MAX_WEIGHT = 1e200  # the weight of a point at distance 0


class PointGroups(NamedTuple):
    """Samples grouped by cluster, with each group padded to a multiple of UNROLL_FACTOR."""

    points: np.ndarray
    terms: np.ndarray  # (point, 1 + field): the sample weight, and that weight times each value
    sample_indices: np.ndarray  # each point's index in the training samples; -1 for padding
    spans: np.ndarray  # (label, 2): the start and end of the points for each cluster label

    @classmethod
    def from_labels(
        cls,
        points: np.ndarray,
        sample_weights: np.ndarray,
        values: np.ndarray,
        labels: np.ndarray,
        cluster_count: int,
    ) -> PointGroups:
        """Group `points` by `labels`, omitting those with label -1.

        The extra label `cluster_count` selects all points, and so does a cluster without points.
        """
        groups = [
            *(np.flatnonzero(labels == label) for label in range(cluster_count)),
            np.flatnonzero(labels >= 0),
        ]
        sizes = np.array([len(group) + -len(group) % UNROLL_FACTOR for group in groups])
        ends = sizes.cumsum()
        sample_indices = np.full(ends[-1], -1)
        for group, start in zip(groups, ends - sizes, strict=True):
            sample_indices[start : start + len(group)] = group
        padded_points = pad_points(points[sample_indices])
        terms = np.column_stack([sample_weights, values * sample_weights[:, None]])[sample_indices]
        padded_points[sample_indices < 0] = INFINITE_DISTANCE
        terms[sample_indices < 0] = 0
        spans = np.column_stack([ends - sizes, ends])
        spans[sizes == 0] = spans[-1]
        return cls(padded_points, terms, sample_indices, spans)


@compile_kernel
def compute_weighted_means(
    cells: np.ndarray,
    labels: np.ndarray,
    scaling: Standardizer,
    point_groups: PointGroups,
    powers: np.ndarray,
    folds: tuple[np.ndarray, np.ndarray],
    field_indices: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the weighted mean of the points in each cell's cluster to `out` (power, field, cell).

    Only `field_indices` are written, and cells with label -1 are skipped. A point's weight is its
    sample weight / distance^power. `folds` has the folds of the cells and of the points, or two
    empty arrays. A cell ignores the points in its fold, and gets NaN if no point remains.
    """
    points, terms, _, spans = point_groups
    block = np.zeros(points.shape[1] * CELLS_PER_BLOCK, np.float32)
    squared_distances = np.empty(UNROLL_FACTOR * CELLS_PER_BLOCK, np.float32)
    weights = np.empty(UNROLL_FACTOR * CELLS_PER_BLOCK)
    sums = np.empty((len(powers), terms.shape[1], CELLS_PER_BLOCK))
    batches, sizes = _batch_cells_by_label(labels, len(spans))
    for batch in range(len(sizes)):
        cell_indices = batches[batch, : sizes[batch]]
        _load_cells(cells, cell_indices, scaling, block)
        sums[:] = 0
        start, end = spans[labels[cell_indices[0]]]
        for first_point in range(start, end, UNROLL_FACTOR):
            compute_four_distances(block, points, first_point, squared_distances)
            if len(folds[0]):
                _exclude_same_fold(
                    cell_indices, folds[0], folds[1][first_point:], squared_distances
                )
            _add_weighted_terms(squared_distances, powers, terms, first_point, weights, sums)
        for power_index in range(len(powers)):
            _store_means(sums[power_index], cell_indices, field_indices, out[power_index])


@compile_kernel
def _batch_cells_by_label(labels: np.ndarray, label_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices (batch, cell) of cells with equal labels, and the size of each batch.

    The batches follow the order of the cells.
    """
    members = np.empty((len(labels) // CELLS_PER_BLOCK + label_count) * CELLS_PER_BLOCK, np.int64)
    next_slots = np.zeros(label_count, np.uint64)
    batch_count = 0
    for cell in range(len(labels)):
        if labels[cell] >= 0:
            label = np.uint32(labels[cell])
            slot = next_slots[label]
            if slot % np.uint64(CELLS_PER_BLOCK) == 0:
                slot = np.uint64(batch_count * CELLS_PER_BLOCK)
                batch_count += 1
            members[slot] = cell
            next_slots[label] = slot + np.uint64(1)
    sizes = np.full(batch_count, CELLS_PER_BLOCK)
    for end in next_slots.astype(np.int64):
        if end % CELLS_PER_BLOCK:
            sizes[end // CELLS_PER_BLOCK] = end % CELLS_PER_BLOCK
    return members.reshape(-1, CELLS_PER_BLOCK), sizes


@compile_inline
def _exclude_same_fold(
    cell_indices: np.ndarray,
    cell_folds: np.ndarray,
    point_folds: np.ndarray,
    squared_distances: np.ndarray,
) -> None:
    """Set `squared_distances` to INFINITE_DISTANCE where a cell and a point share a fold."""
    for point in range(UNROLL_FACTOR):
        for cell in range(cell_indices.size):
            if cell_folds[cell_indices[cell]] == point_folds[point]:
                squared_distances[point * CELLS_PER_BLOCK + cell] = INFINITE_DISTANCE


@compile_inline
def _store_means(
    sums: np.ndarray, cell_indices: np.ndarray, field_indices: np.ndarray, out: np.ndarray
) -> None:
    """Write the weighted means, `sums[1:]` over the weights `sums[0]`, to `out` (field, cell)."""
    for field in range(len(field_indices)):
        means, row = sums[field + 1], out[field_indices[field]]
        for cell in range(CELLS_PER_BLOCK):
            means[cell] /= sums[0, cell]
        for cell in range(cell_indices.size):
            row[np.uint64(cell_indices[cell])] = means[cell]


@compile_inline
def _load_cells(
    cells: np.ndarray, cell_indices: np.ndarray, scaling: Standardizer, block: np.ndarray
) -> None:
    """Copy the standardized values of the cells at `cell_indices` to the flat buffer `block`."""
    for band in range(len(cells)):
        values, row = cells[band], block[band * CELLS_PER_BLOCK :]
        offset, factor = scaling.offset[band], scaling.factor[band]
        for cell in range(cell_indices.size):
            row[cell] = (values[np.uint64(cell_indices[cell])] - offset) * factor


@compile_inline_fma
def _add_weighted_terms(
    squared_distances: np.ndarray,
    powers: np.ndarray,
    terms: np.ndarray,
    first_point: int,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the `terms` of four points from `first_point`, weighted by 1 / distance^power, to `sums`.

    `sums` has shape (power, term, cell). `weights` is scratch space.
    """
    for power_index in range(len(powers)):
        _compute_inverse_distance_weights(squared_distances, powers[power_index], weights)
        for term in range(sums.shape[1]):
            term_0, term_1 = terms[first_point, term], terms[first_point + 1, term]
            term_2, term_3 = terms[first_point + 2, term], terms[first_point + 3, term]
            row = sums[power_index, term]
            for cell in range(CELLS_PER_BLOCK):
                partial_sum = (
                    row[cell] + term_0 * weights[cell] + term_1 * weights[CELLS_PER_BLOCK + cell]
                )
                row[cell] = (
                    partial_sum
                    + term_2 * weights[2 * CELLS_PER_BLOCK + cell]
                    + term_3 * weights[3 * CELLS_PER_BLOCK + cell]
                )


@compile_inline
def _compute_inverse_distance_weights(
    squared_distances: np.ndarray, power: float, weights: np.ndarray
) -> None:
    """Set `weights` to 1 / distance^power. An integer power is computed from its bits.

    A loop that does not apply to `power` has the length 0.
    """
    integer_power = int(power)
    for index in range(weights.size if power != integer_power else 0):
        weights[index] = min(np.float64(squared_distances[index]) ** (-power / 2), MAX_WEIGHT)
    for index in range(weights.size if power == integer_power else 0):
        inverse_square = np.float64(np.float32(1) / squared_distances[index])
        inverse_fourth = inverse_square * inverse_square
        weight = (inverse_square if integer_power & 2 else 1.0) * (
            inverse_fourth if integer_power & 4 else 1.0
        )
        weight *= inverse_fourth * inverse_fourth if integer_power & 8 else 1.0
        weights[index] = weight if weight < MAX_WEIGHT else MAX_WEIGHT
    for index in range(weights.size if power == integer_power and integer_power & 1 else 0):
        weight = weights[index] * (np.float32(1) / np.sqrt(squared_distances[index]))
        weights[index] = weight if weight < MAX_WEIGHT else MAX_WEIGHT
