"""The area of applicability: cells whose features resemble the plots (Meyer and Pebesma 2021)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...feedback import raise_if_cancelled
from ...json_reader import JsonReader, to_json_float32_list
from ...statistics.distances import compute_squared_distances, find_nearest_points
from ...statistics.standardization import Standardizer
from ..dataset.limits import MAX_SAMPLES
from ..dataset.samples import Samples

BANDS = ("distance", "index", "inside")
KD_TREE_MIN_POINT_COUNT = 6000  # with fewer points, a brute-force search is faster
KD_TREE_BATCH_SIZE = 8192
# The number of training samples drawn to estimate their mean pairwise distance.
MAX_PAIRED_POINTS = 2000
MAX_THRESHOLD_PLOTS = 20_000  # the number of plots drawn to estimate the dissimilarity threshold
# A feature counts as constant if its range in the plots is within this many standard deviations of
# the raster.
MAX_CONSTANT_RANGE = 0.5
ROUNDING_TOLERANCE = 1e-5  # relative tolerance for floating-point rounding


class ValueRange(NamedTuple):
    """The values of one feature that are inside the area of applicability."""

    feature: int
    low: float
    high: float


def find_constant_ranges(
    cells: np.ndarray, raster_cells: np.ndarray, indicators: Sequence[range]
) -> list[ValueRange]:
    """Find the features that vary too little in `cells` to have a measurable importance.

    Each gets the range of the samples, extended by its width on both sides.
    """
    ranges = []
    for feature, values in enumerate(cells):
        low, high = float(values.min()), float(values.max())
        is_indicator = any(feature in span for span in indicators)
        deviation = raster_cells[feature].std(dtype=float)
        if not is_indicator and high - low <= MAX_CONSTANT_RANGE * deviation:
            margin = max(high - low, ROUNDING_TOLERANCE * max(abs(high), deviation))
            ranges.append(ValueRange(feature, low - margin, high + margin))
    return ranges


class PointSet:
    """A nearest-neighbour index of standardized `points` (point, feature)."""

    def __init__(self, points: np.ndarray) -> None:
        self.points = points

    def __reduce__(self) -> tuple[Any, ...]:
        return PointSet, (self.points,)

    @cached_property
    def _tree(self) -> Any:
        """A k-d tree of the points, for nearest-neighbour queries."""
        from scipy.spatial import KDTree

        return KDTree(self.points, 32, balanced_tree=False)

    def measure_nearest_distances(self, cells: np.ndarray, scaling: Standardizer) -> np.ndarray:
        """Return the distance from each standardized cell (feature, cell) to its nearest point."""
        if len(self.points) <= KD_TREE_MIN_POINT_COUNT:
            return np.sqrt(find_nearest_points(cells, scaling, self.points).squared_distances)
        scaled = scaling.transform(cells).T
        distances = np.full(len(scaled), np.nan, np.float32)
        valid_indices = np.flatnonzero(np.isfinite(scaled).all(axis=1))
        for start in range(0, len(valid_indices), KD_TREE_BATCH_SIZE):
            raise_if_cancelled()
            batch = valid_indices[start : start + KD_TREE_BATCH_SIZE]
            distances[batch] = self._tree.query(scaled[batch])[0]
        return distances


@dataclass(frozen=True)
class Applicability:
    """The area of applicability of one model.

    A cell's dissimilarity index is its distance to the nearest plot, divided by `mean_distance`.
    """

    scaling: Standardizer
    plots: PointSet
    mean_distance: float  # the mean feature-space distance between two training plots
    threshold: float  # the largest dissimilarity index inside the area of applicability
    allow_missing: bool = False  # a missing feature counts as its mean, unless all are missing
    # For each categorical band, the indicator features of the classes that occur in the plots.
    observed_indicators: Sequence[Sequence[int]] = ()
    # The accepted value range of each feature that is constant in the plots.
    ranges: Sequence[ValueRange] = ()
    names = BANDS

    @classmethod
    def fit(
        cls,
        cells: np.ndarray,
        plot_indices: np.ndarray,
        folds: np.ndarray,
        scaling: Standardizer,
        indicators: Sequence[range] = (),
        raster_cells: np.ndarray | None = None,
    ) -> Applicability:
        """Fit the area of applicability to the training samples `cells` (feature, sample).

        `plot_indices` has the plot of each sample, and `folds` the fold of each plot. `indicators`
        has the one-hot features of each categorical band. `raster_cells` holds the features of
        random valid cells of the raster.
        """
        observed_indicators = [
            [feature for feature in span if cells[feature].any()] for span in indicators
        ]
        cells = cells[: len(scaling.offset)]
        ranges = (
            [] if raster_cells is None else find_constant_ranges(cells, raster_cells, indicators)
        )
        points = np.ascontiguousarray(scaling.transform(cells).T)
        rng = np.random.default_rng(0)
        is_scored = rng.permutation(len(folds))[plot_indices] < MAX_THRESHOLD_PLOTS
        nearest_distances = np.full(len(points), np.inf)
        for test_mask in _build_test_masks(folds[plot_indices]):
            raise_if_cancelled()
            query_mask = test_mask & is_scored
            distances = PointSet(points[~test_mask]).measure_nearest_distances(
                cells[:, query_mask], scaling
            )
            nearest_distances[query_mask] = np.minimum(nearest_distances[query_mask], distances)
        nearest_distances[np.isinf(nearest_distances)] = 0
        counts = np.bincount(plot_indices[is_scored])
        nearest_distances = (
            np.bincount(plot_indices[is_scored], nearest_distances[is_scored])[counts > 0]
            / counts[counts > 0]
        )
        paired_indices = np.sort(rng.permutation(len(points))[:MAX_PAIRED_POINTS])
        mean_distance = (
            _compute_mean_distance(points[paired_indices], plot_indices[paired_indices]) or 1.0
        )
        lower_quartile, upper_quartile = np.quantile(nearest_distances, [0.25, 0.75])
        threshold = (
            min(upper_quartile + 1.5 * (upper_quartile - lower_quartile), nearest_distances.max())
            / mean_distance
        )
        plots = PointSet(np.unique(points, axis=0))
        return cls(
            scaling,
            plots,
            mean_distance,
            float(threshold),
            observed_indicators=observed_indicators,
            ranges=ranges,
        )

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Return the distance, dissimilarity index and inside flag of `cells`, as (3, cell)."""
        return self.classify_distances(self.measure_distances(cells))

    def measure_distances(self, cells: np.ndarray) -> np.ndarray:
        """Return the distance to the nearest plot in the features of `scaling`, as (1, cell).

        A class without plots, or a value beyond `ranges`, adds a penalty that puts the cell
        outside.
        """
        features = cells[: len(self.scaling.offset)]
        distances = self.plots.measure_nearest_distances(
            _impute_means(features, self.scaling) if self.allow_missing else features, self.scaling
        )
        penalty = self.mean_distance * (self.threshold + 1)
        for rows in self.observed_indicators:
            distances[~cells[list(rows)].any(axis=0)] += penalty
        if self.ranges:
            is_beyond = [(cells[row] < low) | (cells[row] > high) for row, low, high in self.ranges]
            distances[np.any(is_beyond, axis=0)] += penalty
        return distances[None]

    def classify_distances(self, distances: np.ndarray) -> np.ndarray:
        """Convert `distances` (1, cell) to rows of distance, dissimilarity index and inside."""
        (distance,) = distances
        index = self.compute_index(distance)
        inside = np.where(np.isnan(index), index, self.is_inside(index))
        return np.array([distance, index, inside], np.float32)

    def compute_index(self, distances: np.ndarray) -> np.ndarray:
        """Return the dissimilarity index: `distances` over the mean distance between plots."""
        return distances / np.float32(self.mean_distance)

    def is_inside(self, index: np.ndarray) -> np.ndarray:
        """Return a mask of where the dissimilarity `index` is at most `threshold`."""
        return index <= np.float32(self.threshold * (1 + 1e-6))

    def to_json(self) -> dict[str, Any]:
        limits = {
            "mean_distance": self.mean_distance,
            "threshold": self.threshold,
            "gaps": self.allow_missing,
            "known": [{"indicators": list(rows)} for rows in self.observed_indicators] or None,
            "ranges": [
                {"variable": row, "low": low, "high": high} for row, low, high in self.ranges
            ]
            or None,
        }
        return self.scaling.to_json() | limits | {"points": to_json_float32_list(self.plots.points)}

    @classmethod
    def from_json(cls, document: JsonReader, feature_count: int) -> Applicability:
        used_count = len(document.read_array("offset", -1))
        document.require_valid(used_count <= feature_count, "offset", "is too long")
        bands = document.read_objects("known", feature_count) if document.has_key("known") else []
        range_readers = (
            document.read_objects("ranges", used_count) if document.has_key("ranges") else []
        )
        ranges = [
            ValueRange(
                reader.read_integer("variable", 0, used_count - 1),
                reader.read_number("low"),
                reader.read_number("high"),
            )
            for reader in range_readers
        ]
        return cls(
            Standardizer.from_json(document, used_count),
            PointSet(document.read_points("points", used_count, MAX_SAMPLES)),
            document.read_number("mean_distance", 1e-30, 1e35),
            document.read_number("threshold", 0, 1e35),
            document.read_boolean("gaps"),
            [band.read_indices("indicators", -1, feature_count).tolist() for band in bands],
            ranges,
        )


@dataclass(frozen=True)
class ApplicabilityByField:
    """One area of applicability for all fields, or one for each if their predictors differ."""

    fields: tuple[str, ...]
    areas: Sequence[Applicability]

    @property
    def names(self) -> tuple[str, ...]:
        """The output band names, prefixed with the field if there are several areas."""
        names_by_field = tuple(f"{field}_{band}" for field in self.fields for band in BANDS)
        return names_by_field if self.areas[1:] else BANDS

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        """Return the distance, dissimilarity index and inside flag, as (3 * area, cell)."""
        return np.vstack([area(cells) for area in self.areas])

    def is_inside(self, cells: np.ndarray) -> np.ndarray:
        """Return 1 where a cell is inside an area of applicability, else 0, as (area, cell)."""
        return self(cells)[2::3]

    def compute_covered_percent(self, cells: np.ndarray) -> float:
        """Return the percent of the valid `cells` that is inside the area of every field."""
        return 100 * float(self.is_inside(cells).all(axis=0).mean())


def fit_applicability_by_field(
    samples: Samples,
    scalings: list[Standardizer],
    indicators: list[range],
    raster_cells: np.ndarray,
) -> ApplicabilityByField:
    """Fit the areas of applicability. `scalings` has one shared item, or one for each field."""
    subsets = [samples]
    if len(scalings) > 1:
        subsets = [samples.select_plots(~np.isnan(values)) for values in samples.values.T]
    pairs = list(zip(subsets, scalings, strict=True))
    if len({(scaling.factor > 0).tobytes() for scaling in scalings}) == 1:
        # All fields use the same features, so the one with the fewest plots defines a shared area.
        pairs = [min(pairs, key=lambda pair: len(pair[0]))]
    areas = [
        Applicability.fit(
            subset.cells,
            subset.plot_indices,
            np.asarray(subset.folds),
            scaling,
            indicators,
            raster_cells,
        )
        for subset, scaling in pairs
    ]
    return ApplicabilityByField(samples.fields, areas)


def _build_test_masks(folds: np.ndarray) -> list[np.ndarray]:
    """Return masks such that, for any two samples in different folds, one selects only the first.

    With many folds, the masks are the bits of the fold index, which needs fewer searches.
    """
    fold_ids, folds = np.unique(folds, return_inverse=True)
    if len(fold_ids) <= 20:
        return [folds == fold for fold in range(len(fold_ids) if fold_ids[1:].size else 0)]
    bits = range((len(fold_ids) - 1).bit_length())
    return [folds >> bit & 1 == side for bit in bits for side in (0, 1)]


def _impute_means(cells: np.ndarray, scaling: Standardizer) -> np.ndarray:
    """Replace NaN in `cells` (feature, cell) by the feature's mean, unless a cell is all NaN."""
    is_missing = np.isnan(cells)
    return np.where(
        is_missing & ~is_missing.all(axis=0), scaling.offset[:, None].astype(cells.dtype), cells
    )


def _compute_mean_distance(points: np.ndarray, plot_indices: np.ndarray) -> float:
    """Return the mean distance between samples of different plots, weighting plots equally."""
    sample_weights = 1 / np.bincount(plot_indices)[plot_indices]
    cells = np.ascontiguousarray(points.T)
    total = weight = 0.0
    # Batches of 64 rows stay in the CPU cache.
    for rows in np.array_split(np.arange(len(plot_indices)), len(plot_indices) // 64 + 1):
        weights = np.outer(sample_weights[rows], sample_weights) * (
            plot_indices[rows, None] != plot_indices
        )
        total += np.einsum(
            "ij,ij", np.sqrt(compute_squared_distances(cells, points[rows])), weights
        )
        weight += weights.sum()
    return float(total / weight) if weight else 0.0
