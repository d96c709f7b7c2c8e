"""Install libraries with pip into the QGIS profile, without changing those that QGIS ships."""

from __future__ import annotations

import json
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from ...core.errors import InputError, require
from . import libraries, pip_download
from .child_process import ProcessResult, run_python
from .pip_errors import RESOLUTION_FAILURE_PATTERN, explain_pip_failure
from .text import tr

# Each package requires a matching version of its companion, so the two are replaced together.
COMPANION_PACKAGES = {"numba": "llvmlite", "distributed": "dask"}
MIN_PIP_VERSION = (23, 1)  # the first pip version whose installation report lists file hashes
PIP_WHEEL_NAME = "pip-26.3.1-py3-none-any.whl"
PIP_WHEEL_SHA256 = "5a08f47025d7d2502ca1434017098ba9ad26ab253cbfde8065aa4accc0d22afb"
PIP_OPTIONS = (
    "--only-binary=:all:",
    "--no-input",
    "--progress-bar=off",
    "--disable-pip-version-check",
    # These options override any installation directory in the user's pip configuration.
    "--no-user",
    "--prefix=",
    "--target=",
)
# Environment variables that disable two user settings of pip: `quiet` hides the cause of an error,
# and `require-virtualenv` prevents the run. No command-line option disables them.
PIP_OVERRIDES = {"PIP_QUIET": "0", "PIP_REQUIRE_VIRTUALENV": "0"}
# A script for `python -S` that imports pip from the directory or wheel in its first argument, and
# leaves the site directories off `sys.path`. `site.main` still runs the start-up hooks, which can
# be needed to locate the TLS libraries on Windows.
PIP_LAUNCHER = """
import runpy, site, sys
search_path = sys.path[1:]
site.main()
sys.path[:] = [sys.argv.pop(1), *search_path]
import pip
del sys.path[0]
runpy.run_module("pip", run_name="__main__", alter_sys=True)
"""


class Pip:
    """Runs pip in a child process, where it sees only the packages in `metadata_directory`."""

    def __init__(self, directory: Path, proxy_variables: Mapping[str, str], feedback: Any) -> None:
        """Locate or download pip. Temporary files are written to `directory`."""
        self.directory, self.proxy_variables, self.feedback = directory, proxy_variables, feedback
        self.metadata_directory = directory / "metadata"
        self.metadata_directory.mkdir()
        self.import_path = _find_pip() or self._download_pip()

    def _download_pip(self) -> Path:
        self.feedback.pushInfo(tr("This QGIS has no recent pip. Fetching a temporary copy."))
        path = self.directory / PIP_WHEEL_NAME
        result = run_python(
            ["-m", pip_download.__name__, path, PIP_WHEEL_SHA256],
            self.proxy_variables,
            self.feedback.isCanceled,
            self.feedback.pushConsoleInfo,
        )
        require(result.has_succeeded, explain_pip_failure(result.output))
        return path

    def resolve_requirements(
        self, requirements: list[str], retained_versions: Mapping[str, str]
    ) -> dict[str, str]:
        """Return the SHA-256 hash of each wheel to install, keyed by "name==version".

        pip sees each package of `retained_versions` as installed and without dependencies. It
        therefore needs no wheel of those versions, and ignores conflicts among them.
        """
        for name, version in retained_versions.items():
            directory = self.metadata_directory / f"{name.replace('-', '_')}-{version}.dist-info"
            directory.mkdir()
            (directory / "METADATA").write_text(
                f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
            )
        constraints_path = self.directory / "constraints.txt"
        constraints_path.write_text("\n".join(map("==".join, retained_versions.items())))
        report_path = self.directory / "report.json"
        self._run_install(
            "--dry-run", "--report", report_path, "--constraint", constraints_path, *requirements
        )
        hashes = {}
        for item in json.loads(report_path.read_bytes())["install"]:
            package = "{name}=={version}".format_map(item["metadata"])
            hashes[package] = item["download_info"]["archive_info"].get("hashes", {}).get("sha256")
            require(
                hashes[package],
                f"No library was installed. The package index gives no SHA-256 hash for {package}, "
                "so it cannot be verified. Set pip's index-url to an index that does.",
            )
        return hashes

    def install_wheels(self, hashes: Mapping[str, str], target_directory: Path) -> None:
        """Download, verify and unpack the wheels that `resolve_requirements` returned."""
        path = self.directory / "requirements.txt"
        path.write_text(
            "\n".join(f"{package} --hash=sha256:{digest}" for package, digest in hashes.items())
        )
        self._run_install(
            "--no-deps", "--require-hashes", "--target", target_directory, "--requirement", path
        )

    def _run_install(self, *arguments: str | Path) -> None:
        """Run `pip install` with its output in the log, and raise `InputError` if it fails."""
        result = self._run_pip(arguments, self.feedback.pushConsoleInfo)
        if result.has_succeeded:
            return
        if RESOLUTION_FAILURE_PATTERN.search(result.output):
            # Only verbose output distinguishes a failed request from a missing wheel.
            result = self._run_pip([*arguments, "-vv", "--retries=0"], lambda line: None)
        raise InputError(explain_pip_failure(result.output))

    def _run_pip(
        self, arguments: Iterable[str | Path], handle_line: Callable[[str], None]
    ) -> ProcessResult:
        return run_python(
            ["-S", "-c", PIP_LAUNCHER, self.import_path, "install", *PIP_OPTIONS, *arguments],
            {**self.proxy_variables, **PIP_OVERRIDES, "PYTHONPATH": str(self.metadata_directory)},
            self.feedback.isCanceled,
            handle_line,
        )


def _find_pip() -> Path | None:
    """Return the directory that contains QGIS's pip, or None if pip is absent or too old."""
    distribution = next(iter(metadata.distributions(name="pip")), None)
    if distribution is None or libraries.parse_version(distribution.version) < MIN_PIP_VERSION:
        return None
    return Path(str(distribution.locate_file("")))


def _get_package_versions(directories: Iterable[str | Path]) -> dict[str, str]:
    """Map normalized package names to release numbers, such as "1.11.4" for "1.11.4+dfsg".

    Earlier `directories` take precedence, as in `sys.path`. Linux distributions ship some packages
    with the placeholder version 0.0.0. These are omitted, so pip installs them where required.
    """
    releases = {}
    for distribution in reversed(list(metadata.distributions(path=list(map(str, directories))))):
        fields = distribution.metadata
        name = re.sub(r"[-_. ]+", "-", fields.get("Name", "")).lower()
        releases[name] = libraries.parse_version(fields.get("Version", ""))
    return {
        name: libraries.format_version(release)
        for name, release in releases.items()
        if name and any(release)
    }


def install_libraries(
    unusable_modules: Collection[str], proxy_variables: Mapping[str, str], feedback: Any
) -> list[str]:
    """Install `unusable_modules`, and return the packages installed, as "name==version".

    `unusable_modules` are keys of `libraries.PACKAGES` that are missing, broken or too old. The
    new installation also replaces every package of the previous one.
    """
    import numpy

    install_root = libraries.get_install_root()
    replaced_packages = {libraries.PACKAGES[module][0] for module in unusable_modules}
    replaced_packages |= set(_get_package_versions(libraries.list_installations()[-1:]))
    replaced_packages |= {COMPANION_PACKAGES.get(name, name) for name in replaced_packages}
    shipped_versions = _get_package_versions(
        entry for entry in sys.path if not Path(entry).is_relative_to(install_root)
    )
    retained_versions = {
        name: version for name, version in shipped_versions.items() if name not in replaced_packages
    }
    # QGIS's GDAL is built against this NumPy, whose metadata may be missing or stale.
    retained_versions["numpy"] = libraries.format_version(
        libraries.parse_version(numpy.__version__)
    )
    requirements = [
        f"{package}>={libraries.format_version(min_version)}"
        for package, min_version in libraries.PACKAGES.values()
        if package in replaced_packages
    ]

    install_root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="partial-", dir=install_root) as temporary_directory:
        target_directory = Path(temporary_directory, "packages")
        pip = Pip(Path(temporary_directory), proxy_variables, feedback)
        hashes = pip.resolve_requirements(requirements, retained_versions)
        pip.install_wheels(hashes, target_directory)
        for old_installation in libraries.list_installations():
            if str(old_installation) not in sys.path:
                shutil.rmtree(old_installation, ignore_errors=True)
        target_directory.rename(install_root / str(time.time_ns()))
    libraries.activate_latest_installation()
    return list(hashes)
