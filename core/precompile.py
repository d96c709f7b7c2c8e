"""Compile every kernel into the cache: `python -m landgrain.core.precompile`.

Importing this module imports neither numba nor NumPy. The command prints progress lines, which
`parse_progress_line` reads. The first one follows a test of the JIT compiler, so a process that
ends without any cannot run compiled code. On success, the exit status is 0 and
`is_cache_current()` becomes true. The process can be killed at any time: a later run continues
with the kernels that are still missing.
"""

import argparse
import compileall
import hashlib
import os
import platform
import re
import subprocess  # nosec B404
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from .cache_directory import CORE_DIRECTORY, get_cache_directory

MODULE_NAME = f"{__package__}.precompile"  # the argument of `python -m`
# More workers would mostly compile the same kernels at the same time.
DEFAULT_MAX_WORKER_COUNT = 3
PROGRESS_PATTERN = re.compile(r"\[ *(\d+)%\] (.*)")


def is_cache_current() -> bool:
    """Return whether precompilation has completed for this source, numba and processor."""
    try:
        return _get_stamp_path().exists()
    except OSError:
        return False


def parse_progress_line(line: str) -> tuple[int, str] | None:
    """Return the (percent, message) of a progress line, or None for any other output."""
    match = PROGRESS_PATTERN.fullmatch(line.rstrip())
    return (int(match[1]), match[2]) if match else None


def print_progress(fraction: float, message: str) -> None:
    """Print a progress line with one write, so that the lines of workers cannot interleave."""
    print(f"[{int(100 * fraction):3d}%] {message}\n", end="", flush=True)


def _get_stamp_path() -> Path:
    """Return the path of an empty file whose name is a hash of all that invalidates the cache."""
    digest = hashlib.sha256()
    for path in sorted(CORE_DIRECTORY.rglob("*.py")):
        digest.update(path.read_bytes())
    libraries = [_identify_library(name) for name in ("numba", "llvmlite", "numpy")]
    digest.update(repr([sys.implementation.cache_tag, libraries, _identify_processor()]).encode())
    return get_cache_directory() / f"precompiled-{digest.hexdigest()[:16]}"


def _identify_library(name: str) -> tuple[str, int] | None:
    """Return the path and modification time of the module `name`, without importing it."""
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        return None
    return os.path.realpath(spec.origin), Path(spec.origin).stat().st_mtime_ns


def _identify_processor() -> list[str]:
    """Return the processor's model and instruction sets, and numba's overrides of them."""
    overrides = [os.environ.get(name, "") for name in ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES")]
    if sys.platform == "linux":
        cpu_info = Path("/proc/cpuinfo").read_text("utf-8")
        model = re.findall(r"^(?:model name|flags|Features|CPU part)\s*:.*", cpu_info, re.MULTILINE)
    else:
        model = [platform.processor()]
    return [platform.machine(), *sorted(set(model)), *overrides]


def _test_jit_compiler() -> None:
    """Compile and run a trivial function. This can crash where executable memory is forbidden."""
    import numba

    if numba.njit(lambda value: value + 1)(1) != 2:
        raise RuntimeError("A function compiled by numba returned a wrong result.")


def _run_workers(worker_count: int) -> None:
    """Run the workloads in `worker_count` processes, and forward their progress lines.

    If a worker fails, this process ends with the same signal or exit status. Tracebacks are printed
    last, so that the final line of output is an error message.
    """
    error_lines = []
    with TemporaryDirectory(prefix="landgrain-", ignore_cleanup_errors=True) as directory:
        command = [sys.executable, "-m", f"{__package__}.precompile_worker", directory]
        read_descriptor, write_descriptor = os.pipe()
        workers = [
            subprocess.Popen(command, stdout=write_descriptor, stderr=write_descriptor)  # nosec B603
            for _ in range(worker_count)
        ]
        os.close(write_descriptor)
        with os.fdopen(read_descriptor, errors="replace") as output:
            for line in filter(str.strip, output):
                if parse_progress_line(line):
                    print(line, end="", flush=True)
                else:
                    error_lines.append(line)
        exit_statuses = [worker.wait() for worker in workers]
    print(*error_lines, sep="", end="", file=sys.stderr, flush=True)
    for exit_status in filter(None, exit_statuses):
        if exit_status < 0:
            os.kill(os.getpid(), -exit_status)
        sys.exit(exit_status)


def main() -> None:
    """Test the JIT compiler, compile the kernels and the bytecode, and write the stamp file."""
    parser = argparse.ArgumentParser(description="Compile Landgrain's kernels into their cache.")
    default_count = min(os.cpu_count() or 1, DEFAULT_MAX_WORKER_COUNT)
    parser.add_argument("--processes", type=int, choices=range(1, 9), default=default_count)
    worker_count = parser.parse_args().processes

    _test_jit_compiler()
    print_progress(0, "This system runs compiled code.")
    stamp_path = _get_stamp_path()
    for directory in CORE_DIRECTORY.parent.iterdir():
        if directory.name in ("core", "algorithms", "provider"):
            compileall.compile_dir(directory, quiet=2)
    _run_workers(worker_count)
    with suppress(ImportError):
        import_module("matplotlib.font_manager")  # builds the font cache, which reports need
    stamp_path.touch()
    print_progress(1, "All kernels are compiled.")


if __name__ == "__main__":
    main()
