"""Least-squares linear models, optionally of a log-transformed response."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...jit import compile_kernel
from ...json_reader import JsonReader, to_json_list
from ..dataset.samples import Samples, group_fields_by_valid_rows
from .base import FittedEstimator, Predictions

SCALES = ("none", "log", "log1p")
MIN_EXTRA_PLOT_COUNT = 4  # AICc is defined only with this many more plots than terms


def choose_transform(values: np.ndarray, transform: str) -> str:
    """Return the response scale for `values`: "log", or "log1p" if their minimum is 0.

    The result is "none" if a value is negative, or if `transform` is "none".
    """
    minimum = np.nanmin(values)
    if transform == "none" or minimum < 0:
        return "none"
    return "log1p" if minimum == 0 else "log"


def transform_values(values: np.ndarray, scale: str) -> np.ndarray:
    """Return `values` on `scale`: "none", "log" or "log1p"."""
    if scale == "none":
        return values
    return np.log1p(values) if scale == "log1p" else np.log(values)


@dataclass(frozen=True)
class LinearModel:
    """A linear model of one field on a subset of the features."""

    variables: np.ndarray  # the indices of the features that the model uses
    coefficients: np.ndarray  # the intercept, then one slope for each of `variables`
    limits: tuple[float, float]  # the range of the plot values, on the transformed scale
    scale: str = "none"
    smearing: float = 1.0  # corrects the bias of the back-transformation (Duan 1983)
    # The rank of the design matrix without the intercept. It is not stored in the model file.
    rank: int = 0

    @classmethod
    def fit(
        cls, x: np.ndarray, y: np.ndarray, variables: np.ndarray, scale: str = "none"
    ) -> LinearModel:
        """Fit the columns `variables` of `x` (plot, feature) to `y`, already on `scale`."""
        design = x[:, variables]
        x_mean = design.sum(axis=0) / len(y)
        y_mean = y.sum() / len(y)
        design -= x_mean
        norms = np.sqrt((design * design).sum(axis=0))
        norms[np.ptp(design, axis=0) == 0] = np.inf
        slopes, _, rank, _ = np.linalg.lstsq(design / norms, y - y_mean, rcond=1e-9)
        slopes /= norms
        smearing = 1.0 if scale == "none" else float(np.exp(y - y_mean - design @ slopes).mean())
        return cls(
            variables,
            np.array([y_mean - x_mean @ slopes, *slopes]),
            (float(y.min()), float(y.max())),
            scale,
            smearing,
            int(rank),
        )

    def predict_transformed(self, cells: np.ndarray, clamped: bool = False) -> np.ndarray:
        """Predict `cells` (feature, cell) on the model's `scale`, within `limits` if `clamped`."""
        low, high = self.limits if clamped else (-np.inf, np.inf)
        return _compute_clipped_linear_sum(
            np.ascontiguousarray(cells), self.variables, self.coefficients, low, high
        )

    def predict_cells(self, cells: np.ndarray) -> np.ndarray:
        """Predict in the unit of the field. Clipping to `limits` first keeps exp() bounded."""
        predictions = self.predict_transformed(cells, clamped=True)
        if self.scale != "none":
            np.exp(predictions, out=predictions)
            predictions *= self.smearing
        if self.scale == "log1p":
            np.maximum(predictions - 1, 0, out=predictions)
        return predictions

    def to_json(self) -> dict[str, Any]:
        return {
            "variables": self.variables.tolist() or None,
            "coefficients": to_json_list(self.coefficients),
            "limits": self.limits,
            "scale": self.scale,
            "smearing": self.smearing,
        }

    @classmethod
    def from_json(cls, document: JsonReader, feature_count: int) -> LinearModel:
        variables = (
            document.read_indices("variables", -1, feature_count)
            if document.has_key("variables")
            else np.zeros(0, np.int64)
        )
        low, high = document.read_array("limits", 2).tolist()
        coefficients = document.read_array("coefficients", len(variables) + 1)
        return cls(
            variables,
            coefficients,
            (low, high),
            document.read_choice("scale", SCALES),
            document.read_number("smearing", 0),
        )


@compile_kernel
def _compute_clipped_linear_sum(
    cells: np.ndarray, variables: np.ndarray, coefficients: np.ndarray, low: float, high: float
) -> np.ndarray:
    """Return the intercept plus the slopes times `cells[variables]`, clipped to `low`..`high`."""
    total = np.full(cells.shape[1], coefficients[0])
    for term in range(len(variables)):
        values, slope = cells[variables[term]], coefficients[term + 1]
        for cell in range(total.size):
            total[cell] += values[cell] * slope
    for cell in range(total.size):
        total[cell] = low if total[cell] < low else high if total[cell] > high else total[cell]
    return total


@dataclass(frozen=True)
class LinearPredictor(FittedEstimator):
    models: Sequence[LinearModel]  # one model for each field

    def predict_cells(self, cells: np.ndarray) -> Predictions:
        out = np.array([model.predict_cells(cells) for model in self.models])
        out[:, np.isnan(cells).any(axis=0)] = np.nan
        return Predictions(out)

    def to_json(self) -> dict[str, Any]:
        return {"models": [model.to_json() for model in self.models]}

    @classmethod
    def from_json(
        cls, document: JsonReader, feature_count: int, field_count: int
    ) -> LinearPredictor:
        return cls(
            [
                LinearModel.from_json(reader, feature_count)
                for reader in document.read_objects_exactly("models", field_count)
            ]
        )

    def drop_unused_features(self) -> tuple[list[int], LinearPredictor]:
        used_features = sorted({int(index) for model in self.models for index in model.variables})
        # Keep one feature even if all models are constant, because a raster needs at least one
        # band.
        used_features = used_features or [0]
        models = [
            replace(model, variables=np.searchsorted(used_features, model.variables))
            for model in self.models
        ]
        return used_features, replace(self, models=models)


def group_fields_by_plots(
    samples: Samples, transform: str
) -> Iterator[tuple[list[int], Samples, np.ndarray, list[str]]]:
    """Yield each set of fields that were measured in the same plots.

    An item has the field indices, those plots, the transformed values (plot, field), and the scale
    of each field.
    """
    for is_measured, fields in group_fields_by_valid_rows(samples.values):
        subset = samples.select_plots(is_measured)
        scales = [choose_transform(subset.values[:, field], transform) for field in fields]
        y = np.column_stack(
            [
                transform_values(subset.values[:, field], scale)
                for field, scale in zip(fields, scales, strict=True)
            ]
        )
        yield fields, subset, y, scales
