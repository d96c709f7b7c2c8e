"""Loading the provider, its metadata and search keywords, and running it in `qgis_process`."""

import configparser
import sys

import numpy as np
import pytest
from qgis.core import QgsApplication

import landgrain
from landgrain.core import glcm_textures
from tests.support.subprocesses import run_python
from tools.files import read_raster
from tools.harness import CHECKOUT
from tools.landscape import Savanna

ALGORITHM_NAMES = {
    *("preparescene", "timeseries", "glcmtextures", "polygontextures", "structuraldiversity"),
    *("kmeans", "representativeness", "planplots", "upscaleplots", "texturemodels", "woodycover"),
    *("coverfraction", "classify", "landuseproxy", "evaluateproxy", "applymodel"),
    *(
        "estimatetotals",
        "mapchange",
        "maptrend",
        "findpatches",
        "mapcommunities",
        "installlibraries",
    ),
    "assessaccuracy",
}


def test_loads_without_importing_the_heavy_libraries():
    output = run_python(
        "from qgis.core import QgsApplication\n"
        "app = QgsApplication([], False)\n"
        "import landgrain\n"
        "plugin = landgrain.classFactory(None); plugin.initProcessing()\n"
        "print(*(algorithm.name() for algorithm in plugin.provider.algorithms()))\n"
        "print(*sys.modules)"
    )
    algorithm_names, module_names = (set(line.split()) for line in output.splitlines())
    assert algorithm_names == ALGORITHM_NAMES
    assert {"numba", "sklearn", "scipy", "matplotlib", "dask"}.isdisjoint(module_names)


def test_core_needs_neither_qgis_nor_gdal():
    output = run_python(
        "sys.modules.update(qgis=None, osgeo=None, PyQt5=None)\n"
        "import numpy as np; from landgrain import core\n"
        "print(core.glcm_textures(np.eye(20)).shape, core.structural_diversity(np.eye(20)).shape)"
    )
    assert output.strip() == "(8, 20, 20) (1, 20, 20)"


def test_error_names_the_missing_library(run, data, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    algorithm = QgsApplication.processingRegistry().algorithmById("landgrain:glcmtextures")
    assert not algorithm.canExecute()[0]
    assert "numba is not installed" in run.get_error_message(
        "glcmtextures", INPUT=data / "mongon/ndvi.tif"
    )


def test_scikit_learn_is_required_only_for_median_cart(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    paths = Savanna(60, farms=0).save(tmp_path / "data")
    inputs = {"INPUT": paths["satellite"], "PLOTS": paths["plots"], "FIELDS": "woody"}
    assert run("upscaleplots", **inputs)["R2"] > 0.5
    for options in ({"METHOD": "median_cart"}, {"SCORES": tmp_path / "scores.csv"}):
        message = run.get_error_message("woodycover", **inputs, **options)
        assert "scikit-learn is not installed" in message


def test_every_parameter_has_help_and_every_choice_is_a_string(plugin):
    for algorithm in plugin.provider.algorithms():
        assert not algorithm.icon().isNull()
        for parameter in algorithm.parameterDefinitions():
            assert parameter.help(), parameter.name()
            assert parameter.type() != "enum" or parameter.usesStaticStrings()


@pytest.mark.parametrize(
    "term",
    ["kriging", "uncertainty", "prediction interval", "confidence interval", "cross-validation"],
)
def test_toolbox_keywords_find_an_algorithm(plugin, term):
    keywords = {
        tag.lower() for algorithm in plugin.provider.algorithms() for tag in algorithm.tags()
    }
    assert any(term in keyword for keyword in keywords)


def test_metadata_has_the_packages_version():
    metadata = configparser.ConfigParser()
    metadata.read(CHECKOUT / "metadata.txt")
    assert metadata["general"]["version"] == landgrain.__version__


@pytest.mark.parametrize(
    ("bands", "measures"), [("4,3", "entropy,mean"), ([4, 3], ["entropy", "mean"])]
)
def test_qgis_process_output_equals_the_array_function(
    qgis_process, data, tmp_path, bands, measures
):
    image = data / "amazon_tm/landsat5_tm.tif"
    results = qgis_process.run(
        "glcmtextures",
        INPUT=image,
        BANDS=bands,
        MEASURES=measures,
        RANGE="0,120",
        OUTPUT=tmp_path / "t.tif",
    )
    expected = glcm_textures(
        read_raster(image), bands=[4, 3], measures=["entropy", "mean"], range=(0, 120)
    )
    np.testing.assert_array_equal(read_raster(results["OUTPUT"]), expected)


def test_qgis_process_reports_invalid_input_without_a_traceback(qgis_process, data, tmp_path):
    with pytest.raises(RuntimeError, match="BAND names band 9") as exception_info:
        qgis_process.run(
            "structuraldiversity", INPUT=data / "mongon/ndvi.tif", BAND=9, OUTPUT=tmp_path / "d.tif"
        )
    assert "Traceback" not in str(exception_info.value)
