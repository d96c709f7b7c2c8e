"""A benchmark job for each algorithm, on the `gewata` sample scene tiled to a given size."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from landgrain import core
from tools.downloads import generate_clouds, write_landsat
from tools.files import TRANSFORM, make_box_wkt, make_point_wkts, write_vector

from .measure import (
    TILED,
    get_scratch_directory,
    read_sample_raster,
    save_scratch_raster,
    tile_by_mirroring,
)

SMALL, MEDIUM, LARGE = 200, 1600, 5060  # 0.04, 2.6 and 26 million cells


class Job(NamedTuple):
    """One algorithm run, as a Python API call and as the equivalent Processing parameters."""

    on_arrays: Callable[..., object]
    parameters: dict[str, object]


def draw_plot_cells(side: int) -> np.ndarray:
    """Return 100 random (row, column) pairs below index 1,100, the same for all larger `side`."""
    return np.random.default_rng(0).integers(10, min(side, 1100) - 10, (100, 2))


@cache
def build_jobs(side: int) -> dict[str, Job]:
    """Write inputs of `side` x `side` cells, and return a `Job` for each algorithm by name."""
    shape = (side, side)
    image, cover = (
        tile_by_mirroring(read_sample_raster(), shape),
        tile_by_mirroring(read_sample_raster("gewata/tree_cover_vcf.tif"), shape),
    )
    plots, training = draw_plot_cells(side), np.zeros(shape, bool)
    fields = {"cover": 1.0 + cover[tuple(plots.T)].clip(0, 100)}
    training[100:115, 100:115] = True
    grid = core.Grid(side, side, TRANSFORM)
    source, reference_cover = core.ArraySource(image, grid), cover[:150, :150]
    reference = core.ArraySource(
        reference_cover, grid.crop_to(grid.window._replace(height=150, width=150))
    )
    model = get_scratch_directory() / f"model{side}.json"
    core.save_model(core.upscale_plots(source, plots, fields).details.model, model)
    stack = {"INPUT": save_scratch_raster(f"image{side}", image)}
    layer = write_vector(
        get_scratch_directory() / f"plots{side}.gpkg",
        make_point_wkts(*plots.T),
        kind=fields["cover"] // 34,
        **fields,
    )
    plot_parameters = stack | {"PLOTS": layer, "FIELDS": "cover"}
    area = write_vector(
        get_scratch_directory() / f"area{side}.gpkg", [make_box_wkt(100, 100, 115, 115)]
    )
    indices, table = {"red": 3, "nir": 4}, {"OUTPUT": "{out}/table.gpkg"}
    corners = np.mgrid[: side - 40 : 40, : side - 40 : 40].reshape(2, -1).T
    stands = write_vector(
        get_scratch_directory() / f"stands{side}.gpkg",
        [make_box_wkt(*corner, *corner + 35) for corner in corners],
    )
    dates = [f"2024-{month:02}-01" for month in range(1, 13, 2)]
    cloud = tile_by_mirroring(generate_clouds((1, 900, 900), 0.2, 0, 20)[0], shape)
    (downloads := get_scratch_directory() / f"downloads{side}").mkdir()
    product = write_landsat(downloads, image / np.float32(1e4), cloud, dates[0], options=TILED)
    later = image + np.random.default_rng(0).integers(0, 20, image.shape, image.dtype)
    pair = {
        "BEFORE": stack["INPUT"],
        "AFTER": save_scratch_raster(f"later{side}", later),
        "MODEL": model,
    }
    return {
        "preparescene": Job(partial(core.prepare_scene, product), {"SCENES": product}),
        "timeseries": Job(
            partial(core.time_series, source, dates=dates), stack | {"DATES": ",".join(dates)}
        ),
        "polygontextures": Job(
            partial(core.polygon_textures, stack["INPUT"], stands, bands=[4]),
            stack | {"POLYGONS": stands, "BANDS": 4} | table,
        ),
        "planplots": Job(partial(core.plan_plots, source), stack | table),
        "estimatetotals": Job(
            partial(core.estimate_totals, source, model), stack | {"MODEL": model} | table
        ),
        "mapchange": Job(partial(core.map_change, source, later, model), pair),
        "findpatches": Job(partial(core.find_patches, source, band=4), stack | {"BAND": 4} | table),
        "glcmtextures": Job(partial(core.glcm_textures, source, bands=[4]), stack | {"BANDS": 4}),
        "structuraldiversity": Job(
            partial(core.structural_diversity, source, band=4), stack | {"BAND": 4}
        ),
        "kmeans": Job(partial(core.kmeans, source), stack),
        "upscaleplots": Job(partial(core.upscale_plots, source, plots, fields), plot_parameters),
        "classify": Job(
            partial(core.classify, source, plots, fields["cover"] // 34),
            stack | {"TRAINING": layer, "CLASS_FIELD": "kind"},
        ),
        "representativeness": Job(
            partial(core.representativeness, source, plots), stack | {"PLOTS": layer}
        ),
        "applymodel": Job(partial(core.apply_model, source, model), stack | {"MODEL": model}),
        "woodycover": Job(
            partial(core.woody_cover, source, reference, samples=2000, **indices),
            stack
            | {
                "REFERENCE": save_scratch_raster("known", reference_cover),
                "SAMPLES": 2000,
                "RED": 3,
                "NIR": 4,
            },
        ),
        "texturemodels": Job(
            partial(core.texture_models, source, plots, fields, **indices),
            plot_parameters | {"RED": 3, "NIR": 4},
        ),
        "landuseproxy": Job(
            partial(core.land_use_proxy, source, training), stack | {"TRAINING": area}
        ),
    } | build_single_band_jobs(side)


@cache
def build_single_band_jobs(side: int) -> dict[str, Job]:
    """Return the jobs of `coverfraction` and `evaluateproxy` on `side` x `side` cells.

    Both read one band and do little computation per cell.
    """
    cover = tile_by_mirroring(read_sample_raster("gewata/tree_cover_vcf.tif"), (side, side))
    proxy, grid = (cover == 50).astype("u1"), core.Grid(side, side, TRANSFORM)
    coarse, sites = grid.coarsen_by(7), draw_plot_cells(side)
    empty = save_scratch_raster(
        f"grid{side}", np.zeros(coarse.window.shape, "u1"), transform=coarse.transform
    )
    layer = write_vector(get_scratch_directory() / f"sites{side}.gpkg", make_point_wkts(*sites.T))
    return {
        "coverfraction": Job(
            partial(core.cover_fraction, core.ArraySource(cover, grid), coarse, threshold=50),
            {
                "REFERENCE": save_scratch_raster(f"cover{side}", cover),
                "THRESHOLD": 50,
                "GRID": empty,
            },
        ),
        "evaluateproxy": Job(
            partial(core.evaluate_proxy, core.ArraySource(proxy, grid), sites),
            {
                "INPUT": save_scratch_raster(f"proxy{side}", proxy),
                "SITES": layer,
                "OUTPUT": "{out}/hits.csv",
            },
        ),
    }
