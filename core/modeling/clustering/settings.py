"""The parameters of k-means."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...parameters import (
    SeededSettings,
    StackSettings,
    declare_images,
    declare_integer,
    declare_number,
    declare_parameter,
)

if TYPE_CHECKING:
    from ...raster.source import Source

MAX_CLUSTERS = 255


@dataclass(frozen=True, kw_only=True)
class KMeansSettings(SeededSettings, StackSettings):
    image: Source = declare_images()
    clusters: int = declare_integer(
        "Number of clusters", "Every cluster gets at least one cell.", 6, 1, MAX_CLUSTERS
    )
    standardize: bool = declare_parameter(
        "flag",
        "Standardise the bands",
        "Turn this off only where all bands have the same units.",
        True,
    )
    tolerance: float = declare_number(
        "Tolerance (%)",
        "Stops once less than this percentage of the cells changes cluster in an iteration.",
        0.05,
        0,
        100,
    )
