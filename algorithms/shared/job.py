"""One run of an algorithm: load its inputs, provide its engine, and write its outputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsProcessingContext,
    QgsProcessingFeedback,
)

from ...core.api.inputs import get_main_grid
from ...core.atomic_write import OutputTransaction, is_mosaic
from ...core.errors import InputError
from ...core.feedback import Feedback
from ...core.modeling.base.model import Model
from ...core.raster.engine import Engine
from ...core.raster.grid import Bounds, Grid
from ...core.raster.predicted import PredictedSource
from ...core.raster.preview import Preview
from ...core.raster.source import Source
from ...core.raster.writer import (
    RasterOutputSpec,
    parse_creation_options,
    require_geotiff,
    write_rasters,
)
from ...core.vector.table import Table
from .job_inputs import JobInputs
from .sinks import SinkOutput, assign_table_names
from .styles import RasterOutput, apply_qml, is_landgrain_style, register_post_processor, to_qml
from .table_files import TableFileWriter
from .tables import write_feature_copy, write_table

if TYPE_CHECKING:
    from ...core.report.page import Report
    from ...core.vector.features import Features

# A loaded layer is drawn above those with a lower sort key. Other rasters have the key 0.
RASTER_SORT_KEYS = {"OUTPUT": 1, "APPLICABILITY": 2}
VECTOR_SORT_KEY = 3


class _ProcessingFeedback(Feedback):
    """Forwards the core's messages and progress to QGIS, and collects warnings for the report."""

    def __init__(self, feedback: QgsProcessingFeedback) -> None:
        self.feedback = feedback
        self.warnings: list[str] = []

    def info(self, message: str) -> None:
        self.feedback.pushInfo(message)

    def warn(self, message: str) -> None:
        self.feedback.pushWarning(message)
        self.warnings.append(message)

    def set_progress(self, fraction: float) -> None:
        self.feedback.setProgress(100 * fraction)

    def is_cancelled(self) -> bool:
        return self.feedback.isCanceled()


class Job:
    """The state of one run, which `Algorithm.run_job` receives.

    `job["NAME"]` is the value of a parameter. For an output it is the destination, or None if the
    output was not requested. Outputs are written to temporary paths, and replace their
    destinations only when the context of `open_transaction` exits without an exception.
    """

    settings: Any  # the algorithm's Settings, with the raster and vector inputs loaded
    grid: Grid  # the grid of the main raster input

    def __init__(
        self,
        algorithm: Any,
        values: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> None:
        self.algorithm = algorithm
        self.context = context
        self.feedback = feedback
        sinks = {name: value for name, value in values.items() if isinstance(value, SinkOutput)}
        self.values: dict[str, Any] = values | assign_table_names(sinks)
        self._core_feedback = _ProcessingFeedback(feedback)
        thread_count = values.get("THREADS") or max(context.maximumThreads(), 0)
        self.engine = Engine(thread_count, values.get("SCHEDULER"), self._core_feedback)
        self.results: dict[str, Any] = {}
        self._inputs = JobInputs(algorithm, self.values, context, feedback)
        # Both dictionaries are keyed by output name.
        self._temporary_paths: dict[str, Path] = {}
        self._temporary_style_paths: dict[str, Path] = {}

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    @contextmanager
    def open_transaction(self) -> Iterator[Job]:
        """Load the inputs and reserve the outputs on entry; commit the outputs on exit.

        Invalid inputs and unwritable outputs thus raise InputError before the computation starts.
        """
        self._creation_options = parse_creation_options(self.values.get("CREATION_OPTIONS") or "")
        output_types = {
            parameter.name(): parameter.type()
            for parameter in self.algorithm.destinationParameterDefinitions()
        }
        destinations = {name: self[name] for name in output_types if self[name]}
        raster_names = [name for name in destinations if output_types[name] == "rasterDestination"]
        for name in raster_names:
            require_geotiff(destinations[name])
        with self.engine:
            self.settings = self._inputs.load_settings(self._core_feedback)
            self.grid = get_main_grid(self.settings)
            self._get_extent_bounds(self.grid)  # validates EXTENT
            self._transaction = OutputTransaction(self._inputs.files)
            self._table_writer = TableFileWriter(self._transaction)
            with closing(self._table_writer), self._transaction:
                self._reserve_outputs(destinations, raster_names)
                yield self
                self._table_writer.write_new_databases()
                self._core_feedback.set_progress(1)
                self.engine.poll_feedback()

    def _reserve_outputs(self, destinations: dict[str, Any], raster_names: list[str]) -> None:
        """Reserve a temporary path for each of `destinations`, and a .qml file for each raster."""
        for name, destination in destinations.items():
            if isinstance(destination, SinkOutput):
                self._table_writer.reserve_output(destination)
            else:
                self._temporary_paths[name] = self._transaction.reserve_temporary_path(destination)
                self.results[name] = destination
        for name in raster_names:
            self._reserve_style_file(name)
            if is_mosaic(self._temporary_paths[name]):
                self.engine.require_shared_directory(self._temporary_paths[name].parent)

    def _reserve_style_file(self, name: str) -> None:
        """Reserve the .qml sidecar of raster output `name`.

        It is skipped if Landgrain did not write the existing file, or if an input or another output
        uses that path.
        """
        style_path = Path(self[name]).with_suffix(".qml").resolve()
        # A style must not share an input's stem: for an output scene.tif and an input scene.img,
        # QGIS would apply scene.qml to the input too.
        unavailable_paths = {
            *self._transaction.temporary_paths,
            *(file.resolve().with_suffix(".qml") for file in self._transaction.inputs),
        }
        if style_path.exists() and not is_landgrain_style(style_path):
            self._core_feedback.info(
                f"{style_path.name} is not a style from Landgrain, so it is not overwritten."
            )
        elif style_path not in unavailable_paths:
            self._temporary_style_paths[name] = self._transaction.reserve_temporary_path(style_path)

    def discard_output(self, name: str) -> None:
        """Discard the reserved output `name`, so that it is neither written nor loaded."""
        layers_to_load = self.context.layersToLoadOnCompletion()
        layers_to_load.pop(self.results.pop(name), None)
        self.context.setLayersToLoadOnCompletion(layers_to_load)
        self._transaction.discard_output(self._temporary_paths.pop(name))
        if name in self._temporary_style_paths:
            self._transaction.discard_output(self._temporary_style_paths.pop(name))
        self.values[name] = None

    def add_metadata(self, **items: str) -> None:
        """Add metadata `items` to the rasters that are written after this call."""
        self._inputs.metadata |= items

    def set_numeric_outputs(self, **numbers: float) -> None:
        """Set numeric outputs by name. NaN becomes None."""
        self.results |= {
            name: None if math.isnan(value) else float(value) for name, value in numbers.items()
        }

    def write_rasters(
        self, sources: Sequence[Source], outputs: Mapping[str, RasterOutput]
    ) -> dict[str, Preview]:
        """Write the bands of `sources` to `outputs` with their styles, and return the previews.

        With several outputs, each takes the next consecutive bands: as many as its predictor
        produces, or else `RasterOutput.band_count`.
        """
        specs = []
        first_band = 0
        for name, output in outputs.items():
            band_count = len(output.predictor.names) if output.predictor else output.band_count
            band_indices = range(first_band, first_band + band_count) if band_count else None
            first_band += band_count
            dtype, nodata = _get_dtype_and_nodata(output)
            specs.append(
                RasterOutputSpec(
                    self._temporary_paths.get(name),
                    band_indices,
                    dtype,
                    nodata,
                    self._inputs.metadata,
                    output.categories,
                )
            )
        bounds = self._get_extent_bounds(sources[0].grid)
        previews = write_rasters(sources, specs, self.engine, bounds, self._creation_options)
        for (name, output), preview in zip(outputs.items(), previews, strict=True):
            if self[name]:
                self._write_raster_style(name, to_qml(output.style(preview.cells[0])))
        return dict(zip(outputs, previews, strict=True))

    def write_predictions(
        self, feature_source: Source, outputs: Mapping[str, RasterOutput]
    ) -> dict[str, Preview]:
        """Apply the predictors of `outputs` to `feature_source`, and write the requested rasters.

        If REPORT is requested, the remaining outputs are predicted only for their previews.
        """
        requested_outputs = {name: output for name, output in outputs.items() if self[name]}
        preview_outputs = {
            name: output
            for name, output in outputs.items()
            if not self[name] and self.values.get("REPORT")
        }
        grid = feature_source.grid
        predictions = PredictedSource(
            feature_source,
            [output.predictor for output in requested_outputs.values() if output.predictor],
            [output.predictor for output in preview_outputs.values() if output.predictor],
            grid.find_extent_window(self._get_extent_bounds(grid)),
        )
        return self.write_rasters([predictions], requested_outputs | preview_outputs)

    def write_table(
        self,
        name: str,
        build_table: Callable[[], Table],
        style: Callable[[Any], object] | None = None,
    ) -> None:
        """Build and write table output `name` if requested. `style` receives the loaded layer."""
        if self[name]:
            self._write_features(name, partial(write_table, build_table(), self.grid), style)

    def write_feature_copy(
        self,
        name: str,
        input_name: str,
        features: Features,
        added_columns: Mapping[str, np.ndarray],
    ) -> None:
        """Copy `features` of vector input `input_name` to output `name`, with `added_columns`."""
        source = self[input_name].source
        self._write_features(name, partial(write_feature_copy, source, features, added_columns))

    def _write_features(
        self, name: str, write: Callable[..., str], style: Callable[[Any], object] | None = None
    ) -> None:
        """Write vector output `name` by calling `write(output, memory_path, context)`.

        `style` is called with the layer when QGIS loads it.
        """
        with self._table_writer.stage_output(self[name]) as memory_path:
            self.results[name] = write(self[name], memory_path, self.context)
        if memory_path:
            self[name].load_on_completion(self.context)
        register_post_processor(
            self.context, self.results[name], style or (lambda _: None), VECTOR_SORT_KEY
        )

    def write_file(self, name: str, build_content: Callable[[], bytes]) -> None:
        """Write the bytes from `build_content` to file output `name`, if it is requested."""
        if self[name]:
            self._temporary_paths[name].write_bytes(build_content())

    def write_model(self, model: Model) -> None:
        """Write `model` as JSON to the MODEL output, if it is requested."""
        if self["MODEL"]:
            from ...core.modeling.persistence.model_file import serialize_model

            self._temporary_paths["MODEL"].write_bytes(serialize_model(model))

    def write_report(self, report: Report) -> None:
        """Write `report` as HTML to the REPORT output, with the run's settings and warnings."""
        from ...core.report.page import RunRecord, render_report

        labels = {
            parameter.name(): parameter.description()
            for parameter in self.algorithm.parameterDefinitions()
        }
        metadata = self._inputs.metadata
        reported_values = {
            name: metadata[name]
            for name in labels
            if name in self._inputs.reported_keys and name in metadata
        }
        run_record = RunRecord(
            self.algorithm.displayName(), reported_values, labels, self._core_feedback.warnings
        )
        html = render_report(report, run_record)
        self._temporary_paths["REPORT"].write_text(html, encoding="utf-8")

    def _write_raster_style(self, name: str, qml: str) -> None:
        """Write the .qml sidecar of output `name`, and apply it to the layer when QGIS loads it."""
        if name in self._temporary_style_paths:
            self._temporary_style_paths[name].write_text(qml, encoding="utf-8")
        register_post_processor(
            self.context, self[name], partial(apply_qml, qml), RASTER_SORT_KEYS.get(name, 0)
        )

    def _get_extent_bounds(self, grid: Grid) -> Bounds | None:
        """Return EXTENT in the CRS of `grid`, or None if it is not set."""
        if self.values.get("EXTENT") is None:
            return None
        extent, extent_crs = self["EXTENT"]
        if extent_crs.isValid() and grid.crs:
            grid_crs = QgsCoordinateReferenceSystem.fromWkt(grid.crs)
            try:
                transform = QgsCoordinateTransform(
                    extent_crs, grid_crs, self.context.transformContext()
                )
                extent = transform.transformBoundingBox(extent)
            except QgsCsException:
                raise InputError("EXTENT lies outside the raster's CRS. Change it.") from None
        bounds = extent.xMinimum(), extent.yMinimum(), extent.xMaximum(), extent.yMaximum()
        grid.find_extent_window(bounds)  # raises InputError if the bounds do not overlap the grid
        return bounds


def _get_dtype_and_nodata(output: RasterOutput) -> tuple[type[np.number], float]:
    """Return float32 with NaN, or the smallest integer type that can store `output.nodata`."""
    if output.nodata is None:
        return np.float32, math.nan
    return np.min_scalar_type(output.nodata).type, output.nodata
