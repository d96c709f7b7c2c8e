"""The sequence of transformers from a raster's bands to an estimator's features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

from ...json_reader import JsonReader
from ...raster.engine import Engine
from ...raster.grid import Grid
from ...raster.predicted import FunctionPredictor, PredictedSource
from ...raster.source import Source
from ...raster.stack import Stack
from ...vector.table import make_unique_names
from .coordinates import Coordinates
from .focal_statistics import FocalStatistics
from .imputation import BandImputer, ImputedView
from .indices import BandProportions, Ndvi
from .one_hot_encoding import OneHotEncoder, find_class_bands, select_continuous_bands
from .pca import PrincipalComponents
from .textures import TextureFeatures
from .transformer import FeatureSelector, Transformer

TRANSFORMER_CLASSES = {
    step.kind: step
    for step in (
        Ndvi,
        BandProportions,
        PrincipalComponents,
        Coordinates,
        FocalStatistics,
        TextureFeatures,
        FeatureSelector,
        OneHotEncoder,
    )
}
# Limits on a pipeline that is loaded from a model file.
MAX_STEPS = 8
MAX_FEATURES = 10_000
MAX_HALO = 1100


@dataclass(frozen=True)
class FeaturePipeline:
    """Impute the continuous `bands` if there is an `imputer`, then apply `steps` in order."""

    bands: tuple[str, ...]
    steps: tuple[Transformer, ...] = ()
    imputer: BandImputer | None = None
    class_bands: tuple[int, ...] = ()  # indices of categorical bands, read only by `OneHotEncoder`

    @classmethod
    def from_source(
        cls,
        source: Source,
        engine: Engine,
        steps: Sequence[Transformer] = (),
        imputer: BandImputer | None = None,
    ) -> FeaturePipeline:
        """Build a pipeline that applies `steps`, then one-hot encodes any categorical bands."""
        pipeline = cls(source.names, tuple(steps), imputer, find_class_bands(source))
        if not pipeline.class_bands:
            return pipeline
        return pipeline.append_steps(
            OneHotEncoder.fit(source, pipeline.class_bands, engine, imputer is not None)
        )

    def append_steps(self, *steps: Transformer) -> FeaturePipeline:
        return replace(self, steps=(*self.steps, *steps))

    def transform(self, source: Source) -> Source:
        """Return the features of `source`.

        With an `imputer`, a last band holds the fraction of each cell's variance that is unknown.
        """
        if self.imputer is None:
            return self.compute_features(source)
        unknown_fraction = FunctionPredictor(("unknown",), self.imputer.fill)
        return source.derive_from_full_extent(
            lambda full_extent: Stack(
                [
                    self.compute_features(full_extent),
                    PredictedSource(
                        select_continuous_bands(full_extent, self.class_bands), [unknown_fraction]
                    ),
                ]
            )
        )

    def compute_features(self, source: Source) -> Source:
        """Return a lazy raster of the predictor variables that `steps` derive from `source`.

        Unlike `transform`, it appends no band for the uncertainty of the imputation.
        """
        return source.derive_from_full_extent(self._apply_steps)

    def _apply_steps(self, full_extent: Source) -> Source:
        """Impute the bands of the uncropped raster `full_extent`, then apply `steps` in order."""
        features = self.impute_bands(full_extent)
        for step in self.steps:
            if isinstance(step, OneHotEncoder):
                features = Stack(
                    [features, step.transform(full_extent.select_bands(self.class_bands))]
                )
            else:
                features = step.transform(features)
        return features

    def impute_bands(self, source: Source) -> Source:
        """Return the continuous bands, with nodata imputed if there is an `imputer`."""
        source = select_continuous_bands(source, self.class_bands)
        return ImputedView(source, self.imputer) if self.imputer else source

    @property
    def origins(self) -> Sequence[str]:
        """For each feature, the name of the band or index from which it is derived.

        A band and its focal statistics share a name, so permutation importance groups them.
        """
        origins: Sequence[str] = [
            name
            for index, name in enumerate(make_unique_names(self.bands))
            if index not in self.class_bands
        ]
        for step in self.steps:
            origins = step.get_origins(origins)
        return origins

    @property
    def one_hot_ranges(self) -> list[range]:
        """The indices of the one-hot features, as one range for each categorical band."""
        index_ranges = []
        for index, step in enumerate(self.steps):
            if isinstance(step, OneHotEncoder):
                first_index = len(replace(self, steps=self.steps[:index]).origins)
                boundaries = accumulate(map(len, step.codes), initial=first_index)
                index_ranges += [range(start, stop) for start, stop in pairwise(boundaries)]
        return index_ranges

    @property
    def halo(self) -> int:
        """The number of cells that all steps together read on each side of a cell."""
        return sum(step.halo for step in self.steps)

    def replace_training_grid(self, grid: Grid | None) -> FeaturePipeline:
        """Return a copy whose coordinate features are measured on `grid`."""
        steps = [
            replace(step, grid=grid) if isinstance(step, Coordinates) else step
            for step in self.steps
        ]
        return replace(self, steps=tuple(steps))

    def to_json(self) -> dict[str, Any]:
        steps = [{"step": step.kind} | step.to_json() for step in self.steps]
        imputer = self.imputer and self.imputer.to_json()
        return {"steps": steps, "filler": imputer, "classes": list(self.class_bands) or None}

    @classmethod
    def from_json(cls, document: JsonReader, bands: tuple[str, ...]) -> FeaturePipeline:
        class_indices = (
            document.read_indices("classes", -1, len(bands)) if document.has_key("classes") else ()
        )
        pipeline = cls(bands, class_bands=tuple(map(int, class_indices)))
        document.require_valid(pipeline.origins, "classes", "is too long")
        if document.has_key("filler"):
            imputer = BandImputer.from_json(document.read_object("filler"), len(pipeline.origins))
            pipeline = replace(pipeline, imputer=imputer)
        for step_document in document.read_objects("steps", MAX_STEPS, optional=True):
            step = TRANSFORMER_CLASSES[
                step_document.read_choice("step", tuple(TRANSFORMER_CLASSES))
            ].from_json(step_document, len(pipeline.origins))
            pipeline = pipeline.append_steps(step)
            is_within_limits = len(pipeline.origins) <= MAX_FEATURES and pipeline.halo <= MAX_HALO
            document.require_valid(is_within_limits, "steps", "are too many, or too wide")
            encodes_every_class_band = not isinstance(step, OneHotEncoder) or len(
                step.codes
            ) == len(class_indices)
            document.require_valid(encodes_every_class_band, "classes", "has the wrong length")
        return pipeline
