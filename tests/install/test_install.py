"""Install the package with pip, and compare its results with those in QGIS's Python."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import shapely

from tests.support import calls
from tests.support.manual import PAGES, extract_examples
from tools.files import read_raster, read_raster_info, read_table
from tools.harness import CHECKOUT
from tools.landscape import Savanna

EXAMPLES = {
    f"{page.name} {number}": code
    for page in PAGES
    for number, code in enumerate(extract_examples(page, "python"), 1)
}
PIP_BACKEND_MODULES = {"rasterio", "pyogrio", "pyproj", "shapely"}
# The two environments have different versions of NumPy, numba and scikit-learn.
TOLERANCES = {"rtol": 1e-5, "atol": 1e-5}


class ExampleResults(NamedTuple):
    values: dict[str, list]  # the arrays and table columns of the examples, by name
    package_path: str  # the file from which `landgrain.core` was imported
    modules: set[str]  # the names of all imported modules
    output_paths: dict[str, Path]  # the files that the examples wrote, by name


def run_command(directory, *command, **variables):
    """Run `command` in `directory`, without the checkout on its path, and assert success."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    process = subprocess.run(
        command, env=environment | variables, cwd=directory, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout + process.stderr


def run_examples(python, data_directory, directory, **variables):
    """Run all examples with the interpreter `python`, on a copy of the data in `directory`."""
    script = shutil.copy(CHECKOUT / "tests/support/run_examples.py", directory)
    (directory / "examples.json").write_text(json.dumps(EXAMPLES))
    working_directory = shutil.copytree(data_directory, directory / "data")
    run_command(
        working_directory, python, script, "../examples.json", "../results.pickle", **variables
    )
    output_paths = {
        path.name: path
        for path in working_directory.iterdir()
        if not (data_directory / path.name).exists()
    }
    results = pickle.loads((directory / "results.pickle").read_bytes())
    return ExampleResults(**results, output_paths=output_paths)


def assert_equal_values(actual, expected, name):
    """Compare nested lists: floats within `TOLERANCES`, and any other type exactly."""
    actual, expected = np.array(actual), np.array(expected)
    assert actual.shape == expected.shape, name
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, err_msg=name, **TOLERANCES)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=name)


def assert_equal_rasters(path, expected_path):
    assert_equal_values(read_raster(path), read_raster(expected_path), path.name)
    info, expected_info = read_raster_info(path), read_raster_info(expected_path)
    for key in ("geoTransform", "coordinateSystem"):
        assert info[key] == expected_info[key], path.name


def assert_equal_tables(path, expected_path):
    for row, expected_row in zip(read_table(path), read_table(expected_path), strict=True):
        shapes = shapely.from_wkt([row.pop("shape"), expected_row.pop("shape")])
        assert shapes[0] == shapes[1], path.name
        assert row.keys() == expected_row.keys(), path.name
        for name, value in row.items():
            assert_equal_values(value, expected_row[name], f"{path.name}: {name}")


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """The directory of the synthetic savanna dataset that the manual's examples use."""
    return Savanna().save(tmp_path_factory.mktemp("data"))["satellite"].parent


@pytest.fixture(scope="module")
def wheel_path(tmp_path_factory):
    """A wheel that is built from a source distribution of the working tree."""
    directory = tmp_path_factory.mktemp("dist")
    run_command(directory, sys.executable, "-m", "build", "--outdir", directory, CHECKOUT)
    (path,) = directory.glob("*.whl")
    return path


@pytest.fixture(scope="module")
def qgis_results(wheel_path, data_directory, tmp_path_factory):
    """The results of the wheel in QGIS's Python, installed without dependencies."""
    directory = tmp_path_factory.mktemp("qgis")
    pip = sys.executable, "-m", "pip"
    run_command(directory, *pip, "install", "--no-deps", "--target=packages", wheel_path)
    packages = str(directory / "packages")
    return run_examples(sys.executable, data_directory, directory, PYTHONPATH=packages)


@pytest.fixture(scope="module")
def virtual_environment(tmp_path_factory):
    """A virtual environment of the system's Python. Its libraries serve both installations."""
    directory = tmp_path_factory.mktemp("venv")
    run_command(directory, os.environ["SYSTEM_PYTHON"], "-m", "venv", directory)
    return directory


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed_python(request, virtual_environment, wheel_path):
    """The interpreter of the virtual environment, after a plain `pip install` of Landgrain."""
    pip = virtual_environment / "bin/pip"
    package = wheel_path if request.param == "wheel" else f"git+{CHECKOUT.as_uri()}"
    run_command(virtual_environment, pip, "install", "--quiet", "--no-compile", package)
    yield virtual_environment / "bin/python"
    run_command(virtual_environment, pip, "uninstall", "--yes", "landgrain")


def test_in_qgis_python_only_its_own_gdal_is_loaded(qgis_results):
    assert "packages" in Path(qgis_results.package_path).parts
    assert "osgeo.gdal" in qgis_results.modules
    assert not qgis_results.modules & PIP_BACKEND_MODULES


def test_every_example_gives_the_results_of_qgis(
    installed_python, virtual_environment, qgis_results, data_directory, tmp_path
):
    results = run_examples(installed_python, data_directory, tmp_path)

    assert Path(results.package_path).is_relative_to(virtual_environment)
    assert results.modules >= PIP_BACKEND_MODULES
    assert not results.modules & {"osgeo", "qgis"}
    assert {name.split(":")[0] for name in results.values} == set(EXAMPLES)
    assert results.values.keys() == qgis_results.values.keys()
    for name, values in results.values.items():
        assert_equal_values(values, qgis_results.values[name], name)

    assert results.output_paths.keys() == qgis_results.output_paths.keys()
    assert {".tif", ".gpkg", ".html"} <= {path.suffix for path in results.output_paths.values()}
    for name, path in results.output_paths.items():
        if path.suffix == ".html":
            assert "data:image/" in path.read_text(encoding="utf-8")
        elif path.suffix == ".tif":
            assert_equal_rasters(path, qgis_results.output_paths[name])
        else:
            assert_equal_tables(path, qgis_results.output_paths[name])


@pytest.mark.parametrize("installed_python", ["wheel"], indirect=True)
def test_every_array_function_gives_the_results_of_qgis(installed_python, tmp_path):
    run_command(tmp_path, installed_python, "-I", calls.__file__, "results.npz")
    with np.load(tmp_path / "results.npz") as results:
        for name, call in calls.CALLS.items():
            assert_equal_values(results[name], np.asarray(call(), float), name)
