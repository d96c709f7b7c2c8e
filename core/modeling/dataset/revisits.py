"""Detect repeated visits to one site whose coordinates differ by GPS error."""

from __future__ import annotations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ...feedback import log_info_once
from ...raster.geodesy import CellMetrics
from ...raster.grid import Grid

# Two plots can be visits to one location if they are at most MAX_LINK_CELLS cell widths apart. If
# the grid has a CRS, that distance is clipped to the range MAX_LINK_METRES.
MAX_LINK_CELLS = 3.3
MAX_LINK_METRES = (20.0, 150.0)
# Candidate link distances, as fractions of the maximum link distance.
LINK_FRACTIONS = np.geomspace(1 / 8, 1, 10)
MIN_EXCESS_PAIRS = 6
MIN_EXCESS_PAIRS_PER_LOCATION = 0.1
# The link distance, within which plots count as visits to one location, is chosen from the excess
# of close plot pairs over a uniform layout. It is the longest candidate whose excess is at least
# this fraction of the largest excess.
MIN_RELATIVE_EXCESS = 0.6
TAIL_LINK_FACTOR = 1.3
MAX_LOCATIONS_PER_SITE = 24
MIN_SITE_COUNT = 10
MIN_TRANSECT_LOCATIONS = 4
MAX_TRANSECT_ASPECT = 0.15


def label_revisits(grid: Grid, centres: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return an integer id (plot,) that is equal for repeated visits to one location.

    `centres` (plot, 2) are rows and columns of `grid`. Plots with different `groups` never share an
    id. Nearby plots are joined only if the layout as a whole consists of small isolated clusters.
    Random samples, grids and transects do not, however dense they are.
    """
    cell_metrics = CellMetrics(grid)
    max_link = MAX_LINK_CELLS * max(cell_metrics.height, cell_metrics.width)
    if grid.crs:
        max_link = float(np.clip(max_link, *MAX_LINK_METRES))
    group_offsets = np.unique(groups, return_inverse=True)[1] * 4 * max_link
    coordinates = np.column_stack(
        [cell_metrics.compute_planar_positions(*centres.round(3).T), group_offsets]
    )
    locations, location_index = np.unique(coordinates, axis=0, return_inverse=True)
    tree = KDTree(locations)
    distances = _select_link_distances(tree, max_link * LINK_FRACTIONS)
    labels = _label_compact_clusters(tree, distances, 3 * max_link)
    site_count = len(np.unique(labels))
    if not MIN_SITE_COUNT <= site_count < len(locations):
        return np.arange(len(centres))
    log_info_once(
        f"{len(centres):,} plots lie in {site_count:,} tight clumps, such as repeated visits. Each "
        "clump counts as one sampling unit, and stays in one fold."
    )
    return labels[location_index.ravel()]


def label_components(count: int, links: np.ndarray) -> np.ndarray:
    """The connected component of each of `count` nodes, from edges as (2, n)."""
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), (count, count))
    return connected_components(graph, directed=False)[1]


def _select_link_distances(tree: KDTree, distances: np.ndarray) -> np.ndarray:
    """Return the ascending `distances` up to the longest at which the points of `tree` cluster.

    The result is empty if they cluster at none. For uniform points, pairs closer than d are a third
    as frequent as pairs from d to 2d apart in a plane, and as frequent along a line. Only
    clustering makes them more frequent.
    """
    pair_counts, double_distance_counts = (
        (tree.count_neighbors(tree, factor * distances) - tree.n) // 2 for factor in (1, 2)
    )
    excess = pair_counts - (double_distance_counts - pair_counts)
    if excess.max() < max(MIN_EXCESS_PAIRS, MIN_EXCESS_PAIRS_PER_LOCATION * tree.n):
        return distances[:0]
    return distances[: np.flatnonzero(excess >= MIN_RELATIVE_EXCESS * excess.max())[-1] + 1]


def _label_compact_clusters(tree: KDTree, distances: np.ndarray, max_extent: float) -> np.ndarray:
    """Return an id (point,) that is equal for the points of `tree` that form a compact cluster.

    Single-linkage clustering runs at each of `distances`, and each point gets its largest cluster
    that spans at most `max_extent` and is not a transect. A point that is still alone may then link
    at TAIL_LINK_FACTOR times the last distance, to allow for large GPS errors.
    """
    labels = np.arange(tree.n, dtype=np.int64)
    for distance in [*distances, *(TAIL_LINK_FACTOR * distances[-1:])]:
        neighbour_distances, neighbours = tree.query(
            tree.data, MAX_LOCATIONS_PER_SITE + 1, distance_upper_bound=distance
        )
        is_alone = np.bincount(labels)[labels] == 1
        is_linked = (
            neighbour_distances
            < np.where(is_alone, distance, min(distance, distances[-1]))[:, None]
        )
        clusters = label_components(
            tree.n, np.array([np.nonzero(is_linked)[0], neighbours[is_linked]])
        )
        order = np.argsort(clusters, kind="stable")
        for members in np.split(order, np.bincount(clusters).cumsum()[:-1]):
            if 1 < len(members) <= MAX_LOCATIONS_PER_SITE and _is_compact_cluster(
                tree.data[members], max_extent
            ):
                labels[members] = members[0]
    return labels


def _is_compact_cluster(locations: np.ndarray, max_extent: float) -> bool:
    """Return whether `locations` span at most `max_extent` and do not form a linear transect."""
    centred = locations - locations.mean(axis=0)
    major, minor = np.linalg.svd(centred, compute_uv=False)[:2]
    is_transect = len(locations) >= MIN_TRANSECT_LOCATIONS and minor < MAX_TRANSECT_ASPECT * major
    return bool(np.ptp(locations, axis=0).max() <= max_extent and not is_transect)
