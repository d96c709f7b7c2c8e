"""Lloyd's k-means algorithm, with few passes over the full raster.

A cell can change cluster only after the centres have drifted by its margin: the distance to its
second-nearest centre minus that to its nearest. Each full pass therefore sums all cells and caches
those with a small margin. Iterating on the cache alone is exact until the drift exceeds the largest
cached margin. Beyond that it is still a good approximation, so it continues up to
`MAX_DRIFT_IN_MARGINS`. The final iteration is always exact.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...feedback import raise_if_cancelled
from ...raster.engine import MapFunction
from ...statistics.distances import compute_squared_distances, find_nearest_points
from ...statistics.standardization import Standardizer
from .assignment import BoundaryCells, assign_cells, reassign_boundary_cells

MAX_ITERATIONS = 1000
# All cells are assigned again once the centres have moved by this multiple of `max_margin`, the
# largest distance gap between the two nearest centres of any cached cell.
MAX_DRIFT_IN_MARGINS = 20
# The fraction of all cells that is cached, in the first pass over the raster and in later passes.
CACHED_FRACTIONS = (0.15, 0.25)
MAX_CACHE_BYTES = 128 << 20
CELLS_PER_CHUNK = 50_000  # large enough to outweigh the cost of dispatching to a thread
MAX_CHUNKS = 16

Assignment = tuple[np.ndarray, BoundaryCells]


class Solution(NamedTuple):
    centres: np.ndarray
    sums: np.ndarray  # (centre, band + 1), as `assign_cells` returns them
    converged: bool

    @property
    def counts(self) -> np.ndarray:
        """The number of cells in each cluster."""
        return self.sums[:, -1]

    @property
    def explained_sum_of_squares(self) -> float:
        """The cells' sum of squared distances to the origin, minus that to their centres.

        For the same cells, a larger value means a smaller within-cluster sum of squares.
        """
        centres = self.centres.astype(float)
        return float((centres * (2 * self.sums[:, :-1] - self.counts[:, None] * centres)).sum())


def _compute_drift(old_centres: np.ndarray, new_centres: np.ndarray) -> float:
    """Return the sum of the two largest displacements from `old_centres` to `new_centres`.

    No cell's distance gap between its two nearest centres can shrink by more than this.
    """
    return float(np.sort(np.linalg.norm(new_centres - old_centres, axis=1))[-2:].sum())


class _BoundaryCache:
    """Each cluster's band sums, kept current by reassigning only cells near a cluster boundary."""

    def __init__(
        self,
        assignments: Iterable[Assignment],
        centres: np.ndarray,
        max_margin: float,
        map_function: MapFunction,
    ) -> None:
        """Merge the per-block `assignments` (cluster sums, cells near a boundary) for `centres`.

        The cells are regrouped into chunks that `map_function` can process in parallel.
        """
        self.initial_centres = centres
        self.centres = centres
        self.max_margin = max_margin
        self.map_function = map_function
        sums, boundaries = zip(*assignments, strict=True)
        self.sums = sum(sums, np.zeros(1))
        cached_count = sum(len(boundary.labels) for boundary in boundaries)
        chunk_count = min(max(cached_count // CELLS_PER_CHUNK, 1), MAX_CHUNKS, len(boundaries))
        groups = [boundaries[index::chunk_count] for index in range(chunk_count)]
        self.chunks = list(map_function(_concatenate_boundaries, groups))

    def move_centres(self, centres: np.ndarray) -> int:
        """Update the sums for new `centres`. Return the number of cells that changed cluster."""
        task = partial(reassign_boundary_cells, centres, _compute_drift(self.centres, centres))
        sum_changes, changed_counts = zip(*self.map_function(task, self.chunks), strict=True)
        self.centres = centres
        self.sums = sum(sum_changes, self.sums)
        return sum(changed_counts)


def _concatenate_boundaries(boundaries: Sequence[BoundaryCells]) -> BoundaryCells:
    return BoundaryCells(*map(np.concatenate, zip(*boundaries, strict=True)))


def run_lloyd(
    assign_all_cells: Callable[[np.ndarray, float], Iterable[Assignment]],
    centres: np.ndarray,
    sample: np.ndarray,
    cell_count: int,
    tolerance: float,
    map_function: MapFunction,
) -> Solution:
    """Run Lloyd's k-means until less than `tolerance` percent of the cells change cluster.

    It starts from `centres`. `assign_all_cells(centres, max_margin)` yields the result of
    `assign_cells` for each chunk of the `cell_count` cells. `sample` (band, n) is a standardised
    random sample of those cells.
    """
    identity = Standardizer.create_identity(len(sample))
    max_cached_fraction = MAX_CACHE_BYTES / (4 * (len(sample) + 4) * cell_count)
    sample = np.ascontiguousarray(sample[:, :10_000])

    def run_full_pass(cached_fraction: float) -> _BoundaryCache:
        """Assign every cell, and cache the `cached_fraction` nearest to a cluster boundary."""
        nearest = find_nearest_points(sample, identity, centres)
        margins = np.sqrt(nearest.second_squared_distances) - np.sqrt(nearest.squared_distances)
        cached_fraction = min(cached_fraction, max_cached_fraction)
        max_margin = float(np.quantile(margins, cached_fraction, method="lower"))
        assignments = assign_all_cells(centres, max_margin)
        return _BoundaryCache(assignments, centres, max_margin, map_function)

    cache = run_full_pass(CACHED_FRACTIONS[0])
    for _ in range(MAX_ITERATIONS):
        raise_if_cancelled()
        counts = cache.sums[:, -1]
        centres = (cache.sums[:, :-1] / np.maximum(counts, 1)[:, None]).astype(np.float32)
        if not counts.all():
            # Reinitialize each empty cluster at the sampled cell farthest from any centre.
            nearest = find_nearest_points(sample, identity, centres[counts > 0])
            centres[counts == 0] = sample[:, nearest.squared_distances.argmax()]
        drift = _compute_drift(cache.initial_centres, centres)
        if drift <= MAX_DRIFT_IN_MARGINS * cache.max_margin:
            changed_count = cache.move_centres(centres)
            has_empty_cluster = not cache.sums[:, -1].all()
            if has_empty_cluster or 100 * changed_count >= max(tolerance * cell_count, 1):
                continue
            if drift <= cache.max_margin:
                return Solution(centres, cache.sums, True)
        cache.chunks.clear()  # frees the cached cells before the next pass allocates its own
        cache = run_full_pass(CACHED_FRACTIONS[1])
    return Solution(centres, run_full_pass(0).sums, False)


def run_lloyd_in_memory(
    cells: np.ndarray, centres: np.ndarray, tolerance: float, map_function: MapFunction = map
) -> Solution:
    """Run Lloyd's k-means from `centres` on an array of standardised `cells` (band, n).

    It stops once less than `tolerance` percent of the cells change cluster.
    """
    identity = Standardizer.create_identity(len(cells))
    cell_count = cells.shape[1]
    spans = [
        slice(start, start + CELLS_PER_CHUNK) for start in range(0, cell_count, CELLS_PER_CHUNK)
    ]

    def assign_all_cells(current_centres: np.ndarray, max_margin: float) -> Iterable[Assignment]:
        """Yield each chunk's sums by nearest centre and its cells near a cluster boundary."""
        task = partial(assign_cells, cells, identity, current_centres, max_margin)
        return map_function(task, spans)

    return run_lloyd(assign_all_cells, centres, cells, cell_count, tolerance, map_function)


def initialize_centres(
    cells: np.ndarray, centre_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Select centres (centre, band) from standardised `cells` (band, n) by greedy k-means++.

    Returns fewer than `centre_count` if there are fewer distinct cells. See Arthur and
    Vassilvitskii (2007).
    """
    centre_indices = [rng.integers(cells.shape[1])]
    (squared_distances,) = compute_squared_distances(cells, cells.T[centre_indices])
    while len(centre_indices) < centre_count and squared_distances.any():
        cumulative_weights = np.cumsum(squared_distances, dtype=float)
        draws = rng.random(2 + int(np.log(centre_count))) * cumulative_weights[-1]
        candidates = np.searchsorted(cumulative_weights, draws, "right")
        candidate_distances = np.minimum(
            squared_distances, compute_squared_distances(cells, cells.T[candidates])
        )
        best_candidate = candidate_distances.sum(axis=1).argmin()
        centre_indices.append(candidates[best_candidate])
        squared_distances = candidate_distances[best_candidate]
    return cells.T[centre_indices]
