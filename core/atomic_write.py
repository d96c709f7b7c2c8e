"""Write output files atomically: they get their final names only once all are complete."""

from __future__ import annotations

import os
import re
import secrets
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from .errors import InputError, require

# The sidecar files of a replaced file (statistics, overviews, masks, indexes and journals) are
# deleted, because they would be read with the new file. Their suffix is either appended to the
# file's name, or replaces the file's suffix.
APPENDED_SIDECAR_SUFFIXES = (
    ".aux.xml",
    ".aux",
    ".ovr",
    ".msk",
    ".msk.ovr",
    "-wal",
    "-shm",
    "-journal",
)
REPLACING_SIDECAR_SUFFIXES = {
    ".shp": (".qix", ".sbn", ".sbx", ".prj", ".qpj", ".cpg"),
    ".csv": (".csvt",),
    ".gml": (".gfs",),
    ".tab": (".ind",),
}
# The other files of formats that store one dataset in several files.
COMPONENT_SUFFIXES = {".shp": (".dbf", ".shx", ".prj", ".cpg"), ".tab": (".dat", ".id", ".map")}
MOSAIC_PART_PATTERN = re.compile(r"\d+_\d+\.tif(\..+)?")  # matches a part and its sidecar files
AUX_HEADER_BYTES = 4 << 20


def is_mosaic(path: Path) -> bool:
    """Return whether `path` names a VRT mosaic output."""
    return path.suffix.lower() == ".vrt"


def get_parts_directory(mosaic_path: Path) -> Path:
    """Return the directory of the GeoTIFF files that the VRT at `mosaic_path` refers to."""
    return mosaic_path.with_name(f"{mosaic_path.name}.parts")


def list_dataset_files(path: Path) -> list[Path]:
    """Return `path` and the other files or directory that its format needs."""
    if is_mosaic(path):
        return [path, get_parts_directory(path)]
    return [path, *map(path.with_suffix, COMPONENT_SUFFIXES.get(path.suffix.lower(), ()))]


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, whose file replaces `path` if the block raises no exception."""
    with OutputTransaction() as transaction:
        yield transaction.reserve_temporary_path(Path(path))


class _Move(NamedTuple):
    source: Path
    destination: Path
    output_path: Path  # the path that an error message names


class OutputTransaction:
    """A context manager that replaces a set of output files either completely or not at all.

    Each output is written in a hidden temporary directory beside its final path, and all are
    moved on exit if no exception was raised. The files in `inputs` are never replaced.
    """

    def __init__(self, inputs: Iterable[str | Path] = ()) -> None:
        self.inputs = [Path(path) for path in inputs if os.path.isfile(path)]  # noqa: PTH113
        self.temporary_paths: dict[Path, Path] = {}  # maps each final path to its temporary path
        # Called after all files are moved. If it raises, the previous files are restored.
        self.final_commit_step: Callable[[], object] = lambda: None

    def __enter__(self) -> OutputTransaction:
        return self

    def reserve_temporary_path(self, path: str | Path) -> Path:
        """Return the temporary path at which to write the output `path`.

        Call this before the computation, because it raises `InputError` if `path` is not writable.
        """
        final_path = Path(path).resolve()
        require(
            final_path not in self.temporary_paths,
            f"Two outputs are both {path}. Give each its own file.",
        )
        self._require_replaceable_dataset(final_path, list_dataset_files(final_path))
        # tempfile.mkdtemp is not used: on Windows, files would keep the owner-only permissions of
        # its directory after the move.
        temporary_directory = final_path.with_name(f".landgrain-{secrets.token_hex(4)}.partial")
        try:
            temporary_directory.mkdir(parents=True)
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Choose another directory."
            ) from error
        self.temporary_paths[final_path] = temporary_directory / final_path.name
        return self.temporary_paths[final_path]

    def discard_output(self, temporary_path: Path) -> None:
        """Remove an output from the transaction, and leave any file at its final path unchanged."""
        self.temporary_paths = {
            final_path: path
            for final_path, path in self.temporary_paths.items()
            if path != temporary_path
        }
        shutil.rmtree(temporary_path.parent)

    def _require_replaceable_dataset(
        self, final_path: Path, dataset_paths: Collection[Path]
    ) -> None:
        """Check that `dataset_paths`, all the files of the output `final_path`, can be written."""
        for path in dataset_paths:
            if is_mosaic(final_path) and path == get_parts_directory(final_path) and path.is_dir():
                self._require_replaceable_parts(final_path, path)
                continue
            self._require_replaceable_file(path)
            # For example, a new site.shp must not replace the site.prj of an existing site.asc.
            belongs_to_other_dataset = (
                not final_path.exists()
                and path.exists()
                and _find_files_with_same_stem(final_path, dataset_paths)
            )
            require(
                not belongs_to_other_dataset,
                f"{final_path.name} would replace {path}, which belongs to another file. Choose "
                "another name.",
            )

    def _require_replaceable_parts(self, mosaic_path: Path, parts_directory: Path) -> None:
        """Raise `InputError` unless the directory holds only replaceable GeoTIFFs of a mosaic."""
        for path in parts_directory.iterdir():
            require(
                MOSAIC_PART_PATTERN.fullmatch(path.name),
                f"{mosaic_path.name} would replace the directory {parts_directory}, in which "
                f"{path.name} is not part of a mosaic. Move that file, or choose another name.",
            )
            self._require_replaceable_file(path)

    def _require_replaceable_file(self, path: Path) -> None:
        """Raise `InputError` if `path` is an input, read-only, locked or not a regular file."""
        if not path.exists():
            return
        require(path.is_file(), f"The output {path} is a directory or a device. Give a file name.")
        require(
            not any(path.samefile(input_path) for input_path in self.inputs),
            f"The output {path} is also an input. Choose another file.",
        )
        require(os.access(path, os.W_OK), f"The output {path} is read-only. Choose another file.")
        # On Windows, renaming a file to its own name fails if any program has it open.
        _move_file(_Move(path, path, path))

    def __exit__(self, exception_type: type | None, *exception_details: object) -> None:
        with ExitStack() as cleanup:
            for temporary_path in self.temporary_paths.values():
                cleanup.callback(shutil.rmtree, temporary_path.parent, ignore_errors=True)
            if exception_type:
                return
            moves = self._plan_moves()
            completed_moves: list[_Move] = []
            try:
                for move in moves:
                    _move_file(move)
                    completed_moves.append(move)
                self.final_commit_step()
            except BaseException:
                # The temporary directories hold the backups, so they are deleted only if the
                # whole rollback succeeds.
                deferred_cleanup = cleanup.pop_all()
                for move in reversed(completed_moves):
                    move.destination.replace(move.source)
                deferred_cleanup.close()
                raise

    def _plan_moves(self) -> list[_Move]:
        """Return the moves of the commit: existing files to backups, then new files to outputs."""
        backup_paths: dict[Path, Path] = {}  # maps each final path to its backup path
        new_files: dict[Path, Path] = {}  # maps each final path to its temporary path
        for final_path, temporary_path in self.temporary_paths.items():
            require(
                temporary_path.exists(),
                f"{final_path.name} could not be written. Choose another format.",
            )
            # The main file is sorted last. It is then removed first and installed last, so it
            # never exists without its other files.
            written_paths = sorted(temporary_path.parent.iterdir(), key=temporary_path.__eq__)
            dataset_files = {final_path.with_name(path.name): path for path in written_paths}
            for path in dataset_files:
                require(path not in new_files, f"Two outputs both need {path}. Rename one of them.")
            self._require_replaceable_dataset(final_path, dataset_files)
            new_files |= dataset_files
            replaced_paths = [path for path in reversed(dataset_files) if path.exists()]
            stale_paths = [
                path
                for path in _iter_sidecar_paths(final_path)
                if path not in self.inputs and path.is_file()
            ]
            for path in replaced_paths + stale_paths:
                backup_paths[path] = temporary_path.with_name(f"~{path.name}")
        backup_moves = [_Move(path, backup, path) for path, backup in backup_paths.items()]
        install_moves = [_Move(new_file, path, path) for path, new_file in new_files.items()]
        return backup_moves + install_moves


def _move_file(move: _Move) -> None:
    try:
        move.source.replace(move.destination)
    except OSError as error:
        raise InputError(
            f"Cannot replace {move.output_path}: {error.strerror}. Remove its layer from QGIS and "
            "close it elsewhere, or choose another file."
        ) from error


def _find_files_with_same_stem(path: Path, excluded_paths: Iterable[Path]) -> set[Path]:
    """Return the files that differ from `path` only in their suffix, except `excluded_paths`."""
    siblings = {sibling for sibling in path.parent.iterdir() if sibling.stem == path.stem}
    return siblings - {path, *excluded_paths}


def _iter_sidecar_paths(path: Path) -> Iterator[Path]:
    """Yield the possible sidecar files of `path`, which become stale when it is replaced."""
    for suffix in APPENDED_SIDECAR_SUFFIXES:
        yield path.with_name(path.name + suffix)
    if path.exists():
        yield from map(path.with_suffix, REPLACING_SIDECAR_SUFFIXES.get(path.suffix.lower(), ()))
    # Overviews in map.aux may belong to map.tif or to another raster such as map.img. The header
    # of the .aux file contains the name of its raster.
    aux_path = path.with_suffix(".aux")
    if path.suffix.lower() in (".tif", ".tiff") and aux_path.is_file():
        with aux_path.open("rb") as file:
            header = file.read(AUX_HEADER_BYTES)
        other_paths = _find_files_with_same_stem(path, [aux_path])
        if not any(os.fsencode(other_path.name) in header for other_path in other_paths):
            yield aux_path
