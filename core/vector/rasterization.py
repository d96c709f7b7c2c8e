"""The scanline rasterizer that plots, areas and zones share.

A polygon selects the cells whose centres lie in it, by the even-odd rule. A centre on the border
of two adjacent polygons belongs to exactly one of them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..raster.grid import Window
from .edges import Edges, concatenate_ranges

# Bounds memory: the intersections of edges with rows or columns that are processed at once.
MAX_CROSSINGS_PER_BATCH = 1 << 18
# In cells. A cell centre this close to a polygon edge is treated as lying at a lower row or column
# than the edge, so that rounding errors do not change the result.
EDGE_TOLERANCE = 1e-6


class Runs(NamedTuple):
    """Run-length encoded cells: the columns from `start` to before `stop` in a `row` of a window.

    Each array has one entry per run. The runs are sorted by zone, then row, then column.
    """

    zone: np.ndarray
    row: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    @classmethod
    def from_mask(cls, mask: np.ndarray, zone: int = 0) -> Runs:
        """Encode the true cells of a boolean (row, column) mask as runs of one `zone`."""
        transitions = np.flatnonzero(np.diff(mask, axis=1, prepend=False, append=False))
        rows, cols = np.divmod(transitions.astype(np.int64), mask.shape[1] + 1)
        return cls(np.full(len(rows) // 2, zone, np.int64), rows[::2], cols[::2], cols[1::2])

    @property
    def first_run_indices(self) -> np.ndarray:
        """The index of each zone's first run."""
        return np.flatnonzero(np.diff(self.zone, prepend=self.zone[:1] - 1))

    def to_mask(self, shape: tuple[int, int]) -> np.ndarray:
        """Decode the runs of a single zone as a boolean mask of `shape`."""
        height, width = shape
        # The flat indices at which the mask alternates between False and True.
        boundaries = np.zeros(2 * len(self.row) + 2, np.int64)
        boundaries[1:-1:2] = self.row * width + self.start
        boundaries[2:-1:2] = self.row * width + self.stop
        boundaries[-1] = height * width
        is_run = np.zeros(len(boundaries) - 1, bool)
        is_run[1::2] = True
        return np.repeat(is_run, boundaries[1:] - boundaries[:-1]).reshape(shape)


def find_next_centre(positions: np.ndarray, min_index: int, max_index: int) -> np.ndarray:
    """Return the first row or column whose centre lies beyond each position, within the limits."""
    return np.floor(positions + (0.5 + EDGE_TOLERANCE)).clip(min_index, max_index).astype(np.int64)


def scan_edges(edges: Edges, window: Window) -> Runs:
    """Rasterize polygon `edges` by scanlines, and return the row runs of each zone's cells.

    A cell of `window` belongs to a zone if its centre is inside the zone's polygon.
    """
    ends = edges.ends
    ends = np.where(ends[:, :1] < ends[:, 2:3], ends, ends[:, [2, 3, 0, 1]])  # lower row first
    first_rows = find_next_centre(ends[:, 0], window.row, window.bottom)
    row_counts = find_next_centre(ends[:, 2], window.row, window.bottom) - first_rows

    # One entry for each crossing of an edge with the centre line of a row.
    rows = concatenate_ranges(first_rows, row_counts)
    zones = np.repeat(edges.zone, row_counts)
    row0, col0, row1, col1 = np.repeat(ends, row_counts, axis=0).T
    edge_fractions = ((rows + 0.5 - row0) / (row1 - row0)).clip(0, 1)
    cols = find_next_centre(col0 + edge_fractions * (col1 - col0), window.col, window.right)

    # Along a row, the crossings alternately enter and leave the zone.
    order = np.lexsort((cols, rows, zones))
    entries, exits = order[::2], order[1::2]
    has_cells = cols[exits] > cols[entries]
    entries, exits = entries[has_cells], exits[has_cells]
    return Runs(
        zones[entries],
        rows[entries] - window.row,
        cols[entries] - window.col,
        cols[exits] - window.col,
    )


def rasterize_edges(ends: np.ndarray, window: Window) -> np.ndarray:
    """Return the boolean mask in `window` of one zone, whose edges are as in `Edges.ends`."""
    start_rows = find_next_centre(ends[:, 0], window.row, window.bottom)
    crossing_counts = abs(find_next_centre(ends[:, 2], window.row, window.bottom) - start_rows)
    ends = ends[crossing_counts > 0]
    if crossing_counts.sum() > MAX_CROSSINGS_PER_BATCH and window.height > 1:
        upper_height = window.height // 2
        upper = window._replace(height=upper_height)
        lower = window._replace(row=upper.bottom, height=window.height - upper_height)
        return np.vstack([rasterize_edges(ends, upper), rasterize_edges(ends, lower)])
    return scan_edges(Edges(ends, np.zeros(len(ends), np.int64)), window).to_mask(window.shape)
