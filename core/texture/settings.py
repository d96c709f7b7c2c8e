"""The parameters that the texture workflows share, with their defaults and limits."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from ..errors import require, require_integer
from ..parameters import (
    ImagerySettings,
    declare_choice,
    declare_image,
    declare_integer,
    declare_number,
    declare_parameter,
)

if TYPE_CHECKING:
    from ..raster.source import Source

RUN_MEASURES = (
    "short_runs",
    "long_runs",
    "low_grey_runs",
    "high_grey_runs",
    "short_low_grey_runs",
    "short_high_grey_runs",
    "long_low_grey_runs",
    "long_high_grey_runs",
    "grey_nonuniformity",
    "run_nonuniformity",
    "run_percentage",
)
MEASURES = (
    "mean",
    "variance",
    "correlation",
    "contrast",
    "dissimilarity",
    "homogeneity",
    "asm",
    "entropy",
    "range",
    "skewness",
    "max_probability",
    "cluster_shade",
    "cluster_prominence",
    "sum_average",
    "sum_variance",
    "sum_entropy",
    "difference_variance",
    "difference_entropy",
    "imc1",
    "imc2",
    *RUN_MEASURES,
)
FIRST_ORDER_MEASURES = ("range", "skewness")
DEFAULT_MEASURES = MEASURES[: MEASURES.index("entropy") + 1]
ENVI_MEASURES = (*DEFAULT_MEASURES, *FIRST_ORDER_MEASURES)
DIRECTION_OFFSETS = {"0": (0, 1), "45": (1, -1), "90": (1, 0), "135": (1, 1)}
QUANTIZERS = ("robust", "range", "quantile", "none")
SHAPES = ("square", "disc")
COMBINATIONS = ("average", "pooled", "separate")
CONVENTIONS = ("symmetric", "envi")
METRICS = ("entropy", "normalized_entropy", "contrast", "dissimilarity", "homogeneity")
NESTINGS = ("none", "window", "blocks", "domain")

MAX_LEVELS = 256
MAX_WINDOW = 201
MAX_WINDOWS = 12

WindowSettingsT = TypeVar("WindowSettingsT", bound="WindowSettings")


def declare_window(default: int) -> Any:
    """Return the dataclass field of the WINDOW parameter: an odd window width in cells."""
    help_text = "The width of the moving window, in cells. It must be an odd number."
    return declare_integer("Window size", help_text, default, 3, MAX_WINDOW, odd=True)


def declare_levels(default: int) -> Any:
    """Return the dataclass field of the LEVELS parameter: the number of grey levels."""
    help_text = "The number of grey levels to which values are quantized before pairs are counted."
    return declare_integer("Grey levels", help_text, default, 2, MAX_LEVELS)


@dataclass(frozen=True, kw_only=True)
class LevelSettings(ImagerySettings):
    """The parameters of grey-level quantization."""

    levels: int = declare_levels(64)
    quantize: str = declare_choice(
        "Quantization method",
        "robust: equal bins between the 0.1th and 99.9th percentile. range: equal bins from "
        "minimum to maximum. quantile: bins of equal count. none: the values are levels already.",
        "robust",
        QUANTIZERS,
    )


@dataclass(frozen=True, kw_only=True)
class WindowSettings(LevelSettings):
    """The parameters of a moving window, with one size or several."""

    window: int = declare_window(15)
    windows: Sequence[int] | None = declare_parameter(
        "whole",
        "Several window sizes",
        "A list such as 7,15,31, which replaces the window size. Band names end in _w7 and so on.",
        is_multiple=True,
        low=3,
        high=MAX_WINDOW,
        odd=True,
    )
    min_valid: float = declare_number(
        "Minimum valid cells in a window (%)",
        "A cell is nodata unless this percentage of its window is valid. Fewer pairs bias entropy "
        "and ASM, so low values create artefacts around clouds. 25 fills a raster to its corners.",
        90,
        0,
        100,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            len(self.window_sizes) <= MAX_WINDOWS,
            f"WINDOWS has {len(self.window_sizes)} sizes. Give at most {MAX_WINDOWS}.",
        )

    @property
    def window_sizes(self) -> Sequence[int]:
        """The moving-window widths in cells: WINDOWS if it is set, or else only WINDOW."""
        return self.windows or [self.window]

    def split_by_window(self: WindowSettingsT) -> dict[str, WindowSettingsT]:
        """Return single-window settings for each window size, keyed by band name suffix."""
        if not self.windows:
            return {"": self}
        return {
            f"_w{window_size}": replace(self, window=window_size, windows=None)
            for window_size in self.windows
        }


def declare_shape() -> Any:
    """Return the dataclass field of the SHAPE parameter: a square or disc window."""
    return declare_choice(
        "Window shape", "A disc is isotropic: it favours no direction.", "square", SHAPES
    )


def declare_convention() -> Any:
    """Return the dataclass field of CONVENTION: symmetric or ENVI-style counting of GLCM pairs."""
    help_text = (
        "symmetric: a pair counts both ways, inside the window. envi: one way only, and the "
        "neighbour may lie outside the window, as in ENVI."
    )
    return declare_choice("Convention", help_text, "symmetric", CONVENTIONS)


@dataclass(frozen=True, kw_only=True)
class PairSettings(LevelSettings):
    """The parameters that define the pairs of a co-occurrence matrix."""

    range: tuple[float, float] | None = declare_parameter(
        "limits",
        "Fixed limits of the grey levels",
        "Use the same limits for dates or scenes that you want to compare.",
    )
    distance: int = declare_integer(
        "Pair distance", "In cells; 1 pairs direct neighbours.", 1, 1, MAX_WINDOW - 1
    )
    directions: Sequence[str | int] = declare_choice(
        "Directions",
        "0 is along a row, 90 along a column, and 45 from south-west to north-east.",
        tuple(DIRECTION_OFFSETS),
        tuple(DIRECTION_OFFSETS),
    )

    def validate(self) -> None:
        """Raise `InputError` unless RANGE is unset, or is increasing and suits QUANTIZE."""
        if self.range is not None:
            low, high = self.range
            require(
                -math.inf < low < high < math.inf,
                f"RANGE is {low:g} to {high:g}. Give a lower limit, then a higher one.",
            )
            require(
                self.quantize in ("robust", "range"),
                f"RANGE sets the limits of equal bins, which QUANTIZE={self.quantize} does not "
                "use. Leave RANGE empty, or set QUANTIZE=range.",
            )

    @property
    def pair_offsets(self) -> list[tuple[int, int]]:
        """The (row, column) offset between the two cells of a pair, for each direction."""
        unit_offsets = [DIRECTION_OFFSETS[str(direction)] for direction in self.directions]
        return [
            (row_offset * self.distance, col_offset * self.distance)
            for row_offset, col_offset in unit_offsets
        ]


@dataclass(frozen=True, kw_only=True)
class MeasureSettings(PairSettings):
    """The parameters of the GLCM and run-length measures, in windows or polygons."""

    image: Source = declare_image("Image", "Any raster. Each band is processed separately.")
    bands: Sequence[int] | None = declare_parameter(
        "band", "Bands", "If empty, all bands are used.", is_multiple=True
    )
    measures: Sequence[str] = declare_choice(
        "Measures",
        "Range and skewness use the original values, not the grey levels. The last eleven are "
        "run-length measures, which ignore the pair distance.",
        DEFAULT_MEASURES,
        MEASURES,
    )
    combine: str = declare_choice(
        "How to combine directions",
        "average: the mean of the directions' measures. pooled: one measure of their summed "
        "counts. separate: a result for each direction.",
        "average",
        COMBINATIONS,
    )
    convention: str = declare_convention()

    def validate(self) -> None:
        """Also raise `InputError` for a measure that CONVENTION=envi does not define."""
        super().validate()
        undefined_measures = [measure for measure in self.measures if measure not in ENVI_MEASURES]
        require(
            self.convention != "envi" or not undefined_measures,
            f"CONVENTION=envi does not define {', '.join(undefined_measures)}. "
            "Remove these from MEASURES, or set CONVENTION=symmetric.",
        )


@dataclass(frozen=True, kw_only=True)
class GlcmSettings(MeasureSettings, WindowSettings):
    """The parameters of `glcm_textures`, and of the texture features of a model."""

    shape: str = declare_shape()

    def validate(self) -> None:
        """Also raise `InputError` unless DISTANCE is less than the smallest window size."""
        super().validate()
        require_integer("DISTANCE", self.distance, 1, min(self.window_sizes) - 1)
