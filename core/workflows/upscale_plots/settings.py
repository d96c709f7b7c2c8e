"""The parameters of `upscale_plots`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...modeling.clustering.settings import MAX_CLUSTERS
from ...modeling.training.settings import (
    PlotSettings,
    declare_method,
)
from ...parameters import (
    declare_integer,
    declare_number,
    declare_parameter,
)


@dataclass(frozen=True, kw_only=True)
class UpscalingSettings(PlotSettings):
    rescale: bool = declare_parameter(
        "flag",
        "The fields are covers that sum to 100%",
        "Scales the fields down where their sum exceeds 100, and adds a band 'other' for the "
        "remainder where it is below 100.",
        False,
    )
    method: Any = declare_method(
        "idw", "inverse distance weighting within clusters", {"clusters": "idw", "power": "idw"}
    )
    clusters: int = declare_integer(
        "Number of clusters",
        "For idw. 0 selects from 1 to 10 by cross-validation. Langford et al. (2016) use 6.",
        0,
        0,
        MAX_CLUSTERS,
    )
    power: float = declare_number(
        "Power of the distance",
        "For idw. A higher power gives more weight to the most similar plot. 0 selects it by "
        "cross-validation. Langford et al. (2016) use 2.",
        0,
        0,
        10,
    )
