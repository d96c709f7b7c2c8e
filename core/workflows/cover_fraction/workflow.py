"""Compute the percent woody cover of each cell of a coarse grid."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...api.decorators import expose_function
from ...arrays import Map
from ...raster.area_mean import AreaMean
from ...raster.engine import Engine
from ...raster.grid import Window
from ...raster.source import Source
from ...vector.area import clip_to_area
from .rules import compute_reference_covers
from .settings import FractionSettings


@expose_function(FractionSettings, "reference", "grid")
def cover_fraction(settings: FractionSettings, engine: Engine) -> Map:
    """Compute the percent woody cover of each cell of a coarse grid, as (1, row, column).

    With arrays, `grid` is the (rows, columns) shape of a coarse grid with the reference's extent.
    `examples` is then a pair: (n, 2) rows and columns in the reference, and n labels of 1 (woody)
    or 0. `details.examples` has their cross-validated accuracy.

    >>> heights = np.random.default_rng(0).gamma(1, 2, (100, 120))
    >>> cover_fraction(heights, (10, 12), threshold=2).shape
    (1, 10, 12)
    """
    covers = compute_reference_covers(settings, settings.grid, engine)
    return Map.from_sources(
        engine, clip_to_area(MeanOfReferences(covers.sources), settings.area), details=covers
    )


class MeanOfReferences(Source):
    """A mosaic of the covers of the references, which averages valid values where they overlap."""

    def __init__(self, covers: Sequence[AreaMean]) -> None:
        self.covers = covers
        self.grid = covers[0].grid
        self.names = covers[0].names
        self.label = "GRID"
        self.scratch_bytes = covers[0].cell_bytes
        self.max_tile_side = min(cover.max_tile_side for cover in covers)

    @property
    def parents(self) -> Sequence[Source]:
        """The rasters that this mosaic reads: the cover from each reference."""
        return self.covers

    def read_inside(self, window: Window) -> np.ndarray:
        """Read `window` as (1, row, column): the mean of the references' valid cover values."""
        cover_sum, valid_count = np.zeros((2, 1, *window.shape))
        for cover in self.covers:
            if window.clip_to(cover.overlap).cell_count:
                values = cover.read_inside(window)
                cover_sum += np.nan_to_num(values)
                valid_count += ~np.isnan(values)
        return np.where(valid_count, cover_sum / np.maximum(valid_count, 1), np.nan).astype(
            np.float32
        )
