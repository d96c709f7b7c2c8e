"""Accumulation of the totals that a set of GLCM measures requires, for every window of a tile.

Each total is an integer with a known upper bound. Several totals are therefore packed as bit
fields into one int64 word, and one pass over the tile sums them all.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .box_sums import compute_box_sums
from .dense_histograms import compute_dense_sums, is_dense_sum_faster
from .histograms import (
    LANE_COUNT,
    MaxCountTracker,
    SlideOffsets,
    build_slide_offsets,
    compute_sliding_sums,
)
from .measures import BIN_TERMS, PAIR_TERMS, Total
from .pairs import (
    PairFunction,
    apply_lookup_table,
    build_pair_table,
    build_term_table,
    get_triangular_index,
)
from .window_shapes import split_into_boxes

WORD_BITS = 63


@dataclass(frozen=True)
class _Histogram:
    """The lookup tables of one histogram of pairs.

    A bin's state is one index, called its entry, which encodes both the bin's type (diagonal,
    off-diagonal or nodata) and the number of pairs in it.
    """

    tables: list[np.ndarray]  # each maps a grey-level pair to a bin that the pair increments
    empty_state: np.ndarray  # each bin's state index at count 0, repeated LANE_COUNT times
    multiplicities: np.ndarray  # by state index: the number of matrix entries that share the bin
    counts: np.ndarray  # (2, state index): a matrix entry's count before and after adding a pair

    def compute_increments(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return a lookup table of how the sum of `function` over a histogram's counts changes.

        Each element is `function`(count after) - `function`(count before) for adding one grey-level
        pair to a bin, times the number of co-occurrence matrix entries that share the bin. It lets
        a moving window update a sum such as that of k ln k with one lookup.
        """
        before, after = function(self.counts)
        return self.multiplicities * (after - before)


def _build_histogram(
    name: str, level_count: int, max_pair_count: int, symmetric: bool
) -> _Histogram:
    """Build the lookup tables of a moving-window histogram of up to `max_pair_count` pairs.

    For grey levels i and j, `name` selects what is counted: (i, j) ("joint"), i ("marginal"), i + j
    ("sum") or abs(i - j) ("difference").

    Each bin has a type (multiplicity, increment per pair). In a symmetric co-occurrence matrix, an
    off-diagonal bin represents two counts that each grow by 1, and a diagonal bin represents one
    count that grows by 2. The bin of nodata pairs has the type (0, 0).
    """
    functions: list[PairFunction]
    if name == "joint" and symmetric:
        functions, bin_types = [get_triangular_index], [(2, 1), (1, 2)]
    elif name == "joint":
        functions, bin_types = [lambda i, j: i * level_count + j], [(1, 1)]
    elif name == "marginal":
        functions, bin_types = [lambda i, j: i, lambda i, j: j], [(1, 1)]
    else:
        functions, bin_types = [np.add if name == "sum" else lambda i, j: abs(i - j)], [(1, 2)]
    nodata_bin = int(build_pair_table(functions[0], level_count, 0).max()) + 1
    type_indices = np.zeros(nodata_bin + 1, np.int64)
    if len(bin_types) == 2:
        type_indices[
            get_triangular_index(*np.tile(np.arange(level_count, dtype=np.int64), (2, 1)))
        ] = 1
    type_indices[nodata_bin] = len(bin_types)
    multiplicities, increments = np.array([*bin_types, (0, 0)], np.int64).T
    entries = np.arange(max_pair_count * len(functions), dtype=np.int64)
    counts = np.stack([np.outer(increments, entries + added).ravel() for added in (0, 1)])
    return _Histogram(
        [
            build_pair_table(function, level_count, nodata_bin).astype(
                _choose_index_dtype(nodata_bin)
            )
            for function in functions
        ],
        np.repeat(type_indices * len(entries), LANE_COUNT).astype(
            _choose_index_dtype(counts.shape[1])
        ),
        np.repeat(multiplicities, len(entries)),
        counts,
    )


def _choose_index_dtype(max_index: int) -> type[np.unsignedinteger]:
    return np.uint16 if max_index < 2**16 else np.uint32


class TotalsAccumulator:
    """Computes the sums over each moving window's co-occurrence matrix that GLCM formulas need.

    The sums, such as that of (i - j)^2, are packed as bit fields into `word_count` int64 words.
    """

    def __init__(
        self, required: Collection[Total], level_count: int, max_pair_count: int, symmetric: bool
    ) -> None:
        """Build the lookup tables of the `required` sums, for up to `max_pair_count` pairs."""
        max_count = max_pair_count * (2 if symmetric else 1)
        self.log_scale = _choose_log_scale(max_count)
        counts = np.arange(max_count + 1, dtype=np.int64)
        scaled_k_ln_k = counts * np.log(np.maximum(counts, 1)) * self.log_scale
        self.k_ln_k = np.rint(scaled_k_ln_k).astype(np.int64)
        self._fields: list[tuple[int, int, int, int]] = []
        self.word_count = 0

        pair_terms = {}
        for total, term in PAIR_TERMS.items():
            if total in required:
                table = build_term_table(term, level_count, symmetric)
                pair_terms[total] = (table, int(table.max()) * max_pair_count)
        self._box_tables = self._pack_terms(pair_terms)

        functions: dict[str, Callable] = {"square": np.square, "k ln k": self.k_ln_k.take}
        self._histograms: list[tuple[_Histogram, list[np.ndarray], np.ndarray | None]] = []
        if Total.MAX_COUNT in required:
            # MAX_COUNT is a by-product of updating a sum over the co-occurrence counts, so at least
            # one such sum must be computed. Add ENERGY, the sum of squared counts, for that.
            required = {*required, Total.ENERGY}
        for name in dict.fromkeys(BIN_TERMS[total][0] for total in required if total in BIN_TERMS):
            histogram = _build_histogram(name, level_count, max_pair_count, symmetric)
            bin_terms = {}
            for total, (histogram_name, function_name) in BIN_TERMS.items():
                if histogram_name == name and total in required:
                    function = functions[function_name]
                    upper_bound = int(function(np.int64(max_count)))
                    bin_terms[total] = (histogram.compute_increments(function), upper_bound)
            gains = self._pack_terms(bin_terms)
            counts_after = None
            if name == "joint" and Total.MAX_COUNT in required:
                (table,) = self._pack_terms({Total.MAX_COUNT: (histogram.counts[1], max_count)})
                counts_after = table.astype(np.uint32)
            self._histograms.append((histogram, gains, counts_after))

    def _pack_terms(self, terms: Mapping[Total, tuple[np.ndarray, int]]) -> list[np.ndarray]:
        """Pack several integer lookup tables as bit fields into int64 tables, and return those.

        Summing a packed table then computes several sums at once. `terms` maps each sum to (lookup
        table, upper bound of the sum), and the bound sets the field's width. Fields are assigned by
        first fit, widest first, and recorded in `self.fields`.
        """
        words: list[np.ndarray] = []
        used_bits: list[int] = []
        field_by_table: dict[bytes, tuple[int, int, int]] = {}
        for total, (table, upper_bound) in sorted(terms.items(), key=lambda term: -term[1][1]):
            key, bit_count = table.tobytes(), upper_bound.bit_length()
            # Sums with identical lookup tables share one bit field. I_SUM and J_SUM are such a
            # pair in a symmetric co-occurrence matrix.
            if key not in field_by_table:
                word = next(
                    (
                        index
                        for index, used in enumerate(used_bits)
                        if used + bit_count <= WORD_BITS
                    ),
                    len(words),
                )
                if word == len(words):
                    words.append(np.zeros_like(table))
                    used_bits.append(0)
                words[word] += table << used_bits[word]
                field_by_table[key] = (
                    self.word_count + word,
                    used_bits[word],
                    (1 << bit_count) - 1,
                )
                used_bits[word] += bit_count
            self._fields.append((total, *field_by_table[key]))
        self.word_count += len(words)
        return words

    @cached_property
    def fields(self) -> np.ndarray:
        """The bit field of each packed sum, as rows (`Total` code, word index, shift, bit mask)."""
        return np.array(self._fields, np.int64)

    def accumulate(self, codes: np.ndarray, starts: PairStarts, out: np.ndarray) -> None:
        """Write each moving window's co-occurrence sums, packed as bit fields, to `out`.

        `codes` (direction, row, column) holds the grey-level pair of each cell as one integer, and
        includes the windows' margin. `starts` selects the pairs of a window. `out` is (int64 word,
        row, column).
        """
        words = iter(out)
        for table in self._box_tables:
            compute_box_sums(codes, table, starts.boxes, next(words))
        for histogram, gains, counts_after in self._histograms:
            bins = np.empty((len(histogram.tables), codes.size), histogram.tables[0].dtype)
            for table, plane in zip(histogram.tables, bins, strict=True):
                apply_lookup_table(table, codes.ravel(), plane)
            slide, boxes = (
                starts.get_slide_offsets(len(bins), *codes.shape[1:]),
                starts.get_boxes(len(bins)),
            )
            empty_entries = histogram.empty_state[::LANE_COUNT]
            use_dense_sum = is_dense_sum_faster(
                len(empty_entries), len(boxes), 2 * slide.entering.size
            )
            for table in gains:
                sums, tracker = next(words), None
                if counts_after is not None and table is gains[-1]:
                    bins_reaching = np.empty((int(counts_after.max()) + 1) * LANE_COUNT, np.uint32)
                    tracker = MaxCountTracker(counts_after, bins_reaching, next(words))
                if use_dense_sum and tracker is None:
                    compute_dense_sums(
                        bins.reshape(-1, *codes.shape[1:]), boxes, empty_entries, table, sums
                    )
                else:
                    compute_sliding_sums(
                        bins.ravel(), slide, histogram.empty_state, table, sums, tracker
                    )


class PairStarts:
    """The cells of a moving window that are the first of a pair in one co-occurrence matrix.

    `masks` is (direction, row, column). A histogram may add each pair to several bins, through
    `table_count` lookup tables, so the getters repeat the masks that many times.
    """

    def __init__(self, masks: np.ndarray) -> None:
        self.masks = masks
        self.boxes = split_into_boxes(masks)
        self.pairs = int(masks.sum())
        self._slides: dict[tuple[int, int, int], SlideOffsets] = {}
        self._boxes: dict[int, np.ndarray] = {}

    def get_boxes(self, table_count: int) -> np.ndarray:
        """Return `masks`, repeated `table_count` times, as cached rectangles.

        Each row is (mask index, top, bottom, left, right).
        """
        if table_count not in self._boxes:
            self._boxes[table_count] = split_into_boxes(np.tile(self.masks, (table_count, 1, 1)))
        return self._boxes[table_count]

    def get_slide_offsets(self, table_count: int, height: int, width: int) -> SlideOffsets:
        """Return the cached flat offsets of the window's cells, and of those that a move changes.

        The move is one row down. The offsets index `table_count` stacked arrays of shape
        (direction, `height`, `width`).
        """
        key = (table_count, height, width)
        if key not in self._slides:
            self._slides[key] = build_slide_offsets(
                np.tile(self.masks, (table_count, 1, 1)), height, width
            )
        return self._slides[key]


def _choose_log_scale(max_count: int) -> float:
    """Return the factor by which k ln k is stored as an integer, for counts up to `max_count`.

    It is the largest power of two, up to 2^40, at which the sums of k ln k and k^2 fit together in
    one int64. If that leaves fewer than 24 fractional bits, it is 2^36 and each sum takes its own
    int64.
    """
    spare_bits = (
        WORD_BITS
        - (max_count**2).bit_length()
        - int(max_count * np.log(max_count) + 1).bit_length()
    )
    return 2.0 ** (min(spare_bits, 40) if spare_bits >= 24 else 36)
