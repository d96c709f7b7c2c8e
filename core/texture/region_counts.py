"""Kernels that count the pairs and runs of regions, and reduce the counts to totals.

A region is given as spans (row, start column, stop column). Its grey levels are copied into
`masked_levels`, an array that is otherwise nodata, so pairs and runs end at the region's
boundary. A large region is counted in pieces. The part of a run that lies in one piece is a
fragment.
"""

from typing import NamedTuple

import numpy as np

from ..jit import compile_inline, compile_kernel
from .first_order import summarize_region_values
from .measures import TOTAL_COUNT, Total
from .runs import WEIGHT_COUNT, add_run_measures


class CountingRules(NamedTuple):
    """The settings and lookup tables of the kernels."""

    directions: np.ndarray  # rows (unit row offset, unit column offset, matrix index)
    distance: int  # in cells, between the two cells of a pair
    symmetric: bool  # whether a pair counts as both (i, j) and (j, i)
    terms: np.ndarray  # (sum, grey-level pair): what one pair adds to each of `summed_totals`
    summed_totals: (
        np.ndarray
    )  # the `Total` codes of the required sums that are linear in the counts
    needs_joint: bool  # whether a measure needs the histogram of the grey-level pairs (i, j)
    needs_marginals: bool  # whether a measure needs the histogram of i, i + j or abs(i - j)
    k_ln_k: np.ndarray  # k ln k for small counts k
    weights: np.ndarray  # (grey level, 3): a run's weights 1, 1 / i^2 and i^2, for i = level + 1
    needs_runs: bool
    needs_first_order: bool


class RegionCounts(NamedTuple):
    """The grey-level co-occurrence and run-length counts of one polygon, or of one tile of it."""

    pairs: np.ndarray  # (matrix, flat index of the grey levels i and j): co-occurrence counts
    cumulative_runs: np.ndarray  # (matrix, length, weight): weighted count of runs >= that length
    runs_per_level: np.ndarray  # (matrix, level): the number of runs


class RegionTotals(NamedTuple):
    """The output of the kernels for several regions, from which their measures are computed."""

    cell_counts: np.ndarray  # (region,): the number of valid cells
    totals: np.ndarray  # (matrix, `Total` code, region): the sums that the GLCM formulas need
    run_sums: np.ndarray  # (region, output direction, measure): run-length measures, not averaged
    summaries: np.ndarray  # (region, 6, 1): count, mean, 2nd and 3rd central sums, min and max


# The column indices of the table of grey-level runs that cross a tile's edge. OPEN_BEFORE and
# OPEN_AFTER are 1 if the run continues into another tile at its start or at its end.
DIRECTION, ROW, COL, LENGTH, LEVEL, OPEN_BEFORE, OPEN_AFTER = range(7)


@compile_kernel
def count_regions(
    levels: np.ndarray,
    values: np.ndarray,
    spans: np.ndarray,
    span_starts: np.ndarray,
    rules: CountingRules,
    counts: RegionCounts,
    result: RegionTotals,
) -> None:
    """Count the grey-level pairs and runs of polygons, and write their texture sums to `result`.

    The polygons lie entirely within the grey `levels` and the raw `values` (row, column). Polygon r
    covers `spans[span_starts[r] : span_starts[r + 1]]`, rows of (row, start column, stop column).
    `counts` is a zeroed workspace.
    """
    nodata_level = len(rules.weights) - 1
    masked_levels, buffer = np.full(levels.shape, nodata_level, np.uint16), np.empty(levels.size)
    codes, code_counts = _allocate_code_lists(counts)
    marginals, no_bounds = (
        np.zeros((3, 2 * nodata_level), np.int64),
        np.array([0, 1 << 30, 0, 1 << 30]),
    )
    no_fragments = np.empty((0, 7), np.int64)
    for region in range(len(span_starts) - 1):
        region_spans = spans[span_starts[region] : span_starts[region + 1]]
        _copy_spans(levels, region_spans, masked_levels)
        _count_values(values, region_spans, rules, buffer, result, region)
        _count_pairs(masked_levels, region_spans, rules, counts.pairs, codes, code_counts)
        max_run_length = 0
        if rules.needs_runs:
            max_run_length, _ = _count_runs(
                masked_levels, region_spans, no_bounds, rules, counts, no_fragments
            )
        _finish_region(counts, codes, code_counts, max_run_length, rules, marginals, result, region)
        for span in range(len(region_spans)):
            masked_levels[region_spans[span, 0], region_spans[span, 1] : region_spans[span, 2]] = (
                nodata_level
            )


@compile_kernel
def count_piece(
    levels: np.ndarray,
    values: np.ndarray,
    spans: np.ndarray,
    piece_spans: np.ndarray,
    bounds: np.ndarray,
    rules: CountingRules,
    counts: RegionCounts,
    result: RegionTotals,
) -> np.ndarray:
    """Add the grey-level pairs and runs in one tile of a large polygon to `counts`.

    The tile is `bounds` (top, bottom, left, right). `piece_spans` are the polygon's cells in it, as
    (row, start column, stop column), and `spans` also include a margin. `result` receives the
    statistics of the raw `values`. Runs that cross the tile's edge are not counted, but returned as
    rows (direction, row, column, length, level, continues before, continues after).
    """
    masked_levels = np.full(levels.shape, len(rules.weights) - 1, np.uint16)
    _copy_spans(levels, spans, masked_levels)
    _count_values(values, piece_spans, rules, np.empty(levels.size), result, 0)
    codes, code_counts = _allocate_code_lists(counts)
    _count_pairs(masked_levels, piece_spans, rules, counts.pairs, codes, code_counts)
    fragments = np.empty((2 * len(rules.directions) * (len(levels) + levels.shape[1]), 7), np.int64)
    fragment_count = 0
    if rules.needs_runs:
        _, fragment_count = _count_runs(
            masked_levels, piece_spans, bounds, rules, counts, fragments
        )
    return fragments[:fragment_count]


@compile_kernel
def finish_pieces(counts: RegionCounts, rules: CountingRules, result: RegionTotals) -> None:
    """Reduce a large polygon's pair and run `counts`, summed over its tiles, to texture sums.

    `result` receives the sums from which the GLCM and run-length measures are computed. `counts` is
    reset to zero.
    """
    codes, code_counts = _allocate_code_lists(counts)
    for matrix in range(len(codes)):
        for code in range(counts.pairs.shape[1]):
            codes[matrix, code_counts[matrix]] = code
            code_counts[matrix] += counts.pairs[matrix, code] > 0
    marginals = np.zeros((3, 2 * len(rules.weights)), np.int64)
    _finish_region(
        counts, codes, code_counts, counts.cumulative_runs.shape[1] - 1, rules, marginals, result, 0
    )


@compile_kernel
def _allocate_code_lists(counts: RegionCounts) -> tuple[np.ndarray, np.ndarray]:
    """Allocate, for each co-occurrence matrix, an empty list of its nonzero entries' indices.

    Returns the buffers (matrix, capacity) and their lengths (matrix,). A small polygon has few
    distinct grey-level pairs, so iterating this list is faster than scanning its matrix.
    """
    matrix_count, code_count = counts.pairs.shape
    return np.empty((matrix_count, code_count + 1), np.uint32), np.zeros(matrix_count, np.int64)


@compile_inline
def _copy_spans(levels: np.ndarray, spans: np.ndarray, masked_levels: np.ndarray) -> None:
    """Copy each (row, start, stop) span of `levels` into `masked_levels`."""
    for span in range(len(spans)):
        row, start, stop = spans[span, 0], spans[span, 1], spans[span, 2]
        span_levels, destination = levels[row, start:stop], masked_levels[row, start:stop]
        for x in range(span_levels.size):
            destination[x] = span_levels[x]


@compile_inline
def _count_values(
    values: np.ndarray,
    spans: np.ndarray,
    rules: CountingRules,
    buffer: np.ndarray,
    result: RegionTotals,
    region: int,
) -> None:
    """Write the number of non-NaN `values` in a polygon to `result`, at index `region`.

    `spans` are the polygon's cells, as (row, start column, stop column). If range or skewness is
    requested, the moments, minimum and maximum are stored too. `buffer` is scratch space.
    """
    count = np.uint64(0)
    for span in range(len(spans)):
        span_values = values[spans[span, 0], spans[span, 1] : spans[span, 2]]
        for x in range(span_values.size):
            buffer[count] = span_values[x]
            count += np.uint64(span_values[x] == span_values[x])
    result.cell_counts[region] = count
    if rules.needs_first_order:
        summarize_region_values(buffer[:count], result.summaries[region])


@compile_inline
def _count_pairs(
    masked_levels: np.ndarray,
    spans: np.ndarray,
    rules: CountingRules,
    pairs: np.ndarray,
    codes: np.ndarray,
    code_counts: np.ndarray,
) -> None:
    """Add a polygon's grey-level pairs to the flattened co-occurrence matrices `pairs`.

    `spans` are the first cells of the pairs, as (row, start column, stop column), and
    `masked_levels` is nodata outside the polygon. The index of each matrix entry that becomes
    nonzero is appended to the lists `codes`, whose lengths are `code_counts`.
    """
    code_stride = np.uint32(len(rules.weights))
    for direction in range(len(rules.directions)):
        row_offset, col_offset = (
            rules.directions[direction, 0] * rules.distance,
            rules.directions[direction, 1] * rules.distance,
        )
        matrix = rules.directions[direction, 2]
        counts, code_list, code_count = pairs[matrix], codes[matrix], np.uint64(code_counts[matrix])
        for span in range(len(spans)):
            row, start, stop = spans[span, 0], spans[span, 1], spans[span, 2]
            first_levels, second_levels = (
                masked_levels[row, start:stop],
                masked_levels[row + row_offset, start + col_offset :],
            )
            for x in range(first_levels.size):
                i, j = first_levels[x], second_levels[x]
                code = (
                    min(i, j) * code_stride + max(i, j) if rules.symmetric else i * code_stride + j
                )
                previous_count = counts[code]
                counts[code], code_list[code_count] = previous_count + 1, code
                code_count += np.uint64(previous_count == 0)
        code_counts[matrix] = code_count


@compile_inline
def _count_runs(
    masked_levels: np.ndarray,
    spans: np.ndarray,
    bounds: np.ndarray,
    rules: CountingRules,
    counts: RegionCounts,
    fragments: np.ndarray,
) -> tuple[int, int]:
    """Add a polygon's runs of equal grey level to the run-length `counts`, in each direction.

    `spans` are the polygon's cells, as (row, start column, stop column). Runs that cross the tile
    `bounds` (top, bottom, left, right) are written to `fragments` instead. Returns the length of
    the longest counted run, and the number of rows written to `fragments`.
    """
    max_run_length, fragment_count, nodata_level = 0, 0, len(rules.weights) - 1
    for direction in range(len(rules.directions)):
        row_offset, col_offset, matrix = (
            rules.directions[direction, 0],
            rules.directions[direction, 1],
            rules.directions[direction, 2],
        )
        for span in range(len(spans)):
            row = spans[span, 0]
            for col in range(spans[span, 1], spans[span, 2]):
                level = masked_levels[row, col]
                open_before = masked_levels[row - row_offset, col - col_offset] == level
                if level == nodata_level or (
                    open_before and _is_within_bounds(bounds, row - row_offset, col - col_offset)
                ):
                    continue
                length, y, x = 1, row + row_offset, col + col_offset
                while masked_levels[y, x] == level and _is_within_bounds(bounds, y, x):
                    length, y, x = length + 1, y + row_offset, x + col_offset
                open_after = masked_levels[y, x] == level
                if open_before or open_after:
                    fragment = fragments[fragment_count]
                    fragment[DIRECTION], fragment[ROW], fragment[COL], fragment[LENGTH] = (
                        direction,
                        row,
                        col,
                        length,
                    )
                    fragment[LEVEL], fragment[OPEN_BEFORE], fragment[OPEN_AFTER] = (
                        level,
                        open_before,
                        open_after,
                    )
                    fragment_count += 1
                else:
                    _add_run(matrix, level, length, rules.weights, counts)
                    max_run_length = max(max_run_length, length)
    return max_run_length, fragment_count


@compile_kernel
def add_runs(runs: np.ndarray, rules: CountingRules, counts: RegionCounts) -> None:
    """Add `runs` of equal grey level, joined across tile edges, to the run-length `counts`.

    `runs` has one row per run, with the columns DIRECTION, LEVEL and LENGTH among others.
    """
    for run in runs:
        _add_run(
            rules.directions[run[DIRECTION], 2], run[LEVEL], run[LENGTH], rules.weights, counts
        )


@compile_inline
def _is_within_bounds(bounds: np.ndarray, row: int, col: int) -> bool:
    """Return whether the cell lies in `bounds` (top, bottom, left, right; exclusive ends)."""
    return bounds[0] <= row < bounds[1] and bounds[2] <= col < bounds[3]


@compile_inline
def _add_run(
    matrix: int, level: int, length: int, weights: np.ndarray, counts: RegionCounts
) -> None:
    """Add one run of `length` cells of grey `level` to run-length matrix `matrix` in `counts`.

    The counts are cumulative, so the level's `weights` are added at every length up to `length`.
    """
    counts.runs_per_level[matrix, level] += 1
    for position in range(1, length + 1):
        for weight in range(WEIGHT_COUNT):
            counts.cumulative_runs[matrix, position, weight] += weights[level, weight]


@compile_inline
def _finish_region(
    counts: RegionCounts,
    codes: np.ndarray,
    code_counts: np.ndarray,
    max_run_length: int,
    rules: CountingRules,
    marginals: np.ndarray,
    result: RegionTotals,
    region: int,
) -> None:
    """Reduce one polygon's co-occurrence and run-length `counts` to its entries in `result`.

    Index `region` of `result` receives the sums that the GLCM formulas need, and the run-length
    measures. `codes` and `code_counts` list the nonzero co-occurrence entries, and `marginals` is
    scratch space. `counts` is reset to zero for the next polygon.
    """
    matrices_per_group = len(codes) // result.run_sums.shape[1]
    for matrix in range(len(codes)):
        totals = result.totals[matrix, :, region]
        _compute_matrix_totals(
            counts.pairs[matrix], codes[matrix, : code_counts[matrix]], rules, marginals, totals
        )
        code_counts[matrix] = 0
        if rules.needs_runs and result.cell_counts[region]:
            cumulative_runs, runs_per_level = (
                counts.cumulative_runs[matrix, : max_run_length + 1],
                counts.runs_per_level[matrix],
            )
            grey_squares = 0.0
            for run_count in runs_per_level:
                grey_squares += run_count * run_count
            add_run_measures(
                cumulative_runs, grey_squares, result.run_sums[region, matrix // matrices_per_group]
            )
            cumulative_runs[:], runs_per_level[:] = 0.0, 0.0


@compile_inline
def _compute_matrix_totals(
    pairs: np.ndarray,
    codes: np.ndarray,
    rules: CountingRules,
    marginals: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Write the sums over one co-occurrence matrix that the GLCM formulas need to `totals`.

    Examples are the sums of k (i - j)^2 and of k ln k, for counts k of the grey levels i and j.
    `pairs` is the flattened matrix, which is reset to zero, and `codes` indexes its nonzero
    entries. `marginals` is a zeroed workspace for the histograms of i, i + j and abs(i - j).
    """
    code_stride = np.uint32(len(rules.weights))
    nodata_level, terms = code_stride - np.uint32(1), rules.terms
    for term in range(len(rules.summed_totals)):
        total = 0.0
        for code in codes:
            total += pairs[code] * terms[term, code]
        totals[rules.summed_totals[term]] = total
    energy = joint_logs = max_count = 0.0
    for code in codes:
        count, i, j = pairs[code], np.uint32(code // code_stride), np.uint32(code % code_stride)
        pairs[code] = 0
        if i == nodata_level or j == nodata_level:
            continue
        if rules.needs_joint:
            # A symmetric pair adds 1 to two matrix entries, or 2 to one diagonal entry.
            entry_count = 1 + (rules.symmetric & (i != j))
            entry_value = count * (1 + (rules.symmetric & (i == j)))
            energy += entry_count * float(entry_value) * entry_value
            joint_logs += entry_count * _compute_k_ln_k(entry_value, rules.k_ln_k)
            max_count = max(max_count, float(entry_value))
        if rules.needs_marginals:
            marginals[0, i] += count
            marginals[0, j] += count
            marginals[1, i + j] += 2 * count
            marginals[2, max(i, j) - min(i, j)] += 2 * count
    totals[Total.ENERGY.value], totals[Total.JOINT_LOGS.value] = energy, joint_logs
    totals[Total.MAX_COUNT.value] = max_count
    totals[TOTAL_COUNT] = _compute_k_ln_k(np.int64(totals[Total.COUNT.value]), rules.k_ln_k)
    if rules.needs_marginals:
        totals[Total.MARGINAL_LOGS.value] = _sum_k_ln_k_and_reset(marginals[0], rules.k_ln_k)
        totals[Total.SUM_LOGS.value] = _sum_k_ln_k_and_reset(marginals[1], rules.k_ln_k)
        totals[Total.DIFFERENCE_LOGS.value] = _sum_k_ln_k_and_reset(marginals[2], rules.k_ln_k)


@compile_inline
def _sum_k_ln_k_and_reset(counts: np.ndarray, table: np.ndarray) -> float:
    """Return the sum of k ln k over `counts`, and reset them to zero."""
    total = 0.0
    for index in range(counts.size):
        total, counts[index] = total + _compute_k_ln_k(counts[index], table), 0
    return total


@compile_inline
def _compute_k_ln_k(count: int, table: np.ndarray) -> float:
    """Return `count` * ln(`count`), from the precomputed `table` if it is long enough."""
    return table[np.uint64(count)] if count < len(table) else count * np.log(float(count))
