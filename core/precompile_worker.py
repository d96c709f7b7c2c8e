"""A worker process of `precompile`. Its argument is a directory that all workers share."""

import gc
import logging
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

from .precompile import print_progress
from .precompile_codegen import skip_machine_code_of_helpers
from .precompile_workloads import WORKLOADS, Inputs

HEARTBEAT_INTERVAL_SECONDS = 0.5
# numba's compiler allocates millions of objects. At the default threshold of the garbage
# collector, collections take a tenth of the time.
GC_THRESHOLD = 100_000


def _exit_with_parent() -> None:
    """Write blank lines to the parent's pipe, and exit as soon as it is closed."""
    with suppress(OSError):
        while True:
            os.write(sys.stdout.fileno(), b"\n")
            time.sleep(HEARTBEAT_INTERVAL_SECONDS)
    os._exit(1)


def run_unclaimed_workloads(shared_directory: Path) -> None:
    """Run, in order, each workload that no other worker has claimed in `shared_directory`."""
    inputs = Inputs(Path(mkdtemp(dir=shared_directory)))
    for index, (name, run_workload) in enumerate(WORKLOADS.items()):
        try:
            (shared_directory / f"{index}.claim").touch(exist_ok=False)
        except FileExistsError:
            continue
        print_progress(index / len(WORKLOADS), f"Compiling: {name}")
        run_workload(inputs)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    logging.disable()  # the workloads' warnings concern only their synthetic data
    gc.set_threshold(GC_THRESHOLD)
    skip_machine_code_of_helpers()
    run_unclaimed_workloads(Path(sys.argv[1]))
