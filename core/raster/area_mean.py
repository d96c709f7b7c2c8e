"""The area-weighted mean of a fine raster in each cell of a coarse grid.

A coarse cell is a quadrilateral in the coordinates of the fine grid. By Green's theorem, the sum
over it equals the line integral, along its boundary, of the prefix sums of the fine rows.

Unlike GDAL's `average` resampling, which weights the cells of an axis-aligned rectangle, this is
exact for any shift, scale or rotation between the grids. It also gives each cell's valid fraction,
which `MIN_VALID_FRACTION` needs, and the same bits for any tiling.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..feedback import raise_if_cancelled
from ..jit import compile_inline, compile_kernel
from .grid import Grid, Window
from .resample import compute_relative_cell_area, find_overlap_window, transform_pixel_corners
from .source import Source, ValuePreservingView

MIN_VALID_FRACTION = 0.9
EDGE_TOLERANCE = 1e-3  # in fine cells
# The side of the blocks in which the fine raster is read. They are aligned to the fine grid, so
# that sums do not depend on the tiling of the output.
FINE_BLOCK_SIDE = 512
STRIP_HEIGHT = 16  # rows of a block whose prefix sums fit in the CPU cache
FINE_CELLS_PER_TILE = 4096**2


class AreaMean(ValuePreservingView):
    """A fine raster averaged to the coarser `grid`.

    A cell is nodata if it crosses the edge of the fine raster, or is less than 90 percent valid.
    """

    def __init__(self, fine: Source, grid: Grid) -> None:
        super().__init__(fine)
        self.grid = grid
        self.dtype = np.float32
        self.halo = 0
        self.overlap = find_overlap_window(fine.grid, grid)
        self.scratch_bytes = 64 * len(self.names)
        self.max_tile_side = int(
            math.sqrt(FINE_CELLS_PER_TILE * min(compute_relative_cell_area(fine.grid, grid), 1))
        )

    def select_bands(self, bands: Sequence[int]) -> Source:
        return AreaMean(self.source.select_bands(bands), self.grid)

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the area-weighted mean of the fine raster in each coarse cell of `window`.

        The shape is (band, row, column). A cell with under `MIN_VALID_FRACTION` valid area is NaN.
        """
        means = self.create_nodata_array(window)
        overlap = window.clip_to(self.overlap)
        if not overlap.cell_count:
            return means
        fine_grid = self.source.grid
        corners = np.broadcast_arrays(*transform_pixel_corners(fine_grid, self.grid, overlap))
        rows, cols = map(np.array, corners)
        half_height = fine_grid.height / 2
        half_width = fine_grid.width / 2
        is_corner_inside = abs(rows - half_height) <= half_height + EDGE_TOLERANCE
        is_corner_inside &= abs(cols - half_width) <= half_width + EDGE_TOLERANCE
        is_edge_inside = is_corner_inside[1:] & is_corner_inside[:-1]
        is_inside = is_edge_inside[:, 1:] & is_edge_inside[:, :-1]
        if not is_inside.any():
            return means
        fine_window = _compute_fine_window(rows[is_corner_inside], cols[is_corner_inside])
        sums = self._integrate_cells(rows, cols, is_inside, fine_window)
        total, valid_area, area = sums.swapaxes(0, 1)
        with np.errstate(invalid="ignore", divide="ignore"):
            is_valid = is_inside & (valid_area / area >= MIN_VALID_FRACTION - 1e-9)
            means[overlap.get_slices_in(window)] = np.where(is_valid, total / valid_area, np.nan)
        return means

    def _integrate_cells(
        self, rows: np.ndarray, cols: np.ndarray, is_inside: np.ndarray, fine_window: Window
    ) -> np.ndarray:
        """Return the sum, valid area and area of each coarse cell, as (band, 3, row, column).

        `rows` and `cols` are the corners of the coarse cells on the fine grid.
        """
        sums = np.zeros((len(self.names), 3, *is_inside.shape))
        ranges = _find_coarse_ranges(rows, cols, is_inside, fine_window, FINE_BLOCK_SIDE)
        for block in self.source.grid.window.find_overlapping_blocks(fine_window, FINE_BLOCK_SIDE):
            part = block.clip_to(fine_window)
            if not part.cell_count:
                continue
            raise_if_cancelled()
            first_strip = part.row // STRIP_HEIGHT - fine_window.row // STRIP_HEIGHT
            block_column = (part.col - fine_window.col) // FINE_BLOCK_SIDE
            strip_ranges = ranges[block_column, first_strip:]
            for band, band_sums in zip(self.source.read_inside(part), sums, strict=True):
                _integrate_block(
                    band, part.row, part.col, strip_ranges, rows, cols, is_inside, band_sums
                )
        return sums


def _compute_fine_window(rows: np.ndarray, cols: np.ndarray) -> Window:
    """Return the bounding window of the positions, extended left to a block boundary."""
    top = max(int(rows.min()), 0)
    left = max(int(cols.min()), 0)
    left -= left % FINE_BLOCK_SIDE
    return Window(top, left, math.ceil(rows.max()) - top, math.ceil(cols.max()) - left)


@compile_kernel
def _find_coarse_ranges(
    rows: np.ndarray, cols: np.ndarray, is_inside: np.ndarray, fine_window: Window, block_side: int
) -> np.ndarray:
    """Build a spatial index from regions of the input (fine) raster to output (coarse) cells.

    `fine_window` is divided into rectangles of `STRIP_HEIGHT` rows by `block_side` columns, and
    each gets the bounding box of the output cells that overlap it. `rows` and `cols` are the
    corners of the output cells, in input pixel coordinates.

    The result is (block column, strip, 4): the top, bottom, left and right of the range.
    """
    first_strip = fine_window.row // STRIP_HEIGHT
    block_column_count = fine_window.width // block_side + 1
    strip_count = (fine_window.row + fine_window.height) // STRIP_HEIGHT + 1 - first_strip
    ranges = np.zeros((block_column_count, strip_count, 4), np.int64)
    for i in range(is_inside.shape[0]):
        for j in range(is_inside.shape[1]):
            if not is_inside[i, j]:
                continue
            ys, xs = _get_corners(rows, i, j), _get_corners(cols, i, j)
            left = int((min(xs) - fine_window.col) / block_side)
            right = int((max(xs) - fine_window.col) / block_side)
            for block_column in range(left, right + 1):
                for strip in range(
                    int(min(ys) / STRIP_HEIGHT) - first_strip,
                    int(max(ys) / STRIP_HEIGHT) + 1 - first_strip,
                ):
                    if not ranges[block_column, strip, 1]:
                        ranges[block_column, strip, 0] = i
                        ranges[block_column, strip, 2] = j
                    ranges[block_column, strip, 1] = i + 1
                    ranges[block_column, strip, 2] = min(ranges[block_column, strip, 2], j)
                    ranges[block_column, strip, 3] = max(ranges[block_column, strip, 3], j + 1)
    return ranges


@compile_inline
def _get_corners(values: np.ndarray, i: int, j: int) -> tuple:
    """Return the values at the four corners of cell (`i`, `j`), clockwise from the top left."""
    return values[i, j], values[i, j + 1], values[i + 1, j + 1], values[i + 1, j]


@compile_kernel
def _integrate_block(
    fine: np.ndarray,
    top: int,
    left: int,
    strip_ranges: np.ndarray,
    rows: np.ndarray,
    cols: np.ndarray,
    is_inside: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add a block of fine cells to the sum and valid area of each coarse cell, and set its area."""
    # Axis 2 is the value or the validity (0 or 1). Axis 3 is the cell itself, the sum of the cells
    # to its left, and the integral of that prefix sum.
    prefix_sums = np.zeros((STRIP_HEIGHT, fine.shape[1] + 1, 2, 3))
    flat_rows = prefix_sums.reshape(STRIP_HEIGHT, -1)
    for strip, start in enumerate(range(-(top % STRIP_HEIGHT), len(fine), STRIP_HEIGHT)):
        first_row = max(start, 0)
        end_row = min(start + STRIP_HEIGHT, len(fine))
        for y in range(first_row, end_row):
            _compute_prefix_sums(fine[y], flat_rows[y - first_row])
        strip_sums = prefix_sums[: end_row - first_row]
        _integrate_strip(
            strip_sums, top + first_row, left, strip_ranges[strip], rows, cols, is_inside, sums
        )


@compile_inline
def _compute_prefix_sums(values: np.ndarray, flat_row: np.ndarray) -> None:
    """Fill `flat_row`, a flattened (column + 1, 2, 3) array, from one fine row of `values`."""
    total = total_integral = count = count_integral = 0.0
    for x in range(values.size):
        valid = 1.0 if values[x] == values[x] else 0.0
        value = np.float64(values[x]) if valid else 0.0
        total_integral += total + value / 2
        count_integral += count + valid / 2
        total = total + value
        count = count + valid
        flat_row[6 * x] = value
        flat_row[6 * x + 7] = total
        flat_row[6 * x + 8] = total_integral
        flat_row[6 * x + 3] = valid
        flat_row[6 * x + 10] = count
        flat_row[6 * x + 11] = count_integral


@compile_inline
def _integrate_strip(
    prefix_sums: np.ndarray,
    top: int,
    left: int,
    coarse_range: np.ndarray,
    rows: np.ndarray,
    cols: np.ndarray,
    is_inside: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the boundary integrals within one strip to `sums`, for the cells in `coarse_range`.

    A strip is `STRIP_HEIGHT` rows of the fine raster. By Green's theorem, the integral of its row
    prefix sums around a coarse cell's outline is the sum of the fine values in that cell.
    """
    bottom = top + prefix_sums.shape[0]
    right = left + prefix_sums.shape[1] - 1
    for i in range(coarse_range[0], coarse_range[1]):
        for j in range(coarse_range[2], coarse_range[3]):
            ys, xs = _get_corners(rows, i, j), _get_corners(cols, i, j)
            if (
                not is_inside[i, j]
                or max(ys) <= top
                or min(ys) >= bottom
                or max(xs) <= left
                or min(xs) >= right
            ):
                continue
            sums[2, i, j] = (
                (xs[2] - xs[0]) * (ys[3] - ys[1]) - (xs[3] - xs[1]) * (ys[2] - ys[0])
            ) / 2
            for corner in range(4):
                total, valid_area = _integrate_edge(
                    prefix_sums,
                    top,
                    xs[corner - 1] - left,
                    ys[corner - 1],
                    xs[corner] - left,
                    ys[corner],
                )
                sums[0, i, j] += total
                sums[1, i, j] += valid_area


@compile_inline
def _integrate_edge(
    prefix_sums: np.ndarray, top: int, x0: float, y0: float, x1: float, y1: float
) -> tuple[float, float]:
    """Integrate the prefix sums of value and validity over y, from (x0, y0) to (x1, y1)."""
    total = valid_area = 0.0
    if y0 == y1:
        return total, valid_area
    min_y = min(y0, y1)
    max_y = max(y0, y1)
    slope = (x1 - x0) / (y1 - y0)
    for row in range(
        max(int(np.floor(min_y)), top), min(int(np.ceil(max_y)), top + len(prefix_sums))
    ):
        start_y = max(min_y, row)
        end_y = min(max_y, row + 1)
        start_x = x0 + slope * (start_y - y0)
        end_x = x0 + slope * (end_y - y0)
        total += (end_y - start_y) * _average_prefix_sum(prefix_sums[row - top], 0, start_x, end_x)
        valid_area += (end_y - start_y) * _average_prefix_sum(
            prefix_sums[row - top], 1, start_x, end_x
        )
    return (total, valid_area) if y1 > y0 else (-total, -valid_area)


@compile_inline
def _average_prefix_sum(row_sums: np.ndarray, quantity: int, start_x: float, end_x: float) -> float:
    """Return the mean of a row's prefix sum between `start_x` and `end_x`.

    `quantity` is 0 for values and 1 for validity. The prefix sum is 0 left of the row and constant
    right of it.
    """
    if abs(end_x - start_x) < 1e-4:
        x = max((start_x + end_x) / 2, 0.0)
        cell = min(int(x), len(row_sums) - 1)
        return row_sums[cell, quantity, 1] + (x - cell) * row_sums[cell, quantity, 0]
    return (
        _integrate_prefix_sum(row_sums, quantity, end_x)
        - _integrate_prefix_sum(row_sums, quantity, start_x)
    ) / (end_x - start_x)


@compile_inline
def _integrate_prefix_sum(row_sums: np.ndarray, quantity: int, x: float) -> float:
    """Return the integral of a row's piecewise linear prefix sum from 0 to `x`."""
    cell = min(int(max(x, 0.0)), len(row_sums) - 1)
    offset = max(x, 0.0) - cell
    return row_sums[cell, quantity, 2] + offset * (
        row_sums[cell, quantity, 1] + offset * row_sums[cell, quantity, 0] / 2
    )
