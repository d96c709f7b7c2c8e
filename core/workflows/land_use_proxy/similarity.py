"""Compute each cell's similarity: the weighted fraction of the SRPC rules that it satisfies."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...jit import compile_kernel
from ...raster.grid import Window
from ...raster.source import View
from .classes import NODATA_LABEL, ClassMap
from .distance_transform import MARGIN, TileDistanceTransform, encode_distance_limits
from .rules import Rules

LARGEST_FLOAT32_BELOW_ONE = np.nextafter(np.float32(1), np.float32(0))


class _TargetClassRules(NamedTuple):
    """The rules of all training areas on the distance to one target class.

    The arrays are lookup tables of squared distances, indexed by the label + 1 of a cell.
    """

    area_indices: Sequence[int]  # the training areas that contain the target class
    weights: Sequence[float]  # the normalized weight of the rule in each of `area_indices`
    limits: np.ndarray  # (area, label + 1): a larger squared distance violates the rule
    # The value at which each cell's nearest-neighbour search starts: just above the largest of
    # `limits`. It exceeds every limit as infinity would, but lets the search terminate sooner.
    initial_distances: np.ndarray
    min_limits: np.ndarray  # a squared distance up to this satisfies the rules of every area


class Similarity(View):
    """The weighted fraction of rules that a cell satisfies, maximized over the training areas.

    `stretch` multiplies the distances of all rules.
    """

    def __init__(self, class_map: ClassMap, rules: Sequence[Rules], stretch: float) -> None:
        """Build lookup tables of the largest allowed distance between each pair of classes."""
        super().__init__(class_map.source)
        self.class_map = class_map
        self.names = ("similarity",)
        self.dtype = np.float32
        self.halo += MARGIN
        self.scratch_bytes += 32 + 8 * len(rules)
        # Lookup tables are indexed by label + 1, with entries for nodata and for other classes.
        classes = class_map.classes
        table_size = len(classes) + 2
        self.area_has_class = np.zeros((len(rules), table_size), bool)
        entries_by_target: list[list[tuple[int, float, np.ndarray]]] = [[] for _ in classes]
        for area_index, area_rules in enumerate(rules):
            labels = np.searchsorted(classes, area_rules.classes.astype(classes.dtype))
            self.area_has_class[area_index, labels + 1] = True
            normalized_weights = area_rules.weights / area_rules.weights.sum()
            for target_label, weight, distances in zip(
                labels, normalized_weights, area_rules.distances.T, strict=True
            ):
                limits = np.full(table_size, np.nan)
                limits[labels + 1] = (stretch * distances) ** 2
                entries_by_target[target_label].append((area_index, weight, limits))
        self.rules_by_target = []
        for entries in entries_by_target:
            area_indices, weights, squared_metres = zip(*entries, strict=True)
            limits, above_limits = encode_distance_limits(
                class_map.cell_metrics, np.array(squared_metres)
            )
            self.rules_by_target.append(
                _TargetClassRules(
                    area_indices, weights, limits, above_limits.max(axis=0), limits.min(axis=0)
                )
            )
        if any(target.limits.dtype.kind == "f" for target in self.rules_by_target):
            self.max_tile_side = 256  # the floating-point search, used for long distances, is slow
        self.search_radius = stretch * max(area_rules.distances.max() for area_rules in rules)

    def read_inside(self, window: Window) -> np.ndarray:
        """Compute the similarity, from 0 to 1, of the cells of `window`, as (1, row, column)."""
        transform = TileDistanceTransform(self.class_map, window, self.search_radius)
        table_indices = (transform.labels + 1).astype(np.uint16)
        flat_indices = table_indices.ravel()
        violated_weights = np.zeros((len(self.area_has_class), table_indices.size))
        for target_label, target in enumerate(self.rules_by_target):
            squared_distances = np.empty(window.shape, target.initial_distances.dtype)
            _gather_values(target.initial_distances, flat_indices, squared_distances.ravel())
            transform.update_min_distances(
                target_label, squared_distances, partial(target.min_limits.take, table_indices)
            )
            for area_index, weight, limits in zip(
                target.area_indices, target.weights, target.limits, strict=True
            ):
                _add_violations(
                    flat_indices,
                    squared_distances.ravel(),
                    limits,
                    weight,
                    violated_weights[area_index],
                )
        similarity = np.where(transform.labels == NODATA_LABEL, np.nan, 0).astype(np.float32)
        for has_class, violated_weight in zip(self.area_has_class, violated_weights, strict=True):
            _update_max_similarity(flat_indices, has_class, violated_weight, similarity.ravel())
        return similarity[None]


@compile_kernel
def _gather_values(table: np.ndarray, table_indices: np.ndarray, out: np.ndarray) -> None:
    """Write `table[table_indices]` to `out`."""
    for cell in range(table_indices.size):
        out[cell] = table[table_indices[cell]]


@compile_kernel
def _add_violations(
    table_indices: np.ndarray,
    squared_distances: np.ndarray,
    limits: np.ndarray,
    weight: float,
    violated_weight: np.ndarray,
) -> None:
    """Add `weight` to `violated_weight` where a cell's distance exceeds the limit of its class."""
    for cell in range(table_indices.size):
        violated_weight[cell] += weight * (squared_distances[cell] > limits[table_indices[cell]])


@compile_kernel
def _update_max_similarity(
    table_indices: np.ndarray,
    has_class: np.ndarray,
    violated_weight: np.ndarray,
    similarity: np.ndarray,
) -> None:
    """Raise `similarity` to 1 - `violated_weight`, the similarity to one training area, in place.

    `violated_weight` is the weighted fraction of the area's distance rules that each cell fails.
    Only cells whose class occurs in the area (`has_class[table_indices]`) are updated.
    """
    for cell in range(table_indices.size):
        if has_class[table_indices[cell]]:
            # A violation must give a similarity below 1, however small the weight of its rule.
            area_similarity = (
                min(np.float32(1 - violated_weight[cell]), LARGEST_FLOAT32_BELOW_ONE)
                if violated_weight[cell]
                else np.float32(1)
            )
            similarity[cell] = max(similarity[cell], area_similarity)
