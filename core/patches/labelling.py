"""Connected-component labelling, block by block.

Only the patches that touch a block's border are kept in memory, to be merged across blocks.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from ..errors import require
from ..raster.engine import Engine
from ..raster.geodesy import CellMetrics
from ..raster.grid import Window
from ..raster.source import Source
from ..vector.zone_means import SQUARE_METRES_PER_HECTARE
from ..vector.zones import Runs

# The columns of a patch table: the highest value; the row-major index of its cell, which also
# identifies the patch; the area in hectares; and from SUMS on, each band's area-weighted sum.
PEAK, PEAK_INDEX, AREA, SUMS = range(4)
MAX_GAP = 500  # the largest allowed value of GAP, in cells
EIGHT_CONNECTIVITY = np.ones((3, 3), bool)


def merge_rows(parts: np.ndarray, groups: np.ndarray, group_count: int) -> np.ndarray:
    """Aggregate rows of patch statistics by their index in `groups`, into `group_count` rows.

    Each result row has the group's highest value, the index of that cell, and the sums of the area
    and of the remaining columns. An empty group has area 0.
    """
    table = np.full((group_count, parts.shape[1]), np.inf)
    table[:, PEAK] = -np.inf
    np.maximum.at(table[:, PEAK], groups, parts[:, PEAK])
    is_peak = parts[:, PEAK] == table[groups, PEAK]
    np.minimum.at(table[:, PEAK_INDEX], groups[is_peak], parts[is_peak, PEAK_INDEX])
    for column in range(AREA, parts.shape[1]):
        table[:, column] = np.bincount(groups, parts[:, column], group_count)
    return table


def has_min_area(table: np.ndarray, hectares: float) -> np.ndarray:
    """Whether each row of a patch statistics table has an area of at least `hectares`."""
    return (table[:, AREA] > 0) & (table[:, AREA] >= hectares * (1 - 1e-9))


class BlockLabels(NamedTuple):
    """The patches of one block."""

    is_member: np.ndarray  # whether each cell belongs to a patch
    # Each cell's patch number, from 1. Background cells that join patches across GAP have one too.
    labels: np.ndarray
    table: np.ndarray  # each patch's peak, area and band sums, by label; row 0 is the background


@dataclass(frozen=True)
class Labelling:
    """Labels 8-connected patches of the cells whose first band is at least `threshold`."""

    source: Source
    threshold: float
    metrics: CellMetrics
    structuring_element: np.ndarray  # (n, 3) offsets for dilation: row, first column, last column
    # For each block: the patch labels on its border, and those patches' statistics over all blocks.
    border_patches: dict[Window, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @classmethod
    def from_source(cls, source: Source, threshold: float, gap: float = 0) -> Labelling:
        """Create a connected-component labeller for the cells of `source` >= `threshold`.

        Components that are closer than `gap` metres form one patch.
        """
        metrics = CellMetrics(source.grid)
        max_gap = MAX_GAP * min(metrics.height, metrics.width)
        require(gap <= max_gap, f"GAP is more than {MAX_GAP} cells. Give at most {max_gap:.4g} m.")
        return cls(source, threshold, metrics, _build_structuring_element(gap, metrics))

    def label_block(self, block: Window) -> BlockLabels:
        """Return the connected-component labels of one raster block, and each patch's statistics.

        After `merge_across_blocks`, the statistics include a patch's cells in other blocks.
        """
        halo = int(abs(self.structuring_element).max())
        padded = block.expand_by(halo)
        cells = self.source.read(padded)
        is_member = cells[0] >= cells.dtype.type(self.threshold)
        dilated = is_member
        if halo:
            inner = block.get_slices_in(padded)
            dilated = _dilate_mask(is_member, self.structuring_element, halo)
            is_member = is_member[inner[1:]]
            cells = cells[inner]
        labels, label_count = ndimage.label(dilated, EIGHT_CONNECTIVITY)
        rows, cols = np.divmod(np.flatnonzero(is_member).astype(np.int64), block.width)
        values = cells[:, rows, cols].astype(float)
        areas = self.metrics.compute_window_areas(block)[rows, cols] / SQUARE_METRES_PER_HECTARE
        flat_indices = (rows + block.row) * self.source.grid.width + cols + block.col
        cell_table = np.array([values[0], flat_indices, areas, *values * areas]).T
        table = merge_rows(cell_table, labels[rows, cols], label_count + 1)
        if block in self.border_patches:
            border_labels, complete_rows = self.border_patches[block]
            table[border_labels] = complete_rows
        return BlockLabels(is_member, labels, table)

    def merge_across_blocks(
        self,
        engine: Engine,
        progress_fraction: float,
        select_rows: Callable[[np.ndarray], np.ndarray],
    ) -> tuple[Labelling, np.ndarray]:
        """Merge the connected patches that cross block borders, in one pass over the source.

        Returns a copy of this labeller that holds the merged statistics, and the patch statistics
        (one row per patch) that the filter `select_rows` keeps. `select_rows` is called repeatedly,
        on new rows together with those that it has kept.
        """
        selected = np.empty((0, SUMS + len(self.source.names)))
        parts = []  # per block, the statistics of the components that touch its border
        links = []  # (2, n) index pairs of the components in `parts` that touch across a border
        border_parts = {}
        part_count = 0
        # The component index of each cell along the bottom and right edges of the blocks already
        # visited, or -1 for background.
        bottom_edges: dict[int, np.ndarray] = {}
        right_edges: dict[tuple[int, int], np.ndarray] = {}
        for block, edges, border_labels, table in engine.map_blocks(
            partial(_label_block_borders, self), self.source, progress_fraction
        ):
            part_indices = np.full(len(table), -1, np.int64)
            part_indices[border_labels] = part_count + np.arange(len(border_labels))
            border_parts[block] = border_labels, part_indices[border_labels]
            part_count += len(border_labels)
            parts.append(table[border_labels])
            selected = select_rows(np.vstack([selected, table[part_indices < 0]]))
            top, bottom, left, right = (part_indices[edge] for edge in edges)
            bottom_edges = {row: edge for row, edge in bottom_edges.items() if row >= block.row}
            if block.row in bottom_edges:
                links += _find_adjacent_pairs(
                    top, bottom_edges[block.row][block.col : block.right + 2]
                )
            if (block.row, block.col) in right_edges:
                neighbour_edge = np.pad(
                    right_edges.pop((block.row, block.col)), 1, constant_values=-1
                )
                links += _find_adjacent_pairs(left, neighbour_edge)
            if block.bottom not in bottom_edges:
                bottom_edges[block.bottom] = np.full(self.source.grid.width + 2, -1, np.int64)
            bottom_edges[block.bottom][block.col + 1 : block.right + 1] = bottom
            right_edges = {(block.row, block.right): right}
        link_pairs = np.hstack([np.empty((2, 0), np.int64), *links])
        graph = coo_matrix(
            (np.ones(link_pairs.shape[1]), tuple(link_pairs)), (part_count + 1, part_count + 1)
        )
        patch_count, patch_indices = connected_components(graph, directed=False)
        merged_table = merge_rows(np.vstack(parts), patch_indices[:part_count], patch_count)
        complete_patches = {
            block: (border_labels, merged_table[patch_indices[part_indices]])
            for block, (border_labels, part_indices) in border_parts.items()
        }
        return replace(self, border_patches=complete_patches), select_rows(
            np.vstack([selected, merged_table])
        )


def _label_block_borders(
    labelling: Labelling, block: Window
) -> tuple[Window, list[np.ndarray], np.ndarray, np.ndarray]:
    """Label the connected patches of `block`, and return what merging with its neighbours needs.

    That is `block`, the labels along its top, bottom, left and right edges, the distinct nonzero
    labels among them, and the statistics of each patch.
    """
    _, labels, table = labelling.label_block(block)
    edges = [edge.copy() for edge in (labels[0], labels[-1], labels[:, 0], labels[:, -1])]
    return block, edges, np.setdiff1d(np.concatenate(edges), [0]), table


def _find_adjacent_pairs(edge: np.ndarray, neighbour_edge: np.ndarray) -> list[np.ndarray]:
    """Return (2, n) arrays of the patch indices that are 8-connected across a block border.

    `edge` and `neighbour_edge` hold the patch index of each cell on the two sides, or -1 for
    background. `neighbour_edge` is one cell longer at each end.
    """
    pairs = (np.array([edge, neighbour_edge[shift : shift + len(edge)]]) for shift in range(3))
    return [pair[:, (pair >= 0).all(axis=0)] for pair in pairs]


def _build_structuring_element(gap: float, metrics: CellMetrics) -> np.ndarray:
    """Return a disc of diameter `gap` metres, so that cells closer than `gap` touch if dilated.

    Each row of the result is (row offset, first column offset, last column offset), in cells.
    """
    row_span, col_span = (
        max(math.ceil(gap / side - 1e-6) - 1, 0) for side in (metrics.height, metrics.width)
    )
    rows = np.arange(row_span + 1, dtype=np.int64)
    chord_offsets = (2 * rows - row_span) * metrics.height
    widths = np.sqrt(np.maximum(gap**2 - chord_offsets**2, 0)) / metrics.width
    # Each row of the disc is shortened by the same integer `inset` at both ends, for symmetry.
    inset = ((col_span + 1 - widths) / 2).clip(0, col_span // 2).astype(np.int64)
    return np.column_stack(
        [rows - row_span // 2, inset - col_span // 2, col_span - col_span // 2 - inset]
    )


def _dilate_mask(is_member: np.ndarray, structuring_element: np.ndarray, halo: int) -> np.ndarray:
    """Dilate `is_member`, which covers a block and its `halo`, and crop the result to the block."""
    _, row, start, stop = Runs.from_mask(is_member)
    differences = np.zeros(np.add(is_member.shape, 2 * halo + 1), np.int32)
    for row_offset, first_col, last_col in (structuring_element + halo).tolist():
        differences[row + row_offset, start + first_col] += 1
        differences[row + row_offset, stop + last_col] -= 1
    inner = slice(2 * halo, -2 * halo - 1)
    return np.cumsum(differences[inner], axis=1, dtype=np.int32)[:, inner] > 0
