"""Structural diversity maps, with the empirical Bayes prior of Schuh et al."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...raster.engine import Engine
from ...raster.grid import Window
from ...raster.source import Source, View
from ...raster.stack import Stack
from ...raster.views import AggregatedView, LongitudeWrappedView
from ...texture.blocks import AxisBlocks
from ...texture.box_sums import compute_box_sums, find_usable_cells
from ...texture.diversity_kernel import Metric, Priors, compute_diversity_strip, count_bins
from ...texture.levels import GreyLevels, fit_grey_levels
from ...texture.pairs import (
    apply_lookup_table,
    build_pair_table,
    encode_pairs,
    get_triangular_index,
)
from ...texture.window_shapes import (
    build_pair_boxes,
    build_window_mask,
    compute_min_valid_count,
    count_box_cells,
    find_pair_starts,
    require_pairs,
    split_into_boxes,
    warn_if_raster_too_small,
)
from .settings import RECIPES, DiversitySettings

MAX_DELTA_BYTES = 600_000  # limits the histograms of one row of windows, to fit the CPU cache
LARGE_WINDOW_BOX_COUNT = 400  # a window mask of more rectangles than this uses smaller tiles


class DiversityResult(NamedTuple):
    map: Source
    domain_value: float  # the metric of the whole raster as one window; NaN without a pair


def compute_diversity_map(
    source: Source, settings: DiversitySettings, engine: Engine
) -> DiversityResult:
    """Return the lazily computed structural diversity map, and the metric of the whole raster."""
    source = source.select_by_band_numbers("BAND", [settings.band])
    spans_globe = source.full_extent.grid.spans_globe
    if settings.aggregate > 1:
        source = source.derive_from_full_extent(
            lambda full_extent: AggregatedView(full_extent, settings.aggregate)
        )
    if settings.area is None:
        source = engine.cache_in_memory(source, progress_fraction=0.15)
    if spans_globe:
        engine.feedback.info(
            f"{source.label} spans 360 degrees, so windows wrap from east to west."
        )
        source = source.derive_from_full_extent(LongitudeWrappedView)
    if settings.recipe:
        recipe_values = ", ".join(
            f"{name.upper()}={getattr(settings, name)}" for name in RECIPES[settings.recipe]
        )
        engine.feedback.info(f"The recipe {settings.recipe} runs with {recipe_values}.")
    windows = {
        suffix: _WindowGeometry(window_settings)
        for suffix, window_settings in settings.split_by_window().items()
    }
    for geometry in windows.values():
        warn_if_raster_too_small(
            source.full_extent, geometry.mask, settings.min_valid, engine.feedback
        )
    (levels,) = fit_grey_levels(source, settings, engine, progress_fraction=0.08)
    binned = _BinnedBand(source, levels, settings)
    domain_counts = sum(
        engine.map_blocks(binned.count_pairs_and_levels, source, progress_fraction=0.08),
        np.zeros(1, np.int64),
    )

    def build_maps(full_extent: Source) -> Source:
        """Return a lazy stack of the diversity maps of `full_extent`, one band per window size."""
        full_binned = _BinnedBand(full_extent, levels, settings)
        return Stack(
            [
                _DiversitySource(full_binned, domain_counts, geometry, suffix)
                for suffix, geometry in windows.items()
            ]
        )

    return DiversityResult(
        source.derive_from_full_extent(build_maps), _compute_domain_value(domain_counts, settings)
    )


def _build_metric(settings: DiversitySettings) -> Metric:
    """Return the `Metric` for METRIC, with a weight for each absolute grey-level difference."""
    differences = np.arange(settings.levels, dtype=np.float32)
    weights: dict[str, np.ndarray] = {
        "entropy": differences**settings.delta,
        "normalized_entropy": np.ones_like(differences),
        "contrast": differences**2,
        "dissimilarity": differences,
        "homogeneity": 1 / (1 + differences**2),
    }
    return Metric(
        weights[settings.metric], settings.metric.endswith("entropy"), bool(settings.rank)
    )


def _compute_domain_value(counts: np.ndarray, settings: DiversitySettings) -> float:
    """Return the diversity metric of the whole raster as one window, or NaN without valid pairs.

    `counts` holds the lower triangle of the co-occurrence matrix, the nodata pair count, the count
    of each grey level, and the nodata cell count.
    """
    metric = _build_metric(settings)
    present_levels = np.flatnonzero(counts[-settings.levels - 1 : -1])
    matrix = counts[get_triangular_index(present_levels[:, None], present_levels)] * (
        1 + np.eye(len(present_levels))
    )
    if not matrix.any():
        return np.nan
    terms = matrix / matrix.sum()
    if metric.is_entropy:
        terms *= -np.log(np.where(terms, terms, 1))
    levels_or_ranks = np.arange(len(present_levels)) if metric.use_ranks else present_levels
    value = (terms * metric.weights[abs(levels_or_ranks[:, None] - levels_or_ranks)]).sum()
    return float(value / np.log(matrix.sum()) if settings.metric == "normalized_entropy" else value)


class _BinnedBand:
    """Reads a band as histogram bin indices of its grey-level pairs and of its grey levels."""

    def __init__(self, source: Source, levels: GreyLevels, settings: DiversitySettings) -> None:
        self.source, self.levels, self.settings = source, levels, settings
        self.nodata_pair_bin = levels.count * (levels.count + 1) // 2
        self.bin_count = self.nodata_pair_bin + levels.count + 2
        self.table = build_pair_table(
            get_triangular_index, levels.count, self.nodata_pair_bin
        ).astype(np.uint16)

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return the grey levels (row, column) of `window`, and their histogram bin indices.

        The indices are (direction + 1, row, column): the bin of the pair that each cell forms with
        its neighbour in each direction, and last the bin of the cell's own grey level.
        """
        levels = self.levels.apply(self.source.read(window)[0])
        offsets = self.settings.pair_offsets
        bins = np.empty((len(offsets) + 1, *window.shape), np.uint16)
        for offset, plane in zip(offsets, bins, strict=False):
            codes = encode_pairs(levels, [offset], self.levels.count)
            apply_lookup_table(self.table, codes.ravel(), plane.ravel())
        np.add(levels, self.nodata_pair_bin + 1, out=bins[-1])
        return levels, bins

    def count_pairs_and_levels(self, window: Window) -> np.ndarray:
        """Return the grey-level co-occurrence counts and level counts of `window`, as one vector.

        It holds the lower triangle of the co-occurrence matrix, the nodata pair count, the count of
        each grey level, and the nodata cell count. A pair counts if its first cell is in `window`.
        """
        halo = self.settings.distance
        _, bins = self.read(window.expand_by(halo))
        bounds = (halo, halo + window.height, halo, halo + window.width)
        counts = np.zeros((1, self.bin_count), np.float32)
        count_bins(
            bins, np.array([[(plane, *bounds) for plane in range(len(bins))]], np.int64), counts
        )
        return counts[0].astype(np.int64)


class _WindowGeometry:
    """The inner window and the optional outer window, as boxes in the planes of `_BinnedBand`.

    `cell_boxes` and `pair_boxes` cover the inner window's cells and pair starts, relative to its
    own corner. `boxes` covers the `pair_count` pairs of both windows and the inner window's
    cells, relative to the outer window's corner, which is `margin` cells further out.
    """

    def __init__(self, settings: DiversitySettings) -> None:
        """Decompose the moving window, and any larger window of the prior, into rectangles."""
        self.settings = settings
        self.mask = build_window_mask(settings.window, settings.shape, settings.window // 2)
        self.min_valid_count = compute_min_valid_count(self.mask, settings.min_valid)
        starts = self._find_pair_starts(self.mask)
        require_pairs(starts, settings.distance)
        self.cell_boxes, self.pair_boxes = (
            split_into_boxes(self.mask[None]),
            split_into_boxes(starts),
        )
        self.halo, outer_boxes = settings.window // 2, []
        if settings.nesting == "window":
            self.halo = settings.outer // 2
            outer_boxes = [
                split_into_boxes(
                    self._find_pair_starts(
                        build_window_mask(settings.outer, settings.shape, self.halo)
                    )
                )
            ]
        self.margin = self.halo - settings.window // 2
        margin_shift = np.array([0, 1, 1, 1, 1], np.int64) * self.margin
        all_pair_boxes = np.vstack([self.pair_boxes + margin_shift, *outer_boxes])
        level_boxes = (
            split_into_boxes(np.concatenate([np.zeros_like(starts), self.mask[None]]))
            + margin_shift
        )
        self.pair_count, self.boxes = (
            count_box_cells(all_pair_boxes),
            np.vstack([all_pair_boxes, level_boxes]),
        )

    def _find_pair_starts(self, mask: np.ndarray) -> np.ndarray:
        """Return a (direction, row, column) mask of the first cells of pairs within `mask`."""
        return np.array([find_pair_starts(mask, offset) for offset in self.settings.pair_offsets])


class _DiversitySource(View):
    """A lazy view that computes the diversity metric for one inner window size."""

    def __init__(
        self, binned: _BinnedBand, domain_counts: np.ndarray, windows: _WindowGeometry, suffix: str
    ) -> None:
        super().__init__(binned.source)
        self.binned, self.windows, self.settings = binned, windows, windows.settings
        settings = self.settings
        self.names = (f"{self.names[0]}_{settings.metric}{suffix}",)
        self.dtype = np.float32
        self.domain_counts = (
            domain_counts if settings.nesting == "domain" else np.zeros_like(domain_counts)
        )
        outer = settings.outer if settings.nesting in ("window", "blocks") else 0
        self.halo += max(settings.window, outer) // 2
        self.scratch_bytes += 64
        if settings.nesting == "blocks":
            self.scratch_bytes += 4 * binned.bin_count // (outer - settings.block_overlap) ** 2
        if len(windows.boxes) > LARGE_WINDOW_BOX_COUNT:
            self.max_tile_side = min(self.max_tile_side, 128)

    @property
    def band_metadata(self) -> Sequence[dict[str, str]]:
        return [self.binned.levels.get_metadata()]

    def read_inside(self, window: Window) -> np.ndarray:
        """Compute the diversity metric of a `window` within the raster, as (1, row, column)."""
        settings, binned, windows = self.settings, self.binned, self.windows
        halo = windows.halo
        levels, bins = binned.read(window.expand_by(halo))
        inner_pairs, usable = self._count_inner_pairs(levels, bins)
        metric, priors = _build_metric(settings), self._build_priors(window)
        out = np.empty(window.shape, np.float32)
        # Each strip starts by counting a full window histogram. The minimum `strip_width` keeps
        # that cost from dominating with large windows.
        strip_width = max(MAX_DELTA_BYTES // (2 * binned.bin_count), 16, halo // 8)
        for left in range(0, window.width, strip_width):
            width = min(strip_width, window.width - left)
            compute_diversity_strip(
                bins, windows.boxes, windows.pair_count, metric, priors, usable, left, out, width
            )
        if settings.metric == "normalized_entropy":
            out /= np.log(2 * np.maximum(inner_pairs, 1))
        return out[None]

    def _count_inner_pairs(
        self, levels: np.ndarray, bins: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the number of valid cell pairs in each moving window, and a mask of output cells.

        The mask is True where the cell is valid, and its window meets MIN_VALID and has a pair. The
        larger window of the prior is not counted.
        """
        settings, windows, boxes = self.settings, self.windows, self.windows.pair_boxes
        rows, cols = (slice(windows.margin, side - windows.margin) for side in levels.shape)
        levels, radius = levels[rows, cols], settings.window // 2
        usable = find_usable_cells(
            levels, settings.levels, windows.cell_boxes, radius, windows.min_valid_count
        )
        if levels.max() < settings.levels:
            return np.array(count_box_cells(boxes), np.int64), usable
        pair_counts = np.empty(usable.shape, np.int64)
        is_pair = (np.arange(self.binned.bin_count) < self.binned.nodata_pair_bin).astype(np.int64)
        compute_box_sums(bins[:-1, rows, cols].astype(np.uint32), is_pair, boxes, pair_counts)
        return pair_counts, usable & (pair_counts > 0)

    def _build_priors(self, window: Window) -> Priors:
        """Return the prior co-occurrence histograms for `window`, with their interpolation weights.

        There is one histogram per block if NESTING is "blocks", and a single one otherwise.
        """
        settings = self.settings
        if settings.nesting == "blocks":
            block_geometry = (settings.outer, settings.block_overlap, settings.window // 2)
            rows = AxisBlocks.from_axis(
                range(window.row, window.bottom), self.grid.height, *block_geometry
            )
            cols = AxisBlocks.from_axis(
                range(window.col, window.right), self.grid.width, *block_geometry
            )
            counts = self._count_block_pairs(rows, cols)
        else:
            rows, cols = (
                AxisBlocks.from_single_block(window.height),
                AxisBlocks.from_single_block(window.width),
            )
            counts = self.domain_counts[None, None]
        totals = counts[..., : self.binned.nodata_pair_bin].sum(axis=2, dtype=float)
        counts = counts.astype(np.float32, copy=False)
        return Priors(counts, totals, rows.indices, rows.weights, cols.indices, cols.weights)

    def _count_block_pairs(self, rows: AxisBlocks, cols: AxisBlocks) -> np.ndarray:
        """Return the grey-level co-occurrence counts of each overlapping block of the prior.

        The shape is (block row, block column, histogram bin).
        """
        top, left = int(rows.starts[0]), int(cols.starts[0])
        _, bins = self.binned.read(Window(top, left, rows.ends[-1] - top, cols.ends[-1] - left))
        block_bounds = np.broadcast_arrays(
            rows.starts[:, None] - top,
            rows.ends[:, None] - top,
            cols.starts - left,
            cols.ends - left,
        )
        boxes = build_pair_boxes(
            np.stack(block_bounds, axis=-1).reshape(-1, 4), self.settings.pair_offsets
        )
        counts = np.zeros((len(boxes), self.binned.bin_count), np.float32)
        count_bins(bins, boxes, counts)
        return counts.reshape(len(rows.starts), len(cols.starts), -1)
