"""The header of a table without geometry, and the coordinate columns that it names."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .numbers import parse_number
from .table import make_unique_names

# The words that name the x axis, those that name the y axis, and whether they imply degrees.
AXIS_WORDS = (
    ("x", "y", False),
    ("easting eastings east e rechtswert", "northing northings north n hochwert", False),
    ("lon long lng longitude longitud", "lat latitude latitud", True),
)
HEADER_SEARCH_ROW_COUNT = 100


class CoordinatePair(NamedTuple):
    """The names of two columns that hold x and y coordinates."""

    x: str
    y: str
    is_degrees: bool

    def __str__(self) -> str:
        return f"{self.x} and {self.y}"


class Header(NamedTuple):
    located_row_count: int  # the number of rows below the header that have coordinates
    row_index: int


def find_header(rows: Sequence[Sequence[object]]) -> Header | None:
    """Return the row that names coordinate columns and has the most coordinates below it.

    Of tied rows, the last one is the header. The result is None if no row names coordinates.
    """
    headers = []
    for row_index, row in enumerate(rows):
        names = list(map(str, row))
        later_rows = rows[row_index + 1 :]
        counts = [
            sum(
                _has_number(values, names.index(pair.x))
                and _has_number(values, names.index(pair.y))
                for values in later_rows
            )
            for pair in find_coordinate_pairs(names)
        ]
        if (wkt_index := find_wkt_column(names)) is not None:
            counts.append(
                sum("(" in str(values[wkt_index : wkt_index + 1]) for values in later_rows)
            )
        if counts:
            headers.append(Header(max(counts), row_index))
    return max(headers, default=None)


def find_wkt_column(names: Sequence[str]) -> int | None:
    """Return the index of the WKT geometry column, by the names that GDAL and QGIS export."""
    for index, name in enumerate(names):
        if re.fullmatch(r"wkt|wkt_geom|_wkt.*", name.strip().lower()):
            return index
    return None


def find_coordinate_pairs(names: Iterable[str]) -> list[CoordinatePair]:
    """Return the pairs of `names` that differ only in the axis word, as POINT_X and POINT_Y do."""
    tokenized_names = [(name, _split_words(name)) for name in names]

    def index_by_other_words(axis: str) -> dict[tuple[str, ...], str]:
        """Map the remaining words of each name that has a word of `axis` to that name."""
        axis_words = set(axis.split())
        return {
            tuple(word for word in words if word not in axis_words): name
            for name, words in reversed(tokenized_names)
            if axis_words.intersection(words)
        }

    pairs = []
    for x_words, y_words, is_degrees in AXIS_WORDS:
        x_columns, y_columns = index_by_other_words(x_words), index_by_other_words(y_words)
        pairs += [
            CoordinatePair(x_columns[key], y_columns[key], is_degrees)
            for key in sorted(x_columns.keys() & y_columns.keys())
        ]
    return pairs


def make_field_names(names: Iterable[str]) -> list[str]:
    """Number every copy of a repeated name, so that the name alone selects none of them."""
    field_names = [name or f"field_{number}" for number, name in enumerate(names, 1)]
    counts = Counter(field_names)
    numbered_names = iter(
        make_unique_names([name for name in field_names if counts[name] > 1], field_names)
    )
    return [next(numbered_names) if counts[name] > 1 else name for name in field_names]


def _split_words(name: str) -> list[str]:
    """Split a name such as POINT_X, decimalLatitude or "Easting (m)" into lowercase words."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:200]).lower()
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(coord[a-z]*|utm|gps)", r" \1 ", spaced_name))


def _has_number(values: Sequence[object], index: int) -> bool:
    """Whether `values[index]` exists and can be parsed as a finite number."""
    return index < len(values) and any(map(math.isfinite, parse_number(values[index]).values()))
