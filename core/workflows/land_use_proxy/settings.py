"""The parameters of `land_use_proxy`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...modeling.clustering.settings import MAX_CLUSTERS
from ...parameters import (
    SeededSettings,
    StackSettings,
    declare_choice,
    declare_images,
    declare_integer,
    declare_number,
    declare_parameter,
)
from ..evaluate_proxy.settings import SiteSettings, declare_sites
from .limits import MAX_STRETCH

if TYPE_CHECKING:
    from ...raster.source import Source
    from ...vector.features import Features


@dataclass(frozen=True, kw_only=True)
class ProxySettings(SiteSettings, SeededSettings, StackSettings):
    image: Source = declare_images()
    training: Features = declare_parameter(
        "polygons", "Training areas", "Separate rules are learnt from each polygon.", required=True
    )
    classes: int = declare_integer(
        "Spectral classes",
        "Fewer classes make the match less strict. 0 means that the input is a class raster.",
        40,
        0,
        MAX_CLUSTERS,
    )
    min_similarity: float = declare_number(
        "Minimum similarity",
        "The weighted fraction of the rules that a cell must satisfy. The published method uses 1.",
        1,
        0,
        1,
    )
    sites: Features | None = declare_sites(required=False)
    stretch: float = declare_number(
        "Stretch of the distances",
        "A factor on all distances. Above 1, larger or more dispersed sites also match.",
        1,
        0,
        MAX_STRETCH,
    )
    salience: str = declare_choice(
        "Weight of the rules",
        "distinctive: each class is weighted by its proportion in the training area divided by "
        "its proportion in the image.",
        "equal",
        ("equal", "distinctive"),
    )

    @property
    def input_holds_classes(self) -> bool:
        """Whether INPUT is already a class raster (CLASSES=0), so that it is not clustered."""
        return not self.classes
