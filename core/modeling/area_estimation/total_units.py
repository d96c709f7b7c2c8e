"""The unit of a total, from the unit of its field."""

from __future__ import annotations

import re

from ..dataset.field_units import UPPER_BOUNDS

PER_HECTARE = re.compile(
    r"(\s*/\s*| per )(ha|hectare)\b(?![\^-])|[ .*·]ha\^?[-\N{MINUS SIGN}⁻][1¹]\b", re.IGNORECASE
)


def convert_to_total_unit(unit: str, field: str) -> tuple[float, str]:
    """Return the factor that converts a mean in `unit` times hectares to a total, and its unit."""
    if unit in UPPER_BOUNDS:
        return 1 / UPPER_BOUNDS[unit], "ha"
    numerator, match_count = PER_HECTARE.subn("", unit, count=1)
    if match_count:
        return 1.0, numerator.strip() or "count"
    return 1.0, f"{unit or field} x ha"
