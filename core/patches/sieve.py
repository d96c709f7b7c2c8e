"""A sieve filter, which removes patches below a minimum mapping unit."""

from __future__ import annotations

import numpy as np

from ..raster.engine import Engine
from ..raster.grid import Window
from ..raster.source import Source, View
from ..raster.tiling import choose_block_side
from .labelling import Labelling, has_min_area


class Sieve(View):
    """A binary `source` without its patches of less than `hectares`, as 1 and 0."""

    def __init__(self, source: Source, hectares: float, engine: Engine) -> None:
        super().__init__(source)
        self.labelling, _ = Labelling.from_source(source, 1).merge_across_blocks(
            engine, 0.05, lambda table: table[:0]
        )
        self.hectares = hectares

    def read_inside(self, window: Window) -> np.ndarray:
        """Return 1 for the cells of `window` in a patch of at least `hectares`, and 0 elsewhere."""
        cells = self.create_nodata_array(window)
        block_side = choose_block_side(self.source)
        for block in self.grid.window.find_overlapping_blocks(window, block_side):
            _, labels, table = self.labelling.label_block(block)
            overlap = block.clip_to(window)
            _, rows, cols = overlap.get_slices_in(block)
            cells[overlap.get_slices_in(window)] = has_min_area(table, self.hectares)[
                labels[rows, cols]
            ]
        return cells
