"""The table ESTIMATES: each zone's yearly means, slope, and hectares that rise or fall."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import ndtri

from ...modeling.area_estimation.total_units import convert_to_total_unit
from ...vector.zone_areas import ZoneAreas
from .line_fit import fit_lines
from .scan import BAND_SUFFIXES, TREND_BAND
from .series import YearlySeries

CELL_STATISTICS = ("rising", "falling", "break", "squared slope")


def compute_cell_statistics(cells: np.ndarray) -> np.ndarray:
    """Convert the bands of OUTPUT (band, cell) to CELL_STATISTICS, each with a row per field."""
    bands = cells.reshape(-1, len(BAND_SUFFIXES), cells.shape[1])
    trend, break_size = bands[:, TREND_BAND], bands[:, -1]
    return np.vstack([trend > 0, trend < 0, ~np.isnan(break_size), bands[:, 0] ** 2])


def compute_estimates(
    series: YearlySeries,
    yearly_means: np.ndarray,
    statistic_means: np.ndarray,
    areas: ZoneAreas,
    level: float,
) -> dict[str, Any]:
    """Return the columns of ESTIMATES, as arrays that broadcast to (zone, field).

    `yearly_means` is (zone, field, year), and `statistic_means` holds the zones' means of
    `compute_cell_statistics`. The interval of a slope comes from the scatter of the yearly means,
    so an error that a year's cells share does not shrink with the area.
    """
    line = fit_lines(yearly_means, series.calendar.times)
    z_score = ndtri((1 + level) / 2)
    margin = np.hypot(line.compute_margin(level), z_score * series.relative_error * line.slope)
    slope, lower, upper = series.shrinkage.estimate_change(
        line.slope, margin, level, series.bias_bounds[:, None]
    )
    rising, falling, broken, squared_slope = np.split(statistic_means, len(CELL_STATISTICS), axis=1)
    hectares = areas.zone_ha if areas.unmapped == "extrapolate" else areas.mapped_ha
    unit_factors, total_units = zip(
        *map(convert_to_total_unit, series.units, series.fields), strict=True
    )
    # The unmapped part of a zone may be one homogeneous patch, so it gets the margin of one cell.
    cell_std = np.sqrt(np.maximum(squared_slope, squared_slope[-1])) / series.shrinkage.slope
    cell_margin = z_score * cell_std
    totals = areas.compute_totals(
        [values * unit_factors for values in (slope, lower, upper)],
        [(lower - cell_margin) * unit_factors, (upper + cell_margin) * unit_factors],
    )
    years = series.calendar.years
    return {
        "area_ha": areas.mapped_ha,
        "slope": slope,
        "lower": lower,
        "upper": upper,
        "mapped_slope": line.slope,
        "unit": np.array(series.units, object),
        "rising_ha": rising * hectares,
        "falling_ha": falling * hectares,
        "break_ha": broken * hectares,
        "zone_ha": areas.zone_ha,
        **dict(zip(("total", "total_lower", "total_upper"), totals, strict=True)),
        "mapped_total": slope * unit_factors * areas.mapped_ha,
        "total_unit": np.array([f"{unit} per year" for unit in total_units], object),
        **{f"mean_{year}": yearly_means[..., index] for index, year in enumerate(years)},
    }
