"""Count the known sites near a proxy, and compute the probability of a hit by chance."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from ...api.decorators import expose_function
from ...errors import require
from ...raster.engine import Engine
from ...raster.grid import Window
from ...vector.area import AreaMaskSource
from ...vector.features import Features, find_containing_cells
from ...vector.locating import ON_NODATA, report_excluded
from ..land_use_proxy.classes import NODATA_LABEL, ClassMap
from ..land_use_proxy.distance_transform import TileDistanceTransform, encode_distance_limits
from .evaluation import Evaluation, Sites
from .permutation_test import PermutationTest, group_sites, translate_groups
from .settings import EvaluationSettings
from .training_areas import require_on_raster

# The tile size in (rows, columns). It is large because each cell takes little work, and wide
# because a taller tile would keep more row strips of a striped GeoTIFF in memory at once.
TILE_SHAPE = (512, 1024)
NEAR_TRAINING_AREA = "within BUFFER of the training area"


@expose_function(EvaluationSettings, "proxy", "sites")
def evaluate_proxy(settings: EvaluationSettings, engine: Engine) -> Evaluation:
    """Test whether a map of 1 and 0 lies near known sites more often than by chance.

    The result has a `table` of hits and P values, the `chance` that a random location is hit, and
    the sites `marked` as hit or missed.

    An array's cells are 1 metre wide; use `ArraySource(proxy, grid)` for another size.

    >>> evaluate_proxy(np.eye(40), [[5, 6], [30, 2]], buffer=2).table["hits"].tolist()
    [1]
    """
    return evaluate_map(settings, engine)


def evaluate_map(settings: EvaluationSettings, engine: Engine) -> Evaluation:
    """Test whether the known sites lie near 1-cells of a binary map more often than by chance."""
    proxy = settings.proxy
    sites = Sites.from_features(settings.sites, settings, proxy.grid, engine)
    if settings.training is not None:
        require_on_raster(settings.training, proxy)
    hint = "Give the OUTPUT of the land-use proxy, or a map of 1 and 0."
    require(len(proxy.names) == 1, f"{proxy.label} has {len(proxy.names)} bands. {hint}")
    level_map = ClassMap(proxy, np.array([0, 1]), engine, 0.2)
    require(not level_map.cell_counts[-1], f"{proxy.label} has values other than 1 and 0. {hint}")
    require(
        level_map.cell_counts.any(),
        f"Every cell of {proxy.label} is nodata. Check its nodata value.",
    )
    (evaluation,) = evaluate_levels(level_map, sites, settings.training, engine, 1)
    log_evaluation(evaluation, 1, engine)
    return evaluation


def evaluate_levels(
    level_map: ClassMap,
    sites: Sites,
    training: Features | None,
    engine: Engine,
    progress_fraction: float,
) -> list[Evaluation]:
    """Test several nested binary maps against the known `sites`, in one pass over the raster.

    Map k is the cells of `level_map` with a value of at least k. Returns one evaluation for each k
    from 1 upwards. Sites and cells within the buffer of `training` are not eligible, because they
    are hit by construction.
    """
    grid = level_map.source.grid
    training_map = None
    if training is not None:
        training_mask = AreaMaskSource([area for area in training.shapes if area], grid)
        training_map = ClassMap(training_mask, np.ones(1), engine, 0)

    site_count = len(sites.exclusion_reasons)
    located = np.flatnonzero([not reason for reason in sites.exclusion_reasons])
    site_pixels = find_containing_cells(sites.centres[located], grid)[0]
    group_ids = np.full(site_count, -1, np.int64)
    group_ids[located] = group_sites(site_pixels, level_map.cell_metrics, sites.buffer)
    is_grouped = np.bincount(group_ids[located])[group_ids[located]] > 1
    grouped = located[is_grouped]
    permuted_pixels = translate_groups(
        site_pixels[is_grouped], group_ids[grouped], grid.window.shape
    )
    row_by_site = np.full(site_count, -1, np.int64)
    row_by_site[grouped] = np.arange(len(grouped))

    # The permuted locations are queried in the same pass as the sites themselves.
    query_pixels = np.vstack([site_pixels, permuted_pixels.reshape(-1, 2)])
    areas, flags = _measure_buffer_coverage(
        level_map, training_map, sites.buffer, query_pixels, engine, progress_fraction
    )
    site_flags = np.zeros((len(flags), site_count), bool)
    site_flags[:, located] = flags[:, : len(located)]
    is_valid, is_eligible, *hits_by_level = site_flags
    permuted_flags = flags[:, len(located) :].reshape(len(flags), *permuted_pixels.shape[:2])
    _, is_permuted_eligible, *permuted_hits_by_level = permuted_flags

    reasons = list(sites.exclusion_reasons)
    for index in located[~is_eligible[located]]:
        reasons[index] = NEAR_TRAINING_AREA if is_valid[index] else ON_NODATA
    eligible_area = areas[0] or 1
    return [
        Evaluation(
            sites,
            reasons,
            is_hit,
            hit_area / eligible_area,
            PermutationTest(group_ids, row_by_site, is_permuted_eligible, is_permuted_hit),
        )
        for is_hit, is_permuted_hit, hit_area in zip(
            hits_by_level, permuted_hits_by_level, areas[1:].tolist(), strict=True
        )
    ]


def log_evaluation(evaluation: Evaluation, min_site_count: int, engine: Engine) -> None:
    """Log how many known sites lie near a matching cell, the P value, and the excluded sites.

    Raises `InputError` if fewer than `min_site_count` sites are usable.
    """
    report_excluded(evaluation.sites.features, evaluation.excluded, min_site_count, engine)
    _, site_count, hit_count, p_value = evaluation.table.rows()[-1]
    if not site_count:
        engine.feedback.warn("No site is left to test the map with. Lower BUFFER, or add sites.")
        return
    engine.feedback.info(
        f"{hit_count} of {site_count} sites are hit, against {evaluation.chance:.1%} expected by "
        f"chance: P = {p_value:.2g}.{evaluation.grouping_note}"
    )


def _measure_buffer_coverage(
    level_map: ClassMap,
    training_map: ClassMap | None,
    buffer: float,
    query_pixels: np.ndarray,
    engine: Engine,
    progress_fraction: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Buffer the nested binary maps `level_map >= k` by `buffer` metres, for k = 1, 2, ...

    A cell is eligible if it is valid and outside the buffer of `training_map`. Returns the relative
    area of the eligible cells, followed by that of the eligible cells in each buffer. Also returns
    flags (2 + k, n) for `query_pixels` (n, 2): valid, eligible, then in each buffer.
    """
    grid = level_map.source.grid
    tiles = grid.window.split(*TILE_SHAPE)
    tile_rows, tile_columns = (query_pixels // TILE_SHAPE).T
    tiles_per_row = math.ceil(grid.width / TILE_SHAPE[1])
    tile_indices = tile_rows * tiles_per_row + tile_columns
    order = np.argsort(tile_indices, kind="stable")
    queries_by_tile = np.split(
        order, np.searchsorted(tile_indices[order], np.arange(1, len(tiles)))
    )
    jobs = [
        (tile, query_pixels[queries] - tile[:2])
        for tile, queries in zip(tiles, queries_by_tile, strict=True)
    ]
    (limit,), (above_limit,) = encode_distance_limits(level_map.cell_metrics, np.array([buffer**2]))
    task = partial(
        _measure_tile_buffer_coverage, level_map, training_map, buffer, limit, above_limit
    )
    results = engine.map_tasks(task, jobs, progress_fraction, [level_map.source])

    areas = np.zeros(len(level_map.classes))
    flags = np.zeros((len(level_map.classes) + 1, len(query_pixels)), bool)
    for (tile_areas, tile_flags), queries in zip(results, queries_by_tile, strict=True):
        areas += tile_areas
        flags[:, queries] = tile_flags
    return areas, flags


def _measure_tile_buffer_coverage(
    level_map: ClassMap,
    training_map: ClassMap | None,
    buffer: float,
    limit: float,
    above_limit: float,
    job: tuple[Window, np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Buffer the nested binary maps `level_map >= k` by `buffer` metres, within one tile.

    `job` is the tile with its query pixels (n, 2). `limit` is the squared buffer distance in the
    unit of the distance transform, and `above_limit` is slightly larger. A cell is eligible if it
    is valid and outside the buffer of `training_map`.

    Returns the relative area of the eligible cells, followed by that of the eligible cells in each
    buffer; and flags (2 + k, n) for the query pixels: valid, eligible, then in each buffer.
    """
    window, query_pixels = job
    transform = TileDistanceTransform(level_map, window, buffer)
    is_valid = transform.labels != NODATA_LABEL
    is_eligible = is_valid
    if training_map is not None:
        squared_distances = is_valid * above_limit
        training_transform = TileDistanceTransform(training_map, window, buffer)
        training_transform.update_min_distances(0, squared_distances, lambda: limit)
        is_eligible = squared_distances > limit
    # The levels are processed in descending order, so `squared_distances` accumulates the distance
    # to the nearest cell of `level` or higher.
    squared_distances = is_eligible * above_limit
    hit_masks: list[np.ndarray] = []
    for level in range(len(level_map.classes) - 1, 0, -1):
        transform.update_min_distances(level, squared_distances, lambda: limit)
        hit_masks.insert(0, is_eligible & (squared_distances <= limit))
    masks = [is_valid, is_eligible, *hit_masks]
    if level_map.cell_metrics.is_uniform:
        areas = np.array([np.count_nonzero(mask) for mask in masks[1:]], float)
    else:
        cell_areas = level_map.cell_metrics.compute_window_areas(window)
        areas = np.array([cell_areas[mask].sum() for mask in masks[1:]])
    return areas, np.array([mask[query_pixels[:, 0], query_pixels[:, 1]] for mask in masks])
