"""One band of a raster file: its nodata ranges, and the kernels that replace them with NaN."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import require
from ..io.raster_types import BandDescription
from ..jit import compile_kernel
from .nodata_detection import Range, widen_float_limit
from .source import BandInfo, get_exact_float_dtype

INFINITE_RANGES = np.array([[-np.inf, -np.inf], [np.inf, np.inf]])


@dataclass(frozen=True)
class FileBand:
    number: int
    info: BandInfo
    raw_type: np.dtype
    nodata_ranges: np.ndarray  # (range, 2) inclusive limits, in stored values
    has_mask: bool
    scale: float
    offset: float
    ignored_nodata: float | None  # the file's nodata value, if the user declared it to be data
    declares_nodata: bool
    # The remaining fields are inferred from a sample of the cells.
    sentinel_ranges: tuple[Range, ...] = ()
    is_sample_empty: bool = False
    may_have_background: bool = False
    is_palette_image: bool = False

    @cached_property
    def sentinel_free_range(self) -> Range:
        """The open interval that contains no sentinel and no infinite value."""
        negative_limits = [high for _, high in self.sentinel_ranges if high < 0]
        positive_limits = [low for low, _ in self.sentinel_ranges if low >= 0]
        return max(negative_limits, default=-np.inf), min(positive_limits, default=np.inf)

    @property
    def is_scaled(self) -> bool:
        """Whether the band declares a scale or offset for its stored values."""
        return (self.scale, self.offset) != (1, 0)

    def mask_sentinels(self, values: np.ndarray) -> list[Range]:
        """Set infinities and sentinels in 1-D `values` to NaN, and return the sentinels found."""
        if not self.sentinel_ranges and self.raw_type.kind != "f":
            return []
        if not _has_value_outside(values, np.array(self.sentinel_free_range, values.dtype)):
            return []
        mask_ranges(values, INFINITE_RANGES.astype(values.dtype))
        minimum, maximum = np.fmin.reduce(values), np.fmax.reduce(values)
        matched_ranges = []
        for low, high in self.sentinel_ranges:
            may_occur = low <= maximum and high >= minimum
            if may_occur and mask_ranges(values, np.array([[low, high]], values.dtype)):
                matched_ranges.append((low, high))
        return matched_ranges


def build_file_band(
    description: BandDescription,
    user_nodata: Sequence[Range],
    ignores_nodata: bool,
    date: str,
    layer_name: str,
    label: str,
) -> FileBand:
    """Combine what a file declares about a band with the user's nodata settings.

    `user_nodata` adds ranges of stored values. With `ignores_nodata`, the nodata value that the
    file declares is data. `label` names the raster in error messages.
    """
    require(
        description.dtype.kind != "c",
        f"Band {description.number} of {label} holds complex numbers. Convert it to amplitude "
        "first.",
    )
    ranges = list(user_nodata)
    if description.nodata is not None and not ignores_nodata:
        ranges.append((description.nodata, description.nodata))
    ranges = [widen_float_limit(low) if low == high else (low, high) for low, high in ranges]
    with np.errstate(over="ignore"):
        nodata_ranges = np.array(ranges, get_exact_float_dtype(description.dtype)).reshape(-1, 2)
    info = BandInfo(
        description.name,
        description.unit,
        description.categories,
        scaling=(description.scale, description.offset),
        date=date,
        layer_name=layer_name,
    )
    return FileBand(
        number=description.number,
        info=info,
        raw_type=description.dtype,
        nodata_ranges=nodata_ranges,
        has_mask=description.has_mask,
        scale=description.scale,
        offset=description.offset,
        ignored_nodata=description.nodata if ignores_nodata else None,
        declares_nodata=description.nodata is not None,
    )


@compile_kernel
def _has_value_outside(values: np.ndarray, limits: np.ndarray) -> bool:
    """Return whether any value is at most `limits[0]` or at least `limits[1]`."""
    low, high = limits[0], limits[1]
    match_count = np.int32(0)
    for index in range(values.size):
        match_count = np.int32(match_count + ((values[index] <= low) | (values[index] >= high)))
    return int(match_count) > 0


@compile_kernel
def mask_ranges(values: np.ndarray, ranges: np.ndarray) -> int:
    """Set the 1-D `values` within any of the (range, 2) `ranges` to NaN, and return their count."""
    total_count = 0
    for low, high in ranges:
        match_count = np.int32(0)
        for index in range(values.size):
            is_in_range = (values[index] >= low) & (values[index] <= high)
            match_count = np.int32(match_count + is_in_range)
        if match_count:
            for index in range(values.size):
                is_in_range = (values[index] >= low) & (values[index] <= high)
                values[index] = np.nan if is_in_range else values[index]
        total_count += int(match_count)
    return total_count
