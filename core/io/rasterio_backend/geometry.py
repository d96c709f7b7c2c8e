"""Geometry operations through shapely, which calls GEOS as GDAL does."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyproj
import shapely
from shapely.errors import GEOSException

from .crs import transform_points

is_empty = shapely.is_empty
get_dimension = shapely.get_dimensions
get_bounds = shapely.bounds


@contextmanager
def _raise_geos_errors() -> Iterator[None]:
    """Raise GEOS's errors as `RuntimeError`, and silence NumPy's warnings about NaN."""
    try:
        with np.errstate(invalid="ignore"):
            yield
    except GEOSException as error:
        raise RuntimeError(str(error)) from error


def _parse_with_gdal(text: str) -> shapely.Geometry | None:
    """Parse WKT or hexadecimal WKB that shapely rejects, such as a curve; None if it is invalid.

    pyogrio approximates curves by line segments, but only in files. So `text` becomes a CSV file.
    """
    import pyogrio.raw

    escaped_text = text.replace('"', '""')
    with TemporaryDirectory() as directory, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path = Path(directory, "geometry.csv")
        path.write_text(f'id,shape\n1,"{escaped_text}"\n', encoding="utf-8")
        _, _, wkbs, _ = pyogrio.raw.read(path, GEOM_POSSIBLE_NAMES="shape", MAX_LINE_SIZE="-1")
    return shapely.from_wkb(wkbs[0])


@_raise_geos_errors()
def parse_wkb(wkb: bytes) -> shapely.Geometry:
    try:
        return shapely.from_wkb(wkb)
    except NotImplementedError:
        return _parse_with_gdal(wkb.hex())


@_raise_geos_errors()
def parse_wkt(wkt: str) -> shapely.Geometry | None:
    """Return None if `wkt` is invalid."""
    with suppress(GEOSException, NotImplementedError):
        return shapely.from_wkt(wkt)
    return _parse_with_gdal(wkt)


def flatten_geometry(geometry: shapely.Geometry) -> shapely.Geometry:
    flat_geometry = shapely.force_2d(geometry)
    if flat_geometry is None:
        raise RuntimeError("Curves within a geometry collection are not supported.")
    return flat_geometry


def export_wkb(geometry: shapely.Geometry) -> bytes:
    return shapely.to_wkb(geometry, byte_order=1, flavor="iso")


@_raise_geos_errors()
def transform_geometry(
    geometry: shapely.Geometry, transformation: pyproj.Transformer
) -> shapely.Geometry | None:
    """Return None if any vertex cannot be transformed."""
    vertices = shapely.get_coordinates(geometry, include_z=geometry.has_z)
    vertices = transform_points(vertices, transformation)
    is_finite = np.isfinite(vertices[:, :2]).all()
    return shapely.set_coordinates(geometry, vertices) if is_finite else None


is_valid = _raise_geos_errors()(shapely.is_valid)
make_valid = _raise_geos_errors()(shapely.make_valid)


@_raise_geos_errors()
def buffer_geometry(
    geometry: shapely.Geometry, distance: float, segments_per_quadrant: int
) -> shapely.Geometry:
    return shapely.buffer(geometry, distance, quad_segs=segments_per_quadrant)


@_raise_geos_errors()
def find_point_on_surface(geometry: shapely.Geometry) -> tuple[float, float]:
    return shapely.point_on_surface(geometry).coords[0][:2]


@_raise_geos_errors()
def union_geometries(geometries: Iterable[shapely.Geometry]) -> shapely.Geometry:
    return shapely.union_all(list(geometries))


def iter_regions(
    labels: np.ndarray, mask: np.ndarray, geotransform: Sequence[float]
) -> Iterator[tuple[int, shapely.Geometry]]:
    """Yield the label and polygon of each 4-connected region in the boolean `mask`."""
    from rasterio import Affine
    from rasterio.features import shapes

    for polygon, label in shapes(labels, mask, 4, Affine.from_gdal(*geotransform)):
        yield int(label), shapely.geometry.shape(polygon)
