"""Group the dates of a series into years, and compute one value for each year and cell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from ...errors import require
from ...feedback import Feedback
from ...raster.grid import Window
from ...raster.source import Source, View
from ...text_format import format_list
from .theil_sen import MIN_DATE_COUNT

DAYS_PER_YEAR = 365.25
MAX_SEASON_DAYS = 93  # dates within this range of the day of year are compared directly
# If the days of the year have no gap this long, the dates are grouped by calendar year.
MIN_SEASON_GAP_DAYS = 62
BACKFITTING_ITERATION_COUNT = 4


@dataclass(frozen=True)
class Calendar:
    """The assignment of dates to years. A season across the new year belongs to its first year."""

    date_indices: list[int]  # the dates that are used
    year_indices: np.ndarray  # (used date,): indices into `years`
    months: np.ndarray | None  # (used date,), or None if all dates are of one season
    years: np.ndarray  # (year,): ascending integers
    times: np.ndarray  # (year,): in years from their mean

    @classmethod
    def from_dates(cls, dates: Sequence[str], has_model: bool, feedback: Feedback) -> Calendar:
        """Group the distinct ISO `dates`. Raise `InputError` if their seasons are not comparable.

        Without a model, dates of several seasons are comparable in the months that most years have.
        """
        times = np.array(list(map(convert_to_decimal_year, dates)))
        phases = np.sort(times % 1)
        gaps = np.diff(phases, prepend=phases[-1] - 1)
        # Starting in the middle of the longest gap keeps rounding errors away from the boundary.
        margin = gaps.max() / 2
        is_all_year = gaps.max() * DAYS_PER_YEAR < MIN_SEASON_GAP_DAYS
        start = 0 if is_all_year else phases[gaps.argmax()] - margin
        date_years = np.floor(times - start).astype(np.int64)
        years, year_indices = np.unique(date_years, return_inverse=True)
        require(
            len(years) >= MIN_DATE_COUNT,
            f"A trend needs at least {MIN_DATE_COUNT} years, and INPUT has {len(years)}: "
            f"{format_list(sorted(dates), 6)}. Add years, or compare two dates with mapchange.",
        )
        if (1 - gaps.max()) * DAYS_PER_YEAR <= MAX_SEASON_DAYS:
            year_times = np.bincount(year_indices, times) / np.bincount(year_indices)
            indices = list(range(len(dates)))
            return cls(indices, year_indices, None, years, year_times - year_times.mean())

        months = np.array([int(text[5:7]) for text in dates], np.int64)
        # Any two months that occur in most years share a year, so their difference is estimable.
        is_used = np.array([2 * len(set(date_years[months == m])) > len(years) for m in months])
        require(
            not has_model and set(date_years[is_used]) == set(years),
            f"The dates of INPUT are of different seasons: {_describe_seasons(dates, times)}. A "
            "seasonal difference would appear as a trend. Give dates within three months of the "
            "year, such as composites from preparescene with COMBINE=yearly and MONTHS.",
        )
        feedback.info("The dates span several seasons, so each year's mean is adjusted by month.")
        if not is_used.all():
            omitted_dates = format_list(np.array(dates)[~is_used], 6)
            feedback.warn(f"Omitted, because most years lack their month: {omitted_dates}.")
        indices = np.flatnonzero(is_used).tolist()
        return cls(indices, year_indices[is_used], months[is_used], years, years - years.mean())


def convert_to_decimal_year(iso_date: str) -> float:
    """Convert YYYY-MM-DD to years, so that anniversaries differ by integers despite leap days."""
    day = date.fromisoformat(iso_date)
    return day.year + (day.month - 1) / 12 + (day.day - 1) / 31 / 12


def _describe_seasons(dates: Sequence[str], times: np.ndarray) -> str:
    """Return text that names the most central of `dates`, and those far from it in the year."""
    distances = abs((times[:, None] - times + 0.5) % 1 - 0.5) * DAYS_PER_YEAR
    central_index = distances.sum(axis=1).argmin()
    is_distant = distances[central_index] > MAX_SEASON_DAYS / 2
    distant_dates = format_list(sorted(np.array(dates)[is_distant]), 8)
    return f"{distant_dates}, compared with {dates[central_index]}"


class YearlyValues(View):
    """Converts bands in the order (date, field) to one band for each field and year."""

    def __init__(self, source: Source, fields: Sequence[str], calendar: Calendar) -> None:
        super().__init__(source)
        self.calendar = calendar
        self.field_count = len(fields)
        self.names = tuple(f"{field}_{year}" for field in fields for year in calendar.years)
        self.dtype = np.float32

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the mean of the valid dates of each year, as (field * year, row, column)."""
        cells = self.source.read_inside(window).reshape(-1, self.field_count, *window.shape)
        calendar = self.calendar
        if calendar.months is not None:
            cells = _fit_year_effects(cells, calendar.year_indices, calendar.months)
        elif not np.array_equal(calendar.year_indices, range(len(calendar.years))):
            cells = _compute_group_means(cells, calendar.year_indices)
        return cells.swapaxes(0, 1).reshape(-1, *window.shape)


def _compute_group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the means (group, ...) of the non-NaN `values` (date, ...), by index in `groups`."""
    sums, counts = np.zeros((2, groups.max() + 1, *values.shape[1:]), np.float32)
    # Adding one date at a time makes the rounding independent of the tile's shape.
    for date_values, group in zip(values, groups, strict=True):
        is_valid = ~np.isnan(date_values)
        sums[group] += np.where(is_valid, date_values, 0)
        counts[group] += is_valid
    with np.errstate(invalid="ignore"):
        return sums / counts


def _fit_year_effects(values: np.ndarray, years: np.ndarray, months: np.ndarray) -> np.ndarray:
    """Fit `values` (date, ...) as a year effect plus a month effect, by backfitting.

    Returns each year's value in an average month, as (year, ...), which does not depend on the
    months that were cloudy. `years` holds each date's year index, and `months` its month.
    """
    _, months = np.unique(months, return_inverse=True)
    month_effects = _compute_group_means(values, months)
    for _ in range(BACKFITTING_ITERATION_COUNT):
        year_effects = _compute_group_means(values - month_effects[months], years)
        month_effects = _compute_group_means(values - year_effects[years], months)
    return year_effects + _compute_group_means(
        month_effects, np.zeros(len(month_effects), np.int64)
    )
