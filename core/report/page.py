"""A self-contained HTML report: a summary, then sections of text, figures and tables."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader

from ... import __version__
from ..text_format import format_number
from ..vector.table import Table

MAX_TABLE_ROWS = 300


class Picture(NamedTuple):
    description: str
    png: str  # the PNG image, encoded as base64
    width: int


class Section:
    def __init__(self, heading: str, *items: str | Picture | Table) -> None:
        self.heading = heading
        self.items = items


class Report(NamedTuple):
    title: str
    summary: Sequence[str]
    sections: Sequence[Section]
    citations: Sequence[str]
    is_warning: bool = False  # whether the summary is styled as a warning
    method: str = ""  # a description of the method, for the methods section of a paper


class RunRecord(NamedTuple):
    """The algorithm, parameter values and warnings of the run that produced a report."""

    tool: str
    settings: Mapping[str, str]  # the value of each parameter, keyed by its name
    labels: Mapping[str, str]  # the dialog label of each parameter, by its name
    warnings: Sequence[str] = ()

    def substitute_labels(self, text: str) -> str:
        """Replace parameter names in `text` by their dialog labels.

        A name that also occurs in a parameter value may be a user's field or layer, and is kept.
        """
        user_words = set(re.findall(r"\w+", " ".join(self.settings.values())))

        def format_label(match: re.Match[str]) -> str:
            """Replace a matched parameter name with its label in the dialog."""
            name, equals_sign = match.groups()
            if name not in self.labels or name in user_words:
                return match[0]
            label = f"\u201c{self.labels[name]}\u201d"
            return f"{label} = " if equals_sign else label

        return re.sub(r"\b([A-Z_]{4,})\b(=?)", format_label, text)

    def format_methods(self, report: Report) -> str:
        """Return the paragraph of the report's Methods section."""
        settings = "; ".join(
            f"\u201c{self.labels[name]}\u201d {value}"
            for name, value in self.settings.items()
            if name in self.labels
        )
        sentences = [
            f"Made with \u201c{self.tool}\u201d of Landgrain {__version__}.",
            report.method,
            f"It ran with {settings}. All other settings were at their defaults.",
        ]
        return " ".join(filter(None, sentences))


def render_report(report: Report, run: RunRecord) -> str:
    """Return `report` as a self-contained HTML page, with the warnings and settings of `run`."""
    environment = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    environment.filters |= {"number": format_number, "substitute_labels": run.substitute_labels}
    sections = [
        *report.sections,
        Section("Warnings", *run.warnings),
        Section("Methods", run.format_methods(report), *report.citations),
    ]
    return environment.get_template("page.html").render(
        report=report,
        sections=[section for section in sections if section.items],
        max_rows=MAX_TABLE_ROWS,
        has_figures=any(
            isinstance(item, Picture) for section in sections for item in section.items
        ),
    )
