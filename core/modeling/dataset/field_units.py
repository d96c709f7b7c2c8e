"""The units of measure that UNITS declares. The settings use this module, so it has no NumPy."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ...errors import require

PERCENT, FRACTION = "percent", "fraction"
UPPER_BOUNDS = {PERCENT: 100.0, FRACTION: 1.0}
MAX_UNIT_LENGTH = 40

DeclaredUnits = str | Sequence[str] | Mapping[str, str] | None


def parse_units(declared: DeclaredUnits, fields: Sequence[str]) -> dict[str, str]:
    """The unit of each field, or an empty string for a field without a declared unit."""
    if isinstance(declared, Mapping):
        unknown = [str(field) for field in declared if field not in fields]
        require(not unknown, f"UNITS names {', '.join(unknown)[:200]}, which FIELDS does not list.")
        units = [declared.get(field, "") for field in fields]
    elif isinstance(declared, Sequence) and not isinstance(declared, str):
        units = list(declared)
    else:
        units = re.split("[,;]", declared) if isinstance(declared, str) else [declared or ""]
    if len(units) == 1:
        units *= len(fields)
    require(
        len(units) == len(fields),
        f"UNITS has {len(units)} units for {len(fields)} FIELDS. Give one unit for all fields, or "
        "one for each field in the same order, separated by commas.",
    )
    return dict(zip(fields, map(_normalize_unit, units), strict=True))


def _normalize_unit(unit: object) -> str:
    """Validate `unit`, collapse its whitespace, and canonicalize "percent", "%" and "fraction"."""
    text = " ".join(str(unit).split())
    require(
        isinstance(unit, str) and len(text) <= MAX_UNIT_LENGTH and text.isprintable(),
        f"UNITS has {text[:MAX_UNIT_LENGTH]!r}. Give percent, fraction, or text such as t/ha of at "
        f"most {MAX_UNIT_LENGTH} characters.",
    )
    if text == "%":
        return PERCENT
    return text.lower() if text.lower() in UPPER_BOUNDS else text


def format_unit_suffix(unit: str) -> str:
    """The text that follows a number in this unit: `%`, ` t/ha`, or nothing."""
    if unit == PERCENT:
        return "%"
    if unit == FRACTION:
        return " (fraction)"
    return f" {unit}" if unit else ""


def format_field_label(field: str, unit: str) -> str:
    """A field's name for an axis or a legend, such as `biomass (t/ha)`."""
    return f"{field} ({unit})" if unit else field
