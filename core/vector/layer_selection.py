"""Select the layers to read from a file that has several."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ..errors import require
from ..io.vector_file import VectorFile, VectorLayer, open_vector_file
from ..text_format import format_list
from .header import HEADER_SEARCH_ROW_COUNT, find_header

KML_DRIVERS = ("KML", "LIBKML")


class LayerCriteria(NamedTuple):
    """The geometry type and the fields that a parameter requires of its layer."""

    needs_polygons: bool = False
    field_names: tuple[str, ...] = ()
    is_table: bool = False  # selects the layers without geometry

    @classmethod
    def from_arguments(cls, needs_polygons: bool, arguments: Iterable[object]) -> LayerCriteria:
        """`arguments` are the values of the layer's field parameters: names, or lists of names."""
        names = [
            name
            for argument in arguments
            for name in (argument if isinstance(argument, list | tuple) else [argument])
            if isinstance(name, str) and name
        ]
        return cls(needs_polygons, tuple(names))


ANY_LAYER = LayerCriteria()


def select_layer_names(path: str, criteria: LayerCriteria, label: str) -> list[str] | None:
    """Return the names of the layers that `select_layers` picks; None for a single-layer file."""
    with open_vector_file(path, f"Cannot read {label}.") as file:
        if len(file.layers) == 1:
            return None
        return [layer.name for layer in select_layers(file, None, criteria, label)]


def select_layers(
    file: VectorFile, layer_name: str | None, criteria: LayerCriteria, label: str
) -> list[VectorLayer]:
    """Return the layer called `layer_name` or, if that is None, the one that meets `criteria`.

    Several matches are an error, except in KML, where GDAL reads each <Folder> as a layer.
    `label` names the parameter in the error message.
    """
    layers = file.layers
    is_kml = file.driver_name in KML_DRIVERS
    if layer_name is not None:
        selected = [layer for layer in layers if layer.name == layer_name]
        if not selected:
            selected = [layer for layer in layers if layer.name.lower() == layer_name.lower()]
    elif len(layers) == 1:
        selected = layers
    elif criteria.is_table:
        selected = [layer for layer in layers if not (layer.has_geometry or layer.is_empty())]
    else:
        selected = _filter_layers(layers, criteria._replace(field_names=()) if is_kml else criteria)
    layer_list = format_list([layer.name for layer in layers], 12, 25) or "none"
    require(
        len(selected) == 1 or (selected and is_kml),
        f"The file of {label} has these layers: {layer_list}. {len(selected) or 'None'} of them "
        f"could be {label}. End its path in |layername= and the name of one.",
    )
    return selected


def _filter_layers(layers: Iterable[VectorLayer], criteria: LayerCriteria) -> list[VectorLayer]:
    """The layers with a geometry or coordinate columns that meet `criteria`."""
    # Empty layers, and tables without coordinates such as styles or notes, are no candidates.
    candidates = []
    for layer in layers:
        field_names = _read_spatial_layer_fields(layer)
        if field_names is not None:
            candidates.append((layer, field_names))
    if len(candidates) == 1:
        return [candidates[0][0]]
    required_names = _normalize_names(criteria.field_names)
    return [
        layer
        for layer, field_names in candidates
        if required_names <= field_names and (not criteria.needs_polygons or layer.has_polygons())
    ]


def _normalize_names(names: Iterable[object]) -> set[str]:
    return {str(name).strip().lower() for name in names}


def _read_spatial_layer_fields(layer: VectorLayer) -> set[str] | None:
    """Return normalized field names; None if `layer` has no geometries and no coordinates."""
    if layer.has_geometry:
        return None if layer.is_empty() else _normalize_names(layer.field_names)
    rows = [list[object](layer.field_names), *layer.read_first_rows(HEADER_SEARCH_ROW_COUNT)]
    header = find_header(rows)
    if header is None or not header.located_row_count:
        return None
    return _normalize_names(rows[header.row_index])
