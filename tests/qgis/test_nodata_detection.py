"""Undeclared nodata is detected, and valid zeros, classes, shadows and glints are kept."""

import numpy as np
import pytest
from osgeo import gdal

from landgrain.core.feedback import Feedback
from tests.support.inputs.nodata_detection import make_smooth_field, write_layers  # noqa: F401
from tests.support.stacks import open_stack
from tools.files import make_point_wkts, write_vector


def test_empty_band_is_excluded_and_logged(run, write_layers):
    cells = make_smooth_field(0, 1, "f4", 3)
    expected = run.read_output("kmeans", INPUT=write_layers(cells[[0, 2]]))
    cells[1] = np.nan
    paths = write_layers(cells, names=["may", "june", "july"])
    np.testing.assert_array_equal(run.read_output("kmeans", INPUT=paths), expected)
    assert "no valid cell: band june" in run.log
    source = open_stack([(paths[0], "")], Feedback(), keep_empty=True)
    assert source.names == ("may", "june", "july")


@pytest.mark.parametrize(
    ("algorithm", "nodata_fraction"), [("kmeans", 70 / 90), ("upscaleplots", 17 / 20)]
)
def test_error_names_the_nodata_bands_when_no_cell_is_valid_in_every_band(
    run, write_layers, tmp_path, algorithm, nodata_fraction
):
    cells = make_smooth_field(0, 1, "f4", 3)
    cells[1, :70], cells[2, 60:] = np.nan, np.nan
    indices = np.arange(5, 85, 4, dtype=np.int64)
    plots = write_vector(tmp_path / "plots.gpkg", make_point_wkts(indices, indices), mass=indices)
    plot_parameters = {"PLOTS": plots, "FIELDS": ["mass"]} if algorithm == "upscaleplots" else {}
    error_message = run.get_error_message(
        algorithm, INPUT=write_layers(cells, names=["may", "june", "july"]), **plot_parameters
    )
    assert f"june ({nodata_fraction:.0%} nodata)" in error_message
    assert "may" not in error_message


def test_vrt_with_a_missing_source_file_is_rejected(run, write_layers, tmp_path):
    paths = write_layers(*make_smooth_field(1, 9, "f4", 2))
    with gdal.ExceptionMgr():
        gdal.BuildVRT(str(tmp_path / "both.vrt"), list(map(str, paths)), separate=True)
    paths[1].unlink()
    assert "1.tif" in run.get_error_message("kmeans", INPUT=[tmp_path / "both.vrt"])
