"""The distribution of a field's true value in a cell, which gives intervals and probabilities."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from ...json_reader import JsonReader
from ...statistics.piecewise_linear import PiecewiseLinear

UNBOUNDED_SCALE = 1e30  # the error scale of a field that has no cross-validation errors
IDENTITY = PiecewiseLinear.from_line(0, 1)


class FieldPredictions(NamedTuple):
    """A model's output for one field, as arrays (cell,)."""

    mean: np.ndarray
    uncertainty: np.ndarray | None = None  # the estimator's own uncertainty of each prediction
    # The fraction of each cell's bands that was imputed.
    imputed_fractions: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class PredictiveDistribution:
    """The distribution of one field, given the prediction m and the uncertainty u of a cell.

    `transform(value) = location(m) + scale(m) * (u + uncertainty_offset) * error`, where the error
    has the same distribution in every cell. A nonlinear transform makes the value's distribution
    asymmetric. Values beyond the field's bounds count as the bound itself, which gives a zero-heavy
    field its probability of exactly 0.
    """

    scale: PiecewiseLinear
    uncertainty_offset: float = 1.0
    location: PiecewiseLinear = IDENTITY
    transform: PiecewiseLinear = IDENTITY
    # The error's quantile as a function of the logit of the probability. The default is logistic.
    error_quantiles: PiecewiseLinear = IDENTITY
    # The increase in the squared error scale per unit fraction of imputed bands.
    imputation_variance: float = 0.0
    resolution: float = 0.0  # the step in which the field was recorded; 0 if it is continuous

    def compute_interval(
        self, predictions: FieldPredictions, level: float, low: float, high: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the limits (cell,) of the central interval with the probability `level`.

        They are clipped to the field's bounds `low` and `high`, unless those are NaN, and then
        extended to include the prediction.
        """
        lower, upper = self.compute_quantiles(predictions, [(1 - level) / 2, (1 + level) / 2])
        for limit, include in ((lower, np.minimum), (upper, np.maximum)):
            if not math.isnan(low):
                np.maximum(limit, np.float32(low), out=limit)
            if not math.isnan(high):
                np.minimum(limit, np.float32(high), out=limit)
            include(limit, predictions.mean, out=limit)
        return lower, upper

    def compute_quantiles(
        self, predictions: FieldPredictions, probabilities: Sequence[float]
    ) -> list[np.ndarray]:
        """Return the quantiles (cell,) of each probability, not yet clipped to any bounds."""
        location, scale = self._compute_location_and_scale(predictions)
        errors = self.error_quantiles.evaluate(logit(probabilities)).astype(np.float32)
        return [self.transform.inverse.evaluate_cells(error * scale + location) for error in errors]

    def compute_exceedance(
        self, predictions: FieldPredictions, cutoff: float, low: float, high: float
    ) -> np.ndarray:
        """Return the probability (cell,) of a value above `cutoff`.

        `low` and `high` are the field's bounds, or NaN.
        """
        location, scale = self._compute_location_and_scale(predictions)
        if cutoff < low or cutoff >= high:
            # Multiplying by 0 keeps NaN in nodata cells.
            return 0 * location + np.float32(cutoff < low)
        if self.resolution:
            # A continuity correction, which `transform` already includes at the bounds.
            cutoff = self.resolution * (math.floor(cutoff / self.resolution + 1e-4) + 0.5)
            cutoff = low if cutoff < low + self.resolution else cutoff
            cutoff = high if cutoff > high - self.resolution else cutoff
        with np.errstate(all="ignore"):
            excess = np.float32(self.transform.evaluate(cutoff)) - location
            logits = self.error_quantiles.inverse.evaluate_cells(excess / scale)
        return np.where(scale == 0, excess < 0, expit(-logits))

    def _compute_location_and_scale(
        self, predictions: FieldPredictions
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the location and the scale (cell,) of the transformed value, as float32."""
        mean, uncertainty, imputed_fractions = predictions
        scale = self.scale.evaluate_cells(mean)
        np.maximum(scale, np.float32(0), out=scale)
        scale *= np.float32(self.uncertainty_offset) + (0 if uncertainty is None else uncertainty)
        if imputed_fractions is not None and self.imputation_variance:
            added_scale = np.sqrt(np.float32(self.imputation_variance) * imputed_fractions)
            scale = np.hypot(scale, added_scale, dtype=np.float32)
        return self.location.evaluate_cells(mean), scale

    def to_json(self) -> dict[str, Any]:
        return {
            "transform": self.transform.to_json(),
            "location": self.location.to_json(),
            "scale": self.scale.to_json(),
            "error_quantiles": self.error_quantiles.to_json(),
            "uncertainty_offset": float(self.uncertainty_offset),
            "imputation_variance": float(self.imputation_variance),
            "resolution": float(self.resolution),
        }

    @classmethod
    def from_json(cls, document: JsonReader) -> PredictiveDistribution:
        resolution = document.read_number("resolution", 0, 1e38)
        document.require_valid(not 0 < resolution < 1e-50, "resolution")
        return cls(
            scale=PiecewiseLinear.from_json(document, "scale"),
            uncertainty_offset=document.read_number("uncertainty_offset", 0, 1e38),
            location=PiecewiseLinear.from_json(document, "location"),
            transform=PiecewiseLinear.from_json(document, "transform", is_invertible=True),
            error_quantiles=PiecewiseLinear.from_json(
                document, "error_quantiles", is_invertible=True
            ),
            imputation_variance=document.read_number("imputation_variance", 0, 1e38),
            resolution=resolution,
        )
