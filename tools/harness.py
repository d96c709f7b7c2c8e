"""Harness for tests, benchmarks and the demo: import path, `qgis_process`, a local Dask cluster."""

import atexit
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from zlib import crc32

CHECKOUT = Path(__file__).resolve().parents[1]
SHARED = CHECKOUT.parent / "shared"


def create_scratch_directory() -> Path:
    """Create a temporary directory that is deleted when the interpreter exits."""
    directory = Path(tempfile.mkdtemp(prefix="landgrain-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory


@cache
def plugin_path() -> Path:
    """Return a directory in which the checkout is named `landgrain`, and add it to `sys.path`.

    Cached kernels record module names, so the checkout must never be imported under
    another name.
    """
    # Python under Wine cannot create symbolic links, so there LANDGRAIN_PLUGIN_PATH is set instead.
    directory = Path(os.environ.get("LANDGRAIN_PLUGIN_PATH") or _link_checkout())
    sys.path.insert(0, str(directory))
    return directory


def _link_checkout() -> Path:
    """Create a `landgrain` symlink to the checkout, and return the directory that contains it.

    The path is the same in each run, because numba creates a cache directory for every path.
    """
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    directory = cache_home / "landgrain" / "checkouts" / str(crc32(bytes(CHECKOUT)))
    directory.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (directory / "landgrain").symlink_to(CHECKOUT)
    return directory


@cache
def mirror_shared_directory() -> Path:
    """Return a temporary mirror of `SHARED`, made of symlinks and copies of the VRT files.

    QGIS writes statistics beside a raster and into a VRT, which must not modify the shared data.
    """
    mirror = create_scratch_directory()
    for file in filter(Path.is_file, SHARED.rglob("*")):
        link = mirror / file.relative_to(SHARED)
        link.parent.mkdir(parents=True, exist_ok=True)
        if file.suffix == ".vrt":
            shutil.copyfile(file, link)
        else:
            link.symlink_to(file)
    return mirror


class QgisProcess:
    """The real `qgis_process`, with a scratch profile in which the plugin is enabled."""

    def __init__(
        self, profile: Path | None = None, from_checkout: bool = True, launcher: Sequence[str] = ()
    ) -> None:
        """`launcher` is a command prefix that runs `qgis_process` in another environment."""
        self.profile = profile or create_scratch_directory()
        self.launcher = launcher
        self.environment = os.environ | {
            "QT_QPA_PLATFORM": "offscreen",
            "QGIS_CUSTOM_CONFIG_PATH": str(self.profile),
            "QGIS_PLUGINPATH": str(plugin_path()) if from_checkout else "",
        }
        self.run_subcommand("plugins", "enable", "landgrain").check_returncode()

    def build_command(self, algorithm: str, **parameters: object) -> list[str]:
        """Build the command line that runs `algorithm`: a Landgrain name, an id or a model path."""
        name = algorithm if ":" in algorithm or "/" in algorithm else f"landgrain:{algorithm}"
        value_lists = {
            key: value if isinstance(value, list) else [value] for key, value in parameters.items()
        }
        options = [f"--{key}={value}" for key, values in value_lists.items() for value in values]
        return ["qgis_process", "--json", "run", name, *options]

    def run_subcommand(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Run `qgis_process` with `arguments`, and return the completed process."""
        return self.run_command(["qgis_process", *arguments])

    def run_command(
        self, command: list[str], **options: object
    ) -> subprocess.CompletedProcess[str]:
        """Run `command` with this profile's environment and capture its output, without checking
        it.
        """
        return subprocess.run(
            [*self.launcher, *command],
            env=self.environment,
            capture_output=True,
            text=True,
            **options,
        )

    def run(self, algorithm: str, **parameters: object) -> dict:
        """Return the algorithm's results, or raise RuntimeError with the output of a failed run."""
        process = self.run_command(self.build_command(algorithm, **parameters))
        if process.returncode:
            raise RuntimeError(process.stderr + process.stdout)
        return json.loads(process.stdout)["results"]


class LocalDask:
    """A real scheduler and workers on loopback, started as docs/cluster.md says."""

    def __init__(self) -> None:
        self.directory = create_scratch_directory()
        self.processes = []
        scheduler_file = self.directory / "scheduler.json"
        self._start_process(
            "scheduler",
            "--port=0",
            "--dashboard-address=127.0.0.1:0",
            f"--scheduler-file={scheduler_file}",
        )
        deadline = time.monotonic() + 60
        while not (scheduler_file.exists() and scheduler_file.read_text().endswith("}")):
            if time.monotonic() > deadline:
                raise TimeoutError("the Dask scheduler did not start")
            time.sleep(0.05)
        self.address = json.loads(scheduler_file.read_text())["address"]

    def _start_process(
        self, role: str, *arguments: str, python_path: Path | None = None
    ) -> subprocess.Popen:
        """Start `dask scheduler` or `dask worker`, as `role` says, and return the process."""
        command = [
            sys.executable,
            "-m",
            "dask",
            role,
            "--host=127.0.0.1",
            "--no-dashboard",
            *arguments,
        ]
        environment = os.environ | {"PYTHONPATH": str(python_path or plugin_path())}
        discarded_streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.processes.append(
            subprocess.Popen(command, cwd=self.directory, env=environment, **discarded_streams)
        )
        return self.processes[-1]

    def add_workers(self, count: int, python_path: Path | None = None) -> list[subprocess.Popen]:
        """Start `count` single-threaded workers, which import `landgrain` from `python_path`."""
        from distributed import Client

        with Client(self.address, set_as_default=False) as client:
            expected_count = len(client.nthreads()) + count
            options = (
                self.address,
                "--nthreads=1",
                "--no-nanny",
                "--dashboard-address=127.0.0.1:0",
            )
            workers = [
                self._start_process("worker", *options, python_path=python_path)
                for _ in range(count)
            ]
            client.wait_for_workers(expected_count, timeout=60)
        return workers

    def __enter__(self) -> "LocalDask":
        return self

    def __exit__(self, *exception_info: object) -> None:
        for process in self.processes:
            process.kill()
            process.wait()
