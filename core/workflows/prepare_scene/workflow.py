"""Combine products into one cloud-masked stack of reflectance and spectral indices."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...api.decorators import expose_function
from ...api.inputs import apply_mask_and_area
from ...arrays import Map
from ...errors import require
from ...products.scenes import SceneReflectance
from ...raster.cell_size import resize_cells
from ...raster.engine import Engine
from ...raster.grid import Window
from ...raster.masks import MaskedSource
from ...raster.quality_bands import CLEAR
from ...raster.source import Source
from ...raster.stack import Stack, resample_to_grid
from .composite import MedianComposite
from .elevation import build_elevation
from .seasons import find_composite_dates, select_scenes_by_month
from .settings import SceneSettings


@expose_function(SceneSettings, "scenes")
def prepare_scene(settings: SceneSettings, engine: Engine) -> Map:
    """Reflectance in the bands `blue`, `green`, `red`, `nir`, `swir1` and `swir2`, then indices.

    `details.clear` is the percent of the imaged cells that is clear in at least one scene, and
    `details.scene_ids` lists the scenes that were used.

    >>> from pathlib import Path
    >>> downloads = sorted(Path("downloads").glob("*.tar"))
    >>> summer = prepare_scene(downloads, indices=["ndvi"])  # doctest: +SKIP
    """
    prepared = prepare_scenes(settings, engine)
    if prepared.elevation_source:
        prepared = replace(prepared, elevation=Map.from_sources(engine, prepared.elevation_source))
    return Map.from_sources(engine, *prepared.parts, details=prepared)


@dataclass(frozen=True)
class PreparedScenes:
    parts: Sequence[Source]  # the composite, or an image for each date or year
    clear: float  # the percent of the imaged cells that is clear in at least one scene
    scene_ids: Sequence[str]  # STAC item ids or product names, in date order
    # The elevation on the grid of `parts`, if ELEVATION is requested.
    elevation_source: Source | None
    elevation: Map | None = None  # the cells of `elevation_source`; only `prepare_scene` reads them


def prepare_scenes(settings: SceneSettings, engine: Engine) -> PreparedScenes:
    """Return cloud-masked reflectance as one median composite, or as one image per date or year."""
    scenes = settings.scenes.items
    if settings.months:
        scenes = select_scenes_by_month(scenes, settings.months)
        engine.feedback.info(f"{len(scenes)} of {len(settings.scenes.items)} scenes are in MONTHS.")
    grid = settings.scenes.grid
    resample = partial(resize_cells if settings.cell_size else resample_to_grid, grid=grid)
    images = [SceneReflectance(scene, settings.cloud_margin) for scene in scenes]
    cloud_masks = [image.cloud_mask for image in images]
    if settings.cell_size:
        # Resampling to CELL_SIZE gives nodata where too few of the fine cells are clear. To count
        # clear cells by the same rule, add a second band: the mask with cloudy cells as nodata.
        cloud_masks = [
            Stack([resample(mask), resample(MaskedSource(mask, mask))]) for mask in cloud_masks
        ]
    else:
        cloud_masks = list(map(resample, cloud_masks))
    restricted_masks = apply_mask_and_area(Stack(cloud_masks, grid), settings)
    block_counts = engine.map_blocks(
        partial(_count_clear_cells, restricted_masks, len(scenes)), restricted_masks, 0.1
    )
    imaged_counts, clear_counts = np.sum(list(block_counts), axis=0)
    require(imaged_counts[-1], "No scene has a cell within AREA and MASK. Check where they lie.")
    clear_percents = 100 * clear_counts / np.maximum(imaged_counts, 1)
    for scene, clear_percent in zip(scenes, clear_percents, strict=False):
        engine.feedback.info(
            f"{scene.product.name}: {clear_percent:.1f}% of its imaged cells are clear."
        )
    require(
        clear_counts[-1],
        "No cell of SCENES is clear within AREA and MASK. Add other dates, or lower CLOUD_MARGIN.",
    )
    # Tiles of one overpass overlap, and hold the same observations there.
    overpasses: dict[tuple[str, str], list[Source]] = defaultdict(list)
    for scene, image in zip(scenes, images, strict=True):
        overpasses[scene.product.date, scene.product.satellite].append(resample(image))
    images_by_suffix: dict[str, list[Source]] = defaultdict(list)
    composite_dates = find_composite_dates([date for date, _ in overpasses], settings.months or ())
    for (date, _), tiles in overpasses.items():
        suffixes = {"median": "", "stack": f"_{date}", "yearly": f"_{composite_dates[date]}"}
        suffix = suffixes[settings.combine]
        images_by_suffix[suffix].append(
            MedianComposite(tiles, (), "") if len(tiles) > 1 else tiles[0]
        )
    parts = [
        MedianComposite(mosaic_images, settings.indices or (), suffix)
        for suffix, mosaic_images in images_by_suffix.items()
    ]
    return PreparedScenes(
        [apply_mask_and_area(part, settings) for part in parts],
        float(clear_percents[-1]),
        [scene.product.scene_id for scene in scenes],
        build_elevation(settings, engine) if settings.elevation else None,
    )


def _count_clear_cells(cloud_masks: Source, scene_count: int, window: Window) -> np.ndarray:
    """Count the imaged cells (row 0) and the clear cells (row 1), as (2, scene_count + 1).

    The last column counts the cells that are imaged, or clear, in at least one scene.
    """
    cells = cloud_masks.read(window).reshape(scene_count, -1, window.cell_count)
    is_imaged = ~np.isnan(cells[:, 0])
    is_clear = cells[:, -1] > CLEAR / 2
    counts = [
        [*map(np.count_nonzero, masks), np.count_nonzero(masks.any(axis=0))]
        for masks in (is_imaged, is_clear)
    ]
    return np.array(counts, np.int64)
