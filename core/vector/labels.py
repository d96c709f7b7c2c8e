"""Normalize field values as the labels of classes and groups."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from .numbers import MISSING_TEXTS, parse_number

# An integer with optional zero decimals. 1.000 is excluded, because it may mean one thousand.
_INTEGER = re.compile(r"([-+]?\d{1,18})(?![.,]000$)([.,]0+)?")


def format_label(value: object) -> str:
    """Convert a field value to text. None and NaN become an empty string."""
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.15g}"
    return "" if value is None else str(value).strip()


def fold_label(label: str) -> str:
    """Normalize a class or group name for comparison, ignoring case and number format.

    For example, `Forest` and `forest` give the same string, as do `01` and `1.0`.
    """
    return _normalize_label(label).casefold()


def merge_spellings(labels: Sequence[str]) -> dict[str, str]:
    """Map each label to the most frequent equivalent spelling, and a missing value to ""."""
    counts = Counter(labels)
    spellings = dict.fromkeys(MISSING_TEXTS, "")
    if all(map(parse_number, counts)):
        # In a numeric column, "none" is a missing value. Among text labels it is an ordinary label.
        spellings["none"] = ""
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        spellings.setdefault(fold_label(label), _normalize_label(label))
    return {label: spellings[fold_label(label)] for label in counts}


def _normalize_label(label: str) -> str:
    """Normalize Unicode and whitespace, and write an integer in its canonical form."""
    text = " ".join(unicodedata.normalize("NFC", label).split())
    integer = _INTEGER.fullmatch(text)
    return str(int(integer[1])) if integer else text
