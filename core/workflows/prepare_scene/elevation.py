"""Mosaic the tiles of a catalog's elevation model on the grid of the scenes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...products.scenes import choose_common_grid
from ...raster.cell_size import resize_cells
from ...raster.engine import Engine
from ...raster.grid import Window
from ...raster.source import Source, View
from ...raster.stack import resample_to_grid
from ...vector.area import StudyAreaView
from .composite import MedianComposite
from .settings import SceneSettings


class ElevationView(View):
    """Gives a one-band source the name and unit of elevation."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.names = ("elevation",)

    def read_inside(self, window: Window) -> np.ndarray:
        return self.source.read_inside(window)

    @property
    def band_metadata(self) -> Sequence[dict[str, str]]:
        return [{"unit": "m"}]


def build_elevation(settings: SceneSettings, engine: Engine) -> Source:
    """Return the elevation in metres within AREA, and warn if some cells have none."""
    tiles = settings.scenes.elevation_tiles
    # The tiles are joined before they are resampled, or cells across their edges would be nodata.
    mosaic_grid = choose_common_grid([tile.grid for tile in tiles], None)
    mosaic = MedianComposite([resample_to_grid(tile, mosaic_grid) for tile in tiles], (), "")
    elevation = StudyAreaView.from_area(
        ElevationView(resize_cells(mosaic, settings.scenes.grid)), settings.area
    )
    if nodata_count := sum(engine.map_blocks(partial(_count_nodata_cells, elevation), elevation)):
        engine.feedback.warn(
            f"ELEVATION is nodata in {nodata_count:,} cells of AREA. The elevation model has no "
            "tiles for the open sea and a few countries."
        )
    return elevation


def _count_nodata_cells(elevation: StudyAreaView, window: Window) -> int:
    """Return the number of cells of `window` that lie in the study area and are nodata."""
    uncropped_window = window._replace(
        row=window.row + elevation.bounds.row, col=window.col + elevation.bounds.col
    )
    is_in_area = elevation.area_mask.read(uncropped_window) == 1
    return int(np.count_nonzero(is_in_area & np.isnan(elevation.read(window))))
