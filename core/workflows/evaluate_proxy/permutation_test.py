"""The P value of a number of hits, allowing for spatial clustering of the sites.

Sites that one cell of a proxy can hit at once are not independent. They form a group, whose null
distribution of hits comes from translating the whole group to random locations. An isolated site
is a Bernoulli trial with the exact hit probability.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import bdtrc

from ...raster.geodesy import CellMetrics

MAX_PERMUTATION_COUNT = 4000
MAX_PERMUTED_SITE_COUNT = 2_000_000  # limits the number of sites times permutations


def compute_binomial_tail(
    hit_counts: ArrayLike, site_counts: ArrayLike, hit_probability: float
) -> np.ndarray:
    """Return the probability of at least `hit_counts` hits in `site_counts` Bernoulli trials."""
    hit_counts = np.asarray(hit_counts)
    site_counts = np.asarray(site_counts, np.intc)
    tail = bdtrc(np.minimum(hit_counts - 1, site_counts), site_counts, hit_probability)
    return np.where(hit_counts > 0, tail, 1.0)[()]


def group_sites(pixel_indices: np.ndarray, cell_metrics: CellMetrics, buffer: float) -> np.ndarray:
    """Return a group id for each (n, 2) site, by single linkage at twice `buffer` metres."""
    coordinates = cell_metrics.compute_metric_points(*(pixel_indices + 0.5).T)
    # To limit the number of pairs, sites are merged into bins much smaller than `buffer`, and only
    # the first site of each bin enters the pair search.
    bins = coordinates // max(buffer / 3, cell_metrics.min_side / 2)
    _, representatives, bin_indices = np.unique(
        bins, return_index=True, return_inverse=True, axis=0
    )
    pairs = KDTree(coordinates[representatives]).query_pairs(2 * buffer, output_type="ndarray")
    bin_count = len(representatives)
    graph = coo_matrix((np.ones(len(pairs), bool), tuple(pairs.T)), (bin_count, bin_count))
    _, group_by_bin = connected_components(graph, directed=False)
    return group_by_bin[bin_indices.ravel()].astype(np.int64)


def translate_groups(
    pixel_indices: np.ndarray, group_ids: np.ndarray, grid_shape: tuple[int, int]
) -> np.ndarray:
    """Apply random toroidal shifts to each group; return (site, permutation, 2) pixel indices."""
    unique_ids, group_indices = np.unique(group_ids, return_inverse=True)
    quota = MAX_PERMUTED_SITE_COUNT // max(len(pixel_indices), 1)
    permutation_count = int(np.clip(quota, 4, MAX_PERMUTATION_COUNT))
    shifts = np.random.default_rng(0).integers(
        0, grid_shape, (len(unique_ids), permutation_count, 2), np.int64
    )
    return (pixel_indices[:, None] + shifts[group_indices]) % grid_shape


class PermutationTest(NamedTuple):
    """The outcome of the random translations, for each site that is in a group with others."""

    group_ids: np.ndarray  # (site,)
    # (site,): each site's row in `is_eligible` and `is_hit`, or -1 if it is in a group of its own.
    row_by_site: np.ndarray
    is_eligible: np.ndarray  # (row, permutation): on a valid cell away from the training areas
    is_hit: np.ndarray  # (row, permutation)

    def compute_p_value(
        self, site_indices: np.ndarray, is_observed_hit: np.ndarray, hit_probability: float
    ) -> float:
        """Return the probability of at least the observed number of hits among `site_indices`.

        At least two of those sites must share a group.

        A hit is a site within the buffer distance of a cell that matches the land use.
        `hit_probability` is the chance of that for an isolated site at a random location.
        """
        order = np.argsort(self.group_ids[site_indices], kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(self.group_ids[site_indices[order]])) + 1)
        distributions = [
            self._estimate_null_distribution(site_indices[members], is_observed_hit[members].sum())
            for members in groups
            if len(members) > 1
        ]
        isolated_count = len(groups) - len(distributions)
        # Convolve in pairs to get the distribution of the total number of hits in all groups.
        while len(distributions) > 1:
            pairs = zip(distributions[::2], [*distributions[1::2], np.ones(1)], strict=False)
            distributions = [np.convolve(*pair) for pair in pairs]
        (grouped_distribution,) = distributions
        required_isolated_hits = is_observed_hit.sum() - np.arange(len(grouped_distribution))
        tails = compute_binomial_tail(required_isolated_hits, isolated_count, hit_probability)
        return min(float((grouped_distribution * tails).sum()), 1.0)

    def _estimate_null_distribution(
        self, site_indices: np.ndarray, observed_hit_count: int
    ) -> np.ndarray:
        """Return the chance that 0, 1, 2, ... of a group of nearby sites lie near a matching cell.

        It is estimated from random translations of the group `site_indices`. Each is weighted by
        its number of sites on eligible cells, and its hit count is scaled to the size of the group.
        The true location, with `observed_hit_count`, counts as one more translation.
        """
        rows = self.row_by_site[site_indices]
        eligible_counts = self.is_eligible[rows].sum(axis=0)
        hit_counts = self.is_hit[rows].sum(axis=0)
        group_size = len(site_indices)
        scaled_hit_counts = np.rint(group_size * hit_counts / np.maximum(eligible_counts, 1))
        weights = np.bincount(
            np.append(scaled_hit_counts.astype(np.int64), observed_hit_count),
            np.append(eligible_counts, group_size),
        )
        return weights / weights.sum()
