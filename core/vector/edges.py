"""The directed edges of polygons in cell coordinates, and the areas that they enclose."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..feedback import raise_if_cancelled
from ..raster.geodesy import CellMetrics
from ..raster.grid import Grid, Window
from .wkb import parse_polygons

# Vertices are rounded to this fraction of a cell, so that a border along a cell edge is exact.
VERTEX_PRECISION = 2.0**-26
QUADRATURE_ORDER = 4


def concatenate_ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return `counts[i]` consecutive integers from `starts[i]`, concatenated over all i."""
    offsets = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    return offsets + np.arange(len(offsets), dtype=np.int64)


class Edges(NamedTuple):
    """The edges of the polygons of several zones.

    `from_wkb` orients them: moving right along a row, one enters a zone at an edge that points to
    a higher row, and leaves it at an edge that points to a lower row.
    """

    ends: np.ndarray  # (edge, 4): the row and column of the start vertex, then of the end vertex
    zone: np.ndarray  # (edge,): the zone index

    @classmethod
    def from_wkb(cls, wkb_by_zone: Mapping[int, bytes], grid: Grid, repair: bool) -> Edges:
        """Read oriented edges from flat WKB in the CRS of `grid`.

        Without `repair`, a self-intersecting ring has no defined orientation, so only the
        even-odd rule applies to it.
        """
        edges, unverified_zones = _read_oriented_edges(wkb_by_zone, grid)
        if not (repair and unverified_zones):
            return edges
        from ..io.geometry import repair_geometries

        repaired_wkbs = repair_geometries([wkb_by_zone[zone] for zone in unverified_zones])
        wkb_by_zone = {**wkb_by_zone, **dict(zip(unverified_zones, repaired_wkbs, strict=True))}
        return _read_oriented_edges(wkb_by_zone, grid)[0]

    def wrap_longitudes(self, grid: Grid) -> Edges:
        """Add a copy of each zone that overlaps `grid` after a shift of 360 degrees."""
        if not grid.longitude_period:
            return self
        ends, zones = [self.ends], [self.zone]
        for offset in (-grid.longitude_period, grid.longitude_period):
            shifted_ends = self.ends + np.array([0, offset, 0, offset])
            start_cols = shifted_ends[:, 1]
            is_on_grid = start_cols > 0 if offset < 0 else start_cols < grid.width
            keep_mask = np.isin(self.zone, self.zone[is_on_grid])
            ends.append(shifted_ends[keep_mask])
            zones.append(self.zone[keep_mask])
        return Edges(np.vstack(ends), np.concatenate(zones))

    def measure_zones(self, grid: Grid, zone_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each zone's area in cells and in square metres, with any part off the grid."""
        if not len(self.zone):
            return np.zeros(zone_count), np.zeros(zone_count)
        # By Green's theorem, the area is a sum of signed trapezoids. Each extends from an edge to
        # a base column, which is that of any one vertex of the zone.
        zone_base_cols = np.zeros(zone_count)
        zone_base_cols[self.zone] = self.ends[:, 1]
        base_cols = zone_base_cols[self.zone]
        row0, col0, row1, col1 = self.ends.T
        trapezoid_cells = (row1 - row0) * (base_cols - (col0 + col1) / 2)
        cell_counts = np.bincount(self.zone, trapezoid_cells, zone_count)
        metrics = CellMetrics(grid)
        if metrics.is_planar:
            return cell_counts, cell_counts * metrics.compute_areas(0, 0)

        # Cell areas are interpolated over the extent of the vertices. That extent is limited, so
        # that a zone with coordinates beyond 360 degrees does not reduce the others' accuracy.
        margin = grid.longitude_period or np.inf
        vertices = self.ends[:, :2].clip(-margin, np.add(grid.window.shape, margin))
        corner = np.floor(vertices.min(axis=0)).astype(np.int64)
        shape = np.ceil(vertices.max(axis=0)).astype(np.int64) - corner
        metrics = CellMetrics(grid.crop_to(Window(*corner.tolist(), *shape.clip(1).tolist())))

        # Integrate the cell area over each trapezoid by Gauss-Legendre quadrature on [0, 1].
        nodes, weights = np.polynomial.legendre.leggauss(QUADRATURE_ORDER)
        nodes, weights = (nodes + 1) / 2, weights / 2
        trapezoid_areas = np.zeros(len(base_cols))
        for node, weight in zip(nodes, weights, strict=True):
            raise_if_cancelled()
            rows = row0 + node * (row1 - row0)
            widths = base_cols - col0 - node * (col1 - col0)
            cols = base_cols - nodes[:, None] * widths
            cell_areas = metrics.compute_areas(rows - corner[0] - 0.5, cols - corner[1] - 0.5)
            mean_cell_areas = (weights[:, None] * cell_areas).sum(axis=0)
            trapezoid_areas += weight * (row1 - row0) * widths * mean_cell_areas
        return cell_counts, np.bincount(self.zone, trapezoid_areas, zone_count)


def read_unoriented_edges(wkb: bytes, grid: Grid) -> Edges:
    """Read the polygon edges of flat WKB as zone 0. The even-odd rule needs no orientation."""
    rings = [ring for polygon in parse_polygons(wkb) for ring in polygon if len(ring) > 1]
    ends = _convert_rings(rings, grid)[0] if rings else np.empty((0, 4))
    return Edges(ends, np.zeros(len(ends), np.int64))


def _convert_rings(rings: Sequence[np.ndarray], grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Return the `Edges.ends` of closed rings in map coordinates, and each ring's edge count."""
    edge_counts = np.array([len(ring) - 1 for ring in rings], np.int64)
    planar_grid = replace(grid, geographic=False)  # wrapping single vertices would tear a ring
    vertices = np.column_stack(planar_grid.to_cells(*np.concatenate(rings).T))
    vertices = np.rint(vertices / VERTEX_PRECISION) * VERTEX_PRECISION
    start_indices = concatenate_ranges(np.cumsum(edge_counts + 1) - edge_counts - 1, edge_counts)
    return np.hstack([vertices[start_indices], vertices[start_indices + 1]]), edge_counts


def _read_oriented_edges(wkb_by_zone: Mapping[int, bytes], grid: Grid) -> tuple[Edges, list[int]]:
    """Return the edges, and the single-ring zones that may intersect themselves."""
    rings, ring_zones, is_exterior = [], [], []
    for zone, wkb in wkb_by_zone.items():
        raise_if_cancelled()
        for polygon in parse_polygons(wkb):
            for ring_index, ring in enumerate(polygon):
                if len(ring) > 1:
                    rings.append(ring)
                    ring_zones.append(zone)
                    is_exterior.append(ring_index == 0)
    if not rings:
        return Edges(np.empty((0, 4)), np.empty(0, np.int64)), []
    ends, edge_counts = _convert_rings(rings, grid)

    # The sign of the shoelace sum about the mean vertex gives the orientation of a ring.
    ring_starts = np.cumsum(edge_counts) - edge_counts
    centres = np.add.reduceat(ends[:, :2], ring_starts) / edge_counts[:, None]
    row0, col0, row1, col1 = (ends - np.tile(np.repeat(centres, edge_counts, axis=0), 2)).T
    cross_products = row0 * col1 - col0 * row1
    is_reversed = (np.add.reduceat(cross_products, ring_starts) > 0) != is_exterior
    ends = np.where(np.repeat(is_reversed, edge_counts)[:, None], ends[:, [2, 3, 0, 1]], ends)

    # A ring whose edges turn once about a point, all in one direction, cannot intersect itself.
    angles = np.arctan2(cross_products, row0 * row1 + col0 * col1)
    is_star_shaped = np.add.reduceat(abs(angles), ring_starts) < 2 * np.pi + 1e-9
    is_star_shaped &= abs(np.add.reduceat(angles, ring_starts)) > 2 * np.pi - 1e-9
    zones = np.array(ring_zones, np.int64)
    is_unverified = (np.bincount(zones)[zones] == 1) & ~is_star_shaped
    return Edges(ends, np.repeat(zones, edge_counts)), zones[is_unverified].tolist()
