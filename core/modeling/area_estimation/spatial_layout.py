"""The positions of zones and plots, and tests of how well the plots cover a zone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from ...raster.geodesy import CellMetrics
from ...vector.zone_means import ZoneMeans
from ...vector.zones import Zones
from ..training.out_of_fold import OutOfFoldRecords
from .variogram import RELATIVE_RANGES, compute_semivariances

# Sampling weights, in hectares, are accepted as a design for the mapped area if their sum lies
# between these fractions of that area.
PLANNED_WEIGHT_RANGE = (0.8, 1.1)
# Each sampled cell of a zone is paired with this many others, to estimate the mean semivariance
# within the zone.
PAIRS_PER_POINT = 8


class LocatedPlots(NamedTuple):
    """The validation sites of a model, located on the grid that is estimated."""

    out_of_fold: OutOfFoldRecords  # one record for each site
    visit_counts: np.ndarray  # (plot, field)
    positions: np.ndarray  # (plot, 2) planar coordinates in metres
    cells: np.ndarray  # (plot, 2) row and column; valid only where `inside`
    inside: np.ndarray  # (plot,) whether the site lies on a mapped cell


@dataclass(frozen=True)
class SpatialLayout:
    """The geometry of the zones and plots, which is common to all fields."""

    zones: Zones
    zone_means: ZoneMeans
    plots: LocatedPlots

    @cached_property
    def cell_metrics(self) -> CellMetrics:
        return CellMetrics(self.zones.grid)

    def _compute_positions(self, cells: np.ndarray) -> np.ndarray:
        """Convert rows and columns (..., 2) to the positions of the cell centres in metres."""
        centres = cells.reshape(-1, 2) + 0.5
        return self.cell_metrics.compute_planar_positions(*centres.T).reshape(cells.shape)

    @cached_property
    def whole_area_points(self) -> np.ndarray:
        """The positions (point, 2) of a sample of the whole area's cells, in metres."""
        return self._compute_positions(self.zone_means.whole_area_sample_cells)

    @cached_property
    def zone_points(self) -> np.ndarray:
        """The positions (zone, point, 2) of a sample of each zone's cells, in metres."""
        return self._compute_positions(self.zone_means.sample_cells)

    @cached_property
    def ranges(self) -> np.ndarray:
        """The candidate variogram ranges in metres, scaled to the extent of the area or plots."""
        point_sets = (self.whole_area_points, self.plots.positions)
        total_variance = max(coordinates.var(axis=0).sum() for coordinates in point_sets)
        # Uniform points in a square have a total variance of its side squared, divided by 6.
        return RELATIVE_RANGES * max(np.sqrt(6 * total_variance), self.cell_metrics.min_side)

    @cached_property
    def within_zone_semivariances(self) -> np.ndarray:
        """The mean semivariance between the cells of each zone, as (zone, range)."""
        zone_sums = np.zeros((len(self.zone_points), len(self.ranges)))
        for shift in range(1, PAIRS_PER_POINT + 1):
            offsets = self.zone_points - np.roll(self.zone_points, shift, axis=1)
            zone_sums += compute_semivariances(np.hypot(*offsets.T), self.ranges, 0)
        whole_area_means = compute_semivariances(pdist(self.whole_area_points), self.ranges)
        return np.vstack([zone_sums / PAIRS_PER_POINT, whole_area_means])

    @cached_property
    def _nearest_point_indices(self) -> np.ndarray:
        """For each sampled cell of each zone (zone, point), the nearest of `whole_area_points`."""
        return KDTree(self.whole_area_points).query(self.zone_points)[1]

    def average_by_zone(self, values: np.ndarray) -> np.ndarray:
        """Average smooth `values` (point, column), given at `whole_area_points`, over each zone."""
        zone_averages = np.column_stack(
            [column[self._nearest_point_indices].mean(axis=1) for column in values.T]
        )
        return np.vstack([zone_averages, values.mean(axis=0)])

    def iter_members(self, plots: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each zone that contains any of `plots`, with their indices into `plots`."""
        inside = np.flatnonzero(self.plots.inside[plots])
        for zone, members in self.zones.iter_members(self.plots.cells[plots[inside]]):
            yield zone, inside[members]

    def get_design_weights(self, plots: np.ndarray, min_count: int) -> np.ndarray:
        """Return the sampling weights of the plots with the indices `plots`; 0 for a plot without.

        If fewer than `min_count` have a weight, all weights are 1.
        """
        if self.plots.out_of_fold.weights is not None:
            weights = np.nan_to_num(self.plots.out_of_fold.weights[plots])
            if np.count_nonzero(weights) >= min_count:
                return weights
        return np.ones(len(plots))

    def is_planned(self, plots: np.ndarray, min_count: int) -> bool:
        """Return whether the sampling weights of `plots` sum to about the mapped area in hectares.

        That shows that they were drawn as a probability sample of this area. At least `min_count`
        of them must have a weight.
        """
        if self.plots.out_of_fold.weights is None:
            return False
        weights = np.nan_to_num(self.plots.out_of_fold.weights[plots])
        low, high = np.multiply(PLANNED_WEIGHT_RANGE, self.zone_means.hectares[-1])
        return bool(np.count_nonzero(weights) >= min_count and low <= weights.sum() <= high)

    def is_spread(self, zone: int, plots: np.ndarray, weights: np.ndarray) -> bool:
        """Return whether `plots` cover `zone` about as evenly as random plots would.

        For random plots, the mean distance from a cell to its nearest plot equals the mean distance
        from a plot to its nearest neighbour. Clustering makes the first distance larger.
        """
        zone_points = self.whole_area_points if zone == self.zones.count else self.zone_points[zone]
        positions = self.plots.positions[plots[weights > 0]]
        weights = weights[weights > 0]
        tree = KDTree(positions)
        tolerance = 1.1 + 2.5 / np.sqrt(min(len(positions), len(zone_points)))
        spacing = np.average(tree.query(positions, [2])[0][:, 0], weights=weights)
        return bool(tree.query(zone_points)[0].mean() <= tolerance * spacing)
