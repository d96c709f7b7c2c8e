"""Decode the quality bands of Landsat (QA_PIXEL), Sentinel-2 (SCL) and HLS (Fmask)."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import require
from .sample import LatticeSample
from .source import Source

CLEAR, CLOUD = 1, 0  # decoded values; fill is NaN
# Bits 0 to 4 of QA_PIXEL in Collection 2: fill, dilated cloud, cirrus, cloud and cloud shadow.
LANDSAT_FILL = 0b00001
LANDSAT_CLOUD = 0b11110
# The QA_PIXEL codes of clear land for TM/ETM+ and for OLI. Only the fill code is smaller.
LANDSAT_CLEAR_LAND = (5440, 21824)
MAX_LANDSAT_CODE_COUNT = 64
# Codes of Sentinel-2's scene classification (SCL). Clear: dark area, vegetation, bare soil, water,
# unclassified and snow. Cloud: cloud shadow and the three cloud classes.
SENTINEL_CLEAR = (2, 4, 5, 6, 7, 11)
SENTINEL_CLOUD = (3, 8, 9, 10)
# Bits 1 to 3 of Fmask: cloud, adjacent to cloud or shadow, and cloud shadow.
HLS_CLOUD = 0b1110
BYTE_FILL = 255
_SENTINEL_CLASSES = np.full(256, np.nan, np.float32)
_SENTINEL_CLASSES[list(SENTINEL_CLEAR)] = CLEAR
_SENTINEL_CLASSES[list(SENTINEL_CLOUD)] = CLOUD


def decode_qa_pixel(cells: np.ndarray) -> np.ndarray:
    """Convert Landsat QA_PIXEL bits to 1 (clear), 0 (cloud or shadow) or NaN (fill)."""
    bits = np.fmax(cells, 0).astype(np.uint16)
    clear = (bits & LANDSAT_CLOUD == 0).astype(np.float32)
    np.copyto(clear, np.nan, where=(bits & LANDSAT_FILL > 0) | np.isnan(cells))
    return clear


def decode_scl(cells: np.ndarray) -> np.ndarray:
    """Convert Sentinel-2 SCL classes to 1 (clear), 0 (cloud or shadow) or NaN (invalid)."""
    return _SENTINEL_CLASSES.take(np.fmax(cells, 0).astype(np.uint8))


def decode_fmask(cells: np.ndarray) -> np.ndarray:
    """Convert HLS Fmask bits to 1 (clear), 0 (cloud or shadow) or NaN (fill)."""
    bits = np.fmin(cells, BYTE_FILL).astype(np.uint8)
    clear = (bits & HLS_CLOUD == 0).astype(np.float32)
    np.copyto(clear, np.nan, where=bits == BYTE_FILL)
    return clear


class QualityBand(NamedTuple):
    decode: Callable[[np.ndarray], np.ndarray]
    agency_name: str  # a pattern for the upper-case stem of the agency's file
    max_code: int


QUALITY_BANDS = {
    "QA_PIXEL": QualityBand(decode_qa_pixel, r"\d_QA_PIXEL$", 65535),
    "SCL": QualityBand(decode_scl, r"\d_SCL(_\d0M)?$", 11),
    "Fmask": QualityBand(decode_fmask, r"^HLS.*\d\.FMASK$", 255),
}


def identify_quality_band(layer: Source) -> str:
    """Return the key in `QUALITY_BANDS` that the file, layer or band name declares, or ""."""
    stems = [Path(file).stem for leaf in layer.get_leaf_sources() for file in leaf.files[:1]]
    names = [name.upper() for name in (*stems, layer.layer_name, layer.names[0])]
    for kind, quality_band in QUALITY_BANDS.items():
        if any(re.search(quality_band.agency_name, name) for name in names):
            return kind
        if any(re.search(rf"(?<![A-Z]){kind.upper()}(?![A-Z])", name) for name in names):
            codes = np.setdiff1d(_sample_codes(layer), [0, BYTE_FILL])
            if (codes == 1).all():  # a 0/1 mask that only has the quality band's name
                return ""
            _check_codes(layer, kind, codes)
            return kind
    return ""


def has_qa_pixel_codes(layer: Source) -> bool:
    """Return whether the values of `layer` are the distinctive codes of QA_PIXEL."""
    codes = np.setdiff1d(_sample_codes(layer), [0, LANDSAT_FILL])
    return bool(
        np.isin(LANDSAT_CLEAR_LAND, codes).any()
        and codes[0] >= min(LANDSAT_CLEAR_LAND)
        and len(codes) <= MAX_LANDSAT_CODE_COUNT
    )


def _sample_codes(layer: Source) -> np.ndarray:
    """Return the sorted distinct valid values in a spatial sample of `layer`."""
    cells = LatticeSample(layer.as_classes().read, layer.grid.window, len(layer.names), 0).cells
    return np.unique(cells[~np.isnan(cells)])


def _check_codes(layer: Source, kind: str, codes: np.ndarray) -> None:
    """Raise `InputError` unless `codes` are valid for the quality band type `kind`."""
    hint = "Give a raster of 0 and 1: 1 is kept in MASK, and is cloud in CLOUDS."
    invalid = codes[(codes % 1 != 0) | (codes < 0) | (codes > QUALITY_BANDS[kind].max_code)]
    require(
        not invalid.size,
        f"{layer.label} is named as {kind}, but holds {invalid.max(initial=-np.inf):g}, which is "
        f"not one of its codes. Resample it by nearest neighbour only. {hint}",
    )
    # The standalone Fmask programs write class codes 0 to 5, in two different orders, and not the
    # bit flags of HLS. HLS never sets bit 0, so an odd code identifies such a file.
    require(
        kind != "Fmask" or codes[-1] > 5 or not (codes % 2).any(),
        f"{layer.label} holds Fmask classes from 0 to 5, whose meaning depends on the program that "
        f"wrote them, and not the bits of HLS. {hint}",
    )
