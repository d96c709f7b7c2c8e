"""NODATA and tiles through Processing."""

import numpy as np
import pytest

from tests.support.inputs.nodata_detection import make_smooth_field
from tools.files import TRANSFORM, write_raster


@pytest.mark.parametrize("nodata", [0, "0", "-5,0", [0, -5]])
def test_undeclared_zero_fill_is_an_error_until_the_nodata_parameter_is_set(run, tmp_path, nodata):
    cells = make_smooth_field(800, 3400, "u2", 3)
    cells[:, 30:50, 40:70] = 0
    path = write_raster(tmp_path / "image.tif", cells)
    assert "NODATA=0" in run.get_error_message("kmeans", INPUT=[path])
    expected = run.read_output("kmeans", INPUT=[write_raster(tmp_path / "b.tif", cells, nodata=0)])
    np.testing.assert_array_equal(run.read_output("kmeans", INPUT=[path], NODATA=nodata), expected)


def test_input_split_into_tile_files_gives_the_same_result_as_one_file(run, tmp_path):
    cells = make_smooth_field(1, 9, "f4", 3)
    east_transform = (TRANSFORM[0] + 30 * 64, *TRANSFORM[1:])
    tiles = [
        write_raster(tmp_path / "east.tif", cells[..., 64:], east_transform),
        write_raster(tmp_path / "west.tif", cells[..., :64]),
    ]
    expected = run.read_output("kmeans", INPUT=[write_raster(tmp_path / "whole.tif", cells)])
    np.testing.assert_array_equal(run.read_output("kmeans", INPUT=tiles), expected)
