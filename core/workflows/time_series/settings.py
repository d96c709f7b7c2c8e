"""The parameters of smoothing a series."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...parameters import StackSettings, declare_integer, declare_number, declare_parameter

if TYPE_CHECKING:
    from ...raster.source import Source


def declare_clouds() -> Any:
    """Return the settings field of CLOUDS, the cloud mask of each date of a series."""
    return declare_parameter(
        "rasters",
        "Clouds",
        "A band for each date that is not 0 under cloud, paired by date, or in order if undated. "
        "Landsat QA_PIXEL, Sentinel-2 SCL and HLS Fmask files are read by their codes.",
        holds_codes=True,
    )


@dataclass(frozen=True, kw_only=True)
class SeriesSettings(StackSettings):
    image: Source = declare_parameter(
        "stack",
        "Series",
        "A band for each date, in one raster or several, such as NDVI.",
        required=True,
        keep_empty=True,
        key="INPUT",
    )
    dates: Any = declare_parameter(
        "text",
        "Dates",
        "One for each band, such as 2024-05-01,2024-05-11. Empty takes them from the names of the "
        "bands or files, or from their metadata.",
    )
    clouds: Sequence[Source] | None = declare_clouds()
    step: int = declare_integer(
        "Step (days)", "The interval between the bands of the smoothed series.", 30, 1, 366
    )
    smoothing: float = declare_number(
        "Smoothing (days)",
        "Changes that last less than about three times this many days are smoothed out.",
        8,
        2,
        100,
    )
    variable: str | None = declare_parameter(
        "text",
        "Variable",
        "If each date has several bands, the variable to smooth, as spelt in the band names, such "
        "as evi. If empty, ndvi is used.",
    )
