"""Distorted grids, and reference values from pyproj, for the geodesy tests."""

import numpy as np
import pyproj

GEOD = pyproj.Geod(ellps="WGS84")
GRIDS = {
    "mercator": ("EPSG:3857", (0, 2e4, 0, 11.07e6, 0, -2e4), (204, 40)),  # latitudes 53 to 70
    "polar": ("EPSG:3413", (-3e6, 3e4, 0, 1e6, 0, -3e4), (120, 130)),
    "sinusoidal": ("ESRI:54008", (7e6, 5e3, 0, 6e6, 0, -5e3), (90, 80)),
    "degrees": ("EPSG:4326", (170, 0.2, 0, 70, 0, -0.2), (90, 100)),
    "rotated": ("EPSG:4326", (10, 0.08, 0.06, 65, 0.06, -0.08), (90, 100)),
}


def compute_lon_lat(grid, rows, cols):
    """Return the WGS 84 (longitudes, latitudes) of pixel coordinates of `grid`."""
    transformer = pyproj.Transformer.from_crs(grid.crs, 4326, always_xy=True)
    return transformer.transform(*grid.to_map(*np.broadcast_arrays(rows, cols)))


def compute_geodesic_area(grid, top, left, bottom, right):
    """Return the square metres of a rectangle of cells, with 50 vertices on each side."""
    steps = np.linspace(0, 1, 50)
    zeros, ones = np.zeros_like(steps), np.ones_like(steps)
    rows = top + (bottom - top) * np.concatenate([zeros, steps, ones, 1 - steps])
    cols = left + (right - left) * np.concatenate([steps, ones, 1 - steps, zeros])
    return abs(GEOD.polygon_area_perimeter(*compute_lon_lat(grid, rows, cols))[0])
