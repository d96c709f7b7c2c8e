"""The parameters of `cover_fraction`, including the rules that `woody_cover` inherits."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...errors import InputError, require
from ...modeling.clustering.settings import MAX_CLUSTERS
from ...parameters import (
    SeededSettings,
    declare_choice,
    declare_integer,
    declare_number,
    declare_parameter,
)

if TYPE_CHECKING:
    from ...raster.grid import Grid
    from ...raster.source import Source
    from ...vector.features import Features

MAX_CLASS_RANGES = 1000
_CLASS_RANGE_PATTERN = re.compile(r"(-?[0-9]{1,10})(?:-(-?[0-9]{1,10}))?")


def parse_class_ranges(classes: str | Sequence[int]) -> list[tuple[int, int]]:
    """Parse a class list such as "3,7,12-14" to inclusive (first, last) ranges.

    Ranges are never expanded, so a huge range takes no memory.
    """
    text = classes if isinstance(classes, str) else ",".join(map(str, classes))
    normalized_text = " ".join(text.replace("\N{EN DASH}", "-").replace(";", ",").split())
    items = [
        item for part in normalized_text.replace(" - ", "-").split(",") for item in part.split()
    ]
    require(
        0 < len(items) <= MAX_CLASS_RANGES,
        f"WOODY lists {len(items):,} classes or ranges. Give 1 to {MAX_CLASS_RANGES:,}.",
    )
    ranges = []
    for item in items:
        match = _CLASS_RANGE_PATTERN.fullmatch(item)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise InputError(
                f"WOODY has {item[:40]!r}, which is neither a class nor an ascending range. "
                "Write the list like 3,7,12-14."
            )
        ranges.append((int(match[1]), int(match[2] or match[1])))
    return ranges


def _declare_reference(required: bool) -> Any:
    """Return the dataclass field for REFERENCE: the fine rasters that show woody cover."""
    help_text = (
        "Photos, canopy heights or class maps, each in any CRS. Give one rule below. Without a "
        "rule, the rasters must already hold cover values."
    )
    return declare_parameter("rasters", "Reference rasters", help_text, required=required)


@dataclass(frozen=True, kw_only=True)
class RuleSettings(SeededSettings):
    """The reference rasters, and the rule that decides which of their cells are woody."""

    reference: Sequence[Source] = _declare_reference(required=False)
    threshold: float | None = declare_number(
        "Rule: minimum value that is woody",
        "For a canopy height model, such as 2. In metres if the file declares a length.",
        None,
        -1e9,
        1e9,
    )
    woody: str | Sequence[int] | None = declare_parameter(
        "text", "Rule: woody classes", "For a class map, such as 3,7,12-14."
    )
    examples: Features | None = declare_parameter(
        "points",
        "Rule: training samples (examples) on the photos",
        "A few dozen points or polygons on each photo, woody and not. Include shadows.",
        parent="reference",
        target_field="example_field",
    )
    example_field: str | None = declare_parameter(
        "field", "Field of the examples", "1 is woody, 0 is not.", parent="examples"
    )
    label_by: str = declare_choice(
        "How examples label a photo",
        "learner: a classifier of each cell and its surroundings. clusters: unsupervised "
        "spectral classes, as in the published method.",
        "learner",
        ("learner", "clusters"),
        implied={"classes": "clusters"},
    )
    classes: int = declare_integer(
        "Spectral classes per photo",
        "For clusters. Each takes the majority label of its examples.",
        30,
        2,
        MAX_CLUSTERS,
    )
    cover_units: str | None = declare_choice(
        "Units of cover values",
        "Required unless the values are unambiguously percent.",
        None,
        ("percent", "fraction"),
    )

    def get_cover_units(self) -> str | None:
        """Return the declared unit of cover values: "percent", "fraction" or None."""
        return self.cover_units

    def validate(self) -> None:
        """Raise `InputError` if WOODY is not a valid list of classes and ranges."""
        if self.woody is not None:
            parse_class_ranges(self.woody)


@dataclass(frozen=True, kw_only=True)
class FractionSettings(RuleSettings):
    grid: Grid = declare_parameter("grid", "Coarse raster", "Only its grid is used.", required=True)
    reference: Sequence[Source] = _declare_reference(required=True)
