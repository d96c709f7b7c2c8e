"""Align a raster with a saved model: its bands, cell size, radiometry and location."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ...errors import require
from ...raster.cell_size import resize_cells
from ...raster.engine import Engine
from ...raster.geodesy import CellMetrics
from ...raster.grid import Grid
from ...raster.resample import transform_pixel_coordinates
from ...raster.source import MetadataView, Source
from ...raster.stack import Stack, resample_to_grid
from ...statistics.radiometric_normalization import (
    MIN_CORRELATION,
    compute_gain_error,
    compute_inlier_correlation,
    fit_normalization,
    fit_selected_bands,
)
from ...statistics.radiometric_regression import MIN_CELL_COUNT, RadiometricTransform
from ...vector.area import AreaMaskSource
from ...vector.features import Features
from ...vector.locating import read_cells
from ..base.input_schema import ReferencePixels
from ..base.model import Model
from ..preprocessing.one_hot_encoding import select_continuous_bands
from .band_matching import match_bands
from .input_validation import (
    CHECK_BANDS_HINT,
    check_class_codes,
    check_radiometric_shift,
    check_ranges,
    find_shifted_band,
)
from .settings import ApplySettings
from .stored_values import convert_to_model_units

# The input is averaged to the model's cell size if its cells are at least this many times finer.
MIN_AVERAGING_RATIO = 1.1
# A model with moving-window features rejects an input whose cells are this many times coarser.
MAX_COARSENING_RATIO = 1.5
# Widespread change since the training date alters the contrast of an image, as a gain does. A gain
# that is fitted to the training pixels therefore has at least this relative standard error.
MIN_TRAINING_GAIN_ERROR = 0.05
NORMALIZATION_HINT = (
    "To resolve this, give STABLE_AREAS, or set NORMALIZATION to none (the dates are calibrated "
    "already) or majority (most of the raster is unchanged)."
)


class AlignedInput(NamedTuple):
    """An input raster with the bands, cell size and units that a model expects."""

    source: Source
    model: Model  # the model, with its training grid located relative to `source`
    unnormalized: Source | None  # `source` before a normalization that may have removed change


def align_input(settings: ApplySettings, model: Model, engine: Engine) -> AlignedInput:
    """Give INPUT the model's bands and cell size, normalize it to MATCH_TO, and validate it."""
    check = settings.check_bands
    is_calibrated = settings.normalization == "none"
    is_normalized = settings.match_to is not None and not is_calibrated
    source = align_bands(settings.image, model, engine, check, is_normalized)
    if settings.match_to is None or is_calibrated:
        check_band_ranges(source, model, engine, check)
        located_model = locate_model(source, model, engine, check, is_calibrated)
        return AlignedInput(source, located_model, None)
    reference = align_bands(
        append_class_bands(settings.match_to, source, model), model, engine, check
    )
    stable_mask = rasterize_stable_areas(settings.stable_areas, settings.image)
    normalization = fit_normalization(
        source, reference, engine, list_measured_bands(model), settings.normalization, stable_mask
    )
    normalized = normalization.apply(source)
    check_band_ranges(normalized, model, engine, check)
    if normalization.basis == "undetermined":
        band = (normalization.shift / (model.inputs.high - model.inputs.low + 1e-30)).argmax()
        engine.feedback.warn(
            f"{source.label} has a radiometric shift from MATCH_TO (band {source.names[band]} by "
            f"about {normalization.shift[band]:.3g}). Normalization treats it as illumination, so "
            f"the map omits any real change of the whole raster. {NORMALIZATION_HINT}"
        )
    located_model = locate_model(normalized, model, engine, False)
    return AlignedInput(normalized, located_model, None if normalization.is_declared else source)


def align_bands(
    source: Source, model: Model, engine: Engine, check: bool, is_normalized: bool = False
) -> Source:
    """Return `source` with the model's band order, cell size and units."""
    source = _reorder_bands(source, model, engine, check)
    source = _match_cell_size(source, model, engine, check)
    return convert_to_model_units(source, model.inputs, engine, check and not is_normalized)


def list_measured_bands(model: Model) -> list[int]:
    """Return the indices of the model's continuous (non-categorical) bands."""
    return [band for band in range(len(model.inputs.names)) if band not in model.class_bands]


def rasterize_stable_areas(areas: Features | None, main_input: Source) -> Source | None:
    """Return a mask that is 1 in STABLE_AREAS and 0 elsewhere, on the full grid of `main_input`."""
    if areas is None:
        return None
    require(
        not any(getattr(shape, "point", None) for shape in areas.shapes),
        f"STABLE_AREAS ({areas.label}) holds points. Give polygons.",
    )
    return AreaMaskSource([shape for shape in areas.shapes if shape], main_input.full_extent.grid)


def check_band_ranges(source: Source, model: Model, engine: Engine, check: bool) -> None:
    """Warn if the continuous bands of `source` lie outside the model's training ranges.

    With `check`, ranges that suggest different units raise `InputError`.
    """
    if model.is_continuous:
        bands = list_measured_bands(model)
        inputs = replace(model.inputs, low=model.inputs.low[bands], high=model.inputs.high[bands])
        check_ranges(
            select_continuous_bands(source.full_extent, model.class_bands), inputs, engine, check
        )


def locate_model(
    source: Source, model: Model, engine: Engine, check: bool, is_calibrated: bool = False
) -> Model:
    """Return `model` with its training grid positioned in the coordinates of `source`.

    This changes the model only if a raster has no georeference: the grid becomes that of `source`
    if their values match, and else None. With `check`, a radiometric shift (unless `is_calibrated`)
    or different class codes at the saved training pixels raise `InputError`.
    """
    reference = model.inputs.reference_pixels
    if not reference:
        return model
    bands = list_measured_bands(model)
    compared_source, cells, training_cells = _read_reference_pixels(source, reference, engine)
    if not _are_georeferenced(source.grid, reference.grid):
        # Without a georeference, only the values can show whether this is the training area.
        if not _are_equal_after_normalization(cells[bands], training_cells[bands]):
            return model.replace_training_grid(None)
        model = model.replace_training_grid(compared_source.grid)
    if check and model.is_continuous and cells.shape[1] >= MIN_CELL_COUNT:
        if not is_calibrated:
            measured_source = select_continuous_bands(source, model.class_bands)
            check_radiometric_shift(cells[bands], training_cells[bands], measured_source)
        check_class_codes(cells, training_cells, source, model)
    return model


def normalize_to_training_pixels(
    source: Source, model: Model, engine: Engine, check: bool
) -> tuple[RadiometricTransform | None, float]:
    """Fit the gain and offset from `source` to the training pixels that `model` stores.

    Returns the transform and the relative standard error of its gain, or (None, 0) if `source` has
    no radiometric shift or does not cover those pixels. With `check`, bands that are unrelated to
    the training raster's raise `InputError`.
    """
    if not (reference := model.inputs.reference_pixels):
        return None, 0.0
    _, cells, training_cells = _read_reference_pixels(source, reference, engine)
    bands = [
        band for band in list_measured_bands(model) if any(cells[band] != training_cells[band])
    ]
    if cells.shape[1] < MIN_CELL_COUNT or not bands:
        return None, 0.0
    if find_shifted_band(cells[bands], training_cells[bands]) is None:
        return None, 0.0
    match = fit_selected_bands(cells, training_cells, bands)
    correlation = compute_inlier_correlation(match, cells, training_cells, bands)
    require(
        not check or np.median(correlation) >= MIN_CORRELATION,
        f"{source.label} has a radiometric shift from the model's training raster, and their bands "
        f"correlate by only {np.median(correlation):.2f} (minimum: {MIN_CORRELATION}), as in "
        "another season. Fit the model on an image of the same season. If the dates are "
        f"calibrated alike, set NORMALIZATION=none, {CHECK_BANDS_HINT}",
    )
    engine.feedback.info(f"{source.label} is normalized to the model's training raster.")
    gain_error = np.median(compute_gain_error(correlation, cells.shape[1]))
    return match, float(np.hypot(gain_error, MIN_TRAINING_GAIN_ERROR))


def compute_training_distance(source: Source, model: Model, engine: Engine) -> float:
    """Return the mean absolute difference from the training raster at the reference pixels.

    Each band's differences are divided by its training range. The result is infinite if no pixel
    can be compared.
    """
    if not (reference := model.inputs.reference_pixels):
        return np.inf
    _, cells, training_cells = _read_reference_pixels(source, reference, engine)
    ranges = model.inputs.high - model.inputs.low
    differences = abs(cells - training_cells)[ranges > 0] / ranges[ranges > 0, None]
    return float(differences.mean()) if differences.size else np.inf


def _read_reference_pixels(
    source: Source, reference: ReferencePixels, engine: Engine
) -> tuple[Source, np.ndarray, np.ndarray]:
    """Return the raster that was read, and its values and the training values, each (band, n).

    Only reference pixels that are valid in both rasters are included.
    """
    is_georeferenced = _are_georeferenced(source.grid, reference.grid)
    # Prefer the full extent, because a small AREA contains too few reference pixels.
    if is_georeferenced or source.full_extent.grid.window == reference.grid.window:
        source = source.full_extent
    shape = source.grid.window.shape
    coordinates = reference.pixel_indices + 0.5
    if is_georeferenced:
        coordinates = np.column_stack(
            transform_pixel_coordinates(source.grid, reference.grid, *coordinates.T)
        )
    is_inside = ((coordinates >= 0) & (coordinates < shape)).all(axis=1)
    is_inside &= is_georeferenced or shape == reference.grid.window.shape
    cells = read_cells(source, coordinates[is_inside].astype(np.int64), engine).astype(float)
    training_cells = reference.cells[:, is_inside]
    is_valid = ~np.isnan(cells + training_cells).any(axis=0)
    return source, cells[:, is_valid], training_cells[:, is_valid]


def append_class_bands(source: Source, other_date: Source, model: Model) -> Source:
    """Append the categorical bands of `other_date` to `source`, if `source` lacks only those.

    Both are images for `model`. This lets one land cover raster serve two dates.
    """
    class_bands = model.class_bands
    if not class_bands or len(source.names) + len(class_bands) != len(other_date.names):
        return source
    full_extent = other_date.full_extent
    continuous_bands = resample_to_grid(source.full_extent, full_extent.grid)
    return Stack([continuous_bands, full_extent.select_bands(class_bands)])


def _are_georeferenced(*grids: Grid) -> bool:
    """Return whether each of `grids` has a CRS or a non-default geotransform."""
    default_transform = Grid(1, 1).transform
    return all(grid.crs or grid.transform != default_transform for grid in grids)


def _reorder_bands(source: Source, model: Model, engine: Engine, check: bool) -> Source:
    """Return `source` with its bands in the model's order. Raise `InputError` on a mismatch."""
    model_names = model.inputs.names
    class_names = ", ".join(model_names[band] for band in model.class_bands)
    require(
        not model.class_bands or len(source.names) >= len(model_names),
        f"The model needs {len(model_names)} bands, and has {len(source.names)}. Give the "
        f"classes ({class_names[:200]}) as CLASS_INPUT, beside the same INPUT.",
    )
    order = match_bands(source.names, model_names, source.label, check, engine.feedback)
    if order != sorted(order):
        source = source.select_bands(order)
    return source if model.is_continuous else source.as_classes()


def _match_cell_size(source: Source, model: Model, engine: Engine, check: bool) -> Source:
    """Average finer cells to the training cell size. With `check`, reject much coarser cells."""
    reference = model.inputs.reference_pixels
    if not (reference and _are_georeferenced(source.grid, reference.grid)):
        return source
    model_cell = CellMetrics(reference.grid)
    input_cell = CellMetrics(source.grid)
    height_ratio = model_cell.height / input_cell.height
    width_ratio = model_cell.width / input_cell.width
    size_ratio = np.sqrt(height_ratio * width_ratio)
    comparison = (
        f"The cells of {source.label} are {np.sqrt(input_cell.height * input_cell.width):.3g} m "
        f"wide, and the model's {np.sqrt(model_cell.height * model_cell.width):.3g} m"
    )
    require(
        not (check and model.uses_windows and size_ratio <= 1 / MAX_COARSENING_RATIO),
        f"{comparison}, so its moving windows would cover a larger area. Fit the model at this "
        f"cell size, {CHECK_BANDS_HINT}",
    )
    if size_ratio < MIN_AVERAGING_RATIO or not model.is_continuous:
        return source
    scale_factors = np.round([height_ratio, width_ratio], 3).clip(1)
    grid = source.full_extent.grid.scale_cells(*scale_factors)
    require(grid.window.cell_count, f"{comparison}, which is more than the whole raster.")
    engine.feedback.info(f"{comparison}, so they are averaged to that size.")
    return source.derive_from_full_extent(
        lambda full_extent: resize_cells(_flag_categorical_bands(full_extent, model), grid)
    )


def _flag_categorical_bands(source: Source, model: Model) -> Source:
    """Flag exactly the model's `class_bands` as categorical, so that they are not averaged."""
    band_groups = groupby(range(len(source.names)), lambda band: band in model.class_bands)
    return Stack(
        [
            MetadataView(source.select_bands(list(bands)), classes=is_categorical, categories=())
            for is_categorical, bands in band_groups
        ]
    )


def _are_equal_after_normalization(cells: np.ndarray, training_cells: np.ndarray) -> bool:
    """Return whether the values (band, n) are nearly equal after fitting a gain and an offset.

    The tolerance is tight because different areas on the same gradient also correlate.
    """
    if cells.shape[1] < 3:
        return False
    normalized_cells = RadiometricTransform.fit(cells, training_cells)(cells)
    median_residuals = np.median(abs(normalized_cells - training_cells), axis=1)
    return bool(np.all(median_residuals <= 0.2 * training_cells.std(axis=1)))
