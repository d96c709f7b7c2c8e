"""The parameters of `estimate_totals`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...modeling.inference.settings import ApplySettings
from ...parameters import declare_cutoff, declare_parameter
from ...vector.settings import declare_unmapped, declare_zone_field, declare_zones

if TYPE_CHECKING:
    from ...vector.features import Features


@dataclass(frozen=True, kw_only=True)
class TotalsSettings(ApplySettings):
    zones: Features | None = declare_zones()
    zone_field: str | None = declare_zone_field()
    percent: bool = declare_parameter(
        "flag",
        "The fields are percents",
        "Declares the fields that have no unit in the model as percent, so that a total is the "
        "hectares covered. Woody cover, classes and rescaled covers are percent already.",
        False,
    )
    unmapped: str | None = declare_unmapped()
    cutoff: float | None = declare_cutoff(
        "A value in the fields' unit. Adds the rows FIELD_above, whose total is the hectares with "
        "a value above it."
    )
