"""The parameters of `plan_plots`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...errors import require
from ...modeling.dataset.limits import MAX_PLOTS
from ...modeling.inference.settings import declare_check_bands
from ...modeling.training.settings import declare_show_plots
from ...parameters import (
    ConfidenceSettings,
    PredictorSettings,
    SeededSettings,
    declare_choice,
    declare_images,
    declare_integer,
    declare_number,
    declare_parameter,
)
from ...vector.settings import declare_strata, declare_strata_field

if TYPE_CHECKING:
    from ...raster.source import Source
    from ...vector.features import Features

DEFAULT_PLOT_COUNT = 50
MAX_PLOT_COUNT = 5000
MAX_STRATUM_COUNT = 200
ALLOCATIONS = ("balanced", "proportional", "equal")


@dataclass(frozen=True, kw_only=True)
class PlanSettings(ConfidenceSettings, SeededSettings, PredictorSettings):
    image: Source = declare_images()
    count: int | None = declare_integer(
        "Plots to plan",
        f"How many new plots to draw. If empty, those for TARGET_ERROR, or {DEFAULT_PLOT_COUNT}.",
        None,
        1,
        MAX_PLOT_COUNT,
    )
    target_error: float | None = declare_number(
        "Target error (percent)",
        "In place of COUNT: the half-width of the confidence interval, in percent of the mean. For "
        "a class map, in percent of the overall accuracy, or of the area of the class TARGET_NAME. "
        "Needs MODEL or USERS_ACCURACY.",
        None,
        0.01,
        100,
    )
    model: Any = declare_parameter(
        "model",
        "Model of a pilot survey",
        "Its cross-validation errors give the variance. For a quantity, INPUT must have its bands. "
        "For classes, STRATA must be its map.",
    )
    users_accuracy: Sequence[float] | None = declare_parameter(
        "number",
        "Expected user's accuracies (percent)",
        "In place of MODEL, if STRATA is a class map: one value for all classes, or one for each "
        "in the order of their codes, such as 70,60,90,95.",
        is_multiple=True,
    )
    target_name: str | None = declare_parameter(
        "text",
        "Field or class of the target error",
        "A field of MODEL, or the class whose area TARGET_ERROR applies to. If empty, the field "
        "with the largest relative error, or the overall accuracy of a class map.",
    )
    strata: Source | Features | None = declare_strata(
        "Each stratum gets its own sample. Cells outside all strata are not sampled."
    )
    strata_field: str | None = declare_strata_field()
    allocation: str = declare_choice(
        "Allocation to strata",
        "balanced: proportional to area, with a minimum for rare strata. proportional: to area. "
        "equal: the same count in each stratum.",
        "balanced",
        ALLOCATIONS,
    )
    plots: Features | None = declare_parameter(
        "points",
        "Existing plots",
        "Cells that are near them and have similar band values get a lower inclusion probability.",
        max_feature_count=MAX_PLOTS,
    )
    min_spacing: float | None = declare_number(
        "Minimum distance (metres)",
        "The minimum distance between a new plot and any other plot, existing or new.",
        None,
        0,
        10**7,
    )
    show_plots: bool = declare_show_plots()
    check_bands: bool = declare_check_bands()

    def validate(self) -> None:
        """Raise `InputError` if parameters conflict, or one lacks another that it depends on."""
        super().validate()
        has_variance = self.model is not None or self.users_accuracy is not None
        require(
            self.count is None or self.target_error is None,
            "COUNT and TARGET_ERROR both set the number of plots. Leave one of them empty.",
        )
        require(
            self.model is None or self.users_accuracy is None,
            "MODEL and USERS_ACCURACY both give the variance. Leave one of them empty.",
        )
        require(
            has_variance or not (self.target_error or self.target_name),
            f"{'TARGET_ERROR' if self.target_error else 'TARGET_NAME'} needs a variance. Give the "
            "MODEL of a pilot survey, or a class map as STRATA with its expected USERS_ACCURACY.",
        )
        if self.strata is None:
            for name, is_set in (
                ("STRATA_FIELD", self.strata_field),
                ("USERS_ACCURACY", self.users_accuracy),
                ("ALLOCATION", self.allocation != "balanced"),
            ):
                require(not is_set, f"{name} applies to strata. Give STRATA, or leave {name} out.")
        for accuracy in self.users_accuracy or ():
            require(
                1 < accuracy <= 100,
                f"USERS_ACCURACY has the value {accuracy:g}. Give percents above 1 and up to 100, "
                "such as 85.",
            )
