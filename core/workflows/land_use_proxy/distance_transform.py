"""An exact, tiled Euclidean distance transform: the distance to the nearest cell of a class.

Each tile first searches a margin around itself. If a cell's nearest neighbour may lie beyond that
margin, the tile then reads the blocks that contain the class, nearest first. Memory use therefore
does not depend on the distance to the nearest cell.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from ...feedback import raise_if_cancelled
from ...jit import compile_inline, compile_kernel
from ...raster.geodesy import SKEW, CellMetrics
from ...raster.grid import Window
from .classes import ClassMap

MARGIN = 128  # the largest margin that is read around a tile, in cells
# Stands for an infinite squared distance in uint16. It exceeds MARGIN squared, and adding MARGIN
# squared to it does not overflow.
UINT16_INFINITY = 2**15
TOLERANCE_FACTOR = 1 + 1e-9  # widens squared limits, so that rounding errors do not decide ties


def encode_distance_limits(
    cell_metrics: CellMetrics, squared_metres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Convert `squared_metres` (NaN for no limit) to the unit and dtype of the distance transform.

    Returns the limits, and values that just exceed them (0 where there is no limit). Both are
    float64 square metres or, for short distances between square cells, uint16 squared cell counts.
    Those integers are equally exact, and four times as many fit in a SIMD register.
    """
    squared_metres = squared_metres * TOLERANCE_FACTOR
    is_unlimited = np.isnan(squared_metres)
    squared_cells = np.floor(np.nan_to_num(squared_metres) / cell_metrics.height**2)
    if cell_metrics.is_square and squared_cells.max() < MARGIN**2:
        limits = np.where(is_unlimited, UINT16_INFINITY, squared_cells)
        above_limits = np.where(is_unlimited, 0, squared_cells + 1)
        return limits.astype(np.uint16), above_limits.astype(np.uint16)
    limits = np.where(is_unlimited, np.inf, squared_metres)
    return limits, np.nan_to_num(squared_metres * TOLERANCE_FACTOR + 1e-9)


class TileDistanceTransform:
    """Computes distances from the cells of one tile to the classes of a `ClassMap`.

    `search_radius` is the largest distance of interest, in metres, and sets the tile's margin.
    """

    def __init__(self, class_map: ClassMap, window: Window, search_radius: float) -> None:
        """Read the classes of `window`, padded by `search_radius` (at most MARGIN cells)."""
        self.class_map = class_map
        self.window = window
        self.cell_sizes = class_map.cell_metrics.compute_cell_sizes(window)
        max_skew = abs(self.cell_sizes[SKEW]).max()
        self._has_uniform_rows = self.cell_sizes.shape[2] == 1 and not max_skew
        # Lower bounds on the metres per row and per column, which hold in any direction.
        skew_factor = math.sqrt(1 - max_skew / math.hypot(1, max_skew))
        self._min_steps = self.cell_sizes[:SKEW].min(axis=(1, 2)) * skew_factor
        min_step = self._min_steps.min()
        margin = math.ceil(min(search_radius / min_step + 1e-3, MARGIN))
        self.padded_window = window.expand_by(margin).clip_to(class_map.source.grid.window)
        # Cells outside `padded_window` are at least this squared distance from the tile, so a
        # smaller result needs no wider search.
        self._max_final_squared = ((margin + 1) * min_step) ** 2
        self._padded_labels = class_map.read_labels(self.padded_window)
        self._read_block_labels = lru_cache(128)(class_map.read_labels)
        tile_slices = window.get_slices_in(self.padded_window)[1:]
        self.labels = np.ascontiguousarray(self._padded_labels[tile_slices])

    def update_min_distances(
        self,
        label: int,
        squared_distances: np.ndarray,
        get_stop_threshold: Callable[[], np.ndarray | float] = float,
    ) -> None:
        """Reduce each of `squared_distances`, in place, to the squared distance to class `label`.

        The unit is square metres, or that of `encode_distance_limits`. The search for a cell stops
        once its value is at most `get_stop_threshold()` (0 by default), and the value may then be
        set to 0.
        """
        max_squared = self._search_region(
            self._padded_labels, self.padded_window, label, squared_distances
        )
        if squared_distances.dtype == np.uint16 or max_squared <= self._max_final_squared:
            return
        blocks = self.class_map.blocks[self.class_map.block_has_class[:, label]]
        stop_threshold = get_stop_threshold()
        while len(blocks):
            raise_if_cancelled()
            squared_distances[squared_distances <= stop_threshold] = 0
            is_unresolved = squared_distances > self._max_final_squared
            if not is_unresolved.any():
                return
            lower_bounds = self._compute_block_lower_bounds(blocks, is_unresolved)
            is_candidate = lower_bounds < squared_distances.max()
            if not is_candidate.any():
                return
            nearest_index = lower_bounds.argmin()
            block = Window(*blocks[nearest_index].tolist())
            is_candidate[nearest_index] = False
            if block.clip_to(self.padded_window) != block:
                self._search_region(self._read_block_labels(block), block, label, squared_distances)
            blocks = blocks[is_candidate]

    def _compute_block_lower_bounds(self, blocks: np.ndarray, cell_mask: np.ndarray) -> np.ndarray:
        """Return the squared distance from the bounding box of `cell_mask` to each block."""
        lower_bounds = np.zeros(len(blocks))
        for axis, step in enumerate(self._min_steps):
            first, last = np.flatnonzero(cell_mask.any(axis=1 - axis))[[0, -1]] + self.window[axis]
            block_first = blocks[:, axis]
            block_last = block_first + blocks[:, axis + 2] - 1
            gap_cells = np.maximum(np.maximum(block_first - last, first - block_last), 0)
            lower_bounds += (gap_cells * step) ** 2
        return lower_bounds

    def _search_region(
        self, labels: np.ndarray, region: Window, label: int, squared_distances: np.ndarray
    ) -> float:
        """Lower each of the tile's `squared_distances` to that to the nearest `label` in `region`.

        `labels` holds the class indices of `region`. Returns the maximum of the updated distances.
        """
        top = region.row - self.window.row
        left = region.col - self.window.col
        heights, widths = np.ascontiguousarray(self.cell_sizes[:SKEW, :, 0])
        infinity: Any = np.inf
        if squared_distances.dtype == np.uint16:  # uint16 distances are in cells, not in metres
            heights = np.ones(len(heights), np.float32)
            widths = np.ones_like(widths)
            infinity = np.float32(UINT16_INFINITY)
        elif not self._has_uniform_rows:
            return _search_irregular_cells(
                labels, label, top, left, self.cell_sizes, squared_distances
            )
        return _search_uniform_rows(
            labels, label, top, left, heights, widths, infinity, squared_distances
        )


@compile_kernel
def _search_irregular_cells(
    labels: np.ndarray,
    label: int,
    top: int,
    left: int,
    cell_sizes: np.ndarray,
    squared_distances: np.ndarray,
) -> float:
    """Lower each of a tile's `squared_distances` to that to the nearest cell of class `label`.

    This version handles cells that are skewed or vary in size along a row: `cell_sizes` (3, row,
    column) has their height, width and skew. `labels` is a region whose first cell lies at (`top`,
    `left`) relative to the tile. Returns the maximum of the updated distances.
    """
    row_count, column_count = labels.shape
    # For each cell, the nearest row with the class in its column, upwards and downwards.
    row_above, row_below = np.empty((2, row_count, column_count), np.float32)
    for y in range(row_count):
        reverse_y = row_count - 1 - y
        for x in range(column_count):
            row_above[y, x] = y if labels[y, x] == label else row_above[y - 1, x] if y else -np.inf
            if labels[reverse_y, x] == label:
                row_below[reverse_y, x] = reverse_y
            else:
                row_below[reverse_y, x] = row_below[reverse_y + 1, x] if y else np.inf
    for y in range(squared_distances.shape[0]):
        for x in range(squared_distances.shape[1]):
            size_column = min(x, cell_sizes.shape[2] - 1)
            height = cell_sizes[0, y, size_column]
            width = cell_sizes[1, y, size_column]
            skew = cell_sizes[2, y, size_column]
            rows_per_column = skew * width / height
            squared_width = width**2
            best = squared_distances[y, x]
            start_column = min(max(x - left, 0), column_count - 1)
            for direction in (1, -1):
                column = start_column if direction == 1 else start_column - 1
                while (
                    0 <= column < column_count and squared_width * (column + left - x) ** 2 < best
                ):
                    offset = column + left - x
                    # The fractional row at which `column` passes closest to the cell.
                    closest_row = y - top - rows_per_column * offset
                    upper = row_above[
                        int(min(max(np.floor(closest_row), 0), row_count - 1)), column
                    ]
                    lower = row_below[int(min(max(np.ceil(closest_row), 0), row_count - 1)), column]
                    row_gap = min(abs(closest_row - upper), abs(lower - closest_row))
                    best = min(best, (row_gap * height) ** 2 + squared_width * offset**2)
                    column += direction
            squared_distances[y, x] = best
    return squared_distances.max()


@compile_kernel
def _search_uniform_rows(
    labels: np.ndarray,
    label: int,
    top: int,
    left: int,
    heights: np.ndarray,
    widths: np.ndarray,
    infinity: float,
    squared_distances: np.ndarray,
) -> float:
    """Lower each of a tile's `squared_distances` to that to the nearest cell of class `label`.

    This is a separable distance transform. `labels` is a region whose first cell lies at (`top`,
    `left`) relative to the tile. `heights` and `widths` are the cell sizes of each row of the tile.
    Returns the maximum of the updated distances.
    """
    row_gaps = np.empty((len(squared_distances), labels.shape[1]), np.float32)
    _compute_row_gaps(labels, np.int16(label), top, np.empty(labels.shape[1], np.float32), row_gaps)
    padded_size = labels.shape[1] + 2 * squared_distances.shape[1]
    padded_row = np.full(padded_size, infinity, squared_distances.dtype)
    return _minimize_over_columns(
        row_gaps, left, heights, widths, infinity, padded_row, squared_distances
    )


@compile_inline
def _compute_row_gaps(
    labels: np.ndarray, label: int, top: int, last_class_row: np.ndarray, row_gaps: np.ndarray
) -> None:
    """Fill (tile row, region column) `row_gaps` with the vertical distance to `label`, in rows.

    The region is scanned downwards and then upwards. `last_class_row` is a scratch buffer.
    """
    row_gaps[:] = np.inf
    for direction in (1, -1):
        last_class_row[:] = -direction * np.inf
        region_row = 0 if direction == 1 else len(labels) - 1
        for step in range(len(row_gaps)):
            y = step if direction == 1 else len(row_gaps) - 1 - step
            while 0 <= region_row < len(labels) and direction * (y - top - region_row) >= 0:
                row_labels = labels[region_row]
                tile_row = np.float32(top + region_row)
                for x in range(last_class_row.size):
                    last_class_row[x] = tile_row if row_labels[x] == label else last_class_row[x]
                region_row += direction
            min_gaps = row_gaps[y]
            for x in range(last_class_row.size):
                gap = abs(np.float32(y) - last_class_row[x])
                min_gaps[x] = gap if gap < min_gaps[x] else min_gaps[x]


@compile_inline
def _minimize_over_columns(
    row_gaps: np.ndarray,
    left: int,
    heights: np.ndarray,
    widths: np.ndarray,
    infinity: float,
    padded_row: np.ndarray,
    squared_distances: np.ndarray,
) -> float:
    """Run the horizontal pass of a separable distance transform on `squared_distances`, in place.

    `row_gaps` holds each cell's vertical distance to the target class, in rows. Each step tries a
    whole row at two column offsets to the left and two to the right, until no larger offset can
    reduce a distance. Returns the maximum of the updated `squared_distances`.
    """
    region_width = row_gaps.shape[1]
    tile_width = squared_distances.shape[1]
    tile_max = 0.0
    min_offset = max(left - tile_width + 1, 1 - left - region_width, 0)
    max_offset = max(tile_width - 1 - left, left + region_width - 1)
    squared_vertical = padded_row[tile_width : tile_width + region_width]
    to_dtype = squared_distances.dtype.type
    for y in range(len(squared_distances)):
        row = squared_distances[y]
        height = heights[y]
        for x in range(region_width):
            squared_vertical[x] = _select_min((row_gaps[y, x] * height) ** 2, infinity)
        row_max = _find_max(row)
        min_squared_vertical = _find_min(squared_vertical)
        for offset in range(min_offset, max_offset + 1, 2):
            if (offset * widths[y]) ** 2 + min_squared_vertical >= row_max:
                break
            squared_near = to_dtype((offset * widths[y]) ** 2)
            squared_far = to_dtype(((offset + 1) * widths[y]) ** 2)
            near_right = padded_row[_clamp_start(padded_row, tile_width, offset - left) :]
            near_left = padded_row[_clamp_start(padded_row, tile_width, -offset - left) :]
            far_right = padded_row[_clamp_start(padded_row, tile_width, offset + 1 - left) :]
            far_left = padded_row[_clamp_start(padded_row, tile_width, -offset - 1 - left) :]
            for x in range(tile_width):
                near = to_dtype(_select_min(near_right[x], near_left[x]) + squared_near)
                far = to_dtype(_select_min(far_right[x], far_left[x]) + squared_far)
                row[x] = _select_min(row[x], _select_min(near, far))
            # `row_max` only ends the loop early, so it is recomputed in just every eighth
            # iteration.
            if (offset - min_offset) % 16 == 4:
                row_max = _find_max(row)
        tile_max = max(tile_max, _find_max(row))
    return tile_max


@compile_inline
def _clamp_start(padded_row: np.ndarray, tile_width: int, shift: int) -> int:
    """Return the start index of a slice of `tile_width` values, shifted but within `padded_row`."""
    return min(max(tile_width + shift, 0), padded_row.size - tile_width)


@compile_inline
def _select_min(first: float, second: float) -> float:
    """Return the smaller argument, by a comparison that the compiler can vectorize."""
    return first if first < second else second


@compile_inline
def _find_max(values: np.ndarray) -> float:
    """Return the maximum of non-negative uint16 or float64 `values`."""
    if values.itemsize == 2:
        max_integer = np.uint16(0)
        for index in range(values.size):
            max_integer = max(max_integer, np.uint16(values[index]))
        return float(max_integer)
    # Non-negative floats have the same order as their bit patterns, and an integer maximum is
    # vectorized by the compiler.
    max_bits = np.int64(0)
    for index in range(values.size):
        max_bits = max(max_bits, np.float64(values[index]).view(np.int64))
    return np.int64(max_bits).view(np.float64)


@compile_inline
def _find_min(values: np.ndarray) -> float:
    """Return the minimum of non-negative uint16 or float64 `values`, in a vectorizable loop."""
    if values.itemsize == 2:
        min_integer = np.uint16(UINT16_INFINITY)
        for index in range(values.size):
            min_integer = min(min_integer, np.uint16(values[index]))
        return float(min_integer)
    min_bits = np.float64(np.inf).view(np.int64)
    for index in range(values.size):
        min_bits = min(min_bits, np.float64(values[index]).view(np.int64))
    return np.int64(min_bits).view(np.float64)
