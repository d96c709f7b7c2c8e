"""Directories and archives give the same listings, sizes and bytes in both back ends."""

import shutil

import pytest

from landgrain.core.errors import InputError
from landgrain.core.io.virtual_files import (
    get_archive_root,
    get_file_size,
    list_directory,
    read_file_head,
)


@pytest.mark.parametrize("archive_format", ["", "zip", "tar", "gztar"])
def test_listing_size_and_content(tmp_path, archive_format):
    """Directory listings, file sizes and contents are correct on disk and inside archives."""
    directory = tmp_path / "product"
    (directory / "images").mkdir(parents=True)
    for name in ("a.txt", ".hidden", "images/b.txt"):
        (directory / name).write_text(name)
    root = directory.as_posix()
    if archive_format:
        root = get_archive_root(shutil.make_archive(f"{root}_copy", archive_format, directory))
    assert list_directory(root, "") == ["a.txt", "images"]
    assert list_directory(f"{root}/images", "") == ["b.txt"]
    assert list_directory(f"{root}/a.txt", "") == []
    assert get_file_size(f"{root}/images/b.txt") == 12
    assert get_file_size(f"{root}/missing.txt") is None
    assert read_file_head(f"{root}/images/b.txt", 6, "") == b"images"
    assert read_file_head(f"{root}/a.txt", 100, "") == b"a.txt"
    with pytest.raises(InputError, match=r"^Prefix\..*missing\.txt"):
        read_file_head(f"{root}/missing.txt", 6, "Prefix.")
