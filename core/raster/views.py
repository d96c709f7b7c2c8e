"""Sources that show another source on a changed grid."""

from collections.abc import Sequence

import numpy as np

from .grid import Window
from .source import Source, ValuePreservingView, View


class CroppedView(ValuePreservingView):
    """A `window` of a source. It may extend beyond the source, where it is nodata."""

    def __init__(self, source: Source, window: Window) -> None:
        super().__init__(source)
        self.origin = window
        self.grid = source.grid.crop_to(window)
        self.scratch_bytes = source.scratch_bytes

    def read_inside(self, window: Window) -> np.ndarray:
        """Return `window` of the cropped grid from the uncropped raster, as (band, row, column)."""
        row, col = window.row + self.origin.row, window.col + self.origin.col
        return self.source.read(Window(row, col, *window.shape))

    def select_bands(self, bands: Sequence[int]) -> Source:
        return CroppedView(self.source.select_bands(bands), self.origin)

    @property
    def band_metadata(self) -> Sequence[dict[str, str]]:
        return self.source.band_metadata


class FlippedView(ValuePreservingView):
    """A source with its rows reversed, so that workflows read south-up files as north-up."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.grid = source.grid.flip_rows()

    def read_inside(self, window: Window) -> np.ndarray:
        """Return `window` of the vertically flipped raster, as (band, row, column)."""
        mirrored = window._replace(row=self.grid.height - window.bottom)
        return np.ascontiguousarray(self.source.read_inside(mirrored)[:, ::-1])

    def select_bands(self, bands: Sequence[int]) -> Source:
        return FlippedView(self.source.select_bands(bands))

    def as_classes(self) -> Source:
        """Return this view with its values read as class codes, even if they index a palette."""
        return FlippedView(self.source.as_classes())

    def find_empty_bands(self) -> list[int]:
        return self.source.find_empty_bands()

    @property
    def band_numbers(self) -> Sequence[int]:
        """The 1-based number by which parameters refer to each band."""
        return self.source.band_numbers


class LongitudeWrappedView(View):
    """A global raster whose first column follows its last, for reads across the seam."""

    def read_inside(self, window: Window) -> np.ndarray:
        """Return a `window` that lies inside the global grid, as (band, row, column)."""
        return self.source.read_inside(window)

    def read(self, window: Window) -> np.ndarray:
        """Return any `window`, with columns beyond either edge wrapped by 360 degrees."""
        width = self.grid.width
        segments = []
        for period_index in range(window.col // width, (window.right - 1) // width + 1):
            shifted = window._replace(col=window.col - period_index * width)
            segments.append(self.source.read(shifted.clip_to(shifted._replace(col=0, width=width))))
        return np.concatenate(segments, axis=2)


class AggregatedView(View):
    """The mean of the valid cells in each block of `factor` x `factor` cells."""

    def __init__(self, source: Source, factor: int) -> None:
        super().__init__(source)
        self.factor = factor
        self.grid = source.grid.coarsen_by(factor)
        self.dtype = np.float64
        self.max_tile_side = 4096 // factor

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the mean of the valid input cells in each coarse cell, as (band, row, column)."""
        factor = self.factor
        means = self.create_nodata_array(window)
        for subtile in window.split(max(1, 1024 // factor)):
            fine = self.source.read(Window(*(side * factor for side in subtile)))
            is_valid = ~np.isnan(fine)
            totals = _sum_blocks(np.where(is_valid, fine, 0), factor)
            with np.errstate(invalid="ignore"):
                means[subtile.get_slices_in(window)] = totals / _sum_blocks(is_valid, factor)
        return means


def _sum_blocks(cells: np.ndarray, factor: int) -> np.ndarray:
    """Return the sum of each `factor` x `factor` block of (band, row, column) `cells`."""
    # Add term by term, because the summation order of np.sum depends on the array's shape.
    rows = sum((cells[:, offset::factor] for offset in range(factor)), np.zeros(1))
    return sum((rows[:, :, offset::factor] for offset in range(factor)), np.zeros(1))
