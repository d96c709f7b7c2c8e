"""Atomic writing of table outputs: a file is either complete or unchanged.

Most vector drivers do not report a failed write. A table is therefore written to GDAL's in-memory
file system, and its bytes are then copied to disk. An existing database may be open in QGIS and
may contain other tables, so it is updated in place, in one transaction, after all other outputs
have been committed.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...core.atomic_write import OutputTransaction
from ...core.errors import require
from ...core.io import memory_files, table_databases
from .sinks import SinkOutput


class TableFileWriter:
    """Writes the table outputs of one run as part of `transaction`."""

    def __init__(self, transaction: OutputTransaction) -> None:
        self._transaction = transaction
        self._memory_root = memory_files.generate_directory_name()
        self._temporary_paths: dict[Path, Path] = {}  # the temporary path of each destination
        # Maps a database path, and then a table name, to the in-memory GeoPackage of that table.
        self._staged_tables: dict[Path, dict[str, str]] = defaultdict(dict)
        transaction.final_commit_step = self._update_existing_databases

    def reserve_output(self, output: SinkOutput) -> None:
        """Reserve the file of `output`, and raise InputError if it cannot be written."""
        path = Path(output.path).resolve()
        if not output.path or (output.table and path in self._temporary_paths):
            return
        if output.table and path.exists() and path.stat().st_size:
            require(os.access(path, os.W_OK), f"{path} is read-only. Choose another file.")
            require(
                path not in self._transaction.temporary_paths,
                f"Two outputs are both {path}. Give each its own file.",
            )
            table_databases.require_updatable_database(path)
        else:
            self._temporary_paths[path] = self._transaction.reserve_temporary_path(path)

    @contextmanager
    def stage_output(self, output: SinkOutput) -> Iterator[str | None]:
        """Yield the in-memory path to write `output` to, or None if `output` is not a file."""
        path = Path(output.path).resolve()
        memory_directory = f"{self._memory_root}/{output.parameter.name()}"
        if not output.path:
            yield None
        elif output.table:
            memory_path = f"{memory_directory}.gpkg"
            yield memory_path
            self._staged_tables[path][output.table] = memory_path
        else:
            memory_files.create_directory(memory_directory)
            memory_path = f"{memory_directory}/{path.name}"
            yield memory_path
            # QGIS 3.40 appends ".arrow" to the name of a .feather file.
            memory_files.rename_if_exists(f"{memory_path}.arrow", memory_path)
            memory_files.move_to_disk(memory_directory, self._temporary_paths[path].parent)

    def write_new_databases(self) -> None:
        """Write the staged tables of each database that does not exist yet to a temporary path."""
        memory_directory = f"{self._memory_root}/new"
        for path in self._staged_tables.keys() & self._temporary_paths.keys():
            temporary_path = self._temporary_paths[path]
            table_databases.create_database(
                f"{memory_directory}/{temporary_path.name}", self._staged_tables.pop(path), path
            )
            memory_files.move_to_disk(memory_directory, temporary_path.parent)

    def _update_existing_databases(self) -> None:
        """Copy the tables that were staged in memory into the database files that already exist."""
        table_databases.update_databases(self._staged_tables)

    def close(self) -> None:
        """Delete the staged tables from GDAL's in-memory file system."""
        memory_files.remove_directory(self._memory_root)
