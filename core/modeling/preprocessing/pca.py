"""Principal components as features, which summarize many correlated bands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...json_reader import JsonReader
from ...statistics.linear_transform import LinearTransform
from ...vector.table import make_unique_names
from .transformer import FeatureAppender

MAX_COMPONENTS = 10


@dataclass(frozen=True)
class PrincipalComponents(FeatureAppender):
    kind = "components"
    projection: LinearTransform

    def get_feature_names(self, input_names: Sequence[str]) -> list[str]:
        component_numbers = range(1, len(self.projection.weights) + 1)
        return make_unique_names(
            [f"component {number}" for number in component_numbers], input_names
        )

    def compute_features(self, cells: np.ndarray, out: np.ndarray, *_: object) -> None:
        out[:] = self.projection(cells.reshape(len(cells), -1)).reshape(out.shape)

    def to_json(self) -> dict[str, Any]:
        return self.projection.to_json()

    @classmethod
    def from_json(cls, document: JsonReader, feature_count: int) -> PrincipalComponents:
        return cls(LinearTransform.from_json(document, feature_count, MAX_COMPONENTS))
