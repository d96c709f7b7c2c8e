"""The clear values of a series, with one band for each date."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...jit import compile_kernel
from ...raster.grid import Window
from ...raster.source import Source, View

# A resampled cell is clear only if its clear fraction is 1, within rounding error.
MIN_CLEAR_FRACTION = 1 - 1e-6


class ClearValues(View):
    """Float32 values, with nodata where a band's own mask in `clear_masks` is not clear."""

    def __init__(self, source: Source, clear_masks: Source | None) -> None:
        super().__init__(source)
        self.clear_masks, self.dtype = clear_masks, np.float32

    @property
    def parents(self) -> Sequence[Source]:
        """The sources that this one reads: the series, and its cloud masks if there are any."""
        return [self.source, self.clear_masks] if self.clear_masks else [self.source]

    def select_bands(self, bands: Sequence[int]) -> Source:
        clear_masks = self.clear_masks.select_bands(bands) if self.clear_masks else None
        return ClearValues(self.source.select_bands(bands), clear_masks)

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the values (band, row, column) of `window`, with NaN under cloud."""
        cells = np.ascontiguousarray(self.source.read_inside(window), np.float32)
        if self.clear_masks:
            _mask_clouds(cells.ravel(), self.clear_masks.read_inside(window).ravel())
        return cells


@compile_kernel
def _mask_clouds(cells: np.ndarray, clear_fractions: np.ndarray) -> None:
    """Set `cells` to NaN, in place, where `clear_fractions` is below MIN_CLEAR_FRACTION."""
    for x in range(cells.size):
        cells[x] = cells[x] if clear_fractions[x] >= MIN_CLEAR_FRACTION else np.float32(np.nan)


class DailyMeans(View):
    """The mean of the valid values of each date, in order of first occurrence in `dates`."""

    def __init__(self, source: Source, dates: Sequence[str]) -> None:
        super().__init__(source)
        self.names = tuple(dict.fromkeys(dates))
        self.groups = [np.flatnonzero(np.array(dates) == date) for date in self.names]

    def select_bands(self, bands: Sequence[int]) -> Source:
        indices = [index for band in bands for index in self.groups[band].tolist()]
        dates = [self.names[band] for band in bands for _ in self.groups[band]]
        return DailyMeans(self.source.select_bands(indices), dates)

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the mean of the valid bands of each date in `window`, as (date, row, column)."""
        cells = self.source.read_inside(window)
        if len(self.groups) == len(cells):
            return cells
        means = cells[[group[0] for group in self.groups]]
        for mean, group in zip(means, self.groups, strict=True):
            if len(group) > 1:
                # Sum one band at a time, so that rounding does not depend on the tiling. The
                # summation order of a NumPy reduction varies with the shape of `window`.
                total = sum(np.nan_to_num(cells[index]) for index in group)
                with np.errstate(invalid="ignore"):
                    mean[:] = total / np.count_nonzero(~np.isnan(cells[group]), axis=0)
        return means
