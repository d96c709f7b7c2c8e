"""Grey-level co-occurrence textures in a moving window (Haralick et al. 1973)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..raster.engine import Engine
from ..raster.grid import Window
from ..raster.source import Source, View
from .box_sums import find_usable_cells
from .first_order import compute_window_range_and_skewness
from .histograms import LANE_COUNT
from .levels import GreyLevels, fit_grey_levels
from .measures import evaluate_windows
from .output_layout import OutputLayout
from .pairs import encode_pairs
from .settings import FIRST_ORDER_MEASURES, GlcmSettings
from .totals import PairStarts, TotalsAccumulator
from .window_runs import WindowRuns
from .window_shapes import (
    build_window_mask,
    compute_min_valid_count,
    find_pair_starts,
    require_pairs,
    split_into_boxes,
    warn_if_raster_too_small,
)

BLOCK_ROWS = 128


def build_texture_sources(source: Source, settings: GlcmSettings, engine: Engine) -> list[Source]:
    """Fit the grey levels, and return a lazy texture source for each band and window size."""
    source = source.select_by_band_numbers("BANDS", settings.bands)
    plans = {
        suffix: TexturePlan(window_settings)
        for suffix, window_settings in settings.split_by_window().items()
    }
    for plan in plans.values():
        warn_if_raster_too_small(source.full_extent, plan.mask, settings.min_valid, engine.feedback)
    return [
        source.select_bands([band]).derive_from_full_extent(
            partial(TextureSource, levels=levels, plan=plan, suffix=suffix)
        )
        for band, levels in enumerate(
            fit_grey_levels(source, settings, engine, progress_fraction=0.08)
        )
        for suffix, plan in plans.items()
    ]


class TexturePlan:
    """The window geometry and lookup tables for `settings`, which all tiles and bands share."""

    def __init__(self, settings: GlcmSettings) -> None:
        """Precompute the window mask, output layout and lookup tables for one window size."""
        self.settings = settings
        symmetric = settings.convention == "symmetric"
        self.halo = settings.window // 2 + (0 if symmetric else settings.distance)
        self.mask = build_window_mask(settings.window, settings.shape, self.halo)
        self.boxes = split_into_boxes(self.mask[None])
        self.min_valid_count = compute_min_valid_count(self.mask, settings.min_valid)
        start_masks = np.array(
            [
                find_pair_starts(self.mask, offset) if symmetric else self.mask
                for offset in settings.pair_offsets
            ]
        )
        require_pairs(start_masks, settings.distance)
        self.columns = columns = OutputLayout(settings)
        self.matrices = [
            PairStarts(matrix_masks)
            for matrix_masks in np.split(start_masks, len(columns.matrices))
        ]
        max_pair_count = max(starts.pairs for starts in self.matrices)
        self.totals = TotalsAccumulator(columns.totals, settings.levels, max_pair_count, symmetric)
        self.runs = WindowRuns(self.mask, columns, settings.levels) if columns.has_runs else None

    def compute(self, values: np.ndarray, grey_levels: GreyLevels) -> np.ndarray:
        """Return the moving-window texture measures of one band, as (measure, row, column).

        `values` (row, column) has a margin of `self.halo` cells, which the result omits.
        """
        halo, totals, columns = self.halo, self.totals, self.columns
        levels = grey_levels.apply(values)
        usable = find_usable_cells(
            levels, grey_levels.count, self.boxes, halo, self.min_valid_count
        )
        codes = encode_pairs(levels, self.settings.pair_offsets, grey_levels.count)
        words = np.empty((len(self.matrices), totals.word_count, *usable.shape), np.int64)
        codes_by_matrix = codes.reshape(len(self.matrices), -1, *levels.shape)
        for matrix_codes, starts, matrix_words in zip(
            codes_by_matrix, self.matrices, words, strict=True
        ):
            totals.accumulate(matrix_codes, starts, matrix_words)

        out = np.empty((len(columns.names), *usable.shape), np.float32)
        # `evaluate_windows` sets its mask to False where a window has no valid pair, so each group
        # of averaged directions gets its own copy of `usable`.
        group_masks = np.repeat(usable[None], len(columns.measure_indices), axis=0)
        words_by_group = words.reshape(len(group_masks), -1, *words.shape[1:])
        for group_words, indices, mask in zip(
            words_by_group, columns.measure_indices, group_masks, strict=True
        ):
            evaluate_windows(
                group_words, totals.fields, indices, totals.k_ln_k, totals.log_scale, mask, out
            )
        is_defined = group_masks.any(axis=0)
        if columns.has_first_order:
            first_order = np.empty((2, *usable.shape), np.float32)
            compute_window_range_and_skewness(
                np.ascontiguousarray(values, float), self.boxes, halo, first_order
            )
            columns.write_measures(FIRST_ORDER_MEASURES, first_order, is_defined, out)
        if self.runs:
            columns.write_run_measures(self.runs.compute(levels, is_defined), is_defined, out)
        return out


class TextureSource(View):
    """A lazy view that computes the texture bands of a single-band source."""

    def __init__(
        self, source: Source, levels: GreyLevels, plan: TexturePlan, suffix: str = ""
    ) -> None:
        super().__init__(source)
        self.levels, self.plan = levels, plan
        self.names = tuple(f"{source.names[0]}_{name}{suffix}" for name in plan.columns.names)
        self.dtype = np.float32
        self.halo += plan.halo
        if plan.runs and plan.halo > 15:  # run lengths take longer in large windows
            self.max_tile_side = min(self.max_tile_side, 256)

    @property
    def band_metadata(self) -> Sequence[dict[str, str]]:
        """The limits of the grey-level quantization, repeated for each output band."""
        return [self.levels.get_metadata()] * len(self.names)

    def read_inside(self, window: Window) -> np.ndarray:
        """Compute the texture bands (measure, row, column) of a `window` within the raster."""
        halo = self.plan.halo
        read_window = window._replace(width=window.width + LANE_COUNT).expand_by(halo)
        values = self.source.read(read_window)
        out = np.empty((len(self.names), *window.shape), np.float32)
        # Each cell needs `word_count` int64 sums. With many, a narrower block fits the CPU cache.
        block_width = 512 if self.plan.totals.word_count <= 4 else 128
        for block in window.split(max(BLOCK_ROWS, 8 * halo), max(block_width, 8 * halo)):
            padded_block = block._replace(width=max(block.width, LANE_COUNT))
            cells = values[padded_block.expand_by(halo).get_slices_in(read_window)][0]
            textures = self.plan.compute(cells, self.levels)
            out[block.get_slices_in(window)] = textures[..., : block.width]
        return out

    def read_scattered_cells(self, pixel_indices: np.ndarray) -> np.ndarray:
        """Return the textures (measure, cell) at `pixel_indices` (cell, 2).

        The cells' windows are concatenated into one image, so one kernel call computes them all.
        """
        halo = self.plan.halo
        windows = [Window(y, x, 1, 1).expand_by(halo) for y, x in pixel_indices.tolist()]
        patches = [self.source.read(window)[0] for window in windows]
        # The histogram kernel processes LANE_COUNT output columns at once. Repeating the first
        # window makes `image` wide enough for that, even for a single cell.
        image = np.hstack([*patches, patches[0]])
        return self.plan.compute(image, self.levels)[:, 0, : -1 : 2 * halo + 1]
