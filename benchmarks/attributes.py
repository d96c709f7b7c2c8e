"""Run time and memory of `texturemodels` and its best-subset regression search."""

import itertools

import numpy as np
from threadpoolctl import threadpool_limits

from landgrain.core import texture_models
from landgrain.core.raster.engine import Engine
from landgrain.core.workflows.texture_models.model_table import build_model_table
from landgrain.core.workflows.texture_models.settings import TextureModelSettings
from tools.files import make_point_wkts, write_vector

from .measure import (
    SCENE,
    THREADS,
    ResultTable,
    get_scratch_directory,
    measure_end_to_end,
    measure_seconds,
    read_sample_raster,
    save_scratch_raster,
    tile_by_mirroring,
)

BANDS = {"blue": 1, "red": 3, "nir": 4, "scale": 1e-4}


def search_with_numpy(x: np.ndarray, y: np.ndarray, shuffles: int) -> np.ndarray:
    """Return the best R² of 1, 2 and 3 columns of `x`, with shape (3, target).

    The targets are the columns of `y` and of `shuffles` permutations of `y`. This baseline computes
    one QR decomposition per subset, and omits leave-two-out cross-validation.
    """
    random, x, y = np.random.default_rng(0), x - x.mean(axis=0), y - y.mean(axis=0)
    columns = np.hstack([y, *(random.permutation(y) for _ in range(shuffles))])
    best = np.zeros((3, columns.shape[1]))
    for size in (1, 2, 3):
        for subset in itertools.combinations(range(x.shape[1]), size):
            projected = np.linalg.qr(x[:, subset])[0].T @ columns
            np.maximum(
                best[size - 1], np.einsum("ij,ij->j", projected, projected), out=best[size - 1]
            )
    return best / (columns**2).sum(axis=0)


def generate_plots(count: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return `count` random (row, column) plots, and 14 fields of noisy tree cover by name."""
    random, cover = np.random.default_rng(0), read_sample_raster("gewata/tree_cover_vcf.tif")
    plots = random.integers(10, np.subtract(cover.shape, 10), (count, 2))
    return plots, {
        f"f{index}": (1 + cover[tuple(plots.T)].clip(0, 100)) * random.lognormal(0, 0.3, count)
        for index in range(14)
    }


def run_suite() -> None:
    """Print the speedup of the best-subset search over NumPy, and end-to-end time and memory."""
    table = ResultTable()
    details = texture_models(
        read_sample_raster(), *generate_plots(15), method="linear", **BANDS
    ).details
    samples, settings = details.validation.samples, TextureModelSettings(**BANDS)

    def search_with_landgrain() -> None:
        """Run Landgrain's best-subset regression search once, for timing."""
        with Engine(THREADS) as engine:
            build_model_table(samples, list(map(str, range(40))), settings, engine)

    with threadpool_limits(THREADS):
        peer_seconds = measure_seconds(
            lambda: search_with_numpy(samples.cells.T.astype(float), np.log(samples.values), 1000),
            2,
        )
    table.add_speedup(
        "Search: 15 plots, 40 variables, 14 fields, 1,000 shuffles",
        measure_seconds(search_with_landgrain),
        "NumPy",
        peer_seconds,
        5,
    )

    plots, fields = generate_plots(500)
    layer = write_vector(
        get_scratch_directory() / "stands.gpkg", make_point_wkts(*plots.T), **fields
    )
    parameters = {"PLOTS": layer, "FIELDS": list(fields), "METHOD": "linear"} | {
        name.upper(): value for name, value in BANDS.items()
    }
    usage = measure_end_to_end(
        "texturemodels",
        INPUT=save_scratch_raster("gewata", read_sample_raster()),
        REPORT="{out}/report.html",
        **parameters,
    )
    table.add_resource_limit(
        "End to end: 500 plots, 14 fields, 1.8 M cells, with the report", usage, 60
    )
    usage = measure_end_to_end(
        "texturemodels",
        INPUT=save_scratch_raster("scene6", tile_by_mirroring(read_sample_raster(), SCENE)),
        **parameters,
    )
    table.add_resource_limit("End to end: 500 plots, 14 fields, 50 M cells", usage)
