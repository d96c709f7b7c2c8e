"""Weighted sums of radial basis functions: the nonlinear terms of a Gaussian process.

At distance d from its centre, with t = d * rate, a spatial function is e(t) (exponential), and a
smooth one is e(t) * (1 + t) (Matern 3/2). Here e(t) = (1 - t / 64)^64 approximates exp(-t), and is
0 from t = 24. Each function is evaluated once for all fields, which differ only in their weights.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ... import simd
from ...jit import compile_inline, compile_kernel
from ...json_reader import JsonReader, to_json_float32_list
from ...simd import LANE_COUNT
from .blocks import BLOCK_SIZE, allocate_block, iterate_blocks

MAX_POINTS = 2000
MAX_RANGE_COUNT = 4
MAX_SCALED_DISTANCE = 24.0
MAX_LATTICE_STEP = 2**30
CELLS_PER_SEARCH = 8 * BLOCK_SIZE  # cells that share one search for the plots near them


@dataclass(frozen=True, eq=False)
class SmoothExpansion:
    """Matern functions in feature space, centred on `points`. All arrays are float32."""

    factors: np.ndarray  # (feature,): scales the features before distances are computed
    points: np.ndarray  # (point, feature), already scaled
    weights: np.ndarray  # (field, point)

    @cached_property
    def _packed_matrices(self) -> tuple[np.ndarray, np.ndarray]:
        """`points` and `weights`, in panels of PANEL_ROWS rows."""
        return simd.pack_weights(self.points), simd.pack_weights(self.weights)

    def evaluate_block(self, block: np.ndarray, out: np.ndarray) -> None:
        """Write each field's sum at the first features of `block` (feature, cell) to `out`.

        Both come from `allocate_block`, and `out` has `pad_row_count(field count)` rows.
        """
        _evaluate_smooth(block, self.factors, *self._packed_matrices, out)

    def select_fields(self, indices: Sequence[int]) -> SmoothExpansion:
        return replace(self, weights=self.weights[indices])

    def to_json(self) -> dict[str, Any]:
        return {
            "factors": to_json_float32_list(self.factors),
            "points": to_json_float32_list(self.points),
            "weights": to_json_float32_list(self.weights),
        }

    @classmethod
    def from_json(
        cls, document: JsonReader, max_feature_count: int, field_count: int
    ) -> SmoothExpansion:
        factors = document.read_points("factors", 1, max_feature_count)[:, 0].copy()
        points = document.read_points("points", len(factors), MAX_POINTS)
        return cls(factors, points, document.read_matrix("weights", field_count, len(points)))


@dataclass(frozen=True, eq=False)
class SpatialExpansion:
    """Exponential functions of one or more ranges around plot locations, in units of cells."""

    points: np.ndarray  # float32 (point, 2)
    rates: np.ndarray  # float32 (range,): the inverse ranges
    weights: np.ndarray  # float32 (field, range * point)
    # If this is 2 or more, the sum is evaluated only on a fixed lattice with this spacing in cells,
    # and interpolated bilinearly. That is faster, and does not depend on the tiling.
    lattice_step: int

    def evaluate(self, coordinates: np.ndarray) -> np.ndarray:
        """Return each field's sum at finite float32 `coordinates` (2, cell), as (field, cell)."""
        if self.lattice_step < 2:
            return self._evaluate_exactly(coordinates)
        step = np.float32(self.lattice_step)
        fractions = coordinates / step
        corners = np.floor(fractions)  # the top left lattice node of each cell's square
        fractions -= corners
        origin = corners.min(axis=1, keepdims=True)
        height, width = (int(side) + 2 for side in corners.max(axis=1) - origin[:, 0])
        cell_count = coordinates.shape[1]
        if height * width <= 4 * cell_count:
            nodes = origin + np.indices((height, width), np.float32).reshape(2, -1)
            rows, columns = corners - origin
            top_left_nodes = rows.astype(np.uint32) * np.uint32(width) + columns.astype(np.uint32)
        else:  # the cells are scattered, so each gets its own square of four nodes
            square = np.indices((2, 2), np.float32).reshape(2, 1, 4)
            nodes = (corners[..., None] + square).reshape(2, -1)
            top_left_nodes, width = np.arange(0, 4 * cell_count, 4, dtype=np.uint32), 2
        out = np.empty((len(self.weights), cell_count), np.float32)
        _interpolate(self._evaluate_exactly(nodes * step), top_left_nodes, width, fractions, out)
        return out

    def _evaluate_exactly(self, coordinates: np.ndarray) -> np.ndarray:
        """Return each field's sum at `coordinates` (2, cell), without interpolation."""
        field_count, cell_count = len(self.weights), coordinates.shape[1]
        out = np.zeros((field_count, cell_count), np.float32)
        block = allocate_block(2, cell_count)
        sums = allocate_block(simd.pad_row_count(field_count), cell_count)
        for first_cell in range(0, cell_count, CELLS_PER_SEARCH):
            batch = np.s_[:, first_cell : first_cell + CELLS_PER_SEARCH]
            is_near = self._find_nearby_points(coordinates[batch])
            if not is_near.any():
                continue
            points = self.points[is_near]
            weights = simd.pack_weights(self.weights[:, np.tile(is_near, len(self.rates))])
            for start, stop in iterate_blocks(coordinates[batch].shape[1]):
                block[:, : stop - start] = coordinates[batch][:, start:stop]
                _evaluate_spatial(block, points, self.rates, weights, sums)
                out[batch][:, start:stop] = sums[:field_count, : stop - start]
        return out

    def _find_nearby_points(self, coordinates: np.ndarray) -> np.ndarray:
        """Return a mask of `points` that omits those whose functions are 0 at all `coordinates`."""
        nearest = self.points.clip(coordinates.min(axis=1), coordinates.max(axis=1))
        distances = np.hypot(*(self.points - nearest).T.astype(float))
        return distances * self.rates.min() < 1.001 * MAX_SCALED_DISTANCE

    def select_fields(self, indices: Sequence[int]) -> SpatialExpansion:
        return replace(self, weights=self.weights[indices])

    def to_json(self) -> dict[str, Any]:
        return {
            "points": to_json_float32_list(self.points),
            "rates": to_json_float32_list(self.rates),
            "weights": to_json_float32_list(self.weights),
            "lattice_step": self.lattice_step,
        }

    @classmethod
    def from_json(cls, document: JsonReader, field_count: int) -> SpatialExpansion:
        points = document.read_points("points", 2, MAX_POINTS)
        rates = document.read_points("rates", 1, MAX_RANGE_COUNT)[:, 0].copy()
        weights = document.read_matrix("weights", field_count, len(rates) * len(points))
        lattice_step = document.read_integer("lattice_step", 1, MAX_LATTICE_STEP)
        return cls(points, rates, weights, lattice_step)


def choose_lattice_step(rates: np.ndarray, steps_per_range: float) -> int:
    """Return the largest power of 2 that fits `steps_per_range` times in the shortest range."""
    shortest_range = 1 / np.clip(rates.max(), 1e-9, 1)
    return int(2 ** max(np.floor(np.log2(shortest_range / steps_per_range)), 0))


@compile_inline
def _compute_decay(scaled_distances: Any) -> Any:
    """Return (1 - t / 64)^64 for a vector of scaled distances t."""
    power = simd.multiply_add(scaled_distances, simd.broadcast(-1 / 64), simd.broadcast(1.0))
    for _ in range(6):
        power = simd.multiply(power, power)
    return power


@compile_inline
def _limit_support(scaled_distances: Any, values: Any) -> Any:
    """Return the vector `values`, with 0 where the scaled distance is too large, or is NaN."""
    is_near = simd.is_greater(simd.broadcast(MAX_SCALED_DISTANCE), scaled_distances)
    return simd.select(is_near, values, simd.broadcast(0.0))


@compile_inline
def _add_squared_difference(total: Any, values: Any, coordinate: float) -> Any:
    """Return the vector `total + (values - coordinate)^2`."""
    differences = simd.subtract(values, simd.broadcast(coordinate))
    return simd.multiply_add(differences, differences, total)


@compile_inline
def _write_squared_distances(cells: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    """Write the squared distances from the packed `points` to `cells` (feature, lane) to `out`."""
    for panel in range(len(points)):
        sum_0 = sum_1 = sum_2 = sum_3 = sum_4 = sum_5 = simd.broadcast(0.0)
        for feature in range(len(cells)):
            values = simd.load(cells, feature * LANE_COUNT)
            sum_0 = _add_squared_difference(sum_0, values, points[panel, feature, 0])
            sum_1 = _add_squared_difference(sum_1, values, points[panel, feature, 1])
            sum_2 = _add_squared_difference(sum_2, values, points[panel, feature, 2])
            sum_3 = _add_squared_difference(sum_3, values, points[panel, feature, 3])
            sum_4 = _add_squared_difference(sum_4, values, points[panel, feature, 4])
            sum_5 = _add_squared_difference(sum_5, values, points[panel, feature, 5])
        simd.store_panel(out, panel, 0, (sum_0, sum_1, sum_2, sum_3, sum_4, sum_5))


@compile_kernel
def _evaluate_smooth(
    block: np.ndarray,
    factors: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the weighted sums of Matern functions at the cells of `block` to `out`."""
    feature_count, width = len(factors), block.shape[1]
    cells = np.empty((feature_count, LANE_COUNT), np.float32)
    basis = np.empty((len(points) * simd.PANEL_ROWS, LANE_COUNT), np.float32)
    for start in range(0, width, LANE_COUNT):
        for feature in range(feature_count):
            values = simd.load(block, feature * width + start)
            values = simd.multiply(values, simd.broadcast(factors[feature]))
            simd.store(cells, feature * LANE_COUNT, values)
        _write_squared_distances(cells, points, basis)
        for index in range(0, basis.size, LANE_COUNT):
            distances = simd.compute_square_root(simd.load(basis, index))
            decay = _compute_decay(distances)
            matern = simd.multiply_add(decay, distances, decay)
            simd.store(basis, index, _limit_support(distances, matern))
        simd.multiply_panel(weights, basis, 0, out, start)


@compile_kernel
def _evaluate_spatial(
    block: np.ndarray, points: np.ndarray, rates: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Write the weighted sums of exponential functions at the coordinates in `block` to `out`."""
    point_count, width = len(points), block.shape[1]
    distances = np.empty((point_count, LANE_COUNT), np.float32)
    basis = np.empty((len(rates) * point_count, LANE_COUNT), np.float32)
    for start in range(0, width, LANE_COUNT):
        rows, columns = simd.load(block, start), simd.load(block, width + start)
        for point in range(point_count):
            squares = _add_squared_difference(simd.broadcast(0.0), rows, points[point, 0])
            squares = _add_squared_difference(squares, columns, points[point, 1])
            simd.store(distances, point * LANE_COUNT, simd.compute_square_root(squares))
        for range_index in range(len(rates)):
            rate = simd.broadcast(rates[range_index])
            for index in range(0, distances.size, LANE_COUNT):
                scaled = simd.multiply(simd.load(distances, index), rate)
                values = _limit_support(scaled, _compute_decay(scaled))
                simd.store(basis, range_index * distances.size + index, values)
        simd.multiply_panel(weights, basis, 0, out, start)


@compile_kernel
def _interpolate(
    lattice: np.ndarray,
    top_left_nodes: np.ndarray,
    width: int,
    fractions: np.ndarray,
    out: np.ndarray,
) -> None:
    """Interpolate `lattice` (field, node), with `width` nodes in a row, into `out` (field, cell).

    `fractions` (2, cell) is each cell's offset from its top left node, in lattice steps.
    """
    for field in range(len(lattice)):
        values = lattice[field]
        for cell in range(len(top_left_nodes)):
            top_node = np.uint64(top_left_nodes[cell])
            bottom_node = top_node + np.uint64(width)
            top, bottom = values[top_node], values[bottom_node]
            top += (values[top_node + np.uint64(1)] - top) * fractions[1, cell]
            bottom += (values[bottom_node + np.uint64(1)] - bottom) * fractions[1, cell]
            out[field, cell] = top + (bottom - top) * fractions[0, cell]
