"""Read vector files, tables and data frames as `Features`, without QGIS."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from ..errors import InputError, require
from ..feedback import log_info_once, raise_if_cancelled
from ..io.errors import translate_gdal_errors
from ..io.geometry import GeometryReprojector
from ..io.vector_file import VectorLayer, open_vector_file, read_prj_file
from ..raster.grid import Grid
from ..text_format import format_list
from .coordinates import add_points_from_columns
from .csv_file import is_csv_file, read_csv
from .features import Features, Shape
from .geometry import Geometry
from .header import find_wkt_column, make_field_names
from .layer_selection import ANY_LAYER, LayerCriteria, select_layers

Row = tuple[int, Shape | None, Sequence[object]]  # a feature's id, shape and field values


def read_features(
    vector_input: Any,
    label: str,
    grid: Grid,
    limit: int | None = None,
    criteria: LayerCriteria = ANY_LAYER,
) -> Features:
    """Read features, and reproject their geometries to the CRS of `grid`.

    `vector_input` is a path, a GeoDataFrame, a DataFrame with coordinate columns, or `Features`.
    A path may end in `|layername=plots`; otherwise `criteria` select among the file's layers.
    `label` names the input in messages. An input with more than `limit` features raises
    `InputError` before all of them are read.
    """
    if isinstance(vector_input, Features):
        require_feature_limit(len(vector_input.ids), limit, label)
        return vector_input
    with translate_gdal_errors(_format_read_error(label)):
        if isinstance(vector_input, str | os.PathLike):
            return _read_file(os.fspath(vector_input), label, grid, limit, criteria)
        require(
            hasattr(vector_input, "columns") and hasattr(vector_input, "index"),
            f"{label} is a {type(vector_input).__name__}. Give a path, a GeoDataFrame or a "
            "DataFrame.",
        )
        return _read_data_frame(vector_input, label, grid, limit)


def require_feature_limit(feature_count: int, limit: int | None, label: str) -> None:
    if limit is not None and feature_count > limit:
        raise InputError(
            f"{label} has more than {limit:,} features, which is the limit. Use fewer."
        )


def build_features(
    rows: Iterable[Row],
    field_names: Sequence[str],
    label: str,
    grid: Grid,
    limit: int | None,
    line_numbers: Mapping[int, int] | None = None,
    default_decimal_mark: str = "",
) -> Features:
    """Collect the `rows` of any reader as `Features`.

    If no row has a geometry, points are built from the coordinate columns.
    """
    ids, shapes = [], []
    columns: list[list[object]] = [[] for _ in field_names]
    for feature_id, shape, values in rows:
        raise_if_cancelled()
        # A spreadsheet still stores the rows whose content was deleted.
        if shape is None and all(value is None or not str(value).strip() for value in values):
            continue
        ids.append(feature_id)
        require_feature_limit(len(ids), limit, label)
        shapes.append(shape)
        for column, value in zip(columns, values, strict=True):
            column.append(value)
    named_columns = dict(zip(make_field_names(field_names), columns, strict=True))
    features = Features(label, ids, shapes, named_columns, line_numbers or {}, default_decimal_mark)
    return add_points_from_columns(features, grid)


def _format_read_error(label: str) -> str:
    return f"Cannot read {label}. Check that it is a vector file or a table."


def _build_geometry(wkb: bytes | None, source_crs: str, grid: Grid) -> Geometry | None:
    """Wrap `wkb`, which was reprojected from `source_crs` to the grid's CRS if both are known."""
    if wkb is None:
        return None
    return Geometry(wkb, grid.crs if source_crs and grid.crs else source_crs)


def _read_file(
    uri: str, label: str, grid: Grid, limit: int | None, criteria: LayerCriteria
) -> Features:
    """Read the features of a vector file, whose `uri` may end in `|layername=`."""
    path, *option_texts = uri.split("|")
    options = {}
    for option_text in option_texts:
        key, _, value = option_text.partition("=")
        options[key.lower()] = value
    layer_name = options.pop("layername", None)
    require(not options, f"The path of {label} may end in |layername=, but in no other option.")
    if is_csv_file(path):
        return _read_csv_file(Path(path), label, grid, limit)
    with open_vector_file(path, _format_read_error(label)) as file:
        layers = select_layers(file, layer_name, criteria, label)
        if layer_name is None and len(file.layers) > 1:
            layer_list = format_list([layer.name for layer in layers], max_length=40)
            log_info_once(
                f"Of the layers in {Path(path).name}, {label} is read from: {layer_list}."
            )
        stored_count = sum(layer.get_stored_feature_count() for layer in layers)
        require_feature_limit(stored_count, limit, label)
        field_names = layers[0].field_names
        for layer in layers[1:]:
            field_names += [name for name in layer.field_names if name not in field_names]
        rows: Iterable[Row] = chain.from_iterable(
            _iter_layer_rows(layer, field_names, grid) for layer in layers
        )
        if len(layers) > 1:  # the ids of each layer start at 1, so the features are renumbered
            rows = ((number, shape, values) for number, (_, shape, values) in enumerate(rows, 1))
        return build_features(rows, field_names, label, grid, limit)


def _iter_layer_rows(layer: VectorLayer, field_names: Sequence[str], grid: Grid) -> Iterator[Row]:
    source_crs = layer.crs
    for feature_id, wkb, values in layer.iter_features(field_names, grid.crs):
        yield feature_id, _build_geometry(wkb, source_crs, grid), values


def _read_csv_file(path: Path, label: str, grid: Grid, limit: int | None) -> Features:
    table = read_csv(path, label)
    wkt_index = find_wkt_column(table.names)
    prj_path = path.with_suffix(".prj")
    source_crs = ""
    if wkt_index is not None and prj_path.is_file():
        source_crs = read_prj_file(str(prj_path), _format_read_error(label))
    reprojector = GeometryReprojector(source_crs, grid.crs)
    rows: list[Row] = []
    line_numbers = {}
    for feature_id, (line_number, values) in enumerate(table.records, 1):
        raise_if_cancelled()
        require_feature_limit(feature_id, limit, label)
        wkt = None if wkt_index is None else values[wkt_index]
        wkb = reprojector.reproject_wkt(wkt) if wkt else None
        rows.append((feature_id, _build_geometry(wkb, source_crs, grid), values))
        line_numbers[feature_id] = line_number
    # Programs that write decimal commas use another delimiter, so a comma implies decimal points.
    decimal_mark = "." if table.delimiter == "," else ""
    return build_features(rows, table.names, label, grid, limit, line_numbers, decimal_mark)


def _read_data_frame(frame: Any, label: str, grid: Grid, limit: int | None) -> Features:
    require_feature_limit(len(frame), limit, label)
    shapes: Iterable[Shape | None] = repeat(None, len(frame))
    geometry_column = getattr(frame, "geometry", None)
    if geometry_column is not None and hasattr(geometry_column, "to_wkb"):
        shapes = _iter_geo_series(geometry_column, grid)
        frame = frame.drop(columns=geometry_column.name)
    has_integer_ids = frame.index.dtype.kind in "iu" and frame.index.is_unique
    ids = frame.index.tolist() if has_integer_ids else range(len(frame))
    values = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    rows = zip(ids, shapes, values, strict=True)
    return build_features(rows, list(map(str, frame.columns)), label, grid, limit)


def _iter_geo_series(series: Any, grid: Grid) -> Iterator[Geometry | None]:
    source_crs = series.crs.to_wkt() if series.crs else ""
    reprojector = GeometryReprojector(source_crs, grid.crs)
    for source_wkb in series.to_wkb():
        wkb = reprojector.reproject_wkb(source_wkb) if isinstance(source_wkb, bytes) else None
        yield _build_geometry(wkb, source_crs, grid)
