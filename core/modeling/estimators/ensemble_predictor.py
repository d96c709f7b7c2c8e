"""The fitted form of the ensemble and of kriging: a trend, kernel expansions and trees, summed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ... import simd
from ...jit import compile_kernel
from ...json_reader import JsonReader, to_json_float32_list, to_json_list
from ...statistics.linear_transform import LinearTransform
from .base import FittedEstimator, Predictions
from .blocks import allocate_block, drop_invalid_cells, iterate_blocks, restore_invalid_cells
from .kernel_expansion import SmoothExpansion, SpatialExpansion
from .trees import Trees

MAX_PROJECTED_FEATURES = 256
MAX_COORDINATE = 1e16
# The keys of the arrays of `FieldScaling` in a model file.
SCALING_KEYS = (
    *("offset", "deviation", "intercept", "square_root"),
    *("tree_weight", "uncertainty_factor", "low", "high"),
)


class FieldScaling(NamedTuple):
    """How the terms of a `JointPredictor` combine into each field. All arrays have shape (field,).

    With p the sum of `intercepts`, the trend, the smooth term and the spatial term, a prediction is
    `offsets + deviations * (p + tree_weights * trees + residual term)`, clipped to `low`..`high`.
    """

    offsets: np.ndarray
    deviations: np.ndarray
    intercepts: np.ndarray
    # 1 for a field with a square-root transform: max(p, 0)^2 then replaces p in the formula above.
    is_square_root: np.ndarray
    tree_weights: np.ndarray
    uncertainty_factors: np.ndarray  # converts the trees' standard deviation to the field's unit
    low: np.ndarray
    high: np.ndarray

    def to_json(self) -> dict[str, Any]:
        return {
            key: to_json_list(values.astype(float))
            for key, values in zip(SCALING_KEYS, self, strict=True)
        }

    @classmethod
    def from_json(cls, document: JsonReader, field_count: int) -> FieldScaling:
        return cls(
            *(document.read_array(key, field_count, low=-1e35, high=1e35) for key in SCALING_KEYS)
        )


@dataclass(frozen=True, eq=False)
class JointPredictor:
    """The model of fields that share their kernel functions and the splits of their trees."""

    fields: Sequence[int]  # the indices of this model's fields among those of the `FittedEnsemble`
    scaling: FieldScaling
    slopes: np.ndarray  # (field, feature): coefficients of the linear trend in centred features
    # Its inputs are the leading features after `FittedEnsemble.projection`.
    smooth_term: SmoothExpansion | None = None
    spatial_term: SpatialExpansion | None = None
    trees: Trees | None = None  # their inputs are the features after `FittedEnsemble.projection`
    residual_term: SpatialExpansion | None = None  # the kriged residuals of the trees

    @cached_property
    def _kernel_arguments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The packed slopes, the scaling as a matrix, and the field indices."""
        scaling = np.array(self.scaling, float)
        return simd.pack_weights(self.slopes), scaling, np.array(self.fields, np.int64)

    def add_spatial_terms(self, coordinates: np.ndarray, out: np.ndarray) -> None:
        """Write the spatial and the residual term at `coordinates` to `out` (2, field, cell)."""
        for term, term_out in zip((self.spatial_term, self.residual_term), out, strict=True):
            term_out[self.fields] = term.evaluate(coordinates) if term else 0

    def predict_block(
        self, centred: np.ndarray, projected: np.ndarray, start: int, out: np.ndarray
    ) -> None:
        """Replace the spatial terms in `out`, from cell `start`, by prediction and uncertainty.

        `centred` and `projected` are blocks (feature, cell) of the same cells.
        """
        slopes, scaling, fields = self._kernel_arguments
        trend, smooth = np.zeros((2, simd.pad_row_count(len(fields)), centred.shape[1]), np.float32)
        _multiply_block(slopes, centred, trend)
        if self.smooth_term:
            self.smooth_term.evaluate_block(projected, smooth)
        if self.trees:
            trees = self.trees.predict_block(projected)
        else:
            trees = np.zeros((2, *trend.shape), np.float32)
        _combine_terms(trend, smooth, trees, scaling, fields, start, out)

    def select_fields(self, indices: Sequence[int]) -> JointPredictor:
        """Return the model of its fields among `indices`, numbered by their position there."""
        rows = [row for row, field in enumerate(self.fields) if field in indices]
        return JointPredictor(
            [indices.index(self.fields[row]) for row in rows],
            FieldScaling(*(values[rows] for values in self.scaling)),
            self.slopes[rows],
            self.smooth_term and self.smooth_term.select_fields(rows),
            self.spatial_term and self.spatial_term.select_fields(rows),
            self.trees and self.trees.select_outputs(rows),
            self.residual_term and self.residual_term.select_fields(rows),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "fields": list(self.fields),
            "scaling": self.scaling.to_json(),
            "slopes": to_json_float32_list(self.slopes),
            "smooth": self.smooth_term and self.smooth_term.to_json(),
            "spatial": self.spatial_term and self.spatial_term.to_json(),
            "trees": self.trees and self.trees.to_json(),
            "residual": self.residual_term and self.residual_term.to_json(),
        }

    @classmethod
    def from_json(
        cls, document: JsonReader, projection: LinearTransform, total_field_count: int
    ) -> JointPredictor:
        projected_count, feature_count = projection.weights.shape
        fields = document.read_indices("fields", -1, total_field_count).tolist()
        count = len(fields)
        scaling = FieldScaling.from_json(document.read_object("scaling"), count)
        smooth_term = trees = None
        if document.has_key("smooth"):
            reader = document.read_object("smooth")
            smooth_term = SmoothExpansion.from_json(reader, projected_count, count)
        if document.has_key("trees"):
            trees = Trees.from_json(document.read_object("trees"), projected_count, count)
            document.require_valid(not trees.allow_missing, "trees.gaps")
        spatial_term, residual_term = (
            SpatialExpansion.from_json(document.read_object(key), count)
            if document.has_key(key)
            else None
            for key in ("spatial", "residual")
        )
        slopes = document.read_matrix("slopes", count, feature_count)
        return cls(fields, scaling, slopes, smooth_term, spatial_term, trees, residual_term)


@dataclass(frozen=True, eq=False)
class FittedEnsemble(FittedEstimator):
    """A `JointPredictor` for each group of fields, on one shared projection of the features."""

    projection: LinearTransform
    coordinate_index: int  # the feature index of the first of the two coordinates
    groups: Sequence[JointPredictor]  # a field that was measured in no plot is in no group
    field_count: int
    # If the fields form a composition, their constant sum in every cell; otherwise 0.
    composition_total: float

    def predict_cells(self, cells: np.ndarray) -> Predictions:
        is_valid = ~np.isnan(cells[: self.coordinate_index]).any(axis=0)
        out = self._predict_valid_cells(drop_invalid_cells(cells, is_valid))
        if self.composition_total:
            totals = np.maximum(sum(out[0]), np.float32(1e-30))
            out[0] *= np.float32(self.composition_total) / totals
        return Predictions(*restore_invalid_cells(out, is_valid))

    def _predict_valid_cells(self, cells: np.ndarray) -> np.ndarray:
        """Return the prediction and the uncertainty at `cells`, as (2, field, cell)."""
        offset = self.projection.offset
        cell_count = cells.shape[1]
        out = np.full((2, self.field_count, cell_count), np.nan, np.float32)
        if not cell_count:
            return out
        coordinates = cells[self.coordinate_index : self.coordinate_index + 2]
        coordinates = np.fmin(coordinates, MAX_COORDINATE).clip(-MAX_COORDINATE, None)
        for group in self.groups:
            group.add_spatial_terms(coordinates.astype(np.float32, copy=False), out)
        centred = allocate_block(len(offset), cell_count)
        projected = allocate_block(len(self.projection.weights), cell_count)
        cells = np.ascontiguousarray(cells, np.float32)
        for start, _ in iterate_blocks(cell_count):
            _load_block(cells, start, offset, self.projection.weights, centred, projected)
            for group in self.groups:
                group.predict_block(centred, projected, start, out)
        return out

    def select_fields(self, indices: Sequence[int]) -> FittedEnsemble:
        indices = list(indices)
        groups = [
            group.select_fields(indices)
            for group in self.groups
            if not set(group.fields).isdisjoint(indices)
        ]
        return replace(self, groups=groups, field_count=len(indices), composition_total=0.0)

    def to_json(self) -> dict[str, Any]:
        return {
            "features": self.projection.to_json(),
            "place": self.coordinate_index,
            "groups": [group.to_json() for group in self.groups],
            "total": self.composition_total,
        }

    @classmethod
    def from_json(
        cls, document: JsonReader, feature_count: int, field_count: int
    ) -> FittedEnsemble:
        projection = LinearTransform.from_json(
            document.read_object("features"), feature_count, MAX_PROJECTED_FEATURES
        )
        coordinate_index = document.read_integer("place", 1, feature_count - 2)
        groups = [
            JointPredictor.from_json(reader, projection, field_count)
            for reader in document.read_objects("groups", field_count)
        ]
        fields = sorted(field for group in groups for field in group.fields)
        document.require_valid(
            fields == list(range(field_count)), "groups", "do not have each field once"
        )
        total = document.read_number("total", 0, 1e35)
        return cls(projection, coordinate_index, groups, field_count, total)


@compile_kernel
def _load_block(
    cells: np.ndarray,
    start: int,
    offset: np.ndarray,
    weights: np.ndarray,
    centred: np.ndarray,
    projected: np.ndarray,
) -> None:
    """Write the cells from `start` minus `offset` to `centred`, and `weights` times that to
    `projected`, with the same bits as `LinearTransform`, on whose result the trees were grown.
    """
    width = centred.shape[1]
    term_counts = np.zeros(len(weights), np.int64)  # by output, of the features added so far
    for feature in range(len(centred)):
        values, row = cells[feature, start : start + width], centred[feature]
        feature_offset = offset[feature]
        for cell in range(len(values)):
            row[cell] = values[cell] - feature_offset
        for output in range(len(weights)):
            if weights[output, feature]:
                weight, is_first = simd.broadcast(weights[output, feature]), not term_counts[output]
                term_counts[output] += 1
                for cell in range(0, width, simd.LANE_COUNT):
                    total = simd.multiply(simd.load(row, cell), weight)
                    if not is_first:
                        total = simd.add(simd.load(projected, output * width + cell), total)
                    simd.store(projected, output * width + cell, total)


@compile_kernel
def _multiply_block(weights: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
    """Write the matrix product of the packed `weights` and `block` to `out`."""
    for start in range(0, block.shape[1], simd.LANE_COUNT):
        simd.multiply_panel(weights, block, start, out, start)


@compile_kernel
def _combine_terms(
    trend: np.ndarray,
    smooth: np.ndarray,
    trees: np.ndarray,
    scaling: np.ndarray,
    fields: np.ndarray,
    start: int,
    out: np.ndarray,
) -> None:
    """Apply the formula of `FieldScaling`, whose arrays are the rows of `scaling`, to one block.

    `out` (2, field, cell) holds the spatial and the residual term on entry, and from cell `start`
    gets the prediction and the uncertainty.
    """
    for row in range(len(fields)):
        offset, deviation, intercept = scaling[0, row], scaling[1, row], scaling[2, row]
        is_square_root, tree_weight = scaling[3, row] > 0, scaling[4, row]
        uncertainty_factor, low, high = scaling[5, row], scaling[6, row], scaling[7, row]
        first = out[0, fields[row], start : start + trend.shape[1]]
        second = out[1, fields[row], start : start + trend.shape[1]]
        for cell in range(len(first)):
            process = intercept + trend[row, cell] + smooth[row, cell] + first[cell]
            root = 0.0 if process < 0 else process
            process = root * root if is_square_root else process
            value = offset + deviation * (
                process + tree_weight * trees[0, row, cell] + second[cell]
            )
            first[cell] = low if value < low else high if value > high else value
            second[cell] = uncertainty_factor * trees[1, row, cell]
