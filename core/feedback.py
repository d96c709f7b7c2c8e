"""Logging, progress reporting and cancellation of a run."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar

from .errors import CancelledError

_log = logging.getLogger("landgrain")

# The engine sets these two variables for each task, on whichever thread runs it.
cancellation_callback: ContextVar[Callable[[], bool]] = ContextVar(
    "cancellation_callback", default=lambda: False
)
info_handler: ContextVar[Callable[[str], None]] = ContextVar("info_handler", default=_log.info)
# The engine sets this variable only for the thread that created it.
warning_handler: ContextVar[Callable[[str], None]] = ContextVar(
    "warning_handler", default=_log.warning
)
# The engine closes this stack when the run ends, after its files. It owns temporary input files.
run_exit_stack: ContextVar[ExitStack] = ContextVar("run_exit_stack")


def log_info_once(message: str) -> None:
    """Log `message` from inside a task. A run logs each distinct message once."""
    info_handler.get()(message)


def log_warning_once(message: str) -> None:
    """Log a warning from code without access to the engine, once per run and message."""
    warning_handler.get()(message)


def raise_if_cancelled() -> None:
    """Raise `CancelledError` if the run is cancelled or has ended. Call it in long loops."""
    if cancellation_callback.get()():
        raise CancelledError


class Feedback:
    """Logs to the `landgrain` logger. Subclass it for a progress bar and a cancel button."""

    def info(self, message: str) -> None:
        _log.info(message)

    def warn(self, message: str) -> None:
        _log.warning(message)

    def set_progress(self, fraction: float) -> None:
        """Receive the progress as a non-decreasing `fraction` from 0 to 1."""

    def is_cancelled(self) -> bool:
        return False
