"""Use the plugin in Debian 13's own QGIS. This needs root and a network: `make test-debian`."""

import os
import re
import resource
import subprocess
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from landgrain.core.kernel_cache import ENTRY_SUFFIX
from tools.files import read_raster
from tools.harness import QgisProcess
from tools.landscape import Savanna
from tools.package import write_zip

NOBODY = "65534:65534"
INHERITED_VARIABLE_PATTERN = re.compile(
    r"PIP_INDEX_URL|QGIS_CUSTOM_CONFIG_PATH|QT_QPA_PLATFORM|PROJ_NETWORK|\w+_PROXY", re.I
)


@pytest.fixture
def debian_qgis():
    """Debian's `qgis_process`, as a user without root rights, with the zip in an empty profile."""
    is_root = os.geteuid() == 0
    user = NOBODY if is_root else f"{os.getuid()}:{os.getgid()}"
    with TemporaryDirectory(dir="/tmp") as directory:
        home = Path(directory)
        with zipfile.ZipFile(write_zip(home)) as zip_file:
            zip_file.extractall(home / "profiles/default/python/plugins")
        subprocess.run(["chown", "-R", user, home], check=True)
        # The variables of the test environment would point Debian's programs at conda's files.
        removed_variables = [
            f"--unset={name}"
            for name in os.environ
            if not INHERITED_VARIABLE_PATTERN.fullmatch(name)
        ]
        launcher = [
            *([] if is_root else ["sudo", "--preserve-env"]),
            *("env", *removed_variables, "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "LANG=C.UTF-8"),
            *("unshare", "--mount", str(Path(__file__).with_name("run_in_root.sh"))),
            *(os.environ["DEBIAN_ROOT"], user, directory),
        ]
        yield QgisProcess(home, from_checkout=False, launcher=launcher)


def measure_cpu_seconds(qgis, algorithm, **parameters):
    """Run `algorithm`, and return its CPU time, including the start of QGIS."""
    start_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    qgis.run(algorithm, **parameters)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_seconds


def test_qgis_without_pip_installs_the_libraries_and_maps_from_plots(debian_qgis):
    home = debian_qgis.profile
    assert debian_qgis.run_command(["id", "-u"]).stdout.strip() != "0"
    for module in ("pip", "ensurepip"):
        process = debian_qgis.run_command(["python3", "-m", module, "--version"])
        assert f"No module named {module}" in process.stderr
    data = Savanna().save(home / "data")
    parameters = {
        "INPUT": data["satellite"],
        "PLOTS": data["plots"],
        "FIELDS": "woody",
        "OUTPUT": home / "woody.tif",
        "REPORT": home / "woody.html",
    }
    with pytest.raises(RuntimeError, match=r"numba is not installed.*Install libraries"):
        debian_qgis.run("upscaleplots", **parameters)

    install_seconds = measure_cpu_seconds(debian_qgis, "installlibraries")
    (installation,) = home.glob("profiles/default/landgrain/python3*/*")
    packages = sorted(path.stem for path in installation.glob("*.dist-info"))
    names = {package.partition("-")[0] for package in packages}
    assert {"numba", "scikit_learn"} <= names
    assert names.isdisjoint({"numpy", "scipy", "matplotlib", "pip"})
    kernel_paths = set(home.rglob(f"*{ENTRY_SUFFIX}"))

    run_seconds = [measure_cpu_seconds(debian_qgis, "upscaleplots", **parameters) for _ in range(2)]
    print(f"{packages}\nCPU seconds to install: {install_seconds:.0f}, to map: {run_seconds}")
    cover, true_cover = read_raster(home / "woody.tif")[0], read_raster(data["true_cover"])[0]
    is_valid = np.isfinite(cover + true_cover)
    correlation = np.corrcoef(cover[is_valid], true_cover[is_valid])[0, 1]
    print(f"Correlation with the true cover: {correlation:.3f}")
    assert correlation > 0.8
    assert "data:image/png" in (home / "woody.html").read_text()
    assert debian_qgis.run("installlibraries")["INSTALLED"] == 0
    assert kernel_paths
    assert set(home.rglob(f"*{ENTRY_SUFFIX}")) == kernel_paths  # the map needed no compilation
