"""The exact fraction of each cell that polygons cover, by accumulating signed areas along rows."""

from __future__ import annotations

import numpy as np

from ..raster.grid import Window
from .edges import Edges, concatenate_ranges

# The area of one cell in fixed-point units. Integer arithmetic makes the signed area increments
# along each row sum to exactly 0.
FULL_CELL = 1 << 40
MIN_COVERAGE = 1 << 8  # in the same fixed-point units; a smaller coverage is rounding error


def compute_coverage(edges: Edges, window: Window) -> tuple[np.ndarray, ...]:
    """Return runs of equally covered cells: `zone`, `row`, `start`, `stop` and the fraction.

    Rows and columns count from the corner of `window`. The runs are sorted by zone, then row.
    """
    edge_indices, rows, heights, left, right = _split_edges_by_row(edges.ends, window)

    # Each segment adds its signed area to the cells that it crosses, and to all on its right.
    first_cols = np.floor(left).clip(0, window.width).astype(np.int64)
    last_cols = np.ceil(right).clip(0, window.width).astype(np.int64)
    col_counts = last_cols - first_cols + 1
    cols = concatenate_ranges(first_cols, col_counts)
    segment_starts = np.cumsum(col_counts) - col_counts
    fractions = _compute_fraction_right(
        cols, np.repeat(left, col_counts), np.repeat(right, col_counts)
    )
    fractions[segment_starts + col_counts - 1] = 1
    areas = np.rint(fractions * np.repeat(heights * FULL_CELL, col_counts)).astype(np.int64)
    area_increments = np.diff(areas, prepend=0)
    area_increments[segment_starts] = areas[segment_starts]

    # In the order of zone, row and column, the cumulative sum of the increments is the coverage.
    row_stride = window.width + 1
    row_keys = (edges.zone[edge_indices] * window.height + rows) * row_stride
    keys = np.repeat(row_keys, col_counts) + cols
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    coverage = np.cumsum(area_increments[order])
    selected = np.flatnonzero((keys[1:] > keys[:-1]) & (coverage[:-1] >= MIN_COVERAGE))
    zone_rows, starts = np.divmod(keys[selected], row_stride)
    stops = starts + keys[selected + 1] - keys[selected]
    run_zones, run_rows = np.divmod(zone_rows, window.height)
    return run_zones, run_rows, starts, stops, coverage[selected] / FULL_CELL


def _split_edges_by_row(ends: np.ndarray, window: Window) -> tuple[np.ndarray, ...]:
    """Split edges into one segment per row of `window`.

    Return each segment's edge index, row, signed height, and left and right column coordinates.
    """
    ends = ends - np.tile(window[:2], 2)
    top = ends[:, ::2].min(axis=1).clip(0, window.height)
    bottom = ends[:, ::2].max(axis=1).clip(0, window.height)
    first_rows = np.floor(top).astype(np.int64)
    row_counts = np.where(bottom > top, np.ceil(bottom).astype(np.int64) - first_rows, 0)
    edge_indices = np.repeat(np.arange(len(ends), dtype=np.int64), row_counts)
    rows = concatenate_ranges(first_rows, row_counts)
    row0, col0, row1, col1 = ends[edge_indices].T
    start_rows = row0.clip(rows, rows + 1)
    end_rows = row1.clip(rows, rows + 1)
    slopes = (col1 - col0) / (row1 - row0)
    start_cols = col0 + (start_rows - row0) * slopes
    end_cols = col0 + (end_rows - row0) * slopes
    left, right = np.minimum(start_cols, end_cols), np.maximum(start_cols, end_cols)
    return edge_indices, rows, end_rows - start_rows, left, right


def _compute_fraction_right(col: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the mean width of column `col` to the right of a segment from `left` to `right`."""
    start, stop = col.clip(left, right), (col + 1).clip(left, right)
    integral = start - left + (stop - start) * (col + 1 - (start + stop) / 2)
    vertical_segment_fraction = (col + 1 - left).clip(0, 1)
    return np.divide(integral, right - left, out=vertical_segment_fraction, where=right > left)
