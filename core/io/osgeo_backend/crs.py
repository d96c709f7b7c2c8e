"""Coordinate reference systems through `osgeo.osr`."""

from __future__ import annotations

import numpy as np
from osgeo import osr


class Crs:
    """A parsed CRS, whose coordinates are in the order (x, y) or (longitude, latitude)."""

    def __init__(self, wkt: str) -> None:
        self.reference = osr.SpatialReference(wkt)
        self.reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)

    @property
    def name(self) -> str:
        return self.reference.GetName() or ""

    @property
    def is_geographic(self) -> bool:
        return bool(self.reference.IsGeographic())

    @property
    def is_projected(self) -> bool:
        return bool(self.reference.IsProjected())

    @property
    def unit_size(self) -> float:
        """Radians per unit if the CRS is geographic, otherwise metres per unit."""
        if self.is_geographic:
            return float(self.reference.GetAngularUnits())
        return float(self.reference.GetLinearUnits())

    def get_semi_axes(self) -> tuple[float, float]:
        """Return the ellipsoid's semi-major and semi-minor axis, in metres."""
        return self.reference.GetSemiMajor(), self.reference.GetSemiMinor()

    def export_geodetic_wkt(self) -> str:
        return str(self.reference.CloneGeogCS().ExportToWkt())

    def is_equivalent(self, other: Crs) -> bool:
        """Compare CRSs, ignoring their names and the order of latitude and longitude."""
        options = ["IGNORE_DATA_AXIS_TO_SRS_AXIS_MAPPING=YES"]
        return bool(self.reference.IsSame(other.reference, options))


def convert_to_wkt(definition: str) -> str:
    reference = osr.SpatialReference()
    reference.SetFromUserInput(definition)
    return str(reference.ExportToWkt(["FORMAT=WKT2"]))


def create_transformation(source_crs: str, target_crs: str) -> osr.CoordinateTransformation:
    cached_transformation = osr.CoordinateTransformation(
        Crs(source_crs).reference, Crs(target_crs).reference
    )
    # In GDAL 3.10.2, a transformation from GDAL's cache writes to the freed memory of the last
    # thread that used it. Inverting it twice is the only way to copy it from Python.
    return cached_transformation.GetInverse().GetInverse()


def transform_points(
    points: np.ndarray, transformation: osr.CoordinateTransformation
) -> np.ndarray:
    """Transform (n, 2) points. The result is infinite where the transformation fails."""
    with osr.ExceptionMgr(useExceptions=False):
        return np.array(transformation.TransformPoints(points.tolist()))[:, :2]
