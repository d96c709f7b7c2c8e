"""Cross-tabulate the ground area of a raster by zone, stratum and class, in one scan."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

from ..errors import require
from ..raster.engine import Engine
from ..raster.geodesy import CellMetrics
from ..raster.grid import Window
from ..raster.source import Source
from ..raster.stack import Stack
from .edges import concatenate_ranges
from .zone_means import SQUARE_METRES_PER_HECTARE
from .zones import Zones

MAX_CLASS_COUNT = 1000
NO_CLASS = np.inf  # the code of nodata; unlike NaN, it equals itself
MAX_EXACT_CODE = 2**23  # float32 represents integers exactly up to twice this value


class AreaTable(NamedTuple):
    """A row for each combination of zone, stratum and class that has a valid cell, sorted so."""

    zone_indices: np.ndarray  # rows for the entire grid have the last zone's index + 1
    stratum_codes: np.ndarray  # NO_CLASS outside all strata, and 0 without strata
    class_codes: np.ndarray  # 0 unless the image holds classes
    cell_counts: np.ndarray  # a cell on a zone's border counts as a fraction
    hectares: np.ndarray
    means: np.ndarray  # the area-weighted mean of the image's first band; 0 for classes


def tabulate_areas(
    image: Source,
    strata: Source | None,
    zones: Zones,
    engine: Engine,
    progress_fraction: float,
    has_classes: bool = False,
) -> AreaTable:
    """Tabulate the cells that are valid in every band of `image`.

    `strata` is one band of integer codes on the same grid. With `has_classes`, so is `image`.
    """
    task = partial(_tabulate_block, image, strata, zones, CellMetrics(image.grid), has_classes)
    scanned_source = Stack([image, strata]) if strata else image
    sums_by_key: dict[tuple[float, ...], np.ndarray] = defaultdict(lambda: np.zeros(3))
    stratum_codes, class_codes = set(), set()
    for rows in engine.map_blocks(task, scanned_source, progress_fraction):
        for key, sums in zip(rows[:, :3].tolist(), rows[:, 3:], strict=True):
            sums_by_key[tuple(key)] += sums
        stratum_codes.update(rows[:, 1].tolist())
        class_codes.update(rows[:, 2].tolist())
        _require_class_count("STRATA", len(stratum_codes - {NO_CLASS}))
        _require_class_count("INPUT", len(class_codes))
    require(sums_by_key, f"{image.label} has no valid cell. Check its nodata, AREA and MASK.")
    table = np.array([[*key, *sums_by_key[key]] for key in sorted(sums_by_key)])
    zone_indices, strata_column, class_column, cell_counts, square_metres, value_sums = table.T
    return AreaTable(
        zone_indices.astype(np.int64),
        strata_column,
        class_column,
        cell_counts,
        square_metres / SQUARE_METRES_PER_HECTARE,
        value_sums / square_metres,
    )


def _tabulate_block(
    image: Source,
    strata: Source | None,
    zones: Zones,
    metrics: CellMetrics,
    has_classes: bool,
    block: Window,
) -> np.ndarray:
    """Return rows of zone, stratum code, class code, cell count, square metres and value sum."""
    cells = image.read(block).reshape(len(image.names), -1)
    if has_classes:
        keys, class_codes = _encode_classes("INPUT", cells[0])
    else:
        keys, class_codes = np.isnan(cells).any(axis=0).astype(np.int32), np.array([0, NO_CLASS])
    stratum_codes = np.zeros(1)
    if strata:
        stratum_indices, stratum_codes = _encode_classes("STRATA", strata.read(block).ravel())
        keys += stratum_indices * len(class_codes)
    # Equal cell areas are applied to the sums, which saves a weighted pass over the block.
    areas = None if metrics.is_planar else metrics.compute_window_areas(block).ravel()
    planar_area = float(metrics.compute_areas(0, 0))

    def sum_by_key(
        zone_index: int, indices: np.ndarray | slice, fractions: np.ndarray | None
    ) -> np.ndarray:
        """Return the rows of one zone, which covers `fractions` of the cells at flat `indices`."""
        zone_keys = keys[indices]
        counts = np.bincount(zone_keys, fractions)
        if areas is None:
            weights, scale, area_sums = fractions, planar_area, counts
        else:
            weights, scale = areas[indices] * (1 if fractions is None else fractions), 1.0
            area_sums = np.bincount(zone_keys, weights)
        value_sums = np.zeros(len(counts))
        if not has_classes:
            values = cells[0, indices]
            value_sums = np.bincount(zone_keys, values if weights is None else values * weights)
        used_keys = np.flatnonzero(counts > 0)
        stratum_rows, class_rows = np.divmod(used_keys, len(class_codes))
        columns = [
            np.full(len(used_keys), zone_index, np.float64),
            stratum_codes[stratum_rows],
            class_codes[class_rows],
            counts[used_keys],
            scale * area_sums[used_keys],
            scale * value_sums[used_keys],
        ]
        return np.column_stack(columns)[class_codes[class_rows] != NO_CLASS]

    rows = [sum_by_key(zones.count, slice(None), None)]
    for runs, run_fractions in zones.iter_coverage(block):
        run_indices = np.arange(len(runs.zone), dtype=np.int64)
        for zone_runs in np.split(run_indices, runs.first_run_indices[1:]):
            lengths = runs.stop[zone_runs] - runs.start[zone_runs]
            starts = runs.row[zone_runs] * block.width + runs.start[zone_runs]
            cell_indices = concatenate_ranges(starts, lengths)
            cell_fractions = np.repeat(run_fractions[zone_runs], lengths)
            rows.append(sum_by_key(runs.zone[zone_runs[0]], cell_indices, cell_fractions))
    return np.vstack(rows)


def _encode_classes(parameter: str, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each of the flat `values` in an array of codes, and that array.

    NaN has the code NO_CLASS. Some codes may be unused. `values` is overwritten.
    Errors name the input `parameter`.
    """
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if low > -MAX_EXACT_CODE and high < min(low + MAX_CLASS_COUNT, MAX_EXACT_CODE):
        np.copyto(values, high + 1, where=np.isnan(values))
        _require_integers(parameter, values)
        values -= low
        return values.astype(np.int32), np.append(np.arange(float(low), high + 1), NO_CLASS)
    codes, indices = np.unique(np.fmin(values, NO_CLASS), return_inverse=True)
    _require_integers(parameter, codes)
    _require_class_count(parameter, int((codes != NO_CLASS).sum()))
    return indices.astype(np.int32), codes.astype(np.float64)


def _require_integers(parameter: str, values: np.ndarray) -> None:
    require(
        np.array_equal(np.rint(values), values),
        f"{parameter} has fractional values, so it is no class raster. Give integer class codes.",
    )


def _require_class_count(parameter: str, count: int) -> None:
    require(
        count <= MAX_CLASS_COUNT,
        f"{parameter} has over {MAX_CLASS_COUNT:,} distinct values, so it is no class raster. "
        "Reclassify it.",
    )
