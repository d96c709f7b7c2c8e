"""A model that was trained on samples: a feature pipeline, an estimator and its calibration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NamedTuple, cast

import numpy as np

from ...errors import require
from ...json_reader import JsonReader
from ...parameters import DEFAULT_CONFIDENCE
from ...raster.engine import Engine
from ...raster.grid import Grid
from ...raster.predicted import Predictor, TwoStagePredictor
from ...raster.source import Source
from ..base.input_schema import InputSchema
from ..base.model import Model
from ..dataset.target import Target, mask_nodata
from ..estimators import ESTIMATORS, load_estimator_class
from ..estimators.base import FittedEstimator, Predictions
from ..preprocessing.pipeline import FeaturePipeline
from .applicability import Applicability, ApplicabilityByField
from .out_of_fold import OutOfFoldRecords
from .predictive_distribution import FieldPredictions, PredictiveDistribution


@dataclass(frozen=True, eq=False)
class TargetPostprocessor:
    """Predicts from the first `feature_count` features, and applies the constraints of `target`.

    For classes, the mean is a one-hot encoding, and the probabilities replace the uncertainty.
    """

    estimator: FittedEstimator
    feature_count: int
    target: Target

    def __call__(self, cells: np.ndarray) -> Predictions:
        """Predict `cells` (feature, cell), and apply the target's postprocessing to the means."""
        mean, uncertainty = self.estimator.predict_cells(cells[: self.feature_count])
        return Predictions(
            self.target.postprocess_predictions(mean),
            mean if self.target.has_classes else uncertainty,
        )


class _SharedPredictions(NamedTuple):
    """The intermediate result from which OUTPUT, INTERVAL and EXCEEDANCE are computed."""

    mean: np.ndarray
    uncertainty: np.ndarray | None
    imputed_fractions: np.ndarray | None

    def get_field_predictions(self, field: int) -> FieldPredictions:
        """Return the mean, uncertainty and imputed fractions for the field with index `field`."""
        uncertainty = None if self.uncertainty is None else self.uncertainty[field]
        return FieldPredictions(self.mean[field], uncertainty, self.imputed_fractions)


@dataclass(frozen=True, eq=False)
class SupervisedModel(Model):
    """A trained model.

    One from file format 1 has no `out_of_fold`, and has `distributions` only for woody cover.
    """

    kind = "fitted"
    inputs: InputSchema
    pipeline: FeaturePipeline
    method: str
    estimator: FittedEstimator
    target: Target
    applicability: ApplicabilityByField
    distributions: Sequence[PredictiveDistribution]  # one for each field
    out_of_fold: OutOfFoldRecords | None
    # The options of the outputs, which are not saved.
    confidence_level: float = DEFAULT_CONFIDENCE / 100
    cutoff: float | None = None

    @property
    def class_bands(self) -> tuple[int, ...]:
        """The indices of the categorical input bands."""
        return self.pipeline.class_bands

    @property
    def uses_windows(self) -> bool:
        """Whether any feature depends on neighbouring cells, as focal statistics do."""
        return self.pipeline.halo > 0

    def replace_training_grid(self, grid: Grid | None) -> SupervisedModel:
        """Return a copy whose reference pixels and features are located on `grid`.

        A `grid` of None drops the reference pixels.
        """
        reference_pixels = self.inputs.reference_pixels
        inputs = replace(
            self.inputs,
            reference_pixels=reference_pixels._replace(grid=grid)
            if reference_pixels and grid
            else None,
        )
        return replace(self, inputs=inputs, pipeline=self.pipeline.replace_training_grid(grid))

    def configure_outputs(self, confidence_level: float, cutoff: float | None) -> SupervisedModel:
        """Return a copy with this interval `confidence_level` and exceedance `cutoff`."""
        require(
            cutoff is None or not self.target.has_classes,
            "CUTOFF needs a model of a quantity, and MODEL has classes. Leave CUTOFF empty, and "
            "use the output PROBABILITY.",
        )
        is_default = cutoff is None and confidence_level == DEFAULT_CONFIDENCE / 100
        require(
            is_default or self.out_of_fold is not None,
            "MODEL is from Landgrain 0.1.0, which did not save the cross-validation errors that "
            f"CUTOFF and a CONFIDENCE other than {DEFAULT_CONFIDENCE} need. Fit it again.",
        )
        return replace(self, confidence_level=confidence_level, cutoff=cutoff)

    def select_fields(self, indices: Sequence[int]) -> SupervisedModel:
        """Return a model that predicts only the continuous fields `indices`, and so is faster."""
        indices = list(indices)
        target = self.target.select_fields(indices)
        areas = self.applicability.areas
        return replace(
            self,
            estimator=self.estimator.select_fields(indices),
            target=target,
            applicability=ApplicabilityByField(
                target.fields, [areas[index] for index in indices] if areas[1:] else areas
            ),
            distributions=[self.distributions[index] for index in indices if self.distributions],
            out_of_fold=self.out_of_fold
            and self.out_of_fold.transform_values(lambda values: values[:, indices]),
        )

    def compute_features(self, source: Source, engine: Engine) -> Source:
        """Return a lazy raster of the model's features, derived from the bands of `source`."""
        return self.pipeline.transform(source)

    def get_predictors(self) -> dict[str, Predictor]:
        """Return the function that computes each output raster from features, by output name."""
        target = self.target
        predictors: dict[str, Predictor] = {}
        if target.has_classes:
            predictors["OUTPUT"] = TwoStagePredictor(
                ("class",), self.estimator.predict_cells, self._select_class_codes
            )
            predictors["PROBABILITY"] = TwoStagePredictor(
                target.fields, self.estimator.predict_cells, itemgetter(0)
            )
        elif target.is_cover:
            predictors["OUTPUT"] = TwoStagePredictor(
                ("cover", "lower", "upper"),
                self._predict_fields,
                self._stack_mean_and_limits,
                target.units * 3,
            )
        else:
            predictors["OUTPUT"] = TwoStagePredictor(
                target.names, self._predict_fields, self._get_mean, target.output_units
            )
        if self.distributions:
            names = [f"{field}_{end}" for field in target.fields for end in ("lower", "upper")]
            units = tuple(unit for unit in target.units for _ in range(2))
            predictors["INTERVAL"] = TwoStagePredictor(
                tuple(names), self._predict_fields, self._compute_limits, units
            )
        if self.cutoff is not None:
            predictors["EXCEEDANCE"] = TwoStagePredictor(
                tuple(f"{field}_above" for field in target.fields),
                self._predict_fields,
                self.compute_exceedance,
            )
        return predictors | {"APPLICABILITY": self.applicability}

    def _predict_fields(self, cells: np.ndarray) -> _SharedPredictions:
        """Return predictions, uncertainties and imputed fractions for `cells` (feature, cell)."""
        feature_count = len(cells)
        imputed_fractions = None
        # The imputer appends the imputed fraction as the last band.
        if self.pipeline.imputer is not None:
            feature_count -= 1
            imputed_fractions = cells[-1]
        mean, uncertainty = TargetPostprocessor(self.estimator, feature_count, self.target)(cells)
        return _SharedPredictions(mean, uncertainty, imputed_fractions)

    def _get_mean(self, predictions: _SharedPredictions) -> np.ndarray:
        """Return the predicted values as (field, cell), without their uncertainty."""
        return predictions.mean

    def _select_class_codes(self, predictions: Predictions) -> np.ndarray:
        """Return the code of the most probable class, as (1, cell)."""
        probabilities = predictions.mean
        codes = np.array(self.target.codes, np.float32)[probabilities.argmax(axis=0)]
        return mask_nodata(codes, probabilities[:1])

    def _compute_limits(self, predictions: _SharedPredictions) -> np.ndarray:
        """Return the lower and then the upper limit of each field, as (2 * field, cell)."""
        limits = np.empty((len(self.distributions), 2, predictions.mean.shape[1]), np.float32)
        for field, distribution in enumerate(self.distributions):
            limits[field, 0], limits[field, 1] = distribution.compute_interval(
                predictions.get_field_predictions(field),
                self.confidence_level,
                self.target.low[field],
                self.target.high[field],
            )
        return limits.reshape(-1, limits.shape[2])

    def compute_exceedance(self, predictions: _SharedPredictions | OutOfFoldRecords) -> np.ndarray:
        """Return the probability of a value above `cutoff`, as (field, cell) or (field, plot)."""
        probabilities = [
            distribution.compute_exceedance(
                predictions.get_field_predictions(field),
                cast(float, self.cutoff),
                self.target.low[field],
                self.target.high[field],
            )
            for field, distribution in enumerate(self.distributions)
        ]
        return np.array(probabilities)

    def _stack_mean_and_limits(self, predictions: _SharedPredictions) -> np.ndarray:
        """Return the predictions, followed by their lower and upper limits, as (band, cell)."""
        return np.vstack([predictions.mean, self._compute_limits(predictions)])

    def to_json(self) -> dict[str, Any]:
        return {
            "variables": self.pipeline.to_json(),
            "learner": self.estimator.to_json() | {"method": self.method},
            "target": self.target.to_json(),
            "applicability": [area.to_json() for area in self.applicability.areas],
            "distributions": [item.to_json() for item in self.distributions] or None,
            "errors": self.out_of_fold and self.out_of_fold.to_json(),
        }

    @classmethod
    def from_json(cls, document: JsonReader, inputs: InputSchema) -> SupervisedModel:
        pipeline = FeaturePipeline.from_json(document.read_object("variables"), inputs.names)
        target = Target.from_json(document.read_object("target"))
        feature_count = len(pipeline.origins)
        field_count = len(target.fields)
        estimator_reader = document.read_object("learner")
        method = estimator_reader.read_choice("method", tuple(ESTIMATORS))
        areas = [
            Applicability.from_json(reader, feature_count)
            for reader in document.read_objects("applicability", field_count)
        ]
        document.require_valid(
            len(areas) in (1, field_count), "applicability", "has the wrong length"
        )
        fitted_class = load_estimator_class(method).fitted_class
        estimator = fitted_class.from_json(estimator_reader, feature_count, field_count)
        distributions = []
        if document.has_key("distributions") or target.is_cover:
            readers = document.read_objects_exactly("distributions", field_count)
            distributions = [PredictiveDistribution.from_json(reader) for reader in readers]
        out_of_fold = None
        if document.has_key("errors"):
            out_of_fold = OutOfFoldRecords.from_json(document.read_object("errors"), field_count)
        document.require_valid(
            bool(distributions) or target.has_classes or out_of_fold is None,
            "distributions",
            "is missing",
        )
        applicability = ApplicabilityByField(target.fields, areas)
        return cls(
            inputs, pipeline, method, estimator, target, applicability, distributions, out_of_fold
        )
