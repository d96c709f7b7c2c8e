"""Parse the destination of a table output: a file, a table in a database, or a memory layer."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from qgis.core import (
    Qgis,
    QgsDataSourceUri,
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingParameters,
    QgsProcessingUtils,
    QgsVectorFileWriter,
)

from ...core.errors import require
from .parameters import Parameter

DATABASE_SUFFIXES = (".gpkg", ".sqlite")  # formats that can replace a table in a transaction
# QGIS offers more formats, but for those it changes the file name or cannot store the columns.
SUPPORTED_SUFFIXES = (
    *DATABASE_SUFFIXES,
    *(".csv", ".xlsx", ".ods", ".gpx", ".shp", ".tab", ".gdb", ".fgb", ".gml", ".kml", ".sql"),
    *(".geojson", ".geojsonl", ".geojsons", ".parquet", ".arrow", ".feather"),
)
# SQLite's limit of 2,000 columns includes the primary key and the geometry.
MAX_COLUMN_COUNTS = {".gpkg": 1998, ".sqlite": 1998, ".shp": 2046, ".xlsx": 2000}
MAX_SHAPEFILE_RENAMES = 99  # GDAL renames colliding columns to 8 characters and a number


class SinkOutput(NamedTuple):
    """The destination of a table output."""

    parameter: Parameter
    arguments: dict[str, Any]  # the raw values of all parameters of the run
    path: str = ""  # empty if the destination is not a file
    table: str = ""  # set if the destination is a table in a database file or on a server
    server_database: str = ""

    @property
    def uri(self) -> str:
        """The OGR data source URI: `path`, followed by "|layername=" and `table` if that is set."""
        return f"{self.path}|layername={self.table}" if self.table else self.path

    def check_columns(self, names: Sequence[str]) -> None:
        """Raise an InputError if the output's format cannot hold these columns."""
        key = self.parameter.name()
        suffix = Path(self.path).suffix.lower()
        if suffix in DATABASE_SUFFIXES:
            names = [name for name in names if name.lower() != "fid"]  # fid is the primary key
        max_count = MAX_COLUMN_COUNTS.get(suffix, len(names))
        require(
            len(names) <= max_count,
            f"{key} would have {len(names):,} columns, and a {suffix} file holds at most "
            f"{max_count:,}. Write it as .fgb or .csv, or choose fewer columns.",
        )
        if suffix == ".shp":
            rename_counts = Counter(name[:8].lower() for name in names)
            rename_counts.subtract(name[:8] for name in {name[:10].lower() for name in names})
            require(
                max(rename_counts.values(), default=0) <= MAX_SHAPEFILE_RENAMES,
                f"Too many columns of {key} have the same name in the 10 characters that a "
                "shapefile keeps. Write it as .gpkg or .fgb.",
            )

    def load_on_completion(self, context: QgsProcessingContext) -> None:
        """Register the output for loading into the project, if the user asked for that."""
        raw_value = self.arguments.get(self.parameter.name())
        if (
            isinstance(raw_value, QgsProcessingOutputLayerDefinition)
            and raw_value.destinationProject
        ):
            details = QgsProcessingContext.LayerDetails(
                raw_value.destinationName or self.parameter.description(),
                raw_value.destinationProject,
                self.parameter.name(),
                QgsProcessingUtils.LayerHint.Vector,
            )
            context.addLayerToLoadOnCompletion(self.uri, details)


def parse_sink_output(
    parameter: Parameter, raw_value: Any, arguments: dict[str, Any], context: QgsProcessingContext
) -> SinkOutput | None:
    """Parse and validate `raw_value` of a sink parameter. Return None if it is empty."""
    name = parameter.name()
    is_definition = isinstance(raw_value, QgsProcessingOutputLayerDefinition)
    destination = (
        raw_value.sink.value(context.expressionContext())[0] if is_definition else raw_value
    )
    if not destination:
        return None
    # Match a provider prefix such as "memory:" or "ogr:", but not a drive letter such as "C:".
    provider_match = re.match(r"(\w{2,}):(.*)", destination)
    uri = QgsDataSourceUri(provider_match[2] if provider_match else "")
    if destination == QgsProcessing.TEMPORARY_OUTPUT or (
        provider_match and provider_match[1] != "ogr"
    ):
        return SinkOutput(parameter, arguments, "", uri.table(), uri.database())
    require(
        not (is_definition and raw_value.useRemapping()),
        f"{name} cannot be appended. Give it its own table.",
    )
    if provider_match:
        path = uri.database()
        table = uri.table()
        require(table, f"{name} names no table. Give a plain file name, or add table=.")
    else:
        path, _, table = destination.partition("|layername=")
        path = QgsProcessingParameters.parameterAsOutputLayer(parameter, {name: path}, context)
    suffix = Path(path).suffix.lower()
    has_no_geometry = parameter.dataType() == Qgis.ProcessingSourceType.Vector
    supports_gpx = (
        name == "OUTPUT" and parameter.dataType() == Qgis.ProcessingSourceType.VectorPoint
    )
    require(
        suffix in SUPPORTED_SUFFIXES
        and (supports_gpx or suffix != ".gpx")
        and QgsVectorFileWriter.driverForExtension(suffix)
        and Path(path).suffix != ".SHP"
        and not (has_no_geometry and suffix == ".shp"),
        f"{name} cannot be written as {Path(path).name}. End its name in .gpkg or .csv.",
    )
    require(
        not table or suffix in DATABASE_SUFFIXES,
        f"{name} names a table in {Path(path).name}. Use a GeoPackage, or give a plain file name.",
    )
    return SinkOutput(parameter, arguments, path, table)


def assign_table_names(sinks: dict[str, SinkOutput]) -> dict[str, SinkOutput]:
    """Return `sinks`, with a distinct table name for each that shares its database file."""
    paths = {name: Path(sink.path).resolve() for name, sink in sinks.items() if sink.path}
    named_sinks = dict(sinks)
    used_tables = set()
    for name, path in paths.items():
        if path.suffix.lower() in DATABASE_SUFFIXES and list(paths.values()).count(path) > 1:
            table = sinks[name].table or name.lower()
            require(
                (path, table.lower()) not in used_tables,
                f"Two outputs are both the table {table} of {path.name}. Give each its own name.",
            )
            used_tables.add((path, table.lower()))
            named_sinks[name] = sinks[name]._replace(table=table)
    return named_sinks
