"""Assign plots to folds for random or spatial cross-validation."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.cluster.hierarchy import fcluster, ward
from scipy.spatial import KDTree

from ...errors import require
from ...feedback import raise_if_cancelled
from ...jit import compile_kernel
from ...raster.geodesy import CellMetrics
from ...raster.grid import Grid
from .samples import Samples

MAX_FOLDS = 10
LEAVE_ONE_OUT_BELOW = 20
MAX_FOLD_FRACTION = 0.5  # the largest fraction of the plots that one fold may contain
# Spatial folds aim at this fraction of the distances from the map's cells to their nearest plot.
# The full distances would be too pessimistic, because a fold's model has fewer training plots than
# the final model.
TARGET_DISTANCE_FACTOR = 0.7
CANDIDATE_CLUSTERING_COUNT = 24
MAX_CLUSTERED_POINTS = 1000
MAX_QUERY_PLOTS = 400  # the number of plots whose distance to the other folds is measured


def make_folds(
    samples: Samples, strategy: str, grid: Grid, map_pixels: np.ndarray, seed: int
) -> np.ndarray:
    """Return the fold of each plot, from 0. `map_pixels` (cell, 2) are random cells of the map.

    With the `strategy` "space", held-out plots lie as far from the other folds as the map's cells
    lie from the plots: k-fold nearest neighbour distance matching (kNNDM, Linnenbrink et al. 2024).
    """
    groups = np.unique(samples.fold_groups, return_inverse=True)[1]
    require(
        groups.any(),
        "All plots are in one group or cell, so cross-validation is impossible. Change "
        "GROUP_FIELD, or add plots.",
    )
    random_folds = make_group_folds(groups, seed)
    if strategy == "random":
        return random_folds
    cell_metrics = CellMetrics(grid)
    # Rounding keeps tied distances tied after a coordinate transformation.
    coordinates = cell_metrics.compute_planar_positions(*samples.centres.round(3).T)
    query_plots = np.random.default_rng(seed).permutation(len(coordinates))[:MAX_QUERY_PLOTS]
    target_distances = KDTree(coordinates).query(
        cell_metrics.compute_planar_positions(*(map_pixels + 0.5).T)
    )[0]
    target_distances = TARGET_DISTANCE_FACTOR * np.quantile(
        target_distances, (np.arange(len(query_plots)) + 0.5) / len(query_plots)
    )

    def measure_fold_distances(folds: np.ndarray) -> np.ndarray:
        """Return the sorted distances from each query plot to the nearest plot in another fold."""
        raise_if_cancelled()
        return np.sort(
            _measure_distances_to_other_folds(
                np.ascontiguousarray(coordinates.T), folds, query_plots
            )
        )

    if measure_fold_distances(random_folds).mean() >= target_distances.mean():
        return random_folds
    candidates = [
        _assign_balanced_folds(clusters[groups], seed)
        for clusters in _generate_clusterings(coordinates, groups)
    ]
    candidates = [
        folds for folds in candidates if np.bincount(folds).max() <= MAX_FOLD_FRACTION * len(folds)
    ]

    def compute_mismatch(folds: np.ndarray) -> float:
        """Return how much the between-fold distances differ from the cell-to-plot distances.

        This is the Wasserstein distance of their logarithms, because short distances bias the
        cross-validation scores most.
        """
        return abs(
            np.log(
                (measure_fold_distances(folds) + cell_metrics.height)
                / (target_distances + cell_metrics.height)
            )
        ).mean()

    return min([random_folds, *candidates], key=compute_mismatch)


def _generate_clusterings(coordinates: np.ndarray, groups: np.ndarray) -> Iterator[np.ndarray]:
    """Yield Ward clusterings of the plot groups' centroids, with increasing cluster counts.

    `coordinates` (plot, 2) and `groups` (plot,) describe the plots. Each result (group,) holds
    cluster indices.
    """
    centroids = np.column_stack(
        [np.bincount(groups, axis) / np.bincount(groups) for axis in coordinates.T]
    )
    bin_size = np.ptp(centroids, axis=0).max() / 2**14 or 1.0
    # Ward clustering takes quadratic time, so `centroids` are first merged into square bins, which
    # grow until at most MAX_CLUSTERED_POINTS remain.
    while True:
        bins, bin_indices = np.unique(centroids // bin_size, axis=0, return_inverse=True)
        if len(bins) <= MAX_CLUSTERED_POINTS:
            break
        bin_size *= 2 if len(bins) < 4 * MAX_CLUSTERED_POINTS else 4
    if len(bins) > 2:
        linkage = ward(bins)
        for cluster_count in np.unique(
            np.geomspace(2, len(bins), CANDIDATE_CLUSTERING_COUNT).round()
        ):
            labels = np.unique(fcluster(linkage, cluster_count, "maxclust"), return_inverse=True)[1]
            yield labels[bin_indices.ravel()]


@compile_kernel
def _measure_distances_to_other_folds(
    coordinates: np.ndarray, folds: np.ndarray, query_plots: np.ndarray
) -> np.ndarray:
    """Return the distance from each of `query_plots` to the nearest plot in another fold.

    `coordinates` has shape (axis, plot).
    """
    distances = np.empty(len(query_plots))
    for index, plot in enumerate(query_plots):
        min_squared = np.inf
        for other_plot in range(len(folds)):
            squared = 0.0
            for axis in range(len(coordinates)):
                squared += (coordinates[axis, other_plot] - coordinates[axis, plot]) ** 2
            min_squared = (
                squared
                if squared < min_squared and folds[other_plot] != folds[plot]
                else min_squared
            )
        distances[index] = np.sqrt(min_squared)
    return distances


def make_group_folds(groups: np.ndarray, seed: int) -> np.ndarray:
    """Return a random fold index (plot,) for each plot, equal for plots with equal `groups`.

    With fewer than LEAVE_ONE_OUT_BELOW groups, each group is one fold.
    """
    groups = np.unique(groups, return_inverse=True)[1].astype(np.int64)
    return (
        groups if groups.max() + 1 < LEAVE_ONE_OUT_BELOW else _assign_balanced_folds(groups, seed)
    )


def _assign_balanced_folds(groups: np.ndarray, seed: int) -> np.ndarray:
    """Assign each group, from largest to smallest, to the fold that has the fewest plots."""
    sizes = np.bincount(groups)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    folds = np.empty(len(sizes), np.int64)
    fold_sizes = [0] * MAX_FOLDS
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")].tolist():
        folds[group] = fold = fold_sizes.index(min(fold_sizes))
        fold_sizes[fold] += sizes[group]
    return folds[groups]


def make_tuning_folds(samples: Samples, seed: int) -> np.ndarray:
    """Return each plot's fold index for the inner cross-validation that tunes hyperparameters.

    It reuses `samples.folds` if that has at least two folds. Otherwise it makes random folds that
    keep the plots of one location together.
    """
    if samples.folds is not None and np.ptp(samples.folds):
        return samples.folds
    return make_group_folds(samples.sites, seed)
