"""Compilation in a child process, and the desktop's message bar. The child is a mock script."""

import os
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest
from qgis.core import QgsApplication
from qgis.gui import QgsMessageBar
from qgis.PyQt.QtWidgets import QPushButton

from landgrain.algorithms import install_libraries
from landgrain.algorithms.shared import libraries
from landgrain.core import precompile
from landgrain.provider import desktop
from tests.support.running import RecordingFeedback

SUCCEEDING_SCRIPT = "print('[  0%] started'); print('[ 40%] textures'); print('[100%] done')"
# SIGKILL is how macOS terminates a process that runs unsigned code.
CRASHING_SCRIPT = "import os; os.kill(os.getpid(), 9)"
# Prints its process id as the message of a progress line, and then waits to be killed.
BLOCKING_SCRIPT = "import os, time; print('[ 10%]', os.getpid()); time.sleep(60)"


@pytest.fixture
def set_child_script(monkeypatch, tmp_path_factory):
    """A function that sets the source of the compiling child. The kernel cache is out of date."""
    directory = tmp_path_factory.mktemp("child")
    monkeypatch.syspath_prepend(directory)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setattr(precompile, "MODULE_NAME", "mock_precompile")
    monkeypatch.setattr(libraries, "get_install_root", lambda: directory / "profile")
    for module in (install_libraries, desktop):
        monkeypatch.setattr(module, "is_cache_current", lambda: False)
    return (directory / "mock_precompile.py").write_text


@pytest.fixture
def desktop_setup(plugin, set_child_script):
    """A `DesktopSetup` on a real message bar. The test must start it."""
    setup = desktop.DesktopSetup(QgsMessageBar())
    yield setup
    setup.stop()


def wait_until(condition, timeout_seconds=30):
    """Process Qt's events until `condition()` is true."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        QgsApplication.processEvents()
        time.sleep(0.01)


def test_kernels_are_compiled_with_progress_where_no_library_is_missing(run, set_child_script):
    set_child_script(SUCCEEDING_SCRIPT)
    feedback, percentages = RecordingFeedback(), []
    feedback.progressChanged.connect(percentages.append)
    assert run("installlibraries", feedback)["INSTALLED"] == 0
    assert percentages[-2:] == [40, 100]
    assert "textures" in feedback.lines


def test_current_cache_starts_no_child(run, set_child_script, monkeypatch):
    set_child_script(CRASHING_SCRIPT)
    monkeypatch.setattr(install_libraries, "is_cache_current", lambda: True)
    run("installlibraries")
    assert "compiled already" in run.log


def test_cancelling_kills_the_child_and_is_no_crash(run, set_child_script):
    set_child_script(BLOCKING_SCRIPT)
    feedback = RecordingFeedback()
    feedback.progressChanged.connect(lambda percent: percent and feedback.cancel())
    assert run("installlibraries", feedback) == {}
    with pytest.raises(ProcessLookupError):
        os.kill(int(next(filter(str.isdigit, feedback.lines))), 0)
    assert libraries.get_crash_error() == ""


def test_crash_disables_the_algorithms_until_a_compilation_succeeds(
    run, data, set_child_script, monkeypatch
):
    set_child_script(CRASHING_SCRIPT)
    assert "cannot run code that numba compiles" in run.get_error_message("installlibraries")
    with monkeypatch.context() as patch:
        patch.setattr(
            libraries, "import_module", import_module := Mock(wraps=libraries.import_module)
        )
        message = run.get_error_message("glcmtextures", INPUT=data / "mongon/ndvi.tif")
        assert "cannot run code that numba compiles" in message
        set_child_script(SUCCEEDING_SCRIPT)
        run("installlibraries")
    assert "numba" not in [call.args[0] for call in import_module.call_args_list]
    assert libraries.check_libraries(["numba"]) == ""


@pytest.mark.parametrize(
    ("script", "expected_text"),
    [
        ("raise OSError('No cache directory')", "failed: OSError: No cache directory"),
        ("import os; os.kill(os.getpid(), 15)", "failed: exit code 15"),
    ],
)
def test_other_failures_leave_the_algorithms_enabled(run, set_child_script, script, expected_text):
    set_child_script(script)
    assert expected_text in run.get_error_message("installlibraries")
    assert libraries.check_libraries(["numba"]) == ""


def test_missing_library_gives_one_message_whose_button_installs_it(desktop_setup, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.setattr("processing.createAlgorithmDialog", create_dialog := Mock())
    desktop_setup.start()
    assert desktop_setup.task is None
    assert "missing or too old: numba." in desktop_setup.message_bar.currentItem().text()

    libraries.check_libraries(["distributed"])
    (item,) = desktop_setup.message_bar.items()
    assert item.text() == "distributed is not installed."
    item.findChild(QPushButton).click()
    create_dialog.assert_called_once_with(
        "landgrain:installlibraries", {"DASK": True, "STAC": False}
    )
    create_dialog.return_value.runButton().click.assert_called_once()
    assert desktop_setup.message_bar.items() == []


def test_desktop_reports_a_background_crash_until_a_compilation_succeeds(
    run, desktop_setup, set_child_script
):
    set_child_script(CRASHING_SCRIPT)
    desktop_setup.start()
    wait_until(desktop_setup.message_bar.items)
    assert "cannot run code" in desktop_setup.message_bar.currentItem().text()
    assert libraries.get_crash_record_path().read_text() == "9"
    set_child_script(SUCCEEDING_SCRIPT)
    run("installlibraries")
    assert desktop_setup.message_bar.items() == []


def test_unloading_ends_the_background_compilation(plugin, set_child_script, monkeypatch):
    set_child_script(BLOCKING_SCRIPT)
    monkeypatch.setattr(desktop, "_log_message", (messages := []).append)
    setup = desktop.DesktopSetup(QgsMessageBar())
    setup.start()
    wait_until(lambda: messages)
    assert setup.task.progress() == 10
    setup.stop()
    wait_until(lambda: not QgsApplication.taskManager().countActiveTasks())
    assert not Path("/proc", messages[0]).exists()
    assert setup.message_bar.items() == []


def test_desktop_does_nothing_if_the_cache_is_current(desktop_setup, monkeypatch):
    monkeypatch.setattr(desktop, "is_cache_current", lambda: True)
    desktop_setup.start()
    assert desktop_setup.task is None and desktop_setup.message_bar.items() == []
