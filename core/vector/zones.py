"""Zonal reductions over polygons or masks of any size and number, which may overlap.

A zone is run-length encoded along rows, so its cost grows with its perimeter, not its area.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..feedback import raise_if_cancelled
from ..raster.engine import Engine
from ..raster.grid import Grid, Window
from ..raster.source import Source
from .coverage import compute_coverage
from .edges import Edges, concatenate_ranges
from .features import Mask
from .rasterization import MAX_CROSSINGS_PER_BATCH, Runs, find_next_centre, scan_edges

__all__ = ["Coverage", "Runs", "Zones", "compute_row_prefix_sums", "reduce_zones"]

Result = TypeVar("Result")


class Coverage(NamedTuple):
    """Runs of cells, and for each run the fraction of a cell's area that lies in the zone."""

    runs: Runs
    fractions: np.ndarray

    @classmethod
    def from_full_cells(cls, runs: Runs) -> Coverage:
        """Return a coverage fraction of 1 for every cell in `runs` (row segments of zones)."""
        return cls(runs, np.ones(len(runs.zone)))

    def sum_by_zone(self, prefix_sums: np.ndarray) -> np.ndarray:
        """Return area-weighted sums as (zone, band), from `compute_row_prefix_sums`."""
        runs = self.runs
        run_sums = prefix_sums[:, runs.row, runs.stop] - prefix_sums[:, runs.row, runs.start]
        return np.add.reduceat(run_sums * self.fractions, runs.first_run_indices, axis=1).T


def compute_row_prefix_sums(cells: np.ndarray) -> np.ndarray:
    """Return cumulative sums along each row of (band, row, column), after a column of zeros."""
    prefix_sums = np.zeros((*cells.shape[:2], cells.shape[2] + 1))
    np.cumsum(cells, axis=2, dtype=float, out=prefix_sums[..., 1:])
    return prefix_sums


class Zones:
    """Zones on a grid, indexed by their position in `shapes`.

    Each shape is a `Geometry`, a `Mask` or None. `iter_coverage` weights each cell by the area
    that it shares with a zone. `iter_runs` and `iter_members` select full cells by their centres.
    Coverage and areas need `repair`, which makes self-intersecting polygons valid.
    """

    def __init__(self, shapes: Sequence[Any], grid: Grid, repair: bool = True) -> None:
        self.grid = grid
        self.count = len(shapes)
        self.masks = {index: shape for index, shape in enumerate(shapes) if isinstance(shape, Mask)}
        wkb_by_zone = {}
        for index, shape in enumerate(shapes):
            raise_if_cancelled()
            if shape is not None and index not in self.masks:
                wkb_by_zone[index] = shape.to_flat_wkb(grid)
        self.edges = Edges.from_wkb(wkb_by_zone, grid, repair)
        ends, edge_zones = self.edges.wrap_longitudes(grid)
        if grid.longitude_period:
            ends = ends[np.argsort(edge_zones, kind="stable")]
        self._ends = ends  # sorted by zone

        # These arrays have one entry for each zone that has edges.
        self._polygon_zones, self._edge_counts = np.unique(edge_zones, return_counts=True)
        self._first_edges = np.cumsum(self._edge_counts) - self._edge_counts
        self._min_corners = np.minimum.reduceat(ends[:, :2], self._first_edges)
        self._max_corners = np.maximum.reduceat(ends[:, :2], self._first_edges)

    @cached_property
    def bounds(self) -> np.ndarray:
        """Each zone's bounding window as (zone, 4): row, column, height, width. It may be empty."""
        starts = self._find_next_cells(self._min_corners)
        stops = self._find_next_cells(self._max_corners)
        has_cells = (stops > starts).all(axis=1)
        windows = np.zeros((self.count, 4), np.int64)
        windows[self._polygon_zones[has_cells]] = np.hstack([starts, stops - starts])[has_cells]
        for index, mask in self.masks.items():
            windows[index] = mask.find_window(self.grid)
        return windows

    def _find_next_cells(self, positions: np.ndarray) -> np.ndarray:
        """Return the first row and column whose cell centre lies beyond each of `positions`."""
        rows = find_next_centre(positions[:, 0], 0, self.grid.height)
        cols = find_next_centre(positions[:, 1], 0, self.grid.width)
        return np.column_stack([rows, cols])

    def iter_runs(self, window: Window, zone_indices: np.ndarray | None = None) -> Iterator[Runs]:
        """Yield the runs in `window` of all zones, or of `zone_indices`. No batch splits a zone."""
        yield from self._iter_mask_runs(window, zone_indices)
        for edges in self._iter_edge_batches(window, zone_indices):
            runs = scan_edges(edges, window)
            if len(runs.zone):
                yield runs

    def iter_coverage(self, window: Window) -> Iterator[Coverage]:
        """Yield the coverage of the cells in `window`. No batch splits a zone."""
        yield from map(Coverage.from_full_cells, self._iter_mask_runs(window))
        for edges in self._iter_edge_batches(window):
            *run_arrays, fractions = compute_coverage(edges, window)
            if len(fractions):
                yield Coverage(Runs(*run_arrays), fractions)

    def _iter_mask_runs(
        self, window: Window, zone_indices: np.ndarray | None = None
    ) -> Iterator[Runs]:
        """Yield the runs in `window` of each zone that is given as a mask array."""
        for index in self.masks if zone_indices is None else zone_indices.tolist():
            if index in self.masks:
                runs = Runs.from_mask(self.masks[index].rasterize_mask(self.grid, window), index)
                if len(runs.zone):
                    yield runs

    def _iter_edge_batches(
        self, window: Window, zone_indices: np.ndarray | None = None
    ) -> Iterator[Edges]:
        """Yield the edges of the zones whose bounds overlap `window`, in batches of whole zones.

        A batch has about `MAX_CROSSINGS_PER_BATCH` crossings of rows and columns.
        """
        window_start, window_stop = window[:2], (window.bottom, window.right)
        overlaps = (self._min_corners < window_stop) & (self._max_corners > window_start)
        selected = np.flatnonzero(overlaps.all(axis=1))
        if zone_indices is not None:
            selected = selected[np.isin(self._polygon_zones[selected], zone_indices)]
        edge_counts = self._edge_counts[selected]
        ends = self._ends[concatenate_ranges(self._first_edges[selected], edge_counts)]
        edge_zones = np.repeat(self._polygon_zones[selected], edge_counts)

        clipped_ends = ends.clip(np.tile(window_start, 2), np.tile(window_stop, 2))
        crossing_counts = abs(clipped_ends[:, 2:] - clipped_ends[:, :2]).sum(axis=1)
        first_edges = np.cumsum(edge_counts) - edge_counts
        preceding_crossings = (np.cumsum(crossing_counts) - crossing_counts)[first_edges]
        batch_numbers = preceding_crossings // MAX_CROSSINGS_PER_BATCH
        batch_starts = first_edges[np.flatnonzero(np.diff(batch_numbers)) + 1]
        for edge_indices in np.split(np.arange(len(edge_zones), dtype=np.int64), batch_starts):
            raise_if_cancelled()
            if len(edge_indices):
                yield Edges(ends[edge_indices], edge_zones[edge_indices])

    def iter_members(self, cells: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each zone that contains any of the (n, 2) `cells`, and those cells' indices."""
        flat_indices = cells[:, 0].astype(np.int64) * self.grid.width + cells[:, 1]
        order = np.argsort(flat_indices, kind="stable")
        sorted_indices = flat_indices[order]
        for runs in self.iter_runs(self.grid.window):
            row_offsets = runs.row * self.grid.width
            starts = np.searchsorted(sorted_indices, row_offsets + runs.start)
            counts = np.searchsorted(sorted_indices, row_offsets + runs.stop) - starts
            occupied_runs = np.flatnonzero(counts > 0)
            zone_starts = np.flatnonzero(np.diff(runs.zone[occupied_runs])) + 1
            for zone_runs in np.split(occupied_runs, zone_starts):
                if len(zone_runs):
                    members = order[concatenate_ranges(starts[zone_runs], counts[zone_runs])]
                    yield int(runs.zone[zone_runs[0]]), members


def reduce_zones(
    create_reducer: Callable[[Window], Callable[[Coverage], Result]],
    source: Source,
    zones: Zones,
    engine: Engine,
    progress_fraction: float,
    include_full_extent: bool = False,
) -> Iterator[tuple[np.ndarray, Result]]:
    """Yield zone indices and the reduction of their coverage, block by block in a fixed order.

    `create_reducer(block)` reads the block of `source`, and returns the function that reduces a
    coverage in it. It must be picklable. `include_full_extent` adds the entire grid as the last
    zone. Without it, blocks that overlap no zone are not read.
    """
    task = partial(_reduce_block, create_reducer, zones, include_full_extent)
    for results in engine.map_blocks(task, source, progress_fraction):
        yield from results


def _reduce_block(
    create_reducer: Callable[[Window], Callable[[Coverage], Result]],
    zones: Zones,
    include_full_extent: bool,
    block: Window,
) -> list[tuple[np.ndarray, Result]]:
    """Reduce the zones that overlap `block`. Return (zone indices, result) for each batch."""
    results = []
    reducer = None
    if include_full_extent:
        reducer = create_reducer(block)
        rows = np.arange(block.height, dtype=np.int64)
        runs = Runs(
            zone=np.full_like(rows, zones.count),
            row=rows,
            start=np.zeros_like(rows),
            stop=np.full_like(rows, block.width),
        )
        results.append((runs.zone[:1], reducer(Coverage.from_full_cells(runs))))
    for coverage in zones.iter_coverage(block):
        reducer = reducer or create_reducer(block)
        results.append((coverage.runs.zone[coverage.runs.first_run_indices], reducer(coverage)))
    return results
