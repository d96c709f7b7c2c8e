"""Convert the values of a species table to a matrix of abundances."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ...errors import InputError, require
from ...feedback import log_info_once, log_warning_once
from ...modeling.dataset.limits import MAX_VALUES
from ...modeling.dataset.samples import MAX_FIELD_VALUE
from ...text_format import format_list
from ...vector.features import Features
from ...vector.numbers import parse_column
from ...vector.sentinel_values import find_sentinel_values

MAX_LIST_LENGTH = 200  # characters in an error message, for a list and for one of its items
MAX_ITEM_LENGTH = 40
_COVER_CODE = re.compile(r"[r+]|2[mab]", re.IGNORECASE)


class SpeciesMatrix(NamedTuple):
    """The abundance of each species in each plot. A plot that was not surveyed is a row of NaN."""

    plot_ids: Sequence[str]
    species: Sequence[str]
    abundances: np.ndarray  # (plot, species)

    @property
    def is_presence(self) -> bool:
        """Whether every abundance is 0 or 1."""
        return bool(np.isin(np.nan_to_num(self.abundances), (0, 1)).all())


def format_items(items: Collection[object]) -> str:
    """Format `items` for an error message, with their number if the list is truncated."""
    lengths = [min(len(str(item)), MAX_ITEM_LENGTH) + len(", ") for item in items]
    listed_count = int(np.sum(np.cumsum(lengths) <= MAX_LIST_LENGTH))
    text = format_list(items, listed_count, MAX_ITEM_LENGTH)
    return f"{text} ({len(items):,} in all)" if len(items) > listed_count else text


def require_matrix_size(plot_count: int, species_count: int) -> None:
    require(
        plot_count * species_count <= MAX_VALUES,
        f"{plot_count:,} plots by {species_count:,} species exceed the limit of {MAX_VALUES:,} "
        "values. Use fewer plots, or leave out the rarest species.",
    )


def parse_abundances(
    values: Sequence[object], plot_ids: np.ndarray, species: np.ndarray, table: Features
) -> np.ndarray:
    """Return `values` of `table` as floats, with NaN for blanks. All share one decimal separator.

    `plot_ids` and `species` locate each value in the errors, which are raised for text, ambiguous
    numbers, negative numbers and nodata codes.
    """
    indices_by_value: dict[object, int] = {}
    indices = np.array(
        [
            indices_by_value.setdefault(_make_hashable(value), len(indices_by_value))
            for value in values
        ],
        np.int64,
    )
    distinct_values = list(indices_by_value)
    candidates = parse_column(distinct_values, table.default_decimal_mark)

    def reject_values(is_invalid: np.ndarray, description: str, remedy: str) -> None:
        """Raise `InputError` if the mask `is_invalid` selects any of `distinct_values`."""
        invalid_indices = np.flatnonzero(is_invalid[indices])
        if len(invalid_indices):
            texts = [f"'{distinct_values[index]}'" for index in np.flatnonzero(is_invalid)]
            locations = (f"{species[index]} in plot {plot_ids[index]}" for index in invalid_indices)
            raise InputError(
                f"{table.label} has {description} among its abundances: {format_items(texts)}. See "
                f"{format_list(locations, 3, 50)}. {remedy}"
            )

    candidate_counts = np.array(list(map(len, candidates)), np.int64)
    has_cover_codes = any(_COVER_CODE.fullmatch(str(value).strip()) for value in distinct_values)
    reject_values(
        candidate_counts == 0,
        "text",
        "Convert Braun-Blanquet codes, also 1 to 5, to percent cover: their midpoints differ "
        "between authors."
        if has_cover_codes
        else "Write numbers, or leave out a column that is not a species (IGNORE_FIELDS).",
    )
    reject_values(
        candidate_counts > 1,
        "separators that may be either decimal or thousands",
        "Write them without a thousands separator, and not with three decimals.",
    )
    numbers = np.array([min(readings.values()) for readings in candidates], float)
    reject_values(
        (numbers < 0) | (numbers > MAX_FIELD_VALUE) | find_sentinel_values(numbers),
        "negative numbers or nodata codes",
        "Replace each by an abundance, with 0 for an absence.",
    )
    return numbers[indices]


def _make_hashable(value: object) -> object:
    """Return None for NaN, text for any other non-number, and a number unchanged."""
    if isinstance(value, int | float | np.number | np.bool_):
        return None if value != value else value
    return None if value is None else str(value)


def parse_wide_table(
    columns: Sequence[Sequence[object]],
    plot_ids: Sequence[str],
    species: Sequence[str],
    table: Features,
) -> SpeciesMatrix:
    """Parse `columns` (species, plot) of `table`, in which a blank is an absence.

    The exception is a plot with only blanks in a table that writes most absences as 0: it was not
    surveyed.
    """
    require_matrix_size(len(plot_ids), len(species))
    numbers = parse_abundances(
        [value for column in columns for value in column],
        np.tile(np.array(plot_ids, object), len(species)),
        np.repeat(np.array(species, object), len(plot_ids)),
        table,
    )
    abundances = numbers.reshape(len(species), len(plot_ids)).T
    is_blank_plot = np.isnan(abundances).all(axis=1)
    blank_count = int(np.isnan(abundances[~is_blank_plot]).sum())
    zero_count = int((abundances == 0).sum())
    if blank_count:
        log_message = log_warning_once if zero_count else log_info_once
        log_message(f"The {blank_count:,} blank values of {table.label} count as absences.")
    abundances = np.nan_to_num(abundances)
    _reject_summaries(abundances, species, table.label)
    if is_blank_plot.any():
        blank_ids = format_items(np.array(plot_ids, object)[is_blank_plot])
        if zero_count > blank_count:
            abundances[is_blank_plot] = np.nan
            meaning = "not surveyed, because other plots have 0 for an absence"
        else:
            meaning = "without plants. Remove any that was not surveyed"
        log_warning_once(
            f"In {table.label}, plots {blank_ids} have only blanks. They count as {meaning}."
        )
    return SpeciesMatrix(plot_ids, species, abundances)


def _reject_summaries(abundances: np.ndarray, species: Sequence[str], label: str) -> None:
    """Reject a column of `abundances` (plot, species) that is the sum or count of the others."""
    is_present = abundances > 0
    is_sum = np.isclose(2 * abundances, abundances.sum(axis=1, keepdims=True), rtol=1e-3)
    is_count = abundances == is_present.sum(axis=1, keepdims=True) - is_present
    is_summary = is_sum.all(axis=0) | is_count.all(axis=0)
    # `is_summary` marks the columns that equal the sum or the count of the other species in every
    # plot. Reject one only if more than two species occur and it has more than two distinct values,
    # because otherwise a real species can match by chance.
    names = [
        species[column]
        for column in np.flatnonzero(is_summary).tolist()
        if min(int(is_present.any(axis=0).sum()), len(np.unique(abundances[:, column]))) > 2
    ]
    require(
        not names,
        f"In {label}, {format_items(names)} is the sum or the number of the other species. Leave "
        "it out of FIELDS, list it in IGNORE_FIELDS, or remove it.",
    )
