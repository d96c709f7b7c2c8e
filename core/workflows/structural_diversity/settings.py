"""The parameters of `structural_diversity`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...errors import require, require_integer
from ...parameters import declare_choice, declare_image, declare_integer, declare_parameter
from ...texture.settings import (
    METRICS,
    NESTINGS,
    PairSettings,
    WindowSettings,
    declare_levels,
    declare_shape,
    declare_window,
)

if TYPE_CHECKING:
    from ...raster.source import Source

RECIPES: dict[str, dict[str, Any]] = {
    "lines": {"levels": 10, "window": 7, "delta": 0, "nesting": "domain"},
    "borders": {"levels": 10, "window": 3, "delta": 2, "nesting": "none"},
    "patches": {"levels": 100, "window": 13, "delta": 2, "nesting": "domain"},
    "regimes": {"levels": 100, "window": 13, "delta": 0, "nesting": "domain"},
}
MAX_OUTER = 2001
MAX_AGGREGATE = 1000


@dataclass(frozen=True, kw_only=True)
class DiversitySettings(PairSettings, WindowSettings):
    image: Source = declare_image("Image", "A continuous raster, such as NDVI.")
    band: int = declare_parameter("band", "Band", "The band to analyse.", 1)
    recipe: str | None = declare_choice(
        "Recipe",
        "Sets the grey levels, window, delta and outer extent that Schuh et al. use to find lines "
        "along transition zones, narrow borders, patches or regimes. Your own values override it.",
        None,
        tuple(RECIPES),
    )
    metric: str = declare_choice(
        "Metric",
        "Entropy measures disorder; the others measure how much neighbouring cells differ.",
        "entropy",
        METRICS,
    )
    delta: int = declare_integer(
        "Weight of differences (delta)",
        "Entropy weights each pair by its grey-level difference raised to this power.",
        0,
        0,
        2,
    )
    window: int = declare_window(7)
    shape: str = declare_shape()
    levels: int = declare_levels(10)
    nesting: str = declare_choice(
        "Outer extent",
        "The extent of the empirical Bayes prior. none: no prior. window: a larger window. blocks: "
        "overlapping blocks. domain: the whole raster.",
        "domain",
        NESTINGS,
    )
    outer: int = declare_integer(
        "Size of the outer window or blocks",
        "In cells. An outer window's size is odd.",
        35,
        4,
        MAX_OUTER,
    )
    overlap: int | None = declare_integer(
        "Overlap of the blocks",
        "In cells, from the window size minus 1 to half a block. If empty, the midpoint is used.",
        None,
        2,
        MAX_OUTER // 2,
    )
    rank: bool = declare_parameter(
        "flag",
        "Use ranks",
        "Takes differences between the ranks of the levels within the window.",
        False,
    )
    aggregate: int = declare_integer(
        "Aggregate first",
        "Averages blocks of n x n cells first, to analyse a coarser scale.",
        1,
        1,
        MAX_AGGREGATE,
    )

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> DiversitySettings:
        """Build the settings, with the recipe's values for parameters that are not set."""
        recipe, parameters = RECIPES.get(arguments.get("recipe") or "", {}), cls.get_parameters()
        # The QGIS dialog passes every parameter, so only values that differ from the default count
        # as set.
        unchanged_names = [
            name for name in recipe if arguments.get(name) == parameters[name].default
        ]
        if recipe.keys() <= arguments.keys():
            arguments = {
                name: value for name, value in arguments.items() if name not in unchanged_names
            }
        return super().from_arguments({**recipe, **arguments})

    def validate(self) -> None:
        """Also raise `InputError` unless DISTANCE, OUTER and OVERLAP suit each window size."""
        super().validate()
        if self.windows:
            self.split_by_window()  # constructing the single-window settings validates them
            return
        require_integer("DISTANCE", self.distance, 1, self.window - 1)
        if self.nesting == "window":
            require(
                self.outer % 2,
                f"OUTER is {self.outer}. Give an odd number, so that it has a centre cell.",
            )
            require_integer("OUTER", self.outer, self.window + 2, MAX_OUTER)
        if self.nesting == "blocks":
            require_integer("OUTER", self.outer, 2 * (self.window - 1), MAX_OUTER)
            require_integer("OVERLAP", self.block_overlap, self.window - 1, self.outer // 2)

    @property
    def block_overlap(self) -> int:
        """The overlap of the blocks in cells: OVERLAP, or else the midpoint of its valid range."""
        return (self.window - 1 + self.outer // 2) // 2 if self.overlap is None else self.overlap
