"""Parse numbers from field values that may be text, with either decimal separator."""

import math
import re
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

MISSING_TEXTS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "-", "--", ".", "\N{EN DASH}"}
MARK_SAMPLE_ROW_COUNT = 100
_UNGROUPED_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?")
# A number with thousands separators. The capture groups are the integer part, the thousands
# separator, the decimal separator and the fractional digits.
_GROUPED_NUMBER = re.compile(
    r"([-+]?[1-9]\d{0,2}([\s.,'\u2019])\d{3}(?:\2\d{3})*)(?:(?!\2)([.,])(\d*))?"
)

# The numbers that a value can mean, by the decimal separator that each assumes ("" for none).
# Empty for text that is not a number; two entries for ambiguous text such as 1.250.
Candidates = dict[str, float]


def parse_number(value: object) -> Candidates:
    """Return the numbers that `value` can mean (see `Candidates`). A missing value is NaN."""
    if value is None or isinstance(value, int | float | np.number | np.bool_):
        return {"": math.nan if value is None else float(value)}
    text = str(value).strip().lower().replace("\N{MINUS SIGN}", "-")
    if text in MISSING_TEXTS or text == "none":
        return {"": math.nan}
    candidates = {}
    if _UNGROUPED_NUMBER.fullmatch(text):
        decimal_separator = "," if "," in text else "." if "." in text else ""
        candidates[decimal_separator] = float(text.replace(",", "."))
    if grouped := _GROUPED_NUMBER.fullmatch(text):
        integer, thousands_separator, decimal_separator, fraction = grouped.groups()
        decimal_separator = decimal_separator or {",": ".", ".": ","}.get(thousands_separator, "")
        candidates[decimal_separator] = float(
            f"{integer.replace(thousands_separator, '')}.{fraction or 0}"
        )
    return candidates


def parse_column(values: Sequence[object], table_separator: str = "") -> list[Candidates]:
    """Return the candidate numbers of each of `values`, which are one column of a table.

    Ambiguous text such as "1.250" (1.25 or 1250) is resolved by the decimal separator of the
    column's unambiguous values. If they have none, `table_separator`, the decimal separator of the
    other columns ("." or ",", or "" if unknown), is used if every ambiguous value contains it and
    the column has no integers: "1.250" in a column with "980" stays ambiguous.
    """
    column = list(map(parse_number, values))
    decimal_separators = _collect_decimal_separators(column)
    if not decimal_separators:
        ambiguous_texts = [
            str(value).strip()
            for value, candidates in zip(values, column, strict=True)
            if len(candidates) > 1
        ]
        # Sentinels such as -9999 are written as integers in any column, so they are no evidence.
        integers = {candidates[""] for candidates in column if candidates.get("", math.nan) > -999}
        # A program that trims trailing zeros writes 0.000 as 0, so a 0 does not show that the
        # column holds integers. This applies only if no ambiguous text ends in 0, as 1.250 does.
        if not any(text.endswith("0") for text in ambiguous_texts):
            integers.discard(0)
        if (
            table_separator
            and not integers
            and all(table_separator in text for text in ambiguous_texts)
        ):
            decimal_separators = {table_separator}
    if len(decimal_separators) != 1:
        return column
    (decimal_separator,) = decimal_separators
    return [
        {decimal_separator: candidates[decimal_separator]} if len(candidates) > 1 else candidates
        for candidates in column
    ]


def find_decimal_mark(columns: Iterable[Iterable[object]], default: str = "") -> str:
    """Return the decimal separator of a table: `default` if none occurs, and "" if both occur."""
    decimal_separators = _collect_decimal_separators(
        parse_number(value) for column in columns for value in islice(column, MARK_SAMPLE_ROW_COUNT)
    )
    return "" if len(decimal_separators) > 1 else next(iter(decimal_separators), default)


def _collect_decimal_separators(values: Iterable[Candidates]) -> set[str]:
    """Return the decimal separators that occur in the unambiguous `values`."""
    return {
        decimal_separator
        for candidates in values
        if len(candidates) == 1
        for decimal_separator in candidates
    } - {""}
