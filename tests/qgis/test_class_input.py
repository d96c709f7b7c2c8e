"""CLASS_INPUT: categorical predictors."""

import numpy as np
import pytest
from osgeo import gdal

from tests.support.inputs.area import IMAGE
from tests.support.inputs.class_input import FIELDS, PLOTS, SOIL
from tools.files import make_point_wkts, read_raster, read_table, write_raster, write_vector


@pytest.mark.parametrize("method", ["ensemble", "idw"])
def test_a_band_with_category_names_is_detected_as_categorical(run, tmp_path, method):
    image, soil = write_raster(tmp_path / "image.tif", IMAGE), tmp_path / "soil.tif"
    write_raster(soil, SOIL.astype("u1"))
    plots = write_vector(tmp_path / "plots.gpkg", make_point_wkts(*PLOTS.T), **FIELDS)
    parameters = {"PLOTS": plots, "FIELDS": "cover", "METHOD": method}
    outputs = {"REPORT": "r.html", "IMPORTANCE": "i.gpkg", "CLUSTER_MAP": "c.tif"}
    outputs = {name: tmp_path / file for name, file in outputs.items()}
    declared_results = run("upscaleplots", INPUT=image, CLASS_INPUT=soil, **parameters, **outputs)
    assert (
        max(read_table(declared_results["IMPORTANCE"]), key=lambda row: row["importance"])[
            "variable"
        ]
        == "soil"
    )
    with gdal.Open(str(soil), gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).SetCategoryNames(list("abcdef"))
    detected_map = run.read_output("upscaleplots", INPUT=[soil, image], **parameters)
    np.testing.assert_array_equal(detected_map, read_raster(declared_results["OUTPUT"]))
    assert "only classes" in run.get_error_message("upscaleplots", INPUT=soil, **parameters)
    assert "different values" in run.get_error_message(
        "upscaleplots", INPUT=image, CLASS_INPUT=image, **parameters
    )
