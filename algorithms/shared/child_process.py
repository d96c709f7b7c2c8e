"""Run QGIS's Python interpreter in a child process that can be cancelled."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from qgis.PyQt.QtCore import QProcess, QProcessEnvironment

from ...core.errors import CancelledError, InputError, require

POLL_INTERVAL_MS = 100
URL_CREDENTIALS_PATTERN = re.compile(r"(?<=://)[^/\s]*@")


@dataclass(frozen=True)
class ProcessResult:
    """The outcome of a child process."""

    exit_code: int  # after a crash, the signal number on Unix and the exception code on Windows
    has_crashed: bool
    output: str  # standard output and standard error, without the credentials of URLs

    @property
    def has_succeeded(self) -> bool:
        """Whether the child process exited successfully."""
        return not (self.has_crashed or self.exit_code)

    @property
    def last_line(self) -> str:
        """The last line of `output`, which is the exception's message after a traceback."""
        return self.output.rpartition("\n")[2].strip() or f"exit code {self.exit_code}"


def find_python_executable() -> str:
    """Find QGIS's Python interpreter. `sys.executable` may be the QGIS application instead."""
    versioned_name = f"python{sys.version_info.major}.{sys.version_info.minor}"
    # In the macOS application, `sys.prefix` is the directory Contents/Frameworks.
    prefix = Path(sys.prefix)
    directories = [prefix, prefix / "bin", prefix.parent / "MacOS", Path(sys.executable).parent]
    path = os.pathsep.join(map(str, directories))
    executable = shutil.which(versioned_name, path=path) or shutil.which("python", path=path)
    require(
        executable,
        f"The Python interpreter of this QGIS, {versioned_name}, is not in {sys.prefix}. "
        "Reinstall QGIS with its Python package.",
    )
    return str(executable)


def run_python(
    arguments: Sequence[str | Path],
    variables: Mapping[str, str],
    is_cancelled: Callable[[], bool],
    handle_line: Callable[[str], None],
) -> ProcessResult:
    """Run Python with `arguments`, and pass each line of its output to `handle_line`.

    The child has the environment and module search path of QGIS, overridden by `variables`. If
    `is_cancelled()` becomes true, the child is killed and `CancelledError` is raised.
    """
    # The child runs in an empty temporary directory, so no local file can shadow a module. Deleting
    # the directory also removes any files that a killed child leaves in it.
    with TemporaryDirectory(prefix="landgrain-", ignore_cleanup_errors=True) as working_directory:
        default_variables = {
            # The macOS interpreter finds its standard library only through this variable.
            "PYTHONHOME": sys.base_prefix,
            "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),
            "PYTHONIOENCODING": "utf-8",
            "PYTHONUNBUFFERED": "1",
            "TMPDIR": working_directory,
        }
        environment = QProcessEnvironment.systemEnvironment()
        for name, value in {**default_variables, **variables}.items():
            environment.insert(name, value)
        process = QProcess()
        process.setProcessEnvironment(environment)
        process.setWorkingDirectory(working_directory)
        process.setProcessChannelMode(QProcess.ProcessChannelMode.MergedChannels)
        process.start(find_python_executable(), list(map(str, arguments)))
        if not process.waitForStarted():
            raise InputError(f"Cannot start {process.program()}: {process.errorString()}.")
        try:
            output = _read_until_exit(process, is_cancelled, handle_line)
        finally:
            process.kill()
            process.waitForFinished()
    has_crashed = process.exitStatus() == QProcess.ExitStatus.CrashExit
    return ProcessResult(process.exitCode(), has_crashed, output)


def _read_until_exit(
    process: QProcess, is_cancelled: Callable[[], bool], handle_line: Callable[[str], None]
) -> str:
    """Pass each non-blank line of `process` to `handle_line`, and return all those lines."""
    lines = []
    is_running = True
    while is_running:
        process.waitForFinished(POLL_INTERVAL_MS)
        if is_cancelled():
            raise CancelledError
        is_running = process.state() != QProcess.ProcessState.NotRunning
        while process.canReadLine() or (not is_running and process.bytesAvailable()):
            if line := bytes(process.readLine()).decode(errors="replace").rstrip():
                lines.append(URL_CREDENTIALS_PATTERN.sub("****@", line))
                handle_line(lines[-1])
    return "\n".join(lines)
