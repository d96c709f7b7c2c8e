"""The parameters of `map_trend`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...errors import require
from ...modeling.inference.settings import (
    declare_check_bands,
    declare_normalization,
    declare_stable_areas,
)
from ...parameters import ConfidenceSettings, PredictorSettings, declare_parameter
from ...vector.settings import declare_unmapped, declare_zone_field, declare_zones
from ..time_series.settings import declare_clouds

if TYPE_CHECKING:
    from ...raster.source import Source
    from ...vector.features import Features


@dataclass(frozen=True, kw_only=True)
class TrendSettings(PredictorSettings, ConfidenceSettings):
    image: Source = declare_parameter(
        "stack",
        "Images of several years",
        "Three or more years, in one raster or several. Each date has one band, such as NDVI, or "
        "the bands of the model.",
        required=True,
        keep_empty=True,
        key="INPUT",
    )
    model: Any = declare_parameter(
        "model",
        "Model",
        "A file from the Model output of a mapping tool, fitted on any year. Its fields are "
        "predicted for each date. If empty, the trend is that of the band itself.",
    )
    dates: Any = declare_parameter(
        "text",
        "Dates",
        "Years or dates in the order of the images, such as 2019,2020,2021. Empty takes them from "
        "the names of the bands or files, or from their metadata.",
    )
    clouds: Sequence[Source] | None = declare_clouds()
    variable: str | None = declare_parameter(
        "text",
        "Variable",
        "Without a model, if each date has several bands: the variable, as spelt in the band "
        "names, such as nbr. If empty, ndvi is used.",
    )
    stable_areas: Features | None = declare_stable_areas("image")
    normalization: str = declare_normalization()
    zones: Features | None = declare_zones()
    zone_field: str | None = declare_zone_field()
    unmapped: str | None = declare_unmapped()
    check_bands: bool = declare_check_bands()

    def validate(self) -> None:
        """Raise `InputError` for a parameter that has no effect with, or without, MODEL."""
        super().validate()
        require(
            self.model is None or not self.variable,
            "VARIABLE selects a band of INPUT, but MODEL predicts its own fields. Give only one.",
        )
        require(
            self.model is not None or self.class_input is None,
            "CLASS_INPUT holds predictors of a model. Give MODEL, or leave CLASS_INPUT empty.",
        )
