"""Copy tables into GeoPackage and SQLite databases, in transactions.

Throughout, `tables` maps each table name to the path of a vector file whose first layer has the
table's rows.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from osgeo import gdal, ogr

from .errors import translate_gdal_errors
from .osgeo_backend.errors import close_output_dataset


def require_updatable_database(path: Path) -> None:
    """Raise InputError unless the database at `path` can be opened for update."""
    with translate_gdal_errors(_format_write_error(path)):
        close_output_dataset(_open_for_update(path))


def create_database(memory_path: str, tables: Mapping[str, str], destination: Path) -> None:
    """Create a database of `tables` at `memory_path`, in the format that `destination` implies."""
    driver = gdal.GetDriverByName("GPKG" if destination.suffix.lower() == ".gpkg" else "SQLite")
    with (
        translate_gdal_errors(_format_write_error(destination)),
        driver.Create(memory_path, 0, 0, 0, gdal.GDT_Unknown) as database,
        _run_transaction(database),
    ):
        _copy_tables(tables, database)


def update_databases(tables_by_database: Mapping[Path, Mapping[str, str]]) -> None:
    """Add or replace tables in existing databases. Commits start after all tables are copied."""
    with ExitStack() as stack:
        for path, tables in tables_by_database.items():
            stack.enter_context(translate_gdal_errors(_format_write_error(path)))
            _require_disk_space(path, tables.values())
            database = _open_for_update(path)
            stack.callback(close_output_dataset, database)
            stack.enter_context(_run_transaction(database))
            _copy_tables(tables, database)


def _open_for_update(path: Path) -> gdal.Dataset:
    # Without LIST_ALL_TABLES, the SQLite driver hides tables that have no geometry.
    return gdal.OpenEx(
        str(path), gdal.OF_VECTOR | gdal.OF_UPDATE, open_options=["LIST_ALL_TABLES=YES"]
    )


def _require_disk_space(database_path: Path, table_paths: Iterable[str]) -> None:
    """Raise OSError unless the disk has space for the tables and for their journal.

    A failed write ends SQLite's transaction, and GDAL may then continue without one.
    """
    required_bytes = 2 * sum(gdal.VSIStatL(path).size for path in table_paths)
    with TemporaryFile(dir=database_path.parent) as probe_file:
        probe_file.write(bytes(required_bytes))


def _format_write_error(path: Path) -> str:
    return f"Cannot write into {path}. Check the free disk space, and that it is not being edited."


@contextmanager
def _run_transaction(database: gdal.Dataset) -> Iterator[None]:
    """Commit on a normal exit from the context, and roll back on an exception."""
    # With these pragmas off, SQLite writes little to disk before the commit.
    for pragma in ("cache_spill", "secure_delete"):
        database.ReleaseResultSet(database.ExecuteSQL(f"PRAGMA {pragma}=OFF"))
    database.StartTransaction()
    try:
        yield
        database.CommitTransaction()
    except BaseException:
        with suppress(RuntimeError):  # on a full disk, SQLite has rolled back already
            database.RollbackTransaction()
        raise


def _copy_tables(tables: Mapping[str, str], database: gdal.Dataset) -> None:
    """Copy the first layer of each file in `tables` to `database`, replacing any of that name."""
    for name, path in tables.items():
        with gdal.OpenEx(path, gdal.OF_VECTOR) as source:
            source_layer = source.GetLayer(0)
            output_layer = database.CreateLayer(
                name, source_layer.GetSpatialRef(), source_layer.GetGeomType(), ["OVERWRITE=YES"]
            )
            output_layer.CreateFields(source_layer.schema)
            field_indices = list(range(len(source_layer.schema)))
            for source_feature in source_layer:
                output_feature = ogr.Feature(output_layer.GetLayerDefn())
                output_feature.SetFromWithMap(source_feature, True, field_indices)
                output_layer.CreateFeature(output_feature)
            # Without `SyncToDisk`, the spatial index and the extent would be written after the
            # commit.
            output_layer.SyncToDisk()
