"""Convert Processing parameter values to Python values that a worker thread can use."""

import math
import re
from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameters,
    QgsProperty,
    QgsVariantUtils,
)

from ...core.errors import InputError, require
from ...core.products.stac.providers import is_http_url
from .layers import RasterInput
from .parameters import Parameter
from .sinks import parse_sink_output
from .vectors import VectorInput


def read_parameter_value(
    parameter: Parameter, arguments: dict[str, Any], context: QgsProcessingContext
) -> Any:
    """Return the value of `parameter` in `arguments`, or None if it is not set."""
    name = parameter.name()
    parameter_type = parameter.type()
    raw_value = arguments.get(name)
    if isinstance(raw_value, QgsProperty):
        raw_value = raw_value.value(context.expressionContext())[0]
    if _is_empty(raw_value):
        return None
    if parameter_type == "raster":
        return _read_raster_input(name, raw_value, context)
    if parameter_type == "multilayer" and parameter.layerType() == Qgis.ProcessingSourceType.File:
        return [
            item if is_http_url(item) else Path(str(item)) for item in _flatten_values(raw_value)
        ]
    if parameter_type == "multilayer":
        return [_read_raster_input(name, item, context) for item in _flatten_values(raw_value)]
    if parameter_type == "source":
        return VectorInput.from_parameter(parameter, arguments, context)
    if parameter_type == "layer":
        return _read_partition_input(parameter, raw_value, arguments, context)
    if parameter_type == "field":
        names = QgsProcessingParameters.parameterAsStrings(parameter, arguments, context)
        if parameter.allowMultiple():
            return names
        return names[0] if names else None
    if parameter_type == "file":
        return Path(QgsProcessingParameters.parameterAsFile(parameter, arguments, context))
    if parameter_type == "rasterDestination":
        return QgsProcessingParameters.parameterAsOutputLayer(parameter, arguments, context)
    if parameter_type == "fileDestination":
        return QgsProcessingParameters.parameterAsFileOutput(parameter, arguments, context)
    if parameter_type == "sink":
        return parse_sink_output(parameter, raw_value, arguments, context)
    if parameter_type == "extent":
        crs = QgsProcessingParameters.parameterAsExtentCrs(parameter, arguments, context)
        return QgsProcessingParameters.parameterAsExtent(parameter, arguments, context), crs
    if parameter_type == "boolean":
        return QgsProcessingParameters.parameterAsBoolean(parameter, arguments, context)
    if parameter_type == "number":
        is_integer = parameter.dataType() == Qgis.ProcessingNumberParameterType.Integer
        return _parse_number(name, raw_value, is_integer)
    if parameter_type == "range":
        return _parse_range(
            name, QgsProcessingParameters.parameterAsRange(parameter, arguments, context)
        )
    # Enums and bands are parsed here, because QGIS silently replaces invalid ones with the default.
    if parameter_type == "enum":
        return _split_items(raw_value) if parameter.allowMultiple() else str(raw_value)
    if parameter_type == "band":
        band_numbers = [
            _parse_number(name, item, is_integer=True) for item in _split_items(raw_value)
        ]
        if parameter.allowMultiple():
            return band_numbers
        require(len(band_numbers) == 1, f"{name} is {raw_value}. Give one band number.")
        # The dialog passes the band number -1 for "not set".
        return None if band_numbers == [-1] else band_numbers[0]
    return ",".join(map(str, raw_value)) if isinstance(raw_value, list) else str(raw_value)


def get_raster_open_error(
    parameters: list[Parameter], arguments: dict[str, Any], context: QgsProcessingContext
) -> str:
    """Return the error of the first raster input that cannot be opened, or "" if all can.

    QGIS itself reports "not found" whatever the cause.
    """
    try:
        for parameter in parameters:
            if parameter.type() in ("raster", "multilayer"):
                read_parameter_value(parameter, arguments, context)
    except InputError as error:
        return str(error)
    return ""


def _read_raster_input(name: str, raw_value: Any, context: QgsProcessingContext) -> RasterInput:
    """Resolve `raw_value` of parameter `name` to a raster layer snapshot, or raise InputError."""
    # Each layer is read separately, because `parameterAsLayerList` opens a NetCDF file as a mesh
    # and a GeoPackage as a vector layer.
    layer = QgsProcessingParameters.parameterAsRasterLayer(
        QgsProcessingParameterRasterLayer(name), {name: raw_value}, context
    )
    if layer is None or not layer.isValid():
        from ...core.raster.file import open_raster

        source = raw_value.source() if isinstance(raw_value, QgsMapLayer) else str(raw_value)
        open_raster(source)  # raises an InputError that names the cause, if GDAL also fails
        raise InputError(f"{name} is not a raster that QGIS can open: {source}.")
    return RasterInput.from_layer(layer, context)


def _read_partition_input(
    parameter: Parameter, raw_value: Any, arguments: dict[str, Any], context: QgsProcessingContext
) -> RasterInput | VectorInput:
    """Resolve `raw_value` of `parameter` to a vector layer, or else to a raster layer."""
    if QgsProcessingParameters.parameterAsSource(parameter, arguments, context) is None:
        return _read_raster_input(parameter.name(), raw_value, context)
    return VectorInput.from_parameter(parameter, arguments, context)


def _flatten_values(raw_value: Any) -> list[Any]:
    if isinstance(raw_value, list | tuple):
        return [item for element in raw_value for item in _flatten_values(element)]
    return [raw_value]


def _is_empty(raw_value: Any) -> bool:
    if isinstance(raw_value, str | list):
        return not raw_value
    return raw_value is None or QgsVariantUtils.isNull(raw_value)


def _split_items(raw_value: Any) -> list[str]:
    """Flatten `raw_value`, and split its text at commas, semicolons and whitespace."""
    return [
        part
        for item in _flatten_values(raw_value)
        for part in re.split(r"[,;\s]+", str(item))
        if part
    ]


def _parse_number(name: str, raw_value: Any, is_integer: bool) -> float:
    try:
        number = float(raw_value)
    except (TypeError, ValueError):
        raise InputError(f"{name} is '{raw_value}'. Give a number.") from None
    require(not is_integer or number.is_integer(), f"{name} is {raw_value}. Give an integer.")
    return int(number) if is_integer else number


def _parse_range(name: str, bounds: list[float]) -> tuple[float, float] | None:
    """Return `bounds` as (min, max), or None if both are NaN. A single NaN raises InputError."""
    if all(map(math.isnan, bounds)):  # the dialog passes NaN for "not set"
        return None
    require(not any(map(math.isnan, bounds)), f"{name} has one limit. Give both, or neither.")
    return bounds[0], bounds[1]
