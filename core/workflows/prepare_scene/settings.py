"""The parameters of `prepare_scene`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...parameters import declare_choice, declare_parameter
from ...products.stac.settings import SceneInputSettings

INDICES = ("ndvi", "evi", "nbr", "ndmi")


@dataclass(frozen=True, kw_only=True)
class SceneSettings(SceneInputSettings):
    indices: Sequence[str] | None = declare_parameter(
        "choice",
        "Indices",
        "Each spectral index becomes a band after the six reflectance bands.",
        options=INDICES,
        is_multiple=True,
    )
    combine: str = declare_choice(
        "How to combine scenes",
        "median: one median composite, from the scenes that are clear in each cell. stack: the "
        "bands of each date, with the date in their names. yearly: a median composite for "
        "each year, with the median date of its scenes in the band names.",
        "median",
        ("median", "stack", "yearly"),
    )
