"""Gain and loss between two dates that exceed noise and differences in illumination."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...api.decorators import expose_function
from ...arrays import Map
from ...modeling.inference.change_response import estimate_shift_bounds, fit_response
from ...modeling.inference.date_series import NORMALIZATION_NOTES
from ...modeling.inference.prediction import resolve_supervised_model
from ...modeling.training.supervised_model import SupervisedModel
from ...patches.sieve import Sieve
from ...raster.engine import Engine
from ...raster.predicted import FunctionPredictor, PredictedSource
from ...raster.source import Source
from ...raster.spool import SpooledSource
from ...raster.stack import Stack
from ...statistics.radiometric_normalization import Basis
from ...vector.named_zones import NamedZones
from ...vector.table import Table
from ...vector.zone_areas import ZoneAreas
from ...vector.zone_means import ZoneMeans
from .change_classes import build_change_mask, classify_change
from .dates import prepare_dates
from .estimates import CellStatistics, PlotEstimate, compute_estimates
from .remeasured_plots import RemeasuredPlots
from .settings import ChangeSettings


@expose_function(ChangeSettings, "before", "after", "model")
def map_change(settings: ChangeSettings, engine: Engine) -> Map:
    """Map the change of a model's fields, as the bands `<field>_change` and `<field>_verdict`.

    They are the later prediction minus the earlier, and the change class: -1 loss, 0 none, 1 gain
    or 2 unknown. The result's `details.estimates` has the hectares of each class, and the net
    change with its confidence interval. With remeasured `plots`, the net change is model-assisted.

    >>> image = np.random.default_rng(0).random((3, 40, 50))
    >>> plots = np.random.default_rng(1).integers(0, 40, (30, 2))
    >>> grass = upscale_plots(image, plots, {"grass": 100 * image[0, plots[:, 0], plots[:, 1]]})
    >>> map_change(image, 1.2 * image, grass.details.model).names
    ('grass_change', 'grass_verdict')
    """
    result = detect_change(settings, engine)
    return Map.from_sources(engine, result.map, details=result)


@dataclass(frozen=True)
class ChangeResult:
    model: SupervisedModel
    map: Source
    thresholds: np.ndarray  # per field, the absolute difference that gain or loss must exceed
    slopes: np.ndarray  # by field, the mapped difference for a real change of 1
    estimates: Table
    normalization: Basis
    unmapped_note: str  # a note on partly mapped zones; empty if there are none
    level: float  # the confidence level of the intervals, such as 0.9
    plot_estimate: PlotEstimate | None

    @property
    def whole_area_rows(self) -> list[dict]:
        """The rows of `estimates` for the whole area, one per field."""
        columns = {
            name: self.estimates[name][-len(self.thresholds) :] for name in self.estimates.columns
        }
        return [dict(zip(columns, row, strict=True)) for row in Table(columns).rows()]


def detect_change(settings: ChangeSettings, engine: Engine) -> ChangeResult:
    """Compare BEFORE with AFTER, and return the change raster and the estimates per zone."""
    dates = prepare_dates(settings, resolve_supervised_model(settings.model), engine)
    model = dates.model
    basis = dates.normalization.basis
    fields = model.target.fields
    engine.feedback.info(NORMALIZATION_NOTES[basis])
    zones = NamedZones.from_features(
        settings.zones, settings.zone_field, dates.before.grid, len(fields)
    )
    level = settings.confidence_level
    plots = None if settings.plots is None else RemeasuredPlots.read(settings, dates, engine)
    response = fit_response(dates, engine)
    shift = estimate_shift_bounds(dates, response, engine, level)
    change_classes = classify_change(dates, response, engine)
    change_source: Source = SpooledSource(change_classes, engine, 0.8)
    if min_hectares := settings.min_area:
        sieves = [
            Sieve(build_change_mask(change_source, index), min_hectares, engine)
            for index in range(len(fields))
        ]
        change_source = PredictedSource(
            Stack([change_source, *sieves]),
            [FunctionPredictor(change_source.names, _remove_small_patches)],
        )
    thresholds = change_classes.stable_statistics.thresholds
    statistics = CellStatistics(fields, thresholds, shift if basis == "undetermined" else None)
    zone_means = ZoneMeans.from_source(
        PredictedSource(change_source, [statistics]), zones.zones, engine, 0.5
    )
    zones.warn_about_empty_zones(zone_means)
    areas = ZoneAreas.measure(zones, zone_means, settings.area, settings.unmapped)
    if unmapped_note := areas.describe_incomplete():
        log_message = engine.feedback.info if settings.unmapped else engine.feedback.warn
        log_message(unmapped_note)
    plot_estimate = None
    if plots:
        plot_estimate = plots.estimate_net_change(
            change_source, dates, response, zones.zones, engine, level
        )
    columns = compute_estimates(
        zone_means,
        areas,
        model.target,
        response,
        change_classes.stable_statistics,
        shift,
        level,
        plot_estimate,
    )
    names = change_source.names[: 2 * len(fields)]
    output = PredictedSource(
        change_source, [FunctionPredictor(names, partial(_select_output_bands, len(names)))]
    )
    estimates = zones.build_table(fields, columns)
    return ChangeResult(
        model,
        output,
        thresholds,
        response.shrinkage.slope,
        estimates,
        basis,
        unmapped_note,
        level,
        plot_estimate,
    )


def _remove_small_patches(cells: np.ndarray) -> np.ndarray:
    """Set the change class to 0 in patches below the minimum mapping unit.

    `cells` (band, n) has three change bands per field, then a band per field that is 1 in large
    enough patches. The result has only the change bands.
    """
    field_count = len(cells) // 4
    result = cells[: 3 * field_count].copy()
    is_large = cells[3 * field_count :] == 1
    change_classes = result[1 : 2 * field_count : 2]
    change_classes[(abs(change_classes) >= 1) & ~is_large] = 0
    return result


def _select_output_bands(band_count: int, cells: np.ndarray) -> np.ndarray:
    """Return the first `band_count` bands of `cells`: each field's difference and change class.

    The internal class POSSIBLE_CHANGE, for weak evidence, becomes 0 (no change).
    """
    output = cells[:band_count].copy()
    change_classes = output[1::2]
    change_classes[abs(change_classes) < 1] = 0
    return output
