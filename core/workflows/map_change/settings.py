"""The parameters of `map_change`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...errors import require
from ...modeling.dataset.limits import MAX_PLOTS
from ...modeling.inference.settings import (
    declare_check_bands,
    declare_normalization,
    declare_saved_model,
    declare_stable_areas,
)
from ...parameters import ConfidenceSettings, PredictorSettings, declare_parameter
from ...patches.settings import declare_min_area
from ...vector.settings import declare_unmapped, declare_zone_field, declare_zones

if TYPE_CHECKING:
    from ...raster.source import Source
    from ...vector.features import Features


def _declare_date(label: str, help_text: str) -> Any:
    """Declare a required raster stack parameter for the images of one date."""
    return declare_parameter("stack", label, help_text, required=True, keep_empty=True)


@dataclass(frozen=True, kw_only=True)
class ChangeSettings(ConfidenceSettings, PredictorSettings):
    before: Source = _declare_date(
        "Earlier images", "The model's bands. The result has their grid."
    )
    after: Source = _declare_date("Later images", "The same bands, at the same time of year.")
    model: Any = declare_saved_model()
    plots: Features | None = declare_parameter(
        "points",
        "Remeasured plots",
        "A probability sample of points or polygons that were measured at both dates. They give a "
        "net change that does not depend on the radiometric normalization.",
        max_feature_count=MAX_PLOTS,
    )
    before_field: str | None = declare_parameter(
        "field",
        "Field with the earlier values",
        "In the unit of the model. If the model has several fields, this name must contain one, "
        "as woody_2015 contains woody.",
        parent="plots",
    )
    after_field: str | None = declare_parameter(
        "field", "Field with the later values", "In the same unit.", parent="plots"
    )
    weight_field: str | None = declare_parameter(
        "field",
        "Field with sampling weights",
        "The hectares that each plot represents. A layer from 'Plan field plots' needs none.",
        parent="plots",
    )
    stable_areas: Features | None = declare_stable_areas("before")
    normalization: str = declare_normalization()
    clouds: Sequence[Source] | None = declare_parameter(
        "rasters",
        "Clouds",
        "One band for both dates, or one for each, that is not 0 under cloud. Landsat QA_PIXEL, "
        "Sentinel-2 SCL and HLS Fmask files are read by their codes.",
        holds_codes=True,
    )
    min_area: float | None = declare_min_area("patches of change")
    zones: Features | None = declare_zones()
    zone_field: str | None = declare_zone_field()
    unmapped: str | None = declare_unmapped()
    check_bands: bool = declare_check_bands()

    def validate(self) -> None:
        """Raise `InputError` unless PLOTS and its two fields are all given, or none is."""
        super().validate()
        arguments = {
            "PLOTS": self.plots,
            "BEFORE_FIELD": self.before_field,
            "AFTER_FIELD": self.after_field,
        }
        missing = [name for name, argument in arguments.items() if argument is None]
        require(
            not missing or (len(missing) == len(arguments) and self.weight_field is None),
            "Remeasured plots need PLOTS, BEFORE_FIELD and AFTER_FIELD, since a change takes a "
            f"value at each date. Give {' and '.join(missing)}.",
        )
        if isinstance(self.before_field, str) and isinstance(self.after_field, str):
            require(
                self.before_field != self.after_field,
                f"BEFORE_FIELD and AFTER_FIELD are both {self.before_field}. Give one field for "
                "each date.",
            )
