"""The parameters that all tools with cross-validated models share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...parameters import (
    ConfidenceSettings,
    PredictorSettings,
    SeededSettings,
    StackSettings,
    declare_choice,
    declare_column,
    declare_cutoff,
    declare_images,
    declare_integer,
    declare_parameter,
)
from ...texture.settings import MAX_WINDOW
from ..dataset.field_units import DeclaredUnits
from ..dataset.limits import MAX_PLOTS
from ..estimators import GENERAL_ESTIMATORS

if TYPE_CHECKING:
    from ...raster.source import Source
    from ...vector.features import Features

FOLD_KINDS = ("space", "random")


def declare_method(
    published_method: str, description: str, implied: Mapping[str, str] | None = None
) -> Any:
    """Declare METHOD, which offers the general estimators and `published_method`."""
    help_text = (
        "ensemble: Gaussian processes and randomised trees on the bands, their focal statistics "
        "and the coordinates. forest: a random forest of extremely randomised trees. kriging: "
        "universal kriging with a linear trend in the bands. "
        f"{published_method}: the published {description}."
    )
    options = (*GENERAL_ESTIMATORS, published_method)
    return declare_parameter(
        "learner", "Method", help_text, options[0], options=options, implied=implied
    )


def declare_plots(required: bool) -> Any:
    """Return the dataclass field for PLOTS, the vector layer of field plots."""
    return declare_parameter(
        "points",
        "Plots",
        "Points or polygons, in any CRS.",
        required=required,
        max_feature_count=MAX_PLOTS,
    )


def declare_fields(required: bool) -> Any:
    """Return the dataclass field for FIELDS, the numeric attributes of the plots to predict."""
    help_text = (
        "Numbers measured in the plots. A plot with an empty field is skipped for that field."
    )
    return declare_parameter(
        "field", "Fields to map", help_text, required=required, is_multiple=True, parent="plots"
    )


def declare_units() -> Any:
    """Return the dataclass field for UNITS, the units of measure of FIELDS."""
    help_text = (
        "One for all fields, or one for each, separated by commas: percent, fraction, or text such "
        "as t/ha or m. Only percent and fraction set an upper bound."
    )
    return declare_parameter("text", "Units of the fields", help_text)


def declare_show_plots() -> Any:
    """Return the dataclass field for SHOW_PLOTS, which draws plot locations in the report."""
    help_text = (
        "Draws the plots on the report's maps, which discloses their locations to its readers."
    )
    return declare_parameter("flag", "Show plot locations in the report", help_text, False)


def declare_context(default: int) -> Any:
    """Return the dataclass field for CONTEXT, the window width in cells of focal statistics."""
    help_text = (
        "Adds each band's mean and standard deviation in a window this many cells wide. The "
        "ensemble also uses windows three and nine times as wide. 0 turns this off."
    )
    return declare_integer(
        "Window for focal statistics", help_text, default, 0, MAX_WINDOW, odd=True
    )


def declare_group_field(parent_parameter: str) -> Any:
    """Return the dataclass field for GROUP_FIELD, whose equal values share a fold.

    `parent_parameter` names the vector layer parameter that has the attribute.
    """
    help_text = (
        "Plots with the same value, such as a site or transect, share a cross-validation fold."
    )
    return declare_parameter("field", "Field that groups plots", help_text, parent=parent_parameter)


@dataclass(frozen=True, kw_only=True)
class FitSettings(ConfidenceSettings, SeededSettings, PredictorSettings):
    image: Source = declare_images()
    context: int = declare_context(3)
    fill_gaps: bool = declare_parameter(
        "flag",
        "Map cells with missing bands",
        "Imputes the bands that are nodata in a cell, as under clouds, from its other bands. "
        "Scores and prediction intervals include the added uncertainty.",
        False,
    )
    folds_by: str = declare_choice(
        "Cross-validation folds",
        "space: spatial cross-validation, in which test plots lie as far from the training plots "
        "as the map's cells do. random: random folds, as in the published studies.",
        FOLD_KINDS[0],
        FOLD_KINDS,
    )
    test_plots: Features | None = declare_parameter(
        "points",
        "Independent test plots",
        "Plots with the same fields, which score the finished map and do not train it. If they are "
        "a probability sample, they also correct its means and totals.",
    )
    show_plots: bool = declare_show_plots()
    compare: bool = declare_parameter(
        "flag",
        "Compare",
        "Also scores the published method and the other kind of folds, as a report does.",
        False,
        in_qgis=False,
    )


@dataclass(frozen=True, kw_only=True)
class FoldSettings(SeededSettings, StackSettings):
    image: Source = declare_images()
    plots: Features = declare_plots(required=True)
    group_field: str | None = declare_group_field("plots")
    groups: Sequence[object] | None = declare_column("Groups of the plots", "plots", "group_field")


@dataclass(frozen=True, kw_only=True)
class PlotSettings(FitSettings, FoldSettings):
    fields: Sequence[str] = declare_fields(required=True)
    units: DeclaredUnits = declare_units()
    cutoff: float | None = declare_cutoff()
    keep_outliers: bool = declare_parameter(
        "flag",
        "Keep outliers",
        "A value far from what the other plots predict, such as one typed ten times too large, "
        "stops the run. Set this once you have checked that it is true.",
        False,
    )
    weight_field: str | None = declare_parameter(
        "field",
        "Field with sampling weights",
        "The hectares that each plot represents, used to estimate totals. The field may be in the "
        "plots, the test plots or both. A layer from 'Plan field plots' needs none.",
        parent="plots",
    )
    weights: Sequence[float] | None = declare_column(
        "Weights of the plots", "plots", "weight_field"
    )
