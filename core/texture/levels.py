"""Quantization of band values to grey levels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..errors import InputError, require
from ..jit import compile_kernel
from ..products.reflectance import check_reflectance_parameter
from ..raster.engine import Engine
from ..raster.percentiles import Distribution
from ..raster.source import Source
from .settings import PairSettings

ROBUST_QUANTILES = (0.001, 0.999)
BANDS_PER_PASS = 32


@dataclass(frozen=True)
class GreyLevels:
    """A quantizer with `count` equal-width bins from `low` to `high`.

    If `edges` is not empty, it holds the `count` - 1 inner bin edges, and the widths may differ.
    """

    count: int
    low: float
    high: float
    edges: tuple[float, ...] = ()

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Return the uint16 grey level of each value. NaN becomes `count`."""
        levels = np.empty(values.shape, np.uint16)
        if self.edges:
            edges = np.full(256, np.inf)
            edges[1 : self.count] = self.edges
            _quantize_by_edges(values.ravel(), edges, self.count, levels.ravel())
        else:
            width = self.high - self.low or np.inf
            _quantize_equal_width(values.ravel(), self.low, width, self.count, levels.ravel())
        return levels

    def get_metadata(self) -> dict[str, str]:
        """Return the band metadata that records the limits and edges of the bins."""
        limits = {"GREY_MIN": repr(self.low), "GREY_MAX": repr(self.high)}
        return limits | ({"GREY_EDGES": ",".join(map(repr, self.edges))} if self.edges else {})


@compile_kernel
def _quantize_equal_width(
    values: np.ndarray, low: float, width: float, level_count: int, levels: np.ndarray
) -> None:
    """Write each value's grey level to `levels`, for equal bins from `low` to `low + width`.

    Values outside that range get the first or last level. NaN becomes `level_count`.
    """
    for index in range(values.size):
        # Dividing last avoids rounding an integer value on a bin edge into the lower bin.
        position = (values[index] - low) * level_count / width
        level = min(max(position, 0.0), level_count - 1.0)
        levels[index] = np.int32(level_count if np.isnan(position) else level)


@compile_kernel
def _quantize_by_edges(
    values: np.ndarray, edges: np.ndarray, level_count: int, levels: np.ndarray
) -> None:
    """Find each value's level by a branch-free binary search of 256 `edges`, padded with inf."""
    for index in range(values.size):
        level = 0
        for step in (128, 64, 32, 16, 8, 4, 2, 1):
            level += step * (values[index] >= edges[level + step])
        levels[index] = level_count if np.isnan(values[index]) else level


def fit_grey_levels(
    source: Source, settings: PairSettings, engine: Engine, progress_fraction: float
) -> list[GreyLevels]:
    """Fit a quantizer to each band, and log its limits and its number of nodata cells.

    Raises `InputError` if all bands are entirely nodata. `progress_fraction` is this step's
    fraction of the progress bar.
    """
    if settings.range is not None:
        check_reflectance_parameter("RANGE", settings.range[1], source)
    band_levels: list[GreyLevels] = []
    valid_counts: list[int] = []
    starts = range(0, len(source.names), BANDS_PER_PASS)
    for start in starts:
        bands = source.select_bands(range(len(source.names))[start : start + BANDS_PER_PASS])
        distribution = Distribution(bands, engine, progress_fraction / len(starts))
        valid_counts += distribution.counts
        band_levels += _fit_from_distribution(distribution, settings)
    require(
        any(valid_counts),
        f"Every cell of {source.label} is nodata. Check its nodata value, and any MASK or AREA.",
    )
    cell_count = source.grid.window.cell_count
    for name, valid_count, levels in zip(source.names, valid_counts, band_levels, strict=True):
        if not valid_count:
            engine.feedback.warn(f"{name}: every cell is nodata, so its maps are empty.")
            continue
        nodata_note = (
            f"; {cell_count - valid_count:,} of {cell_count:,} cells are nodata"
            if valid_count < cell_count
            else ""
        )
        engine.feedback.info(
            f"{name}: grey levels span {levels.low:g} to {levels.high:g}{nodata_note}."
        )
    return band_levels


def _fit_from_distribution(distribution: Distribution, settings: PairSettings) -> list[GreyLevels]:
    """Fit the quantizer of each band, by RANGE or else by the QUANTIZE method."""
    level_count, bands = settings.levels, range(len(distribution.counts))
    if settings.range is not None:
        low, high = map(float, settings.range)
        return [GreyLevels(level_count, low, high) for _ in bands]
    if settings.quantize == "none":
        for band in bands:
            _require_integer_levels(distribution, band, level_count)
        return [GreyLevels(level_count, 0.0, float(level_count)) for _ in bands]
    if settings.quantize == "quantile":
        edges = np.nan_to_num(
            distribution.compute_quantiles(np.arange(level_count + 1) / level_count)
        )
        # Keep the inner edges above the minimum. Otherwise, when most cells equal the minimum,
        # all cells would fall into the top level.
        edges[:, 1:-1] = np.maximum(edges[:, 1:-1], np.nextafter(edges[:, :1], np.inf))
        band_edges = edges.tolist()
        return [GreyLevels(level_count, row[0], row[-1], tuple(row[1:-1])) for row in band_edges]
    limit_quantiles = ROBUST_QUANTILES if settings.quantize == "robust" else (0, 1)
    return [
        GreyLevels(level_count, low, high)
        if low < high
        else GreyLevels(level_count, minimum, maximum)
        for low, high, minimum, maximum in np.nan_to_num(
            distribution.compute_quantiles([*limit_quantiles, 0, 1])
        ).tolist()
    ]


def _require_integer_levels(distribution: Distribution, band: int, level_count: int) -> None:
    """Raise `InputError` unless `band` holds only integers from 0 to `level_count` - 1."""
    values = distribution.get_distinct_values(band)
    if values is None:
        description = "many thousands of different values"
    elif len(invalid_values := np.setdiff1d(values, np.arange(level_count))):
        description = f"the value {invalid_values[-1]:.10g}"
    else:
        return
    source = distribution.source
    raise InputError(
        f"Band {source.names[band]} of {source.label} holds {description}, but QUANTIZE=none with "
        f"LEVELS={level_count} allows only integers from 0 to {level_count - 1}. "
        "Raise LEVELS, or choose another QUANTIZE."
    )
