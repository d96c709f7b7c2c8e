"""The parameters of texture models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...errors import require
from ...modeling.training.settings import PlotSettings, declare_context, declare_method
from ...parameters import (
    declare_choice,
    declare_image,
    declare_integer,
    declare_number,
    declare_parameter,
)
from ...texture.settings import ENVI_MEASURES, GlcmSettings, WindowSettings, declare_convention

if TYPE_CHECKING:
    from ...raster.source import Source


@dataclass(frozen=True, kw_only=True)
class TextureModelSettings(WindowSettings, PlotSettings):
    image: Source = declare_image("Image", "A high-resolution image.")
    red: int | None = declare_parameter("band", "Red band", "With near infrared, it adds NDVI.")
    nir: int | None = declare_parameter("band", "Near infrared band", "With red, it adds NDVI.")
    method: Any = declare_method("linear", "best linear model of a few textures")
    blue: int | None = declare_parameter(
        "band", "Blue band", "Adds EVI, which needs reflectance from 0 to 1."
    )
    scale: float | None = declare_number(
        "Factor to reflectance", "For EVI; often 0.0001.", None, 1e-12, 1e12, decimals=12
    )
    offset: float | None = declare_number(
        "Offset to reflectance",
        "Added after the factor, for NDVI and EVI: -0.2 for Landsat, and -0.1 for Sentinel-2 since "
        "2022. Neither is needed where the file or its product's metadata gives them.",
        None,
        -1e6,
        1e6,
        decimals=6,
    )
    bands: Sequence[int] | None = declare_parameter(
        "band",
        "Bands",
        "Replaces red and near infrared. If empty, all bands are used.",
        is_multiple=True,
    )
    convention: str = declare_convention()
    context: int = declare_context(0)
    max_terms: int = declare_integer(
        "Maximum variables in a linear model",
        "Each additional variable makes the search about ten times longer.",
        3,
        1,
        10,
    )
    transform: str = declare_choice(
        "Transform of the fields",
        "For the linear models. auto: the logarithm, log(1 + y) where there are zeros, and none "
        "where there are negatives.",
        "auto",
        ("auto", "log", "none"),
    )
    permutations: int = declare_integer(
        "Permutations",
        "For the permutation test of the best fit. 0 skips the test.",
        1000,
        0,
        100_000,
    )

    def validate(self) -> None:
        """Raise `InputError` unless RED, NIR, BLUE and BANDS are a consistent band selection."""
        band_numbers = [band for band in (self.red, self.nir, self.blue) if band is not None]
        require(
            not band_numbers or None not in (self.red, self.nir),
            "Give both RED and NIR, with BLUE if there is one, or none of them.",
        )
        require(
            len(set(band_numbers)) == len(band_numbers),
            "BLUE, RED and NIR must be different bands.",
        )
        require(not (band_numbers and self.bands), "Give either RED and NIR, or BANDS.")

    def build_glcm_settings(self) -> GlcmSettings:
        return GlcmSettings(
            measures=ENVI_MEASURES,
            window=self.window,
            windows=self.windows,
            levels=self.levels,
            quantize=self.quantize,
            convention=self.convention,
            min_valid=self.min_valid,
        )
