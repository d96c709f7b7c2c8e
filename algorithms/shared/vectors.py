"""Read QGIS vector layers as the core's `Features`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsFeatureRequest,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingParameters,
    QgsVariantUtils,
)
from qgis.PyQt.QtCore import QDate, QDateTime, Qt, QTime

from ...core.errors import InputError
from .delimited_text import PROVIDER_KEY, DelimitedTextUri
from .file_source import FileSource
from .layer_files import DataSource, list_data_sources
from .layers import get_crs_wkt
from .parameters import Parameter

if TYPE_CHECKING:
    from ...core.raster.grid import Grid
    from ...core.vector.features import Features
    from ...core.vector.input_table import InputTable
    from ...core.vector.reading import Row


@dataclass
class VectorInput:
    """A snapshot of a layer that a worker thread can read. It honours "selected features only"."""

    source: QgsProcessingFeatureSource | FileSource
    data_sources: list[DataSource]
    text_uri: DelimitedTextUri | None  # set for a layer of the delimited-text provider
    feature_count: int | None  # set for a delimited-text layer without a filter

    @classmethod
    def from_parameter(
        cls, parameter: Parameter, arguments: dict[str, Any], context: QgsProcessingContext
    ) -> VectorInput:
        """Capture the layer that `arguments` gives for `parameter`; raise InputError if invalid."""
        name = parameter.name()
        raw_value = arguments[name]
        source = QgsProcessingParameters.parameterAsSource(parameter, arguments, context)
        layer_reference = (
            raw_value.source
            if isinstance(raw_value, QgsProcessingFeatureSourceDefinition)
            else raw_value
        )
        layer = QgsProcessingParameters.parameterAsVectorLayer(
            parameter, {name: layer_reference}, context
        )
        uri = (
            f"{layer.providerType()}://{layer.source()}"
            if layer is not None
            else str(layer_reference)
        )
        provider_key, _, provider_uri = uri.partition("://")
        text_uri = DelimitedTextUri(provider_uri) if provider_key == PROVIDER_KEY else None
        if source is None or (layer is not None and not layer.isValid()):
            label = name if layer is None else f"{name} ({layer.name()})"
            cause = (
                text_uri.diagnose_load_error()
                if text_uri
                else "Check that its source exists and is intact."
            )
            raise InputError(f"{label} is not a vector layer that QGIS can open. {cause}")
        if layer is None:
            return cls(source, [], None, None)
        if file_source := FileSource.from_layer(layer, parameter, arguments):
            data_sources = [
                DataSource(file_source.path, table) for table in file_source.layer_names
            ]
            return cls(file_source, data_sources, None, None)
        feature_count = layer.featureCount() if text_uri and not layer.subsetString() else None
        return cls(source, list_data_sources(layer, context), text_uri, feature_count)

    @property
    def files(self) -> list[Path]:
        """The paths of all files that the layer reads."""
        return [file for data_source in self.data_sources for file in data_source.files]

    @property
    def table_label(self) -> str:
        """The names of the database tables that the layer reads, for error messages."""
        return " or ".join(
            data_source.table for data_source in self.data_sources if data_source.table
        )

    def reads_table(self, database: str, table: str) -> bool:
        """Return whether the layer reads `table` (case-insensitive) of `database`."""
        return bool(table) and any(
            table.lower() == data_source.table.lower()
            and Path(database).resolve() == Path(data_source.path).resolve()
            for data_source in self.data_sources
        )

    def read_features(
        self, grid: Grid, context: QgsProcessingContext, max_feature_count: int
    ) -> Features:
        """Read the features in the CRS of `grid`.

        A layer with more than `max_feature_count` features raises InputError before it is read.
        """
        from ...core.vector.reading import build_features, require_feature_limit

        if isinstance(self.source, FileSource):
            return self.source.read_features(grid, max_feature_count)
        label = self.source.sourceName()
        field_names = self.source.fields().names()
        require_feature_limit(self.source.featureCount(), max_feature_count, label)
        features = build_features(
            self._iterate_rows(self.source, grid.crs, context),
            field_names,
            label,
            grid,
            max_feature_count,
        )
        return (
            self.text_uri.reconcile_features(features, self.feature_count)
            if self.text_uri
            else features
        )

    def read_table(self, label: str) -> InputTable:
        """Read the attributes without geometry. `label` names the input in messages."""
        from ...core.vector.input_table import build_table, read_table

        if isinstance(self.source, FileSource):
            return read_table(self.source.path, label)
        skip_validation = Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
        rows = (
            (feature.id(), [_convert_attribute(value) for value in feature.attributes()])
            for feature in self.source.getFeatures(QgsFeatureRequest(), skip_validation)
        )
        table = build_table(rows, self.source.fields().names(), label)
        if self.text_uri:
            return self.text_uri.reconcile_features(table, self.feature_count)
        return table

    @staticmethod
    def _iterate_rows(
        source: QgsProcessingFeatureSource, target_wkt: str, context: QgsProcessingContext
    ) -> Iterator[Row]:
        """Yield (id, geometry, attributes), reprojected with the project's transform context."""
        from ...core.vector.geometry import EMPTY_WKB, Geometry

        source_crs = source.sourceCrs()
        target_crs = QgsCoordinateReferenceSystem.fromWkt(target_wkt) if target_wkt else source_crs
        transform = QgsCoordinateTransform(source_crs, target_crs, context.transformContext())
        crs = (target_wkt or get_crs_wkt(source_crs)) if source_crs.isValid() else ""
        skip_validation = Qgis.ProcessingFeatureSourceFlag.SkipGeometryValidityChecks
        for feature in source.getFeatures(QgsFeatureRequest(), skip_validation):
            geometry = feature.geometry()
            try:
                geometry.transform(transform)  # noqa: QGS202
                core_geometry = (
                    None if geometry.isEmpty() else Geometry(bytes(geometry.asWkb()), crs)
                )
            except QgsCsException:
                core_geometry = Geometry(EMPTY_WKB, crs)
            yield (
                feature.id(),
                core_geometry,
                [_convert_attribute(value) for value in feature.attributes()],
            )


def _convert_attribute(value: Any) -> Any:
    """Convert NULL to None, and Qt dates and times to ISO 8601 text."""
    if QgsVariantUtils.isNull(value):
        return None
    if isinstance(value, QDate | QDateTime | QTime):
        return value.toString(Qt.DateFormat.ISODate)
    return value
