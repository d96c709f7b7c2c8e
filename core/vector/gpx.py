"""Export a table of points as GPS waypoints."""

from __future__ import annotations

import numpy as np

from ..errors import require
from ..io.gpx import Waypoint, serialize_waypoints
from ..raster.crs import compute_lon_lat
from ..raster.grid import Grid
from .table import Table

COORDINATE_DECIMALS = 8  # about 1 mm


def serialize_gpx(table: Table, grid: Grid) -> bytes:
    """Return a GPX file with a waypoint for each row of `table`.

    A waypoint's name is its row number, from 1, and its description lists the non-empty values.
    """
    require(
        table.cells is not None and grid.crs,
        "GPX holds only points with a known CRS. Set the raster's CRS, or write a GeoPackage.",
    )
    rows = table.rows()
    longitudes, latitudes = compute_lon_lat(grid, np.asarray(table.cells))
    # Names are padded with zeros, because a GPS receiver sorts them as text.
    digit_count = len(str(len(rows)))
    waypoints = []
    for index, row in enumerate(rows):
        entries = (
            f"{name} {value:.8g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in zip(table.columns, row, strict=True)
            if value is not None
        )
        waypoints.append(
            Waypoint(
                longitude=round(float(longitudes[index]), COORDINATE_DECIMALS),
                latitude=round(float(latitudes[index]), COORDINATE_DECIMALS),
                name=str(index + 1).zfill(digit_count),
                description=", ".join(entries),
            )
        )
    return serialize_waypoints(waypoints)
