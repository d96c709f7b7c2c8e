"""Propose new plots: gap plots in poorly represented areas, and check plots in the others."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ...feedback import raise_if_cancelled
from ...modeling.clustering.lloyd import initialize_centres, run_lloyd_in_memory
from ...modeling.dataset.samples import Samples
from ...modeling.training.applicability import Applicability
from ...raster.engine import MapFunction
from ...raster.geodesy import CellMetrics
from ...statistics.band_statistics import BandStatistics
from ...vector.table import Table
from .settings import RepresentativenessSettings

# The number of poorly represented cells that are tried as the location of each gap plot.
MAX_CANDIDATE_COUNT = 400
# The number of poorly represented cells on which each candidate location is scored.
MAX_EVALUATION_CELL_COUNT = 2500
# A new plot must represent at least this fraction of the area. A smaller set of poorly represented
# cells is treated as outliers.
MIN_GAP_AREA_FRACTION = 0.001
# Once new plots can no longer extend the area of applicability, this fraction of the cells, those
# with the largest dissimilarity, counts as poorly represented.
POORLY_REPRESENTED_FRACTION = 0.25


def propose_plots(
    band_statistics: BandStatistics,
    samples: Samples,
    applicability: Applicability,
    settings: RepresentativenessSettings,
    map_function: MapFunction,
) -> Table:
    """Select up to `settings.new_plots` cells from the random sample in `band_statistics`.

    Half are gap plots, selected greedily to extend the area of applicability. Half are check
    plots, spread evenly inside it. The table has the columns `kind`, `rank` and `index` (the
    dissimilarity index).
    """
    cell_metrics = CellMetrics(band_statistics.source.grid)
    coordinates = cell_metrics.compute_metric_points(*(band_statistics.pixel_indices + 0.5).T)
    min_spacing = max(settings.min_spacing or 0, cell_metrics.min_side * 0.75)
    plot_tree = KDTree(cell_metrics.compute_metric_points(*samples.centres.T))
    is_available = plot_tree.query(coordinates)[0] >= min_spacing
    plot_distances, dissimilarity, inside = applicability(band_statistics.cells)
    features = applicability.scaling.transform(band_statistics.cells).T.astype(float)
    selected: dict[str, list[int]] = {"gap": [], "check": []}

    def select_cell(kind: str, cell_index: int) -> None:
        """Propose the cell as a plot of `kind`, and exclude cells within `min_spacing` of it."""
        raise_if_cancelled()
        selected[kind].append(cell_index)
        separation = np.linalg.norm(coordinates - coordinates[cell_index], axis=1)
        is_available[separation < min_spacing] = False

    check_plot_count = settings.new_plots // 2
    max_inside_distance = applicability.threshold * applicability.mean_distance
    for _ in range(settings.new_plots - check_plot_count):
        gap_index = _find_best_gap_cell(
            features, plot_distances, is_available, max_inside_distance, map_function
        )
        if gap_index is None:
            break
        select_cell("gap", gap_index)
        plot_distances = np.minimum(plot_distances, cdist(features, features[[gap_index]])[:, 0])

    is_inside = inside == 1
    for centroid in _compute_centroids(coordinates[is_inside], check_plot_count, settings.seed):
        candidates = np.flatnonzero(is_inside & is_available)
        if len(candidates):
            select_cell("check", candidates[cdist(coordinates[candidates], [centroid]).argmin()])

    cell_indices = np.array(selected["gap"] + selected["check"], np.int64)
    columns = {
        "kind": np.array([kind for kind, indices in selected.items() for _ in indices], str),
        "rank": np.concatenate([np.arange(len(indices)) + 1 for indices in selected.values()]),
        "index": dissimilarity[cell_indices].astype(float),
    }
    cells = band_statistics.pixel_indices[cell_indices] + 0.5
    return Table(columns, cells, grid=band_statistics.source.grid)


def _find_best_gap_cell(
    features: np.ndarray,
    plot_distances: np.ndarray,
    is_available: np.ndarray,
    max_inside_distance: float,
    map_function: MapFunction,
) -> int | None:
    """Return the index of the cell at which a plot would represent the most additional cells.

    `features` is (cell, standardized band), and `plot_distances` is each cell's distance to the
    nearest plot in that space. A cell is poorly represented if that distance exceeds a threshold,
    which is lowered until a large enough gap is found.
    """
    quantile_distance = np.quantile(plot_distances, 1 - POORLY_REPRESENTED_FRACTION)
    for threshold in (max_inside_distance, quantile_distance, 0):
        poorly_represented = np.flatnonzero(plot_distances > threshold)
        candidates = poorly_represented[is_available[poorly_represented]][:MAX_CANDIDATE_COUNT]
        if not len(candidates):
            continue
        evaluated = poorly_represented[:MAX_EVALUATION_CELL_COUNT]
        task = partial(_score_candidates, features[evaluated], plot_distances[evaluated], threshold)
        batches = np.array_split(features[candidates], 4)
        distance_reductions, represented_counts = np.hstack(list(map_function(task, batches)))
        best = np.lexsort((distance_reductions, represented_counts))[-1]
        gap_cell_count = (represented_counts[best] - 1) * len(poorly_represented) / len(evaluated)
        if not threshold or gap_cell_count >= MIN_GAP_AREA_FRACTION * len(features):
            return int(candidates[best])
    return None


def _score_candidates(
    evaluated_features: np.ndarray,
    plot_distances: np.ndarray,
    threshold: float,
    candidate_features: np.ndarray,
) -> np.ndarray:
    """Return two scores for a new plot at each candidate, as (2, candidate).

    They are the total reduction of the evaluated cells' `plot_distances`, and the number of those
    cells within `threshold` of the candidate.
    """
    distances = cdist(candidate_features, evaluated_features)
    distance_reductions = np.maximum(plot_distances - distances, 0).sum(axis=1)
    represented_counts = (distances <= threshold).sum(axis=1)
    return np.array([distance_reductions, represented_counts])


def _compute_centroids(coordinates: np.ndarray, cluster_count: int, seed: int) -> np.ndarray:
    """Return the (cluster, 2) centroids of compact subregions, by k-means on `coordinates`."""
    if not cluster_count or not len(coordinates):
        return np.empty((0, 2))
    points = np.ascontiguousarray(coordinates.T, np.float32)
    initial_centres = initialize_centres(points, cluster_count, np.random.default_rng(seed))
    return run_lloyd_in_memory(points, initial_centres, 1).centres
