"""The parameters of `woody_cover`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...errors import require
from ...modeling.dataset.field_units import FRACTION, PERCENT, parse_units
from ...modeling.dataset.limits import MAX_SAMPLES
from ...modeling.training.settings import (
    PlotSettings,
    declare_fields,
    declare_method,
    declare_plots,
)
from ...parameters import (
    declare_integer,
)
from ..cover_fraction.settings import RuleSettings

if TYPE_CHECKING:
    from ...vector.features import Features


def _declare_ndvi_band(label: str) -> Any:
    """Return the dataclass field for an optional band number, RED or NIR, used for NDVI."""
    help_text = "The band's number in the stack of images. With both RED and NIR, NDVI is added."
    return declare_integer(label, help_text, None, 1, 1024)


@dataclass(frozen=True, kw_only=True)
class WoodySettings(RuleSettings, PlotSettings):
    plots: Features = declare_plots(required=False)
    fields: Sequence[str] = declare_fields(required=False)
    red: int | None = _declare_ndvi_band("Red band")
    nir: int | None = _declare_ndvi_band("Near infrared band")
    method: Any = declare_method("median_cart", "median of nine pruned trees")
    samples: int = declare_integer(
        "Samples per reference",
        "The number of coarse cells to train on. 0 takes all, up to 20,000 in total.",
        0,
        0,
        MAX_SAMPLES,
    )

    def get_cover_units(self) -> str | None:
        """Return the units that UNITS or COVER_UNITS declares. If both are set, they must agree."""
        (units,) = parse_units(self.units, list(self.fields or ["cover"])[:1]).values()
        require(
            units in ("", PERCENT, FRACTION),
            f"UNITS is {units}, but woody cover is percent or fraction. For other quantities, use "
            "'Upscale plots to maps' (landgrain:upscaleplots).",
        )
        require(
            not units or self.cover_units in (None, units),
            f"UNITS is {units}, but COVER_UNITS is {self.cover_units}. Give one of them.",
        )
        return units or self.cover_units

    def validate(self) -> None:
        """Raise `InputError` for conflicting units, or an incomplete or equal RED and NIR."""
        super().validate()
        self.get_cover_units()
        require(
            (self.red is None) == (self.nir is None),
            "NDVI needs both RED and NIR. Give both, or neither.",
        )
        require(
            self.red is None or self.red != self.nir,
            "RED and NIR are the same band. Give two different bands.",
        )
