"""Windows of rows and columns, and georeferenced grids."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import require

Bounds = tuple[float, float, float, float]  # xmin, ymin, xmax, ymax
PIXEL_TRANSFORMS = (0, 1, 0, 0, 0, 1), (0, 1, 0, 0, 0, -1)  # of a file without a geotransform


class Window(NamedTuple):
    """A rectangle of cells. `bottom` and `right` are exclusive."""

    row: int
    col: int
    height: int
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def cell_count(self) -> int:
        return self.height * self.width

    @property
    def bottom(self) -> int:
        """The index of the first row below the window."""
        return self.row + self.height

    @property
    def right(self) -> int:
        """The index of the first column to the right of the window."""
        return self.col + self.width

    def expand_by(self, halo: int) -> Window:
        """Return this window with `halo` more cells on each side."""
        return Window(
            self.row - halo, self.col - halo, self.height + 2 * halo, self.width + 2 * halo
        )

    def clip_to(self, other: Window) -> Window:
        """Return the intersection with `other`, which may be empty."""
        row, col = max(self.row, other.row), max(self.col, other.col)
        bottom = min(self.bottom, other.bottom)
        right = min(self.right, other.right)
        return Window(row, col, max(bottom - row, 0), max(right - col, 0))

    def get_slices_in(self, outer: Window) -> tuple[slice, slice, slice]:
        """Return the index of this window in a (band, row, column) array that covers `outer`."""
        row, col = self.row - outer.row, self.col - outer.col
        return slice(None), slice(row, row + self.height), slice(col, col + self.width)

    def find_overlapping_blocks(
        self, window: Window, height: int, width: int | None = None
    ) -> list[Window]:
        """Return the blocks of `split(height, width)` that overlap `window`."""
        width = width or height
        row = window.row - (window.row - self.row) % height
        col = window.col - (window.col - self.col) % width
        rows = range(row, window.bottom, height)
        cols = range(col, window.right, width)
        return [Window(top, left, height, width).clip_to(self) for top in rows for left in cols]

    def split(self, height: int, width: int | None = None) -> list[Window]:
        """Split into blocks of `height` x `width` cells (square by default), in row-major order."""
        width = width or height
        return [
            Window(row, col, min(height, self.bottom - row), min(width, self.right - col))
            for row in range(self.row, self.bottom, height)
            for col in range(self.col, self.right, width)
        ]


@dataclass(frozen=True)
class Grid:
    """A raster's size, GDAL geotransform and CRS. The default has x = column and y = row."""

    height: int
    width: int
    transform: tuple[float, ...] = (0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
    crs: str = ""  # WKT
    geographic: bool = False
    unit: float = 1.0  # metres, or degrees where geographic, per unit of the CRS
    # Whether the input file, and so each output, has its rows south to north.
    stored_south_up: bool = False

    @property
    def window(self) -> Window:
        """The window that covers the entire grid."""
        return Window(0, 0, self.height, self.width)

    @property
    def spans_globe(self) -> bool:
        """Whether the grid is geographic and covers 360 degrees of longitude."""
        step = abs(self.transform[1]) * self.unit
        return self.geographic and abs(step * self.width - 360) < step / 2

    @property
    def longitude_period(self) -> float:
        """The number of columns in 360 degrees, or 0 if columns are not longitudes."""
        _, x_col, x_row, _, y_col, _ = self.transform
        return 360 / abs(x_col * self.unit) if self.geographic and not (x_row or y_col) else 0

    def wrap_columns(self, cols: np.ndarray) -> np.ndarray:
        """Shift `cols` outside the grid by 360 degrees, where that brings them closer to it."""
        if not self.longitude_period:
            return cols
        offsets = cols - self.width / 2
        is_outside = abs(offsets) > max(self.longitude_period, self.width) / 2 + 1e-3
        return cols - np.sign(offsets) * self.longitude_period * is_outside

    def wrap_column_differences(self, differences: np.ndarray) -> np.ndarray:
        """Wrap `differences` between columns to within 180 degrees of longitude."""
        period = self.longitude_period
        if not period:
            return differences
        return differences - period * np.rint(differences / period)

    def to_map(self, rows: ArrayLike, cols: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Convert fractional rows and columns to x and y. Cell (0, 0) is centred at (0.5, 0.5)."""
        x0, x_col, x_row, y0, y_col, y_row = self.transform
        rows, cols = np.asarray(rows), np.asarray(cols)
        return x0 + cols * x_col + rows * x_row, y0 + cols * y_col + rows * y_row

    def to_cells(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Convert x and y to fractional rows and columns. Longitudes may start at -180 or 0."""
        rows, cols = self._invert_transform(x, y)
        return rows, self.wrap_columns(cols)

    def _invert_transform(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Convert x and y to fractional rows and columns, without wrapping longitudes."""
        x0, x_col, x_row, y0, y_col, y_row = self.transform
        dx, dy = np.asarray(x) - x0, np.asarray(y) - y0
        determinant = x_col * y_row - x_row * y_col
        return (dy * x_col - dx * y_col) / determinant, (dx * y_row - dy * x_row) / determinant

    def find_covering_window(self, bounds: Bounds) -> Window:
        """Return the window of the cells that `bounds` overlap. It may be empty."""
        xmin, ymin, xmax, ymax = bounds
        rows, cols = self._invert_transform([xmin, xmin, xmax, xmax], [ymin, ymax, ymin, ymax])
        cols += self.wrap_columns(cols.mean()) - cols.mean()
        if self.spans_globe and abs(self.transform[0]) * self.unit < 90 and xmin < 0 < xmax:
            cols = np.array([0, self.width])  # the bounds span both ends of a 0 to 360 degree grid
        tolerance = 1e-3  # in cells; rounded bounds on a cell edge must not include its neighbour
        rows, cols = np.clip(rows, 0, self.height), np.clip(cols, 0, self.width)
        row = math.floor(rows.min() + tolerance)
        col = math.floor(cols.min() + tolerance)
        bottom = math.ceil(rows.max() - tolerance)
        right = math.ceil(cols.max() - tolerance)
        return Window(row, col, max(bottom - row, 0), max(right - col, 0))

    def find_extent_window(self, extent: Bounds | None) -> Window:
        """Return the window that covers `extent` (None: the full grid). Raise if it is empty."""
        window = self.window if extent is None else self.find_covering_window(extent)
        require(window.cell_count, "EXTENT lies outside the raster. Change it, or leave it empty.")
        return window

    def crop_to(self, window: Window) -> Grid:
        x, y = self.to_map(window.row, window.col)
        _, x_col, x_row, _, y_col, y_row = self.transform
        transform = (float(x), x_col, x_row, float(y), y_col, y_row)
        return replace(self, height=window.height, width=window.width, transform=transform)

    def coarsen_by(self, factor: int) -> Grid:
        """Return a grid with cells `factor` times as large per side. Partial cells are kept."""
        return self._scale_transform(
            -(-self.height // factor), -(-self.width // factor), factor, factor
        )

    def scale_cells(self, row_scale: float, col_scale: float) -> Grid:
        """Return a grid with the same origin and scaled cells. Partial cells are dropped."""
        height = int(self.height / row_scale + 1e-6)
        width = int(self.width / col_scale + 1e-6)
        return self._scale_transform(height, width, float(row_scale), float(col_scale))

    def subsample_window(self, window: Window, row_step: int, col_step: int) -> Grid:
        """Return the grid of every `row_step`-th row and `col_step`-th column.

        `window` gives the first cell on this grid, and the shape of the result. The larger cells
        have the same centres as the cells that they sample.
        """
        x, y = self.to_map(window.row - (row_step - 1) / 2, window.col - (col_step - 1) / 2)
        _, x_col, x_row, _, y_col, y_row = self.transform
        shifted = replace(self, transform=(float(x), x_col, x_row, float(y), y_col, y_row))
        return shifted._scale_transform(window.height, window.width, row_step, col_step)

    def with_shape(self, height: int, width: int) -> Grid:
        """Return a grid of `height` x `width` cells with the same extent."""
        return self._scale_transform(height, width, self.height / height, self.width / width)

    def _scale_transform(self, height: int, width: int, row_scale: float, col_scale: float) -> Grid:
        """Return a `height` x `width` grid with the same origin and scaled cell sides."""
        scales = (1, col_scale, row_scale) * 2
        transform = tuple(term * scale for term, scale in zip(self.transform, scales, strict=True))
        return replace(self, height=height, width=width, transform=transform)

    def flip_rows(self) -> Grid:
        """Return the grid with its rows in reverse order."""
        x, y = self.to_map(self.height, 0)
        _, x_col, x_row, _, y_col, y_row = self.transform
        transform = (float(x), x_col, 0.0 - x_row, float(y), y_col, -y_row)
        return replace(self, transform=transform, stored_south_up=not self.stored_south_up)
