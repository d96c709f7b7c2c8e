"""Read a table that needs no geometry, such as a species table, without QGIS."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import require
from ..feedback import raise_if_cancelled
from ..io.vector_file import open_vector_file
from ..text_format import format_list
from .csv_file import is_csv_file, read_csv
from .features import Features
from .labels import format_label
from .layer_selection import LayerCriteria, select_layers

TableRow = tuple[int, Sequence[object]]  # a row's id and values


@dataclass(frozen=True)
class InputTable(Features):
    """Rows without shapes. A column without a header is named `field_<number>`."""

    is_in_memory: bool = False  # whether it is a data frame or a mapping, and not a file or layer
    index_names: Sequence[str] = ()  # the columns that were the index of a data frame


def read_table(table_input: Any, label: str) -> InputTable:
    """Read a path, a DataFrame, or a mapping from column names to values.

    A path may end in `|layername=`. A mapping from keys to single values gives two columns.
    `label` names the input in messages.
    """
    if isinstance(table_input, str | os.PathLike):
        return _read_file(os.fspath(table_input), label)
    if isinstance(table_input, Mapping):
        return replace(_read_mapping(table_input, label), is_in_memory=True)
    require(
        hasattr(table_input, "columns") and hasattr(table_input, "index"),
        f"{label} is a {type(table_input).__name__}. Give a path, a DataFrame or a mapping.",
    )
    return _read_data_frame(table_input, label)


def build_table(rows: Iterable[TableRow], names: Sequence[object], label: str) -> InputTable:
    """Collect the non-blank `rows` of any reader. Raise `InputError` for a repeated column name."""
    records = []
    for row_id, values in rows:
        raise_if_cancelled()
        if any(map(format_label, values)):
            records.append((row_id, values))
    # GDAL reads a spreadsheet's header as data if its types do not differ from the next row's.
    if records and all(re.fullmatch(r"Field\d+", str(name)) for name in names):
        names = records.pop(0)[1]
    return _build_from_records(records, names, label)


def _build_from_records(
    records: Sequence[TableRow], names: Sequence[object], label: str
) -> InputTable:
    require(records, f"{label} has no rows below its header.")
    headers = [format_label(name) or f"field_{number}" for number, name in enumerate(names, 1)]
    repeated = [name for name, count in Counter(headers).items() if count > 1]
    require(
        not repeated,
        f"{label} has more than one column named {format_list(repeated, 10, 30)}. Merge or rename "
        "them.",
    )
    ids, rows = zip(*records, strict=True)
    columns = dict(zip(headers, zip(*rows, strict=True), strict=True))
    return InputTable(label, ids, [None] * len(ids), columns)


def _read_file(uri: str, label: str) -> InputTable:
    path, _, layer_name = uri.partition("|layername=")
    if is_csv_file(path):
        csv_table = read_csv(Path(path), label, has_coordinates=False)
        table = build_table(csv_table.records, csv_table.names, label)
        # Programs that write decimal commas use another delimiter.
        return replace(table, default_decimal_mark="." if csv_table.delimiter == "," else "")
    with open_vector_file(path, f"Cannot read {label}. Check that it is a table.") as file:
        layer = select_layers(file, layer_name or None, LayerCriteria(is_table=True), label)[0]
        names = layer.field_names
        rows = ((row_id, values) for row_id, _, values in layer.iter_features(names, ""))
        return build_table(rows, names, label)


def _read_mapping(mapping: Mapping[Any, Any], label: str) -> InputTable:
    """Convert a mapping to a table, in one of two ways.

    If every value is a string or a scalar, each item becomes a row with the columns "key" and
    "value". Otherwise each item is a column (name: values), and all must have the same length.
    """
    if all(isinstance(value, str) or not hasattr(value, "__len__") for value in mapping.values()):
        return _build_from_records(list(enumerate(mapping.items())), ["key", "value"], label)
    lengths = {len(values) if hasattr(values, "__len__") else -1 for values in mapping.values()}
    require(len(lengths) == 1, f"The columns of {label} differ in length.")
    rows = zip(*mapping.values(), strict=True)
    return _build_from_records(list(enumerate(rows)), list(mapping), label)


def _read_data_frame(frame: Any, label: str) -> InputTable:
    """Read a DataFrame. Its index becomes columns if it has a name or is not of integers."""
    is_integer_index = frame.index.dtype.kind in "iu"
    ids = frame.index.tolist() if is_integer_index and frame.index.is_unique else range(len(frame))
    column_count = len(frame.columns)
    if any(name not in (None, *frame.columns) for name in frame.index.names) or not (
        is_integer_index or frame.index.name
    ):
        frame = frame.copy().reset_index()  # without the copy, pandas warns of a wide frame
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    table = _build_from_records(list(zip(ids, rows, strict=True)), list(frame.columns), label)
    index_names = list(table.columns)[: len(frame.columns) - column_count]
    return replace(table, is_in_memory=True, index_names=index_names)
