"""Diagnostics that QGIS's delimited-text provider lacks: load errors, and rows that it drops."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from qgis.core import QgsVectorLayer
from qgis.PyQt.QtCore import QUrl, QUrlQuery

from ...core.errors import require
from ...core.feedback import log_warning_once
from ...core.text_format import format_list

if TYPE_CHECKING:
    from ...core.vector.features import Features

FeaturesType = TypeVar("FeaturesType", bound="Features")
PROVIDER_KEY = "delimitedtext"
GEOMETRY_OPTIONS = ("xField", "yField", "zField", "mField", "wktField")


def explain_load_error(error_message: str, arguments: Iterable[object]) -> str:
    """Add the cause to `error_message` if it concerns a text table among `arguments`.

    QGIS reports "not found" for every delimited-text URI that fails to load, whatever the cause.
    """
    for argument in arguments:
        if not isinstance(argument, str):
            continue
        if argument.startswith(f"{PROVIDER_KEY}://") and argument in error_message:
            cause = DelimitedTextUri(argument.partition("://")[2]).diagnose_load_error()
            return f"QGIS cannot load {argument}. {cause}"
        if argument.lower().endswith(".txt") and f"{argument} not found" in error_message:
            return (
                f"{error_message}. QGIS opens a text table by its path only if that ends in .csv "
                "or .tsv."
            )
    return error_message


class DelimitedTextUri:
    """The data source URI of a delimited-text layer: a file URL with parsing options."""

    def __init__(self, uri: str) -> None:
        self.url = QUrl.fromEncoded(uri.encode())
        self.options = QUrlQuery(self.url).queryItems(QUrl.ComponentFormattingOption.FullyDecoded)
        self.geometry_columns = [value for key, value in self.options if key in GEOMETRY_OPTIONS]

    def _open_untyped_layer(self) -> QgsVectorLayer:
        """Open the file without geometry, type detection or filter. Feature ids are unchanged."""
        query = QUrlQuery(self.url)
        for key in (
            *GEOMETRY_OPTIONS,
            "geomType",
            "detectTypes",
            "field",
            "subset",
            "spatialIndex",
        ):
            query.removeAllQueryItems(key)
        query.addQueryItem("geomType", "none")
        query.addQueryItem("detectTypes", "no")
        url = QUrl(self.url)
        url.setQuery(query)
        return QgsVectorLayer(bytes(url.toEncoded()).decode(), "", PROVIDER_KEY)

    def diagnose_load_error(self) -> str:
        """Return the cause and the remedy for a layer that QGIS reports as invalid."""
        path = Path(self.url.toLocalFile())
        if not path.is_file():
            return f"Its file {path} is missing. Repair the layer's source."
        column_names = self._open_untyped_layer().fields().names()
        missing_columns = [name for name in self.geometry_columns if name not in column_names]
        if missing_columns:
            cause = f"has no column {' or '.join(missing_columns)}"
        else:
            cause = "has no rows that QGIS reads"
        column_list = format_list(column_names, max_count=6, max_length=40) or "none"
        return (
            f"{path.name} {cause}; its columns are read as: {column_list}. "
            "Load it again with the right delimiter and geometry fields."
        )

    def reconcile_features(
        self, features: FeaturesType, layer_feature_count: int | None
    ) -> FeaturesType:
        """Compare `features` with the file's text: report dropped rows, restore ambiguous numbers.

        `layer_feature_count` is the number of features that QGIS loaded, or None if the layer has
        a filter.
        """
        from ...core.vector.numbers import find_decimal_mark, parse_number

        untyped_layer = self._open_untyped_layer()
        if layer_feature_count is not None and layer_feature_count < untyped_layer.featureCount():
            self._report_dropped_rows(features, untyped_layer, layer_feature_count)
        rows_by_id = {
            row.id(): [value or None for value in row.attributes()]
            for row in untyped_layer.getFeatures()
        }
        text_columns = {
            name: [rows_by_id[feature_id][index] for feature_id in features.ids]
            for index, name in enumerate(untyped_layer.fields().names())
        }
        # QGIS parses "1.250" as 1.25, although the point may be a thousands separator. Such a
        # column is passed on as text, unless the user has set the field's type.
        typed_names = {value.rpartition(":")[0] for key, value in self.options if key == "field"}
        ambiguous_columns = {
            name: texts
            for name, texts in text_columns.items()
            if name not in typed_names
            and any(isinstance(value, float) for value in features.columns.get(name, ()))
            and any(len(parse_number(text)) > 1 for text in texts)
        }
        options = dict(self.options)
        default_separator = "." if options.get("delimiter", ",") == "," else ""
        return replace(
            features,
            columns={**features.columns, **ambiguous_columns},
            line_numbers={feature_id: feature_id for feature_id in features.ids},
            default_decimal_mark=find_decimal_mark(
                text_columns.values(), options.get("decimalPoint", default_separator)
            ),
        )

    def _report_dropped_rows(
        self, features: Features, untyped_layer: QgsVectorLayer, layer_feature_count: int
    ) -> None:
        """Warn about rows whose coordinates QGIS cannot parse; raise InputError if none loaded."""
        coordinate_columns = " and ".join(self.geometry_columns)
        require(
            layer_feature_count,
            f"QGIS reads no coordinates in {coordinate_columns} of {features.label}. Check them, "
            "and the layer's decimal separator.",
        )
        if layer_feature_count == len(features.ids):
            dropped_lines = {row.id() for row in untyped_layer.getFeatures()} - set(features.ids)
            log_warning_once(
                f"Left out of {features.label}, as QGIS cannot read {coordinate_columns}: line "
                f"{format_list(sorted(dropped_lines))}."
            )
