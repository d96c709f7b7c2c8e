"""List the files and tables that a layer reads, so that no output overwrites them."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from qgis.core import (
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingUtils,
    QgsProject,
    QgsProviderRegistry,
    QgsRasterDataProvider,
    QgsVectorLayer,
    QgsVirtualLayerDefinition,
)
from qgis.PyQt.QtCore import QUrl

from ...core.atomic_write import list_dataset_files


class DataSource(NamedTuple):
    """A file or database table that a layer reads."""

    path: str  # a file path, or the name of a database on a server
    table: str = ""

    @property
    def files(self) -> list[Path]:
        """The paths of the dataset's files, including its sidecar files."""
        return list(list_dataset_files(Path(self.path)))


def list_layer_files(layer: QgsMapLayer, context: QgsProcessingContext) -> list[Path]:
    """List the files that `layer` reads, including those of its joins and dependencies."""
    return [file for data_source in list_data_sources(layer, context) for file in data_source.files]


def list_data_sources(layer: QgsMapLayer, context: QgsProcessingContext) -> list[DataSource]:
    """List the data sources of `layer`, and of all layers that it joins or depends on."""
    project = context.project() or QgsProject.instance()
    data_sources = []
    pending_layers = [layer]
    visited_ids = {layer.id()}
    while pending_layers:
        layer = pending_layers.pop()
        data_sources += _parse_data_sources(layer.providerType(), layer.source())
        dependency_ids = {dependency.layerId() for dependency in layer.dependencies()}
        if isinstance(layer, QgsVectorLayer):
            dependency_ids |= {join.joinLayerId() for join in layer.vectorJoins()}
        dependencies = (
            QgsProcessingUtils.mapLayerFromString(layer_id, context, False)
            or project.mapLayer(layer_id)
            for layer_id in dependency_ids - visited_ids
        )
        pending_layers += filter(None, dependencies)
        visited_ids |= dependency_ids
    return data_sources


def _parse_data_sources(provider: str, uri: str) -> list[DataSource]:
    """List the data sources in a provider's `uri`, including those embedded in a virtual layer."""
    from ...core.io.vrt_members import list_vrt_members

    if provider == "virtual":
        definition = QgsVirtualLayerDefinition.fromUrl(QUrl.fromEncoded(uri.encode()))
        embedded_layers = [
            inner_layer
            for inner_layer in definition.sourceLayers()
            if not inner_layer.isReferenced()
        ]
        return [
            data_source
            for inner_layer in embedded_layers
            for data_source in _parse_data_sources(inner_layer.provider(), inner_layer.source())
        ]
    if provider == "virtualraster":
        input_layers = QgsRasterDataProvider.decodeVirtualRasterProviderUri(uri)[0].rInputLayers
        return [
            data_source
            for inner_layer in input_layers
            for data_source in _parse_data_sources(inner_layer.provider, inner_layer.uri)
        ]
    registry = QgsProviderRegistry.instance()
    uri_parts = registry.decodeUri(provider, uri)
    path = uri_parts.get("path") or uri_parts.get("dbname")
    table = uri_parts.get("layerName") or uri_parts.get("table")
    if not path:
        return []
    if provider == "ogr" and not table:
        sublayers = registry.providerMetadata("ogr").querySublayers(uri)
        table = sublayers[0].name() if sublayers else ""
    return [DataSource(path, table or ""), *map(DataSource, list_vrt_members(path))]
