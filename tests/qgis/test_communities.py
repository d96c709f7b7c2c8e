"""`mapcommunities` in QGIS: its table inputs, styled outputs, report and model."""

import html

import numpy as np
import pandas as pd
import pytest
from osgeo import gdal
from qgis.core import QgsRasterLayer, QgsVectorLayer

from tests.support.inputs.communities import COVER, IMAGE, PLOTS
from tools.files import (
    make_point_wkts,
    read_band_names,
    read_raster,
    read_table,
    write_raster,
    write_vector,
)

NAMES = ['<img src="x"> & Co', "Calluna 'Alba' $a_{b$", "Bétula; sp., 1", "moss"]
TABLE = pd.DataFrame(COVER, pd.Index(range(1, 46), name="plot"), NAMES)


@pytest.fixture
def inputs(tmp_path):
    """The parameters of a run, without SPECIES. The plots have ids such as 007."""
    plot_ids = [f"{number:03}" for number in TABLE.index]
    return {
        "INPUT": write_raster(tmp_path / "image.tif", IMAGE),
        "PLOTS": write_vector(tmp_path / "plots.gpkg", make_point_wkts(*PLOTS.T), plot=plot_ids),
        "ID_FIELD": "plot",
    }


def test_outputs_keep_the_species_names_and_the_model_reproduces_them(run, inputs, tmp_path):
    TABLE.replace(0, np.nan).to_csv(tmp_path / "species.csv", sep=";", decimal=",")
    rasters = {name: tmp_path / f"{name}.tif" for name in ("TYPES", "DIVERSITY", "SPECIES_MAP")}
    tables = {name: tmp_path / f"{name}.gpkg" for name in ("SCORES", "PLOT_SUMMARY", "VALIDATION")}
    files = {"MODEL": tmp_path / "model.json", "REPORT": tmp_path / "report.html"}
    results = run(
        "mapcommunities", SPECIES=tmp_path / "species.csv", **inputs, **rasters, **tables, **files
    )
    assert results["ACCURACY"] > 0.7
    assert results["AUC"] > 0.85
    assert read_band_names(rasters["SPECIES_MAP"]) == NAMES
    assert {row["field"] for row in read_table(tables["SCORES"]) if row["kind"] == "species"} == {
        *NAMES
    }
    assert read_table(tables["PLOT_SUMMARY"])[6]["plot"] == "007"
    assert QgsRasterLayer(results["OUTPUT"]).renderer().usesBands() == [1, 2, 3]
    types_layer = QgsRasterLayer(results["TYPES"])
    labels = [item.label for item in types_layer.renderer().classes()]
    assert all(any(name in label for label in labels) for name in NAMES[:3])
    report = files["REPORT"].read_text(encoding="utf-8")
    assert NAMES[0] not in report
    assert all(name in html.unescape(report) for name in NAMES)

    copies = {name: tmp_path / f"{name}_again.tif" for name in rasters}
    applied = run("applymodel", INPUT=inputs["INPUT"], MODEL=files["MODEL"], **copies)
    for name in ("OUTPUT", *rasters):
        np.testing.assert_array_equal(read_raster(applied[name]), read_raster(results[name]))


@pytest.mark.parametrize("form", ["xlsx", "gpkg", "delimitedtext"])
def test_each_table_format_is_read_up_to_its_unmatched_id(run, inputs, tmp_path, form):
    """A species table in each format is read, as the error about its wrong plot id shows."""
    csv_path = tmp_path / "species.csv"
    TABLE.rename(index={45: 99}).to_csv(csv_path)
    species = inputs["PLOTS"]  # a GeoPackage with both the plots and the table
    with gdal.ExceptionMgr():
        if form == "gpkg":
            gdal.VectorTranslate(str(species), str(csv_path), accessMode="update")
        elif form == "xlsx":
            species = tmp_path / "species.xlsx"
            gdal.VectorTranslate(str(species), str(csv_path))
        else:
            species = QgsVectorLayer(f"{csv_path.as_uri()}?geomType=none", "species", form)
    message = run.get_error_message("mapcommunities", SPECIES=species, **inputs)
    assert "lacks the plots 045. No plot has these ids of SPECIES: 99." in message
