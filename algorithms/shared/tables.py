"""Write tables and copies of vector layers to QGIS feature sinks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureRequest,
    QgsField,
    QgsFields,
    QgsGeometry,
    QgsPointXY,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsProcessingParameters,
    QgsProcessingUtils,
)
from qgis.PyQt.QtCore import QMetaType

from ...core.errors import InputError, require
from ...core.feedback import raise_if_cancelled
from ...core.io import memory_files
from ...core.raster.grid import Grid
from ...core.vector.features import Features
from ...core.vector.gpx import serialize_gpx
from ...core.vector.table import Table, make_unique_names
from ...core.vector.table_file import NON_SPATIAL_SUFFIXES, add_coordinate_columns, escape_formula
from .file_source import FileSource
from .sinks import SinkOutput

MAX_VALUES_PER_BATCH = 100_000
# The Qt type of an attribute field, keyed by the `kind` of a NumPy dtype.
_FIELD_TYPES = {"f": QMetaType.Type.Double, "i": QMetaType.Type.LongLong, "b": QMetaType.Type.Int}


def write_table(
    table: Table,
    grid: Grid,
    output: SinkOutput,
    memory_path: str | None,
    context: QgsProcessingContext,
) -> str:
    """Write `table`, whose locations are cells of `grid`, and return the destination's id.

    A file output is written to `memory_path`; for any other destination `memory_path` is None.
    """
    if output.path.lower().endswith(".gpx"):
        memory_files.write_bytes(str(memory_path), serialize_gpx(table, grid))
        return output.uri
    escape_value = _get_escape_function(output)
    if output.path.lower().endswith(NON_SPATIAL_SUFFIXES):
        table = add_coordinate_columns(table, grid)
    has_points = table.cells is not None
    points = (
        np.column_stack(grid.to_map(*np.asarray(table.cells).T)) if has_points else np.empty((0, 2))
    )
    fields = QgsFields()
    for name in table.columns:
        fields.append(
            QgsField(
                escape_value(name), _FIELD_TYPES.get(table[name].dtype.kind, QMetaType.Type.QString)
            )
        )
    wkb_type = Qgis.WkbType.Point if has_points else Qgis.WkbType.NoGeometry
    polygons = None
    if table.polygons:
        wkb_type = Qgis.WkbType.MultiPolygon
        polygons = table.polygons()
    crs = QgsCoordinateReferenceSystem.fromWkt(
        grid.crs if has_points or polygons is not None else ""
    )

    def generate_features() -> Iterator[QgsFeature]:
        for row_index, row in enumerate(table.rows()):
            feature = QgsFeature(fields)
            feature.setAttributes([escape_value(value) for value in row])
            if has_points:
                feature.setGeometry(
                    QgsGeometry.fromPointXY(QgsPointXY(*points[row_index].tolist()))
                )
            elif polygons and (wkb := polygons[row_index]):
                feature.setGeometry(_parse_multipolygon(wkb))
            yield feature

    return _write_to_sink(generate_features(), fields, wkb_type, crs, output, memory_path, context)


def write_feature_copy(
    source: QgsProcessingFeatureSource | FileSource,
    input_features: Features,
    added_columns: Mapping[str, np.ndarray],
    output: SinkOutput,
    memory_path: str | None,
    context: QgsProcessingContext,
) -> str:
    """Copy features of `source` with `added_columns`, and return the destination's id.

    Only the features in `input_features` are copied. Each added column has one value for each.
    """
    if isinstance(source, FileSource):
        wkb_geometries = [geometry and geometry.wkb for geometry in input_features.shapes]
        table = replace(
            input_features.to_table(np.array(input_features.ids), added_columns, None),
            polygons=wkb_geometries.copy,
        )
        crs = next(geometry.crs for geometry in input_features.shapes if geometry)
        return write_table(table, Grid(0, 0, crs=crs), output, memory_path, context)
    escape_value = _get_escape_function(output)
    source_fields = source.fields()
    fields = QgsFields()
    fid_values = next(
        (values for name, values in input_features.columns.items() if name.lower() == "fid"), []
    )
    # A GeoPackage reserves the column name "geom", and allows "fid" only for unique integers.
    is_valid_primary_key = all(isinstance(fid, int) for fid in fid_values) and len(
        set(fid_values)
    ) == len(fid_values)
    reserved_names = [*added_columns, "geom"]
    if not is_valid_primary_key:
        reserved_names.append("fid")
    names = make_unique_names(source_fields.names(), reserved_names)
    for name, field in zip(names, source_fields, strict=True):
        field.setName(escape_value(name))
        fields.append(field)
    for name, values in added_columns.items():
        fields.append(QgsField(escape_value(name), _FIELD_TYPES[values.dtype.kind]))

    def generate_features() -> Iterator[QgsFeature]:
        row_indices = {
            feature_id: row_index for row_index, feature_id in enumerate(input_features.ids)
        }
        skip_validation = Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
        for source_feature in source.getFeatures(QgsFeatureRequest(), skip_validation):
            raise_if_cancelled()
            if (row_index := row_indices.get(source_feature.id())) is not None:
                added_values = [column.item(row_index) for column in added_columns.values()]
                feature = QgsFeature(fields)
                feature.setGeometry(source_feature.geometry())
                feature.setAttributes(
                    [
                        *map(escape_value, source_feature.attributes()),
                        *map(_replace_nan_with_null, added_values),
                    ]
                )
                yield feature

    return _write_to_sink(
        generate_features(),
        fields,
        source.wkbType(),
        source.sourceCrs(),
        output,
        memory_path,
        context,
    )


def _write_to_sink(
    features: Iterator[QgsFeature],
    fields: QgsFields,
    wkb_type: Qgis.WkbType,
    crs: QgsCoordinateReferenceSystem,
    output: SinkOutput,
    memory_path: str | None,
    context: QgsProcessingContext,
) -> str:
    """Create the sink of `output`, add `features` in batches, and return the destination's id."""
    output.check_columns(fields.names())
    error_message = (
        f"Cannot write {output.parameter.name()} in that format or location. Try a GeoPackage."
    )
    try:
        if memory_path:
            sink, _ = QgsProcessingUtils.createFeatureSink(
                memory_path, context, fields, wkb_type, crs
            )
            destination = output.uri
        else:
            sink, destination = QgsProcessingParameters.parameterAsSink(
                output.parameter, output.arguments, fields, wkb_type, crs, context
            )
    except QgsProcessingException as error:
        raise InputError(f"{error_message} QGIS says: {str(error)[:300]}") from None
    batch_size = max(MAX_VALUES_PER_BATCH // (len(fields) + 1), 1)
    try:
        while batch := list(islice(features, batch_size)):
            require(sink is not None and sink.addFeatures(batch), error_message)
        require(sink is not None and sink.flushBuffer(), error_message)
    finally:
        del sink  # closes the file, which a reference from a traceback would keep open
    return destination


def _get_escape_function(output: SinkOutput) -> Callable[[Any], Any]:
    """Return the function that escapes values for the format of `output`.

    A spreadsheet evaluates CSV text that looks like a formula. Other formats store text as such.
    """
    return escape_formula if output.path.lower().endswith(".csv") else lambda value: value


def _parse_multipolygon(wkb: bytes) -> QgsGeometry:
    """Parse `wkb` as a 2D multipolygon without curves. Other geometry types become empty."""
    geometry = QgsGeometry()
    geometry.fromWkb(wkb)
    if geometry.type() != Qgis.GeometryType.Polygon:
        return QgsGeometry()
    return geometry.coerceToType(Qgis.WkbType.MultiPolygon)[0]


def _replace_nan_with_null(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value
