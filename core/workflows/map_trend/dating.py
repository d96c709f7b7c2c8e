"""Accept a year in place of a date, and split a stack into the model's bands of each date."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...errors import require
from ...feedback import log_warning_once
from ...raster.dates import DATE_END_PATTERN, YEAR_PATTERN, assign_overpass_dates, remove_timestamps
from ...raster.masks import MaskedSource
from ...raster.predicted import FunctionPredictor, PredictedSource
from ...raster.source import BandInfo, MetadataView, Source
from ..time_series.acquisitions import Acquisition, parse_dates
from ..time_series.band_labels import TOKEN, read_band_labels
from ..time_series.clouds import open_clear_masks, pair_cloud_bands
from ..time_series.observations import MIN_CLEAR_FRACTION
from .settings import TrendSettings

YEAR = re.compile(YEAR_PATTERN + DATE_END_PATTERN)
MID_YEAR_SUFFIX = "-07-01"


def expand_years(settings: TrendSettings) -> TrendSettings:
    """Return `settings` in which a year without a month, in DATES or in a name, means 1 July."""
    if (dates := settings.dates) is not None:
        dates = dates if isinstance(dates, str) else ",".join(map(str, dates))
        dates = re.sub(r"(?<![^,;\s])(\d{4})(?![^,;\s])", rf"\1{MID_YEAR_SUFFIX}", dates)
        return replace(settings, dates=dates)
    if any(label.timestamp for label in read_band_labels(settings.image)):
        return settings
    return replace(
        settings,
        image=settings.image.derive_from_full_extent(_YearDatedView),
        clouds=settings.clouds and list(map(_YearDatedView, settings.clouds)),
    )


class _YearDatedView(MetadataView):
    """Dates each band by the only year in its name, or else in the name of its layer."""

    @property
    def band_info(self) -> Sequence[BandInfo]:
        infos = []
        for info in self.source.band_info:
            years = YEAR.findall(info.name) or YEAR.findall(info.layer_name)
            infos.append(
                info._replace(date=years[0] + MID_YEAR_SUFFIX) if len(years) == 1 else info
            )
        return infos


def split_by_date(settings: TrendSettings, model_names: Sequence[str]) -> dict[str, Source]:
    """Return the cloud-masked bands of INPUT for each ISO date, in chronological order.

    A band without a date, such as elevation, belongs to every date. `model_names` are the names of
    the model's bands.
    """
    image = settings.image
    labels = read_band_labels(image)
    timestamps = _find_band_timestamps(settings)
    dated_bands = [band for band, timestamp in enumerate(timestamps) if timestamp]
    require(
        dated_bands,
        f"No band of {image.label[:200]} has a date in its name or metadata. Give DATES like "
        "2019,2020,2021.",
    )
    band_dates = assign_overpass_dates([timestamps[band] for band in dated_bands])
    dates_by_band = dict(zip(dated_bands, band_dates, strict=True))
    first_bands = [dated_bands[band_dates.index(date)] for date in dict.fromkeys(band_dates)]
    acquisitions = [
        Acquisition(band, labels[band], timestamps[band], dates_by_band[band])
        for band in first_bands
    ]
    clear_masks: Sequence[Source | None] = [None] * len(acquisitions)
    if settings.clouds:
        fractions = open_clear_masks(settings.clouds, image.full_extent, bool(settings.cell_size))
        clear_masks = [
            PredictedSource(
                fractions.select_bands([band]), [FunctionPredictor(("clear",), _is_clear)]
            )
            for band in pair_cloud_bands(settings.clouds, acquisitions, acquisitions, len(labels))
        ]
    sources = {}
    for (_, _, _, date), clear_mask in zip(acquisitions, clear_masks, strict=True):
        bands = [band for band in range(len(labels)) if dates_by_band.get(band, date) == date]
        source = _select_model_bands(image.full_extent, bands, model_names)
        source.label = f"INPUT on {date}"
        masked = MaskedSource(source, clear_mask) if clear_mask else source
        sources[date] = clip_like(image, masked)
    return dict(sorted(sources.items()))


def clip_like(image: Source, source: Source) -> Source:
    """Return the unclipped `source` with the study area (AREA) of `image`, if that has one."""
    return image.derive_from_full_extent(lambda _: source)


def _find_band_timestamps(settings: TrendSettings) -> list[str]:
    """Return the timestamp of each band of INPUT, from DATES or its label; blank if it has none."""
    image = settings.image
    if settings.dates is None:
        timestamps = [label.timestamp for label in read_band_labels(image)]
    else:
        timestamps = parse_dates(settings.dates)
    class_band_count = sum(len(layer.names) for layer in settings.class_input or ())
    band_count = len(image.names) - class_band_count
    if settings.dates is not None:
        require(
            band_count % len(timestamps) == 0,
            f"DATES has {len(timestamps)} dates for {band_count} bands. Give one date for each "
            "image, and the model's bands in every image.",
        )
        timestamps = np.repeat(timestamps, band_count // len(timestamps)).tolist()
    return timestamps[:band_count] + [""] * class_band_count


def _select_model_bands(image: Source, bands: list[int], model_names: Sequence[str]) -> Source:
    """Return `bands` of `image`, in the model's order if their names match except for dates."""
    keys = [_remove_dates(image.names[band]) for band in bands]
    model_keys = list(map(_remove_dates, model_names))
    infos = image.band_info
    is_unnamed = all(not infos[i].name and image.names[i] != infos[i].layer_name for i in bands)
    if len(set(keys)) == len(keys) and len(set(model_keys) & set(keys)) == len(model_keys):
        bands = [bands[keys.index(key)] for key in model_keys]
    elif is_unnamed and len(bands) == len(model_names):
        log_warning_once("The bands of INPUT have no names, so they are matched by position.")
    else:
        return MetadataView(image.select_bands(bands))
    source = MetadataView(image.select_bands(bands))
    source.names = tuple(model_names)
    return source


def _remove_dates(name: str) -> tuple[str, ...]:
    """Return the lowercase words of a band `name`, without its dates and years."""
    return tuple(TOKEN.findall(YEAR.sub(" ", remove_timestamps(name)).lower()))


def _is_clear(clear_fractions: np.ndarray) -> np.ndarray:
    """Return a mask of the cells whose cloud-free fraction counts as clear."""
    return clear_fractions >= MIN_CLEAR_FRACTION
