"""Fitted clusters, as a predictor and as a saved model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...json_reader import JsonReader, to_json_list
from ...raster.predicted import Predictor
from ...statistics.distances import find_nearest_points
from ...statistics.standardization import Standardizer
from ..base.input_schema import InputSchema
from ..base.model import Model
from .settings import MAX_CLUSTERS


@dataclass(frozen=True)
class Clusters:
    """Cluster centres, with the standardization of the bands that they were fitted in."""

    scaling: Standardizer
    centres: np.ndarray  # (cluster, band), standardised
    names = ("cluster",)

    def __len__(self) -> int:
        return len(self.centres)

    def assign_labels(self, cells: np.ndarray) -> np.ndarray:
        """Return the index of the nearest centre for `cells` (feature, n), or -1 for nodata.

        Features after the clustered bands are ignored.
        """
        band_count = self.centres.shape[1]
        return find_nearest_points(cells[:band_count], self.scaling, self.centres).point_indices

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Return cluster numbers (1, n), counted from 1, with NaN for nodata."""
        # Nodata cells have the label -1, which selects the NaN at the end of this lookup table.
        cluster_numbers = np.array([*range(1, len(self) + 1), np.nan], np.float32)
        return cluster_numbers.take(self.assign_labels(cells))[None]

    @property
    def centres_in_band_units(self) -> np.ndarray:
        """The centres (cluster, band) in the original units of the bands."""
        offset, factor = self.scaling
        return offset + self.centres / np.where(factor, factor, 1)

    def to_json(self) -> dict[str, Any]:
        return self.scaling.to_json() | {"centres": to_json_list(self.centres)}

    @classmethod
    def from_json(cls, document: JsonReader, band_count: int) -> Clusters:
        centres = document.read_points("centres", band_count, MAX_CLUSTERS)
        return cls(Standardizer.from_json(document, band_count), centres)


@dataclass(frozen=True)
class ClusterModel(Model):
    kind = "kmeans"
    inputs: InputSchema
    clusters: Clusters

    def get_predictors(self) -> dict[str, Predictor]:
        return {"OUTPUT": self.clusters}

    def to_json(self) -> dict[str, Any]:
        return {"clusters": self.clusters.to_json()}

    @classmethod
    def from_json(cls, document: JsonReader, inputs: InputSchema) -> ClusterModel:
        return cls(inputs, Clusters.from_json(document.read_object("clusters"), len(inputs.names)))
