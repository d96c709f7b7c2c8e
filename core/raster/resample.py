"""Resample a source to another grid, by nearest neighbour or bilinear interpolation.

Unlike GDAL's warper, whose approximate transformation depends on the requested window, this gives
the same bits for any tiling, thread count or study area. A cell centre on a cell edge always falls
in the same cell, and any lazy source or array can be resampled without GDAL.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..io.crs import is_same_crs, reproject_points
from .grid import Grid, Window
from .source import Source, ValuePreservingView

MAX_LATTICE_STEP = 16  # cells between the points that are reprojected exactly
EDGE_TOLERANCE = 1e-6  # in cells; assigns a centre on a cell edge consistently despite rounding


def transform_pixel_coordinates(
    target: Grid, grid: Grid, rows: np.ndarray, cols: np.ndarray
) -> list[np.ndarray]:
    """Convert fractional `rows` and `cols` of `grid` to those of `target`."""
    return list(target.to_cells(*reproject_points(*grid.to_map(rows, cols), grid.crs, target.crs)))


def find_cell_offset(target: Grid, grid: Grid) -> tuple[int, int] | None:
    """Return the row and column of `grid`'s corner in `target`, if their cells coincide."""
    corners = np.array([[0, 0, grid.height, grid.height], [0, grid.width, 0, grid.width]])
    offsets = np.array(transform_pixel_coordinates(target, grid, *corners)) - corners
    rounded = np.rint(offsets[:, :1])
    if np.all(abs(offsets - rounded) < 0.01):
        return int(rounded[0, 0]), int(rounded[1, 0])
    return None


def transform_pixel_corners(target: Grid, grid: Grid, window: Window) -> list[np.ndarray]:
    """Return the rows and columns in `target` of the cell corners of `window` on `grid`.

    A cell across the longitude seam of a global `target` has a corner of NaN.
    """
    rows, cols = transform_pixel_centres(
        target, grid, Window(window.row, window.col, window.height + 1, window.width + 2), 0
    )
    rows, cols = np.broadcast_arrays(rows, cols) if target.longitude_period else (rows, cols)
    crosses_seam = abs(np.diff(cols)) > (target.longitude_period / 2 or np.inf)
    return [rows[:, : window.width + 1], np.where(crosses_seam, np.nan, cols[:, :-1])]


def compute_relative_cell_area(grid: Grid, reference_grid: Grid) -> float:
    """Return the area of the central cell of `grid`, in cells of `reference_grid`."""
    rows, cols = transform_pixel_coordinates(
        reference_grid,
        grid,
        grid.height / 2 + np.array([0, 0, 1]),
        grid.width / 2 + np.array([0, 1, 0]),
    )
    row_steps = rows[1:] - rows[0]
    col_steps = reference_grid.wrap_column_differences(cols[1:] - cols[0])
    area = abs(row_steps[0] * col_steps[1] - row_steps[1] * col_steps[0])
    return float(np.nan_to_num(area, nan=np.inf))


def transform_pixel_centres(
    target: Grid, grid: Grid, window: Window, inset: float = 0.5
) -> list[np.ndarray]:
    """Return the rows and columns in `target` of the cell centres of `window` on `grid`.

    The two arrays broadcast to the shape of `window`. `inset` is the position within a cell, with 0
    for its corner. Between two CRSs, positions are interpolated on a lattice that is fixed to
    `grid`, so they do not depend on `window`.
    """
    rows = np.arange(window.row, window.bottom)
    cols = np.arange(window.col, window.right)
    if is_same_crs(grid.crs, target.crs):
        if grid.transform[2] or grid.transform[4] or target.transform[2] or target.transform[4]:
            return transform_pixel_coordinates(target, grid, rows[:, None] + inset, cols + inset)
        return [
            transform_pixel_coordinates(target, grid, rows[:, None] + inset, np.zeros(1))[0],
            transform_pixel_coordinates(target, grid, np.zeros(1), cols[None] + inset)[1],
        ]
    cell_width = np.hypot(grid.transform[1], grid.transform[4])
    cell_metres = cell_width * grid.unit * (111_000 if grid.geographic else 1)
    # Coordinates are reprojected exactly at points at most 10 km apart, and interpolated between
    # them. That spacing limits the interpolation error.
    step = int(np.clip(10_000 / cell_metres, 1, MAX_LATTICE_STEP))
    knots = [
        np.arange(indices[0] // step, indices[-1] // step + 2) * step + inset
        for indices in (rows, cols)
    ]
    (knot_row, row_offsets), (knot_col, col_offsets) = (
        divmod(indices - indices[0] // step * step, step) for indices in (rows, cols)
    )

    def interpolate_lattice(
        knot_values: np.ndarray, wrap_differences: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Interpolate values at the lattice points bilinearly to every cell of `window`."""
        col_differences = wrap_differences(np.diff(knot_values, axis=1))
        knot_rows = knot_values[:, knot_col] + col_differences[:, knot_col] * (col_offsets / step)
        row_differences = wrap_differences(np.diff(knot_rows, axis=0))
        return knot_rows[knot_row] + row_differences[knot_row] * (row_offsets[:, None] / step)

    rows, cols = transform_pixel_coordinates(target, grid, knots[0][:, None], knots[1])
    return [
        interpolate_lattice(rows, np.asarray),
        target.wrap_columns(interpolate_lattice(cols, target.wrap_column_differences)),
    ]


def find_overlap_window(source: Grid, grid: Grid) -> Window:
    """Return the window of the cells of `grid` whose centres lie within the bounds of `source`."""
    fractions = np.linspace(0, 1, 33)
    # A regular grid of points over `source`, in the pixel coordinates of `grid`.
    source_lattice = fractions[:, None] * source.height, fractions * source.width
    rows, cols = transform_pixel_coordinates(grid, source, *source_lattice)
    is_transformed = ~np.isnan(rows + cols)
    # A much smaller `grid` may fall between those points, so points over `grid` are tested too.
    grid_lattice = np.broadcast_arrays(fractions[:, None] * grid.height, fractions * grid.width)
    source_rows, source_cols = transform_pixel_coordinates(source, grid, *grid_lattice)
    is_row_in_source = (source_rows >= 0) & (source_rows <= source.height)
    is_in_source = is_row_in_source & (source_cols >= 0) & (source_cols <= source.width)
    is_col_in_grid = (cols >= 0) & (cols <= grid.width)
    if grid.longitude_period and not (is_in_source.any() or is_col_in_grid.any()):
        return Window(0, 0, 0, 0)  # an antipodal source wraps to both sides of the grid
    top, bottom = _find_centre_range(
        np.concatenate([grid_lattice[0][is_in_source], rows[is_transformed]]), grid.height
    )
    left, right = _find_centre_range(
        np.concatenate([grid_lattice[1][is_in_source], cols[is_transformed]]), grid.width
    )
    return Window(top, left, bottom - top, right - left)


def _find_centre_range(positions: np.ndarray, length: int) -> tuple[int, int]:
    """Return the start and stop index of the cells whose centres lie between the `positions`."""
    if not positions.size:
        return 0, 0
    positions = positions.clip(0, length)
    start = np.ceil(positions.min() - 0.5 - EDGE_TOLERANCE)
    stop = np.ceil(positions.max() - 0.5 - EDGE_TOLERANCE)
    return int(start), int(stop)


class NearestNeighbourView(ValuePreservingView):
    """A source on another `grid`, by nearest neighbour."""

    def __init__(self, source: Source, grid: Grid) -> None:
        super().__init__(source)
        self.grid = grid
        self.scratch_bytes += 32

    def select_bands(self, bands: Sequence[int]) -> Source:
        return type(self)(self.source.select_bands(bands), self.grid)

    def read_inside(self, window: Window) -> np.ndarray:
        """Return `window` resampled by nearest neighbour, as (band, row, column)."""
        return _read_nearest_cells(
            self.source, *transform_pixel_centres(self.source.grid, self.grid, window)
        )


class BilinearView(NearestNeighbourView):
    """Bilinear interpolation among the valid ones of the four nearest cells.

    A cell is nodata where its nearest source cell is nodata.
    """

    def __init__(self, source: Source, grid: Grid) -> None:
        super().__init__(source, grid)
        self.scratch_bytes += 48 * len(self.names)

    def read_inside(self, window: Window) -> np.ndarray:
        """Return `window` resampled by bilinear interpolation, as (band, row, column)."""
        rows, cols = transform_pixel_centres(self.source.grid, self.grid, window)
        nearest = _read_nearest_cells(self.source, rows, cols)
        row_offsets, col_offsets = (
            positions - np.floor(positions + EDGE_TOLERANCE) - 0.5 for positions in (rows, cols)
        )
        weighted_differences = np.zeros(nearest.shape)
        weight_sum = (1 - abs(row_offsets)) * (1 - abs(col_offsets))
        for y, x in ((0, 1), (1, 0), (1, 1)):
            neighbour = _read_nearest_cells(
                self.source, rows + y * np.sign(row_offsets), cols + x * np.sign(col_offsets)
            )
            weight = (
                abs(1 - y - abs(row_offsets)) * abs(1 - x - abs(col_offsets)) * ~np.isnan(neighbour)
            )
            weighted_differences += np.where(weight, weight * (neighbour - nearest), 0)
            weight_sum = weight_sum + weight
        return (nearest + weighted_differences / weight_sum).astype(self.dtype)


def _read_nearest_cells(source: Source, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Read the cells at fractional `rows` and `cols`, which broadcast to (row, column)."""
    grid = source.grid
    shape = np.broadcast_shapes(rows.shape, cols.shape)
    rows, cols = np.floor(rows + EDGE_TOLERANCE), np.floor(cols + EDGE_TOLERANCE)
    if grid.spans_globe:
        cols %= grid.width
    is_valid_row = (rows >= 0) & (rows < grid.height)
    is_valid_col = (cols >= 0) & (cols < grid.width)
    if not (is_valid_row.any() and is_valid_col.any()):
        return source.create_nodata_array(Window(0, 0, *shape))
    top = int(rows[is_valid_row].min())
    left = int(cols[is_valid_col].min())
    window = Window(
        top, left, int(rows[is_valid_row].max()) + 1 - top, int(cols[is_valid_col].max()) + 1 - left
    )
    # If the positions are far apart, as across the antimeridian, `window` is much larger than
    # the result. Each half of the positions is then read separately.
    if window.cell_count > 16 * shape[0] * shape[1] + 2**20:
        axis = int(shape[1] > shape[0])
        halves = (
            np.array_split(positions, 2, axis) for positions in np.broadcast_arrays(rows, cols)
        )
        parts = [_read_nearest_cells(source, *half) for half in zip(*halves, strict=True)]
        return np.concatenate(parts, axis + 1)
    rows = np.where(is_valid_row, rows - top, 0).astype(np.int64)
    cols = np.where(is_valid_col, cols - left, 0).astype(np.int64)
    cells = source.read_inside(window)
    cells = cells.reshape(len(cells), -1).take(rows * window.width + cols, axis=1)
    if not (is_valid_row.all() and is_valid_col.all()):
        cells[:, ~(is_valid_row & is_valid_col)] = np.nan
    return cells
