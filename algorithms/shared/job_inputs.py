"""Convert the parameter values of a run to workflow settings, and record their provenance."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from qgis.core import QgsProcessingContext, QgsProcessingFeedback

from ... import __version__
from ...core.api.inputs import load_inputs
from ...core.errors import require
from ...core.feedback import Feedback
from ...core.parameters import Parameter
from ...core.products.stac.providers import redact_url
from ...core.raster.source import Source
from .layers import RasterInput
from .sinks import SinkOutput
from .vectors import VectorInput

# These parameters do not affect any result, so they are omitted from the metadata of output files.
EXECUTION_PARAMETERS = ("THREADS", "SCHEDULER")


class JobInputs:
    """Loads the inputs of one run. `load_settings` fills in the attributes.

    Attributes:
        files: every file that the run reads, so that no output overwrites one.
        metadata: the text of each parameter value, by name, to be stored in output rasters.
        reported_keys: the parameters that a report lists: inputs, main settings, changed settings.
    """

    def __init__(
        self,
        algorithm: Any,
        values: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> None:
        self._algorithm = algorithm
        self._values = values
        self._context = context
        self._feedback = feedback
        self.files: list[str | Path] = []
        self.metadata = {"LANDGRAIN": f"{algorithm.name()} {__version__}"}
        self.reported_keys: set[str] = set()

    def load_settings(self, core_feedback: Feedback) -> Any:
        """Return the algorithm's validated settings, with the raster and vector inputs loaded."""
        settings_class = self._algorithm.settings_class
        parameters = settings_class.get_parameters()
        arguments = {
            name: self._convert_to_argument(parameter, self._values[parameter.key])
            for name, parameter in parameters.items()
            if parameter.in_qgis and self._values[parameter.key] is not None
        }
        if "compare" in parameters:
            arguments["compare"] = bool(self._values["REPORT"] or self._values["SCORES"])
        if "elevation" in parameters:
            arguments["elevation"] = bool(self._values["ELEVATION"])
        settings = load_inputs(settings_class.from_arguments(arguments), core_feedback)
        self._record_settings(settings)
        return settings

    def _record_settings(self, settings: Any) -> None:
        """Record parameter values for the output metadata and report, and the input paths."""
        self.reported_keys = {*self.metadata, *self._algorithm.main_parameter_names.split()}
        for name, parameter in self._algorithm.settings_class.get_parameters().items():
            value = getattr(settings, name)
            if name == "seed" or value != parameter.default:
                self.reported_keys.add(parameter.key)
            elif value is False or (name == "window" and getattr(settings, "windows", None)):
                self.reported_keys.discard(parameter.key)  # the parameter had no effect
            # `load_inputs` may have opened further files, such as a cloud mask.
            if hasattr(value, "get_leaf_sources"):
                self._record_source_files(value)
            is_excluded = parameter.key in self.metadata or parameter.key in EXECUTION_PARAMETERS
            if parameter.in_qgis and value is not None and not is_excluded:
                items = np.ravel(np.array(value, object))
                self.metadata[parameter.key] = ",".join(map(str, items))

    def _convert_to_argument(self, parameter: Parameter, value: Any) -> Any:
        """Convert `value` to what `load_inputs` accepts, and record its files and its label.

        A layer becomes a function that opens it.
        """
        items = value if isinstance(value, list) else [value]
        if isinstance(value, Path):
            self.files.append(value)
            self.metadata[parameter.key] = value.name
        elif parameter.kind == "scenes":
            self.files += [path for path in value if isinstance(path, Path)]
            self.metadata[parameter.key] = ", ".join(
                path.name if isinstance(path, Path) else redact_url(path) for path in value
            )
        elif isinstance(value, VectorInput):
            self.files += value.files
            self._require_not_an_output(value)
            self.metadata[parameter.key] = value.source.sourceName()
            if parameter.kind == "table":
                return value.read_table
            return partial(
                value.read_features,
                context=self._context,
                max_feature_count=parameter.max_feature_count,
            )
        elif items and isinstance(items[0], RasterInput):
            self.metadata[parameter.key] = ", ".join(layer.label for layer in items)
            return [partial(self._open_raster, layer) for layer in items]
        return value

    def _require_not_an_output(self, layer: VectorInput) -> None:
        """Raise InputError if an output would overwrite a database table that `layer` reads."""
        for output in self._values.values():
            if isinstance(output, SinkOutput):
                require(
                    not layer.reads_table(output.path or output.server_database, output.table),
                    f"The output table {layer.table_label} is also an input. Choose another name.",
                )

    def _open_raster(self, layer: RasterInput, **options: Any) -> Source:
        """Open `layer` as a raster source, and add the files that it reads to `self.files`."""
        source = layer.open_source(self._context, self._feedback, **options)
        self.files += layer.files
        self._record_source_files(source)
        return source

    def _record_source_files(self, source: Source) -> None:
        """Add every file that `source` reads to `self.files`."""
        self.files += [file for leaf in source.get_leaf_sources() for file in leaf.files]
