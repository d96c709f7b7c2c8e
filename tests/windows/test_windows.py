"""Windows Python under Wine, with the NumPy whose default integer has 32 bits."""

import inspect
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from landgrain import core
from tests.support import calls
from tools.harness import CHECKOUT, plugin_path

PYTEST = ("-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider")


@pytest.fixture(scope="module")
def run_windows_python():
    """A function that runs Windows Python with the given arguments and returns its output."""
    root = Path(os.environ["WINDOWS_PYTHON"])
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTHON", "OPENBLAS"))
    }
    environment = inherited | {
        "WINEPREFIX": str(root / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "ucrtbase=n,b;winedbg.exe=d",
        "WINEPATH": f"Z:{root}/python;Z:{root}/python/Library/bin",
        "PYTHONPATH": f"Z:{root}/packages;Z:{plugin_path()}",
        "LANDGRAIN_PLUGIN_PATH": f"Z:{plugin_path()}",
        "MAX_EXAMPLES": "20",
        "PYTHONPYCACHEPREFIX": f"Z:{root}/bytecode",
        "NUMBA_CACHE_DIR": f"Z:{os.environ['NUMBA_CACHE_DIR']}",
    }

    def run_wine(*command):
        """Run `command` under Wine, assert that it succeeds, and return stdout plus stderr."""
        # Python under Wine needs pipes for all three streams.
        process = subprocess.run(
            ["wine", *command], cwd=CHECKOUT, env=environment, input=b"", capture_output=True
        )
        output = (process.stdout + process.stderr).decode(errors="replace")
        assert not process.returncode, output
        return output

    run_wine("winecfg", "-v", "win10")
    return lambda *arguments: run_wine(root / "python/python.exe", *arguments)


@pytest.fixture(scope="module")
def windows_results(run_windows_python, tmp_path_factory):
    """The result array of each of `calls.CALLS` on Windows Python, keyed by name."""
    results_path = tmp_path_factory.mktemp("windows") / "results.npz"
    run_windows_python("-m", "tests.support.calls", f"Z:{results_path}")
    return dict(np.load(results_path))


def test_the_default_integer_has_32_bits(run_windows_python):
    assert "win32 int32" in run_windows_python(
        "-c", "import sys, numpy; print(sys.platform, numpy.arange(1).dtype)"
    )


def test_cross_platform_calls_cover_every_public_function_that_needs_no_gdal():
    functions = {name for name in core.__all__ if inspect.isfunction(getattr(core, name))}
    called = set(re.findall(r"core\.(\w+)\(", inspect.getsource(calls)))
    assert functions - called == {"open_raster", "prepare_scene"}  # these two need GDAL


@pytest.mark.parametrize("name", calls.CALLS)
def test_windows_results_match_linux(windows_results, name):
    linux_result = np.asarray(calls.CALLS[name](), float)
    assert np.nanstd(linux_result) > 0
    np.testing.assert_allclose(windows_results[name], linux_result, rtol=1e-5, atol=1e-5)


def test_atomic_write_tests_pass(run_windows_python):
    assert "skipped" not in run_windows_python(*PYTEST, "tests/unit/test_atomic_write.py")


def test_unit_test_files_with_property_tests_pass_on_windows_python(run_windows_python):
    files = [
        path.relative_to(CHECKOUT).as_posix()
        for path in sorted(CHECKOUT.glob("tests/unit/**/test_*.py"))
        if "tests.support.strategies" in path.read_text(encoding="utf-8")
    ]
    print(output := run_windows_python(*PYTEST, *files))
    assert int(re.search(r"(\d+) passed", output)[1]) > 50
