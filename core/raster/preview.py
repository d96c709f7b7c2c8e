"""A subsampled copy of a result, for layer styles and report figures."""

import numpy as np

from .grid import Grid, Window

PREVIEW_SIDE = 600
PREVIEW_BANDS = 24  # maximum number of bands in the preview of one output file


class Preview:
    """Every n-th cell of the first bands, within a window of a grid."""

    grid: Grid | None = None

    def __init__(self, window: Window, bands: int) -> None:
        self.window = window
        self.step = -(-max(window.shape) // PREVIEW_SIDE)
        shape = [-(-side // self.step) for side in window.shape]
        self.cells = np.empty((min(bands, PREVIEW_BANDS), *shape), np.float32)

    def get_subsample_slices(self, tile: Window) -> tuple[slice, slice, slice]:
        """Return the index of the preview's cells in the (band, row, column) array of `tile`."""
        row, col = self.window.row - tile.row, self.window.col - tile.col
        return np.s_[:, row % self.step :: self.step, col % self.step :: self.step]

    def store_tile(self, first_band: int, tile: Window, cells: np.ndarray) -> None:
        """Store the `cells` that `get_subsample_slices` selects from `tile`."""
        top = -((self.window.row - tile.row) // self.step)
        left = -((self.window.col - tile.col) // self.step)
        band_count, height, width = cells.shape
        bands = slice(first_band, first_band + band_count)
        self.cells[bands, top : top + height, left : left + width] = cells

    def to_pixels(self, cells: np.ndarray) -> np.ndarray:
        """Convert (n, 2) rows and columns of the grid to pixel coordinates of the preview."""
        return (cells - self.window[:2] - 0.5) / self.step


def compute_display_range(
    values: np.ndarray,
    percentiles: tuple[float, float] = (2, 98),
    low: float | None = None,
    high: float | None = None,
) -> tuple[float, float]:
    """Return distinct limits for a colour ramp: `low` and `high` if set, else `percentiles`."""
    valid_values = values[~np.isnan(values)]
    for candidate_percentiles in (percentiles, (0, 100)):
        minimum, maximum = np.percentile(
            valid_values if valid_values.size else [0.0], candidate_percentiles
        ).tolist()
        minimum = minimum if low is None else low
        maximum = maximum if high is None else high
        if minimum < maximum:
            return minimum, maximum
    return minimum, minimum + 1
