"""Read and write the layers of vector files and spreadsheets, as WKB and Python values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from .backend import import_backend_module
from .errors import translate_gdal_errors
from .geometry import GeometryReprojector

DISK_PROBE_BYTES = 1 << 20
# GDAL's driver, dataset options and layer options, by suffix. A fixed line ending gives the same
# bytes on every platform.
OUTPUT_FORMATS: dict[str, tuple[str, dict[str, str], dict[str, str]]] = {
    ".gpkg": ("GPKG", {}, {}),
    ".shp": ("ESRI Shapefile", {}, {"ENCODING": "UTF-8"}),
    ".geojson": ("GeoJSON", {}, {}),
    ".gpx": ("GPX", {"CREATOR": "Landgrain", "LINEFORMAT": "LF"}, {}),
    ".csv": ("CSV", {}, {"LINEFORMAT": "LF"}),
    ".xlsx": ("XLSX", {}, {}),
    ".ods": ("ODS", {}, {}),
}


class VectorLayer:
    """One layer of a file. It is usable only within the `open_vector_file` block."""

    def __init__(self, backend_layer: Any) -> None:
        self._layer = backend_layer
        self.name: str = backend_layer.name

    @property
    def field_names(self) -> list[str]:
        return list(self._layer.field_names)

    @property
    def crs(self) -> str:
        """The CRS as WKT, or an empty string if the layer declares none."""
        return str(self._layer.crs)

    @property
    def has_geometry(self) -> bool:
        return bool(self._layer.has_geometry)

    def is_empty(self) -> bool:
        return not self.read_first_rows(1)

    def get_stored_feature_count(self) -> int:
        """Return the feature count, or -1 if the format needs a full scan to count features."""
        return int(self._layer.stored_feature_count)

    def has_polygons(self) -> bool:
        """Return whether the first geometry (any, in a layer of mixed types) is a polygon."""
        if not self.has_geometry:
            return False
        for _, geometry, _ in self._layer.iter_features([]):
            if geometry is None:
                continue
            if import_backend_module("geometry").get_dimension(geometry) == 2:
                return True
            if not self._layer.has_mixed_geometry_types:
                return False
        return False

    def read_first_rows(self, row_count: int) -> list[list[object]]:
        """Return the field values of the first `row_count` features."""
        features = self._layer.iter_features(range(len(self.field_names)), row_count)
        return [values for _, _, values in features]

    def iter_features(
        self, field_names: Sequence[str], target_crs: str
    ) -> Iterator[tuple[int, bytes | None, list[object]]]:
        """Yield each feature's id, its WKB in `target_crs`, and its values of `field_names`.

        The value of a field that the layer lacks is None, and dates are text such as 2024/03/31.
        See `GeometryReprojector` for the WKB.
        """
        layer_field_names = self.field_names
        # If the layer has exactly `field_names`, match fields by index, because names can be
        # duplicated.
        field_indices: Sequence[int | None] = range(len(field_names))
        if layer_field_names != list(field_names):
            field_indices = [
                layer_field_names.index(name) if name in layer_field_names else None
                for name in field_names
            ]
        reprojector = GeometryReprojector(self.crs, target_crs)
        for feature_id, geometry, values in self._layer.iter_features(field_indices):
            yield feature_id, reprojector.reproject_geometry(geometry), values


class VectorFile(NamedTuple):
    driver_name: str  # GDAL's short name of the format, such as GPKG or KML
    layers: list[VectorLayer]


@contextmanager
def open_vector_file(path: str, error_prefix: str) -> Iterator[VectorFile]:
    """Open `path` for reading. A GDAL error in the block becomes an `InputError`."""
    backend = import_backend_module("vector_file")
    with translate_gdal_errors(error_prefix), backend.open_file(path) as (driver_name, layers):
        yield VectorFile(driver_name, list(map(VectorLayer, layers)))


def read_prj_file(path: str, error_prefix: str) -> str:
    """Return the CRS of a .prj sidecar file as WKT."""
    definition = Path(path).read_text(encoding="utf-8-sig", errors="replace").strip()
    with translate_gdal_errors(error_prefix):
        return str(import_backend_module("crs").convert_to_wkt(definition))


class LayerContent(NamedTuple):
    """The features of a layer to write."""

    name: str
    # Arrays of int64, of float64 with NaN for null, or of objects that are text or None.
    columns: Mapping[str, np.ndarray]
    geometry_type: str | None = None  # "Point", "MultiPolygon", or None for a plain table
    wkbs: Sequence[bytes | None] | None = None
    crs: str = ""


def serialize_layer(content: LayerContent, suffix: str, error_prefix: str) -> dict[str, bytes]:
    """Return the bytes of each file of a new dataset, by the file's suffix.

    `suffix` is a key of `OUTPUT_FORMATS`. Only a shapefile consists of several files.
    """
    with TemporaryDirectory() as directory:
        path = Path(directory, f"layer{suffix}")
        with translate_gdal_errors(error_prefix):
            import_backend_module("vector_file").write_file(path, content, *OUTPUT_FORMATS[suffix])
        return {file.suffix: _read_complete_file(file) for file in Path(directory).iterdir()}


def _read_complete_file(path: Path) -> bytes:
    """Return the content of a new file, or raise OSError if its disk is full.

    Most vector drivers ignore a failed write and leave a truncated file, which cannot grow.
    """
    content = path.read_bytes()
    with path.open("ab") as file:
        file.write(bytes(DISK_PROBE_BYTES))
    return content
