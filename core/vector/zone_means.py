"""The area of each zone, the means of some bands in it, and a sample of its cells."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from ..raster.engine import Engine
from ..raster.geodesy import CellMetrics
from ..raster.grid import Window
from ..raster.source import Source
from .zones import Coverage, Zones, compute_row_prefix_sums, reduce_zones

SQUARE_METRES_PER_HECTARE = 10_000
# Each zone's sample of random cells is an equal part of TOTAL_SAMPLE_SIZE, within these limits.
MIN_SAMPLE_SIZE = 16
MAX_SAMPLE_SIZE = 1024
TOTAL_SAMPLE_SIZE = 1_600_000


class ZoneMeans(NamedTuple):
    """Zonal statistics of the cells that are valid in every band, weighted by area in the zone.

    In `hectares`, `cell_counts` and `means`, the last entry is the entire grid.
    """

    hectares: np.ndarray
    cell_counts: np.ndarray  # a cell on a border counts as a fraction
    means: np.ndarray  # (zone, band), NaN for a zone without valid cells
    sample_cells: np.ndarray  # (zone, n, 2): random valid cells, drawn with replacement
    whole_area_sample_cells: np.ndarray  # (n, 2): random valid cells of the entire grid

    @classmethod
    def from_source(
        cls, source: Source, zones: Zones, engine: Engine, progress_fraction: float
    ) -> ZoneMeans:
        """Compute each zone's area, band means and sampled cells, in one scan of `source`."""
        sample_size = TOTAL_SAMPLE_SIZE // max(zones.count, 1)
        sample_size = min(max(sample_size, MIN_SAMPLE_SIZE), MAX_SAMPLE_SIZE)
        zone_samples = np.zeros((zones.count, sample_size, 2), np.int32)
        grid_sample = np.zeros((1, MAX_SAMPLE_SIZE, 2), np.int32)
        # The columns are the cell count, the square metres, and each band's area-weighted sum.
        sums = np.zeros((zones.count + 1, len(source.names) + 2))
        rng = np.random.default_rng(0)
        create_reducer = partial(
            _BlockReducer, source, CellMetrics(source.grid), zones.count, sample_size
        )
        for zone_indices, (block_sums, block_samples) in reduce_zones(
            create_reducer, source, zones, engine, progress_fraction, include_full_extent=True
        ):
            sums[zone_indices] += block_sums
            # Reservoir sampling: a block replaces each sampled cell with a probability equal to
            # its proportion of the zone's cells so far, so that all cells are equally likely.
            draws = rng.random((*block_samples.shape[:2], 1))
            is_replaced = draws * sums[zone_indices, :1, None] < block_sums[:, :1, None]
            if zone_indices[0] == zones.count:
                grid_sample = np.where(is_replaced, block_samples, grid_sample)
            else:
                previous_samples = zone_samples[zone_indices]
                zone_samples[zone_indices] = np.where(is_replaced, block_samples, previous_samples)
        with np.errstate(invalid="ignore"):
            means = sums[:, 2:] / sums[:, 1:2]
        hectares = sums[:, 1] / SQUARE_METRES_PER_HECTARE
        return cls(hectares, sums[:, 0], means, zone_samples, grid_sample[0])


class _BlockReducer:
    """Reads one block, and reduces each coverage in it to sums and a random sample of cells."""

    def __init__(
        self,
        source: Source,
        metrics: CellMetrics,
        full_extent_zone: int,
        sample_size: int,
        block: Window,
    ) -> None:
        self.block = block
        self.full_extent_zone = full_extent_zone
        self.sample_size = sample_size
        cells = source.read(block)
        self.is_valid = ~np.isnan(cells).any(axis=0)
        self.areas = self.is_valid * metrics.compute_window_areas(block)
        self.cells = np.where(self.is_valid, cells, 0)
        self.valid_indices = np.flatnonzero(self.is_valid)
        self.prefix_sums: np.ndarray | None = None  # computed only if a zone overlaps the block

    def __call__(self, coverage: Coverage) -> tuple[np.ndarray, np.ndarray]:
        """Return the area-weighted sums and sampled cells of the zones in one raster block."""
        if coverage.runs.zone[0] == self.full_extent_zone:
            band_sums = np.einsum("byx,yx->b", self.cells, self.areas)
            sums = np.array([[len(self.valid_indices), self.areas.sum(), *band_sums]])
            return sums, self._sample_cells(coverage, MAX_SAMPLE_SIZE)
        if self.prefix_sums is None:
            layers = np.array([self.is_valid, self.areas, *self.cells * self.areas])
            self.prefix_sums = compute_row_prefix_sums(layers)
        sums = coverage.sum_by_zone(self.prefix_sums)
        return sums, self._sample_cells(coverage, self.sample_size)

    def _sample_cells(self, coverage: Coverage, sample_size: int) -> np.ndarray:
        """Draw valid cells in proportion to their coverage, as (zone, sample_size, 2).

        The result is arbitrary for a zone that has no valid cell in the block.
        """
        runs, fractions = coverage
        block = self.block
        first_runs = runs.first_run_indices
        if not len(self.valid_indices):
            return np.zeros((len(first_runs), sample_size, 2), np.int32)
        # The valid cells of each run are valid_indices[start:stop].
        starts = np.searchsorted(self.valid_indices, runs.row * block.width + runs.start)
        stops = np.searchsorted(self.valid_indices, runs.row * block.width + runs.stop)
        run_weights = (stops - starts) * fractions
        cumulative_weights = np.cumsum(run_weights)

        # Draw uniformly in each zone's range of cumulative weight, and look up the run and cell.
        rng = np.random.default_rng([*block[:2], runs.zone[0]])
        zone_weights = np.add.reduceat(run_weights, first_runs)
        draws = rng.random((len(first_runs), sample_size)) * zone_weights[:, None]
        draws += (cumulative_weights - run_weights)[first_runs, None]
        run_indices = np.searchsorted(cumulative_weights, draws, "right")
        run_indices = run_indices.clip(max=len(cumulative_weights) - 1)
        offsets_from_stop = (draws - cumulative_weights[run_indices]) / fractions[run_indices]
        positions = stops[run_indices] + np.floor(offsets_from_stop).astype(np.int64)
        positions = np.maximum(positions, starts[run_indices])
        flat_indices = self.valid_indices.take(positions, mode="clip")
        block_cells = np.stack(np.divmod(flat_indices, block.width), axis=-1)
        return (block_cells + block[:2]).astype(np.int32)
