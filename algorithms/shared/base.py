"""The base class of the algorithms. A subclass declares its settings and outputs, and a job."""

from __future__ import annotations

import errno
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
)
from qgis.PyQt.QtGui import QIcon

from ...core.errors import CancelledError, InputError, require
from ...core.parameters import MISSING_CUTOFF_MESSAGE, Settings
from .delimited_text import explain_load_error
from .libraries import check_libraries
from .parameters import Parameter, declare_input_parameters, declare_raster_options
from .requirements import check_platform_versions
from .values import get_raster_open_error, read_parameter_value

if TYPE_CHECKING:
    from .job import Job

REPORT_LIBRARIES = ("matplotlib", "jinja2")
FITTING_LIBRARIES = ("numba", "scipy", "threadpoolctl")
DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
ICON_DIRECTORY = Path(__file__).parents[2] / "icons"


def get_icon_path(name: str) -> str:
    return str(ICON_DIRECTORY / f"{name}.svg")


class Algorithm(QgsProcessingAlgorithm):
    """A Processing algorithm whose id is its class name in lower case.

    A subclass sets the class attributes, and implements `declare_outputs` and `run_job`. The
    methods in camel case implement the interface of `QgsProcessingAlgorithm`.
    """

    title: str
    summary: str
    help_text: str  # paragraphs separated by blank lines
    keywords: str  # comma-separated search terms for the toolbox
    toolbox_group: tuple[str, str]  # the toolbox group as (id, title); the id also names the icon
    required_libraries: tuple[str, ...] = ("numba",)  # the modules that must be importable
    settings_class: type[Settings]
    # The space-separated names of the parameters that are not listed under Advanced.
    main_parameter_names: str

    def declare_outputs(self) -> list[Parameter]:
        """Declare the destination parameters: rasters, tables and files."""
        raise NotImplementedError

    def declare_parameters(self) -> list[Parameter]:
        """Declare all parameters in dialog order: inputs, raster options, then outputs."""
        inputs = declare_input_parameters(self.settings_class, self.main_parameter_names.split())
        outputs = self.declare_outputs()
        writes_rasters = any(output.type() == "rasterDestination" for output in outputs)
        raster_options = declare_raster_options() if writes_rasters else []
        return [*inputs, *raster_options, *outputs]

    def get_numeric_output_labels(self) -> dict[str, str]:
        """Return the label of each numeric output, keyed by the output's name."""
        return {}

    def run_job(self, job: Job) -> None:
        """Run the workflow on `job.settings`, and write its outputs through `job`."""
        raise NotImplementedError

    def createInstance(self) -> Algorithm:
        return type(self)()

    def name(self) -> str:
        return type(self).__name__.lower()

    def displayName(self) -> str:
        return self.title

    def shortDescription(self) -> str:
        return self.summary

    def shortHelpString(self) -> str:
        return "\n".join([self.summary, *self.help_text.split("\n\n")])

    def tags(self) -> list[str]:
        return self.keywords.split(", ")

    def groupId(self) -> str:
        return self.toolbox_group[0]

    def group(self) -> str:
        return self.toolbox_group[1]

    def svgIconPath(self) -> str:
        return get_icon_path(self.groupId())

    def icon(self) -> QIcon:
        return QIcon(self.svgIconPath())

    def initAlgorithm(self, configuration: dict[str, Any] | None = None) -> None:
        was_added = [self.addParameter(parameter) for parameter in self.declare_parameters()]
        for name, label in self.get_numeric_output_labels().items():
            was_added.append(self.addOutput(QgsProcessingOutputNumber(name, label)))
        if not all(was_added):
            raise ValueError(f"{self.name()} declares a parameter or output name twice")

    def canExecute(self) -> tuple[bool, str]:
        """Return (True, ""), or (False, message) if a version or required library is unusable."""
        error_message = check_platform_versions() or check_libraries(self.required_libraries)
        return not error_message, error_message

    def checkParameterValues(
        self, parameters: dict[str, Any], context: QgsProcessingContext
    ) -> tuple[bool, str]:
        """Return QGIS's (is_valid, message), with the cause added if a layer fails to load."""
        is_valid, error_message = super().checkParameterValues(parameters, context)
        if not is_valid and self.canExecute()[0]:
            raster_error = get_raster_open_error(self.parameterDefinitions(), parameters, context)
            error_message = raster_error or error_message
        return is_valid, explain_load_error(error_message, parameters.values())

    def prepareAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> bool:
        """Read the input parameters on the main thread, where layers can be accessed safely."""
        self._deferred_error: InputError | None = None
        try:
            require(*self.canExecute())
            if parameters.get("REPORT"):
                library_error = check_libraries(REPORT_LIBRARIES)
                require(not library_error, library_error)
            self._input_values = {
                parameter.name(): read_parameter_value(parameter, parameters, context)
                for parameter in self.parameterDefinitions()
                if not parameter.isDestination()
            }
        except InputError as error:
            # `processAlgorithm` raises `error` later. If it were raised here, a script that catches
            # the exception would not get its message.
            self._deferred_error = error
        return True

    def processAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> dict[str, Any]:
        """Run the algorithm and return its results, or raise QgsProcessingException."""
        results_or_error = self._execute_and_catch_errors(parameters, context, feedback)
        self._input_values = {}
        self._deferred_error = None
        if isinstance(results_or_error, str):
            # QGIS never frees this exception, so its traceback must reference no arrays or files.
            del parameters, context, feedback
            raise QgsProcessingException(results_or_error)
        return results_or_error

    def _execute_and_catch_errors(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: Any
    ) -> dict[str, Any] | str:
        """Return the results, or the error message if an input or a file operation fails."""
        try:
            if self._deferred_error:
                raise self._deferred_error
            # Reading a destination registers its layer for loading. QGIS would discard layers that
            # were registered on the context of `prepareAlgorithm`, so destinations are read here.
            output_values = {
                parameter.name(): read_parameter_value(parameter, parameters, context)
                for parameter in self.destinationParameterDefinitions()
            }
            require(
                not output_values.get("EXCEEDANCE") or self._input_values["CUTOFF"] is not None,
                MISSING_CUTOFF_MESSAGE,
            )
            return self.execute(self._input_values | output_values, context, feedback)
        except CancelledError:
            context.setLayersToLoadOnCompletion({})
            return {}
        except InputError as error:
            return str(error)
        except OSError as error:
            if error.errno in DISK_FULL_ERRNOS:
                return f"Cannot write the outputs: {error.strerror}. Check the free disk space."
            return f"Cannot use {error.filename or 'a file'}: {error.strerror}."

    def execute(self, values: dict[str, Any], context: Any, feedback: Any) -> dict[str, Any]:
        """Run the algorithm on the parameter `values`, and return its Processing results."""
        from .job import Job

        with Job(self, values, context, feedback).open_transaction() as job:
            self.run_job(job)
        return job.results
