"""Outputs replace existing files atomically. These tests need no QGIS, and run under Wine."""

import sys
from pathlib import Path

import pytest

from landgrain.core import InputError
from landgrain.core.atomic_write import OutputTransaction, write_atomically


def read_text_files(directory):
    """Return the text of each file in `directory`, keyed by file name."""
    return {path.name: path.read_text() for path in directory.iterdir()}


def create_files(directory, names):
    """Create the space-separated `names`, and return the directory's texts by file name."""
    for name in names.split():
        (directory / name).write_text("original")
    return read_text_files(directory)


def replace_map_and_model(directory):
    """Write the text "new" to map.tif, new.html and model.json in one OutputTransaction."""
    with OutputTransaction() as transaction:
        for name in ("map.tif", "new.html", "model.json"):
            transaction.reserve_temporary_path(directory / name).write_text("new")


@pytest.mark.parametrize("failing_move_number", range(1, 7))
def test_failed_move_rolls_back_the_other_moves(tmp_path, monkeypatch, failing_move_number):
    original_files = create_files(tmp_path, "map.tif map.tif.ovr model.json")
    moves = []
    original_replace = Path.replace

    def replace_or_fail(source, target):
        """Act as `Path.replace`, but raise PermissionError on move `failing_move_number`."""
        if source != target:
            moves.append(source)
            if len(moves) == failing_move_number:
                raise PermissionError(13, "Access is denied")
        return original_replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    with pytest.raises(InputError, match="Cannot replace"):
        replace_map_and_model(tmp_path)
    assert read_text_files(tmp_path) == original_files
    replace_map_and_model(tmp_path)
    assert read_text_files(tmp_path) == dict.fromkeys(["map.tif", "new.html", "model.json"], "new")


def test_sidecar_of_another_dataset_is_rejected_before_writing(tmp_path):
    original_files = create_files(tmp_path, "site.asc site.prj")
    with (
        OutputTransaction() as transaction,
        pytest.raises(InputError, match=r"site\.prj, which belongs"),
    ):
        transaction.reserve_temporary_path(tmp_path / "site.shp")
    assert read_text_files(tmp_path) == original_files


@pytest.mark.skipif(sys.platform != "win32", reason="other systems replace an open file")
@pytest.mark.parametrize(("output", "open_name"), [("map.tif", "map.tif"), ("a.shp", "a.dbf")])
def test_open_file_is_rejected_before_writing(tmp_path, output, open_name):
    original_files = create_files(tmp_path, "map.tif a.shp a.dbf")
    expect_error = pytest.raises(InputError, match=f"{open_name}.*Remove its layer")
    with (tmp_path / open_name).open(), expect_error, write_atomically(tmp_path / output):
        pytest.fail("the open file was not detected before writing")
    assert read_text_files(tmp_path) == original_files
