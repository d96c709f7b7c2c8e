"""The parameters of `map_communities`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...errors import require
from ...modeling.training.settings import FitSettings, declare_group_field, declare_plots
from ...parameters import declare_choice, declare_column, declare_integer, declare_parameter

if TYPE_CHECKING:
    from ...vector.features import Features
    from ...vector.input_table import InputTable

MAX_TYPE_COUNT = 18
MAX_AUTOMATIC_TYPE_COUNT = 8


@dataclass(frozen=True, kw_only=True)
class CommunitySettings(FitSettings):
    plots: Features = declare_plots(required=True)
    species: InputTable | None = declare_parameter(
        "table",
        "Species table",
        "Cover, counts or presence (0 and 1), with a row for each plot, for each species, or for "
        "each species in a plot. A blank is an absence.",
    )
    id_field: str | None = declare_parameter(
        "field",
        "Field with the plot id",
        "Joins the plots to the species table. If empty, the one field that both have.",
        parent="plots",
    )
    fields: Sequence[str] | None = declare_parameter(
        "field",
        "Or: species fields of the plots",
        "A field for each species, in place of a species table.",
        is_multiple=True,
        parent="plots",
    )
    groups: InputTable | None = declare_parameter(
        "table",
        "Functional groups",
        "A table with a column of species and a column of their groups, such as shrub or moss. "
        "The groups are then mapped in place of the species.",
    )
    type_count: int | None = declare_integer(
        "Number of vegetation types",
        f"If empty, the number from 2 to {MAX_AUTOMATIC_TYPE_COUNT} that separates the plots best, "
        "by mean silhouette width.",
        None,
        2,
        MAX_TYPE_COUNT,
    )
    unmatched: str = declare_choice(
        "Plots without a match",
        "error: stop, and list the ids that only the plots or only the species table have. skip: "
        "leave them out. empty: a plot that the species table lacks has no plants.",
        "error",
        ("error", "skip", "empty"),
    )
    table_id_field: str | None = declare_parameter(
        "field",
        "Table column with the plot id",
        "If empty, the column that is named like the plots' id field, or else the first.",
        parent="species",
    )
    species_field: str | None = declare_parameter(
        "field",
        "Table column with the species",
        "For a table with a row for each species in a plot. If empty, it is detected.",
        parent="species",
    )
    value_field: str | None = declare_parameter(
        "field",
        "Table column with the abundance",
        "For a table with a row for each species in a plot. If empty, it is detected.",
        parent="species",
    )
    ignore_fields: Sequence[str] | None = declare_parameter(
        "field",
        "Table columns to ignore",
        "Columns of the species table that are not species, such as a date or a total.",
        is_multiple=True,
        parent="species",
    )
    group_name_field: str | None = declare_parameter(
        "field",
        "Column with the functional group",
        "Needed if the table of functional groups has more than two columns.",
        parent="groups",
    )
    units: str | None = declare_parameter(
        "text",
        "Unit of abundance",
        "percent, fraction, or text such as stems/ha. Only the first two set an upper bound.",
    )
    group_field: str | None = declare_group_field("plots")
    plot_groups: Sequence[object] | None = declare_column(
        "Groups of the plots", "plots", "group_field"
    )
    weight_field: str | None = declare_parameter(
        "field",
        "Field with sampling weights",
        "The hectares that each plot represents, in the plots, the test plots or both. A layer "
        "from 'Plan field plots' needs none.",
        parent="plots",
    )
    weights: Sequence[float] | None = declare_column(
        "Weights of the plots", "plots", "weight_field"
    )

    def validate(self) -> None:
        """Raise `InputError` unless exactly one of SPECIES and FIELDS is set."""
        super().validate()
        require(
            (self.species is None) != (self.fields is None),
            "Give either a species table as SPECIES, or the species fields of PLOTS as FIELDS.",
        )
