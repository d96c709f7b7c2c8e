"""Open products as cloud-masked reflectance, on a grid that covers all of them."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import require
from ..feedback import Feedback, raise_if_cancelled
from ..jit import compile_kernel
from ..raster.cell_size import choose_grid_for_cell_size
from ..raster.file import open_raster
from ..raster.grid import Grid, Window
from ..raster.masks import BufferedCloudMask
from ..raster.quality_bands import CLEAR
from ..raster.resample import compute_relative_cell_area, transform_pixel_coordinates
from ..raster.source import Source
from ..raster.stack import resample_to_grid
from .acquisitions import assign_dates, drop_superseded
from .band_files import (
    NODATA_RANGES,
    has_stored_values,
    mask_saturation,
    open_cloud_mask,
    open_saturation,
)
from .metadata import Product
from .names import COMMON_NAMES
from .reflectance import IDENTITY, Scaling

MAX_SCENES = 100
# The limit on the area of the common grid, divided by the summed area of the scenes.
MAX_EXTENT_RATIO = 4


@dataclass(frozen=True)
class Scene:
    """The opened band files of a product."""

    product: Product
    bands: Sequence[Source]  # the six bands from blue to swir2, as unscaled digital numbers
    scalings: Sequence[Scaling]  # from each band's stored values to reflectance
    quality: Source  # the decoded quality band: clear, cloud or nodata

    @classmethod
    def from_product(cls, product: Product, nodata_values: Sequence[float]) -> Scene:
        """Open the six reflectance band files and the cloud mask of a satellite `product`.

        Saturated cells and `nodata_values` become nodata.
        """
        *bands, quality = product.required_bands
        nodata = {1: NODATA_RANGES[product.quality_kind]}
        stored_layers = [
            open_raster(
                product.files[band], nodata=nodata, nodata_values=nodata_values, detect_fill=False
            )
            for band in bands
        ]
        scalings = [
            (has_stored_values(layer) and product.get_scaling(band)) or IDENTITY
            for layer, band in zip(stored_layers, bands, strict=True)
        ]
        saturation = open_saturation(product)
        layers = [
            mask_saturation(*pair, saturation) for pair in zip(stored_layers, bands, strict=True)
        ]
        return cls(product, layers, scalings, open_cloud_mask(product, quality))

    @property
    def grid(self) -> Grid:
        return self.bands[0].grid

    def build_cloud_mask(self, margin: float | None) -> Source:
        """Return the cloud mask on the scene's grid, with clouds buffered by `margin` metres."""
        mask = BufferedCloudMask(self.quality, margin) if margin else self.quality
        return resample_to_grid(mask, self.grid)


class SceneReflectance(Source):
    """The six reflectance bands of a scene, with nodata wherever a cell is not clear."""

    names: tuple[str, ...] = COMMON_NAMES

    def __init__(self, scene: Scene, margin: float | None) -> None:
        self.grid = scene.grid
        self.label = scene.product.name
        self.cloud_mask = scene.build_cloud_mask(margin)
        self.bands = [resample_to_grid(band, self.grid) for band in scene.bands]
        self.scalings = scene.scalings
        self.halo = self.cloud_mask.halo
        self.scratch_bytes = 16

    @property
    def parents(self) -> Sequence[Source]:
        """The sources that this one reads: the band files and the cloud mask."""
        return [*self.bands, self.cloud_mask]

    def select_bands(self, bands: Sequence[int]) -> Source:
        subset = copy.copy(self)
        subset.names = tuple(self.names[index] for index in bands)
        subset.bands = [self.bands[index] for index in bands]
        subset.scalings = [self.scalings[index] for index in bands]
        return subset

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the reflectance (band, row, column) in `window`, with NaN unless cloud-free."""
        is_clear = self.cloud_mask.read_inside(window).ravel() == CLEAR
        if not is_clear.any():
            return self.create_nodata_array(window)
        output = np.empty((len(self.names), *window.shape), np.float32)
        for band, (scale, offset), output_band in zip(
            self.bands, self.scalings, output, strict=True
        ):
            _rescale_clear_cells(
                band.read_inside(window).ravel(), is_clear, scale, offset, output_band.ravel()
            )
        return output


@compile_kernel
def _rescale_clear_cells(
    stored: np.ndarray, is_clear: np.ndarray, scale: float, offset: float, output: np.ndarray
) -> None:
    """Write `stored` * `scale` + `offset` to `output` where `is_clear`, and NaN elsewhere."""
    for index in range(output.size):
        value = np.float32(stored[index] * scale + offset)
        output[index] = value if is_clear[index] else np.float32(np.nan)


@dataclass(frozen=True)
class Scenes:
    """The loaded parameter SCENES: its scenes in date order, and their common grid."""

    items: Sequence[Scene]
    grid: Grid
    # The tiles of the catalog's elevation model, if ELEVATION is requested.
    elevation_tiles: Sequence[Source] = ()

    def __str__(self) -> str:
        return ", ".join(scene.product.scene_id for scene in self.items)

    def get_leaf_sources(self) -> list[Source]:
        """Return the underlying file sources of every scene's bands and cloud mask."""
        parts = (part for scene in self.items for part in (*scene.bands, scene.quality))
        return [
            leaf for part in (*parts, *self.elevation_tiles) for leaf in part.get_leaf_sources()
        ]


def select_products(products: Iterable[Product], feedback: Feedback) -> list[Product]:
    """Return the latest version of each acquisition, in date order.

    Raises `InputError` if there are too many, or if one is not complete surface reflectance.
    """
    products = drop_superseded(products, feedback)
    require(
        len(products) <= MAX_SCENES,
        f"There are {len(products):,} scenes, and the limit is {MAX_SCENES}. Give fewer, or in a "
        "search of CATALOG, shorten the period or lower MAX_CLOUD.",
    )
    for product in products:
        require(
            product.is_level_2,
            f"{product.name} is a Level-1 product, which is not surface reflectance. Download the "
            "Level-2 product: Landsat Collection 2 L2SP or L2SR, or Sentinel-2 L2A.",
        )
        require(product.date, f"{product.name} has no valid date in its name. Add its MTL file.")
        missing_bands = ", ".join(
            band for band in product.required_bands if band not in product.files
        )
        require(
            not missing_bands,
            f"{product.item_id} has no asset for {missing_bands}. Choose other scenes or dates."
            if product.item_id
            else f"{product.name} is missing the file of {missing_bands}. Download the whole "
            "product again.",
        )
    return assign_dates(products)


def open_scenes(
    products: Iterable[Product],
    cell_size: float | None,
    feedback: Feedback,
    nodata_values: Sequence[float],
) -> Scenes:
    """Open the local files of `products`, which come from `select_products`."""
    scenes = []
    for product in products:
        raise_if_cancelled()
        scenes.append(Scene.from_product(product, nodata_values))
        if product.required_bands[0].endswith(("20m", "60m")):
            feedback.warn(
                f"{product.name} has no bands of 10 m, so those of "
                f"{product.required_bands[0][-3:-1]} m are used, with B8A as near infrared."
            )
    return Scenes(scenes, choose_common_grid([scene.grid for scene in scenes], cell_size))


def choose_common_grid(grids: Sequence[Grid], cell_size: float | None) -> Grid:
    """Return a grid that covers `grids`, with `cell_size` metres or else their finest cells."""
    # Cell areas are compared on a rounded log scale, so the earliest of similar grids is used.
    finest_grid = min(
        grids, key=lambda grid: round(float(np.log(compute_relative_cell_area(grid, grids[0]))), 1)
    )
    return _extend_grid(
        choose_grid_for_cell_size(grids, cell_size) if cell_size else finest_grid, grids
    )


def _extend_grid(grid: Grid, grids: Iterable[Grid]) -> Grid:
    """Return `grid` extended to the bounding box of `grids`, rounded inwards to whole cells."""
    corners = []
    area = 0.0  # the summed area of `grids`, in cells of `grid`
    for other in grids:
        rows, cols = np.array([[0, 0, 1, 1], [0, 1, 0, 1]]) * np.array(other.window.shape)[:, None]
        corners.append(transform_pixel_coordinates(grid, other, rows, cols))
        area += other.window.cell_count * compute_relative_cell_area(other, grid)
    corner_positions = np.hstack(corners)
    start = np.ceil(corner_positions.min(axis=1) - 0.01)
    end = np.floor(corner_positions.max(axis=1) + 0.01)
    require(
        np.isfinite(area) and np.prod(end - start) <= MAX_EXTENT_RATIO * area,
        "These scenes lie far apart, and do not overlap. Prepare each region separately.",
    )
    return grid.crop_to(Window(*np.array([*start, *(end - start)], np.int64).tolist()))
