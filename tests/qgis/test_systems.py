"""Behaviour on other platforms: old or new versions, and missing or broken libraries."""

import ast
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsApplication

import landgrain
from landgrain.algorithms.shared import libraries, requirements
from tests.support.subprocesses import run_python
from tools.files import write_raster
from tools.harness import CHECKOUT


def test_python_3_9_gets_a_version_error_and_imports_only_compatible_modules():
    message, *files = run_python(
        "from unittest.mock import Mock\n"
        "from qgis.core import QgsApplication; from osgeo import gdal\n"
        "app, iface, sys.version_info = QgsApplication([], False), Mock(), (3, 9, 5)\n"
        "import landgrain, qgis.utils; qgis.utils.iface = iface\n"
        "plugin = landgrain.classFactory(iface); plugin.initGui(); plugin.unload()\n"
        "print(iface.messageBar().pushCritical.call_args[0][1])\n"
        "for name, module in sys.modules.items():\n"
        "    if name.startswith('landgrain'): print(module.__file__)"
    ).splitlines()
    assert "needs Python 3.10" in message
    assert "has Python 3.9" in message
    assert 0 < len(files) < 8
    for file in files:
        ast.parse(Path(file).read_text(encoding="utf-8"), feature_version=(3, 9))


@pytest.mark.parametrize(
    ("version", "is_too_old"), [("3.4.1", True), ("3.8.0", False), ("3.10.2", False)]
)
def test_old_gdal_disables_the_algorithms_with_an_error(run, monkeypatch, version, is_too_old):
    monkeypatch.setattr(gdal, "__version__", version)
    algorithm = QgsApplication.processingRegistry().algorithmById("landgrain:glcmtextures")
    assert algorithm.canExecute() == (not is_too_old, requirements.check_platform_versions())
    assert (f"GDAL {version}" in requirements.check_platform_versions()) == is_too_old
    monkeypatch.setattr("qgis.utils.iface", iface := Mock())
    monkeypatch.setattr("landgrain.provider.desktop.DesktopSetup", desktop_setup := Mock())
    plugin = landgrain.classFactory(iface)
    plugin.provider = Mock()
    plugin.initGui()
    assert iface.messageBar().pushCritical.called == is_too_old
    assert desktop_setup.called != is_too_old


@pytest.mark.parametrize("text", ["raise OSError('bad binary')", "__version__ = '0.1.0'"])
def test_import_error_names_the_library_and_its_directory(tmp_path, monkeypatch, text):
    (tmp_path / "sitelib").mkdir()
    (tmp_path / "sitelib/__init__.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(libraries.PACKAGES, "sitelib", ("site-lib", (1, 0)))
    error_message = libraries.get_import_error("sitelib")
    sys.modules.pop("sitelib", None)
    assert "site-lib" in error_message
    assert f"in {tmp_path}" in error_message


def test_short_lived_threads_can_reproject(monkeypatch):
    monkeypatch.setenv("MALLOC_PERTURB_", "165")  # makes glibc overwrite freed memory
    longitudes = run_python(
        "import threading, time; from osgeo import osr\n"
        "from landgrain.core.io.crs import get_wgs84_wkt, reproject_points\n"
        "def work():\n"
        "    utm = osr.GetUserInputAsWKT('EPSG:32633')\n"
        "    print(reproject_points(500_000, 5_000_000, utm, get_wgs84_wkt())[0])\n"
        "for _ in range(200):\n"
        "    thread = threading.Thread(target=work); thread.start(); thread.join()\n"
        "    time.sleep(0.005)"  # lets the next thread reuse the id of this one
    ).split()
    assert list(map(float, longitudes)) == pytest.approx([15] * 200)


def test_script_that_retains_results_and_errors_exits_cleanly_after_qgis(tmp_path):
    path = write_raster(tmp_path / "image.tif", np.arange(400.0).reshape(20, 20))
    output = run_python(
        "from qgis.core import QgsApplication\n"
        "app = QgsApplication([], False); app.initQgis()\n"
        "from landgrain import core\n"
        f"clusters = core.kmeans({str(path)!r}, clusters=2)\n"
        f"try: core.glcm_textures({str(path)!r}, bands=[7])\n"
        "except core.InputError as error: saved_error = error\n"
        "app.exitQgis(); print(clusters.shape, type(saved_error).__name__)"
    )
    assert output.strip() == "(1, 20, 20) InputError"


def test_qgis_4_raster_formats_are_geotiff_and_vrt(plugin):
    formats = plugin.provider.supportedOutputRasterLayerFormatAndExtensions()
    assert formats == [("GTiff", "tif"), ("GTiff", "tiff"), ("VRT", "vrt")]


def test_qgis_test_profile_is_outside_the_checkout(qgis_app):
    assert not Path(QgsApplication.qgisSettingsDirPath()).resolve().is_relative_to(CHECKOUT)
