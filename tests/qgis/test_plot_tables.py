"""Spreadsheets, delimited text and virtual layers as plots in Processing."""

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsProject, QgsVectorLayer

from landgrain.core.vector.reading import read_features
from tests.support.inputs.plot_tables import CELLS, COVER, LAT, LON, X, Y, csv, grid, image  # noqa: F401
from tools.files import UTM, make_point_wkts, read_raster, write_vector

MASS = ["1.250", "980", "2.100", *["700"] * 9]


@pytest.fixture
def build_arguments(image):
    """A function `(plots, **options)` that returns keyword arguments of `run` for upscaleplots."""
    defaults = {"algorithm": "upscaleplots", "INPUT": [image], "FIELDS": ["cover"], "CLUSTERS": 2}
    return lambda plots, **options: defaults | {"PLOTS": plots} | options


def load_delimited_text(path, options):
    """Return `path` as a delimited text layer in UTM. `options` is a URI query string."""
    return QgsVectorLayer(f"{path.as_uri()}?{options}&crs={UTM}", "sheet", "delimitedtext")


@pytest.mark.parametrize("title", ["", "Survey of 2020,,\n"])
@pytest.mark.parametrize("types", ["YES", "NO"])
def test_a_spreadsheet_is_read_by_path(run, build_arguments, csv, grid, tmp_path, types, title):
    path, sheet = csv(Lon=LON, Lat=LAT, cover=COVER), tmp_path / "plots.xlsx"
    path.write_text(title + path.read_text() + ",,\n")
    with gdal.ExceptionMgr():
        table = gdal.OpenEx(str(path), gdal.OF_VECTOR, open_options=[f"AUTODETECT_TYPE={types}"])
        gdal.VectorTranslate(str(sheet), table).Close()
    np.testing.assert_array_equal(read_features(sheet, "plots", grid).read_numbers("cover"), COVER)
    clean = write_vector(tmp_path / "clean.gpkg", make_point_wkts(*CELLS.T), cover=COVER)
    np.testing.assert_array_equal(
        run.read_output(**build_arguments(sheet)), run.read_output(**build_arguments(clean))
    )


def test_nodata_sentinels_in_a_field_are_logged_and_treated_as_blank(run, build_arguments, csv):
    blank = run.read_output(**build_arguments(csv(x=X, y=Y, cover=[None, *COVER[1:-1], None])))
    with_sentinels = run.read_output(
        **build_arguments(csv(x=X, y=Y, cover=[-9999, *COVER[1:-1], -999]))
    )
    np.testing.assert_array_equal(with_sentinels, blank)
    assert run.log.count("counts as blank: feature 1, 12.") == 1


def test_delimited_text_reports_ambiguous_thousands_separators(run, build_arguments, csv):
    path = csv(x=X, y=Y, cover=MASS)
    assert "1.25 or 1250" in run.get_error_message(
        **build_arguments(load_delimited_text(path, "xField=x&yField=y"))
    )
    typed = run.read_output(
        **build_arguments(load_delimited_text(path, "xField=x&yField=y&field=cover:double"))
    )
    path = csv(x=X, y=Y, cover=[f"{float(mass):g}" for mass in MASS])
    np.testing.assert_array_equal(
        run.read_output(**build_arguments(load_delimited_text(path, "xField=x&yField=y"))), typed
    )


def test_an_invalid_delimited_text_layer_gives_a_specific_error(run, build_arguments, csv):
    path = csv(";", x=[f"{x},5" for x in X], y=Y, cover=COVER)
    for file, options, expected_message in (
        (path.with_name("gone.csv"), "xField=x&yField=y", "gone.csv is missing"),
        (path, "delimiter=;&xField=east&yField=y", "no column east;"),
        (path, "xField=x&yField=y", "read as: x;y;cover"),
        (path, "delimiter=;&xField=x&yField=y", "decimal separator"),
    ):
        assert expected_message in run.get_error_message(
            **build_arguments(load_delimited_text(file, options))
        )
        assert expected_message in run.get_error_message(
            **build_arguments(f"delimitedtext://{file.as_uri()}?{options}")
        )
    run(
        **build_arguments(load_delimited_text(path, "delimiter=;&xField=x&yField=y&decimalPoint=,"))
    )
    run(
        **build_arguments(
            load_delimited_text(csv(x=["?", *X[1:]], y=Y, cover=COVER), "xField=x&yField=y")
        )
    )
    assert "cannot read x and y: line 2." in run.log


@pytest.mark.parametrize("kind", ["embedded", "queried", "nested", "vrt"])
def test_the_file_behind_a_virtual_layer_is_never_overwritten(run, build_arguments, tmp_path, kind):
    path = write_vector(tmp_path / "plots.gpkg", make_point_wkts(*CELLS.T), cover=COVER)
    embedded = f"?layer=ogr:{path}:p:UTF-8"
    inner = (embedded, "p", "virtual") if kind == "nested" else (str(path), "p")
    QgsProject.instance().addMapLayer(QgsVectorLayer(*inner))
    source = f'<OGRVRTLayer name="plots"><SrcDataSource>{path}</SrcDataSource></OGRVRTLayer>'
    (layer := tmp_path / "p.vrt").write_text(f"<OGRVRTDataSource>{source}</OGRVRTDataSource>")
    if kind != "vrt":
        uri = embedded if kind == "embedded" else "?query=select * from p"
        layer = QgsVectorLayer(uri, "v", "virtual")
    assert "also an input" in run.get_error_message(**build_arguments(layer, VALIDATION=path))
    assert read_raster(
        run(**build_arguments(layer, VALIDATION=tmp_path / "v.gpkg"))["OUTPUT"]
    ).any()
    del layer
    QgsProject.instance().clear()
