"""Access local files and archives with the standard library, because rasterio opens only rasters.

Files on GDAL's other virtual file systems, such as /vsicurl/, have an unknown size and no content.
"""

from __future__ import annotations

import math
import tarfile
import zipfile
import zlib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath

READ_ERRORS = (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error)

ArchiveMember = zipfile.ZipInfo | tarfile.TarInfo


def _resolve_archive_path(path: str) -> tuple[Path, dict[str, ArchiveMember], str] | None:
    """Return the local archive that contains `path`, its files by name, and the name of `path`."""
    if not path.startswith(("/vsizip/", "/vsitar/")):
        return None
    _, file_system, remainder = path.split("/", 2)
    if remainder.startswith("{"):  # GDAL allows braces around the path of the archive.
        remainder = remainder[1:].replace("}", "", 1)
    local_path = Path(remainder)
    for archive in (local_path, *local_path.parents):
        if archive.is_file():
            status = archive.stat()
            file_version = status.st_mtime_ns, status.st_size
            members = _index_archive(archive.absolute(), file_system == "vsizip", file_version)
            return archive, members, "/".join(local_path.relative_to(archive).parts)
    return None


def _normalize_name(name: str) -> str:
    return PurePosixPath(name.replace("\\", "/")).as_posix()


@lru_cache(maxsize=64)
def _index_archive(
    archive: Path, is_zip: bool, file_version: tuple[int, int]
) -> dict[str, ArchiveMember]:
    """Return the files of `archive` by name. As in GDAL, the list ends where it is damaged.

    Listing a compressed tar file decompresses all of it. `file_version` invalidates the cache.
    """
    members: dict[str, ArchiveMember] = {}
    with suppress(*READ_ERRORS):
        if is_zip:
            with zipfile.ZipFile(archive) as zip_file:
                for zip_member in zip_file.infolist():
                    if not zip_member.is_dir():
                        members[_normalize_name(zip_member.filename)] = zip_member
        else:
            with tarfile.open(archive) as tar_file:
                for tar_member in tar_file:
                    if tar_member.isfile():
                        members[_normalize_name(tar_member.name)] = tar_member
    return members


def list_names_recursively(directory: str) -> list[str]:
    if not (location := _resolve_archive_path(directory)):
        return []
    _, members, directory_name = location
    prefix = f"{directory_name}/" if directory_name else ""
    return [name.removeprefix(prefix) for name in members if name.startswith(prefix)]


def list_directory(path: str) -> list[str]:
    if path.startswith("/vsi"):
        return list({name.partition("/")[0] for name in list_names_recursively(path)} - {""})
    try:
        return [entry.name for entry in Path(path).iterdir()]
    except OSError:
        return []


def get_file_size(path: str) -> float | None:
    if location := _resolve_archive_path(path):
        _, members, name = location
        member = members.get(name)
        if isinstance(member, zipfile.ZipInfo):
            return member.file_size
        return member.size if member else None
    if path.startswith("/vsi"):
        return math.inf
    try:
        return Path(path).stat().st_size
    except OSError:
        return None


def read_file_head(path: str, max_bytes: int) -> bytes:
    try:
        if location := _resolve_archive_path(path):
            archive, members, name = location
            return _read_member_head(archive, members[name], max_bytes)
        if path.startswith("/vsi"):
            return b""
        with Path(path).open("rb") as file:
            return file.read(max_bytes)
    except (*READ_ERRORS, KeyError) as error:
        raise RuntimeError(f"Cannot read {path}: {error}") from error


def _read_member_head(archive: Path, member: ArchiveMember, max_bytes: int) -> bytes:
    """Return the first `max_bytes` bytes of the file `member` of a zip or tar `archive`."""
    if isinstance(member, zipfile.ZipInfo):
        with zipfile.ZipFile(archive) as zip_file, zip_file.open(member) as file:
            return file.read(max_bytes)
    with tarfile.open(archive) as tar_file:
        member_file = tar_file.extractfile(member)
        return member_file.read(max_bytes) if member_file else b""
