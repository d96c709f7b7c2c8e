"""The assignment step of k-means: find each cell's nearest centre, and sum cells by centre.

A cell's margin is its distance to the second-nearest centre minus that to the nearest.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...jit import compile_inline, compile_inline_reassociated, compile_kernel
from ...statistics.distances import (
    CELLS_PER_BLOCK,
    UNROLL_FACTOR,
    load_block,
    pad_points,
    rank_points,
)
from ...statistics.standardization import Standardizer


class BoundaryCells(NamedTuple):
    """Cells near a cluster boundary, which may change cluster when the centres move.

    `labels` (n,) is the index of each cell's nearest centre. `margins` (n,) is its distance to the
    second-nearest centre minus that to the nearest.
    """

    cells: np.ndarray  # (n, band), standardised
    labels: np.ndarray
    margins: np.ndarray


def assign_cells(
    cells: np.ndarray,
    scaling: Standardizer,
    centres: np.ndarray,
    max_margin: float,
    span: slice = slice(None),
) -> tuple[np.ndarray, BoundaryCells]:
    """Assign the columns `span` of `cells` (band, n) to their nearest k-means `centres`.

    Returns each cluster's sums (centre, band + 1) of the standardised values, with the cell count
    in the last column. Also returns the cells near a cluster boundary: those whose second-nearest
    centre is less than `max_margin` farther than their nearest.
    """
    first, stop, _ = span.indices(cells.shape[1])
    sums = np.zeros((len(centres), len(cells) + 1))
    capacity = stop - first if max_margin else 0
    boundary = BoundaryCells(
        np.empty((capacity, len(cells)), np.float32),
        np.empty(capacity, np.int32),
        np.empty(capacity, np.float32),
    )
    cells = np.ascontiguousarray(cells)
    boundary_count = _assign_cells_kernel(
        cells, first, stop, scaling, pad_points(centres), np.float32(max_margin), sums, boundary
    )
    return sums, BoundaryCells(*(values[:boundary_count].copy() for values in boundary))


def reassign_boundary_cells(
    centres: np.ndarray, drift: float, boundary: BoundaryCells
) -> tuple[np.ndarray, int]:
    """Reassign the cells near a cluster boundary to the moved k-means `centres`, in place.

    `drift` bounds how much the move reduced any cell's distance gap between its two nearest
    centres. Returns the change in each cluster's band sums and cell count (centre, band + 1), and
    the number of cells that changed cluster.
    """
    sum_changes = np.zeros((len(centres), centres.shape[1] + 1))
    return sum_changes, _reassign_boundary_kernel(
        pad_points(centres), np.float32(drift), boundary, sum_changes
    )


@compile_kernel
def _assign_cells_kernel(
    cells: np.ndarray,
    first: int,
    stop: int,
    scaling: Standardizer,
    centres: np.ndarray,
    max_margin: float,
    sums: np.ndarray,
    boundary: BoundaryCells,
) -> int:
    """Add the cells `first` to `stop` to the `sums` (centre, band + 1) of their nearest centre.

    Cells whose two nearest centres differ in distance by less than `max_margin` are copied to
    `boundary`. Returns how many were copied.
    """
    block = np.zeros(centres.shape[1] * CELLS_PER_BLOCK, np.float32)
    squared_distances = np.empty(UNROLL_FACTOR * CELLS_PER_BLOCK, np.float32)
    margins = np.empty((2, CELLS_PER_BLOCK), np.float32)
    labels = np.empty(CELLS_PER_BLOCK, np.int32)
    selected_indices = np.empty(CELLS_PER_BLOCK, np.uint32)
    counts = np.zeros(len(sums) + 1, np.int32)
    boundary_count = 0
    for start in range(first, stop, CELLS_PER_BLOCK):
        block_size = min(CELLS_PER_BLOCK, stop - start)
        load_block(cells, start, scaling, block)
        _rank_with_margins(block, centres, squared_distances, labels, margins)
        _add_block_to_sums(block, labels[:block_size], counts, sums)
        if max_margin:
            boundary_count = _collect_boundary_cells(
                block,
                labels,
                margins[0, :block_size],
                max_margin,
                selected_indices,
                boundary,
                boundary_count,
            )
    return boundary_count


@compile_inline
def _rank_with_margins(
    block: np.ndarray,
    centres: np.ndarray,
    squared_distances: np.ndarray,
    labels: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the index of the nearest centre of each cell in `block` to `labels`.

    `out[0]` receives the distance to the second-nearest centre minus that to the nearest.
    """
    nearest, second_nearest = out[0], out[1]
    rank_points(block, centres, squared_distances, labels, nearest, second_nearest)
    for block_index in range(CELLS_PER_BLOCK):
        nearest[block_index] = np.sqrt(second_nearest[block_index]) - np.sqrt(nearest[block_index])


@compile_inline
def _collect_boundary_cells(
    block: np.ndarray,
    labels: np.ndarray,
    margins: np.ndarray,
    max_margin: float,
    selected_indices: np.ndarray,
    boundary: BoundaryCells,
    boundary_count: int,
) -> int:
    """Append the cells of `block` that are near a cluster boundary to `boundary`.

    These have `margins` (the distance gap between the two nearest centres) below `max_margin`.
    Returns the new number of cells in `boundary`, which was `boundary_count`.
    """
    count = 0
    for block_index in range(margins.size):
        selected_indices[np.uint64(count)] = block_index
        count += margins[block_index] < max_margin
    for rank in range(count):
        block_index = selected_indices[rank]
        output_index = np.uint64(boundary_count + rank)
        boundary.labels[output_index], boundary.margins[output_index] = (
            labels[block_index],
            margins[block_index],
        )
        for band in range(boundary.cells.shape[1]):
            boundary.cells[output_index, band] = block[
                np.uint64(band * CELLS_PER_BLOCK + block_index)
            ]
    return boundary_count + count


@compile_kernel
def _reassign_boundary_kernel(
    centres: np.ndarray, drift: float, boundary: BoundaryCells, sum_changes: np.ndarray
) -> int:
    """Find the nearest centre again for each cell of `boundary` that may have changed cluster.

    These are the cells whose distance gap between their two nearest centres is below `drift`.
    Updates `boundary` and `sum_changes` in place, and returns how many cells changed cluster.
    """
    block = np.zeros(centres.shape[1] * CELLS_PER_BLOCK, np.float32)
    squared_distances = np.empty(UNROLL_FACTOR * CELLS_PER_BLOCK, np.float32)
    margins = np.empty((2, CELLS_PER_BLOCK), np.float32)
    labels = np.empty(CELLS_PER_BLOCK, np.int32)
    stale_indices = np.empty(CELLS_PER_BLOCK, np.uint32)
    cursor = changed_count = 0
    while cursor < len(boundary.margins):
        cursor, count = _load_stale_cells(boundary, cursor, drift, stale_indices, block)
        _rank_with_margins(block, centres, squared_distances, labels, margins)
        changed_count += _relabel_cells(
            stale_indices[:count], labels, margins[0], boundary, sum_changes
        )
    return changed_count


@compile_inline
def _load_stale_cells(
    boundary: BoundaryCells, cursor: int, drift: float, stale_indices: np.ndarray, block: np.ndarray
) -> tuple[int, int]:
    """Copy the next cells of `boundary` whose nearest centre may have changed into `block`.

    From index `cursor` until `block` is full, it subtracts `drift` from each cell's distance gap
    between its two nearest centres, and selects the cell if the gap turns negative. Their indices
    go to `stale_indices`. Returns the next cursor and the number of cells copied.
    """
    cells, _, margins = boundary
    count = 0
    while count < CELLS_PER_BLOCK and cursor < len(margins):
        remaining_margin = margins[np.uint64(cursor)] - drift
        margins[np.uint64(cursor)] = remaining_margin
        stale_indices[np.uint64(count)] = cursor
        cursor += 1
        count += remaining_margin < 0
    for band in range(cells.shape[1]):
        band_values = block[band * CELLS_PER_BLOCK :]
        for block_index in range(count):
            band_values[block_index] = cells[stale_indices[block_index], band]
    return cursor, count


@compile_inline
def _relabel_cells(
    stale_indices: np.ndarray,
    labels: np.ndarray,
    margins: np.ndarray,
    boundary: BoundaryCells,
    sum_changes: np.ndarray,
) -> int:
    """Store new cluster `labels` and `margins` for the cells `stale_indices` of `boundary`.

    A cell that changes cluster has its values moved between the rows of `sum_changes` (centre, band
    + 1). Returns the number of such cells.
    """
    changed_count = 0
    band_count = boundary.cells.shape[1]
    for block_index in range(stale_indices.size):
        cell_index = stale_indices[block_index]
        previous_label = boundary.labels[cell_index]
        boundary.labels[cell_index], boundary.margins[cell_index] = (
            labels[block_index],
            margins[block_index],
        )
        if labels[block_index] != previous_label:
            changed_count += 1
            for band in range(band_count + 1):
                value = boundary.cells[cell_index, band] if band < band_count else 1.0
                sum_changes[labels[block_index], band] += value
                sum_changes[previous_label, band] -= value
    return changed_count


@compile_inline_reassociated
def _add_block_to_sums(
    block: np.ndarray, labels: np.ndarray, counts: np.ndarray, sums: np.ndarray
) -> None:
    """Add each cell of `block` to the row of `sums` (cluster, band + 1) that `labels` gives.

    The last column counts the cells. The label -1 (nodata) is skipped. `counts` is scratch space.
    """
    # Adjacent raster cells belong to few distinct clusters. One vectorized pass over `block` for
    # each cluster that occurs is therefore faster than adding to `sums` cell by cell.
    counts[:] = 0
    for label in labels:
        counts[np.uint32(label + 1)] += 1
    for label in range(len(sums)):
        if not counts[label + 1]:
            continue
        sums[label, -1] += counts[label + 1]
        for band in range(sums.shape[1] - 1):
            band_values, total = block[band * CELLS_PER_BLOCK :], np.float32(0)
            for block_index in range(labels.size):
                value = band_values[block_index]
                total += value if labels[block_index] == np.int32(label) else np.float32(0)
            sums[label, band] += total
