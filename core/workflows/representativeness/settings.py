"""The parameters of `representativeness`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...modeling.training.settings import declare_plots, declare_show_plots
from ...parameters import (
    PredictorSettings,
    SeededSettings,
    declare_images,
    declare_integer,
    declare_number,
)

if TYPE_CHECKING:
    from ...raster.source import Source
    from ...vector.features import Features


@dataclass(frozen=True, kw_only=True)
class RepresentativenessSettings(SeededSettings, PredictorSettings):
    image: Source = declare_images()
    plots: Features = declare_plots(required=True)
    new_plots: int = declare_integer(
        "Plots to propose",
        "Half are gap plots, in poorly represented areas. Half are check plots, for validation.",
        12,
        0,
        1000,
    )
    min_spacing: float | None = declare_number(
        "Minimum distance (metres)",
        "The smallest distance between a proposed plot and any other plot, existing or proposed.",
        None,
        0,
        10**7,
    )
    show_plots: bool = declare_show_plots()
