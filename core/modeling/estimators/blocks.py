"""Blocks of cells, which stay in the CPU cache while all kernels of a prediction process them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...feedback import raise_if_cancelled
from ...simd import LANE_COUNT, allocate_aligned

# Kernels process cells in groups of this size, so they may also compute padding cells.
CELLS_PER_STEP = 4 * LANE_COUNT
# Cells per block. With an odd multiplier, the rows of a block map to different CPU cache sets.
BLOCK_SIZE = 33 * CELLS_PER_STEP


def allocate_block(row_count: int, cell_count: int, dtype: type = np.float32) -> np.ndarray:
    """Return zeros (row, cell) with the width of the blocks into which `cell_count` cells split."""
    width = min(cell_count + -cell_count % CELLS_PER_STEP, BLOCK_SIZE)
    return allocate_aligned((row_count, width), dtype)


def iterate_blocks(cell_count: int) -> Iterator[tuple[int, int]]:
    """Yield the start and the stop of each block, and check for cancellation in between."""
    for start in range(0, cell_count, BLOCK_SIZE):
        raise_if_cancelled()
        yield start, min(start + BLOCK_SIZE, cell_count)


def drop_invalid_cells(cells: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """Return the columns of `cells` (feature, cell) where `is_valid`, uncopied if all are."""
    return cells if is_valid.all() else cells.compress(is_valid, axis=-1)


def restore_invalid_cells(values: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """Return `values` (..., valid cell) with a column of NaN for each cell that is not valid."""
    if values.shape[-1] == len(is_valid):
        return values
    restored = np.full((*values.shape[:-1], len(is_valid)), np.nan, values.dtype)
    valid_indices = np.flatnonzero(is_valid)
    for row in np.ndindex(values.shape[:-1]):
        restored[row][valid_indices] = values[row]
    return restored
