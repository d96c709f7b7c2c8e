"""Encoding of grey-level pairs as integers, so that any function of a pair is a table lookup."""

from collections.abc import Callable, Sequence

import numpy as np

from ..jit import compile_inline, compile_kernel
from .window_shapes import Offset

PairFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]


def get_triangular_index(i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Return the index of the unordered pair (i, j) in a row-major lower triangle."""
    high = np.maximum(i, j)
    return high * (high + 1) // 2 + np.minimum(i, j)


def build_pair_table(function: PairFunction, level_count: int, nodata_value: int) -> np.ndarray:
    """Return a flat lookup table of `function(i, j)` for all pairs of grey levels i and j.

    Its index is i * (`level_count` + 1) + j. Pairs with the nodata level, `level_count`, get
    `nodata_value`.
    """
    table = np.full((level_count + 1, level_count + 1), nodata_value, np.int64)
    table[:level_count, :level_count] = function(*np.indices((level_count, level_count), np.int64))
    return table.ravel()


def build_term_table(term: PairFunction, level_count: int, symmetric: bool) -> np.ndarray:
    """Return a flat lookup table of `term(i, j)` for all pairs of grey levels i and j.

    Its index is i * (`level_count` + 1) + j. If `symmetric`, a pair counts in both orders, so
    `term(j, i)` is added. Pairs with a nodata cell get 0.
    """
    return build_pair_table(
        (lambda i, j: term(i, j) + term(j, i)) if symmetric else term, level_count, 0
    )


def encode_pairs(levels: np.ndarray, offsets: Sequence[Offset], level_count: int) -> np.ndarray:
    """Encode each cell's grey level i and its neighbour's j as i * (`level_count` + 1) + j.

    Returns (offset, row, column), for the neighbour at each (row, column) offset in `offsets`.
    """
    codes = np.empty((len(offsets), *levels.shape), np.uint32)
    _encode_offsets(levels, np.array(offsets, np.int64), level_count, codes)
    return codes


@compile_kernel
def _encode_offsets(
    levels: np.ndarray, offsets: np.ndarray, level_count: int, codes: np.ndarray
) -> None:
    """Fill `codes` (offset, row, column) with i * (`level_count` + 1) + j.

    i is a cell's grey level, and j is that of its neighbour at each (row, column) offset.
    """
    for index in range(len(offsets)):
        _encode_offset(levels, offsets[index, 0], offsets[index, 1], level_count, codes[index])


@compile_inline
def _encode_offset(
    levels: np.ndarray, row_offset: int, col_offset: int, level_count: int, codes: np.ndarray
) -> None:
    """Fill `codes` (row, column) with i * (`level_count` + 1) + j, for one neighbour offset.

    i is a cell's grey level, and j is its neighbour's. If the neighbour is outside the array, both
    are the nodata level, `level_count`.
    """
    height, width = levels.shape
    nodata_code = level_count * (level_count + 1) + level_count
    left = min(max(-col_offset, 0), width)
    right = max(width - max(col_offset, 0), left)
    for y in range(height):
        row_codes = codes[y]
        if y + row_offset >= height:
            row_codes[:] = nodata_code
            continue
        row_codes[:left] = nodata_code
        row_codes[right:] = nodata_code
        first_levels, second_levels = (
            levels[y, left:right],
            levels[y + row_offset, left + col_offset : right + col_offset],
        )
        inner_codes = row_codes[left:right]
        for x in range(inner_codes.size):
            inner_codes[x] = first_levels[x] * (level_count + 1) + second_levels[x]


@compile_kernel
def apply_lookup_table(table: np.ndarray, codes: np.ndarray, out: np.ndarray) -> None:
    """Write `table[codes]` to `out`. All three arrays are 1-D."""
    for index in range(codes.size):
        out[index] = table[codes[index]]
