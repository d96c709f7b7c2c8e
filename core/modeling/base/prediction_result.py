"""A model together with the features of one raster, from which each output map is computed."""

from __future__ import annotations

from dataclasses import dataclass

from ...arrays import Map
from ...errors import require
from ...parameters import MISSING_CUTOFF_MESSAGE
from ...raster.engine import Engine
from ...raster.predicted import PredictedSource, Predictor
from ...raster.source import Source
from .model import Model

OUTPUT_DESCRIPTIONS = {
    "INTERVAL": "prediction interval",
    "APPLICABILITY": "area of applicability",
    "DIVERSITY": "diversity indices",
    "TYPES": "vegetation types",
    "SPECIES_MAP": "species",
}


@dataclass(frozen=True)
class PredictionResult:
    feature_source: Source
    model: Model

    def interval(self, threads: int | None = None) -> Map:
        """Map the prediction interval at `confidence`, as `<field>_lower` and `<field>_upper`."""
        return self._compute_map("INTERVAL", threads)

    def map_exceedance(self, threads: int | None = None) -> Map:
        """Map the probability of a value above `cutoff`, as bands `<field>_above`."""
        return self._compute_map("EXCEEDANCE", threads)

    def applicability(self, threads: int | None = None) -> Map:
        """Map the area of applicability, as bands `distance`, `index` and `inside`."""
        return self._compute_map("APPLICABILITY", threads)

    def probability(self, threads: int | None = None) -> Map:
        """Map the probability of each class of a classifier, as one band per class."""
        return self._compute_map("PROBABILITY", threads)

    def map_diversity(self, threads: int | None = None) -> Map:
        """Map a community model's bands `richness`, `shannon` and `simpson`."""
        return self._compute_map("DIVERSITY", threads)

    def map_types(self, threads: int | None = None) -> Map:
        """Map a community model's vegetation types, numbered from 1."""
        return self._compute_map("TYPES", threads)

    def map_species(self, threads: int | None = None) -> Map:
        """Map the abundance, or probability of presence, of a community model's species."""
        return self._compute_map("SPECIES_MAP", threads)

    def _compute_map(self, output_name: str, threads: int | None) -> Map:
        with Engine(threads) as engine:
            return self.to_map(engine, output_name)

    def to_map(self, engine: Engine, output_name: str = "OUTPUT") -> Map:
        """Predict the output `output_name` for the whole raster, and return it as a `Map`."""
        return Map.from_sources(
            engine,
            PredictedSource(self.feature_source, [self.get_predictor(output_name)]),
            details=self,
        )

    def get_predictor(self, output_name: str) -> Predictor:
        """Return the predictor of an output. Raise `InputError` if the model has no such output."""
        predictors = self.model.get_predictors()
        description = OUTPUT_DESCRIPTIONS.get(output_name, output_name.lower())
        hint = f"Skip {output_name}"
        # Two predictors indicate a supervised model from a file of format 1, which has only the
        # outputs OUTPUT and APPLICABILITY. Fitting it again adds INTERVAL.
        if output_name == "INTERVAL" and len(predictors) == 2:
            hint += ", or fit it again"
        require(output_name != "EXCEEDANCE" or output_name in predictors, MISSING_CUTOFF_MESSAGE)
        require(output_name in predictors, f"This model has no {description}. {hint}.")
        return predictors[output_name]
