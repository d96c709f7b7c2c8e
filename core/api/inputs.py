"""Load the input arguments of a workflow as raster sources and features.

An argument is a path, an array, a data frame, or a function that opens a QGIS layer. That function
takes the options of `open_raster` for a raster layer, and the target grid for a vector layer.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Map
from ..errors import InputError, require
from ..feedback import Feedback
from ..parameters import (
    RASTER_KINDS,
    VECTOR_KINDS,
    ArgumentColumnName,
    ImagerySettings,
    Parameter,
    ParameterKind,
    Settings,
    SettingsType,
)
from ..raster.cell_size import resample_to_cell_size
from ..raster.data_array import from_xarray
from ..raster.grid import Grid, Window
from ..raster.masks import apply_user_mask
from ..raster.nodata_mask import mask_nodata
from ..raster.source import ArraySource, MetadataView, Source
from ..raster.stack import stack_layers
from ..raster.tile_mosaic import mosaic_tiles
from ..vector.ambiguous_fill import check_ambiguous_fill
from ..vector.area import StudyAreaView, clip_to_area
from ..vector.features import Cell, Features, Mask, build_cell_features, build_mask_features

MAIN_INPUT_KEYS = ("INPUT", "GRID", "SCENES", "BEFORE")


def load_inputs(settings: SettingsType, feedback: Feedback) -> SettingsType:
    """Return a copy of `settings` in which every input is a `Source`, `Grid` or `Features`."""
    return replace(settings, **_InputLoader(settings, feedback).load())


def apply_mask_and_area(source: Source, settings: ImagerySettings) -> Source:
    """Apply MASK and AREA of loaded `settings` to a result, where the main input is no raster."""
    if settings.mask:
        source = apply_user_mask(source, settings.mask)
    return clip_to_area(source, settings.area)


def get_main_grid(settings: Settings) -> Grid:
    """Return the grid of the main input of loaded `settings`."""
    main_input = getattr(settings, _find_main_input_name(settings))
    return main_input if isinstance(main_input, Grid) else main_input.grid


def as_source(raster: Any, detect_fill: bool = True, nodata: Sequence[float] = ()) -> Source:
    """Convert a path, `Map`, `DataArray`, layer opener or array to a `Source`."""
    if isinstance(raster, Source):
        return raster
    if isinstance(raster, str | os.PathLike):
        from ..raster.file import open_raster

        return open_raster(raster, detect_fill=detect_fill, nodata_values=nodata)
    if isinstance(raster, Map):
        return raster.as_source()
    if _is_xarray(raster):
        for value in nodata:  # NODATA applies to stored values, before any scale and offset
            raster = raster.where(raster != value)
        return from_xarray(raster)
    if callable(raster):
        return raster(detect_fill=detect_fill, nodata_values=nodata)
    return ArraySource(raster)


class _InputLoader:
    """Loads the inputs of one settings object. Each dictionary is keyed by parameter name."""

    def __init__(self, settings: Settings, feedback: Feedback) -> None:
        self.settings = settings
        self.feedback = feedback
        self.parameters = {
            name: _resolve_partition_kind(parameter, getattr(settings, name))
            for name, parameter in settings.get_parameters().items()
        }
        self.main_name = _find_main_input_name(settings)
        self.grids: dict[str, Grid] = {}
        self.rasters: dict[str, Source] = {}
        self.raster_lists: dict[str, list[Source]] = {}
        self.features: dict[str, Features] = {}
        # The values of field and column parameters: field names, or the values of a column.
        self.field_arguments = {
            name: argument for name, _, argument in self._select_arguments("field", "column")
        }
        self.scenes: dict[str, Any] = {}

    def load(self) -> dict[str, Any]:
        """Return the loaded value of each input parameter."""
        self._check_required_arguments()
        self._load_main_input()
        self._load_other_rasters()
        self._load_features()
        tables = {
            name: _open_table(argument, parameter.key)
            for name, parameter, argument in self._select_arguments("table")
        }
        self._attach_argument_columns()
        self._apply_mask_and_area()
        self._check_ambiguous_fill()
        # If a name is in both `self.grids` and `self.rasters`, the raster takes precedence.
        return {
            **self.grids,
            **self.scenes,
            **self.rasters,
            **self.raster_lists,
            **self.features,
            **tables,
            **self.field_arguments,
        }

    def _select_arguments(self, *kinds: ParameterKind) -> list[tuple[str, Parameter, Any]]:
        """Return the name, declaration and value of each non-empty parameter of `kinds`."""
        return [
            (name, parameter, argument)
            for name, parameter in self.parameters.items()
            if parameter.kind in kinds and (argument := getattr(self.settings, name)) is not None
        ]

    def _check_required_arguments(self) -> None:
        for name, parameter in self.parameters.items():
            is_empty = getattr(self.settings, name) is None
            require(not (is_empty and parameter.required), f"{parameter.key} is empty. Give it.")

    def _load_main_input(self) -> None:
        """Load the main input with MASK and CLASS_INPUT, which are needed to stack its layers."""
        name = self.main_name
        parameter = self.parameters[name]
        argument = getattr(self.settings, name)
        layers: list[Source] = []
        if parameter.kind == "scenes":
            from ..products.loading import load_scenes

            settings: Any = self.settings
            read_area = partial(
                _open_features, self.parameters["area"], "area", settings.area, field_names=[]
            )
            self.scenes[name] = load_scenes(settings, read_area, self.feedback)
            self.grids[name] = self.scenes[name].grid
        elif parameter.kind == "grid":
            self.grids[name] = self._load_grid(parameter, argument)
        else:
            layers = self._open_layers(parameter, argument)
            self.grids[name] = layers[0].grid

        mask_layers = self._open_optional_layers("mask")
        class_layers = self._open_optional_layers("class_input")
        if mask_layers:
            self.rasters["mask"] = stack_layers(mask_layers, self.feedback, keep_empty=True)
        if class_layers:
            self.raster_lists["class_input"] = class_layers
        if layers:
            if getattr(self.settings, "input_holds_classes", False):
                layers = list(map(_mark_as_categorical, layers))
            layers += map(_mark_as_categorical, class_layers)
            self.rasters[name] = self._stack_layers(parameter, layers, self.rasters.get("mask"))
            self.grids[name] = self.rasters[name].grid

    def _load_grid(self, parameter: Parameter, argument: Any) -> Grid:
        """Return the grid of `argument`: a `Grid`, a tuple of `Grid` arguments, or a raster."""
        if isinstance(argument, Grid):
            return argument
        if isinstance(argument, tuple) and np.ndim(argument[0]) == 0:
            return Grid(*argument)
        return self._open_layers(parameter, argument)[0].grid

    def _load_other_rasters(self) -> None:
        """Open the raster parameters that `_load_main_input` has not loaded."""
        for name, parameter, argument in self._select_arguments(*RASTER_KINDS):
            if name in self.rasters or name in self.raster_lists:
                continue
            layers = self._open_layers(parameter, argument, self.grids[self.main_name])
            if parameter.kind == "rasters":
                self.raster_lists[name] = layers
                self.grids[name] = layers[0].grid
            else:
                self.rasters[name] = self._stack_layers(parameter, layers)
                self.grids[name] = self.rasters[name].grid

    def _open_optional_layers(self, name: str) -> list[Source]:
        """Open the rasters of the parameter `name`, or return [] if it is absent or empty."""
        argument = getattr(self.settings, name, None)
        if argument is None:
            return []
        return self._open_layers(self.parameters[name], argument, self.grids[self.main_name])

    def _open_layers(
        self, parameter: Parameter, argument: Any, main_grid: Grid | None = None
    ) -> list[Source]:
        """Open one raster or a list of them. An array without a grid spans `main_grid`."""
        is_list = isinstance(argument, list | tuple) and all(map(_is_raster_layer, argument))
        rasters = argument if is_list else [argument]
        require(len(rasters), f"{parameter.key} is empty. Choose at least one raster.")
        detect_fill = self.settings.detect_fill and not parameter.holds_codes
        nodata = self._select_nodata(parameter)
        layers = []
        for raster in rasters:
            layer = as_source(raster, detect_fill, nodata)
            if isinstance(layer, ArraySource) or layer is raster:
                shape = layer.grid.window.shape
                if main_grid and isinstance(layer, ArraySource) and layer.grid == Grid(*shape):
                    layer = layer.with_grid(main_grid.with_shape(*shape), parameter.key)
                # `as_source` has already applied NODATA to files and DataArrays.
                layer = mask_nodata(layer, () if _is_xarray(raster) else nodata, detect_fill)
            if parameter.reads_classes:
                layer = layer.as_classes()
                if isinstance(raster, Map) and raster.categories:
                    layer = MetadataView(layer, categories=raster.categories)
            layers.append(layer)
        # `band_files` needs GDAL and in-memory arrays do not, so it is imported only for files.
        if any(layer.files for layer in layers):
            from ..products.band_files import apply_product_metadata

            layers = apply_product_metadata(layers, detect_fill)
        is_reference = parameter.kind == "rasters" and not parameter.holds_codes
        return layers if is_reference else mosaic_tiles(layers)

    def _select_nodata(self, parameter: Parameter) -> Sequence[float]:
        """Return the values of NODATA that apply to the input `parameter`."""
        nodata = self.settings.nodata
        if parameter.holds_codes or not nodata:
            return ()
        if parameter.kind == "rasters" and self.parameters[self.main_name].kind != "grid":
            # NODATA=0 is meant for the border of INPUT. In a reference raster, 0 is zero cover.
            return [value for value in nodata if value != 0]
        return nodata

    def _stack_layers(
        self, parameter: Parameter, layers: list[Source], mask: Source | None = None
    ) -> Source:
        """Stack the bands of `layers` on one grid, resampled to CELL_SIZE if that is set."""
        keep_empty = parameter.keep_empty or parameter.kind != "stack"
        cell_size = getattr(self.settings, "cell_size", None)
        if not cell_size:
            return stack_layers(layers, self.feedback, keep_empty)
        resize = partial(resample_to_cell_size, feedback=self.feedback, metres=cell_size, mask=mask)
        return stack_layers(layers, self.feedback, keep_empty, resize)

    def _load_features(self) -> None:
        """Read each vector parameter into `self.features`, on the grid of its parent raster."""
        for name, parameter, argument in self._select_arguments(*VECTOR_KINDS):
            layer = argument
            if parameter.target_field and isinstance(argument, tuple) and np.ndim(argument[0]) == 2:
                # The argument is a pair of (n, 2) cell positions and their values.
                layer, self.field_arguments[parameter.target_field] = argument
            grid = self.grids.get(parameter.parent, self.grids[self.main_name])
            label = name.replace("_", " ")
            self.features[name] = _open_features(
                parameter, label, layer, grid, self._get_field_names(name)
            )

    def _get_field_names(self, layer_name: str) -> list[Any]:
        """Return the arguments that name fields of the vector input `layer_name`."""
        field_names = []
        for name, parameter in self.parameters.items():
            if parameter.kind == "field" and parameter.parent == layer_name:
                argument = self.field_arguments.get(name)
                if parameter.is_multiple or isinstance(argument, str):
                    field_names.append(argument)
        return field_names

    def _attach_argument_columns(self) -> None:
        """Add values that were passed in place of a field name to their features, as columns."""
        for name, parameter in self.parameters.items():
            argument = self.field_arguments.get(name)
            if argument is None:
                continue
            columns: dict[str, Any] = {}
            if parameter.is_multiple:
                if isinstance(argument, Mapping) or hasattr(argument, "columns"):
                    columns = dict(argument)
                is_single_name = isinstance(argument, str)
                self.field_arguments[name] = [argument] if is_single_name else list(argument)
            elif not isinstance(argument, str):
                column_name = ArgumentColumnName(name)
                columns = {column_name: argument}
                self.field_arguments[parameter.target_field or name] = column_name
            if columns:
                parent = parameter.parent
                require(parent in self.features, f"{name} has values, but there are no {parent}.")
                self.features[parent] = self.features[parent].with_columns(columns)

    def _apply_mask_and_area(self) -> None:
        """Apply the parameters MASK and AREA to the loaded inputs, in place."""
        mask = self.rasters.get("mask")
        area = self.features.get("area")
        image = self.rasters.get(self.main_name)
        if image is None:
            # The workflow clips its own result to AREA. If the main input is only a grid, MASK
            # applies to the finer rasters that are aggregated to it.
            if mask:
                for name, layers in self.raster_lists.items():
                    self.raster_lists[name] = [apply_user_mask(layer, mask) for layer in layers]
            return
        if mask:
            image = apply_user_mask(image, mask)
        if area:
            image = study_area = StudyAreaView.from_area(image, area)
            for name, features in self.features.items():
                if not self.parameters[name].parent:
                    self.features[name] = _shift_to_window(features, study_area.bounds)
        self.rasters[self.main_name] = image

    def _check_ambiguous_fill(self) -> None:
        """Check each raster input for values that could be either undeclared nodata or data."""
        has_mask_or_area = "mask" in self.rasters or "area" in self.features
        for name, parameter, _ in self._select_arguments(*RASTER_KINDS):
            is_main = name == self.main_name
            for layer in self.raster_lists.get(name) or [self.rasters[name]]:
                check_ambiguous_fill(
                    layer,
                    self._select_nodata(parameter),
                    self.features.get("plots") if is_main else None,
                    self.field_arguments.get("fields") or (),
                    is_restricted=has_mask_or_area and is_main,
                )


def _find_main_input_name(settings: Settings) -> str:
    parameters = settings.get_parameters()
    return next(name for name, parameter in parameters.items() if parameter.key in MAIN_INPUT_KEYS)


def _resolve_partition_kind(parameter: Parameter, argument: Any) -> Parameter:
    """Return a parameter of kind "partition" as a raster or as polygons, by its `argument`."""
    if parameter.kind != "partition":
        return parameter
    # QGIS passes a raster layer as a list of functions, and a vector layer as one function.
    is_vector = isinstance(argument, Features) or hasattr(argument, "columns") or callable(argument)
    if isinstance(argument, str | os.PathLike):
        try:
            # Try to open the file as a raster. A suffix such as .gpkg can be raster or vector.
            as_source(argument, detect_fill=False)
        except InputError:
            is_vector = True
    return replace(parameter, kind="polygons" if is_vector else "raster")


def _mark_as_categorical(layer: Source) -> Source:
    view = MetadataView(layer.as_classes(), classes=True)
    return view.with_layer_name("" if layer.layer_name else "classes")


def _is_xarray(value: Any) -> bool:
    return hasattr(value, "dims")


def _is_raster_layer(value: Any) -> bool:
    """Return whether `value` is a complete raster, as opposed to a row or band of a nested list."""
    return (
        callable(value) or isinstance(value, str | os.PathLike | Source | Map) or _is_xarray(value)
    )


def _open_features(
    parameter: Parameter, label: str, layer: Any, grid: Grid, field_names: list[Any]
) -> Features:
    """Convert a path, data frame, layer opener or array to `Features` on `grid`."""
    if isinstance(layer, Features):
        return layer
    if callable(layer):
        return layer(grid)
    if isinstance(layer, str | os.PathLike) or hasattr(layer, "columns"):
        from ..vector.layer_selection import LayerCriteria
        from ..vector.reading import read_features

        criteria = LayerCriteria.from_arguments(parameter.kind == "polygons", field_names)
        return read_features(layer, label, grid, parameter.max_feature_count, criteria)
    if parameter.kind == "polygons":
        return build_mask_features(layer, label, grid)
    return build_cell_features(layer, label)


def _open_table(table: Any, label: str) -> Features:
    """Convert a path, data frame, mapping or layer opener to an `InputTable`."""
    from ..vector.input_table import read_table

    return table(label) if callable(table) else read_table(table, label)


def _shift_to_window(features: Features, window: Window) -> Features:
    """Make cell positions and masks, which refer to the full raster, relative to `window`."""

    def shift_shape(shape: Any) -> Any:
        """Return a cell or mask `shape` in the pixel coordinates of `window`."""
        if isinstance(shape, Cell):
            return Cell(shape.row - window.row, shape.col - window.col)
        if isinstance(shape, Mask):
            cropped = shape.array[window.row : window.bottom, window.col : window.right]
            return Mask(cropped, outside_count=int(shape.array.sum() - cropped.sum()))
        return shape

    return replace(features, shapes=list(map(shift_shape, features.shapes)))
