"""Convert between an agency's stored integers and reflectance."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from ..errors import require
from ..raster.grid import Window
from ..raster.source import Source, ValuePreservingView

Scaling = tuple[float, float]  # scale and offset
IDENTITY: Scaling = (1.0, 0.0)
LANDSAT_SCALING: Scaling = (2.75e-5, -0.2)  # the same for all Collection 2 surface reflectance
SENTINEL_SCALING: Scaling = (1e-4, 0.0)
SENTINEL_OFFSET_SCALING: Scaling = (1e-4, -0.1)  # applies from processing baseline 04.00
HLS_SCALING: Scaling = (1e-4, 0.0)
MAX_REFLECTANCE = 7  # exceeds the reflectance of any 16-bit stored value


class RescaledView(ValuePreservingView):
    """Each band times its scale plus its offset, computed in double precision."""

    def __init__(self, source: Source, scalings: Sequence[Scaling], dtype: DTypeLike) -> None:
        super().__init__(source)
        self.scalings = scalings
        self.dtype = dtype

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the cells (band, row, column) of `window`, times their scale plus their offset."""
        cells = self.source.read_inside(window).astype(np.float64, copy=False)
        for band, (scale, offset) in zip(cells, self.scalings, strict=True):
            band *= scale
            band += offset
        return cells.astype(self.dtype, copy=False)

    def select_bands(self, bands: Sequence[int]) -> Source:
        scalings = [self.scalings[band] for band in bands]
        return RescaledView(self.source.select_bands(bands), scalings, self.dtype)

    def find_empty_bands(self) -> list[int]:
        return self.source.find_empty_bands()


def check_reflectance_parameter(parameter: str, value: float, source: Source) -> None:
    """Raise `InputError` if `value` is a digital number, but `source` is read as reflectance."""
    for name, info in zip(source.names, source.band_info, strict=True):
        scale, offset = info.scaling
        require(
            not info.reflectance or value <= MAX_REFLECTANCE,
            f"{parameter} has the value {value:g}, but band {name} is read as reflectance, from 0 "
            f"to 1. Give {parameter} as reflectance: a stored {value:g} is "
            f"{value * scale + offset:.6g}.",
        )
