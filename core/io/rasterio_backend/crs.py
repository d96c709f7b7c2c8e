"""Coordinate reference systems through pyproj."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
import pyproj


class Crs:
    """A parsed CRS."""

    def __init__(self, wkt: str) -> None:
        self._crs: Any = pyproj.CRS.from_wkt(wkt)
        # A bound CRS is a CRS together with its datum shift to WGS 84.
        self._unbound_crs = (self._crs.is_bound and self._crs.source_crs) or self._crs

    @property
    def name(self) -> str:
        return str(self._crs.name)

    @property
    def is_geographic(self) -> bool:
        return bool(self._crs.is_geographic)

    @property
    def is_projected(self) -> bool:
        return bool(self._crs.is_projected)

    @property
    def unit_size(self) -> float:
        """Radians per unit if the CRS is geographic, otherwise metres per unit."""
        return float(self._crs.axis_info[0].unit_conversion_factor)

    def get_semi_axes(self) -> tuple[float, float]:
        """Return the ellipsoid's semi-major and semi-minor axis, in metres."""
        return self._crs.ellipsoid.semi_major_metre, self._crs.ellipsoid.semi_minor_metre

    def export_geodetic_wkt(self) -> str:
        return str(self._crs.geodetic_crs.to_wkt())

    def is_equivalent(self, other: Crs) -> bool:
        """Compare CRSs, ignoring their names and the order of latitude and longitude."""
        # GDAL compares the datum shifts only if both CRSs have one.
        if self._crs.is_bound and other._crs.is_bound:
            return bool(self._crs.equals(other._crs, ignore_axis_order=True))
        return bool(self._unbound_crs.equals(other._unbound_crs, ignore_axis_order=True))


def convert_to_wkt(definition: str) -> str:
    return str(pyproj.CRS(definition).to_wkt())


@lru_cache(maxsize=64)  # a Transformer is thread-safe, and takes milliseconds to create
def create_transformation(source_crs: str, target_crs: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source_crs, target_crs, always_xy=True)


def transform_points(points: np.ndarray, transformation: pyproj.Transformer) -> np.ndarray:
    """Transform (n, 2) or (n, 3) points. The result is infinite where the transformation fails."""
    return np.column_stack(transformation.transform(*points.T))
