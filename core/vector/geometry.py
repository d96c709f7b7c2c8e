"""A vector geometry, and the cells of a grid that it selects."""

from __future__ import annotations

import math
import struct
from dataclasses import replace
from typing import Any

import numpy as np

from ..io.crs import is_same_crs
from ..io.geometry import (
    EMPTY_WKB,
    buffer_geometry,
    find_point_on_surface,
    flatten_geometry,
    repair_geometries,
    union_geometries,
)
from ..raster.grid import Grid, Window
from .edges import read_unoriented_edges
from .features import enclose_windows, find_distinct_cells
from .rasterization import rasterize_edges
from .wkb import (
    COLLECTION,
    LINE,
    MULTIPOLYGON,
    POINT,
    POLYGON,
    get_geometry_type,
    parse_parts,
    parse_polygons,
)

__all__ = ["EMPTY_WKB", "Geometry"]

# A polygon whose bounding window has more cells is sampled on a coarser grid.
MAX_SEARCH_CELLS = 512**2
POINT_STRUCT = struct.Struct("<5sdd")  # the header, x and y of a point; any Z and M follow
# The WKB headers of a 2D point, of ISO points with Z, M and ZM, and of a 2.5D point.
POINT_HEADERS = [struct.pack("<BI", 1, code) for code in (1, 1001, 2001, 3001, 0x80000001)]
SINGLE_PART_HEADER = struct.pack("<BII", 1, MULTIPOLYGON, 1)
SINGLE_RING_HEADER = struct.pack("<BII", 1, POLYGON, 1)
FIRST_VERTEX_OFFSET = len(SINGLE_RING_HEADER) + 4  # after the ring's vertex count
ANTIMERIDIAN_MARGIN = 10  # degrees, as in GDAL's DATELINEOFFSET


class Geometry:
    """A geometry as WKB, with its CRS as WKT (empty if unknown).

    A point selects the cell that contains it. A polygon selects the cells whose centres lie in
    it or, if there are none, the cell that contains its point on surface. A line selects the
    cells whose centres are within half a cell of it.
    """

    def __init__(self, wkb: bytes, crs: str) -> None:
        self.wkb = wkb
        self.crs = crs
        self._valid_wkbs: dict[tuple[str, bool], bytes] = {}  # by `crs` and `geographic` of a grid
        self._rasterizers: dict[Grid, _Rasterizer] = {}
        self._central_cells: dict[Grid, np.ndarray] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Omit the caches that are larger than the geometry, when it is sent to a worker."""
        return vars(self) | {"_valid_wkbs": {}, "_rasterizers": {}}

    @classmethod
    def from_point(cls, x: float, y: float, crs: str) -> Geometry:
        return cls(POINT_STRUCT.pack(POINT_HEADERS[0], x, y), crs)

    @property
    def point(self) -> tuple[float, float] | None:
        """The x and y of a single point, else None. It lets callers locate points in bulk."""
        return POINT_STRUCT.unpack_from(self.wkb)[1:] if self.wkb[:5] in POINT_HEADERS else None

    def _get_valid_wkb(self, grid: Grid) -> bytes:
        """Return the geometry as valid, linear 2D WKB in the CRS of `grid`."""
        key = grid.crs, grid.geographic
        if key not in self._valid_wkbs:
            wkb = flatten_geometry(self.wkb, self.crs, grid.crs)
            if grid.geographic:
                wkb = _unwrap_longitudes(wkb)
            (wkb,) = repair_geometries([wkb])
            # An unchanged geometry shares the memory of the original.
            self._valid_wkbs[key] = self.wkb if wkb == self.wkb else wkb
        return self._valid_wkbs[key]

    def to_flat_wkb(self, grid: Grid) -> bytes:
        """Return linear 2D WKB in the CRS of `grid`. The even-odd rule defines its interior."""
        # A polygon of one closed ring skips GDAL, which takes longer than rasterizing a small one.
        polygon_wkb = self.wkb.removeprefix(SINGLE_PART_HEADER)
        if polygon_wkb.startswith(SINGLE_RING_HEADER) and is_same_crs(self.crs, grid.crs):
            vertex_bytes = polygon_wkb[FIRST_VERTEX_OFFSET:]
            vertices = np.frombuffer(vertex_bytes).reshape(-1, 2)
            is_closed = len(vertices) > 0 and vertex_bytes[:16] == vertex_bytes[-16:]
            if (
                is_closed
                and np.isfinite(vertices).all()
                and not (grid.geographic and _crosses_antimeridian(vertices))
            ):
                return polygon_wkb
        return self._get_valid_wkb(grid)

    def locate_centre(self, grid: Grid) -> tuple[float, float]:
        """Return the fractional row and column of the point on surface; NaN if it is empty."""
        wkb = self._get_valid_wkb(grid)
        if wkb == EMPTY_WKB:
            return math.nan, math.nan
        row, col = grid.to_cells(*find_point_on_surface(wkb))
        return float(row), float(col)

    def select_cells(self, grid: Grid, max_count: int) -> np.ndarray:
        """Return at most `max_count` evenly distributed cells, as (n, 2) rows and columns."""
        wkb = self._get_valid_wkb(grid)
        if all(part.geometry_type == POINT for part in parse_parts(wkb)):
            return _subsample_evenly(_find_point_cells(wkb, grid), max_count)
        window = _find_bounding_window(wkb, grid)
        # With an odd stride, each centre of the coarse grid is a cell centre of `grid`.
        stride = 2 * int(math.sqrt(window.cell_count / MAX_SEARCH_CELLS) / 2 + 0.5) + 1
        coarse_grid = grid.crop_to(window).coarsen_by(stride)
        coarse_mask = _Rasterizer(wkb, coarse_grid).rasterize_window(coarse_grid.window)
        cells = np.argwhere(coarse_mask) * stride + stride // 2 + window[:2]
        cells = cells[(cells < grid.window.shape).all(axis=1)]
        if not len(cells):
            return find_distinct_cells(self.locate_centre(grid), grid)
        return _subsample_evenly(cells, max_count)

    def find_window(self, grid: Grid) -> Window:
        """Return a window of `grid` that contains all selected cells. It may be empty."""
        return _find_bounding_window(self._get_valid_wkb(grid), grid)

    def rasterize_mask(self, grid: Grid, window: Window) -> np.ndarray:
        """Return a boolean (row, column) mask of the selected cells in `window`."""
        if grid not in self._central_cells:
            self._central_cells[grid] = self.select_cells(grid, 1)
        if grid not in self._rasterizers:
            self._rasterizers[grid] = _Rasterizer(self._get_valid_wkb(grid), grid)
        mask = self._rasterizers[grid].rasterize_window(window)
        # Always mark the polygon's central cell, so that a polygon that contains no cell centre
        # still selects one cell.
        _mark_cells(mask, window, self._central_cells[grid])
        return mask


class _Rasterizer:
    """A valid geometry in the cell coordinates of one grid, parsed once for many windows."""

    def __init__(self, wkb: bytes, grid: Grid) -> None:
        part_types = [part.geometry_type for part in parse_parts(wkb)]
        self.point_cells = _find_point_cells(wkb, grid) if POINT in part_types else None
        if LINE in part_types and POLYGON not in part_types:
            _, x_col, x_row, _, y_col, y_row = grid.transform
            cell_side = min(math.hypot(x_col, y_col), math.hypot(x_row, y_row))
            wkb = buffer_geometry(wkb, cell_side / 2)
        elif get_geometry_type(wkb) == COLLECTION and part_types.count(POLYGON) > 1:
            # The members may overlap, and the even-odd rule would exclude the overlap.
            wkb = union_geometries([wkb])
        edges = read_unoriented_edges(wkb, grid)
        self.edge_sets = [edges.ends]
        if grid.longitude_period and len(edges.ends):
            # Longitudes may start at -180 or at 0, so the grid may be 360 degrees to either side.
            for offset in (-grid.longitude_period, grid.longitude_period):
                shifted_ends = edges.ends + np.array([0, offset, 0, offset])
                if shifted_ends[:, 1].max() > 0 and shifted_ends[:, 1].min() < grid.width:
                    self.edge_sets.append(shifted_ends)

    def rasterize_window(self, window: Window) -> np.ndarray:
        """Return a boolean (row, column) mask of the geometry's cells in `window`."""
        mask = rasterize_edges(self.edge_sets[0], window)
        for shifted_ends in self.edge_sets[1:]:
            mask |= rasterize_edges(shifted_ends, window)
        if self.point_cells is not None:
            _mark_cells(mask, window, self.point_cells)
        return mask


def _mark_cells(mask: np.ndarray, window: Window, cells: np.ndarray) -> None:
    """Set `mask`, which covers `window`, to True at the (n, 2) grid `cells` that lie in it."""
    for row, col in (cells - window[:2]).tolist():
        if 0 <= row < window.height and 0 <= col < window.width:
            mask[row, col] = True


def _find_point_cells(wkb: bytes, grid: Grid) -> np.ndarray:
    """The distinct (row, column) cells under the point components of a geometry."""
    points = [part.vertex_arrays[0] for part in parse_parts(wkb) if part.geometry_type == POINT]
    if not points:
        return np.empty((0, 2), np.int64)
    x, y = np.concatenate(points).T
    return find_distinct_cells(np.column_stack(grid.to_cells(x, y)), grid)


def _find_bounding_window(wkb: bytes, grid: Grid) -> Window:
    part_bounds = []  # xmin, ymin, xmax and ymax
    for part in parse_parts(wkb):
        if part.vertex_arrays:
            x, y = part.vertex_arrays[0].T
            if len(x) and not math.isnan(x[0]):  # an empty point has NaN coordinates
                part_bounds.append((x.min(), y.min(), x.max(), y.max()))
    if not part_bounds:
        return Window(0, 0, 0, 0)
    if not grid.longitude_period:
        xmins, ymins, xmaxs, ymaxs = zip(*part_bounds, strict=True)
        return grid.find_covering_window((min(xmins), min(ymins), max(xmaxs), max(ymaxs)))
    # Each part may lie on the grid at its own longitudes, or 360 degrees to either side.
    planar_grid = replace(grid, geographic=False)
    period = 360 / grid.unit
    windows = [
        planar_grid.find_covering_window((xmin + offset, ymin, xmax + offset, ymax))
        for xmin, ymin, xmax, ymax in part_bounds
        for offset in (0, -period, period)
    ]
    windows = [window for window in windows if window.cell_count]
    return enclose_windows(windows) if windows else Window(0, 0, 0, 0)


def _crosses_antimeridian(vertices: np.ndarray) -> bool:
    """Whether (n, 2) degrees outline a small area across the antimeridian, not a global belt."""
    longitudes, latitudes = vertices.T
    return bool(
        longitudes.min() < 0 < longitudes.max()
        and 180 - ANTIMERIDIAN_MARGIN < abs(longitudes).min() < 180
        and np.ptp(latitudes) < 2 * ANTIMERIDIAN_MARGIN
    )


def _unwrap_longitudes(wkb: bytes) -> bytes:
    """Continue each polygon beyond 180 degrees where its longitudes jump to -180."""
    unwrapped_wkb = bytearray(wkb)
    for rings in parse_polygons(unwrapped_wkb):
        if rings and len(rings[0]) and _crosses_antimeridian(rings[0]):
            for ring in rings:
                ring[:, 0] %= 360
    return bytes(unwrapped_wkb)


def _subsample_evenly(cells: np.ndarray, max_count: int) -> np.ndarray:
    """Bisect (n, 2) `cells` into `max_count` equal groups, and return each one's central cell."""
    if len(cells) <= max_count:
        return cells
    if max_count == 1:
        squared_distances = ((cells - cells.mean(axis=0)) ** 2).sum(axis=1)
        return cells[[squared_distances.argmin()]]
    longest_axis = np.ptp(cells, axis=0).argmax()
    sorted_cells = cells[np.argsort(cells[:, longest_axis], kind="stable")]
    first_count = max_count // 2
    split_index = len(cells) * first_count // max_count
    first_sample = _subsample_evenly(sorted_cells[:split_index], first_count)
    second_sample = _subsample_evenly(sorted_cells[split_index:], max_count - first_count)
    return np.vstack([first_sample, second_sample])
