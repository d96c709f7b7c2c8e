"""Georeferencing of grids. GDAL is loaded only for a grid that has a CRS."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..io.crs import describe_crs, get_wgs84_wkt, reproject_points
from .grid import Grid


def build_grid(height: int, width: int, transform: Sequence[float], wkt: str) -> Grid:
    """Return a grid from its shape, its GDAL geotransform and its CRS, which may be empty."""
    if not wkt:
        return Grid(height, width, tuple(transform))
    crs = describe_crs(wkt)
    return Grid(height, width, tuple(transform), wkt, crs.is_geographic, crs.unit_size)


def compute_lon_lat(grid: Grid, pixel_coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the WGS 84 longitude and latitude of (n, 2) rows and columns; NaN without a CRS."""
    x, y = grid.to_map(*pixel_coordinates.T)
    if not grid.crs:
        return np.full(x.shape, np.nan), np.full(x.shape, np.nan)
    longitude, latitude = reproject_points(x, y, grid.crs, get_wgs84_wkt())
    return (longitude + 180) % 360 - 180, latitude
