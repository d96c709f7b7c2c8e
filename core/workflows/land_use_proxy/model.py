"""The storable model of a land use: spectral clusters, SRPC rules and a similarity threshold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...json_reader import JsonReader, to_json_list
from ...modeling.base.input_schema import InputSchema
from ...modeling.base.model import Model
from ...modeling.clustering.clusters import Clusters
from ...modeling.clustering.settings import MAX_CLUSTERS
from ...raster.engine import Engine
from ...raster.predicted import PredictedSource, Predictor
from ...raster.source import Source
from .classes import ClassMap
from .limits import MAX_STRETCH, MAX_TRAINING_AREAS
from .rules import Rules
from .similarity import Similarity


@dataclass(frozen=True)
class SimilarityThreshold:
    """Predicts 1 where the similarity is at least `min_similarity`, and 0 elsewhere."""

    min_similarity: float
    names = ("proxy",)

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Return 1 where band 0 of `cells` reaches `min_similarity`, else 0; NaN for nodata."""
        similarity = cells[:1]
        is_match = similarity >= np.float32(self.min_similarity)
        return np.where(np.isnan(similarity), np.float32(np.nan), is_match)


@dataclass(frozen=True)
class ProxyModel(Model):
    """A Spatial Relational Post Classification model, with one `Rules` per training area."""

    kind = "srpc"
    inputs: InputSchema
    clusters: Clusters | None  # None if the input is already a class raster
    rules: Sequence[Rules]
    stretch: float
    estimator: SimilarityThreshold

    @property
    def is_continuous(self) -> bool:
        """Whether the input is imagery that the model clusters, and not already a class raster."""
        return self.clusters is not None

    def get_predictors(self) -> dict[str, Predictor]:
        """Return the predictor of OUTPUT, which thresholds the similarity to a map of 1 and 0."""
        return {"OUTPUT": self.estimator}

    def compute_features(self, source: Source, engine: Engine) -> Source:
        """Return a lazy raster of each cell's similarity, from 0 to 1, to the training areas."""
        class_values = np.concatenate([area_rules.classes for area_rules in self.rules])
        classes = np.unique(class_values.astype(source.dtype))
        class_source = PredictedSource(source, [self.clusters]) if self.clusters else source
        return Similarity(ClassMap(class_source, classes, engine, 0.2), self.rules, self.stretch)

    def to_json(self) -> dict[str, Any]:
        return {
            "clusters": self.clusters and self.clusters.to_json(),
            "stretch": self.stretch,
            "min_similarity": self.estimator.min_similarity,
            "rules": [_serialize_rules(area_rules) for area_rules in self.rules],
        }

    @classmethod
    def from_json(cls, reader: JsonReader, inputs: InputSchema) -> ProxyModel:
        band_count = len(inputs.names)
        has_clusters = reader.has_key("clusters")
        reader.require_valid(has_clusters or band_count == 1, "clusters", "is missing")
        rules = list(map(_parse_rules, reader.read_objects("rules", MAX_TRAINING_AREAS)))
        classes = {value for area_rules in rules for value in area_rules.classes}
        reader.require_valid(len(classes) <= MAX_CLUSTERS, "rules", "has too many classes")
        clusters = None
        if has_clusters:
            clusters = Clusters.from_json(reader.read_object("clusters"), band_count)
        stretch = reader.read_number("stretch", 0, MAX_STRETCH)
        threshold = SimilarityThreshold(reader.read_number("min_similarity", 0, 1))
        return cls(inputs, clusters, rules, stretch, threshold)


def _serialize_rules(rules: Rules) -> dict[str, Any]:
    """Return one training area's classes, weights and between-class distances as JSON data."""
    return {
        "feature": rules.feature_id,
        "classes": to_json_list(rules.classes),
        "cells": to_json_list(rules.cell_counts),
        "weights": to_json_list(rules.weights),
        "distances": to_json_list(rules.distances),
    }


def _parse_rules(reader: JsonReader) -> Rules:
    """Read and validate one training area's classes, weights and between-class distances."""
    classes = reader.read_array("classes", -1, low=-1e18, high=1e18)
    class_count = len(classes)
    reader.require_valid(np.all(np.diff(classes) > 0), "classes", "is not in order")
    cell_counts = reader.read_array("cells", class_count, low=1)
    weights = reader.read_array("weights", class_count, low=1e-30, high=1e30)
    distances = reader.read_array("distances", class_count, class_count, low=0, high=1e12)
    feature_id = reader.read_integer("feature", -(2**63), 2**63)
    return Rules(feature_id, classes, cell_counts, weights, distances)
