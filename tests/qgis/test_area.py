"""The AREA parameter in Processing: clipping, excluded plots and invalid areas."""

import numpy as np
import pytest

from landgrain import core
from landgrain.core import InputError
from tests.support.inputs.area import CLIPPED, INSIDE, PLOTS, VALUES, files  # noqa: F401
from tools.files import TRANSFORM, make_box_wkt, make_point_wkts, read_raster_info, write_vector


def test_kmeans_with_area_equals_kmeans_of_the_clipped_raster(run, files):
    result = run("kmeans", **files)
    assert read_raster_info(result["OUTPUT"])["geoTransform"][::3] == [
        TRANSFORM[0] + 600,
        TRANSFORM[3] - 300,
    ]
    np.testing.assert_array_equal(run.read_output("kmeans", **files), core.kmeans(CLIPPED))


def test_plots_outside_the_area_are_logged(run, files, tmp_path):
    plots = write_vector(tmp_path / "plots.gpkg", make_point_wkts(*PLOTS.T), y=VALUES)
    run("upscaleplots", **files, PLOTS=plots, FIELDS="y", METHOD="forest")
    assert f"Left out {(~INSIDE).sum()} in plots, outside AREA" in run.log


def test_an_area_off_the_raster_or_of_points_is_an_error(run, files, tmp_path):
    far = write_vector(tmp_path / "far.gpkg", [make_box_wkt(200, 200, 220, 220)])
    assert "AREA (far) lies off" in run.get_error_message("kmeans", INPUT=files["INPUT"], AREA=far)
    with pytest.raises(InputError, match="holds points"):
        core.kmeans(
            files["INPUT"], area=write_vector(tmp_path / "p.gpkg", make_point_wkts([3], [3]))
        )
