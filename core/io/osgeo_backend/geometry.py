"""Geometry operations through `osgeo.ogr`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from osgeo import gdal, gdal_array, ogr, osr

is_empty = ogr.Geometry.IsEmpty
is_valid = ogr.Geometry.IsValid
make_valid = ogr.Geometry.MakeValid
get_dimension = ogr.Geometry.GetDimension
buffer_geometry = ogr.Geometry.Buffer


def linearize_geometry(geometry: ogr.Geometry | None) -> ogr.Geometry | None:
    """Approximate any curves by line segments, as pyogrio does when it reads a geometry."""
    if geometry is not None and geometry.HasCurveGeometry():
        return geometry.GetLinearGeometry()
    return geometry


def parse_wkb(wkb: bytes) -> ogr.Geometry:
    return linearize_geometry(ogr.CreateGeometryFromWkb(wkb))


def parse_wkt(wkt: str) -> ogr.Geometry | None:
    """Return None if `wkt` is invalid."""
    with ogr.ExceptionMgr(useExceptions=False):
        return linearize_geometry(ogr.CreateGeometryFromWkt(wkt))


def export_wkb(geometry: ogr.Geometry) -> bytes:
    return bytes(geometry.ExportToIsoWkb(ogr.wkbNDR))


def get_bounds(geometry: ogr.Geometry) -> tuple[float, ...]:
    xmin, xmax, ymin, ymax = geometry.GetEnvelope()
    return xmin, ymin, xmax, ymax


def flatten_geometry(geometry: ogr.Geometry) -> ogr.Geometry:
    """Return a 2D geometry of points, lines and polygons. `geometry` may be modified."""
    geometry.FlattenTo2D()
    if geometry.GetGeometryType() in (ogr.wkbTriangle, ogr.wkbTIN, ogr.wkbPolyhedralSurface):
        return ogr.ForceTo(geometry, ogr.wkbMultiPolygon)
    return geometry


def transform_geometry(
    geometry: ogr.Geometry, transformation: osr.CoordinateTransformation
) -> ogr.Geometry | None:
    """Return None if any vertex cannot be transformed. `geometry` may be modified."""
    with ogr.ExceptionMgr(useExceptions=False):
        error_code = geometry.Transform(transformation)
    return None if error_code else geometry


def find_point_on_surface(geometry: ogr.Geometry) -> tuple[float, float]:
    return geometry.PointOnSurface().GetPoint_2D()


def union_geometries(geometries: Iterable[ogr.Geometry]) -> ogr.Geometry:
    collection = ogr.Geometry(ogr.wkbGeometryCollection)
    for geometry in geometries:
        collection.AddGeometry(geometry)
    return collection.UnaryUnion()


def iter_regions(
    labels: np.ndarray, mask: np.ndarray, geotransform: Sequence[float]
) -> Iterator[tuple[int, ogr.Geometry]]:
    """Yield the label and polygon of each 4-connected region in the boolean `mask`."""
    label_raster = gdal_array.OpenArray(labels)
    mask_raster = gdal_array.OpenArray(mask.view(np.uint8))
    label_raster.SetGeoTransform(geotransform)
    # GDAL 3.11 renamed the in-memory vector driver from Memory to MEM.
    driver = ogr.GetDriverByName("MEM") or ogr.GetDriverByName("Memory")
    dataset = driver.CreateDataSource("")
    layer = dataset.CreateLayer("regions")
    layer.CreateField(ogr.FieldDefn("label", ogr.OFTInteger))
    gdal.Polygonize(label_raster.GetRasterBand(1), mask_raster.GetRasterBand(1), layer, 0)
    for feature in layer:
        yield feature.GetFieldAsInteger(0), feature.GetGeometryRef()
