"""Compile the kernels in a child process, so that a crash in compiled code cannot end QGIS."""

import signal
from collections.abc import Callable
from threading import Lock
from typing import Any

from ...core import precompile
from ...core.errors import CancelledError, InputError, require
from . import libraries
from .child_process import POLL_INTERVAL_MS, run_python
from .text import tr

# These signals come from the user or a system shutdown, and say nothing about compiled code.
TERMINATION_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_compilation_lock = Lock()


def compile_kernels(feedback: Any, log_message: Callable[[str], None]) -> None:
    """Fill the kernel cache, or raise `InputError`. One compilation runs at a time.

    `feedback` is a `QgsFeedback` or a `QgsTask`. A crash is recorded in the profile, which
    disables the algorithms until a later compilation succeeds.
    """

    def handle_line(line: str) -> None:
        if progress := precompile.parse_progress_line(line):
            feedback.setProgress(progress[0])
        log_message(progress[1] if progress else line)

    if _compilation_lock.locked():
        log_message(tr("Waiting for the compilation that is already running."))
    while not _compilation_lock.acquire(timeout=POLL_INTERVAL_MS / 1000):
        if feedback.isCanceled():
            raise CancelledError
    try:
        result = run_python(["-m", precompile.MODULE_NAME], {}, feedback.isCanceled, handle_line)
    finally:
        _compilation_lock.release()

    crash_record_path = libraries.get_crash_record_path()
    if result.has_crashed and result.exit_code not in TERMINATION_SIGNALS:
        crash_record_path.parent.mkdir(parents=True, exist_ok=True)
        crash_record_path.write_text(str(result.exit_code))
        raise InputError(libraries.get_crash_error())
    require(
        result.has_succeeded,
        tr("Compiling the numerical routines failed: {}").format(result.last_line[:400]),
    )
    crash_record_path.unlink(missing_ok=True)
