"""Convert runs of cells to polygons."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ..feedback import raise_if_cancelled
from ..io.geometry import build_multipolygon, polygonize_labels
from ..raster.grid import Grid
from .edges import concatenate_ranges
from .rasterization import Runs
from .wkb import parse_polygons

TILE_SIDE = 1024  # the side, in cells, of the square tiles that are polygonized one at a time


def polygonize_runs(runs: Runs, grid: Grid) -> list[bytes]:
    """Return a valid multipolygon for each zone, as WKB in the CRS of `grid`.

    The zones must not overlap.
    """
    polygons_by_zone: dict[int, list[bytes]] = defaultdict(list)
    tiles_by_zone: dict[int, set[int]] = defaultdict(set)
    for tile_index, tile_runs in enumerate(_split_runs_by_tile(runs)):
        raise_if_cancelled()
        for zone, wkb in _polygonize_tile(tile_runs):
            polygons_by_zone[zone].append(wkb)
            tiles_by_zone[zone].add(tile_index)
    multipolygons = [
        bytearray(build_multipolygon(polygons, dissolve=len(tiles_by_zone[zone]) > 1))
        for zone, polygons in sorted(polygons_by_zone.items())
    ]
    # Tiles are dissolved in integer cell coordinates, where their borders match exactly. Only
    # then are the vertices converted to map coordinates, in place in the WKB.
    rings = [ring for wkb in multipolygons for polygon in parse_polygons(wkb) for ring in polygon]
    cols, rows = np.concatenate([np.empty((0, 2)), *rings]).T
    vertices = np.column_stack(grid.to_map(rows, cols))
    offset = 0
    for ring in rings:
        ring[:] = vertices[offset : offset + len(ring)]
        offset += len(ring)
    return list(map(bytes, multipolygons))


def _split_runs_by_tile(runs: Runs) -> Iterator[Runs]:
    """Cut `runs` at tile borders, and yield the runs of each tile that has any."""
    if not len(runs.zone):
        return
    first_tile_cols = runs.start // TILE_SIDE
    tile_counts = (runs.stop - 1) // TILE_SIDE - first_tile_cols + 1
    tile_cols = concatenate_ranges(first_tile_cols, tile_counts)
    zones, rows, starts, stops = (np.repeat(array, tile_counts) for array in runs)
    starts = np.maximum(starts, tile_cols * TILE_SIDE)
    stops = np.minimum(stops, (tile_cols + 1) * TILE_SIDE)
    tile_keys = (rows // TILE_SIDE).astype(np.int64) << 32 | tile_cols
    order = np.argsort(tile_keys, kind="stable")
    for indices in np.split(order, np.flatnonzero(np.diff(tile_keys[order])) + 1):
        yield Runs(zones[indices], rows[indices], starts[indices], stops[indices])


def _polygonize_tile(runs: Runs) -> list[tuple[int, bytes]]:
    """Return the zone and the WKB, in cell coordinates, of each connected region of `runs`."""
    top, left = int(runs.row.min()), int(runs.start.min())
    lengths = runs.stop - runs.start
    labels = np.zeros((runs.row.max() + 1 - top, runs.stop.max() - left), np.int32)
    flat_starts = (runs.row - top) * labels.shape[1] + runs.start - left
    # Label 0 is the background.
    np.put(labels, concatenate_ranges(flat_starts, lengths), np.repeat(runs.zone + 1, lengths))
    return [(label - 1, wkb) for label, wkb in polygonize_labels(labels, top, left)]
