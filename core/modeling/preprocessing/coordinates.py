"""Cell coordinates as features, for estimators that model spatial autocorrelation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...json_reader import JsonReader
from ...raster.geodesy import CellMetrics
from ...raster.grid import Grid, Window
from ...raster.resample import transform_pixel_centres
from ..base.input_schema import grid_from_json, grid_to_json
from .transformer import FeatureAppender


class _CoordinatesOrigin(str):
    """The name of the group of coordinate features. It equals no band name of the same text."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _CoordinatesOrigin)

    def __ne__(self, other: object) -> bool:
        return not self == other


COORDINATES_ORIGIN = _CoordinatesOrigin("<coordinates>")
REMOTE_COORDINATE = 1e15  # too far from any training plot to correlate with it


@dataclass(frozen=True)
class Coordinates(FeatureAppender):
    """Append each cell's southward and eastward coordinate on the training `grid`.

    The unit is the height of a training cell. If `grid` is None, both coordinates are
    `REMOTE_COORDINATE`.
    """

    kind = "position"
    grid: Grid | None
    aspect_ratio: float  # cell width divided by cell height

    @classmethod
    def from_grid(cls, grid: Grid) -> Coordinates:
        cell_metrics = CellMetrics(grid)
        return cls(grid, cell_metrics.width / cell_metrics.height)

    def get_feature_names(self, input_names: Sequence[str]) -> list[str]:
        return ["southward", "eastward"]

    def get_origins(self, input_origins: Sequence[str]) -> Sequence[str]:
        """Return each output feature's importance group; the two coordinates share one group."""
        return [*input_origins, COORDINATES_ORIGIN, COORDINATES_ORIGIN]

    def compute_features(
        self, cells: np.ndarray, out: np.ndarray, grid: Grid, window: Window
    ) -> None:
        """Write the southward and eastward coordinates of the cells of `window` to `out`."""
        if self.grid is None:
            out[:] = REMOTE_COORDINATE
            return
        rows, cols = transform_pixel_centres(self.grid, grid, window)
        # Rounding to 1/64 of a cell makes a crop give exactly the same values as the full grid.
        for output_band, coordinates, scale in (
            (out[0], rows, 1),
            (out[1], cols, self.aspect_ratio),
        ):
            finite_coordinates = np.nan_to_num(coordinates, nan=REMOTE_COORDINATE).clip(
                -REMOTE_COORDINATE, REMOTE_COORDINATE
            )
            output_band[:] = np.rint(finite_coordinates * 64) * (scale / 64)

    def to_json(self) -> dict[str, Any]:
        return {"grid": self.grid and grid_to_json(self.grid), "aspect": self.aspect_ratio}

    @classmethod
    def from_json(cls, document: JsonReader, feature_count: int) -> Coordinates:
        grid = grid_from_json(document.read_object("grid")) if document.has_key("grid") else None
        return cls(grid, document.read_number("aspect", 0, 1e3))
