"""Overlapping blocks along one raster axis, with their blending weights (Schuh et al.)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class AxisBlocks(NamedTuple):
    """The blocks that cover a range of cells. A cell lies in at most two blocks."""

    starts: np.ndarray  # (block,): index of the first cell of each block
    ends: np.ndarray  # (block,): index after the last cell of each block
    indices: np.ndarray  # (cell, 2): the two blocks of each cell, as indices into `starts`
    weights: np.ndarray  # (cell, 2): the blending weights of those two blocks

    @classmethod
    def from_single_block(cls, cell_count: int) -> AxisBlocks:
        """Return one block that covers all `cell_count` cells with weight 1."""
        weights = np.tile([1.0, 0.0], (cell_count, 1))
        starts, ends = np.array([[0], [cell_count]], np.int64)
        return cls(starts, ends, np.zeros((cell_count, 2), np.int64), weights)

    @classmethod
    def from_axis(
        cls, cells: range, axis_length: int, block_size: int, overlap: int, radius: int
    ) -> AxisBlocks:
        """Split a raster axis into overlapping blocks, and return those that cover `cells`.

        Blocks of `block_size` cells start at index 0, and the last is clipped to `axis_length`.
        Within the `overlap` of two blocks, a block's blending weight rises linearly with the
        distance from its edge. The weight is 0 where a moving window of `radius` cells would cross
        that edge.
        """
        stride = block_size - overlap
        last_block = max(-(-(axis_length - block_size) // stride), 0)
        cell_indices = np.array(cells, np.int64)[:, None]
        block_indices = np.minimum(cell_indices // stride, last_block) - [0, 1]
        # The first and last blocks have no neighbour at the raster's border, so their distance to
        # that edge is set to `block_size`, which gives them full weight there.
        start_distance = np.where(
            block_indices == 0, block_size, cell_indices - block_indices * stride
        )
        end_distance = np.where(
            block_indices == last_block,
            block_size,
            block_indices * stride + block_size - 1 - cell_indices,
        )
        ramp = (np.minimum(start_distance, end_distance) - radius + 1) / (overlap - 2 * radius + 1)
        weights = np.where(block_indices < 0, 0, np.clip(ramp, 0, 1))
        used_blocks = np.arange(
            block_indices[weights > 0].min(), block_indices.max() + 1, dtype=np.int64
        )
        starts = used_blocks * stride
        return cls(
            starts,
            np.minimum(starts + block_size, axis_length),
            np.maximum(block_indices - used_blocks[0], 0),
            weights,
        )
