"""Adapt any scikit-learn regressor as the `method` of a Python function."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from ...errors import InputError
from ..dataset.samples import Samples
from ..dataset.target import Target
from .base import FittedEstimator, PlotRegressor, Predictions


@dataclass(frozen=True)
class FittedSklearnRegressors(FittedEstimator):
    models: Sequence[Any]  # one per field; None for a field that was measured in no plot
    target: Target | None

    def predict_cells(self, cells: np.ndarray) -> Predictions:
        out = np.full((len(self.models), cells.shape[1]), np.nan, np.float32)
        is_valid = np.isfinite(cells).all(axis=0)
        for field_out, model in zip(out, self.models, strict=True):
            if model is not None and is_valid.any():
                field_out[is_valid] = np.ravel(model.predict(cells.T[is_valid]))
        return Predictions(self.target.clip_to_bounds(out) if self.target else out)

    def to_json(self) -> NoReturn:
        raise InputError(
            "A scikit-learn regressor cannot be saved, since a model file holds no code. Choose "
            "one of Landgrain's own methods."
        )

    @classmethod
    def from_json(cls, *_: object) -> NoReturn:
        raise NotImplementedError


@dataclass(eq=False)
class SklearnAdapter(PlotRegressor):
    """Fits a clone of `regressor` to each field, and clips to the bounds of `target` if given."""

    fitted_class = FittedSklearnRegressors

    regressor: Any
    target: Target | None = None

    def fit_samples(self, samples: Samples) -> FittedSklearnRegressors:
        models = [
            self._fit_field(*subset) if subset else None for subset in samples.split_by_field()
        ]
        return FittedSklearnRegressors(models, self.target)

    def _fit_field(self, samples: Samples, plot_values: np.ndarray) -> Any:
        """Return a clone of `regressor` fitted to one field, with sample weights if supported."""
        model = clone(self.regressor, safe=False)
        options = {}
        if np.ptp(samples.sample_weights) and has_fit_parameter(model, "sample_weight"):
            options["sample_weight"] = samples.sample_weights
        model.fit(samples.cells.T, plot_values[samples.plot_indices], **options)
        return model
