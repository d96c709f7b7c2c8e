"""The parameters of `polygon_textures`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...parameters import declare_parameter
from ...texture.settings import (
    MeasureSettings,
)

if TYPE_CHECKING:
    from ...vector.features import Features


@dataclass(frozen=True, kw_only=True)
class PolygonTextureSettings(MeasureSettings):
    polygons: Features = declare_parameter(
        "polygons",
        "Polygons",
        "Stands, fields or crowns, in any CRS. They may overlap, and have any size.",
        required=True,
        max_feature_count=300_000,
    )
