"""Predict a model's map, locate its plots on the same grid, and estimate the means of zones."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import numpy as np

from ...errors import InputError, require
from ...raster.engine import Engine
from ...raster.geodesy import CellMetrics
from ...raster.grid import Grid
from ...raster.predicted import PredictedSource, Predictor, TwoStagePredictor
from ...raster.preview import Preview
from ...raster.resample import transform_pixel_coordinates
from ...raster.source import ArraySource, Source
from ...vector.features import find_containing_cells
from ...vector.locating import read_cells
from ...vector.zone_means import ZoneMeans
from ...vector.zones import Zones
from ..training.out_of_fold import OutOfFoldRecords
from ..training.supervised_model import SupervisedModel
from .bias_bounds import Extrapolation, measure_extrapolation
from .estimated_fields import EstimatedFields
from .estimators import Means, estimate_means
from .spatial_layout import LocatedPlots
from .transfer import Transfer, measure_changed_fraction

# Metres added to the plot positions if the map is of an unrelated scene, so that the variogram
# gives no correlation between the plots and the map.
OTHER_SCENE_OFFSET = 1e9
# The number of cells that are predicted both before and after radiometric normalization, to measure
# its effect on the mean.
NORMALIZATION_CELL_COUNT = 400


def estimate_zone_means(
    saved_model: SupervisedModel,
    model: SupervisedModel,
    source: Source,
    zones: Zones,
    engine: Engine,
    level: float,
    unnormalized: Source | None = None,
) -> tuple[ZoneMeans, Means]:
    """Return the map's zone means, and the corrected means with confidence intervals at `level`.

    `model` is `saved_model` with its training grid located relative to `source`. The fields are
    those of `EstimatedFields`. `unnormalized` is `source`
    before a radiometric normalization that may have removed real change.
    """
    if saved_model.out_of_fold is None or saved_model.inputs.reference_pixels is None:
        raise InputError(
            "MODEL is from Landgrain 0.1.0, which did not save the cross-validation errors that a "
            "confidence interval needs. Fit it again."
        )
    fields = EstimatedFields(saved_model)
    field_predictors = EstimatedFields(model).build_predictors()
    reference = model.inputs.reference_pixels
    thresholds = np.array([area.threshold for area in saved_model.applicability.areas])
    extrapolation_predictor = TwoStagePredictor(
        Extrapolation._fields * len(thresholds),
        saved_model.applicability.__call__,
        partial(measure_extrapolation, thresholds=thresholds),
    )
    predictions = PredictedSource(
        model.compute_features(source, engine), [*field_predictors, extrapolation_predictor]
    )
    plot_sets = _locate_plot_sets(
        fields.records,
        saved_model.inputs.reference_pixels.grid,
        reference.grid if reference else None,
        predictions,
        engine,
    )
    zone_means = ZoneMeans.from_source(predictions, zones, engine, 0.9)
    require(
        zone_means.cell_counts[-1],
        f"No cell of {predictions.label} can be mapped. Check its nodata.",
    )
    if unnormalized is None:
        transfer = Transfer(measure_changed_fraction(source, reference, engine))
    else:
        cells = zone_means.whole_area_sample_cells[:NORMALIZATION_CELL_COUNT]
        unnormalized_values, normalized_values = (
            _predict_cells(model, field_predictors, raster, cells, engine)
            for raster in (unnormalized, source)
        )
        transfer = Transfer(
            1.0,
            np.ma.masked_invalid(unnormalized_values - normalized_values).mean(axis=1).filled(0),
        )
    means = engine.run(
        estimate_means,
        fields.target,
        plot_sets,
        zones,
        zone_means,
        transfer,
        level,
        fields.indicator_fields,
        progress_fraction=0.9,
    )
    return zone_means, means


def estimate_preview_means(
    model: SupervisedModel, previews: Mapping[str, Preview], grid: Grid, max_field_count: int
) -> tuple[ZoneMeans, Means] | None:
    """Estimate the mapped area's mean of up to `max_field_count` fields, for a report.

    `previews` holds subsampled copies of the output rasters on the training `grid`, by output name.
    Returns the map's own means, and the bias-corrected means with confidence intervals; or None if
    the model has no cross-validation records, or the previews have no valid cell.
    """
    target = model.target
    out_of_fold = model.out_of_fold
    output = previews["OUTPUT"]
    applicability = previews["APPLICABILITY"].cells
    if out_of_fold is None or np.isnan(output.cells).any(axis=0).all():
        return None
    areas = model.applicability.areas
    if len(areas) > 1:
        max_field_count = min(max_field_count, len(applicability) // 3)
        areas = areas[:max_field_count]
    if not target.has_classes:
        target = target.select_fields(range(len(target.fields))[:max_field_count])
        out_of_fold = out_of_fold.transform_values(lambda values: values[:, :max_field_count])
    height, width = output.cells.shape[1:]
    preview_grid = grid.subsample_window(
        output.window._replace(height=height, width=width), output.step, output.step
    )
    extrapolation = measure_extrapolation(
        applicability[: 3 * len(areas)].reshape(3 * len(areas), -1),
        np.array([area.threshold for area in areas]),
    )
    values = target.extract_field_values(output.cells.reshape(len(output.cells), -1))
    bands = np.vstack([values, extrapolation], dtype=np.float32).reshape(-1, height, width)
    predictions = ArraySource(bands, preview_grid)
    zones = Zones([], preview_grid)
    with Engine(1) as engine:
        plot_sets = _locate_plot_sets(out_of_fold, grid, grid, predictions, engine)
        zone_means = ZoneMeans.from_source(predictions, zones, engine, 0.9)
        return zone_means, estimate_means(
            target, plot_sets, zones, zone_means, Transfer(), model.confidence_level
        )


def _predict_cells(
    model: SupervisedModel,
    predictors: list[Predictor],
    source: Source,
    cells: np.ndarray,
    engine: Engine,
) -> np.ndarray:
    """Return the output (band, n) of `predictors` at the rows and columns `cells` (n, 2)."""
    return read_cells(
        PredictedSource(model.compute_features(source, engine), predictors), cells, engine
    )


def _locate_plot_sets(
    out_of_fold: OutOfFoldRecords,
    training_grid: Grid,
    relocated_grid: Grid | None,
    predictions: Source,
    engine: Engine,
) -> list[LocatedPlots]:
    """Locate the training plots, and any test plots, on the grid of `predictions`.

    `relocated_grid` is the training grid relative to `predictions`, or None for another scene.
    """
    plot_sets = []
    grid = predictions.grid
    for records in filter(None, (out_of_fold, out_of_fold.test_plots)):
        sites, visit_counts = records.merge_visits()
        training_coordinates = sites.pixel_coordinates.astype(float)
        coordinates = np.full(training_coordinates.shape, np.nan)
        if relocated_grid:
            coordinates = np.column_stack(
                transform_pixel_coordinates(grid, relocated_grid, *training_coordinates.T)
            )
        cells, is_mapped = find_containing_cells(np.nan_to_num(coordinates, nan=-1), grid)
        is_mapped[is_mapped] = ~np.isnan(read_cells(predictions, cells[is_mapped], engine)).any(
            axis=0
        )
        if np.isnan(coordinates).any():
            positions = (
                CellMetrics(training_grid).compute_planar_positions(*training_coordinates.T)
                + OTHER_SCENE_OFFSET
            )
        else:
            positions = CellMetrics(grid).compute_planar_positions(*coordinates.T)
        plot_sets.append(LocatedPlots(sites, visit_counts, positions, cells, is_mapped))
    return plot_sets
