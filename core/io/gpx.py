"""Write waypoints with GDAL's GPX driver."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .crs import get_wgs84_wkt
from .geometry import export_point_wkb
from .vector_file import LayerContent, serialize_layer

WRITE_ERROR = "Cannot write the GPX waypoints."


class Waypoint(NamedTuple):
    longitude: float  # degrees of WGS 84
    latitude: float
    name: str
    description: str


def serialize_waypoints(waypoints: Sequence[Waypoint]) -> bytes:
    """Return the content of a GPX 1.1 file."""
    columns = {
        "name": np.array([waypoint.name for waypoint in waypoints], object),
        "desc": np.array([waypoint.description for waypoint in waypoints], object),
    }
    wkbs = [export_point_wkb(waypoint.longitude, waypoint.latitude) for waypoint in waypoints]
    content = LayerContent("waypoints", columns, "Point", wkbs, get_wgs84_wkt())
    return serialize_layer(content, ".gpx", WRITE_ERROR)[".gpx"]
