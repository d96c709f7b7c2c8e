"""The tile engine, which manages threads, memory limits, progress, cancellation and Dask."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from itertools import accumulate, chain, islice
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numba.core import event

from ..errors import CancelledError, require_integer
from ..feedback import (
    Feedback,
    cancellation_callback,
    info_handler,
    log_info_once,
    run_exit_stack,
    warning_handler,
)
from . import tiling
from .chunks import (
    ChunkedFile,
    ChunkStore,
    chunk_store,
    estimate_decoding_bytes,
    split_into_column_strips,
)
from .grid import Window
from .idle_datasets import close_idle_datasets
from .source import ArraySource, Source
from .sparse import find_stored_blocks, require_readable

if TYPE_CHECKING:
    from .dask_cluster import Cluster

Item = TypeVar("Item")
Result = TypeVar("Result")
# The built-in `map`, or its parallel equivalents `Engine.map_tasks` and `Engine.map_subtasks`.
MapFunction = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

MAX_WORKING_BYTES = 400 << 20  # memory budget of all pending tasks together
MAX_THREADS = 12  # each thread's allocator retains about 50 MB of freed memory
MAX_BATCH_BYTES = 8 << 20  # total size of the blocks in one task for a Dask worker
MAX_CACHED_BYTES = 256 << 20
POLL_SECONDS = 0.1


class Engine:
    """Runs tasks in parallel and yields their results in order. Use it in a `with` block.

    With a `scheduler` (a Dask address or `Client`), tasks that read rasters run on its workers.
    Each pass advances the progress bar by `progress_fraction` of its remainder, so progress never
    decreases.
    """

    def __init__(
        self,
        threads: int | None = None,
        scheduler: Any = None,
        feedback: Feedback | None = None,
        tile_side: int | None = None,
    ) -> None:
        threads = threads or os.cpu_count() or 1
        require_integer("THREADS", threads, 1, 1024)
        self.threads = min(threads, MAX_THREADS)
        self.feedback = feedback or Feedback()
        self._scheduler = scheduler
        self._tile_side = tile_side
        self._progress = 0.0
        self._pending_messages: SimpleQueue[str] = SimpleQueue()
        self._logged_messages: set[str] = set()
        self._open_files: set[tuple[str, ...]] = set()
        self._cluster: Cluster | None = None
        self._chunk_store = ChunkStore()
        self._reader_pools: dict[int, ThreadPoolExecutor] = {}

    def __enter__(self) -> Engine:
        with ExitStack() as on_failure:
            self._exit_stack = on_failure
            self._stop_event = threading.Event()
            input_resources = self._exit_stack.enter_context(ExitStack())
            self._exit_stack.callback(run_exit_stack.reset, run_exit_stack.set(input_resources))
            self._exit_stack.callback(close_idle_datasets)
            self._exit_stack.callback(
                cancellation_callback.reset, cancellation_callback.set(self.feedback.is_cancelled)
            )
            for variable, handler in (
                (info_handler, self._pending_messages.put),
                (warning_handler, self._warn_once),
            ):
                self._exit_stack.callback(variable.reset, variable.set(handler))
            self._exit_stack.enter_context(
                event.install_listener("numba:compile", _CompileNotice())
            )
            self._pool = self._open_pool(self.threads)
            self._exit_stack.callback(self._stop_event.set)
            if self._scheduler:
                from .dask_cluster import Cluster

                self._cluster = self.run(Cluster, self._scheduler)
                self._exit_stack.callback(self._cluster.close)
                self._cluster_pool = self._open_pool(self._cluster.max_pending_tasks)
                self.feedback.info(f"Using {self._cluster.threads} threads on the Dask cluster.")
            self._exit_stack = on_failure.pop_all()
        return self

    def _open_pool(self, threads: int) -> ThreadPoolExecutor:
        pool = ThreadPoolExecutor(threads, "landgrain")
        # A cancelled run need not wait for its tasks, unless they write files: see `stop`.
        self._exit_stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        return pool

    def __exit__(self, *error: object) -> None:
        self._stop_event.set()
        self._chunk_store.prepare_pass([], is_read_again=False)
        self._exit_stack.close()

    def stop(self) -> None:
        """Cancel all local tasks, and wait until the running ones have ended."""
        self._stop_event.set()
        for pool in (self._pool, *self._reader_pools.values()):
            pool.shutdown(cancel_futures=True)

    def require_shared_directory(self, directory: Path) -> None:
        """Raise `InputError` if a Dask worker cannot write in `directory`."""
        if self._cluster:
            self.run(self._cluster.require_writable_directory, directory)

    def _warn_once(self, message: str) -> None:
        if message not in self._logged_messages:
            self._logged_messages.add(message)
            self.feedback.warn(message)

    def poll_feedback(self) -> None:
        """Log queued task messages, and raise `CancelledError` if the user has cancelled."""
        while not self._pending_messages.empty():
            message = self._pending_messages.get()
            if message not in self._logged_messages:
                self._logged_messages.add(message)
                self.feedback.info(message)
        if self.feedback.is_cancelled():
            raise CancelledError

    def map_tasks(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        progress_fraction: float = 0.0,
        reads: Sequence[Source] = (),
        task_bytes: int = tiling.TILE_BYTES,
        postprocess: Callable[[Item, Result], Result] = lambda _, result: result,
        last_pass: bool = False,
    ) -> Iterator[Result]:
        """Yield `postprocess(item, task(item))` for each of `items`, in order.

        `reads` lists the sources that `task` reads. If there are any, `task` may run on a Dask
        worker and must be picklable. `postprocess` runs on a local thread, in no fixed order.
        `task_bytes` is the memory that one task needs. Unless this is the `last_pass` over the
        files, their decoded chunks are cached.
        """
        leaves = _collect_leaf_sources(reads)
        for leaf in leaves:
            if leaf.files not in self._open_files:
                self._open_files.add(leaf.files)
                self._exit_stack.enter_context(leaf.open_for_pass())
        file_bands = _collect_file_bands(reads)
        if file_bands:
            self._chunk_store.prepare_pass(file_bands, is_read_again=not last_pass)
        if self._cluster and leaves and all(leaf.is_shareable for leaf in leaves):
            task = self.run(self._cluster.create_remote_task, task, leaves)
            pool = self._cluster_pool
            max_pending = self._cluster.max_pending_tasks
        else:
            pool = self._choose_local_pool(estimate_decoding_bytes(file_bands))
            # With one thread, the caller's work on a result must not overlap the next task.
            max_pending = 1 if self.threads == 1 else 2 * self.threads + 2
        max_pending = max(1, min(max_pending, MAX_WORKING_BYTES // task_bytes))
        return self._iter_results(
            pool, lambda item: postprocess(item, task(item)), items, progress_fraction, max_pending
        )

    def _choose_local_pool(self, decoding_bytes: int) -> ThreadPoolExecutor:
        """Return a pool whose threads, at `decoding_bytes` each, fit in the memory budget."""
        thread_count = max(MAX_WORKING_BYTES // decoding_bytes, 2)
        if thread_count >= self.threads:
            return self._pool
        # Reuse the same few threads, because each thread retains the memory that it has freed.
        if thread_count not in self._reader_pools:
            self._reader_pools[thread_count] = self._open_pool(thread_count)
        return self._reader_pools[thread_count]

    def _iter_results(
        self,
        pool: ThreadPoolExecutor,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        progress_fraction: float,
        max_pending: int,
    ) -> Iterator[Result]:
        """Yield `task(item)` in order and report progress, with at most `max_pending` futures."""
        initial_progress = self._progress
        progress_span = (1 - self._progress) * progress_fraction
        remaining_items = iter(items)
        futures: deque[Future[Result]] = deque()
        try:
            for finished_count in range(1, len(items) + 1):
                for item in islice(remaining_items, max_pending - len(futures)):
                    futures.append(pool.submit(self._run_in_context, task, item))
                self._wait_for_future(futures[0])
                self._progress = initial_progress + progress_span * finished_count / len(items)
                self.feedback.set_progress(self._progress)
                yield futures.popleft().result()
            self.poll_feedback()
        finally:
            for future in futures:
                future.cancel()

    def _wait_for_future(self, future: Future[Result]) -> Future[Result]:
        self.poll_feedback()
        while not wait([future], POLL_SECONDS).done:
            self.poll_feedback()
        return future

    def _run_in_context(self, task: Callable[[Item], Result], item: Item) -> Result:
        """Set this thread's logging, cancellation and chunk store, and return `task(item)`."""
        info_handler.set(self._pending_messages.put)
        cancellation_callback.set(self._stop_event.is_set)
        chunk_store.set(self._chunk_store)
        return task(item)

    def run(
        self, task: Callable[..., Result], *arguments: Any, progress_fraction: float = 0.0
    ) -> Result:
        """Return `task(*arguments)`, computed on a pool thread so that the user can cancel."""
        (result,) = self.map_tasks(lambda _: task(*arguments), [None], progress_fraction)
        return result

    def submit_task(self, task: Callable[[], Result]) -> Callable[[], Result]:
        """Start `task` in the background, and return a function that waits for its result."""
        future = self._pool.submit(self._run_in_context, lambda _: task(), None)
        return lambda: self._wait_for_future(future).result()

    def map_subtasks(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Map `task` over `items` from inside another task, on this thread and any idle ones."""
        queue = deque(enumerate(items))
        results = {}

        def process_queue(_: None = None) -> None:
            """Run `task` on items from the shared queue until it is empty."""
            while True:
                try:
                    index, item = queue.popleft()
                except IndexError:
                    return
                results[index] = task(item)

        extra_thread_count = min(self.threads, len(items)) - 1
        futures = [
            self._pool.submit(self._run_in_context, process_queue, None)
            for _ in range(extra_thread_count)
        ]
        process_queue()
        for future in futures:
            if not future.cancel():
                future.result()
        return [results.pop(index) for index in range(len(items))]

    def map_blocks(
        self, task: Callable[[Window], Result], source: Source, progress_fraction: float = 0.0
    ) -> Iterator[Result]:
        """Run `task` on blocks that are fixed to the grid, so sums and samples are reproducible.

        Blocks without a valid cell may be skipped.
        """
        side = tiling.choose_block_side(source)
        blocks = find_stored_blocks(source, side)
        block_bytes = tiling.estimate_task_bytes(source, side)
        batch_size = 1
        if self._cluster:
            # Sending a task to a worker takes longer than a cheap computation on one block.
            min_batch_count = 2 * self._cluster.max_pending_tasks
            batch_size = max(min(len(blocks) // min_batch_count, MAX_BATCH_BYTES // block_bytes), 1)
        batches = [
            blocks[start : start + batch_size] for start in range(0, len(blocks), batch_size)
        ]
        batch_task = partial(_run_on_blocks, task)
        batch_bytes = block_bytes * batch_size
        results = self.map_tasks(batch_task, batches, progress_fraction, [source], batch_bytes)
        return chain.from_iterable(results)

    def map_small_blocks(
        self, task: Callable[[Window], Result], source: Source, progress_fraction: float
    ) -> Iterator[Result]:
        """Like `map_blocks`, on blocks that fit the CPU cache, for tasks that reread cells."""
        return chain.from_iterable(
            self.map_blocks(partial(_run_on_subtiles, task, source), source, progress_fraction)
        )

    def choose_tile_side(self, parts: Sequence[Source]) -> int:
        """Return the tile side, in cells, for computing the rasters `parts` together."""
        return self._tile_side or tiling.choose_tile_side(parts)

    def iter_tiles(
        self,
        parts: Sequence[Source],
        progress_fraction: float = 1.0,
        postprocess: Callable[[int, Window, np.ndarray], Any] = lambda *tile: tile,
        last_pass: bool = True,
        by_rows: bool = False,
    ) -> Iterator[Any]:
        """Yield `postprocess(first_band, window, cells)` for every tile of `parts`.

        The `parts` share a grid, and their bands are numbered consecutively. Splitting a result of
        many bands into parts keeps its tiles large. Tiles come in the order in which the files are
        read fastest, or row by row if `by_rows`.
        """
        require_readable(parts[0], parts[0].grid.window.cell_count)
        side = self.choose_tile_side(parts)
        first_bands = [0, *accumulate(len(part.names) for part in parts)]
        full_window = parts[0].grid.window
        strips = [full_window]
        if not by_rows:
            halo = max(part.halo for part in parts)
            strips = split_into_column_strips(full_window, _collect_file_bands(parts), side, halo)
        jobs = [
            (part_index, tile)
            for strip in strips
            for tile in strip.split(side)
            for part_index in range(len(parts))
        ]
        task_bytes = max(tiling.estimate_task_bytes(part, side) for part in parts)
        return self.map_tasks(
            partial(_read_part, parts),
            jobs,
            progress_fraction,
            parts,
            task_bytes,
            lambda job, cells: postprocess(first_bands[job[0]], job[1], cells),
            last_pass,
        )

    def read_array(self, parts: Sequence[Source], progress_fraction: float = 1.0) -> np.ndarray:
        """Read all bands of `parts` into one (band, row, column) array."""
        full_window = parts[0].grid.window
        array = np.empty(
            (sum(len(part.names) for part in parts), *full_window.shape), parts[0].dtype
        )

        def store_tile(first_band: int, tile: Window, cells: np.ndarray) -> None:
            """Copy one tile's `cells` into the result array, from the band index `first_band`."""
            array[first_band : first_band + len(cells)][tile.get_slices_in(full_window)] = cells

        list(self.iter_tiles(parts, progress_fraction, store_tile))
        return array

    def cache_in_memory(self, source: Source, progress_fraction: float) -> Source:
        """Return an in-memory copy of a file-backed `source`, to speed up repeated passes.

        `source` itself is returned if it exceeds `MAX_CACHED_BYTES` or is read on a Dask cluster.
        """
        byte_count = (
            source.grid.window.cell_count * len(source.names) * np.dtype(source.dtype).itemsize
        )
        if (
            self._cluster
            or byte_count > MAX_CACHED_BYTES
            or not any(leaf.files for leaf in source.get_leaf_sources())
        ):
            return source
        cached = ArraySource(
            self.read_array([source], progress_fraction), source.grid, source.names
        )
        cached.label = source.label
        return cached


def _collect_leaf_sources(sources: Sequence[Source]) -> list[Source]:
    """Return the files and arrays from which `sources` are ultimately computed."""
    return [leaf for source in sources for leaf in source.get_leaf_sources()]


def _collect_file_bands(sources: Sequence[Source]) -> list[tuple[ChunkedFile, Sequence[int]]]:
    """Return each file that `sources` read, with the numbers of the bands that they read."""
    return [entry for leaf in _collect_leaf_sources(sources) for entry in leaf.file_bands]


def _read_part(parts: Sequence[Source], job: tuple[int, Window]) -> np.ndarray:
    """Return the cells for `job`, which is an index into `parts` and a window to read."""
    return parts[job[0]].read_inside(job[1])


def _run_on_blocks(task: Callable[[Window], Result], blocks: Sequence[Window]) -> list[Result]:
    """Return `task(block)` for each window in `blocks`, as one batch."""
    return [task(block) for block in blocks]


def _run_on_subtiles(
    task: Callable[[Window], Result], source: Source, block: Window
) -> list[Result]:
    """Split `block` into subtiles that fit the CPU cache, and return `task` of each."""
    return [task(subtile) for subtile in tiling.split_for_cpu_cache(source, block)]


class _CompileNotice(event.Listener):
    """Logs a message when numba starts to compile a kernel."""

    def on_start(self, _: Any) -> None:
        """Log that numba has started to compile, which explains the delay to the user."""
        log_info_once("Compiling for this computer. That takes some seconds, the first time only.")

    def on_end(self, _: Any) -> None:
        """Ignore the end of a compilation. numba's listener interface requires this method."""
