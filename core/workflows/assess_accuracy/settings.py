"""The parameters of `assess_accuracy`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...errors import require
from ...modeling.dataset.limits import MAX_PLOTS
from ...parameters import (
    ConfidenceSettings,
    ImagerySettings,
    declare_choice,
    declare_column,
    declare_image,
    declare_parameter,
)
from ...vector.settings import (
    declare_strata,
    declare_strata_field,
    declare_zone_field,
    declare_zones,
)

if TYPE_CHECKING:
    from ...raster.source import Source
    from ...vector.features import Features


@dataclass(frozen=True, kw_only=True)
class AssessmentSettings(ConfidenceSettings, ImagerySettings):
    image: Source = declare_image(
        "Map", "A map of classes or of a quantity, from any software.", reads_classes=True
    )
    plots: Features = declare_parameter(
        "points",
        "Reference plots",
        "A probability sample that was not used to make the map, in any CRS. A layer from 'Plan "
        "field plots' carries its own strata and weights.",
        required=True,
        max_feature_count=MAX_PLOTS,
    )
    field: str = declare_parameter(
        "field",
        "Field with the reference",
        "The true class, by name or code, or the measured value in the map's units.",
        required=True,
        parent="plots",
    )
    strata: Source | Features | None = declare_strata(
        "The strata in which the plots were drawn. Without strata or weights, they are the "
        "classes of a class map, and the plots of a quantity are a simple random sample."
    )
    strata_field: str | None = declare_strata_field()
    weight_field: str | None = declare_parameter(
        "field",
        "Field with sampling weights",
        "The hectares, or the cells of the map, that each plot represents.",
        parent="plots",
    )
    weights: Sequence[float] | None = declare_column(
        "Weights of the plots", "plots", "weight_field"
    )
    zones: Features | None = declare_zones()
    zone_field: str | None = declare_zone_field()
    map_type: str | None = declare_choice(
        "Map type",
        "If empty, it follows from the map's metadata and the values at the plots. Integers with "
        "up to 20 distinct values are classes, so choose quantity for small counts.",
        None,
        ("classes", "quantity"),
    )
    band: int | None = declare_parameter(
        "band",
        "Band",
        "If empty, the map's only band, or the band that is named like the reference field.",
        parent="image",
    )
    exclude_invalid: bool = declare_parameter(
        "flag",
        "Exclude invalid plots",
        "Leaves out plots that have no reference or weight, or lie off the map, in place of "
        "stopping with an error. The estimates then assume that they are missing at random.",
        False,
    )

    def validate(self) -> None:
        """Raise `InputError` for STRATA_FIELD without STRATA."""
        require(
            self.strata is not None or not self.strata_field,
            "STRATA_FIELD is a field of STRATA, which is empty. Give both, or neither.",
        )

    @property
    def input_holds_classes(self) -> bool:
        """Whether the user declared INPUT to be a class map."""
        return self.map_type == "classes"
