"""Vegetation indices. The kernels take flat arrays, and compute in the precision of `out`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...jit import compile_kernel
from ...json_reader import JsonReader
from ...vector.table import make_unique_names
from .transformer import FeatureAppender


@compile_kernel
def compute_normalized_difference(other: np.ndarray, nir: np.ndarray, out: np.ndarray) -> None:
    """Compute (nir - other) / (nir + other), or NaN if a band is negative or both are 0."""
    for index in range(out.size):
        other_value, nir_value = other[index], nir[index]
        total = nir_value + other_value
        is_defined = (other_value >= 0) & (nir_value >= 0) & (total > 0)
        out[index] = (nir_value - other_value) / total if is_defined else np.nan


@compile_kernel
def compute_ndvi_predictor(
    red: np.ndarray, nir: np.ndarray, bounded: bool, out: np.ndarray
) -> None:
    """Compute an NDVI that is defined wherever both bands are, so that dark cells stay mapped.

    It is 0 where nir + red is 0. With `bounded`, a negative reflectance is clipped to 0.
    """
    min_reflectance = out.dtype.type(0 if bounded else -np.inf)
    for index in range(out.size):
        red_value, nir_value = out.dtype.type(red[index]), out.dtype.type(nir[index])
        red_value = min_reflectance if red_value < min_reflectance else red_value
        nir_value = min_reflectance if nir_value < min_reflectance else nir_value
        out[index] = (
            (nir_value - red_value) / (nir_value + red_value) if nir_value + red_value else 0
        )


@compile_kernel
def compute_evi(
    blue: np.ndarray, red: np.ndarray, nir: np.ndarray, scale: float, bounded: bool, out: np.ndarray
) -> None:
    """Compute the enhanced vegetation index (Huete et al. 2002).

    `scale` converts the bands to reflectance from 0 to 1. With `bounded`, the result is NaN outside
    -1 to 1, and where the denominator is less than half of nir + red. Over land the denominator
    exceeds nir + red, but over snow the blue term drives it through 0.
    """
    for index in range(out.size):
        blue_value, red_value, nir_value = (
            scale * blue[index],
            scale * red[index],
            scale * nir[index],
        )
        denominator = nir_value + 6 * red_value - 7.5 * blue_value + 1
        evi = 2.5 * (nir_value - red_value) / denominator if denominator else 0
        is_defined = (denominator > abs(nir_value + red_value) / 2) & (abs(evi) <= 1)
        out[index] = evi if is_defined or not bounded else np.nan


@dataclass(frozen=True)
class Ndvi(FeatureAppender):
    """Append the normalized difference vegetation index of the features `red` and `nir`."""

    kind = "ndvi"
    red: int  # `red` and `nir` are zero-based feature indices
    nir: int
    # Added to both bands first. It is nonzero in a model fitted on a product's unscaled integers.
    shift: float = 0.0
    # whether negative reflectance is clipped to 0; False in model formats 1 and 2
    bounded: bool = True

    def get_feature_names(self, input_names: Sequence[str]) -> list[str]:
        return make_unique_names(["NDVI"], input_names)

    def compute_features(self, cells: np.ndarray, out: np.ndarray, *_: object) -> None:
        red, nir = (cells[band].ravel() + np.float32(self.shift) for band in (self.red, self.nir))
        compute_ndvi_predictor(red, nir, self.bounded, out.ravel())

    def to_json(self) -> dict[str, Any]:
        return {"bands": [self.red, self.nir], "shift": self.shift, "bounded": self.bounded}

    @classmethod
    def from_json(cls, document: JsonReader, feature_count: int) -> Ndvi:
        red, nir = document.read_indices("bands", 2, feature_count).tolist()
        shift = document.read_number("shift", -1e30, 1e30) if document.has_key("shift") else 0
        return cls(red, nir, shift, document.read_boolean("bounded"))


class BandProportions(FeatureAppender):
    """Append each feature divided by the sum of the absolute values of all features."""

    kind = "shares"

    def get_feature_names(self, input_names: Sequence[str]) -> list[str]:
        return make_unique_names([f"{name} share" for name in input_names], input_names)

    def compute_features(self, cells: np.ndarray, out: np.ndarray, *_: object) -> None:
        total = sum(abs(cells))
        np.divide(cells, np.where(total, total, np.float32(np.inf)), out)

    def to_json(self) -> dict[str, Any]:
        return {}

    @classmethod
    def from_json(cls, document: JsonReader, feature_count: int) -> BandProportions:
        return cls()
