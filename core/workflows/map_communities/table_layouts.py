"""Detect the layout of SPECIES (wide, transposed or long), and read it as a `SpeciesMatrix`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from ...errors import require
from ...feedback import log_info_once
from ...vector.features import Features
from ...vector.input_table import InputTable
from ...vector.labels import fold_label
from ...vector.numbers import parse_number
from .abundances import (
    SpeciesMatrix,
    format_items,
    parse_abundances,
    parse_wide_table,
    require_matrix_size,
)
from .settings import CommunitySettings

# Patterns of the lower-case names of columns that are not species. Reading a plot id or attribute
# as a species would change every map.
PLOT_ID_NAME = re.compile(
    r"f?id|(plot|site|sample|releve|transect)(.?(id|n[or]))?|objectid|index|field_\d+|unnamed: \d+"
)
_PLOT_ATTRIBUTE_NAME = re.compile(
    r"[xyz]|lon|long|longitude|lat|latitude|easting|northing|elev|elevation|altitude|slope|aspect"
    r"|year|month|day|date|area|weight|sum|total(.?cover)?|(species.?)?richness|shannon|simpson"
    f"|{PLOT_ID_NAME.pattern}"
)
_SPECIES_COLUMN_NAME = re.compile(r"(species|taxon|taxa|scientific)(.?(name|code|id))?")
_VALUE_COLUMN_NAME = re.compile(r"(percent.?)?cover|abundance|count|presence|value")


def read_species_table(
    table: InputTable, settings: CommunitySettings, id_field: str, plot_ids: Sequence[str]
) -> SpeciesMatrix:
    """Read `table`, which has the ids of the plots' field `id_field` in a column or its header."""
    table = drop_ignored_columns(table, settings)
    plot_keys = set(map(fold_label, plot_ids))
    first_name, *other_names = table.columns
    named_column = _find_column(table, settings.table_id_field or id_field)
    if settings.table_id_field:
        table.get_column(settings.table_id_field)  # raises if the column does not exist
    id_column = named_column or first_name
    has_ids_in_column = _has_plot_ids(table.read_strings(id_column), plot_keys)
    has_ids_in_header = _has_plot_ids(other_names, plot_keys)
    if has_ids_in_header and not has_ids_in_column:
        log_info_once(f"{table.label} has a row for each species and a column for each plot.")
        species = table.read_strings(first_name)
        _check_species_names(species, table, settings.plots, "Remove those rows")
        rows = list(zip(*(table.columns[name] for name in other_names), strict=True))
        return parse_wide_table(rows, other_names, species, table)
    require(
        named_column or not has_ids_in_header,
        f"Both the header and the first column of {table.label} match the plot ids. If its rows "
        "are plots, set TABLE_ID_FIELD. If they are species, give them names.",
    )
    require(
        named_column or has_ids_in_column,
        f"{table.label} has no column {id_field}, and neither its header nor its first column has "
        f"the plot ids {format_items(plot_ids)}. Set TABLE_ID_FIELD to one of its columns: "
        f"{format_items(table.columns)}.",
    )
    log_info_once(f"{table.label} is joined by its column {id_column} to the plots' {id_field}.")
    row_ids = table.read_strings(id_column)
    blank_rows = [row for row, text in zip(table.ids, row_ids, strict=True) if not text]
    require(
        not blank_rows,
        f"Column {id_column} of {table.label} is empty in rows {format_items(blank_rows)}. Give "
        "each row its plot id.",
    )
    # R and pandas write their row numbers as a first column without a name.
    excluded_names = (id_column, "field_1", *table.index_names)
    names = [name for name in table.columns if name not in excluded_names]
    if species_column := _find_species_column(table, settings, id_column):
        value_column = _find_value_column(table, settings, set(names) - {species_column})
        return _read_long_table(table, row_ids, species_column, value_column)
    require_distinct_labels(
        row_ids,
        f"{table.label} has more than one row for plots",
        "Keep one survey of each plot. If each row is one species of a plot, set SPECIES_FIELD.",
    )
    return read_wide_table(table, names, row_ids, settings.plots)


def drop_ignored_columns(table: InputTable, settings: CommunitySettings) -> InputTable:
    """Return `table` without IGNORE_FIELDS, and without a GeoPackage's primary key `fid`."""
    ignored_keys = set()
    for name in settings.ignore_fields or ():
        table.get_column(name)  # raises if the column does not exist
        ignored_keys.add(fold_label(name))
    if "fid" not in (settings.id_field, settings.table_id_field):
        ignored_keys.add("fid")
    columns = {
        name: values
        for name, values in table.columns.items()
        if fold_label(name) not in ignored_keys
    }
    require(
        len(columns) > 1,
        f"{table.label} has fewer than two columns: {format_items(columns)}. Separate its columns "
        "by commas, semicolons or tabs, and check IGNORE_FIELDS.",
    )
    return replace(table, columns=columns)


def read_wide_table(
    table: InputTable, species: Sequence[str], row_ids: Sequence[str], plots: Features
) -> SpeciesMatrix:
    """Read the columns `species` of a table that has a row for each plot."""
    _check_species_names(species, table, plots, "List them in IGNORE_FIELDS")
    return parse_wide_table([table.columns[name] for name in species], row_ids, species, table)


def require_distinct_labels(labels: Sequence[str], problem: str, remedy: str) -> None:
    """Raise `InputError` with `problem`, the repeated labels and `remedy`, if any is repeated."""
    counts = Counter(map(fold_label, labels))
    repeated = dict.fromkeys(label for label in labels if counts[fold_label(label)] > 1)
    require(not repeated, f"{problem}: {format_items(repeated)}. {remedy}")


def holds_names(values: Iterable[object]) -> bool:
    """Return whether most non-blank `values` are names, as opposed to numbers or cover codes."""
    texts = [str(value) for value in values if not any(map(np.isnan, parse_number(value).values()))]
    is_name = [
        not parse_number(text) and bool(re.match(r"\W*[^\W\d].", text.strip())) for text in texts
    ]
    return 2 * sum(is_name) > len(is_name)


def _find_column(table: InputTable, name: str) -> str | None:
    """Return the name of the column `name` as `table` spells it, or None if it has none."""
    matches = (column for column in table.columns if fold_label(column) == fold_label(name))
    return name if name in table.columns else next(matches, None)


def _has_plot_ids(labels: Iterable[str], plot_keys: set[str]) -> bool:
    """Return whether most of the distinct `labels` are plot ids, or most plot ids are in them."""
    keys = set(map(fold_label, labels))
    return 2 * len(keys & plot_keys) > min(len(keys), len(plot_keys))


def _check_species_names(
    species: Sequence[str], table: InputTable, plots: Features, remedy: str
) -> None:
    """Reject blank or repeated names, and names of plot attributes such as `x` or `total`."""
    require(all(species), f"{table.label} has abundances without a species name. Name them.")
    require_distinct_labels(
        species, f"{table.label} lists these species more than once", "Merge or rename them."
    )
    plot_fields = set(map(fold_label, plots.columns))
    if 2 * len(plot_fields & set(map(fold_label, species))) > len(species):
        # Most species are also fields of the plots, so a shared name does not indicate an
        # attribute.
        plot_fields = set()
    attributes = [
        name
        for name in species
        if _PLOT_ATTRIBUTE_NAME.fullmatch(fold_label(name)) or fold_label(name) in plot_fields
    ]
    require(
        not attributes,
        f"In {table.label}, these seem to be attributes of the plots and not species: "
        f"{format_items(attributes)}. {remedy}, or rename any that is a species.",
    )


def _find_species_column(
    table: InputTable, settings: CommunitySettings, id_column: str
) -> str | None:
    """Return the column of species names if `table` is long, or else None."""
    if settings.species_field:
        table.get_column(settings.species_field)  # raises if the column does not exist
        return _find_column(table, settings.species_field)
    names = [name for name in table.columns if name != id_column]
    candidates = [name for name in names if _SPECIES_COLUMN_NAME.fullmatch(fold_label(name))]
    row_keys = list(map(fold_label, table.read_strings(id_column)))
    has_repeated_ids = len(set(row_keys)) < len(row_keys)
    if not candidates and ((has_repeated_ids and len(names) <= 2) or settings.value_field):
        candidates = [name for name in names if holds_names(table.columns[name])]
    is_long = len(candidates) == 1 and (has_repeated_ids or len(names) <= 2)
    require(
        is_long or not settings.value_field,
        f"VALUE_FIELD is set, but the column of species in {table.label} is not clear. Set "
        "SPECIES_FIELD.",
    )
    return candidates[0] if is_long else None


def _find_value_column(
    table: InputTable, settings: CommunitySettings, names: Collection[str]
) -> str | None:
    """Return the column of abundances among `names`, or None for a list of presences."""
    if settings.value_field or not names:
        return settings.value_field
    candidates = [
        name
        for name in names
        if not _PLOT_ATTRIBUTE_NAME.fullmatch(fold_label(name))
        and (len(names) == 1 or not holds_names(table.columns[name]))
    ]
    if len(candidates) > 1:
        candidates = [name for name in names if _VALUE_COLUMN_NAME.fullmatch(fold_label(name))]
    require(
        len(candidates) == 1,
        f"It is not clear which column of {table.label} has the abundance: "
        f"{format_items(sorted(names))}. Set VALUE_FIELD, or list them all in IGNORE_FIELDS to "
        "map presence.",
    )
    return candidates[0]


def _read_long_table(
    table: InputTable, row_ids: Sequence[str], species_column: str, value_column: str | None
) -> SpeciesMatrix:
    """Read a table with a row for each species in a plot. A row without a species is no plant."""
    log_info_once(
        f"{table.label} has a row for each species ({species_column}) in a plot, with "
        f"{f'its abundance in {value_column}' if value_column else 'presence only'}."
    )
    ids = np.array(row_ids, object)
    labels = np.array(table.read_labels(species_column), object)
    has_species = labels != ""
    values = has_species.astype(float)
    if value_column:
        values = parse_abundances(table.get_column(value_column), ids, labels, table)
    unnamed_ids = dict.fromkeys(ids[~has_species & (values > 0)])
    require(
        not unnamed_ids,
        f"{table.label} has abundances without a species name, in plots "
        f"{format_items(unnamed_ids)}. Name them, or remove those rows.",
    )
    _, first_rows, plot_indices = np.unique(
        list(map(fold_label, row_ids)), return_index=True, return_inverse=True
    )
    species, species_indices = np.unique(labels[has_species], return_inverse=True)
    require_matrix_size(len(first_rows), len(species))
    plot_indices, values = plot_indices[has_species], values[has_species]
    records = ids[has_species] + ": " + labels[has_species]
    keys = plot_indices * len(species) + species_indices
    is_repeated = np.bincount(keys)[keys] > 1
    require(
        not is_repeated.any(),
        f"{table.label} lists a species more than once in a plot: "
        f"{format_items(dict.fromkeys(records[is_repeated]))}. Merge layers or stems into one row, "
        "and keep one survey of each plot.",
    )
    abundances = np.zeros((len(first_rows), len(species)))
    # Blank abundances count as 0 only if the table lists every species in every plot, as it does
    # after conversion from a wide table with blanks.
    require(
        len(values) == abundances.size or not np.isnan(values).any(),
        f"{table.label} lists species without an abundance: "
        f"{format_items(records[np.isnan(values)])}. Give each a value, or remove its row.",
    )
    abundances[plot_indices, species_indices] = np.nan_to_num(values)
    return SpeciesMatrix(ids[first_rows].tolist(), species.tolist(), abundances)
