"""Calls of the public functions on small synthetic inputs, which compile the kernels they use.

numba compiles a kernel for the argument types of each call, so no signature is listed here.
`tests/system/test_precompile.py` fails if an algorithm needs a signature that these calls miss.
"""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from .arrays import Map
from .raster.grid import Grid
from .texture.settings import MEASURES

api: Any = import_module(__name__.rpartition(".")[0])  # the public functions, imported lazily

SHAPE = (40, 50)
CELL_SIZE = 30  # metres
SUBCELLS_PER_SIDE = 5  # canopy height cells along one side of an image cell
LANDSAT_PRODUCT_NAME = "LC09_L2SP_168077_20240310_20240310_02_T1"
LANDSAT_CLEAR_QUALITY = 21824


class Inputs:
    """A synthetic landscape, with its rasters as float32 files in `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        random = np.random.default_rng(0)
        row_count, column_count = SHAPE
        fine_shape = row_count * SUBCELLS_PER_SIDE, column_count * SUBCELLS_PER_SIDE
        heights = random.gamma(1, np.linspace(0.5, 4, fine_shape[1]), fine_shape)
        is_woody = (heights >= 2).reshape(row_count, SUBCELLS_PER_SIDE, column_count, -1)
        cover = 100 * is_woody.mean(axis=(1, 3))
        self.cells = 50 + cover + random.normal(0, np.linspace(2, 9, column_count), (4, *SHAPE))
        self.cells[:, 0, 0] = np.nan
        self.image = self.write_raster("image.tif", self.cells)
        self.heights = self.write_raster("heights.tif", heights, CELL_SIZE / SUBCELLS_PER_SIDE)
        self.classes = self.write_raster("classes.tif", random.integers(1, 5, SHAPE, np.uint8))
        self.plots = random.integers(8, (row_count - 8, column_count - 8), (30, 2), np.int64)
        self.plot_cover = cover[tuple(self.plots.T)]
        self.fields = {"cover": self.plot_cover}
        self.region = np.zeros(SHAPE, bool)
        self.region[10:16, 10:16] = True

    def write_raster(
        self, name: str, cells: np.ndarray, cell_size: float = CELL_SIZE, shear: float = 0
    ) -> Path:
        """Write `cells` to the file `name`. `shear` is the easting added per row, in metres."""
        bands = cells.reshape(-1, *cells.shape[-2:]).astype(np.float32)
        transform = (500_000, cell_size, shear, 5_000_000, 0, -cell_size)
        grid = Grid(bands.shape[1], bands.shape[2], transform)
        names = [f"b{number}" for number in range(1, len(bands) + 1)]
        Map.from_array(bands, names, grid).save(self.directory / name)
        return self.directory / name


def _upscale_plots(inputs: Inputs) -> None:
    """Run plot upscaling on the synthetic `inputs`, to compile its kernels."""
    fields = inputs.fields | {"bare": 100 - inputs.plot_cover[::-1]}
    for field_subset in (inputs.fields, fields):
        result = api.upscale_plots(inputs.image, inputs.plots, field_subset).details
        result.interval()
        result.applicability()
    # A long spatial range is interpolated from a lattice.
    wide_image = inputs.write_raster("tiled.tif", np.tile(inputs.cells, (1, 8, 6)))
    plots = inputs.plots * 6
    api.upscale_plots(wide_image, plots, {"trend": plots.sum(axis=1)})


def _classify_cells(inputs: Inputs) -> None:
    """Run a classification on the synthetic `inputs`, to compile its kernels."""
    api.classify(inputs.image, inputs.plots, np.where(inputs.plot_cover > 40, "wood", "grass"))
    api.kmeans(inputs.image)
    api.kmeans(inputs.image, cell_size=2.5 * CELL_SIZE)


def _compute_textures(inputs: Inputs) -> None:
    """Compute textures of the synthetic `inputs`, to compile their kernels."""
    # Percentiles need a second pass where a band has more than 65,536 distinct values.
    large_image = inputs.write_raster("large.tif", np.random.default_rng(0).random((150, 550)))
    api.glcm_textures(large_image)
    api.glcm_textures(inputs.image, bands=[1], measures=MEASURES, levels=8, quantize="quantile")
    api.glcm_textures(inputs.image, bands=[1], measures=MEASURES, window=7, shape="disc")


def _map_woody_cover(inputs: Inputs) -> None:
    """Map woody cover on the synthetic `inputs`, to compile its kernels."""
    api.woody_cover(inputs.image, inputs.heights, threshold=2, samples=100, red=3, nir=4)
    labels = np.arange(len(inputs.plots), dtype=np.int64) % 2
    api.cover_fraction(inputs.image, inputs.classes, examples=(inputs.plots, labels))


def _estimate_totals_and_change(inputs: Inputs) -> None:
    """Estimate totals and change on the synthetic `inputs`, to compile their kernels."""
    model = api.upscale_plots(inputs.image, inputs.plots, inputs.fields).details.model
    later_image = inputs.write_raster("later.tif", np.where(inputs.region, 20, 1.1 * inputs.cells))
    api.apply_model(later_image, model, match_to=inputs.image)
    api.estimate_totals(inputs.image, model, zones=[inputs.region])
    api.map_change(inputs.image, later_image, model)
    api.map_trend(inputs.image, dates=range(2020, 2020 + len(inputs.cells)))
    api.find_patches(inputs.heights)
    api.assess_accuracy(inputs.image, inputs.plots, inputs.plot_cover, band=1, map_type="quantity")


def _map_communities(inputs: Inputs) -> None:
    """Map plant communities on the synthetic `inputs`, to compile their kernels."""
    abundances = np.random.default_rng(0).random((5, len(inputs.plots)))
    abundances[:2] *= inputs.plot_cover
    species = {f"species_{index}": values for index, values in enumerate(abundances)}
    result = api.map_communities(inputs.image, inputs.plots, species).details
    result.map_types()
    result.map_diversity()


def _plan_plots(inputs: Inputs) -> None:
    """Plan field plots on the synthetic `inputs`, to compile the sampling kernels."""
    api.plan_plots(inputs.image, 20)
    api.representativeness(inputs.image, inputs.plots, new_plots=2)


def _prepare_scene(inputs: Inputs) -> None:
    """Write a minimal Landsat Level-2 product, and compute its reflectance and indices."""
    prefix = f"product/{LANDSAT_PRODUCT_NAME}"
    (inputs.directory / "product").mkdir()
    metadata = [
        "GROUP = PRODUCT_CONTENTS",
        'PROCESSING_LEVEL = "L2SP"',
        'SPACECRAFT_ID = "LANDSAT_9"',
        "DATE_ACQUIRED = 2024-03-10",
        "GROUP = LEVEL2_SURFACE_REFLECTANCE_PARAMETERS",
    ]
    for number in range(1, 8):
        inputs.write_raster(f"{prefix}_SR_B{number}.TIF", np.round(8000 + 20 * inputs.cells[0]))
        metadata.append(f"REFLECTANCE_MULT_BAND_{number} = 2.75e-5")
        metadata.append(f"REFLECTANCE_ADD_BAND_{number} = -0.2")
    inputs.write_raster(f"{prefix}_QA_PIXEL.TIF", np.full(SHAPE, LANDSAT_CLEAR_QUALITY, np.int64))
    (inputs.directory / f"{prefix}_MTL.txt").write_text("\n".join(metadata), "utf-8")
    api.prepare_scene(inputs.directory / "product", indices=["ndvi", "evi"])


def _smooth_time_series(inputs: Inputs) -> None:
    """Smooth a synthetic time series, to compile the smoothing kernels."""
    dates = np.arange("2023-01", "2024-07", dtype="datetime64[M]")
    season = np.sin(np.arange(len(dates), dtype=np.float64) / 2)[:, None, None]
    series = inputs.write_raster("series.tif", inputs.cells[0] * season)
    clouds = inputs.write_raster("clouds.tif", inputs.region & (season > 0.9))
    api.time_series(series, dates=dates, clouds=clouds).details.season()


def _compute_diversity(inputs: Inputs) -> None:
    """Map structural diversity on the synthetic `inputs`, to compile its kernels."""
    api.structural_diversity(inputs.image)
    api.structural_diversity(inputs.image, recipe="lines", windows=[5, 9])


def _compute_polygon_textures(inputs: Inputs) -> None:
    """Compute textures of synthetic polygons, to compile their kernels."""
    api.polygon_textures(inputs.image, [inputs.region], measures=MEASURES)
    # A polygon that is larger than a tile is counted in pieces.
    wide_image = inputs.write_raster("wide.tif", np.tile(inputs.cells[0], 30))
    api.polygon_textures(wide_image, np.tile(np.ones(SHAPE, bool), 30), measures=MEASURES)


def _fit_texture_models(inputs: Inputs) -> None:
    """Fit texture regressions on the synthetic `inputs`, to compile their kernels."""
    options = {"window": 5, "permutations": 20, "red": 3, "nir": 4}
    for method in ("ensemble", "linear"):
        api.texture_models(inputs.image, inputs.plots, inputs.fields, method=method, **options)


def _map_land_use(inputs: Inputs) -> None:
    """Map the land-use proxy on the synthetic `inputs`, to compile its kernels."""
    proxy = api.land_use_proxy(inputs.image, inputs.region, classes=4)
    api.evaluate_proxy(proxy[0], inputs.plots, buffer=CELL_SIZE)
    # Long search distances and sheared cells each use a separate distance kernel, so run both.
    api.land_use_proxy(inputs.classes, inputs.region, classes=0, stretch=100)
    sheared_image = inputs.write_raster("sheared.tif", inputs.cells, shear=10)
    api.land_use_proxy(sheared_image, inputs.region, classes=4)


def _fit_other_methods(inputs: Inputs) -> None:
    """Run the non-default methods on the synthetic `inputs`, to compile their kernels."""
    for method in ("idw", "forest", "kriging"):
        api.upscale_plots(inputs.image, inputs.plots, inputs.fields, method=method)
    api.woody_cover(inputs.image, plots=inputs.plots, fields=inputs.fields, method="median_cart")
    # Large trees have their own kernel.
    many_plots = np.argwhere(np.isfinite(inputs.cells[0]))
    noise = np.random.default_rng(0).random(len(many_plots))
    api.upscale_plots(inputs.image, many_plots, {"noise": noise}, method="forest")
    cells = inputs.cells.copy()
    cells[0, inputs.region] = np.nan
    api.upscale_plots(
        inputs.write_raster("gaps.tif", cells),
        inputs.plots,
        inputs.fields,
        fill_gaps=True,
    )
    api.representativeness(
        inputs.image, inputs.plots // 2, class_input=inputs.classes, cell_size=2 * CELL_SIZE
    )


def _process_float64_rasters(inputs: Inputs) -> None:
    """Run workflows on float64 arrays, to compile the kernels for that dtype.

    Files of float64 or of 32-bit integers are read as float64.
    """
    api.upscale_plots(inputs.cells, inputs.plots, inputs.fields)
    api.kmeans(inputs.cells, cell_size=2.5)
    api.kmeans(inputs.cells)
    api.glcm_textures(np.random.default_rng(0).random((150, 550)))


# The most used tools come first, so that they benefit even from a cancelled run. The first three
# start concurrently, and so were chosen to share few kernels.
WORKLOADS: dict[str, Callable[[Inputs], None]] = {
    "maps from plots": _upscale_plots,
    "textures": _compute_textures,
    "time series": _smooth_time_series,
    "classification and clustering": _classify_cells,
    "woody cover": _map_woody_cover,
    "totals and change": _estimate_totals_and_change,
    "plant communities": _map_communities,
    "scene preparation": _prepare_scene,
    "sampling design": _plan_plots,
    "structural diversity": _compute_diversity,
    "polygon textures": _compute_polygon_textures,
    "texture models": _fit_texture_models,
    "land use": _map_land_use,
    "other methods": _fit_other_methods,
    "64-bit rasters": _process_float64_rasters,
}
