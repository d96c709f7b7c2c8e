"""The target of a model: its fields with their units and bounds, or its classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, cast, get_args

import numpy as np

from ...json_reader import JsonReader, to_json_list
from ...vector.table import make_unique_names
from .field_units import PERCENT, UPPER_BOUNDS
from .limits import MAX_FIELDS
from .samples import Samples

TargetKind = Literal["measure", "cover", "classes"]
MAX_CLASS_CODE = 65_534


@dataclass(frozen=True)
class Target:
    """The fields that a model predicts. Each class is an indicator field, with values 0 and 1."""

    fields: tuple[str, ...]
    low: np.ndarray  # the lower bound of each field; NaN where there is none
    # The upper bound of each field. In a model from a file of format 1 or 2, even a field without a
    # unit may have one.
    high: np.ndarray
    kind: TargetKind = "measure"
    rescale: bool = False  # limits the sum of the fields to 100, and adds the band `other`
    codes: tuple[int, ...] = ()  # the value of each class in the output raster
    # The unit of each field: "percent", "fraction", other text, or "" if undeclared. The default is
    # "percent" for classes, woody cover and `rescale`. Class proportions are stored from 0 to 1,
    # and `display_scale` converts them to percent.
    units: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.units:
            unit = PERCENT if not self.is_measure or self.rescale else ""
            object.__setattr__(self, "units", (unit,) * len(self.fields))

    @classmethod
    def from_samples(cls, samples: Samples, units: Sequence[str], rescale: bool = False) -> Target:
        """Build a continuous target from the fields of `samples`.

        The upper bounds come from `units`. The lower bound is 0 unless a plot is negative.
        """
        low = np.where(np.nanmin(samples.values, axis=0) >= 0, 0, np.nan)
        high = np.array([UPPER_BOUNDS.get(unit, np.nan) for unit in units])
        return cls(samples.fields, low, high, rescale=rescale, units=tuple(units))

    def select_fields(self, indices: Sequence[int]) -> Target:
        """Return a target of only the fields `indices`, as independent numeric variables."""
        return Target(
            tuple(self.fields[index] for index in indices),
            self.low[list(indices)],
            self.high[list(indices)],
            units=tuple(self.units[index] for index in indices),
        )

    @property
    def has_classes(self) -> bool:
        """Whether the fields are indicators of mutually exclusive classes."""
        return self.kind == "classes"

    @property
    def is_cover(self) -> bool:
        """Whether the model predicts woody cover: one field, in percent from 0 to 100.

        The main output raster of such a model also holds the limits of the prediction interval.
        """
        return self.kind == "cover"

    @property
    def is_measure(self) -> bool:
        """Whether the model is a regression of user-chosen numeric fields, such as biomass.

        It is False for a classification and for woody cover, whose unit is always percent.
        """
        return self.kind == "measure"

    @property
    def output_units(self) -> tuple[str, ...]:
        """The unit of each output band: one per field, and percent for the remainder band."""
        return (*self.units, PERCENT) if self.rescale else self.units

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the output bands."""
        if self.rescale:
            return (*self.fields, *make_unique_names(["other"], self.fields))
        return tuple(self.fields)

    @property
    def display_scale(self) -> int:
        """The factor for values in reports, which give class proportions in percent."""
        return 100 if self.has_classes else 1

    def extract_field_values(self, output: np.ndarray) -> np.ndarray:
        """Return the field values (field, cell) from the predicted map `output` (band, cell).

        Class codes are one-hot encoded. Otherwise, any bands after the fields are dropped.
        """
        if self.has_classes:
            is_class = output == np.array(self.codes, np.float32)[:, None]
            return mask_nodata(is_class, output)
        return output[: len(self.fields)]

    def clip_to_bounds(self, predictions: np.ndarray) -> np.ndarray:
        """Clip `predictions` (field, cell). Only percent and fraction have an upper bound."""
        is_declared = [unit in UPPER_BOUNDS for unit in self.units]
        return _clip_by_field(predictions, self.low, np.where(is_declared, self.high, np.nan))

    def postprocess_predictions(self, predictions: np.ndarray) -> np.ndarray:
        """Convert an estimator's `predictions` (..., field, cell) to the output band values.

        Class probabilities become a one-hot encoding of the most probable class. With `rescale`,
        fields that sum to over 100 are scaled to 100, and the remainder is appended. Otherwise,
        percent and fraction fields are clipped to their bounds.
        """
        if self.has_classes:
            is_winner = np.arange(len(predictions))[:, None] == predictions.argmax(axis=0)
            return mask_nodata(is_winner, predictions)
        if not self.rescale:
            return (
                self.clip_to_bounds(predictions)
                if UPPER_BOUNDS.keys() & self.units
                else predictions
            )
        # Add field by field, because the rounding of np.sum depends on the array's shape.
        total = reduce(np.add, np.moveaxis(predictions, -2, 0))[..., None, :]
        scaled = predictions * (100 / np.maximum(total, 100))
        return np.concatenate([scaled, np.maximum(100 - total, 0)], axis=-2)

    def to_json(self) -> dict[str, Any]:
        return {
            "fields": self.fields,
            "low": to_json_list(self.low),
            "high": to_json_list(self.high),
            "style": self.kind,
            "rescale": bool(self.rescale),
            "codes": self.codes or None,
            "units": self.units,
        }

    @classmethod
    def from_json(cls, document: JsonReader) -> Target:
        fields = document.read_strings("fields", MAX_FIELDS)
        units = document.read_strings("units", MAX_FIELDS)
        kind = cast(TargetKind, document.read_choice("style", get_args(TargetKind)))
        low, high = (
            document.read_array(key, len(fields), low=-1e31, high=1e31, allow_null=True)
            for key in ("low", "high")
        )
        rescale = document.read_boolean("rescale")
        codes = []
        if kind == "classes":
            codes = document.read_indices("codes", len(fields), MAX_CLASS_CODE + 1).tolist()
        document.require_valid(kind == "measure" or not rescale, "rescale")
        document.require_valid(kind != "cover" or len(fields) == 1, "fields", "is too long")
        document.require_valid(len(units) == len(fields), "units", "has the wrong length")
        return cls(fields, low, high, kind, rescale, tuple(codes), units)


def mask_nodata(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return `values` in the float dtype of `reference`, with NaN where that is not finite."""
    return np.where(np.isfinite(reference), values, reference.dtype.type(np.nan))


def _clip_by_field(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Clip (field, cell) to bounds by field, where NaN is no bound."""
    low, high = (
        np.nan_to_num(bound, nan=infinity).astype(values.dtype)[:, None]
        for bound, infinity in ((low, -np.inf), (high, np.inf))
    )
    return values.clip(low, high)
