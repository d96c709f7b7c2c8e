"""The texture of each polygon, with the measures of the moving window."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ...api.decorators import expose_function
from ...errors import require
from ...feedback import raise_if_cancelled
from ...raster.engine import Engine
from ...raster.grid import Window
from ...raster.source import Source
from ...raster.sparse import find_stored_blocks
from ...text_format import format_list
from ...texture.levels import GreyLevels, fit_grey_levels
from ...texture.region_counts import COL, ROW, count_piece, count_regions
from ...texture.regions import Piece, PieceAccumulator, RegionPlan
from ...texture.settings import MeasureSettings
from ...vector.table import Table, make_unique_names
from ...vector.zones import Runs, Zones
from .settings import PolygonTextureSettings

BLOCK_SIZE = 512  # in cells; a larger polygon is counted in square tiles of this size
MAX_TASK_VALUES = 1 << 18  # the maximum of polygons times output columns in one worker task
MAX_VALUES = 20_000_000
MAX_VERTICES = 4_000_000


@expose_function(PolygonTextureSettings, "image", "polygons")
def polygon_textures(settings: PolygonTextureSettings, engine: Engine) -> Table:
    """Return a table of each polygon's fields, valid cell count (`cells`) and texture measures.

    `polygons` may also be boolean masks (polygon, row, column). The formulas are in
    docs/glcm-textures.md.

    >>> image = np.random.default_rng(0).random((40, 50))
    >>> west = np.indices(image.shape)[1] < 20
    >>> table = polygon_textures(image, [west, ~west], measures=["entropy", "long_runs"])
    >>> list(table.columns), table["cells"].tolist()
    (['cells', 'b1_entropy', 'b1_long_runs'], [800, 1200])
    """
    texture_columns = compute_texture_columns(settings, engine)
    table = settings.polygons.to_table(np.array(settings.polygons.ids), texture_columns, None)
    wkbs = [getattr(shape, "wkb", None) for shape in settings.polygons.shapes]  # None for a mask
    return replace(table, polygons=wkbs.copy if any(wkbs) else None, grid=settings.image.grid)


def list_texture_columns(settings: PolygonTextureSettings) -> list[str]:
    """Return the column name of each band and measure, in output order."""
    bands = make_unique_names(settings.image.select_by_band_numbers("BANDS", settings.bands).names)
    measures = RegionPlan(settings).columns.names
    return [f"{band}_{measure}" for band in bands for measure in measures]


def compute_texture_columns(
    settings: PolygonTextureSettings, engine: Engine
) -> dict[str, np.ndarray]:
    """Return the column `cells` and the texture columns, each with a value per polygon."""
    source = settings.image.select_by_band_numbers("BANDS", settings.bands)
    polygons = settings.polygons
    names = list_texture_columns(settings)
    require(
        len(names) * len(polygons.ids) <= MAX_VALUES,
        f"{len(polygons.ids):,} polygons with {len(names):,} columns are more than "
        f"{MAX_VALUES:,} values, which is the limit. Choose fewer bands, measures or polygons.",
    )
    require(
        sum(len(getattr(shape, "wkb", "")) // 16 for shape in polygons.shapes) <= MAX_VERTICES,
        f"{polygons.label} has more than {MAX_VERTICES:,} vertices, which is the limit. Simplify "
        "the polygons, or run them in parts with the same RANGE.",
    )
    zones = engine.run(Zones, polygons.shapes, source.grid, False)
    require(
        zones.bounds[:, 2].any(),
        f"No polygon of {polygons.label} lies on {source.label}. Check that the layer has "
        "polygons, and its CRS.",
    )
    levels = fit_grey_levels(source, settings, engine, progress_fraction=0.2)
    cell_counts, measures = compute_zone_textures(source, levels, zones, settings, engine, 1.0)
    if len(empty_indices := np.flatnonzero(np.isnan(measures).all(axis=(0, 1)))):
        engine.feedback.warn(
            f"In {polygons.label}, {len(empty_indices):,} polygons hold no pair of "
            f"valid cells, so their "
            f"measures are empty: feature "
            f"{format_list([polygons.ids[index] for index in empty_indices.tolist()])}."
        )
    columns = measures.reshape(len(names), -1)
    return {"cells": cell_counts.max(axis=0), **dict(zip(names, columns, strict=True))}


def compute_zone_textures(
    source: Source,
    levels: Sequence[GreyLevels],
    zones: Zones,
    settings: MeasureSettings,
    engine: Engine,
    progress_fraction: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each polygon's valid cell count (band, zone) and textures (band, measure, zone).

    Small zones are counted in groups, and zones larger than `BLOCK_SIZE` tile by tile.
    `progress_fraction` is this step's fraction of the progress bar.
    """
    plan = RegionPlan(settings)
    counter = _ZoneCounter(
        [source.select_bands([index]) for index in range(len(levels))], levels, zones, plan
    )
    cell_counts = np.zeros((len(levels), zones.count), np.int64)
    out = np.full((len(levels), len(plan.columns.names), zones.count), np.nan)
    zone_sizes = zones.bounds[:, 2:].max(axis=1)
    large_zones = np.flatnonzero(zone_sizes > BLOCK_SIZE)
    max_group_size = max(MAX_TASK_VALUES // (len(levels) * len(plan.columns.names) + 100), 1)
    groups = list(
        _group_small_zones(
            zones.bounds,
            np.flatnonzero((zone_sizes > 0) & (zone_sizes <= BLOCK_SIZE)),
            max_group_size,
        )
    )
    tile_tasks = list(_split_large_zones(source, zones.bounds, large_zones))

    group_progress = (
        progress_fraction * len(groups) / max(len(groups) + len(tile_tasks) / len(levels), 1)
    )
    for results in engine.map_tasks(counter.count_small_zones, groups, group_progress, [source]):
        for band, zone_indices, counts, measures in results:
            cell_counts[band, zone_indices], out[band][:, zone_indices] = counts, measures
    tile_results = zip(
        engine.map_tasks(counter.count_zone_tile, tile_tasks, progress_fraction, [source]),
        tile_tasks,
        strict=True,
    )
    for (zone, band), zone_tiles in groupby(
        tile_results, lambda pair: (pair[1].zone, pair[1].band)
    ):
        accumulator = PieceAccumulator(plan, int(zone_sizes[zone]))
        for piece, _ in zone_tiles:
            if piece:
                accumulator.add_piece(piece)
        if accumulator.result.cell_counts[0]:
            cell_counts[band, zone], out[band, :, zone] = (
                accumulator.result.cell_counts[0],
                accumulator.compute_measures()[:, 0],
            )
    return cell_counts, out


class _TileTask(NamedTuple):
    zone: int
    band: int
    window: Window


def _group_small_zones(
    bounds: np.ndarray, small_zones: np.ndarray, max_group_size: int
) -> Iterator[np.ndarray]:
    """Yield arrays of the `small_zones` whose top left corners lie in the same raster block.

    One read then serves a whole array. `bounds` holds each zone's (row, column, height, width).
    """
    blocks = bounds[small_zones, :2] // BLOCK_SIZE @ np.array([1 << 32, 1], np.int64)
    order = np.argsort(blocks, kind="stable")
    for group in np.split(small_zones[order], np.flatnonzero(np.diff(blocks[order])) + 1):
        yield from (
            group[first : first + max_group_size] for first in range(0, len(group), max_group_size)
        )


def _split_large_zones(
    source: Source, bounds: np.ndarray, large_zones: np.ndarray
) -> Iterator[_TileTask]:
    """Yield a (zone, band, window) task for each tile of each large polygon's bounding box.

    Tiles for which a sparse file holds no data are skipped.
    """
    blocks = np.array(find_stored_blocks(source, BLOCK_SIZE) if len(large_zones) else [], np.int64)
    for zone in large_zones.tolist():
        corner, size = bounds[zone, :2], bounds[zone, 2:]
        overlaps = (blocks[:, :2] < corner + size) & (blocks[:, :2] + blocks[:, 2:] > corner)
        zone_window = Window(*bounds[zone].tolist())
        windows = [
            Window(*block).clip_to(zone_window) for block in blocks[overlaps.all(axis=1)].tolist()
        ]
        for band in range(len(source.names)):
            yield from (_TileTask(zone, band, window) for window in windows)


@dataclass(frozen=True)
class _ZoneCounter:
    """Runs the counting kernels on the engine's workers."""

    bands: Sequence[Source]
    levels: Sequence[GreyLevels]
    zones: Zones
    plan: RegionPlan

    def count_small_zones(
        self, group: np.ndarray
    ) -> list[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """Compute the texture measures of the zones in `group`, with one read per band.

        Returns (band, zone indices, valid cell counts, measures) for each band and batch of zones.
        """
        plan, bounds, results = self.plan, self.zones.bounds[group], []
        corner, end = bounds[:, :2].min(axis=0), (bounds[:, :2] + bounds[:, 2:]).max(axis=0)
        window = Window(*corner.tolist(), *(end - corner).tolist())
        counts, halo = plan.allocate_counts(BLOCK_SIZE), plan.rules.distance
        batches = [
            (runs, _stack_spans(runs) + halo) for runs in self.zones.iter_runs(window, group)
        ]
        for band in range(len(self.bands)):
            levels_and_values = self._read_levels_and_values(band, window.expand_by(halo))
            for runs, spans in batches:
                raise_if_cancelled()
                span_starts = runs.first_run_indices
                result = plan.allocate_totals(len(span_starts))
                count_regions(
                    *levels_and_values,
                    spans,
                    np.append(span_starts, len(spans)),
                    plan.rules,
                    counts,
                    result,
                )
                measures = plan.compute_measures(result, result.summaries.T)
                results.append((band, runs.zone[span_starts], result.cell_counts, measures))
        return results

    def count_zone_tile(self, task: _TileTask) -> Piece | None:
        """Return the texture counts of one tile of a large zone, or None if it is all nodata."""
        plan, halo = self.plan, self.plan.rules.distance
        read_window, zone_indices = task.window.expand_by(halo), np.array([task.zone], np.int64)
        clipped_window = read_window.clip_to(self.zones.grid.window)
        if (runs := next(self.zones.iter_runs(clipped_window, zone_indices), None)) is None:
            return None
        row_offset, col_offset = (
            clipped_window.row - read_window.row,
            clipped_window.col - read_window.col,
        )
        spans = _stack_spans(runs) + np.array([row_offset, col_offset, col_offset], np.int64)
        bounds = np.array([0, task.window.height, 0, task.window.width], np.int64) + halo
        tile_spans = spans[(spans[:, 0] >= bounds[0]) & (spans[:, 0] < bounds[1])]
        tile_spans[:, 1:] = tile_spans[:, 1:].clip(*bounds[2:])
        counts, result = plan.allocate_counts(max(task.window.shape)), plan.allocate_totals(1)
        levels_and_values = self._read_levels_and_values(task.band, read_window)
        fragments = count_piece(
            *levels_and_values, spans, tile_spans, bounds, plan.rules, counts, result
        ).copy()
        fragments[:, [ROW, COL]] += read_window[:2]
        return Piece(counts, result, fragments) if result.cell_counts[0] else None

    def _read_levels_and_values(self, band: int, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return the quantized grey levels and the raw values of `band` in `window`."""
        values = np.ascontiguousarray(self.bands[band].read(window)[0])
        return self.levels[band].apply(values), values


def _stack_spans(runs: Runs) -> np.ndarray:
    """Return the horizontal `runs` of cells as an (n, 3) array: row, start and stop column."""
    return np.column_stack([runs.row, runs.start, runs.stop])
