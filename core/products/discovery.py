"""Find the products in the files, directories and archives of SCENES."""

from __future__ import annotations

import os
import re
from pathlib import Path
from posixpath import basename

from ..errors import require
from ..feedback import raise_if_cancelled
from ..io.virtual_files import get_archive_root
from .metadata import (
    LANDSAT_METADATA,
    SENTINEL_METADATA,
    list_metadata_files,
    list_product_directory,
)
from .names import HLS_FILE

MAX_DEPTH = 2  # the levels of subdirectories that are searched below each path of SCENES
PRODUCT_PREFIX = re.compile(r"L[COTE]\d\d_L[12]|S2[A-Z]_MSI", re.IGNORECASE)


def find_metadata(scene_path: str | os.PathLike[str]) -> list[str]:
    """Return the metadata file path of each satellite product in a file, directory or archive."""
    path = Path(scene_path).absolute()
    require(path.exists(), f"SCENES names {scene_path}, which is not there. Check its path.")
    if match := HLS_FILE.fullmatch(path.name):  # all files of a granule give the same path
        return [path.with_name(f"{match['product']}.Fmask.tif").as_posix()]
    if LANDSAT_METADATA.fullmatch(path.name) or SENTINEL_METADATA.fullmatch(path.name):
        return [path.as_posix()]
    root = path.parent if path.name == "manifest.safe" else path
    return _search_for_metadata(root.as_posix(), MAX_DEPTH, is_required=True)


def _search_for_metadata(path: str, remaining_depth: int, is_required: bool) -> list[str]:
    """Return the metadata file paths of the satellite products in a directory or archive.

    Searches `remaining_depth` levels of subdirectories. With `is_required`, finding none raises
    `InputError`.
    """
    raise_if_cancelled()
    archive = "" if Path(path).is_dir() else get_archive_root(path)
    directory = archive or path
    if archive:
        remaining_depth = MAX_DEPTH
    paths = list_metadata_files(directory)
    for name in list_product_directory(directory):
        if get_archive_root(name) and not path.startswith("/vsi") and not archive:
            # An archive with a product's name must hold one, or a damaged download would be
            # omitted from the composite without notice.
            paths += _search_for_metadata(
                f"{directory}/{name}", 0, bool(PRODUCT_PREFIX.match(name))
            )
        elif remaining_depth and not get_archive_root(name):
            paths += _search_for_metadata(
                f"{directory}/{name}", remaining_depth - 1, is_required=False
            )
    require(
        paths or not is_required,
        f"{basename(path)} holds no product's metadata (_MTL.txt or MTD_MSIL2A.xml), or is "
        "damaged. Give the whole download of a Landsat, Sentinel-2 or HLS product.",
    )
    return paths
