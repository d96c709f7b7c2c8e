"""Vector files through `osgeo.ogr`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from osgeo import gdal, ogr

from .crs import Crs
from .errors import close_output_dataset
from .geometry import linearize_geometry

if TYPE_CHECKING:
    from ..vector_file import LayerContent

GEOMETRY_TYPES = {None: ogr.wkbNone, "Point": ogr.wkbPoint, "MultiPolygon": ogr.wkbMultiPolygon}
# Maps the `kind` of a NumPy dtype to an OGR field type.
FIELD_TYPES = {"i": ogr.OFTInteger64, "f": ogr.OFTReal, "O": ogr.OFTString}


class Layer:
    def __init__(self, layer: ogr.Layer) -> None:
        self._layer = layer
        self.name: str = layer.GetName()

    @property
    def field_names(self) -> list[str]:
        return [field.GetName() for field in self._layer.schema]

    @property
    def crs(self) -> str:
        reference = self._layer.GetSpatialRef()
        return reference.ExportToWkt(["FORMAT=WKT2"]) if reference else ""

    @property
    def has_geometry(self) -> bool:
        return bool(self._layer.GetGeomType() != ogr.wkbNone)

    @property
    def has_mixed_geometry_types(self) -> bool:
        layer_type = ogr.GT_Flatten(self._layer.GetGeomType())
        return layer_type in (ogr.wkbUnknown, ogr.wkbGeometryCollection)

    @property
    def stored_feature_count(self) -> int:
        return int(self._layer.GetFeatureCount(force=0))

    def iter_features(
        self, field_indices: Sequence[int | None], max_count: int | None = None
    ) -> Iterator[tuple[int, ogr.Geometry | None, list[object]]]:
        """Yield each feature's id, geometry and values. The value at an index of None is None."""
        for feature in islice(self._layer, max_count):
            values = [None if index is None else feature.GetField(index) for index in field_indices]
            yield feature.GetFID(), linearize_geometry(feature.GetGeometryRef()), values


@contextmanager
def open_file(path: str) -> Iterator[tuple[str, list[Layer]]]:
    """Yield the name of the file's driver, and its layers."""
    with gdal.OpenEx(path, gdal.OF_VECTOR) as dataset:
        layers = [Layer(dataset.GetLayer(index)) for index in range(dataset.GetLayerCount())]
        yield dataset.GetDriver().GetDescription(), layers


def write_file(
    path: Path,
    content: LayerContent,
    driver_name: str,
    dataset_options: Mapping[str, str],
    layer_options: Mapping[str, str],
) -> None:
    """Write the layer `content` to a new vector file, with the OGR driver `driver_name`."""
    driver = gdal.GetDriverByName(driver_name)
    dataset = driver.Create(str(path), 0, 0, 0, gdal.GDT_Unknown, dict(dataset_options))
    try:
        layer = dataset.CreateLayer(
            content.name,
            Crs(content.crs).reference if content.crs else None,
            GEOMETRY_TYPES[content.geometry_type],
            dict(layer_options),
        )
        field_indices = [
            _create_field(layer, name, FIELD_TYPES[values.dtype.kind])
            for name, values in content.columns.items()
        ]
        layer.StartTransaction()
        rows = zip(*(values.tolist() for values in content.columns.values()), strict=True)
        for row_index, row in enumerate(rows):
            feature = ogr.Feature(layer.GetLayerDefn())
            for field_index, value in zip(field_indices, row, strict=True):
                if value is not None and value == value:  # only NaN differs from itself
                    feature.SetField(field_index, value)
            if content.wkbs and (wkb := content.wkbs[row_index]):
                feature.SetGeometry(ogr.CreateGeometryFromWkb(wkb))
            layer.CreateFeature(feature)
        layer.CommitTransaction()
    finally:
        close_output_dataset(dataset)


def _create_field(layer: ogr.Layer, name: str, field_type: int) -> int:
    """Create the field `name` in `layer` if needed, and return its index.

    The driver may shorten the name, or may already define the field, as the GPX driver does.
    """
    field_count = layer.GetLayerDefn().GetFieldCount()
    layer.CreateField(ogr.FieldDefn(name, field_type))
    is_new = layer.GetLayerDefn().GetFieldCount() > field_count
    return int(field_count if is_new else layer.GetLayerDefn().GetFieldIndex(name))
