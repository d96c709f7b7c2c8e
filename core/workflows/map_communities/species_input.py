"""Join the species of SPECIES or FIELDS to the plots, and sum them by the groups of GROUPS."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...errors import require
from ...feedback import log_warning_once
from ...vector.features import Features
from ...vector.input_table import InputTable
from ...vector.labels import fold_label
from .abundances import SpeciesMatrix, format_items, parse_wide_table
from .settings import CommunitySettings
from .table_layouts import (
    PLOT_ID_NAME,
    drop_ignored_columns,
    read_species_table,
    read_wide_table,
    require_distinct_labels,
)


def read_species(settings: CommunitySettings) -> SpeciesMatrix:
    """Return a row of abundances for each feature of PLOTS, followed by those of TEST_PLOTS."""
    layers = [settings.plots, *filter(None, [settings.test_plots])]
    table = settings.species
    if table is None:
        return _read_fields(layers, list(settings.fields or ()))
    id_field = settings.id_field or _find_shared_field(settings.plots, table)
    if id_field is None:
        return _read_by_position(table, settings)
    plot_ids = [plot_id for layer in layers for plot_id in _read_plot_ids(layer, id_field)]
    require_distinct_labels(
        plot_ids,
        f"In {' and '.join(layer.label for layer in layers)}, several plots have the same "
        f"{id_field}",
        "Give each plot its own id.",
    )
    matrix = read_species_table(table, settings, id_field, plot_ids)
    return _join_to_plots(matrix, plot_ids, settings.unmatched)


def _read_fields(layers: Sequence[Features], fields: Sequence[str]) -> SpeciesMatrix:
    """Read the species from `fields` of each plot layer."""
    require(fields, "FIELDS is empty. Choose a field for each species.")
    species = list(map(str, fields))
    require_distinct_labels(species, "FIELDS lists these species more than once", "List each once.")
    id_fields = [name for name in species if PLOT_ID_NAME.fullmatch(fold_label(name))]
    require(
        not id_fields,
        f"FIELDS has {format_items(id_fields)}, which seems to be a plot id. Choose only species.",
    )
    matrices = [
        parse_wide_table(
            [layer.get_column(field) for field in fields], list(map(str, layer.ids)), species, layer
        )
        for layer in layers
    ]
    plot_ids = [plot_id for matrix in matrices for plot_id in matrix.plot_ids]
    return SpeciesMatrix(plot_ids, species, np.vstack([matrix.abundances for matrix in matrices]))


def _find_shared_field(plots: Features, table: InputTable) -> str | None:
    """Return the one field of `plots` that `table` has too, or None if they share none."""
    table_keys = set(map(fold_label, table.columns)) - {"fid"}
    shared_fields = [name for name in plots.columns if fold_label(name) in table_keys]
    require(
        len(shared_fields) <= 1,
        f"{plots.label} and {table.label} share the fields {format_items(shared_fields)}. Set "
        "ID_FIELD to the one with the plot id.",
    )
    return shared_fields[0] if shared_fields else None


def _read_by_position(table: InputTable, settings: CommunitySettings) -> SpeciesMatrix:
    """Read a data frame whose rows are the plots, in their order."""
    plots = settings.plots
    require(
        table.is_in_memory and settings.test_plots is None,
        f"Set ID_FIELD to the field of {plots.label} that joins it to {table.label}. Its fields: "
        f"{format_items(plots.columns) or 'none'}.",
    )
    require(
        len(table.ids) == len(plots.ids),
        f"{table.label} has {len(table.ids):,} rows for {len(plots.ids):,} plots. Give a row for "
        "each plot, or set ID_FIELD.",
    )
    # Plots from an array have no `columns` and no meaningful ids, so their order is not checked.
    is_reordered = set(table.ids) == set(plots.ids) and list(table.ids) != list(plots.ids)
    require(
        not (is_reordered and plots.columns),
        f"{table.label} has the index of {plots.label} in another order. Sort both alike, or set "
        "ID_FIELD.",
    )
    table = drop_ignored_columns(table, settings)
    species = [name for name in table.columns if name not in table.index_names]
    return read_wide_table(table, species, list(map(str, plots.ids)), plots)


def _read_plot_ids(layer: Features, id_field: str) -> list[str]:
    plot_ids = layer.read_strings(id_field)
    blank_features = [
        feature for feature, text in zip(layer.ids, plot_ids, strict=True) if not text
    ]
    require(
        not blank_features,
        f"Field {id_field} of {layer.label} is empty in features {format_items(blank_features)}. "
        "Give each plot its id.",
    )
    return plot_ids


def _join_to_plots(matrix: SpeciesMatrix, plot_ids: Sequence[str], unmatched: str) -> SpeciesMatrix:
    """Reorder the rows of `matrix` to `plot_ids`. `unmatched` is the value of UNMATCHED."""
    require_distinct_labels(matrix.plot_ids, "SPECIES has these plots twice", "Keep one of each.")
    row_by_key = {fold_label(plot_id): row for row, plot_id in enumerate(matrix.plot_ids)}
    plot_keys = list(map(fold_label, plot_ids))
    rows = np.array([row_by_key.get(key, -1) for key in plot_keys], np.int64)
    unlisted_ids = np.array(plot_ids, object)[rows < 0].tolist()
    unknown_ids = np.delete(np.array(matrix.plot_ids, object), rows[rows >= 0]).tolist()
    problems = []
    if unlisted_ids:
        problems.append(f"SPECIES lacks the plots {format_items(unlisted_ids)}.")
    if unknown_ids:
        problems.append(f"No plot has these ids of SPECIES: {format_items(unknown_ids)}.")
    if problems:
        message = " ".join(problems)
        remedy = "Correct the ids, or set UNMATCHED=skip to leave them out."
        if not unknown_ids:
            remedy = "Set UNMATCHED=empty if they have no plants, or skip if they have no survey."
        require(
            (unmatched == "skip" and (rows >= 0).any())
            or (unmatched == "empty" and not unknown_ids),
            f"{message} {remedy}",
        )
        outcome = "are left out" if unmatched == "skip" else "count as plots without plants"
        log_warning_once(f"{message} They {outcome}.")
    abundances = matrix.abundances[rows]
    abundances[rows < 0] = np.nan if unmatched == "skip" else 0
    return SpeciesMatrix(plot_ids, matrix.species, abundances)


def sum_by_group(
    matrix: SpeciesMatrix, table: InputTable, group_field: str | None
) -> SpeciesMatrix:
    """Return a column for each group of `table`: the sum of its species, or the presence of any.

    `group_field` is the column with the group, which a table of two columns does not need.
    """
    species_keys = list(map(fold_label, matrix.species))
    keys_by_column = {
        name: list(map(fold_label, table.read_strings(name)))
        for name in table.columns
        if name != "fid"
    }
    species_column = max(
        keys_by_column, key=lambda name: len(set(keys_by_column[name]) & set(species_keys))
    )
    other_columns = [name for name in keys_by_column if name != species_column]
    require(
        group_field or len(other_columns) == 1,
        f"{table.label} has the columns {format_items(keys_by_column)}. Give a column of species "
        "and one of groups, or set GROUP_NAME_FIELD.",
    )
    groups_by_key: dict[str, set[str]] = defaultdict(set)
    labels = table.read_labels(group_field or other_columns[0])
    for key, label in zip(keys_by_column[species_column], labels, strict=True):
        groups_by_key[key] |= {label} - {""}
    group_counts = np.array([len(groups_by_key[key]) for key in species_keys], np.int64)
    species = np.array(matrix.species, object)
    is_ungrouped = (group_counts == 0) & (matrix.abundances > 0).any(axis=0)
    require(
        not is_ungrouped.any(),
        f"{table.label} has no group for {format_items(species[is_ungrouped])}. Check their "
        "spelling, or add them with a group such as 'other'.",
    )
    require(
        (group_counts <= 1).all(),
        f"{table.label} has more than one group for {format_items(species[group_counts > 1])}. "
        "Keep one for each species.",
    )
    species_groups = np.array([min(groups_by_key[key], default="") for key in species_keys], object)
    groups = sorted(set(species_groups) - {""})
    sums = np.column_stack(
        [matrix.abundances[:, species_groups == group].sum(axis=1) for group in groups]
    )
    return SpeciesMatrix(matrix.plot_ids, groups, sums.clip(max=1) if matrix.is_presence else sums)
