"""Describe coordinate reference systems (CRS) and transform points between them.

A CRS is a WKT string, and an empty string is an unknown CRS. Coordinates are always in the order
(x, y) or (longitude, latitude). The back end is imported only by the functions that need it.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .backend import import_backend_module
from .errors import translate_gdal_errors

INVALID_CRS_MESSAGE = "The CRS cannot be read."


class CrsDescription(NamedTuple):
    name: str
    is_geographic: bool
    unit_size: float  # degrees per unit if the CRS is geographic, otherwise metres per unit


class GeodeticCrs(NamedTuple):
    """The longitude and latitude system on which a CRS is based, and its ellipsoid."""

    wkt: str
    radians_per_unit: float
    semi_major_axis: float  # metres
    semi_minor_axis: float  # metres


def _parse_crs(wkt: str) -> Any:
    """Return the back end's `Crs`. Call it within `translate_gdal_errors`."""
    return import_backend_module("crs").Crs(wkt)


def create_transformation(source_crs: str, target_crs: str) -> Any:
    """Return the back end's transformation, for use within `core.io` and on the calling thread."""
    return import_backend_module("crs").create_transformation(source_crs, target_crs)


def convert_to_wkt(definition: str) -> str:
    """Return a CRS such as "EPSG:4326", or one in any dialect of WKT, as WKT 2."""
    with translate_gdal_errors(INVALID_CRS_MESSAGE):
        return str(import_backend_module("crs").convert_to_wkt(definition))


@lru_cache(maxsize=1)
def get_wgs84_wkt() -> str:
    return convert_to_wkt("EPSG:4326")


@lru_cache(maxsize=256)
def describe_crs(wkt: str) -> CrsDescription:
    """Return the name, type and coordinate unit of a CRS. `wkt` must not be empty."""
    with translate_gdal_errors(INVALID_CRS_MESSAGE):
        crs = _parse_crs(wkt)
        unit_size = math.degrees(crs.unit_size) if crs.is_geographic else crs.unit_size
        return CrsDescription(crs.name, crs.is_geographic, unit_size)


def get_geodetic_crs(wkt: str) -> GeodeticCrs | None:
    """Return the geodetic base of a CRS, or None if it is neither projected nor geographic."""
    with translate_gdal_errors(INVALID_CRS_MESSAGE):
        crs = _parse_crs(wkt)
        if not (crs.is_geographic or crs.is_projected):
            return None
        base_wkt = wkt if crs.is_geographic else crs.export_geodetic_wkt()
        return GeodeticCrs(base_wkt, _parse_crs(base_wkt).unit_size, *crs.get_semi_axes())


@lru_cache(maxsize=256)
def is_same_crs(first_crs: str, second_crs: str) -> bool:
    """Return whether two CRSs are equivalent. An unknown CRS is equivalent to any other."""
    if not first_crs or not second_crs or first_crs == second_crs:
        return True
    with translate_gdal_errors(INVALID_CRS_MESSAGE):
        return bool(_parse_crs(first_crs).is_equivalent(_parse_crs(second_crs)))


def reproject_points(
    x: ArrayLike, y: ArrayLike, source_crs: str, target_crs: str
) -> tuple[np.ndarray, np.ndarray]:
    """Transform points from `source_crs` to `target_crs`.

    The results have the broadcast shape of `x` and `y`, with NaN for a point that is outside the
    domain of either CRS.
    """
    x, y = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
    if is_same_crs(source_crs, target_crs) or not x.size:
        return x, y
    message = (
        f"No coordinate transformation exists from {describe_crs(source_crs).name:.100} to "
        f"{describe_crs(target_crs).name:.100}. Check the CRS of each layer."
    )
    with translate_gdal_errors(message):
        points = import_backend_module("crs").transform_points(
            np.column_stack([x.ravel(), y.ravel()]), create_transformation(source_crs, target_crs)
        )
    points[~np.isfinite(points)] = np.nan
    return points[:, 0].reshape(x.shape), points[:, 1].reshape(x.shape)
