"""Geometry operations. Arguments and results are well-known binary (WKB)."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..feedback import raise_if_cancelled
from .backend import import_backend_module
from .crs import create_transformation, is_same_crs
from .errors import translate_gdal_errors

_backend = import_backend_module("geometry")

EMPTY_WKB = b"\x01\x07" + bytes(7)  # an empty geometry collection, which is outside every grid
MULTIPOLYGON_HEADER = struct.pack("<BI", 1, 6)  # the byte order and the geometry type
BUFFER_SEGMENTS_PER_QUADRANT = 30
READ_ERROR = "A feature's geometry cannot be read."
REPAIR_ERROR = "A polygon is invalid, and cannot be repaired. Run 'Fix geometries' on its layer."
POLYGONIZE_ERROR = "Cannot convert the cells to polygons."


class GeometryReprojector:
    """Reproject many geometries with one coordinate transformation.

    Each method returns WKB in `target_crs`, None for an absent or empty geometry, or `EMPTY_WKB`
    if the transformation fails. Curves are first approximated by line segments. Use it on one
    thread, within `translate_gdal_errors`.
    """

    def __init__(self, source_crs: str, target_crs: str) -> None:
        self._transformation = None
        if not is_same_crs(source_crs, target_crs):
            self._transformation = create_transformation(source_crs, target_crs)

    def reproject_wkb(self, wkb: bytes) -> bytes | None:
        return self.reproject_geometry(_backend.parse_wkb(wkb))

    def reproject_wkt(self, wkt: str) -> bytes | None:
        """Return the geometry `wkt` as WKB in the target CRS, or None if it is invalid WKT."""
        return self.reproject_geometry(_backend.parse_wkt(wkt))

    def reproject_geometry(self, geometry: Any) -> bytes | None:
        """Reproject a geometry object of the back end, which only `core.io` has."""
        if geometry is None or _backend.is_empty(geometry):
            return None
        if self._transformation is not None:
            geometry = _backend.transform_geometry(geometry, self._transformation)
        return EMPTY_WKB if geometry is None else _backend.export_wkb(geometry)


def export_point_wkb(x: float, y: float) -> bytes:
    return struct.pack("<BIdd", 1, 1, x, y)


def flatten_geometry(wkb: bytes, source_crs: str, target_crs: str) -> bytes:
    """Return the geometry in `target_crs`, in 2D and with curves approximated by line segments.

    The result is `EMPTY_WKB` if the geometry is empty or has no finite coordinates in that CRS.
    """
    with translate_gdal_errors(READ_ERROR):
        geometry = _backend.flatten_geometry(_backend.parse_wkb(wkb))
        flat_wkb = GeometryReprojector(source_crs, target_crs).reproject_geometry(geometry)
        if flat_wkb is None or not all(map(math.isfinite, _backend.get_bounds(geometry))):
            return EMPTY_WKB
        return flat_wkb


def find_point_on_surface(wkb: bytes) -> tuple[float, float]:
    """Return the x and y of a point that lies on a valid, non-empty geometry."""
    with translate_gdal_errors(READ_ERROR):
        x, y = _backend.find_point_on_surface(_backend.parse_wkb(wkb))
    return x, y


def buffer_geometry(wkb: bytes, distance: float) -> bytes:
    """Return the polygon of all points within `distance` of a geometry, in its CRS's units."""
    with translate_gdal_errors(READ_ERROR):
        geometry = _backend.parse_wkb(wkb)
        return _backend.export_wkb(
            _backend.buffer_geometry(geometry, distance, BUFFER_SEGMENTS_PER_QUADRANT)
        )


def _parse_valid_geometry(wkb: bytes) -> Any:
    raise_if_cancelled()
    geometry = _backend.parse_wkb(wkb)
    return geometry if _backend.is_valid(geometry) else _backend.make_valid(geometry)


def repair_geometries(wkbs: Sequence[bytes]) -> list[bytes]:
    """Make each geometry valid, for example by splitting rings where they self-intersect."""
    with translate_gdal_errors(REPAIR_ERROR):
        return [_backend.export_wkb(_parse_valid_geometry(wkb)) for wkb in wkbs]


def union_geometries(wkbs: Sequence[bytes]) -> bytes:
    """Repair the geometries, and return their union."""
    with translate_gdal_errors(REPAIR_ERROR):
        return _backend.export_wkb(_backend.union_geometries(map(_parse_valid_geometry, wkbs)))


def build_multipolygon(polygon_wkbs: Sequence[bytes], dissolve: bool) -> bytes:
    """Collect polygons in one multipolygon. `dissolve` removes the borders that they share."""
    if dissolve:
        with translate_gdal_errors(POLYGONIZE_ERROR):
            union = _backend.union_geometries(map(_backend.parse_wkb, polygon_wkbs))
            union_wkb = _backend.export_wkb(union)
        if union_wkb.startswith(MULTIPOLYGON_HEADER):
            return union_wkb
        polygon_wkbs = [union_wkb]
    return MULTIPOLYGON_HEADER + struct.pack("<I", len(polygon_wkbs)) + b"".join(polygon_wkbs)


def polygonize_labels(labels: np.ndarray, top: int, left: int) -> list[tuple[int, bytes]]:
    """Return the label and polygon of each 4-connected region of equal positive labels.

    `labels` is int32 (row, column). In the polygons, x is the column plus `left`, and y is the
    row plus `top`.
    """
    with translate_gdal_errors(POLYGONIZE_ERROR):
        regions = _backend.iter_regions(labels, labels > 0, (left, 1, 0, top, 0, 1))
        return [(label, _backend.export_wkb(polygon)) for label, polygon in regions]
