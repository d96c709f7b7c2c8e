"""Write a `Table` as a vector file, a CSV file or a spreadsheet, without QGIS."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from ..atomic_write import write_atomically
from ..errors import require
from ..io.geometry import build_multipolygon, export_point_wkb, flatten_geometry
from ..io.vector_file import OUTPUT_FORMATS, LayerContent, open_vector_file, serialize_layer
from ..raster.grid import Grid
from .gpx import serialize_gpx
from .table import Table, make_unique_names
from .wkb import MULTIPOLYGON, POLYGON, get_geometry_type

NON_SPATIAL_SUFFIXES = (".csv", ".xlsx", ".ods")


def save_table(table: Table, path: Path) -> None:
    """Write `table` in the format that the suffix of `path` implies."""
    suffix = path.suffix.lower()
    require(
        suffix in OUTPUT_FORMATS,
        f"Cannot write a table as {path.name}. End the path in one of {', '.join(OUTPUT_FORMATS)}.",
    )
    has_geometry = table.cells is not None or table.polygons is not None
    require(
        table.grid or not has_geometry,
        "The table has locations but no `grid`. Set it with dataclasses.replace(table, grid=...).",
    )
    require(
        has_geometry or suffix != ".shp",
        f"The table has no geometry, which the shapefile {path.name} needs. Write .gpkg or .csv.",
    )
    if suffix == ".gpkg" and path.is_file():
        _require_single_layer(path)
    grid = table.grid or Grid(0, 0)
    with write_atomically(path) as temporary_path:
        if suffix == ".gpx":
            files = {suffix: serialize_gpx(table, grid)}
        else:
            content = _build_layer_content(table, grid, path.stem, suffix)
            files = serialize_layer(content, suffix, f"Cannot write {path}.")
        temporary_path.write_bytes(files.pop(suffix))
        for component_suffix, file_bytes in files.items():
            temporary_path.with_suffix(component_suffix).write_bytes(file_bytes)


def add_coordinate_columns(table: Table, grid: Grid) -> Table:
    """Return `table` without geometry, and with the x and y of any points as its last columns."""
    if table.cells is None:
        return Table(table.columns)
    names = make_unique_names("xy", table.columns)
    coordinates = grid.to_map(*np.asarray(table.cells).T)
    return Table({**table.columns, **dict(zip(names, coordinates, strict=True))})


def escape_formula(value: Any) -> Any:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    # Text that consists of digits and signs, such as a list of coefficients, is not escaped.
    is_formula = isinstance(value, str) and re.match(r"(?![-+.,e\d]+$)\s*[=+\-@]", value)
    return f"'{value}" if is_formula else value


def _require_single_layer(path: Path) -> None:
    with open_vector_file(str(path), f"Cannot replace {path}. Choose another file.") as file:
        require(
            len(file.layers) <= 1,
            f"{path} has {len(file.layers)} layers, which would be lost. Choose another file.",
        )


def _build_layer_content(table: Table, grid: Grid, name: str, suffix: str) -> LayerContent:
    if suffix in NON_SPATIAL_SUFFIXES:
        table = add_coordinate_columns(table, grid)
    columns = {column_name: _to_field_array(table[column_name]) for column_name in table.columns}
    if suffix == ".csv":
        escape_formulas = np.frompyfunc(escape_formula, 1, 1)
        columns = {
            escape_formula(column_name): escape_formulas(values).astype(values.dtype)
            for column_name, values in columns.items()
        }
    if table.cells is not None:
        points = map(export_point_wkb, *grid.to_map(*np.asarray(table.cells).T))
        return LayerContent(name, columns, "Point", list(points), grid.crs)
    if table.polygons:
        polygons = [wkb and _convert_to_multipolygon(wkb) for wkb in table.polygons()]
        return LayerContent(name, columns, "MultiPolygon", polygons, grid.crs)
    return LayerContent(name, columns)


def _to_field_array(values: np.ndarray) -> np.ndarray:
    """Convert a column to int64, to float64, or to objects that are text or None."""
    if values.dtype.kind in "biuf":
        return values.astype(np.float64 if values.dtype.kind == "f" else np.int64)
    return np.array([None if value is None else str(value) for value in values.tolist()], object)


def _convert_to_multipolygon(wkb: bytes) -> bytes | None:
    """Return a polygonal geometry as a 2D multipolygon, and None for any other type."""
    flat_wkb = flatten_geometry(wkb, "", "")
    geometry_type = get_geometry_type(flat_wkb)
    if geometry_type == POLYGON:
        return build_multipolygon([flat_wkb], dissolve=False)
    return flat_wkb if geometry_type == MULTIPOLYGON else None
