"""Vector files that the core reads directly, because QGIS would read them partly or wrongly."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from qgis.core import (
    Qgis,
    QgsMapLayer,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingParameterField,
    QgsProviderRegistry,
    QgsVectorLayer,
)

from ...core.errors import require
from .parameters import Parameter

if TYPE_CHECKING:
    from ...core.raster.grid import Grid
    from ...core.vector.features import Features
    from ...core.vector.layer_selection import LayerCriteria


class FileSource(NamedTuple):
    """A CSV file, or a vector file with several layers, that is read without QGIS's provider."""

    path: str
    name: str
    layer_names: list[str]  # the layers selected by `criteria`
    criteria: LayerCriteria

    @classmethod
    def from_layer(
        cls, layer: QgsVectorLayer, parameter: Parameter, arguments: dict[str, Any]
    ) -> FileSource | None:
        """Return the file behind `layer`, or None if the layer should be read through QGIS."""
        from ...core.vector.csv_file import is_csv_file
        from ...core.vector.layer_selection import select_layer_names

        if layer.providerType() != "ogr":
            return None
        uri = QgsProviderRegistry.instance().decodeUri("ogr", layer.source())
        path = uri.get("path", "")
        argument = arguments[parameter.name()]
        criteria = _build_layer_criteria(parameter, arguments)
        is_path_argument = not isinstance(argument, QgsMapLayer) and layer.project() is None
        is_filtered = bool(layer.subsetString()) or _has_filter(argument)
        if is_csv_file(path):
            if is_filtered or not (is_path_argument or _is_unmodified_table(layer)):
                return None
            return cls(path, layer.name(), [""], criteria)
        if not is_path_argument or layer.source() != path:
            return None
        label = parameter.name()
        layer_names = select_layer_names(path, criteria, label)
        if layer_names is None:  # the file has exactly one layer
            return None
        require(
            not is_filtered,
            f"{label} filters {Path(path).name}, which has several layers. End its path in "
            "|layername= and the name of one.",
        )
        return cls(path, layer.name(), layer_names, criteria)

    def sourceName(self) -> str:
        """Return the layer name, like `QgsFeatureSource.sourceName`."""
        return self.name

    def read_features(self, grid: Grid, max_feature_count: int) -> Features:
        """Read the file's features for `grid`; more than `max_feature_count` raise InputError."""
        from ...core.vector.reading import read_features

        return read_features(self.path, self.name, grid, max_feature_count, self.criteria)


def _build_layer_criteria(parameter: Parameter, arguments: dict[str, Any]) -> LayerCriteria:
    """Return the geometry type and the field names that the layer of `parameter` must have."""
    from ...core.vector.layer_selection import LayerCriteria

    if parameter.dataTypes() == [Qgis.ProcessingSourceType.Vector]:
        return LayerCriteria(is_table=True)
    field_arguments = [
        arguments.get(definition.name())
        for definition in parameter.algorithm().parameterDefinitions()
        if isinstance(definition, QgsProcessingParameterField)
        and definition.parentLayerParameterName() == parameter.name()
    ]
    return LayerCriteria.from_arguments(
        Qgis.ProcessingSourceType.VectorPoint not in parameter.dataTypes(),
        [value.split(";") if isinstance(value, str) else value for value in field_arguments],
    )


def _has_filter(argument: Any) -> bool:
    """Return whether `argument` restricts a layer by selection, feature limit or expression."""
    return isinstance(argument, QgsProcessingFeatureSourceDefinition) and bool(
        argument.selectedFeaturesOnly or argument.featureLimit >= 0 or argument.filterExpression
    )


def _is_unmodified_table(layer: QgsVectorLayer) -> bool:
    """Return whether `layer` adds no geometry, encoding, open option, edit or field to its file."""
    provider = layer.dataProvider()
    return (
        not (layer.isSpatial() or layer.isModified() or "|option:" in layer.source())
        and provider.encoding() in ("UTF-8", "System")
        and layer.fields().names() == provider.fields().names()
    )
