"""The report of totals."""

from __future__ import annotations

import numpy as np

from ...modeling.dataset.field_units import format_field_label
from ...modeling.reporting.area_summary import ESTIMATOR_DESCRIPTIONS, summarize_area
from ...modeling.reporting.sections import MAX_PLOTTED_FIELDS
from ...report.figures import plot_intervals
from ...report.page import Report, Section
from ...text_format import format_level, format_list
from ...vector.table import Table
from .workflow import Totals

MAX_PLOTTED_ZONES = 25
MAX_PICTURE_COUNT = 6


def build_totals_report(totals: Totals) -> Report:
    """Build the HTML report of each zone's means and totals, with confidence intervals."""
    target = totals.fields.target
    means = totals.means
    mapped_ha = totals.areas.mapped_ha[:, 0]
    sample_name = "training samples" if target.codes else "plots"
    summary = summarize_area(target, mapped_ha[-1], means, MAX_PLOTTED_FIELDS, sample_name)
    if (cutoff := totals.fields.model.cutoff) is not None:
        summary.append(
            f"A field that ends in '_above' is the part of the area with a value above {cutoff:g}. "
            "It is estimated from each cell's probability of such a value."
        )
    mapped_zones = np.flatnonzero(mapped_ha[:-1])
    pictures = []
    if len(mapped_zones):
        assisted_count = int(means.assisted[:-1].any(axis=1).sum())
        summary.append(
            f"Zones with enough plots for a model-assisted estimate: {assisted_count:,} of "
            f"{len(mapped_zones):,}."
        )
        plotted_zones = np.append(mapped_zones[:MAX_PLOTTED_ZONES], len(mapped_ha) - 1)
        names = [totals.zones.names[index] for index in plotted_zones]
        labels = list(map(format_field_label, target.names, target.output_units))
        pictures = [
            plot_intervals(
                label,
                names,
                [values[plotted_zones, index] for values in (means.mean, means.lower, means.upper)],
                f"mean, with {format_level(means.level)} confidence interval",
            )
            for index, label in enumerate(labels[:MAX_PICTURE_COUNT])
        ]
    messages = totals.list_messages()
    summary += [text for _, text in messages if not text.startswith(tuple(summary))]
    table = totals.table
    sections = [
        Section(
            "Means and totals",
            *pictures,
            "'area_ha' is the mapped part of 'zone_ha', and the means are of that part. Without a "
            "study area, the zone 'all' is the mapped cells. Totals are in 'total_unit', and "
            "'outside' is the percent outside the area of applicability. Intervals cannot be added "
            "up. Zones that are corrected by their own plots need not sum to the whole area.",
            Table({name: values for name, values in table.columns.items() if name != "note"}),
            *_list_notes(table),
        ),
        Section("How they were estimated", *ESTIMATOR_DESCRIPTIONS),
    ]
    has_warning = any(is_warning for is_warning, _ in messages)
    return Report("Means and totals", summary, sections, (), has_warning)


def _list_notes(table: Table) -> list[str]:
    """Return a line for each distinct `note` in `table`, with the zones and fields that have it."""
    labels_by_note: dict[str, list[str]] = {}
    for zone, field, note in zip(table["zone"], table["field"], table["note"], strict=True):
        if note:
            labels_by_note.setdefault(note, []).append(f"{zone} ({field})")
    return [f"{format_list(labels)}: {note}" for note, labels in labels_by_note.items()]
