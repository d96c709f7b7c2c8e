from pathlib import Path

import pytest
from osgeo import gdal
from qgis.core import QgsApplication

from landgrain.core.report import figures
from tests.support.inputs.plot_values import BIOMASS, IMAGE, PLOTS, read_plots
from tools.files import make_point_wkts, write_raster, write_vector


@pytest.fixture
def inputs(tmp_path):
    """The INPUT and PLOTS parameters: an image, and 60 plots with the fields mass and cover."""
    image = write_raster(tmp_path / "image.tif", IMAGE)
    mass = read_plots(BIOMASS)
    columns = {"mass": mass.tolist(), "cover": (mass / 3).tolist()}
    return {
        "INPUT": [image],
        "PLOTS": write_vector(tmp_path / "plots.gpkg", make_point_wkts(*PLOTS.T), **columns),
    }


@pytest.fixture
def drawn_point_counts(monkeypatch):
    """The number of points in each set that a report draws on a map, by its label."""
    counts, draw_points = {}, figures._plot_points

    def record_points(drawing, preview, point_sets):
        counts.update({name: len(cells) for name, cells in point_sets.items() if len(cells)})
        return draw_points(drawing, preview, point_sets)

    monkeypatch.setattr(figures, "_plot_points", record_points)
    return counts


def read_band_units(path):
    with gdal.Open(path) as dataset:
        return [
            dataset.GetRasterBand(index + 1).GetUnitType() for index in range(dataset.RasterCount)
        ]


def test_units_appear_in_band_metadata_log_and_report(run, inputs, tmp_path, drawn_point_counts):
    outputs = run(
        "upscaleplots",
        **inputs,
        FIELDS=["mass", "cover"],
        UNITS="t/ha,percent",
        METHOD="kriging",
        **{name: tmp_path / file for name, file in (("INTERVAL", "i.tif"), ("REPORT", "r.html"))},
        MODEL=tmp_path / "model.json",
    )
    assert read_band_units(outputs["OUTPUT"]) == ["t/ha", "percent"]
    assert read_band_units(outputs["INTERVAL"]) == ["t/ha", "t/ha", "percent", "percent"]
    assert " t/ha, n = 60" in run.log
    assert " t/ha, against" in Path(outputs["REPORT"]).read_text()
    assert not drawn_point_counts
    applied = run("applymodel", INPUT=inputs["INPUT"], MODEL=outputs["MODEL"])
    assert read_band_units(applied["OUTPUT"]) == ["t/ha", "percent"]


def test_reports_draw_plots_only_with_show_plots(run, inputs, tmp_path, drawn_point_counts):
    inputs["REPORT"] = tmp_path / "report.html"
    run("representativeness", **inputs)
    assert set(drawn_point_counts) == {"gap", "check"}
    run("representativeness", **inputs, SHOW_PLOTS=True)
    assert drawn_point_counts.pop("plots") == 60
    run("upscaleplots", **inputs, FIELDS=["mass"], METHOD="kriging", SHOW_PLOTS=True)
    assert drawn_point_counts["plots"] == 60


@pytest.mark.parametrize("name", ["upscaleplots", "texturemodels", "woodycover", "classify"])
def test_model_parameter_description_warns_that_the_file_contains_plot_data(plugin, name):
    algorithm = QgsApplication.processingRegistry().algorithmById(f"landgrain:{name}")
    assert "locations and values" in algorithm.parameterDefinition("MODEL").description()
    assert algorithm.parameterDefinition("SHOW_PLOTS").defaultValue() is False
