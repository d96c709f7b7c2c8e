"""The description of the training raster that a model stores, to validate other rasters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...json_reader import JsonReader, to_json_list
from ...raster.crs import build_grid
from ...raster.grid import Grid
from ...raster.source import MAX_BANDS, Source

MAX_RANGE_SAMPLE_SIZE = 20_000
MAX_REFERENCE_PIXELS = 400
MAX_REFERENCE_VALUES = 40_000  # limits the pixel count times the band count
# What a band's values are: unknown, reflectance, or a satellite product's unscaled integers.
UNDECLARED, REFLECTANCE, STORED = QUANTITIES = ("undeclared", "reflectance", "stored")


class ReferencePixels(NamedTuple):
    """Sampled training pixels, used to detect another location, date or radiometry."""

    grid: Grid
    pixel_indices: np.ndarray  # (n, 2) rows and columns
    cells: np.ndarray  # (band, n)


@dataclass(frozen=True)
class InputSchema:
    """The names, value ranges and quantities of the bands that a model was fitted on.

    `low` and `high` (band,) are the 0.1 and 99.9 percentiles. `reference_pixels` is None in a model
    of format 1.
    """

    names: tuple[str, ...]
    low: np.ndarray
    high: np.ndarray
    reference_pixels: ReferencePixels | None
    quantities: tuple[str, ...]  # one of QUANTITIES for each band

    @classmethod
    def from_sample(
        cls, source: Source, cells: np.ndarray, pixel_indices: np.ndarray
    ) -> InputSchema:
        """Build the schema from `cells` (band, n) in random order, at `pixel_indices` (n, 2)."""
        pixel_count = min(MAX_REFERENCE_PIXELS, MAX_REFERENCE_VALUES // len(cells))
        reference = ReferencePixels(
            source.grid, pixel_indices[:pixel_count], cells[:, :pixel_count].astype(float)
        )
        quantities = [REFLECTANCE if info.reflectance else UNDECLARED for info in source.band_info]
        return cls(source.names, *cls.compute_ranges(cells), reference, tuple(quantities))

    @staticmethod
    def compute_ranges(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the 0.1 and 99.9 percentiles of `cells` (band, n), or NaN for an empty band."""
        ranges = np.full((len(cells), 2), np.nan)
        for index, band in enumerate(cells[:, :MAX_RANGE_SAMPLE_SIZE].astype(float)):
            valid_values = band[~np.isnan(band)]
            if valid_values.size:
                ranges[index] = np.quantile(valid_values, [0.001, 0.999])
        return ranges[:, 0], ranges[:, 1]

    def to_json(self) -> dict[str, Any]:
        reference = self.reference_pixels and {
            "grid": grid_to_json(self.reference_pixels.grid),
            "places": to_json_list(self.reference_pixels.pixel_indices),
            "cells": to_json_list(self.reference_pixels.cells),
        }
        ranges = {"low": to_json_list(self.low), "high": to_json_list(self.high)}
        return {"names": self.names, "quantities": self.quantities, **ranges, "control": reference}

    @classmethod
    def from_json(cls, document: JsonReader) -> InputSchema:
        names = document.read_strings("names", MAX_BANDS)
        reference = None
        low, high = (
            document.read_array(key, len(names), allow_null=True) for key in ("low", "high")
        )
        if document.has_key("control"):
            reference_document = document.read_object("control")
            pixel_indices = reference_document.read_array(
                "places", -1, 2, low=0, high=2**31
            ).astype(np.int64)
            reference_document.require_valid(
                len(pixel_indices) <= MAX_REFERENCE_PIXELS, "places", "is too long"
            )
            cells = reference_document.read_array(
                "cells", len(names), len(pixel_indices), allow_null=True
            )
            reference = ReferencePixels(
                grid_from_json(reference_document.read_object("grid")), pixel_indices, cells
            )
        quantities = document.read_strings("quantities", MAX_BANDS)
        document.require_valid(len(quantities) == len(names), "quantities", "has the wrong length")
        document.require_valid(set(quantities) <= set(QUANTITIES), "quantities", "is unknown")
        return cls(names, low, high, reference, quantities)


def grid_to_json(grid: Grid) -> dict[str, Any]:
    size = {"height": int(grid.height), "width": int(grid.width)}
    return size | {"transform": to_json_list(np.array(grid.transform)), "crs": grid.crs}


def grid_from_json(document: JsonReader) -> Grid:
    height, width = (document.read_integer(key, 1, 2**31) for key in ("height", "width"))
    transform = document.read_array("transform", 6, low=-1e12, high=1e12)
    cell_area = transform[1] * transform[5] - transform[2] * transform[4]
    document.require_valid(abs(cell_area) > 1e-24, "transform")
    crs = document.read_string("crs")
    document.require_valid(len(crs) < 20_000, "crs", "is too long")
    return build_grid(height, width, transform.tolist(), crs)
