"""Apply MASK, and read CLOUDS or a quality band as a clear-sky mask."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..errors import require
from .geodesy import CellMetrics
from .grid import Window
from .quality_bands import CLEAR, CLOUD, QUALITY_BANDS, has_qa_pixel_codes, identify_quality_band
from .resample import find_overlap_window
from .source import BandInfo, Source, ValuePreservingView, View
from .stack import resample_to_grid


class DecodedMask(View):
    """Applies `decode` to the codes of each band, and keeps the band's name and date."""

    def __init__(self, source: Source, decode: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__(source.as_classes())
        self.decode = decode
        self.dtype = np.float32

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the quality codes in `window` decoded as mask values, as (band, row, column)."""
        return self.decode(self.source.read_inside(window))

    def select_bands(self, bands: Sequence[int]) -> Source:
        return DecodedMask(self.source.select_bands(bands), self.decode)

    @property
    def band_info(self) -> Sequence[BandInfo]:
        return [BandInfo(info.name, date=info.date) for info in self.source.band_info]


def decode_quality_band(quality: Source, kind: str) -> Source:
    """Decode a quality band as `CLEAR`, `CLOUD` or NaN. `kind` is a key of `QUALITY_BANDS`."""
    return DecodedMask(quality, QUALITY_BANDS[kind].decode)


def read_clear_mask(clouds: Source) -> Source:
    """Decode each band of CLOUDS as 1 (`CLEAR`), 0 (`CLOUD`) or NaN (nodata), on its own grid.

    QA_PIXEL, SCL and Fmask are read by their codes. In any other layer, nonzero is cloud.
    """
    if kind := identify_quality_band(clouds):
        return decode_quality_band(clouds, kind)
    zero_is_nodata = any(info.has_zero_as_nodata for info in clouds.band_info)
    return DecodedMask(clouds, _decode_nodata_as_clear if zero_is_nodata else _decode_zero_as_clear)


def _decode_zero_as_clear(cells: np.ndarray) -> np.ndarray:
    """Return 1 (clear) for 0, NaN for NaN, and 0 (cloud) for any other value."""
    clear = (cells == 0).astype(np.float32)
    np.copyto(clear, np.nan, where=np.isnan(cells))
    return clear


def _decode_nodata_as_clear(cells: np.ndarray) -> np.ndarray:
    """Return 1 (clear) for 0 or NaN, and 0 (cloud) for any other value."""
    return (np.isnan(cells) | (cells == 0)).astype(np.float32)


class BufferedCloudMask(View):
    """A cloud mask in which cells whose centres are within `metres` of a cloud are cloud too."""

    def __init__(self, cloud_mask: Source, metres: float) -> None:
        super().__init__(cloud_mask)
        metrics = CellMetrics(cloud_mask.grid)
        radius = metres * (1 + 1e-9)
        row_distances = np.arange(int(radius / metrics.height) + 1) * metrics.height
        # The half-width of the circular buffer, in columns, at each row offset from its centre.
        half_widths = np.sqrt(radius**2 - row_distances**2) / metrics.width
        self.half_widths = half_widths.astype(np.int64).tolist()
        self.halo += max(len(row_distances) - 1, self.half_widths[0])

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the cloud mask in `window`, with clouds dilated by the buffer distance."""
        padded = window.expand_by(self.halo)
        cells = self.source.read(padded)
        _, rows, cols = window.get_slices_in(padded)
        columns = np.arange(padded.width, dtype=np.int32)
        is_cloud = cells[0] == CLOUD
        # The column of the nearest cloud to the left and to the right, within each row.
        left = np.maximum.accumulate(np.where(is_cloud, columns, -padded.width), axis=1)
        reversed_columns = np.where(is_cloud, columns, 2 * padded.width)[:, ::-1]
        right = np.minimum.accumulate(reversed_columns, axis=1)[:, ::-1]
        cloud_distances = np.minimum(columns - left, right - columns)[:, cols]
        is_in_buffer = np.zeros(window.shape, bool)
        for offset in range(1 - len(self.half_widths), len(self.half_widths)):
            distances = cloud_distances[rows.start + offset : rows.stop + offset]
            is_in_buffer |= distances <= self.half_widths[abs(offset)]
        inner = cells[:, rows, cols]
        return np.where(is_in_buffer & (inner == CLEAR), np.float32(CLOUD), inner)


def apply_user_mask(source: Source, mask: Source) -> Source:
    """Apply the parameter MASK, which may be on any grid or be a quality band, to `source`."""
    require(
        len(mask.names) == 1,
        f"MASK ({mask.label}) has {len(mask.names)} bands. Give a raster of one band.",
    )
    require(
        find_overlap_window(mask.grid, source.grid).cell_count,
        f"MASK ({mask.label}) does not overlap {source.label}. Check their CRSs and extents.",
    )
    kind = identify_quality_band(mask) or ("QA_PIXEL" if has_qa_pixel_codes(mask) else "")
    return MaskedSource(
        source,
        resample_to_grid(
            decode_quality_band(mask, kind) if kind else mask.as_classes(), source.grid
        ),
    )


class MaskedSource(ValuePreservingView):
    """A source that is nodata where `mask`, on the same grid, is 0 or nodata."""

    def __init__(self, source: Source, mask: Source) -> None:
        super().__init__(source)
        self.mask = mask
        self.scratch_bytes = source.scratch_bytes + mask.cell_bytes

    @property
    def parents(self) -> Sequence[Source]:
        """The input rasters from which this raster is computed."""
        return [self.source, self.mask]

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the values in `window` as (band, row, column), with NaN where the mask is 0 or
        NaN.
        """
        is_masked = ~(abs(self.mask.read_inside(window)) > 0)
        if is_masked.all():
            return self.create_nodata_array(window)
        cells = self.source.read_inside(window)
        np.copyto(cells, np.nan, where=is_masked)
        return cells

    def select_bands(self, bands: Sequence[int]) -> Source:
        return MaskedSource(self.source.select_bands(bands), self.mask)

    def as_classes(self) -> Source:
        """Return this view with its values read as class codes, even if they index a palette."""
        return MaskedSource(self.source.as_classes(), self.mask)

    def find_empty_bands(self) -> list[int]:
        return self.source.find_empty_bands()

    @property
    def band_numbers(self) -> Sequence[int]:
        """The 1-based number by which parameters refer to each band."""
        return self.source.band_numbers
