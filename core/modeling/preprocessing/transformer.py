"""The interface of a pipeline step, which derives new features from existing features."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ...json_reader import JsonReader
from ...raster.grid import Grid, Window
from ...raster.source import Source, View


class Transformer(ABC):
    """A step of a `FeaturePipeline`. To load a new subclass, list it in `TRANSFORMER_CLASSES`."""

    kind: ClassVar[str]  # the value of the key `step` in a model file

    @abstractmethod
    def transform(self, source: Source) -> Source:
        """Return the output features of this step, from its input features in `source`."""

    @abstractmethod
    def get_origins(self, input_origins: Sequence[str]) -> Sequence[str]:
        """Return, for each output feature, the name of the band or index that it derives from.

        `input_origins` gives the same for the input features. A band and its focal statistics share
        a name, so permutation importance groups them.
        """

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def from_json(cls, document: JsonReader, feature_count: int) -> Transformer:
        """Load a step that takes `feature_count` input features."""

    @property
    def halo(self) -> int:
        """The number of cells that this step reads on each side of a cell."""
        return 0


class FeatureAppender(Transformer):
    """A transformer that keeps its input features, as float32, and appends new features."""

    @abstractmethod
    def get_feature_names(self, input_names: Sequence[str]) -> list[str]:
        """Return the names of the appended features."""

    @abstractmethod
    def compute_features(
        self, cells: np.ndarray, out: np.ndarray, grid: Grid, window: Window
    ) -> None:
        """Write the appended features of `window` to `out` (feature, row, column).

        `cells` (feature, row, column) holds the input features, padded by `halo` on each side.
        """

    def transform(self, source: Source) -> Source:
        return _AppendedFeaturesView(source, self)

    def get_origins(self, input_origins: Sequence[str]) -> Sequence[str]:
        """Return each output feature's importance group; each new feature is a group of its own."""
        return [*input_origins, *self.get_feature_names(input_origins)]


class _AppendedFeaturesView(View):
    def __init__(self, source: Source, step: FeatureAppender) -> None:
        super().__init__(source)
        self.step = step
        self.dtype = np.float32
        self.names = (*source.names, *step.get_feature_names(source.names))
        self.halo += step.halo

    @property
    def original_bands(self) -> Source:
        """The input raster, before any step appended features to it."""
        return self.source.original_bands

    def read_inside(self, window: Window) -> np.ndarray:
        """Read `window` as (feature, row, column): the input features, then the appended ones."""
        padded_window = window.expand_by(self.step.halo)
        cells = self.source.read(padded_window).astype(np.float32, copy=False)
        out = np.empty((len(self.names), *window.shape), np.float32)
        out[: len(cells)] = cells[window.get_slices_in(padded_window)]
        self.step.compute_features(cells, out[len(cells) :], self.grid, window)
        return out


@dataclass(frozen=True)
class FeatureSelector(Transformer):
    """Keep only the features at `indices`, so that the others need not be computed."""

    kind = "chosen"
    indices: Sequence[int]

    def transform(self, source: Source) -> Source:
        return source.select_bands(self.indices)

    def get_origins(self, input_origins: Sequence[str]) -> Sequence[str]:
        """Return the entries of `input_origins` (source band names) of the selected features."""
        return [input_origins[index] for index in self.indices]

    def to_json(self) -> dict[str, Any]:
        return {"positions": list(self.indices)}

    @classmethod
    def from_json(cls, document: JsonReader, feature_count: int) -> FeatureSelector:
        indices = document.read_indices("positions", -1, feature_count)
        document.require_valid(np.all(np.diff(indices) > 0), "positions", "is not in order")
        return cls(indices.tolist())
