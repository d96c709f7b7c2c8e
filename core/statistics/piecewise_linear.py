"""A piecewise linear function that is fast to evaluate on raster cells."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..jit import compile_kernel
from ..json_reader import JsonReader, to_json_list

MAX_KNOT_COUNT = 64
MAX_MAGNITUDE = 3e38  # about the largest float32
BLOCK_SIZE = 1024  # cells whose running sums stay in the first-level cache


@dataclass(frozen=True, eq=False)
class PiecewiseLinear:
    """Interpolates `values` between increasing `knots`, and extrapolates its end segments."""

    knots: np.ndarray
    values: np.ndarray

    @classmethod
    def from_line(cls, intercept: float, slope: float) -> PiecewiseLinear:
        return cls(np.array([0.0, 1.0]), np.array([intercept, intercept + slope], float))

    @cached_property
    def inverse(self) -> PiecewiseLinear:
        """The inverse function, for strictly increasing `values`."""
        return PiecewiseLinear(self.values, self.knots)

    @cached_property
    def _slopes(self) -> np.ndarray:
        """The slope of each segment between two consecutive knots."""
        return np.diff(self.values) / np.diff(self.knots)

    def evaluate(self, x: ArrayLike) -> np.ndarray:
        """Return the function of `x`, of any shape, in double precision."""
        segments = np.searchsorted(self.knots[1:-1], x, "right")
        return self.values[segments] + self._slopes[segments] * (x - self.knots[segments])

    def evaluate_cells(self, cells: np.ndarray) -> np.ndarray:
        """Return the function of `cells` (cell,) in single precision, without a search per cell."""
        out = np.zeros(len(cells), np.float32)
        _sum_segments(np.ascontiguousarray(cells, np.float32), self._segments, out)
        out += np.float32(self.values[0])
        return out

    @cached_property
    def _segments(self) -> np.ndarray:
        """Each segment's first knot, slope, and limits of the distance from that knot."""
        low, high = np.zeros(len(self._slopes)), np.diff(self.knots)
        low[0], high[-1] = -np.inf, np.inf
        segments = np.column_stack([self.knots[:-1], self._slopes, low, high])
        return segments.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE).astype(np.float32)

    def to_json(self) -> list[float]:
        return to_json_list(np.column_stack([self.knots, self.values]))

    @classmethod
    def from_json(
        cls, document: JsonReader, key: str, is_invertible: bool = False
    ) -> PiecewiseLinear:
        """Read the pairs of knot and value at `key`."""
        points = document.read_array(key, -1, 2, low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE)
        document.require_valid(2 <= len(points) <= MAX_KNOT_COUNT, key, "has the wrong length")
        steps = np.diff(points if is_invertible else points[:, :1], axis=0)
        document.require_valid((steps > 1e-200).all(), key, "is not increasing")
        return cls(*points.T)


@compile_kernel
def _sum_segments(cells: np.ndarray, segments: np.ndarray, out: np.ndarray) -> None:
    """Add to `out` the rise of each of `segments` (segment, 4) up to the value of each cell."""
    for start in range(0, len(cells), BLOCK_SIZE):
        values, sums = cells[start : start + BLOCK_SIZE], out[start : start + BLOCK_SIZE]
        for segment in range(len(segments)):
            knot, slope = segments[segment, 0], segments[segment, 1]
            low, high = segments[segment, 2], segments[segment, 3]
            for cell in range(len(values)):
                distance = values[cell] - knot
                distance = low if distance < low else distance
                distance = high if distance > high else distance
                sums[cell] += slope * distance
