"""Split a UTF-8 text table into its header and records."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError, require
from .header import HEADER_SEARCH_ROW_COUNT, find_header

CSV_SUFFIXES = (".csv", ".tsv", ".psv", ".txt")
DELIMITERS = ",;\t| "
MAX_FIELD_CHARACTERS = 2**31 - 1  # the WKT of a polygon exceeds the default of the csv module


class CsvTable(NamedTuple):
    names: list[str]
    records: Iterator[tuple[int, list[str | None]]]  # the line number and the values of each row
    delimiter: str


def is_csv_file(path: str) -> bool:
    """Whether `read_csv` should read `path`.

    A table with a .csvt sidecar file is left to GDAL, which applies the field types declared there.
    """
    file = Path(path)
    return (
        file.suffix.lower() in CSV_SUFFIXES
        and file.is_file()
        and not file.with_suffix(".csvt").exists()
    )


def read_csv(path: Path, label: str, has_coordinates: bool = True) -> CsvTable:
    """Read a UTF-8 table, detecting its delimiter and header row. Records are parsed lazily.

    Without `has_coordinates`, the header is the first non-blank line.
    """
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"The encoding of {label} ({path.name}) is not UTF-8: see line {line_number}. Save it "
            "as CSV UTF-8, or load it in QGIS as delimited text with its own encoding."
        ) from None
    csv.field_size_limit(MAX_FIELD_CHARACTERS)
    lines = io.StringIO(text, newline="").readlines()
    delimiter, header_index = (
        _detect_layout(lines) if has_coordinates else (_detect_delimiter(lines), 0)
    )
    rows = _split_lines(lines, header_index, delimiter, label)
    _, names = next(rows, (0, []))
    return CsvTable(names, _align_records(rows, names, label), delimiter)


def _detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter, other than a space, that splits the header into the most columns."""
    header = [next((line for line in lines if line.strip()), "")]
    return max(
        DELIMITERS.strip(" "),
        key=lambda delimiter: len(next(csv.reader(header, delimiter=delimiter))),
    )


def _detect_layout(lines: list[str]) -> tuple[str, int]:
    """Return the delimiter and header line index that give the most rows with coordinates."""
    best_count = -1
    layout = DELIMITERS[0], 0
    for delimiter in DELIMITERS:
        reader = csv.reader(
            lines[: 2 * HEADER_SEARCH_ROW_COUNT], delimiter=delimiter, skipinitialspace=True
        )
        rows, row_start_lines = [], [0]
        for row in islice(reader, HEADER_SEARCH_ROW_COUNT):
            rows.append(row)
            row_start_lines.append(reader.line_num)
        header = find_header(rows)
        if header and header.located_row_count > best_count:
            best_count = header.located_row_count
            layout = delimiter, row_start_lines[header.row_index]
    return layout


def _split_lines(
    lines: list[str], start: int, delimiter: str, label: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and values of each non-blank row, from line index `start`."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = start + 1
    try:
        for row in reader:
            values = [value.strip() for value in row]
            if any(values):
                yield line_number, values
            line_number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line_number} of {label} is not valid CSV: {error}. Check its quotation marks."
        ) from None


def _align_records(
    rows: Iterator[tuple[int, list[str]]], names: list[str], label: str
) -> Iterator[tuple[int, list[str | None]]]:
    """Pad each row to one value per name, and skip repeated headers of concatenated files."""
    for line_number, values in rows:
        require(
            not any(values[len(names) :]),
            f"Line {line_number} of {label} has {len(values)} values for {len(names)} columns. "
            "Put quotation marks around a value that contains the delimiter, as 1,5 does.",
        )
        if values != names:
            padded = values[: len(names)] + [""] * (len(names) - len(values))
            yield line_number, [value or None for value in padded]
