"""Estimate the means and totals of zones, with confidence intervals, from a saved model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy.special import ndtri

from ...api.decorators import expose_function
from ...errors import require
from ...feedback import Feedback, log_warning_once
from ...modeling.area_estimation.estimated_fields import EstimatedFields
from ...modeling.area_estimation.estimators import Means
from ...modeling.area_estimation.total_units import convert_to_total_unit
from ...modeling.area_estimation.zonal_estimates import estimate_zone_means
from ...modeling.dataset.field_units import PERCENT, UPPER_BOUNDS
from ...modeling.inference.input_alignment import align_input
from ...modeling.inference.prediction import resolve_supervised_model
from ...modeling.reporting.area_summary import describe_reasons
from ...modeling.training.supervised_model import SupervisedModel
from ...raster.engine import Engine
from ...vector.named_zones import NamedZones
from ...vector.settings import MIN_MAPPED_PERCENT
from ...vector.table import Table
from ...vector.zone_areas import ZoneAreas
from .settings import TotalsSettings

NO_TOTAL_NOTE = f"Under {MIN_MAPPED_PERCENT}% of the zone is mapped. Set UNMAPPED for a total."


@expose_function(TotalsSettings, "image", "model")
def estimate_totals(settings: TotalsSettings, engine: Engine) -> Table:
    """Estimate each field's `mean` and `total` by zone, with confidence intervals.

    `zones` may also be masks, as (zone, row, column). The zone `all` comes last. With
    `cutoff`, the rows `<field>_above` have the hectares above it as `total`.

    >>> image = np.random.default_rng(0).random((3, 40, 50))
    >>> plots = np.random.default_rng(1).integers(0, 40, (30, 2))
    >>> grass = upscale_plots(image, plots, {"grass": 100 * image[0, plots[:, 0], plots[:, 1]]})
    >>> estimate_totals(image, grass.details.model)["zone"].tolist()
    ['all']
    """
    return compute_totals(settings, engine).table


@dataclass(frozen=True)
class Totals:
    """The estimated means and the areas of the zones, from which `table` computes the totals."""

    fields: EstimatedFields
    zones: NamedZones
    areas: ZoneAreas
    means: Means

    @cached_property
    def table(self) -> Table:
        """The area, mean and total of each zone and field, with confidence limits."""
        target = self.fields.target
        means = self.means
        areas = self.areas
        conversions = map(convert_to_total_unit, target.output_units, target.names)
        factors, total_units = map(np.array, zip(*conversions, strict=True))
        total, total_lower, total_upper = areas.compute_totals(
            [factors * values for values in (means.mean, means.lower, means.upper)],
            [
                factors * limit
                for limit in _predict_unmapped_range(self.fields, means.mean, means.level)
            ],
        )
        notes = means.reason.copy()
        lacks_total = np.isnan(total) & ~np.isnan(means.mean)
        notes[lacks_total] = [f"{NO_TOTAL_NOTE} {note}".strip() for note in notes[lacks_total]]
        columns = {
            "area_ha": areas.mapped_ha,
            "plots": means.plots,
            "mean": means.mean,
            "lower": means.lower,
            "upper": means.upper,
            "total": total,
            "total_lower": total_lower,
            "total_upper": total_upper,
            "outside": means.outside,
            "estimator": means.estimator,
            "zone_ha": areas.zone_ha,
            "mapped_total": factors * means.mean * areas.mapped_ha,
            "total_unit": total_units.astype(object),
            "note": notes,
        }
        return self.zones.build_table(target.names, columns)

    def list_messages(self) -> list[tuple[bool, str]]:
        """Return (is_warning, text) pairs that explain missing estimates or widened intervals."""
        messages = describe_reasons(self.means)
        if incomplete := self.areas.describe_incomplete():
            messages.insert(0, (self.areas.unmapped is None, incomplete))
        return messages

    def log_messages(self, feedback: Feedback) -> None:
        for is_warning, message in self.list_messages():
            if is_warning:
                feedback.warn(message)
            else:
                feedback.info(message)


def compute_totals(settings: TotalsSettings, engine: Engine) -> Totals:
    """Apply the saved model to the image, and estimate each zone's area and field means."""
    supervised_model = resolve_supervised_model(settings.model).configure_outputs(
        settings.confidence_level, settings.cutoff
    )
    source, located_model, unnormalized = align_input(settings, supervised_model, engine)
    if settings.percent:
        supervised_model = _declare_percent(supervised_model)
    fields = EstimatedFields(supervised_model)
    zones = NamedZones.from_features(
        settings.zones, settings.zone_field, source.grid, len(fields.target.fields)
    )
    zone_means, means = estimate_zone_means(
        supervised_model,
        cast(SupervisedModel, located_model),
        source,
        zones.zones,
        engine,
        settings.confidence_level,
        unnormalized,
    )
    zones.warn_about_empty_zones(zone_means)
    areas = engine.run(ZoneAreas.measure, zones, zone_means, settings.area, settings.unmapped)
    mapped_percent = 100 * zone_means.cell_counts[-1] / source.grid.window.cell_count
    if settings.area is None and mapped_percent < MIN_MAPPED_PERCENT:
        engine.feedback.info(
            f"The row 'all' is of the mapped cells, which are {mapped_percent:.0f}% of the raster. "
            "If nodata hides a part of your study area, give its boundary as AREA."
        )
    totals = Totals(fields, zones, areas, means)
    totals.log_messages(engine.feedback)
    return totals


def _declare_percent(model: SupervisedModel) -> SupervisedModel:
    """Return `model` with the unit percent and an upper bound of 100 for its unitless fields."""
    target = model.target
    full_cover = UPPER_BOUNDS[PERCENT]
    for index, (field, unit) in enumerate(zip(target.fields, target.units, strict=True)):
        if unit not in ("", *UPPER_BOUNDS):
            log_warning_once(f"PERCENT does not apply to {field}, whose unit in MODEL is {unit}.")
        elif not unit and model.out_of_fold is not None:
            observed = model.out_of_fold.observed[:, index]
            require(
                (observed > full_cover).sum() <= (observed <= full_cover).sum(),
                f"PERCENT is set, but most plots of {field} in MODEL are above 100. Leave PERCENT "
                "out, and fit the model with UNITS for each field.",
            )
    units = tuple(unit or PERCENT for unit in target.units)
    high = np.where([not unit for unit in target.units], full_cover, target.high)
    return replace(model, target=replace(target, units=units, high=high))


def _predict_unmapped_range(
    fields: EstimatedFields, means: np.ndarray, level: float
) -> list[np.ndarray]:
    """Return lower and upper limits (zone, field) for the mean over each zone's nodata cells.

    Nothing is known about those cells, so their mean may differ from the mapped `means` by as much
    as a single plot does.
    """
    target = fields.target
    values = np.ma.masked_invalid(fields.records.observed.astype(float)) * target.display_scale
    variances = (
        values.var(axis=0).filled(np.nan) + (values.mean(axis=0).filled(np.nan) - means) ** 2
    )
    margins = ndtri((1 + level) / 2) * np.sqrt(variances)
    limits = [means - margins, means + margins]
    if target.has_classes:
        return [limit.clip(0, UPPER_BOUNDS[PERCENT]) for limit in limits]
    return [target.clip_to_bounds(limit.T).T for limit in limits]
