"""The parameters of `evaluate_proxy`, including those that `land_use_proxy` inherits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...modeling.training.settings import declare_show_plots
from ...parameters import (
    ImagerySettings,
    declare_column,
    declare_number,
    declare_parameter,
)

if TYPE_CHECKING:
    from ...raster.source import Source
    from ...vector.features import Features


def declare_sites(required: bool) -> Any:
    """Declare the parameter SITES: known locations against which a land-use map is tested."""
    help_text = "Other known locations of this land use. A polygon counts as one point."
    return declare_parameter("points", "Sites to test against", help_text, required=required)


@dataclass(frozen=True, kw_only=True)
class SiteSettings(ImagerySettings):
    """The parameters of a test against known sites."""

    type_field: str | None = declare_parameter(
        "field", "Field with the type of site", "Hits are also counted by type.", parent="sites"
    )
    types: Sequence[object] | None = declare_column("Types of the sites", "sites", "type_field")
    buffer: float = declare_number(
        "Buffer (metres)",
        "A site is hit when a matching cell lies within this distance.",
        400,
        0,
        10**7,
    )
    show_plots: bool = declare_show_plots()


@dataclass(frozen=True, kw_only=True)
class EvaluationSettings(SiteSettings):
    proxy: Source = declare_parameter(
        "raster", "Proxy", "1 where a cell matches, else 0.", required=True, key="INPUT"
    )
    sites: Features = declare_sites(required=True)
    training: Features | None = declare_parameter(
        "polygons", "Training areas", "The polygons that the proxy was trained on."
    )
