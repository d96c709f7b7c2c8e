"""Open the dated bands of INPUT as cloud-masked values of one variable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...errors import InputError
from ...raster.engine import Engine
from ...raster.source import Source
from ...statistics.band_statistics import NoValidCellError, sample_pixels
from .acquisitions import drop_superseded, find_acquisitions
from .clouds import open_clear_masks, pair_cloud_bands
from .observations import ClearValues, DailyMeans
from .value_checks import require_no_flags, require_one_scale

if TYPE_CHECKING:
    from ..map_trend.settings import TrendSettings
    from .settings import SeriesSettings

# The size (bands times cells) of the sample for `require_no_flags` and `require_one_scale`.
SAMPLE_VALUE_COUNT = 1 << 19


def open_daily_values(settings: SeriesSettings | TrendSettings, engine: Engine) -> Source:
    """Return the cloud-masked values of one variable, with a band per date named YYYY-MM-DD."""
    band_count = len(settings.image.names)
    acquisitions = find_acquisitions(settings.image, settings.dates, settings.variable)
    used = drop_superseded(acquisitions)
    image = _select_bands(settings.image, [acquisition.band_index for acquisition in used])
    if len(used) < band_count:
        engine.feedback.info(f"Using {len(used)} of {band_count} bands, such as {image.names[0]}.")
    clear_masks = None
    if settings.clouds:
        clear_masks = _select_bands(
            open_clear_masks(settings.clouds, image.full_extent, bool(settings.cell_size)),
            pair_cloud_bands(settings.clouds, acquisitions, used, band_count),
        )
    values = image.derive_from_full_extent(
        lambda full_extent: ClearValues(full_extent, clear_masks)
    )
    dates = [acquisition.date for acquisition in used]
    sample = _sample_clear_values(values, image, engine)
    if settings.detect_fill:
        require_no_flags(sample, [info.scaling for info in image.band_info], image.label)
        require_one_scale(sample, dates, image.label)
    return values.derive_from_full_extent(lambda full_extent: DailyMeans(full_extent, dates))


def _select_bands(source: Source, indices: Sequence[int]) -> Source:
    """Return the bands `indices` of `source`, or `source` itself if that is all in order."""
    return source if indices == list(range(len(source.names))) else source.select_bands(indices)


def _sample_clear_values(values: Source, image: Source, engine: Engine) -> np.ndarray:
    """Return a sample of `values`, as (band, cell).

    Raises `InputError` if `image` has no valid cell, or CLOUDS masks all of them.
    """
    sample_pixels(image, engine, 1, 0, allow_nodata=True)
    try:
        cell_count = SAMPLE_VALUE_COUNT // len(values.names)
        return sample_pixels(values, engine, cell_count, 0, allow_nodata=True).cells
    except NoValidCellError:
        raise InputError(
            f"CLOUDS marks every cell of {image.label[:200]} as cloud or fill, on every date. It "
            "must be 0 where a cell is clear, or be a QA_PIXEL, SCL or Fmask file by name."
        ) from None
