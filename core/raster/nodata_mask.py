"""Apply nodata values to arrays and to sources that are already open."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .grid import Window
from .nodata_detection import Range, find_sentinel_ranges, log_undeclared_nodata, widen_float_limit
from .sample import LatticeSample
from .source import ArraySource, MetadataView, Source


def mask_nodata(source: Source, nodata: Sequence[float], detect_sentinels: bool) -> Source:
    """Return the source with NaN for `nodata`, and for an array's sentinels of -999 or less."""
    ranges = [[widen_float_limit(value) for value in nodata] for _ in source.names]
    if detect_sentinels and isinstance(source, ArraySource):
        sample = LatticeSample(source.read, source.grid.window, len(source.names), 0)
        for band_ranges, cells in zip(ranges, sample.cells, strict=True):
            for low, high in _find_negative_sentinels(cells):
                band_ranges.append((low, high))
                suffix = " or less" if low < high else ""
                log_undeclared_nodata(source.label, f"cells of {high:g}{suffix}")
    return NodataMaskedView(source, ranges) if any(ranges) else source


def _find_negative_sentinels(cells: np.ndarray) -> list[Range]:
    """Return the (low, high) ranges of nodata sentinels of -999 or less that occur in `cells`."""
    if not (cells <= -999).any():
        return []
    return [
        (low, high)
        for low, high in find_sentinel_ranges(cells, cells.dtype, include_255=False)
        if high <= -999 and ((cells >= low) & (cells <= high)).any()
    ]


class NodataMaskedView(MetadataView):
    """A view of `source` with NaN within `ranges`: a list for each band, in stored values."""

    def __init__(self, source: Source, ranges: Sequence[Sequence[Range]]) -> None:
        super().__init__(source)
        self.ranges = ranges

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the values in `window` as (band, row, column), with NaN for the nodata values."""
        cells = self.source.read_inside(window)
        for band, ranges, info in zip(cells, self.ranges, self.source.band_info, strict=True):
            scale, offset = info.scaling
            for limits in ranges:
                low, high = np.sort(np.array(limits, band.dtype) * scale + offset)
                band[(band >= low) & (band <= high)] = np.nan
        return cells

    def select_bands(self, bands: Sequence[int]) -> Source:
        return NodataMaskedView(
            self.source.select_bands(bands), [self.ranges[band] for band in bands]
        )

    def as_classes(self) -> Source:
        """Return this view with its values read as class codes, even if they index a palette."""
        return NodataMaskedView(self.source.as_classes(), self.ranges)

    @property
    def band_numbers(self) -> Sequence[int]:
        """The 1-based number by which parameters refer to each band."""
        return self.source.band_numbers
