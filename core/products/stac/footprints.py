"""Compare AREA with the bounding boxes of STAC items, in longitude and latitude."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import numpy as np

from ...errors import require
from ...io.crs import get_wgs84_wkt
from ...raster.crs import build_grid
from ...raster.grid import Bounds, Grid
from ...vector.area import AreaMaskSource, check_area
from ...vector.features import Features

METRES_PER_DEGREE = 111_195
# The rows and columns of a global grid with cells of about 10 m.
WORLD_SHAPE = (1_800_000, 3_600_000)
SAMPLE_SHAPE = (256, 256)


def _build_lon_lat_grid(bounds: Bounds, shape: tuple[int, int]) -> Grid:
    west, south, east, north = bounds
    transform = (west, (east - west) / shape[1], 0, north, 0, (south - north) / shape[0])
    return build_grid(*shape, transform, get_wgs84_wkt())


def compute_bbox_area(bounds: Bounds) -> float:
    """Return the approximate area, in square metres, of `bounds` in degrees."""
    west, south, east, north = bounds
    width = (east - west) * math.cos(math.radians((south + north) / 2))
    return width * (north - south) * METRES_PER_DEGREE**2


class SearchArea:
    """AREA in longitude and latitude. `read_area` returns its features in the CRS of a grid."""

    def __init__(self, read_area: Callable[[Grid], Features]) -> None:
        # An area across the antimeridian is narrow only on the second grid.
        grids = [
            _build_lon_lat_grid((west, -90, west + 360, 90), WORLD_SHAPE) for west in (-180, 0)
        ]
        area = read_area(grids[0])
        check_area(area)
        self._shapes = [shape for shape in area.shapes if shape]
        masks = [AreaMaskSource(self._shapes, grid) for grid in grids]
        require(
            all(getattr(shape, "crs", "") for shape in self._shapes) and masks[0].areas,
            f"AREA ({area.label}) has no CRS, or coordinates outside it. Set the correct CRS.",
        )
        mask = masks[1] if masks[1].bounds.width < masks[0].bounds.width / 2 else masks[0]
        window = mask.bounds
        (west, east), (south, north) = np.array(
            mask.grid.to_map([window.bottom, window.row], [window.col, window.right])
        ).tolist()
        self.bounds: Bounds = west, south, east, north  # east may exceed 180

    def list_search_bboxes(self, margin_metres: float = 0) -> list[Bounds]:
        """Return the bounds with a margin, as one bbox, or two that meet at the antimeridian."""
        west, south, east, north = self.bounds
        margin = margin_metres / METRES_PER_DEGREE
        south, north = max(south - margin, -90), min(north + margin, 90)
        margin /= max(math.cos(math.radians((south + north) / 2)), 0.01)
        spans = [
            (max(west - margin + shift, -180), min(east + margin + shift, 180))
            for shift in (0, -360, 360)
        ]
        return [(left, south, right, north) for left, right in spans if left < right]

    def may_overlap(self, bounds: Bounds) -> bool:
        """Return whether the bounding box of any polygon overlaps `bounds`."""
        grid = _build_lon_lat_grid(bounds, WORLD_SHAPE)
        return any(shape.find_window(grid).cell_count for shape in self._shapes)

    def _rasterize_area(self, bounds: Bounds) -> np.ndarray:
        """Return a boolean mask of the area, with `SAMPLE_SHAPE` cells over `bounds`."""
        grid = _build_lon_lat_grid(bounds, SAMPLE_SHAPE)
        return AreaMaskSource(self._shapes, grid).read(grid.window)[0] == 1

    def estimate_overlap_fraction(self, bounds: Bounds) -> float:
        """Return the approximate fraction of `bounds` that lies within the area."""
        return float(self._rasterize_area(bounds).mean())

    def estimate_uncovered_fraction(self, footprints: Iterable[Bounds]) -> float:
        """Return the approximate fraction of the area that is outside all `footprints`."""
        rows, cols = np.nonzero(self._rasterize_area(self.bounds))
        x, y = _build_lon_lat_grid(self.bounds, SAMPLE_SHAPE).to_map(rows + 0.5, cols + 0.5)
        is_uncovered = np.ones(len(x), bool)
        for west, south, east, north in footprints:
            is_uncovered &= ((x - west) % 360 > east - west) | (y < south) | (y > north)
        return int(is_uncovered.sum()) / max(len(x), 1)
