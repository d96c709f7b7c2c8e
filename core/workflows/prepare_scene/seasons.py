"""Select scenes by month, and group their dates by year."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from statistics import median
from typing import TYPE_CHECKING

from ...errors import require

if TYPE_CHECKING:
    from ...products.scenes import Scene


def select_scenes_by_month(scenes: Sequence[Scene], months: Collection[int]) -> list[Scene]:
    """Return the `scenes` that were acquired in one of `months` (1 to 12)."""
    scene_months = [date.fromisoformat(scene.product.date).month for scene in scenes]
    selected = [scene for scene, month in zip(scenes, scene_months, strict=True) if month in months]
    require(
        selected,
        f"No scene was acquired in MONTHS ({','.join(map(str, months))}). SCENES has the months "
        f"{','.join(map(str, sorted(set(scene_months))))}. Change MONTHS, or add scenes.",
    )
    return selected


def find_composite_dates(dates: Collection[str], months: Collection[int]) -> dict[str, str]:
    """Map each of the ISO `dates` to the median date of its year, which names that composite.

    A year starts after the longest gap in `months`, so November to February is one year. If
    `months` is empty, it is the calendar year.
    """
    ordered_months = sorted(months) or [1]
    gaps = [(month - ordered_months[index - 1]) % 12 for index, month in enumerate(ordered_months)]
    start_month = ordered_months[gaps.index(max(gaps))]
    dates_by_year = defaultdict(list)
    for day in map(date.fromisoformat, set(dates)):
        dates_by_year[day.year - (day.month < start_month)].append(day.toordinal())
    return {
        str(date.fromordinal(ordinal)): str(date.fromordinal(int(median(ordinals))))
        for ordinals in dates_by_year.values()
        for ordinal in ordinals
    }
