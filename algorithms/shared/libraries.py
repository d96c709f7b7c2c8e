"""Check the required Python libraries, and locate those installed into the QGIS profile."""

import platform
import re
import sys
from collections.abc import Collection, Iterable
from importlib import import_module, invalidate_caches, metadata
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QObject, pyqtSignal

from .text import tr

# Maps each module name to its package name on PyPI and its minimum version.
PACKAGES = {
    "numba": ("numba", (0, 59)),
    "scipy": ("scipy", (1, 10)),
    "sklearn": ("scikit-learn", (1, 6)),
    "threadpoolctl": ("threadpoolctl", (3, 1)),
    "matplotlib": ("matplotlib", (3, 6)),
    "jinja2": ("jinja2", (3, 0)),
    "cftime": ("cftime", (1, 6)),
    "distributed": ("distributed", (2024, 1)),
    "pystac_client": ("pystac-client", (0, 8)),
}
REQUIRED_MODULES = ("numba", "scipy", "sklearn", "threadpoolctl", "matplotlib", "jinja2")
# cftime is small and rarely used, so it is always installed but never required at start-up.
DEFAULT_MODULES = (*REQUIRED_MODULES, "cftime")


class OptionalGroup(NamedTuple):
    """Modules of `PACKAGES` that Install libraries offers with one checkbox."""

    modules: tuple[str, ...]
    label: str
    help_text: str


# The groups of optional libraries, keyed by the name of the checkbox parameter that installs each.
OPTIONAL_GROUPS = {
    "DASK": OptionalGroup(
        ("distributed",), tr("Also install Dask"), tr("Needed only to compute on a cluster.")
    ),
    "STAC": OptionalGroup(
        ("pystac_client",),
        tr("Also install the STAC client"),
        tr("Needed only to get imagery from an online catalog."),
    ),
}


class LibrarySignals(QObject):
    """Tells the desktop when to show and remove its message with the install button."""

    check_failed = pyqtSignal(str, list)  # the message, and the modules that were checked
    installation_finished = pyqtSignal()


signals = LibrarySignals()


def parse_version(version: str) -> tuple[int, ...]:
    """Return the leading numbers of `version`: (2, 9, 0) for "2.9.0.post0", or () if none."""
    match = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, match[0].split("."))) if match else ()


def format_version(numbers: Iterable[int]) -> str:
    return ".".join(map(str, numbers))


def list_missing_packages() -> list[str]:
    """Return the required packages that are absent or too old, without importing any."""
    missing_packages = []
    for module in REQUIRED_MODULES:
        package, min_version = PACKAGES[module]
        distribution = next(iter(metadata.distributions(name=package)), None)
        version = parse_version(distribution.version or "") if distribution else ()
        if find_spec(module) is None or (any(version) and version < min_version):
            missing_packages.append(package)
    return missing_packages


def get_import_error(module: str) -> str:
    """Return a message if `module` is missing, broken or too old, and otherwise ""."""
    package, min_version = PACKAGES[module]
    try:
        version = import_module(module).__version__
    except Exception as error:  # a broken extension module can raise any exception
        if isinstance(error, ModuleNotFoundError) and error.name == module:
            return tr("{} is not installed.").format(package)
        return tr("{} is installed but fails to import ({}). It is in {}.").format(
            package, str(error).strip()[:200], _find_module_directory(module)
        )
    if parse_version(version) < min_version:
        return tr("{} {} in {} is too old.").format(
            package, version, _find_module_directory(module)
        )
    return ""


def _find_module_directory(module: str) -> str:
    """Return the directory that Python imports `module` from. Users often have several copies."""
    spec = PathFinder.find_spec(module)
    if spec is None:
        return tr("an unknown directory")
    locations = spec.submodule_search_locations or [spec.origin or ""]
    return str(Path(next(iter(locations))).parent)


def check_libraries(modules: Collection[str]) -> str:
    """Return why `modules` are unusable, with the remedy, or "" if all are usable."""
    if "numba" in modules and (crash_error := get_crash_error()):
        signals.check_failed.emit(crash_error, list(modules))
        return crash_error
    errors = " ".join(filter(None, map(get_import_error, modules)))
    if not errors:
        return ""
    signals.check_failed.emit(errors, list(modules))
    hint = tr("Run 'Install libraries' in the Landgrain toolbox (landgrain:installlibraries).")
    return f"{errors} {hint}"


def get_crash_record_path() -> Path:
    """Return the file that holds the exit code of the last compilation, if that crashed."""
    return get_install_root() / "compilation-crash.txt"


def get_crash_error() -> str:
    """Return a message if the last compilation crashed, and otherwise ""."""
    path = get_crash_record_path()
    if not path.exists():
        return ""
    return tr(
        "This system cannot run code that numba compiles: a test process crashed (signal or exit "
        "code {}). Landgrain's algorithms are disabled, because they would crash QGIS. Use the "
        "QGIS from conda-forge, or run 'Install libraries' to repeat the test."
    ).format(path.read_text())


def get_install_root() -> Path:
    """Return the directory in the QGIS profile that contains the installations.

    Its name includes the Python version and the architecture, so that incompatible binaries from
    before a QGIS upgrade are never loaded.
    """
    name = f"python{sys.version_info.major}.{sys.version_info.minor}-{platform.machine()}"
    return Path(QgsApplication.qgisSettingsDirPath(), "landgrain", name)


def list_installations() -> list[Path]:
    """Return the installation directories, oldest first.

    Every installation gets a new directory, because Windows cannot replace a loaded library.
    """
    return sorted(get_install_root().glob("[0-9]*"))


def activate_latest_installation() -> None:
    """Prepend the latest installation to `sys.path`.

    It contains only the packages that are missing or unusable in QGIS, so it shadows no others.
    """
    for directory in map(str, list_installations()[-1:]):
        if directory not in sys.path:
            sys.path.insert(0, directory)
            invalidate_caches()
