"""Install the plugin into a QGIS without numba. This needs a network: `make test-install`."""

import json
import os
import zipfile
from pathlib import Path

import pytest

from tools.demo import list_raster_steps, list_savanna_steps
from tools.harness import QgisProcess
from tools.landscape import Savanna
from tools.package import write_zip

# Runs the (algorithm, parameters) pairs on standard input, which saves a start of QGIS for each.
RUN_STEPS_SCRIPT = """
import json, os, sys
from qgis.core import QgsApplication
application = QgsApplication([], False)
application.initQgis()
sys.path.append(QgsApplication.qgisSettingsDirPath() + "python/plugins")
import landgrain, processing
plugin = landgrain.classFactory(None)
plugin.initProcessing()
for algorithm, parameters in json.load(sys.stdin):
    processing.run(f"landgrain:{algorithm}", parameters)
os._exit(0)
"""


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """The path of a newly built plugin zip."""
    return write_zip(tmp_path_factory.mktemp("dist"))


@pytest.fixture
def bare_qgis(archive, numba_constraint, tmp_path):
    """A QGIS without numba and scikit-learn, with the zip in an empty profile."""
    with zipfile.ZipFile(archive) as zip_file:
        zip_file.extractall(tmp_path / "profiles/default/python/plugins")
    qgis = QgisProcess(tmp_path, from_checkout=False, launcher=os.environ["BARE_QGIS"].split())
    qgis.environment |= numba_constraint
    return qgis


def test_zip_meets_the_size_and_layout_rules_of_the_qgis_plugin_repository(archive):
    with zipfile.ZipFile(archive) as zip_file:
        names = zip_file.namelist()
    assert archive.stat().st_size < 25e6
    assert {"landgrain/__init__.py", "landgrain/metadata.txt", "landgrain/LICENSE"} <= set(names)
    assert all(name.startswith("landgrain/") for name in names)
    assert not [
        name for name in names if "/." in name or "__pycache__" in name or "/tests/" in name
    ]


def test_missing_libraries_are_reported_and_then_installed(bare_qgis, tmp_path):
    data = Savanna(90).save(tmp_path / "data")
    steps = list_raster_steps(data["satellite"], 3, tmp_path) + list_savanna_steps(data, tmp_path)
    providers = json.loads(bare_qgis.run_subcommand("--json", "list").stdout)["providers"]
    step_ids = {f"landgrain:{name}" for name, _ in steps}
    assert set(providers["landgrain"]["algorithms"]) == step_ids | {"landgrain:installlibraries"}
    first_algorithm, first_parameters = steps[0]
    with pytest.raises(RuntimeError, match=r"numba is not installed\. Run 'Install libraries'"):
        bare_qgis.run(first_algorithm, **first_parameters)
    with pytest.raises(RuntimeError, match=r"numba is not installed.*Install libraries"):
        bare_qgis.run("upscaleplots", **dict(steps)["upscaleplots"])

    assert bare_qgis.run("installlibraries")["INSTALLED"] >= 3
    (installation,) = tmp_path.glob("profiles/default/landgrain/python3*/*")
    assert not [*installation.glob("numpy*"), *installation.glob("scipy*")]
    assert bare_qgis.run("installlibraries")["INSTALLED"] == 0
    process = bare_qgis.run_command(
        ["python", "-c", RUN_STEPS_SCRIPT], input=json.dumps(steps, default=str), cwd=tmp_path
    )
    assert process.returncode == 0, process.stderr
    assert all(Path(parameters["OUTPUT"]).exists() for _, parameters in steps)

    (installation / "llvmlite/__init__.py").write_text("raise OSError('built for another machine')")
    with pytest.raises(RuntimeError, match=r"numba is installed but fails to import \(built for"):
        bare_qgis.run(first_algorithm, **first_parameters)
