"""The parameters of `find_patches`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..parameters import (
    ImagerySettings,
    declare_image,
    declare_integer,
    declare_number,
    declare_parameter,
)

if TYPE_CHECKING:
    from ..raster.source import Source


def declare_min_area(feature_name: str) -> Any:
    """Return the dataclass field of the minimum mapping unit in hectares, for `feature_name`."""
    help_text = f"Smaller {feature_name} are removed."
    return declare_number("Minimum mapping unit (hectares)", help_text, None, 0, 10**11, decimals=4)


@dataclass(frozen=True, kw_only=True)
class PatchSettings(ImagerySettings):
    image: Source = declare_image("Raster", "The raster to search for patches of high values.")
    band: int = declare_parameter("band", "Band", "The band to search.", 1)
    threshold: float | None = declare_number(
        "Threshold",
        "Cells of this value or more form patches. If set, the top percent is ignored.",
        None,
        -1e38,
        1e38,
        decimals=6,
    )
    top: float = declare_number(
        "Top percent",
        "Without a threshold, this percentage of the cells, those with the highest values, form "
        "patches.",
        5,
        0.0001,
        100,
    )
    min_area: float | None = declare_min_area("patches")
    gap: float | None = declare_number(
        "Gap (metres)",
        "Fragments closer than this distance are merged into one patch.",
        None,
        0,
        10**7,
    )
    count: int = declare_integer(
        "Maximum number of patches", "The highest-ranked patches are kept.", 10_000, 1, 200_000
    )
