"""Texture measures of regions, from the counts of `region_counts`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .first_order import compute_region_range_and_skewness
from .measures import PAIR_TERMS, TOTAL_COUNT, Total, evaluate_regions
from .output_layout import OutputLayout
from .pairs import build_term_table
from .region_counts import (
    COL,
    DIRECTION,
    LENGTH,
    OPEN_AFTER,
    OPEN_BEFORE,
    ROW,
    CountingRules,
    RegionCounts,
    RegionTotals,
    add_runs,
    finish_pieces,
)
from .runs import WEIGHT_COUNT, build_level_weights
from .settings import FIRST_ORDER_MEASURES, RUN_MEASURES, MeasureSettings

K_LN_K_TABLE_SIZE = 4096  # k ln k is looked up below this count, and computed above it
# Runs that cross tile edges are queued as fragments. Above this count, the queued fragments are
# joined to save memory.
MAX_PENDING_FRAGMENTS = 100_000


class Piece(NamedTuple):
    """The grey-level pair and run counts of one rectangular tile of a large region."""

    counts: RegionCounts
    result: RegionTotals
    fragments: np.ndarray  # runs that cross the tile's edge, in raster coordinates


class RegionPlan:
    """The output layout and counting rules for `settings`, which all regions and bands share."""

    def __init__(self, settings: MeasureSettings) -> None:
        """Precompute the output columns and the lookup tables of the polygon texture kernels."""
        self.columns = columns = OutputLayout(settings)
        symmetric = settings.convention == "symmetric"
        directions = [
            (*offset, matrix)
            for matrix, offsets in enumerate(columns.matrices)
            for offset in offsets
        ]
        summed_totals = [total for total in PAIR_TERMS if total in columns.totals]
        terms = [
            build_term_table(PAIR_TERMS[total], settings.levels, symmetric)
            for total in summed_totals
        ]
        joint_totals = {Total.ENERGY, Total.JOINT_LOGS, Total.MAX_COUNT}
        marginal_totals = {Total.MARGINAL_LOGS, Total.SUM_LOGS, Total.DIFFERENCE_LOGS}
        counts = np.arange(K_LN_K_TABLE_SIZE, dtype=float)
        self.rules = CountingRules(
            directions=np.array(directions, np.int64),
            distance=int(settings.distance),
            symmetric=symmetric,
            terms=np.array(terms, float),
            summed_totals=np.array(summed_totals, np.int64),
            needs_joint=bool(columns.totals & joint_totals),
            needs_marginals=bool(columns.totals & marginal_totals),
            k_ln_k=counts * np.log(np.maximum(counts, 1)),
            weights=build_level_weights(settings.levels),
            needs_runs=columns.has_runs,
            needs_first_order=columns.has_first_order,
        )

    def allocate_counts(self, max_run_length: int) -> RegionCounts:
        """Return zeroed co-occurrence and run-length count arrays for one polygon."""
        matrix_count, code_stride = len(self.columns.matrices), len(self.rules.weights)
        return RegionCounts(
            np.zeros((matrix_count, code_stride * code_stride), np.int64),
            np.zeros((matrix_count, max_run_length + 1, WEIGHT_COUNT)),
            np.zeros((matrix_count, code_stride)),
        )

    def allocate_totals(self, region_count: int) -> RegionTotals:
        """Return zeroed arrays for the sums from which the textures of polygons are computed."""
        return RegionTotals(
            np.zeros(region_count, np.int64),
            np.zeros((len(self.columns.matrices), TOTAL_COUNT + 1, region_count)),
            np.zeros((region_count, len(self.columns.suffixes), len(RUN_MEASURES))),
            np.zeros((region_count, 6, 1)),
        )

    def compute_measures(self, result: RegionTotals, summaries: np.ndarray) -> np.ndarray:
        """Return the texture measures (output column, polygon) from the sums in `result`.

        A polygon without a pair of valid cells gets NaN. `summaries` (tile, 6, polygon) holds the
        moments, minimum and maximum of the raw values, for range and skewness.
        """
        columns, region_count = self.columns, len(result.cell_counts)
        out = np.empty((len(columns.names), region_count))
        groups = np.split(result.totals, len(columns.measure_indices))
        for totals, indices in zip(groups, columns.measure_indices, strict=True):
            evaluate_regions(totals, indices, out[:, None])
        is_defined = result.totals[:, Total.COUNT].any(axis=0)
        if columns.has_first_order:
            first_order = np.empty((2, region_count))
            compute_region_range_and_skewness(np.ascontiguousarray(summaries), first_order)
            columns.write_measures(FIRST_ORDER_MEASURES, first_order, is_defined, out)
        if columns.has_runs:
            columns.write_run_measures(
                result.run_sums.transpose(1, 2, 0) / len(groups[0]), is_defined, out
            )
        return out


class PieceAccumulator:
    """Sums the counts of one region's tiles. A fixed tile order gives reproducible results."""

    def __init__(self, plan: RegionPlan, max_run_length: int) -> None:
        self.plan = plan
        self.counts = plan.allocate_counts(max_run_length)
        self.result = plan.allocate_totals(1)
        self._summaries: list[np.ndarray] = []
        self._fragments: list[np.ndarray] = []
        self._pending_count = 0

    def add_piece(self, piece: Piece) -> None:
        """Add one tile's grey-level pair and run counts, and queue the runs that cross its edge."""
        for total, piece_counts in zip(self.counts, piece.counts, strict=True):
            total[:, : piece_counts.shape[1]] += piece_counts
        self.result.cell_counts[:] += piece.result.cell_counts
        self._summaries.append(piece.result.summaries[0])
        self._fragments.append(piece.fragments)
        self._pending_count += len(piece.fragments)
        if self._pending_count > MAX_PENDING_FRAGMENTS:
            self._join_fragments()

    def _join_fragments(self) -> None:
        """Join the grey-level runs that tile edges have split, and count those now complete.

        Runs that continue into a tile that has not been added yet stay queued.
        """
        fragments = np.vstack(self._fragments)
        row_offsets, col_offsets = self.plan.rules.directions[fragments[:, DIRECTION], :2].T
        # The cross product with the direction is constant along a line, so it identifies the line.
        line_ids = fragments[:, COL] * row_offsets - fragments[:, ROW] * col_offsets
        positions = np.where(row_offsets, fragments[:, ROW], fragments[:, COL])
        order = np.lexsort((positions, line_ids, fragments[:, DIRECTION]))
        fragments, line_ids, positions = fragments[order], line_ids[order], positions[order]
        starts_run = np.ones(len(fragments), bool)
        starts_run[1:] = ~(
            (fragments[:-1, OPEN_AFTER] > 0)
            & (np.diff(fragments[:, DIRECTION]) == 0)
            & (np.diff(line_ids) == 0)
            & (np.diff(positions) == fragments[:-1, LENGTH])
        )
        runs = fragments[starts_run]
        runs[:, LENGTH] = np.add.reduceat(fragments[:, LENGTH], np.flatnonzero(starts_run))
        runs[:, OPEN_AFTER] = fragments[np.roll(starts_run, -1), OPEN_AFTER]
        is_open = runs[:, [OPEN_BEFORE, OPEN_AFTER]].any(axis=1)
        add_runs(runs[~is_open], self.plan.rules, self.counts)
        self._fragments, self._pending_count = [runs[is_open]], 0

    def compute_measures(self) -> np.ndarray:
        """Return the texture measures of the whole region, with shape (output column count, 1).

        Call it after `add_piece` has added every tile. At least one tile must have a valid cell.
        """
        if self._pending_count:
            self._join_fragments()
        finish_pieces(self.counts, self.plan.rules, self.result)
        return self.plan.compute_measures(self.result, np.array(self._summaries))
