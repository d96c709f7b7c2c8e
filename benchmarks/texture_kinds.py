"""Run time of other texture settings and structural diversity, against the default GLCM."""

from functools import partial

import numpy as np
from scipy import ndimage

from landgrain.core import glcm_textures, structural_diversity
from landgrain.core.texture.settings import MEASURES, NESTINGS

from .measure import (
    REPEAT_COUNT,
    SCENE,
    ResultTable,
    measure_end_to_end,
    measure_interleaved,
    read_sample_raster,
    save_scratch_raster,
    tile_by_mirroring,
)
from .texture import time_texture_function

LARGE = (3072, 3072)


def run_suite() -> None:
    """Print run times of texture variants and structural diversity relative to the default GLCM."""
    table, infrared = ResultTable(), read_sample_raster()[3]
    scene = save_scratch_raster("scene", tile_by_mirroring(infrared, SCENE))
    large = tile_by_mirroring(infrared, LARGE)
    glcm_seconds = time_texture_function(glcm_textures, large)
    clouds = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=LARGE), 8)
    cloudy = np.where(clouds < np.quantile(clouds, 1 / 3), np.nan, large).astype(np.float32)
    for job, cells, settings, max_ratio in [
        ("20 measures, all but run lengths", large, {"measures": MEASURES[:20]}, 5),
        ("a disc", large, {"shape": "disc"}, 3),
        ("a third missing", cloudy, {}, 1.5),
    ]:
        landgrain_seconds, eight_measure_seconds = measure_interleaved(
            partial(glcm_textures, cells, **settings),
            partial(glcm_textures, large),
            repeats=REPEAT_COUNT,
        )
        table.add_time_ratio(
            f"GLCM core, 9 M cells, {job}",
            landgrain_seconds,
            "8 measures",
            eight_measure_seconds,
            max_ratio,
        )
    one_thread_seconds = time_texture_function(glcm_textures, large, threads=1)
    table.add_speedup("GLCM core, 9 M cells", glcm_seconds, "one thread", one_thread_seconds, 1.7)

    for settings, max_ratio in [
        ({"levels": 10, "window": 7}, 2),
        ({"levels": 100, "window": 13, "delta": 2}, 15),
    ]:
        for nesting in NESTINGS:
            landgrain_seconds = time_texture_function(
                structural_diversity, large, 2, nesting=nesting, **settings
            )
            job = f"Diversity core, 9 M cells, {settings['levels']} levels, {nesting}"
            table.add_time_ratio(job, landgrain_seconds, "GLCM", glcm_seconds, max_ratio)
    usage = measure_end_to_end(
        "structuraldiversity", INPUT=scene, NESTING="blocks", OUTER=200, WINDOW=9
    )
    table.add_resource_limit("Diversity end to end, 50 M cells, blocks of 200", usage, 60)
