"""Learn the SRPC rules of each training area: its classes, and the distances between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ...errors import require
from ...modeling.clustering.settings import MAX_CLUSTERS
from ...raster.engine import Engine
from ...raster.grid import Window
from ...raster.source import Source
from ...vector.features import Area, Features
from ...vector.locating import NO_GEOMETRY, ON_NODATA, OUTSIDE, Exclusion, report_excluded
from .classes import BLOCK_SIDE, ClassMap
from .distance_transform import TileDistanceTransform
from .limits import MAX_TRAINING_AREAS


@dataclass(frozen=True)
class Rules:
    """The distance rules of one training area.

    The rule (i, j) is that a cell of class i has a cell of class j within `distances[i, j]`.
    """

    feature_id: int
    classes: np.ndarray  # (class,): the values that occur in the area, ascending
    cell_counts: np.ndarray  # (class,): the number of cells in the area
    # (class,): how much "a cell of this class is within the required distance" counts towards a
    # cell's similarity to the training area.
    weights: np.ndarray
    distances: np.ndarray  # (class, class), in metres

    @property
    def class_proportions(self) -> np.ndarray:
        return self.cell_counts / self.cell_counts.sum()


class _AreaTile(NamedTuple):
    """The part of one training area that lies in one window."""

    area_index: int
    area: Area
    window: Window


def learn_rules(
    source: Source, training: Features, salience: str, engine: Engine
) -> tuple[ClassMap, list[Rules], list[Exclusion]]:
    """Measure, in each polygon of `training`, how far each class lies from each other class.

    `source` is a class raster. Returns a spatial index of the classes that occur in any polygon;
    each polygon's classes, weights and largest nearest-neighbour distances between classes; and the
    polygons that were excluded because they contain no valid cell.
    """
    require(
        len(training.ids) <= MAX_TRAINING_AREAS,
        f"{training.label} has {len(training.ids):,} features. Select at most "
        f"{MAX_TRAINING_AREAS:,}.",
    )
    tiles = [
        _AreaTile(area_index, area, window)
        for area_index, area in enumerate(training.shapes)
        if area
        for window in area.find_window(source.grid).split(BLOCK_SIDE)
    ]
    histograms = _count_area_classes(source, tiles, len(training.ids), engine)
    exclusions = _list_empty_areas(training, tiles, histograms)
    report_excluded(training, exclusions, 1, engine)
    classes = np.array(sorted(set().union(*histograms)))
    require(
        len(classes) <= MAX_CLUSTERS,
        f"The training areas hold more than {MAX_CLUSTERS} classes. Merge some classes.",
    )
    class_map = ClassMap(source, classes, engine, 0.1)

    labels_by_area = [np.searchsorted(classes, sorted(histogram)) for histogram in histograms]
    squared_by_area = [np.zeros((len(labels), len(labels))) for labels in labels_by_area]
    jobs = [(labels_by_area[tile.area_index], tile) for tile in tiles]
    matrices = engine.map_tasks(partial(_measure_max_distances, class_map), jobs, 0.1, [source])
    for matrix, tile in zip(matrices, tiles, strict=True):
        area_matrix = squared_by_area[tile.area_index]
        np.maximum(area_matrix, matrix, out=area_matrix)

    rules = []
    for feature_id, histogram, labels, squared_distances in zip(
        training.ids, histograms, labels_by_area, squared_by_area, strict=True
    ):
        if not histogram:
            continue
        cell_counts = np.array([histogram[value] for value in classes[labels]])
        if salience == "distinctive":
            image_proportions = class_map.areas[labels] / class_map.areas.sum()
            weights = cell_counts / cell_counts.sum() / image_proportions
        else:
            weights = np.ones(len(cell_counts))
        rules.append(
            Rules(feature_id, classes[labels], cell_counts, weights, np.sqrt(squared_distances))
        )
    return class_map, rules, exclusions


def _count_area_classes(
    source: Source, tiles: Sequence[_AreaTile], area_count: int, engine: Engine
) -> list[Counter[float]]:
    """Return the number of cells of each class value in each training area."""
    histograms: list[Counter[float]] = [Counter() for _ in range(area_count)]
    tile_histograms = engine.map_tasks(partial(_count_tile_classes, source), tiles, 0.02, [source])
    for tile_histogram, tile in zip(tile_histograms, tiles, strict=True):
        histogram = histograms[tile.area_index]
        histogram.update(tile_histogram)
        require(
            len(histogram) <= MAX_CLUSTERS and all(value.is_integer() for value in tile_histogram),
            f"{source.label} is not a class raster: it has non-integer values, or more than "
            f"{MAX_CLUSTERS} distinct values. Set CLASSES, such as 40, to cluster it.",
        )
    return histograms


def _count_tile_classes(source: Source, tile: _AreaTile) -> dict[float, int]:
    """Return the cell count of each class value in the part of a training polygon in `tile`."""
    values = source.read(tile.window)[0][tile.area.rasterize_mask(source.grid, tile.window)]
    classes, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return dict(zip(classes.tolist(), counts.tolist(), strict=True))


def _list_empty_areas(
    training: Features, tiles: Sequence[_AreaTile], histograms: Sequence[Counter[float]]
) -> list[Exclusion]:
    """Return (feature id, exclusion reason) for each training area without a valid cell."""
    overlapping_indices = {tile.area_index for tile in tiles}
    exclusions = []
    for index, area in enumerate(training.shapes):
        if histograms[index]:
            continue
        if index in overlapping_indices:
            reason = ON_NODATA
        elif area:
            reason = OUTSIDE
        else:
            reason = NO_GEOMETRY
        exclusions.append((training.ids[index], reason))
    return exclusions


def _measure_max_distances(class_map: ClassMap, job: tuple[Sequence[int], _AreaTile]) -> np.ndarray:
    """Return the squared distances (class, class) between classes in one tile of a training area.

    `job` is the area's class indices and the tile. Element (i, j) is the largest squared distance,
    in square metres, from a training cell of class i to its nearest cell of class j.
    """
    labels, tile = job
    max_squared = np.zeros((len(class_map.cell_counts), len(labels)))
    is_training = tile.area.rasterize_mask(class_map.source.grid, tile.window)
    if is_training.any():
        transform = TileDistanceTransform(class_map, tile.window, np.inf)
        is_training = is_training & (transform.labels >= 0)
        for column, label in enumerate(labels):
            squared_distances = np.where(is_training, np.inf, 0)
            transform.update_min_distances(label, squared_distances)
            np.maximum.at(
                max_squared[:, column],
                transform.labels[is_training],
                squared_distances[is_training],
            )
    return max_squared[labels]
