"""Read vertices directly from 2D little-endian well-known binary (WKB), without GDAL."""

from __future__ import annotations

import struct
from typing import NamedTuple

import numpy as np

POINT, LINE, POLYGON, MULTIPOLYGON, COLLECTION = 1, 2, 3, 6, 7  # WKB geometry type codes
HEADER_BYTES = 5  # the byte order and the geometry type
COUNT_BYTES = 4
VERTEX_BYTES = 16


class GeometryPart(NamedTuple):
    """A single point, line or polygon."""

    geometry_type: int
    # (n, 2) views of the WKB: one for a point or line, or a polygon's rings, exterior first.
    vertex_arrays: list[np.ndarray]


def get_geometry_type(wkb: bytes | bytearray, offset: int = 0) -> int:
    return int(struct.unpack_from("<I", wkb, offset + 1)[0])


def parse_parts(wkb: bytes | bytearray) -> list[GeometryPart]:
    """Return the points, lines and polygons in `wkb`. The views of a bytearray are writable."""
    parts = []
    offset = 0
    while offset < len(wkb):
        geometry_type, count = struct.unpack_from("<II", wkb, offset + 1)
        offset += HEADER_BYTES
        if geometry_type == POINT:  # a WKB point has no vertex count
            parts.append(GeometryPart(POINT, [_view_vertices(wkb, offset, 1)]))
            offset += VERTEX_BYTES
            continue
        offset += COUNT_BYTES
        if geometry_type == LINE:
            parts.append(GeometryPart(LINE, [_view_vertices(wkb, offset, count)]))
            offset += VERTEX_BYTES * count
        elif geometry_type == POLYGON:
            rings = []
            for _ in range(count):
                (vertex_count,) = struct.unpack_from("<I", wkb, offset)
                rings.append(_view_vertices(wkb, offset + COUNT_BYTES, vertex_count))
                offset += COUNT_BYTES + VERTEX_BYTES * vertex_count
            parts.append(GeometryPart(POLYGON, rings))
        # The members of a collection follow its header, so the next iterations read them.
    return parts


def parse_polygons(wkb: bytes | bytearray) -> list[list[np.ndarray]]:
    """Return the rings of each polygon, exterior first, as (n, 2) views of `wkb`."""
    return [part.vertex_arrays for part in parse_parts(wkb) if part.geometry_type == POLYGON]


def _view_vertices(wkb: bytes | bytearray, offset: int, vertex_count: int) -> np.ndarray:
    """An (n, 2) view, without a copy, of the x and y that start at byte `offset`."""
    return np.frombuffer(wkb, "<f8", 2 * vertex_count, offset).reshape(-1, 2)
