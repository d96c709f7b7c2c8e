"""Precompilation: its coverage of the real kernels, and its processes on a small mock package."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest

from landgrain.core.precompile import parse_progress_line
from tests.support.subprocesses import run_python
from tools.harness import CHECKOUT

WORKLOADS_TEMPLATE = """
import os, time
from .jit import compile_kernel
@compile_kernel
def double(value): return 2 * value
def Inputs(directory): return directory
def run_second(directory): {}
WORKLOADS = dict(first=lambda _: double(1), second=run_second, third=lambda _: double(0.5))
"""
COMMAND = [sys.executable, "-m", "small.core.precompile", "--processes=2"]


@pytest.fixture
def set_second_workload(tmp_path, monkeypatch):
    """A function that sets the body of a workload of `small.core`, in the working directory."""
    directory = tmp_path / "small" / "core"
    directory.mkdir(parents=True)
    for pattern in ("jit.py", "*cache*.py", "precompile*.py"):
        for source_path in (CHECKOUT / "core").glob(pattern):
            shutil.copy(source_path, directory)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    path = directory / "precompile_workloads.py"
    return lambda statement: path.write_text(WORKLOADS_TEMPLATE.format(statement))


def evaluate_in_child(imports, expression, **variables):
    """Return the JSON value of `expression` in a new process with the environment `variables`."""
    command = [
        sys.executable,
        "-c",
        f"import json, sys; {imports}; print(json.dumps({expression}))",
    ]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


def check_cache_in_child(**variables):
    """Return `is_cache_current()`, and assert that it imports neither numba nor NumPy."""
    is_current, module_names = evaluate_in_child(
        "from small.core.precompile import is_cache_current",
        "[is_cache_current(), list(sys.modules)]",
        **variables,
    )
    assert {"numba", "llvmlite", "numpy"}.isdisjoint(module_names)
    return is_current


def test_the_workloads_compile_every_kernel_and_every_usual_signature(tmp_path):
    command = [sys.executable, "-m", "tests.support.kernel_coverage", tmp_path]
    process = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    missed = json.loads(process.stdout)
    assert missed.pop("kernel_count") > 50
    assert missed == {"kernels": [], "signatures": []}, "Extend core/precompile_workloads.py."


def test_the_cache_is_current_until_source_numba_or_processor_changes(
    set_second_workload, tmp_path
):
    set_second_workload("pass")
    assert not check_cache_in_child()
    lines = subprocess.check_output(COMMAND, text=True).splitlines()
    assert sorted(parse_progress_line(line)[0] for line in lines) == [0, 0, 33, 66, 100]
    assert check_cache_in_child()
    assert list(tmp_path.glob("small/core/__pycache__/jit.*.pyc"))
    assert evaluate_in_child(
        "from small.core.precompile_workloads import double",
        "[double(2), double(0.25), len(double.stats.cache_hits)]",
    ) == [4, 0.5, 2]

    assert not check_cache_in_child(NUMBA_CPU_NAME="generic")
    (tmp_path / "other_libraries").mkdir()
    (tmp_path / "other_libraries" / "numba.py").touch()
    assert not check_cache_in_child(PYTHONPATH=str(tmp_path / "other_libraries"))
    set_second_workload("return")
    assert not check_cache_in_child()


@pytest.mark.parametrize(
    ("statement", "exit_status", "last_lines"),
    [
        ("raise OSError('disk is full')", 1, ["OSError: disk is full"]),
        ("os.kill(os.getpid(), 9)", -signal.SIGKILL, []),
    ],
)
def test_a_failed_worker_fails_the_command(set_second_workload, statement, exit_status, last_lines):
    set_second_workload(statement)
    process = subprocess.run(COMMAND, capture_output=True, text=True)
    assert (process.returncode, process.stderr.splitlines()[-1:]) == (exit_status, last_lines)
    assert not check_cache_in_child()


def test_no_progress_is_printed_if_compiled_code_crashes(set_second_workload, tmp_path):
    set_second_workload("pass")
    (tmp_path / "numba.py").write_text("import os\ndef njit(_): os.kill(os.getpid(), 9)")
    process = subprocess.run(COMMAND, capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (-signal.SIGKILL, "")


def test_workers_exit_when_the_command_is_killed(set_second_workload, tmp_path):
    # The worker holds the write end of a FIFO, so the read below returns when the worker exits.
    os.mkfifo(tmp_path / "fifo")
    set_second_workload("os.open('fifo', os.O_WRONLY); time.sleep(60)")
    with (
        subprocess.Popen(COMMAND, stdout=subprocess.DEVNULL) as process,
        (tmp_path / "fifo").open() as fifo,
    ):
        start_time = time.monotonic()
        process.kill()
        fifo.read()
    assert time.monotonic() - start_time < 50
    assert not check_cache_in_child()


def test_skipping_the_machine_code_of_helpers_leaves_a_kernel_unchanged(tmp_path):
    script = (
        "import numpy as np; from landgrain.core import precompile_codegen\n"
        "from landgrain.core.statistics.standardization import Standardizer, _standardize\n"
        "{}\n"
        "print(Standardizer(np.ones(2), np.full(2, 0.5)).transform(np.eye(2)).tolist())\n"
        "print(*_standardize.inspect_asm().values())"
    )
    outputs = []
    for index, statement in enumerate(["", "precompile_codegen.skip_machine_code_of_helpers()"]):
        prelude = f"import os; os.environ['NUMBA_CACHE_DIR'] = {str(tmp_path / str(index))!r}\n"
        lines = run_python(prelude + script.format(statement)).splitlines()
        assert lines[0] == "[[0.0, -0.5], [-0.5, 0.0]]"
        # Operands are omitted, because the names of constants contain memory addresses.
        outputs.append([line.split()[0] for line in lines if re.match(r"\t[a-z]", line)])
    assert len(outputs[0]) > 100
    assert outputs[0] == outputs[1]
