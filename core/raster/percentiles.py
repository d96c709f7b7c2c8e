"""Exact percentiles of a raster of any size, in bounded memory.

Values are counted by the leading bits of an order-preserving integer key (radix selection). Data of
up to 16 bits needs one pass. Other data needs one or two more passes, which count only the values
in the bins that contain the requested ranks.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..jit import compile_kernel
from .engine import Engine
from .grid import Window
from .source import Source

MAX_BINS = 1 << 16
# With at most this many value ranges, selecting the values in them before sorting is faster than
# sorting all values.
MAX_FILTERED_SPANS = 8
CHUNK_SIZE = 256  # values tested at a time; most such chunks have none in a requested range
_MAGNITUDE_MASK = np.int64(2**63 - 1)


def _convert_sort_keys(bits: np.ndarray) -> np.ndarray:
    """Convert float64 bit patterns to int64 keys of the same order. It is its own inverse."""
    return bits ^ ((bits >> 63) & _MAGNITUDE_MASK)


def _decode_keys(keys: np.ndarray) -> np.ndarray:
    """Convert order-preserving int64 sort keys back to their float64 values."""
    return _convert_sort_keys(keys).view(np.float64)


class SparseHistogram(NamedTuple):
    """Counts of values by `key >> shift`. With no shift, each bin is one value."""

    bins: np.ndarray
    counts: np.ndarray
    shift: int = 0

    @classmethod
    def from_sorted_values(cls, sorted_values: np.ndarray) -> SparseHistogram:
        values, counts = _count_runs(sorted_values, None)
        return cls(
            _convert_sort_keys((values.astype(np.float64) + 0.0).view(np.int64)), counts
        ).limit_bin_count()

    def limit_bin_count(self) -> SparseHistogram:
        """Return the finest coarsening of this histogram with at most `MAX_BINS` bins."""
        if len(self.bins) <= MAX_BINS:
            return self
        # Two adjacent bins merge once a right shift removes the highest bit in which their keys
        # differ. `extra` is the smallest shift that leaves at most MAX_BINS bins.
        differing = (self.bins[1:] ^ self.bins[:-1]).view(np.uint64)
        extra = min(int(np.partition(differing, -MAX_BINS)[-MAX_BINS]).bit_length(), 63)
        return self.coarsen_to(self.shift + extra)

    def coarsen_to(self, shift: int) -> SparseHistogram:
        """Return the histogram with bins of `key >> shift`. `shift` is at least the current one."""
        if shift == self.shift:
            return self
        bins, counts = _count_runs(self.bins >> (shift - self.shift), self.counts)
        return SparseHistogram(bins, counts, shift)

    def merge_with(self, other: SparseHistogram) -> SparseHistogram:
        shift = max(self.shift, other.shift)
        bins, counts = _merge_bins(self.coarsen_to(shift), other.coarsen_to(shift))
        return SparseHistogram(bins, counts, shift).limit_bin_count()


@compile_kernel
def _count_runs(
    sorted_values: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct values, and the count or total weight of each."""
    run_count = min(sorted_values.size, 1)
    for index in range(sorted_values.size - 1):
        run_count += sorted_values[index] != sorted_values[index + 1]
    values = np.empty(run_count, sorted_values.dtype)
    counts = np.empty(run_count, np.int64)
    run = np.uint64(0)
    total = 0
    for index in range(sorted_values.size):
        run += np.uint64(sorted_values[index] != sorted_values[np.uint64(max(index - 1, 0))])
        total += 1 if weights is None else weights[index]
        values[run] = sorted_values[index]
        counts[run] = total
    previous_total = 0
    for index in range(run_count):
        counts[index], previous_total = counts[index] - previous_total, counts[index]
    return values, counts


@compile_kernel
def _merge_bins(a: SparseHistogram, b: SparseHistogram) -> tuple[np.ndarray, np.ndarray]:
    """Merge the sorted bins of two histograms of equal shift, adding the counts of shared bins."""
    bins, counts = np.empty((2, a.bins.size + b.bins.size), np.int64)
    i = j = size = np.uint64(0)
    while i < a.bins.size and j < b.bins.size:
        from_a = a.bins[i] <= b.bins[j]
        from_b = b.bins[j] <= a.bins[i]
        bins[size] = min(a.bins[i], b.bins[j])
        counts[size] = from_a * a.counts[i] + from_b * b.counts[j]
        i = i + np.uint64(from_a)
        j = j + np.uint64(from_b)
        size = size + np.uint64(1)
    remainder, start = (a, i) if i < a.bins.size else (b, j)
    for index in range(np.int64(start), remainder.bins.size):
        bins[size], counts[size], size = (
            remainder.bins[index],
            remainder.counts[index],
            size + np.uint64(1),
        )
    return bins[:size], counts[:size]


@dataclass(frozen=True)
class _HistogramTask:
    source: Source
    spans: Sequence[np.ndarray | None]  # per band, (n, 2) value ranges to count; None for all

    def __call__(self, window: Window) -> list[SparseHistogram]:
        """Return a histogram per band of the valid cells in `window`."""
        histograms = []
        for band, spans in zip(self.source.read(window), self.spans, strict=True):
            is_filtered = spans is not None and len(spans) <= MAX_FILTERED_SPANS
            sorted_values = _select_in_spans(band.ravel(), spans) if is_filtered else band.ravel()
            sorted_values.sort()
            sorted_values = sorted_values[
                : np.searchsorted(sorted_values, sorted_values.dtype.type(np.nan))
            ]
            if spans is not None and not is_filtered:
                starts = np.searchsorted(sorted_values, spans[:, 0], "left")
                ends = np.searchsorted(sorted_values, spans[:, 1], "right")
                selections = [
                    sorted_values[start:end] for start, end in zip(starts, ends, strict=True)
                ]
                sorted_values = np.concatenate([sorted_values[:0], *selections])
            histograms.append(SparseHistogram.from_sorted_values(sorted_values))
        return histograms


@compile_kernel
def _select_in_spans(values: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Return the `values` that lie in any of the inclusive (n, 2) `spans`."""
    selected = np.empty_like(values)
    count = 0
    for start in range(0, values.size, CHUNK_SIZE):
        chunk = values[start : start + CHUNK_SIZE]
        match_count = 0
        for span in range(len(spans)):
            low = spans[span, 0]
            high = spans[span, 1]
            for index in range(chunk.size):
                match_count += (chunk[index] >= low) & (chunk[index] <= high)
        for value in chunk[: CHUNK_SIZE if match_count else 0]:
            is_inside = False
            for span in range(len(spans)):
                is_inside |= (value >= spans[span, 0]) & (value <= spans[span, 1])
            selected[count] = value
            count = count + is_inside
    return selected[:count]


def _merge_blocks(blocks: Iterable[list[SparseHistogram]]) -> list[SparseHistogram]:
    """Sum the histograms of all raster blocks into one histogram per band."""
    totals: list[SparseHistogram] = []
    for histograms in blocks:
        totals = (
            [a.merge_with(b) for a, b in zip(totals, histograms, strict=True)]
            if totals
            else histograms
        )
    return totals


class Distribution:
    """The distribution of the valid values of each band. The constructor reads `source` once."""

    def __init__(self, source: Source, engine: Engine, progress_fraction: float = 0.0) -> None:
        self.source = source
        self.engine = engine
        self.progress_fraction = progress_fraction
        self.histograms = self._compute_histograms([None] * len(source.names))
        self.counts = [int(histogram.counts.sum()) for histogram in self.histograms]

    def _compute_histograms(self, spans: Sequence[np.ndarray | None]) -> list[SparseHistogram]:
        """Read the source, and return each band's histogram of the values within its `spans`."""
        task = _HistogramTask(self.source, spans)
        return _merge_blocks(self.engine.map_blocks(task, self.source, self.progress_fraction))

    def get_distinct_values(self, band: int) -> np.ndarray | None:
        """Return the sorted distinct values of `band`, or None if there are over `MAX_BINS`."""
        histogram = self.histograms[band]
        return None if histogram.shift else _decode_keys(histogram.bins)

    def compute_quantiles(self, fractions: Sequence[float] | np.ndarray) -> np.ndarray:
        """Return the quantiles as (band, fraction), interpolated as by `np.nanquantile`."""
        positions = np.outer(np.maximum(self.counts, 1) - 1, fractions)
        ranks = np.hstack([np.floor(positions), np.ceil(positions)]).astype(np.int64)
        below, above = np.hsplit(self._find_values_at_ranks(ranks), 2)
        return below + (above - below) * (positions % 1)

    def _find_values_at_ranks(self, ranks: np.ndarray) -> np.ndarray:
        """Return the order statistics at 0-based `ranks` (band, n). `ranks` is overwritten."""
        values = np.full(ranks.shape, np.nan)
        histograms = self.histograms
        while any(len(histogram.bins) for histogram in histograms):
            spans = [np.empty((0, 2))] * len(histograms)
            for band, (bins, counts, shift) in enumerate(histograms):
                if not len(bins):
                    continue
                cumulative_counts = np.cumsum(counts)
                bin_indices = np.searchsorted(cumulative_counts, ranks[band], "right")
                if not shift:
                    values[band] = _decode_keys(bins[bin_indices])
                    continue
                selected_bins, inverse = np.unique(bin_indices, return_inverse=True)
                # In the next pass, ranks count only the values in the selected bins.
                ranks[band] += (
                    np.cumsum(counts[selected_bins]) - cumulative_counts[selected_bins]
                )[inverse]
                lowest_keys = bins[selected_bins] << shift
                span = _decode_keys(
                    np.column_stack([lowest_keys, lowest_keys + ((1 << shift) - 1)])
                )
                # The bounds of a bin may decode to NaN, or to -0, which is counted as 0.
                span = np.where(np.isnan(span), [-np.inf, np.inf], span)
                span[bins[selected_bins] == -1, 1] = -np.finfo(float).smallest_subnormal
                spans[band] = span
            if not any(len(span) for span in spans):
                break
            histograms = self._compute_histograms(spans)
        return values
