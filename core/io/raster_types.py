"""The values that the raster interface and its back ends exchange."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

PixelWindow = tuple[int, int, int, int]  # first row, first column, height, width
RasterShape = tuple[int, int, int]  # band count, height, width


class BandProperties(NamedTuple):
    """The properties of one band, as GDAL reports them."""

    description: str
    unit: str
    nodata: float | None
    scale: float | None
    offset: float | None
    category_names: Sequence[str]
    mask_flags: int  # GDAL's GMF_* bits
    metadata: dict[str, str]


class BandDescription(NamedTuple):
    """What a file declares about one band."""

    number: int  # the band number, starting at 1
    name: str
    unit: str
    dtype: np.dtype
    nodata: float | None
    scale: float
    offset: float
    categories: tuple[str, ...]  # class names by value; empty if the band names no class
    # True if validity comes from a mask band, or from a nodata value that must match in all bands
    # at once. False for a per-band nodata value or an alpha band.
    has_mask: bool
    metadata: dict[str, str]


class BandHeader(NamedTuple):
    name: str
    unit: str
    metadata: Mapping[str, str]


class RasterHeader(NamedTuple):
    """The georeferencing and metadata of an output raster."""

    transform: Sequence[float] | None  # None writes no geotransform
    crs: str
    metadata: Mapping[str, str]
    nodata: float
    categories: Sequence[str]  # class names by value, for every band
    bands: Sequence[BandHeader]
