"""The algorithm that installs the missing Python libraries and compiles the kernels."""

from typing import Any

from qgis.core import QgsProcessingParameterBoolean

from ..core.precompile import is_cache_current
from .shared import groups, libraries
from .shared.base import Algorithm
from .shared.compilation import compile_kernels
from .shared.parameters import Parameter, attach_help
from .shared.proxy import get_proxy_variables
from .shared.text import tr


class InstallLibraries(Algorithm):
    title = tr("Install libraries")
    summary = tr("Installs the Python libraries that this QGIS lacks, and compiles Landgrain.")
    help_text = tr(
        "Most QGIS installations lack numba and scikit-learn. This downloads them, about 80 MB, "
        "verifies them and installs them into your QGIS profile. It uses the proxy settings of "
        "QGIS, and needs no administrator rights. The libraries that come with QGIS are not "
        "changed.\n\n"
        "It then compiles Landgrain's numerical routines, which takes a few minutes, so that "
        "every algorithm is fast from its first run. If you cancel, a later run continues."
    )
    keywords = tr("numba, scikit-learn, pip, dependencies, setup, missing, dask, stac, compile")
    toolbox_group = groups.PREPARE
    required_libraries = ()

    def declare_parameters(self) -> list[Parameter]:
        return [
            attach_help(QgsProcessingParameterBoolean(name, group.label, False), group.help_text)
            for name, group in libraries.OPTIONAL_GROUPS.items()
        ]

    def get_numeric_output_labels(self) -> dict[str, str]:
        return {"INSTALLED": tr("Number of packages installed")}

    def prepareAlgorithm(self, parameters: dict[str, Any], context: Any, feedback: Any) -> bool:
        """Also read the proxy settings, which are current only on the main thread."""
        self._proxy_variables = get_proxy_variables()
        return super().prepareAlgorithm(parameters, context, feedback)

    def execute(self, values: dict[str, Any], context: Any, feedback: Any) -> dict[str, Any]:
        """Install and compile what is missing, and return the package count as INSTALLED."""
        modules = list(libraries.DEFAULT_MODULES)
        for name, group in libraries.OPTIONAL_GROUPS.items():
            if values[name]:
                modules += group.modules
        if libraries.get_crash_error() and "numba" not in libraries.list_missing_packages():
            # Importing numba may crash QGIS, so only the compiling child process imports it.
            modules.remove("numba")
        installed_packages = self._install_unusable_modules(modules, feedback)
        if installed_packages or libraries.get_crash_error() or not is_cache_current():
            feedback.setProgressText(tr("Compiling the numerical routines"))
            compile_kernels(feedback, feedback.pushInfo)
        else:
            feedback.pushInfo(tr("The numerical routines are compiled already."))
        if installed_packages and any(map(libraries.get_import_error, modules)):
            feedback.pushWarning(tr("Restart QGIS, so that it loads the new libraries."))
        libraries.signals.installation_finished.emit()
        return {"INSTALLED": len(installed_packages)}

    def _install_unusable_modules(self, modules: list[str], feedback: Any) -> list[str]:
        """Install those of `modules` that fail to import, and return the installed packages."""
        from .shared.installer import install_libraries

        import_errors = {
            module: error for module in modules if (error := libraries.get_import_error(module))
        }
        if not import_errors:
            feedback.pushInfo(tr("Every library is installed already."))
            return []
        feedback.pushInfo(" ".join(import_errors.values()))
        feedback.setProgressText(tr("Downloading the libraries"))
        packages = install_libraries(import_errors, self._proxy_variables, feedback)
        feedback.pushInfo(
            tr("Installed {} into {}.").format(", ".join(packages), libraries.get_install_root())
        )
        return packages
