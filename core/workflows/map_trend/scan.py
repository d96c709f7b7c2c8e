"""One pass over the yearly values, which fits every cell and sums the series of every zone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ...jit import compile_kernel
from ...raster.engine import Engine
from ...raster.geodesy import CellMetrics
from ...raster.grid import Window
from ...raster.source import Source
from ...raster.spool import BlockSpool
from ...raster.tiling import choose_block_side
from ...statistics.band_statistics import sample_pixels
from ...vector.zones import Coverage, Zones, compute_row_prefix_sums, reduce_zones
from .breaks import find_breaks
from .series import SAMPLE_COUNT, YearlySeries
from .significance import BIN_EDGES, count_p_values, find_p_value_threshold
from .theil_sen import fit_theil_sen

BAND_SUFFIXES = ("slope", "lower", "upper", "trend", "break_year", "break_size")
TREND_BAND = BAND_SUFFIXES.index("trend")
# The break test assumes that a cell's noise is at least this fraction of a typical cell's.
MIN_NOISE_FRACTION = 0.5
MIN_P_VALUE = np.float32(1e-30)  # so that a signed p-value keeps its sign


class ScanResult(NamedTuple):
    # The bands BAND_SUFFIXES of each field. The band `trend` holds the p-value with the sign of the
    # trend's direction.
    cell_fits: Source
    p_value_thresholds: np.ndarray  # (field,)
    zone_means: np.ndarray  # (zone, field, year); the last zone is the whole area


def scan_series(series: YearlySeries, zones: Zones, level: float, engine: Engine) -> ScanResult:
    """Fit the cells of `series` at the confidence `level`, and compute the means of `zones`.

    A zone's mean in a year is the mean of the trend lines of all its cells, plus the mean residual
    of the cells that are valid in that year. Thus a gap over dense cells does not bias it.
    """
    source, calendar = series.source, series.calendar
    field_count, year_count = len(series.fields), len(calendar.years)
    min_noise = MIN_NOISE_FRACTION * _estimate_noise(source, year_count, engine)
    task = _ScanTask(source, calendar.times, calendar.years, level, min_noise, zones.count)
    names = [f"{field}_{suffix}" for field in series.fields for suffix in BAND_SUFFIXES]
    cell_fits = BlockSpool(source.grid, names, choose_block_side(source))
    p_value_counts = np.zeros((field_count, len(BIN_EDGES) + 1), np.int64)
    sums = np.zeros((zones.count + 1, field_count * (3 + 2 * year_count)))
    for zone_indices, (block_sums, block_fit) in reduce_zones(
        partial(_BlockScan, task), source, zones, engine, 0.7, include_full_extent=True
    ):
        sums[zone_indices] += block_sums
        if block_fit:
            cell_fits.add_block(block_fit.block, block_fit.bands)
            p_value_counts += block_fit.p_value_counts
    layers = sums.reshape(zones.count + 1, field_count, -1)
    with np.errstate(invalid="ignore"):
        lines = (layers[..., 1:2] + layers[..., 2:3] * calendar.times) / layers[..., :1]
        means = lines + layers[..., 4::2] / layers[..., 3::2]
    return ScanResult(cell_fits, np.array(list(map(find_p_value_threshold, p_value_counts))), means)


def _estimate_noise(source: Source, year_count: int, engine: Engine) -> np.ndarray:
    """Return each field's typical noise (standard deviation), from a sample of cells."""
    sample = sample_pixels(source, engine, SAMPLE_COUNT, 0, allow_nodata=True).cells
    noise = []
    for field_values in sample.reshape(-1, year_count, sample.shape[1]):
        # A second difference removes a trend, and has 6 times the variance of the noise.
        differences = abs(np.diff(field_values, 2, axis=0))
        differences = differences[~np.isnan(differences)]
        noise.append(np.median(differences) / ndtri(0.75) / np.sqrt(6) if differences.size else 0)
    return np.array(noise)


@dataclass(frozen=True)
class _ScanTask:
    source: Source
    times: np.ndarray
    years: np.ndarray
    level: float
    min_noise: np.ndarray  # (field,)
    full_extent_zone: int


class _BlockFit(NamedTuple):
    block: Window
    bands: np.ndarray  # (band, row, column)
    p_value_counts: np.ndarray  # (field, bin)


class _BlockScan:
    """Fits the cells of one block, and reduces each coverage in it to area-weighted sums."""

    def __init__(self, task: _ScanTask, block: Window) -> None:
        self.task = task
        self.block = block
        cells = np.ascontiguousarray(task.source.read(block), np.float32)
        self.values = cells.reshape(-1, len(task.years), block.cell_count)
        self.intercepts = []
        bands, p_value_counts = [], []
        for values, min_noise in zip(self.values, task.min_noise, strict=True):
            fit = fit_theil_sen(values, task.times, task.level)
            breaks = find_breaks(values, task.times, task.years, min_noise)
            signed_p_values = np.copysign(np.maximum(fit.p_value, MIN_P_VALUE), fit.score)
            bands.append([*fit[:3], signed_p_values, breaks.year, breaks.size])
            p_value_counts.append(count_p_values(fit.p_value))
            self.intercepts.append(breaks.mean_value - fit.slope * breaks.mean_time)
        self.slopes = [field_bands[0] for field_bands in bands]
        cells = np.array(bands).reshape(-1, *block.shape)
        self.fit = _BlockFit(block, cells, np.array(p_value_counts))

    def __call__(self, coverage: Coverage) -> tuple[np.ndarray, _BlockFit | None]:
        """Return the sums (zone, layer) of `_iter_layers`, and for the full extent the fits."""
        if coverage.runs.zone[0] == self.task.full_extent_zone:
            return np.array([[layer.sum() for layer in self._iter_layers()]]), self.fit
        return coverage.sum_by_zone(self._prefix_sums), None

    @cached_property
    def _prefix_sums(self) -> np.ndarray:
        layers = np.array(list(self._iter_layers()), np.float64)
        return compute_row_prefix_sums(layers.reshape(-1, *self.block.shape))

    def _iter_layers(self) -> Iterator[np.ndarray]:
        """Yield (cell,) arrays that are weighted by cell area, with 0 for nodata.

        For each field they are 1, the intercept and the slope, then 1 and each year's residual.
        """
        cell_areas = CellMetrics(self.task.source.grid).compute_window_areas(self.block)
        areas = cell_areas.astype(np.float32).ravel()
        zero = np.float32(0)
        for values, intercepts, slopes in zip(
            self.values, self.intercepts, self.slopes, strict=True
        ):
            is_fitted = ~np.isnan(slopes)
            yield areas * is_fitted
            yield np.where(is_fitted, areas * intercepts, zero)
            yield np.where(is_fitted, areas * slopes, zero)
            for year_values, time in zip(values, self.task.times.astype(np.float32), strict=True):
                layers = np.empty((2, len(areas)), np.float32)
                _weight_residuals(year_values, intercepts, slopes, time, areas, *layers)
                yield from layers


@compile_kernel
def _weight_residuals(
    values: np.ndarray,
    intercepts: np.ndarray,
    slopes: np.ndarray,
    time: float,
    areas: np.ndarray,
    valid_areas: np.ndarray,
    weighted_residuals: np.ndarray,
) -> None:
    """Write each cell's area, and its area times the residual from its line, or 0 for nodata."""
    for cell in range(len(values)):
        area = areas[cell]
        residual = (values[cell] - intercepts[cell] - slopes[cell] * time) * area
        is_valid = residual == residual
        valid_areas[cell] = area if is_valid else np.float32(0)
        weighted_residuals[cell] = residual if is_valid else np.float32(0)
