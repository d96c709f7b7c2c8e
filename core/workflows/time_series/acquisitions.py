"""Find which bands make up a series, and the date of each."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date, timedelta
from importlib.util import find_spec
from typing import Any, NamedTuple

from ...errors import require
from ...raster.dates import assign_overpass_dates, parse_timestamp
from ...raster.source import Source
from .band_labels import BandLabel, read_band_labels
from .variables import select_variable_bands

MIN_DATE_COUNT = 3
CFTIME_HINT = (
    " A NetCDF calendar such as noleap or 360_day needs the library cftime: run 'Install "
    "libraries', or pip install cftime."
)


class Acquisition(NamedTuple):
    band_index: int  # the zero-based index of the band in INPUT
    label: BandLabel
    timestamp: str  # the time from DATES, or else from the band's label
    date: str  # the date of the overpass, as YYYY-MM-DD


def find_acquisitions(source: Source, dates: Any, variable: str | None) -> list[Acquisition]:
    """Return the index, name and date of each band that holds one variable, such as NDVI.

    `dates` and `variable` are the values of the parameters DATES and VARIABLE.
    """
    labels = read_band_labels(source)
    declared = None if dates is None else parse_dates(dates)
    timestamps = [label.timestamp for label in labels]
    if declared is not None and len(declared) == len(labels):
        timestamps = declared
    days = [timestamp[:10] for timestamp in timestamps]
    if timestamps is declared and len(set(days)) == len(days) and not variable:
        indices = list(range(len(labels)))  # DATES declares that each band is another date
    else:
        indices = select_variable_bands(labels, days, variable, source.label)
    if declared is not None and timestamps is not declared:
        require(
            len(declared) == len(indices),
            f"DATES has {len(declared)} dates for {len(indices)} bands. Give one for each band.",
        )
        timestamps = declared
    else:
        timestamps = [timestamps[index] for index in indices]
    for index, timestamp in zip(indices, timestamps, strict=True):
        require(
            timestamp,
            f"Band {source.names[index][:60]} has no date in its name or metadata. Give DATES like "
            f"2024-05-01,2024-05-11.{'' if timestamp or find_spec('cftime') else CFTIME_HINT}",
        )
    labels = [labels[index] for index in indices]
    days = assign_overpass_dates(timestamps)
    if declared is None:
        days = _join_landsat_paths(labels, days)
    require(
        len(set(days)) >= MIN_DATE_COUNT,
        f"A series needs at least {MIN_DATE_COUNT} dates, and {source.label[:200]} has "
        f"{len(set(days))}. Give a band for each date.",
    )
    return list(map(Acquisition, indices, labels, timestamps, days))


def parse_dates(dates: Any) -> list[str]:
    """Parse DATES, a delimited string or a sequence, to ISO timestamps, or raise `InputError`."""
    if isinstance(dates, str):
        dates = re.split(r"\s*[,;\n]\s*|\s+(?=\d{4})", dates.strip(" ,;\n"))
    timestamps = []
    for text in map(str, dates):
        timestamps.append(parse_timestamp(text))
        require(
            timestamps[-1],
            f"DATES has '{text[:60]}', which is not a date. Write them like 2024-05-01,2024-05-11.",
        )
    return timestamps


def _join_landsat_paths(labels: Sequence[BandLabel], days: Sequence[str]) -> list[str]:
    """Give scenes of one Landsat path on consecutive days the earlier date.

    A satellite revisits a path every 16 days, so these scenes are one overpass across midnight.
    """
    scenes = [label.landsat_scene for label in labels]
    paths = [scene and scene.group("sensor", "path") for scene in scenes]
    overpasses = set(zip(paths, days, strict=True))
    joined = []
    for path, day in zip(paths, days, strict=True):
        previous_day = str(date.fromisoformat(day) - timedelta(1))
        joined.append(previous_day if path and (path, previous_day) in overpasses else day)
    return joined


def drop_superseded(acquisitions: Sequence[Acquisition]) -> list[Acquisition]:
    """Return `acquisitions` without the bands of Landsat scenes that have a newer version.

    Bands with the same processing date, or without a Landsat identifier, are all kept.
    """
    versions = []
    for acquisition in acquisitions:
        scene = acquisition.label.landsat_scene
        identity = scene and (acquisition.date, *scene.group("sensor", "path", "row"))
        versions.append((identity, (scene and scene["processing_date"]) or ""))
    latest = dict(sorted(versions, key=lambda version: version[1]))
    return [
        acquisition
        for acquisition, (identity, processing_date) in zip(acquisitions, versions, strict=True)
        if processing_date == latest[identity]
    ]
