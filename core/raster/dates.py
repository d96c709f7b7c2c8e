"""Parse acquisition times in names and metadata.

A timestamp is ISO text, with the time of day where that is known: 2024-05-31 or
2024-05-31T10:00:31. It is blank where there is no date.
"""

from __future__ import annotations

import re
from calendar import monthrange
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from pathlib import PurePath
from typing import Any

YEAR_PATTERN = r"(?<!\d)(?P<year>(?:19|20)\d\d)"
# What may follow a date: a time of day, but no other digit, and no unit as in ndvi_2020_250m.
TIME_PATTERN = r"[T ]?(?P<time>(?:[01]\d|2[0-3]):?[0-5]\d:?[0-5]\d)(?:\.\d+)?Z?(?!\d)"
DATE_END_PATTERN = r"(?!\d|k?m(?![A-Za-z]))"
# Lists of date patterns, in order of precedence. Within one list, the earliest match is used.
DATE_PATTERNS = tuple(
    [
        re.compile(f"{YEAR_PATTERN}{pattern}(?:{TIME_PATTERN}|{DATE_END_PATTERN})")
        for pattern in patterns
    ]
    for patterns in (
        (
            r"(?P<separator>[-_./:]?)(?P<month>\d\d)(?P=separator)(?P<day>\d\d)",
            r"(?P<separator>[-/])(?P<month>\d\d?)(?P=separator)(?P<day>\d\d?)",
            r"(?P<day_of_year>\d\d\d)",
        ),
        (r"[-_.](?P<day_of_year>\d\d\d)",),
        (r"[-_./](?P<month>\d\d)(?![-_./]?\d)",),
    )
)
MID_MONTH_DAY = 15
# Metadata keys of acquisition times. TIFFTAG_DATETIME is excluded: it is when the file was saved.
DATE_KEY_PATTERN = re.compile(
    r"^(date|time|datetime|timestamp)$|acqui|sensing|start_?(time|date)", re.I
)
CF_TIME_UNITS = re.compile(
    r"(?P<unit>day|hour|minute|(?:milli|micro)?second)s? since "
    r"(?P<origin>\d+-\d+-\d+(?:[ T]\d+(?::\d+){0,2})?)"
)
# The years in which each CF calendar counts days as `datetime` does.
GREGORIAN_YEARS = {
    "proleptic_gregorian": range(1, 10_000),
    "standard": range(1583, 10_000),
    "gregorian": range(1583, 10_000),
    "julian": range(1901, 2100),
}
MAX_OVERPASS_DURATION = timedelta(minutes=20)


def _iter_timestamps(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Yield the ISO timestamp and regex match of each valid date in `text`, by precedence."""
    for patterns in DATE_PATTERNS:
        matches = [match for pattern in patterns for match in pattern.finditer(text)]
        for match in sorted(matches, key=re.Match.start):
            with suppress(ValueError):
                yield _format_match(match.groupdict()), match


def _format_match(fields: Mapping[str, str]) -> str:
    """Return the ISO timestamp for the named groups of a match of `DATE_PATTERNS`."""
    year = int(fields["year"])
    if "month" in fields:
        day = date(year, int(fields["month"]), int(fields.get("day", MID_MONTH_DAY)))
    else:
        day = date(year, 1, 1) + timedelta(int(fields["day_of_year"]) - 1)
        if day.year != year:
            raise ValueError(f"{year} has no day {fields['day_of_year']}")
    time_of_day = ":".join(re.findall(r"\d\d", fields["time"] or "00"))
    return format_timestamp(datetime.combine(day, time.fromisoformat(time_of_day)))


def format_timestamp(value: Any) -> str:
    """Format a `datetime` or `cftime.datetime`. 30 February becomes the last day of February."""
    day = min(value.day, monthrange(value.year, value.month)[1])
    moment = datetime(value.year, value.month, day, value.hour, value.minute, value.second)
    return moment.isoformat().removesuffix("T00:00:00")


def parse_timestamp(text: str) -> str:
    """Return the timestamp in `text`, or "" if it has none."""
    return next((timestamp for timestamp, _ in _iter_timestamps(text)), "")


def parse_date(text: str) -> str:
    """Return the date in `text` as YYYY-MM-DD, or "" if it has none."""
    return parse_timestamp(text)[:10]


def remove_timestamps(text: str) -> str:
    """Replace each date in `text`, with its time of day, by a space."""
    for _, match in _iter_timestamps(text):
        return f"{text[: match.start()]} {remove_timestamps(text[match.end() :])}"
    return text


def assign_overpass_dates(timestamps: Sequence[str]) -> list[str]:
    """Return the date of each timestamp. An overpass across midnight UTC gets its start date."""
    moments = sorted(datetime.fromisoformat(text) for text in timestamps if "T" in text)
    last_moments = {moment.date(): moment for moment in moments}
    dates = []
    for moment in map(datetime.fromisoformat, timestamps):
        previous = last_moments.get(moment.date() - timedelta(1), datetime.min)
        start = previous if moment - previous <= MAX_OVERPASS_DURATION else moment
        dates.append(start.date().isoformat())
    return dates


def find_band_dates(
    band_metadata: Sequence[Mapping[str, str]],
    file_metadata: Mapping[str, str],
    layer_name: str,
    path: str,
) -> list[str]:
    """Return the timestamp of each band of a raster file, from that band's metadata.

    A single band falls back on `layer_name`, the file name in `path`, and `file_metadata`.
    """
    timestamps = [_find_timestamp(metadata, file_metadata) for metadata in band_metadata]
    if timestamps != [""]:
        return timestamps
    return [
        parse_timestamp(layer_name)
        or parse_timestamp(PurePath(path).name)
        or _find_timestamp(file_metadata, {})
    ]


def _find_timestamp(metadata: Mapping[str, str], file_metadata: Mapping[str, str]) -> str:
    """Return the ISO timestamp in a NetCDF time coordinate or date item of `metadata`, or ""."""
    for key, value in metadata.items():
        dimension = key.removeprefix("NETCDF_DIM_")
        units = file_metadata.get(f"{dimension}#units", "")
        if " since " in units:
            calendar = file_metadata.get(f"{dimension}#calendar", "standard").lower()
            # Errors are ignored here: only a time series needs dates, and it reports bands without
            # one.
            with suppress(ImportError, ValueError, OverflowError):
                return format_timestamp(_decode_cf_time(float(value), units, calendar))
        elif DATE_KEY_PATTERN.search(key) and (timestamp := parse_timestamp(value)):
            return timestamp
    return ""


def _decode_cf_time(value: float, units: str, calendar: str) -> Any:
    """Decode a NetCDF time coordinate. Non-Gregorian calendars need the cftime library."""
    if match := CF_TIME_UNITS.match(units):
        origin: list[Any] = [int(field) for field in re.findall(r"\d+", match["origin"])]
        if origin[0] in GREGORIAN_YEARS.get(calendar, ()):
            return datetime(*origin) + timedelta(**{f"{match['unit']}s": value})
    import cftime

    return cftime.num2date(value, units, calendar)
