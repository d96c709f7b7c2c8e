"""The model of `map_communities`, which divides the fields of one regression among its outputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from ...json_reader import JsonReader
from ...modeling.base.input_schema import InputSchema
from ...modeling.base.model import Model
from ...modeling.dataset.target import mask_nodata
from ...modeling.training.supervised_model import SupervisedModel
from ...palettes import choose_class_colours
from ...raster.engine import Engine
from ...raster.grid import Grid
from ...raster.predicted import Predictor, TwoStagePredictor
from ...raster.source import Source
from .composition import AXIS_NAMES, DIVERSITY_NAMES
from .settings import MAX_TYPE_COUNT

NO_PLANTS_NAME = "no plants"
NO_PLANTS_COLOUR = "#e0e0e0"
AXIS_FIELDS = range(len(AXIS_NAMES))
DIVERSITY_FIELDS = range(AXIS_FIELDS.stop, AXIS_FIELDS.stop + len(DIVERSITY_NAMES))


@dataclass(frozen=True, eq=False)
class CommunityModel(Model):
    """`regression` predicts the axes, diversity, type indicators, then species or groups."""

    kind = "communities"
    inputs: InputSchema
    regression: SupervisedModel
    type_count: int

    @property
    def type_fields(self) -> range:
        """The indices of the regression's fields that indicate the vegetation types."""
        return range(DIVERSITY_FIELDS.stop, DIVERSITY_FIELDS.stop + self.type_count)

    @property
    def species_fields(self) -> range:
        """The indices of the regression's fields that are species or species groups."""
        return range(self.type_fields.stop, len(self.regression.target.fields))

    @property
    def type_names(self) -> dict[int, str]:
        """The name of each vegetation type, by its code in TYPES."""
        fields = self.regression.target.fields
        return {code: fields[index] for code, index in enumerate(self.type_fields, 1)}

    @property
    def type_colours(self) -> list[str]:
        """The colour of each vegetation type, in which a type without plants is grey."""
        colours = choose_class_colours(self.type_count)
        return [
            NO_PLANTS_COLOUR if name == f"{code}: {NO_PLANTS_NAME}" else colour
            for (code, name), colour in zip(self.type_names.items(), colours, strict=True)
        ]

    @property
    def axis_limits(self) -> list[tuple[float, float]]:
        """The range of each axis that a colour composite spans: most of the plots' scores."""
        records = self.regression.out_of_fold
        scores = records.observed[:, AXIS_FIELDS] if records else np.zeros((1, len(AXIS_FIELDS)))
        limits = np.percentile(scores, (5, 95), axis=0).T.tolist()
        return [(low, high) if low < high else (-1, 1) for low, high in limits]

    @property
    def class_bands(self) -> tuple[int, ...]:
        """The indices of the categorical input bands."""
        return self.regression.class_bands

    @property
    def uses_windows(self) -> bool:
        """Whether any feature depends on neighbouring cells, as focal statistics do."""
        return self.regression.uses_windows

    def replace_training_grid(self, grid: Grid | None) -> CommunityModel:
        """Return a copy whose reference pixels and features are located on `grid`."""
        regression = self.regression.replace_training_grid(grid)
        return replace(self, inputs=regression.inputs, regression=regression)

    def configure_outputs(self, confidence_level: float, cutoff: float | None) -> CommunityModel:
        """Return a copy with this interval `confidence_level` and exceedance `cutoff`."""
        return replace(self, regression=self.regression.configure_outputs(confidence_level, cutoff))

    def compute_features(self, source: Source, engine: Engine) -> Source:
        return self.regression.compute_features(source, engine)

    def select_summable_model(self) -> SupervisedModel:
        """Return the regression of diversity and the species, which are the measured fields."""
        return self.regression.select_fields([*DIVERSITY_FIELDS, *self.species_fields])

    def get_predictors(self) -> dict[str, Predictor]:
        """Return the function that computes each output raster from features, by output name."""
        return dict(self._predictors)

    @cached_property
    def _predictors(self) -> dict[str, Predictor]:
        """The function that computes each output raster from features, by output name.

        OUTPUT, DIVERSITY and TYPES share one prediction, which omits the species.
        """

        def get_field_predictors(fields: Sequence[int]) -> dict[str, Predictor]:
            """Return the predictors, by output name, of a regression of only `fields` (indices)."""
            return self.regression.select_fields(fields).get_predictors()

        shared = get_field_predictors(range(self.type_fields.stop))["OUTPUT"]
        diversity = get_field_predictors(DIVERSITY_FIELDS)
        return {
            "OUTPUT": TwoStagePredictor(AXIS_NAMES, shared, itemgetter(list(AXIS_FIELDS))),
            "DIVERSITY": TwoStagePredictor(
                DIVERSITY_NAMES, shared, itemgetter(list(DIVERSITY_FIELDS))
            ),
            "TYPES": TwoStagePredictor(("type",), shared, _select_type_codes),
            "SPECIES_MAP": get_field_predictors(self.species_fields)["OUTPUT"],
            **{name: diversity[name] for name in ("INTERVAL", "EXCEEDANCE") if name in diversity},
            "APPLICABILITY": self.regression.applicability,
        }

    def to_json(self) -> dict[str, Any]:
        return self.regression.to_json() | {"type_count": self.type_count}

    @classmethod
    def from_json(cls, document: JsonReader, inputs: InputSchema) -> CommunityModel:
        regression = SupervisedModel.from_json(document, inputs)
        model = cls(inputs, regression, document.read_integer("type_count", 2, MAX_TYPE_COUNT))
        target = regression.target
        has_community_fields = target.is_measure and len(model.species_fields) > 0
        document.require_valid(has_community_fields, "target", "lacks the fields of a community")
        document.require_valid(regression.method == "ensemble", "learner", "is not the ensemble")
        document.require_valid(bool(regression.distributions), "distributions", "is missing")
        return model


def _select_type_codes(predictions: np.ndarray) -> np.ndarray:
    """Return the code of the most probable type as (1, cell), from all fields but the species."""
    probabilities = predictions[DIVERSITY_FIELDS.stop :]
    codes = (probabilities.argmax(axis=0) + 1).astype(np.float32)
    return mask_nodata(codes, probabilities[:1])
