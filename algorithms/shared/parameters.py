"""Declare Processing parameters: the inputs, from a workflow's settings, and the outputs."""

from collections.abc import Sequence
from typing import TypeAlias

from qgis.core import (
    Qgis,
    QgsProcessingParameterBand,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRange,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)

from ...core import parameters as core_parameters
from .text import tr

Parameter: TypeAlias = QgsProcessingParameterDefinition


def attach_help(parameter: Parameter, help_text: str) -> Parameter:
    """Set the help text of `parameter`, and return `parameter`."""
    parameter.setHelp(help_text)
    return parameter


def mark_advanced(*parameters: Parameter) -> list[Parameter]:
    """Set the Advanced flag on each of `parameters`, and return them as a list."""
    for parameter in parameters:
        parameter.setFlags(parameter.flags() | Qgis.ProcessingParameterFlag.Advanced)
    return list(parameters)


def declare_input_parameters(
    settings: type[core_parameters.Settings], main_keys: Sequence[str]
) -> list[Parameter]:
    """Declare a parameter per setting: `main_keys` first, then the others under Advanced."""
    keys_by_name = {
        name: declaration.key for name, declaration in settings.get_parameters().items()
    }
    parameters_by_key = {
        declaration.key: attach_help(
            _create_qgis_parameter(declaration, keys_by_name.get(declaration.parent, "INPUT")),
            tr(declaration.help),
        )
        for declaration in settings.get_parameters().values()
        if declaration.in_qgis
    }
    main_parameters = [parameters_by_key.pop(key) for key in main_keys]
    return [*main_parameters, *mark_advanced(*parameters_by_key.values())]


def _create_qgis_parameter(declaration: core_parameters.Parameter, parent_key: str) -> Parameter:
    """Create the QGIS parameter. `parent_key` names the layer of a field or band parameter."""
    name = declaration.key
    label = tr(declaration.label)
    default = declaration.default
    optional = default is None and not declaration.required
    source_types = Qgis.ProcessingSourceType
    number_types = Qgis.ProcessingNumberParameterType
    if declaration.kind in ("raster", "grid"):
        return QgsProcessingParameterRasterLayer(name, label, None, optional)
    if declaration.kind in ("stack", "rasters"):
        return QgsProcessingParameterMultipleLayers(
            name, label, source_types.Raster, None, optional
        )
    if declaration.kind == "scenes":
        return QgsProcessingParameterMultipleLayers(name, label, source_types.File, None, optional)
    if declaration.kind in ("points", "polygons"):
        geometry_types = [source_types.VectorPolygon]
        if declaration.kind == "points":
            geometry_types.append(source_types.VectorPoint)
        return QgsProcessingParameterFeatureSource(name, label, geometry_types, None, optional)
    if declaration.kind == "partition":
        layer_types = [source_types.Raster, source_types.VectorPolygon]
        return QgsProcessingParameterMapLayer(name, label, None, optional, layer_types)
    if declaration.kind == "table":
        return QgsProcessingParameterFeatureSource(
            name, label, [source_types.Vector], None, optional
        )
    if declaration.kind == "field":  # any field type, because a CSV stores numbers as text
        return QgsProcessingParameterField(
            name, label, None, parent_key, allowMultiple=declaration.is_multiple, optional=optional
        )
    if declaration.kind in ("whole", "number") and not declaration.is_multiple:
        number_type = number_types.Integer if declaration.kind == "whole" else number_types.Double
        number = QgsProcessingParameterNumber(
            name, label, number_type, default, optional, declaration.low, declaration.high
        )
        if declaration.kind == "number":
            number.setMetadata({"widget_wrapper": {"decimals": declaration.decimals}})
        return number
    if declaration.options:
        default = list(default) if declaration.is_multiple and default else default
        return QgsProcessingParameterEnum(
            name, label, declaration.options, declaration.is_multiple, default, optional, True
        )
    if declaration.kind == "band":
        return QgsProcessingParameterBand(
            name, label, default, parent_key, optional, declaration.is_multiple
        )
    if declaration.kind == "flag":
        return QgsProcessingParameterBoolean(name, label, default)
    if declaration.kind == "limits":
        return QgsProcessingParameterRange(name, label, number_types.Double, optional=optional)
    if declaration.kind == "model":
        return QgsProcessingParameterFile(
            name, label, optional=optional, fileFilter="JSON (*.json)"
        )
    return QgsProcessingParameterString(name, label, default, optional=optional)


def declare_file_output(
    name: str, label: str, help_text: str, file_filter: str, by_default: bool = False
) -> Parameter:
    """Declare an optional file destination. `by_default` enables it in the dialog."""
    return attach_help(
        QgsProcessingParameterFileDestination(name, label, file_filter, None, True, by_default),
        help_text,
    )


def declare_table_output(
    name: str, label: str, help_text: str, points: bool = False, by_default: bool = False
) -> Parameter:
    """Declare a feature sink, with point geometry if `points`.

    It is optional unless `name` is "OUTPUT". `by_default` enables an optional output in the dialog.
    """
    source_type = (
        Qgis.ProcessingSourceType.VectorPoint if points else Qgis.ProcessingSourceType.Vector
    )
    is_required = name == "OUTPUT"
    parameter = QgsProcessingParameterFeatureSink(
        name, label, source_type, None, not is_required, is_required or by_default
    )
    return attach_help(parameter, help_text)


def declare_patches_output(
    name: str, label: str, help_text: str, by_default: bool = False
) -> Parameter:
    """Declare a feature sink for ranked polygons, and append their column names to the help."""
    columns_help = tr("Polygons with their rank, area_ha, mean, peak and the peak's coordinates.")
    parameter = declare_table_output(
        name, label, f"{help_text} {columns_help}", by_default=by_default
    )
    parameter.setDataType(Qgis.ProcessingSourceType.VectorPolygon)
    return parameter


def declare_raster_output(
    name: str, label: str, help_text: str, by_default: bool = False
) -> Parameter:
    """Declare a raster destination, which is optional unless `name` is "OUTPUT".

    `by_default` enables an optional output in the dialog.
    """
    is_required = name == "OUTPUT"
    parameter = QgsProcessingParameterRasterDestination(
        name, label, optional=not is_required, createByDefault=is_required or by_default
    )
    return attach_help(parameter, help_text)


def declare_report_output() -> Parameter:
    """Return the Processing parameter for the path of the HTML report."""
    return declare_file_output(
        "REPORT",
        tr("Report"),
        tr("A self-contained HTML page with the results and the settings."),
        "HTML (*.html)",
        True,
    )


def declare_model_output() -> Parameter:
    """Return the Processing parameter for the path of the saved JSON model."""
    return declare_file_output(
        "MODEL", tr("Model"), tr("A model file for 'Apply a saved model'."), "JSON (*.json)"
    )


def declare_raster_options() -> list[Parameter]:
    """Declare EXTENT and CREATION_OPTIONS, which every algorithm with a raster output has."""
    options = QgsProcessingParameterString(
        "CREATION_OPTIONS", tr("Creation options"), optional=True
    )
    options.setMetadata({"widget_wrapper": {"widget_type": "rasteroptions"}})
    return mark_advanced(
        attach_help(
            QgsProcessingParameterExtent("EXTENT", tr("Extent to write"), optional=True),
            tr("Writes only this area. The values are those of a run on the whole raster."),
        ),
        attach_help(
            options,
            tr(
                "GeoTIFF options, such as COMPRESS=DEFLATE|PREDICTOR=3. By default only class "
                "rasters are compressed, with DEFLATE."
            ),
        ),
    )
