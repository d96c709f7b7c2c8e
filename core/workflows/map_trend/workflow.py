"""The public function `map_trend`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...api.decorators import expose_function
from ...arrays import Map
from ...errors import require
from ...raster.engine import Engine
from ...raster.predicted import FunctionPredictor, PredictedSource
from ...raster.source import Source
from ...vector.named_zones import NamedZones
from ...vector.table import Table
from ...vector.zone_areas import ZoneAreas
from ...vector.zone_means import ZoneMeans
from .estimates import CELL_STATISTICS, compute_cell_statistics, compute_estimates
from .scan import BAND_SUFFIXES, TREND_BAND, scan_series
from .series import YearlySeries, open_yearly_series
from .settings import TrendSettings
from .significance import MIN_SIGNIFICANT_YEAR_COUNT
from .theil_sen import MIN_DATE_COUNT


@expose_function(TrendSettings, "image")
def map_trend(settings: TrendSettings, engine: Engine) -> Map:
    """Map the trend of a band, or of a model's fields, over three or more years.

    Each field has the bands `<field>_slope` (Theil-Sen, per year), `_lower` and `_upper` (its
    confidence interval), `_trend` (-1 falling, 0 not significant, 1 rising), `_break_year` and
    `_break_size`. `details.estimates` has a row for each zone and field, and `details.series()`
    returns the map of each year.

    >>> cover = np.arange(20.0, 36, 2)[:, None, None] * np.ones((4, 5))
    >>> trend = map_trend(cover, dates=range(2017, 2025))
    >>> trend.names[0], float(trend[0, 0, 0])
    ('value_slope', 2.0)
    """
    result = estimate_trend(settings, engine)
    return Map.from_sources(engine, result.map, details=result)


@dataclass(frozen=True)
class TrendResult:
    map: Source
    estimates: Table
    yearly: YearlySeries
    p_value_thresholds: np.ndarray  # by field, the largest significant p-value
    level: float  # the confidence level, such as 0.9
    unmapped_note: str  # a note on partly mapped zones; empty if there are none

    def series(self, threads: int | None = None) -> Map:
        """Return the map of each field and year, with bands such as `ndvi_2020`."""
        with Engine(threads) as engine:
            return Map.from_sources(engine, self.yearly.source)


def estimate_trend(settings: TrendSettings, engine: Engine) -> TrendResult:
    """Fit the trend of every cell and zone of INPUT."""
    series = open_yearly_series(settings, engine)
    fields, years, level = series.fields, series.calendar.years, settings.confidence_level
    engine.feedback.info(f"{len(years)} years, from {years[0]} to {years[-1]}.")
    log_normalization = engine.feedback.warn if series.bias_bounds.any() else engine.feedback.info
    log_normalization(series.normalization_note)
    if len(years) < MIN_SIGNIFICANT_YEAR_COUNT:
        engine.feedback.warn(
            f"INPUT has {len(years)} years, and the trend of a single cell needs "
            f"{MIN_SIGNIFICANT_YEAR_COUNT} to be significant. Use the zones' slopes in ESTIMATES."
        )
    zones = NamedZones.from_features(
        settings.zones, settings.zone_field, series.source.grid, len(fields)
    )
    scan = scan_series(series, zones.zones, level, engine)
    classify_trends = partial(_classify_trends, scan.p_value_thresholds.astype(np.float32))
    output = PredictedSource(
        scan.cell_fits, [FunctionPredictor(scan.cell_fits.names, classify_trends)]
    )
    names = tuple(f"{name} {field}" for name in CELL_STATISTICS for field in fields)
    statistics = PredictedSource(output, [FunctionPredictor(names, compute_cell_statistics)])
    zone_statistics = ZoneMeans.from_source(statistics, zones.zones, engine, 0.3)
    require(
        zone_statistics.cell_counts[-1],
        f"No cell of INPUT is valid in {MIN_DATE_COUNT} years. Check CLOUDS, MASK and the nodata "
        "value, or add years.",
    )
    zones.warn_about_empty_zones(zone_statistics)
    areas = ZoneAreas.measure(zones, zone_statistics, settings.area, settings.unmapped)
    if unmapped_note := areas.describe_incomplete():
        log_unmapped = engine.feedback.info if settings.unmapped else engine.feedback.warn
        log_unmapped(unmapped_note)
    columns = compute_estimates(series, scan.zone_means, zone_statistics.means, areas, level)
    estimates = zones.build_table(fields, columns)
    return TrendResult(output, estimates, series, scan.p_value_thresholds, level, unmapped_note)


def _classify_trends(p_value_thresholds: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Replace each field's signed p-value in `cells` (band, cell) by -1, 0 or 1, in place."""
    signed_p_values = cells[TREND_BAND :: len(BAND_SUFFIXES)]
    is_significant = abs(signed_p_values) <= p_value_thresholds[:, None]
    signed_p_values[:] = np.sign(signed_p_values) * is_significant + 0  # + 0 converts -0 to 0
    return cells
