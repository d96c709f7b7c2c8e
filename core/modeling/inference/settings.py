"""The parameters for applying a saved model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...errors import require
from ...parameters import (
    ConfidenceSettings,
    PredictorSettings,
    declare_choice,
    declare_cutoff,
    declare_images,
    declare_parameter,
)

if TYPE_CHECKING:
    from ...raster.source import Source
    from ...vector.features import Features


def declare_saved_model() -> Any:
    """Return the dataclass field for the parameter MODEL, a saved model file."""
    return declare_parameter(
        "model", "Model", "A file from the Model output of any algorithm.", required=True
    )


def declare_check_bands() -> Any:
    """Return the dataclass field for the flag CHECK_BANDS, which validates the input bands."""
    return declare_parameter(
        "flag",
        "Check the bands",
        "Rejects bands in different units, bands with a radiometric shift from the training "
        "raster, and much coarser cells.",
        True,
    )


def declare_stable_areas(main_input: str) -> Any:
    """Return the dataclass field for STABLE_AREAS: polygons that are unchanged between two dates.

    `main_input` is the name of the raster parameter on whose grid they are rasterized.
    """
    help_text = (
        "Polygons that did not change between the dates (pseudo-invariant features), on both dark "
        "and bright ground. Radiometric normalization and noise are estimated from them alone."
    )
    # `parent` names the raster parameter whose uncropped grid is used for the mask of the stable
    # areas, because they may lie outside the study area (the parameter AREA).
    return declare_parameter("polygons", "Stable areas", help_text, parent=main_input)


def declare_normalization() -> Any:
    """Return the dataclass field for NORMALIZATION, the mode of radiometric normalization."""
    help_text = (
        "none: the dates are calibrated already. majority: most of the raster is unchanged. auto: "
        "decided from the cells that are equal on both dates; if there are none, confidence "
        "intervals allow for both illumination and real change."
    )
    return declare_choice(
        "Radiometric normalization", help_text, "auto", ("auto", "none", "majority")
    )


@dataclass(frozen=True, kw_only=True)
class ApplySettings(ConfidenceSettings, PredictorSettings):
    """The parameters for applying a saved model to a raster."""

    image: Source = declare_images(keep_empty=True)
    model: Any = declare_saved_model()
    match_to: Source | None = declare_parameter(
        "stack",
        "Match to this scene",
        "The images that the model was fitted on. Each band is first normalized to them, with a "
        "gain and an offset from the cells that did not change.",
        keep_empty=True,
    )
    stable_areas: Features | None = declare_stable_areas("image")
    normalization: str = declare_normalization()
    check_bands: bool = declare_check_bands()
    cutoff: float | None = declare_cutoff()

    def validate(self) -> None:
        """Raise `InputError` if a normalization option is set without its reference, MATCH_TO."""
        super().validate()
        require(
            self.match_to is not None
            or (self.stable_areas is None and self.normalization != "majority"),
            "STABLE_AREAS and NORMALIZATION=majority need a date to normalize INPUT to. Give the "
            "images that the model was fitted on as MATCH_TO.",
        )
