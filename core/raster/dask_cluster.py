"""Run the engine's tasks on a Dask cluster, with the same results as on local threads."""

from __future__ import annotations

import itertools
import os
import pkgutil
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError as DaskCancelledError
from concurrent.futures import Future, wait
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from ... import __version__
from ..errors import CancelledError, InputError, require
from ..feedback import info_handler, log_info_once, raise_if_cancelled
from .grid import Window
from .source import Source

PACKAGE = __name__.partition(".")[0]
CONNECT_TIMEOUT_SECONDS = 4
WORKER_TIMEOUT_SECONDS = 15  # long enough for Dask to restart a killed worker
SETUP_HINT = "See docs/cluster.md."
TLS_HINT = (
    "Check that it runs, and that Dask's configuration names the cluster's certificates in "
    "distributed.comm.tls.ca-file, distributed.comm.tls.client.cert and "
    f"distributed.comm.tls.client.key. Restart QGIS after changing them. {SETUP_HINT}"
)


class _OpaqueValue:
    """A wrapper that stops Dask from traversing `content` in search of tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content


class Cluster:
    """A connection to a Dask cluster whose machines have this version of Landgrain."""

    def __init__(self, scheduler: Any) -> None:
        """Connect to `scheduler`, an address or a `Client`, and check its workers."""
        self._owns_client = isinstance(scheduler, str)
        self.client = _connect_client(scheduler.strip()) if self._owns_client else scheduler
        self._checked_files: set[str] = set()
        self._lock = threading.Lock()
        self._last_poll_time = 0.0
        self._last_worker_time = time.monotonic()
        try:
            raise_if_cancelled()
            self._worker_slots = self._check_workers()
        except BaseException:
            self.close()
            raise
        self.threads = len(self._worker_slots)
        self.max_pending_tasks = 2 * self.threads + 2
        self._worker_cycle = itertools.cycle(self._worker_slots)

    def close(self) -> None:
        if self._owns_client:  # closing the client also cancels its tasks
            self.client.close()

    def _check_workers(self) -> list[str]:
        """Check the installed versions, and return each worker's address once per thread."""
        try:
            self.client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
        except TimeoutError:
            raise InputError(
                f"The Dask scheduler has no workers. Start some. {SETUP_HINT}"
            ) from None
        version_attribute = f"{PACKAGE}:__version__"
        versions = self.client.run(pkgutil.resolve_name, version_attribute, on_error="return")
        try:
            versions["its scheduler"] = self.client.run_on_scheduler(
                pkgutil.resolve_name, version_attribute
            )
        except ImportError as error:
            versions["its scheduler"] = error
        for machine, version in versions.items():
            description = f"Landgrain {version}" if isinstance(version, str) else "no Landgrain"
            require(
                version == __version__,
                f"On the Dask cluster, {machine} has {description}. Install {__version__} "
                f"there. {SETUP_HINT}",
            )
        thread_counts = self.client.nthreads()
        return [
            worker
            for thread_index in range(max(thread_counts.values()))
            for worker in thread_counts
            if thread_index < thread_counts[worker]
        ]

    def create_remote_task(self, task: Callable, leaves: Sequence[Source]) -> Callable:
        """Return a function that runs `task` on a worker. `task` is serialized only once."""
        if unchecked_leaves := [
            leaf for leaf in leaves if not self._checked_files.issuperset(leaf.files)
        ]:
            sizes = {name: _get_file_size(name) for leaf in unchecked_leaves for name in leaf.files}
            errors = self.client.run(
                _check_files, _OpaqueValue(unchecked_leaves), sizes, on_error="return"
            )
            for worker, error in errors.items():
                require(
                    not error,
                    f"The Dask worker {worker} cannot read the input: {str(error).rstrip('.')}. "
                    "Workers need GDAL, and the same files under the same paths.",
                )
            self._checked_files.update(sizes)
        # The payload is sent with `client.submit`, not `client.scatter`, so that the scheduler
        # can send it again if a worker dies.
        return partial(
            self._run_remotely,
            self.client.submit(_return_payload, _OpaqueValue((task, leaves)), pure=False),
        )

    def require_writable_directory(self, directory: Path) -> None:
        for worker, is_writable in self.client.run(os.access, str(directory), os.W_OK).items():
            require(
                is_writable,
                f"The Dask worker {worker} cannot write in {directory.parent}. For a mosaic, "
                "workers need that directory under the same path. Choose a shared directory, or a "
                ".tif output.",
            )

    def _run_remotely(self, payload: Any, item: Any) -> Any:
        """Run the task in `payload` on `item` on a worker, and return its result."""
        # By default, Dask would queue every task on the worker that already holds the payload.
        placement = {"workers": [next(self._worker_cycle)], "allow_other_workers": True}
        future = None
        local_future: Future[_OpaqueValue] = Future()
        try:
            future = self.client.submit(
                _run_on_worker, payload, _OpaqueValue(item), __version__, pure=False, **placement
            )
            # `future.result()` blocks forever if the last worker dies during the transfer, so it
            # runs on a separate thread while this one polls the workers.
            threading.Thread(target=_fetch_result, args=(future, local_future), daemon=True).start()
            while not wait([local_future], 0.1).done:
                raise_if_cancelled()
                self._require_workers()
            result, messages = local_future.result().content
        except (InputError, CancelledError):
            raise
        except (Exception, DaskCancelledError) as error:
            raise InputError(
                f"The Dask cluster failed ({type(error).__name__}: {str(error)[:200]}). Check its "
                "logs."
            ) from error
        finally:
            if future is not None:
                future.release()
        for message in messages:
            log_info_once(message)
        return result

    def _require_workers(self) -> None:
        """Raise `InputError` if the scheduler is gone, or no worker appears within the timeout."""
        require(
            self.client.status == "running",
            "The Dask scheduler has gone. Start it again, or leave SCHEDULER empty.",
        )
        with self._lock:
            current_time = time.monotonic()
            if current_time > self._last_poll_time + 1:
                self._last_poll_time = current_time
                if self.client.nthreads():
                    self._last_worker_time = current_time
        require(
            self._last_poll_time < self._last_worker_time + WORKER_TIMEOUT_SECONDS,
            "The Dask cluster has lost all its workers. Check their logs.",
        )


def _fetch_result(remote_future: Any, local_future: Future[_OpaqueValue]) -> None:
    """Wait for the Dask `remote_future`, and pass its result or exception to `local_future`."""
    try:
        local_future.set_result(remote_future.result())
    except Exception as error:
        local_future.set_exception(error)


def _connect_client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            f"SCHEDULER needs the library distributed ({error}). Run 'Install libraries' with "
            "Dask, or leave SCHEDULER empty."
        ) from None
    require(
        address.startswith(("tcp://", "tls://")),
        f"SCHEDULER is '{address}'. Write it like tcp://host:8786.",
    )
    # Allocate and initialize separately, so that a client that fails to connect can be closed. If
    # the garbage collector closes it, its finalizer can block the event loop of the next client.
    client = Client.__new__(Client)
    try:
        Client.__init__(client, address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        if getattr(client, "status", "") == "connecting":
            client.close()
        if address.startswith("tls://"):
            raise InputError(
                f"No TLS connection could be made to the Dask scheduler at {address[:100]}: "
                f"{str(error)[:150].rstrip('.')}. {TLS_HINT}"
            ) from error
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one, or leave SCHEDULER empty."
        ) from error
    return client


def _get_file_size(name: str) -> int | None:
    return Path(name).stat().st_size if Path(name).is_file() else None


def _check_files(leaves: _OpaqueValue, sizes: dict[str, int | None]) -> str:
    """On a worker, return an error message if a file is absent or differs in size, else ""."""
    for name, size in sizes.items():
        # Sidecar files of statistics and overviews may be created or deleted at any time.
        if _get_file_size(name) != size and not name.endswith((".aux.xml", ".ovr")):
            return f"{name} is missing there, or is another file"
    for leaf in leaves.content:
        leaf.read(Window(0, 0, 1, 1))
    return ""


def _return_payload(payload: _OpaqueValue) -> _OpaqueValue:
    """Return `payload` unchanged. As a Dask task, this stores it on the cluster."""
    return payload


def _run_on_worker(payload: _OpaqueValue, item: _OpaqueValue, version: str) -> _OpaqueValue:
    """Run the task in `payload` on `item`, and return its result and its log messages."""
    require(
        version == __version__,
        f"A Dask worker that joined has Landgrain {__version__}. Install {version} there.",
    )
    task, leaves = payload.content
    messages: list[str] = []
    with ExitStack() as exit_stack:
        exit_stack.callback(info_handler.reset, info_handler.set(messages.append))
        for leaf in leaves:
            exit_stack.enter_context(leaf.open_for_pass())
        return _OpaqueValue((task(item.content), messages))
