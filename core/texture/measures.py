"""The GLCM measures, as formulas in integer totals over a matrix.

The sources are Haralick et al. (1973), and Conners et al. (1984) for cluster shade and
prominence. docs/glcm-textures.md lists the definitions.

To add a measure, name it in `settings.MEASURES`, `Measure` and `REQUIRED_TOTALS`, and add a
branch to `_compute_measure`. To add a total, add it to `Total` and to `PAIR_TERMS` or
`BIN_TERMS`.
"""

from enum import IntEnum, auto

import numpy as np

from ..jit import compile_inline, compile_kernel


class Total(IntEnum):
    """Integer sums over the matrix of counts k(i, j), as `PAIR_TERMS` and `BIN_TERMS` define.

    `MAX_COUNT` is the exception: it is the largest k(i, j).
    """

    COUNT = 0
    I_SUM = auto()
    J_SUM = auto()
    I_SQUARED = auto()
    J_SQUARED = auto()
    DIFFERENCE = auto()
    DIFFERENCE_SQUARED = auto()
    INVERSE_DIFFERENCE = auto()
    SUM_CUBED = auto()
    SUM_FOURTH = auto()
    ENERGY = auto()
    JOINT_LOGS = auto()
    MARGINAL_LOGS = auto()
    SUM_LOGS = auto()
    DIFFERENCE_LOGS = auto()
    MAX_COUNT = auto()


class Measure(IntEnum):
    """The codes by which the kernels identify the GLCM measures."""

    MEAN = auto()
    VARIANCE = auto()
    CORRELATION = auto()
    CONTRAST = auto()
    DISSIMILARITY = auto()
    HOMOGENEITY = auto()
    ASM = auto()
    ENTROPY = auto()
    MAX_PROBABILITY = auto()
    CLUSTER_SHADE = auto()
    CLUSTER_PROMINENCE = auto()
    SUM_AVERAGE = auto()
    SUM_VARIANCE = auto()
    SUM_ENTROPY = auto()
    DIFFERENCE_VARIANCE = auto()
    DIFFERENCE_ENTROPY = auto()
    IMC1 = auto()
    IMC2 = auto()


INVERSE_DIFFERENCE_SCALE = 2.0**30  # the fixed-point scale of 1 / (1 + (i - j)^2)

# For each `Total` that is the sum of k(i, j) * f(i, j), the function f of the grey levels i and j.
# k(i, j) is the count in the co-occurrence matrix.
PAIR_TERMS = {
    Total.COUNT: lambda i, j: np.ones_like(i),
    Total.I_SUM: lambda i, j: i,
    Total.J_SUM: lambda i, j: j,
    Total.I_SQUARED: lambda i, j: i**2,
    Total.J_SQUARED: lambda i, j: j**2,
    Total.DIFFERENCE: lambda i, j: abs(i - j),
    Total.DIFFERENCE_SQUARED: lambda i, j: (i - j) ** 2,
    Total.INVERSE_DIFFERENCE: lambda i, j: np.rint(INVERSE_DIFFERENCE_SCALE / (1 + (i - j) ** 2)),
    Total.SUM_CUBED: lambda i, j: (i + j) ** 3,
    Total.SUM_FOURTH: lambda i, j: (i + j) ** 4,
}

# For each `Total` that is the sum of f(k) over a histogram's bin counts k: (histogram, f). For grey
# levels i and j, the histograms count (i, j) ("joint"), i ("marginal"), i + j ("sum") or
# abs(i - j) ("difference").
BIN_TERMS = {
    Total.ENERGY: ("joint", "square"),
    Total.JOINT_LOGS: ("joint", "k ln k"),
    Total.MARGINAL_LOGS: ("marginal", "k ln k"),
    Total.SUM_LOGS: ("sum", "k ln k"),
    Total.DIFFERENCE_LOGS: ("difference", "k ln k"),
}

_MOMENT_TOTALS = (
    Total.I_SUM,
    Total.J_SUM,
    Total.I_SQUARED,
    Total.J_SQUARED,
    Total.DIFFERENCE_SQUARED,
)
REQUIRED_TOTALS = {
    Measure.MEAN: (Total.I_SUM,),
    Measure.VARIANCE: (Total.I_SUM, Total.I_SQUARED),
    Measure.CORRELATION: _MOMENT_TOTALS,
    Measure.CONTRAST: (Total.DIFFERENCE_SQUARED,),
    Measure.DISSIMILARITY: (Total.DIFFERENCE,),
    Measure.HOMOGENEITY: (Total.INVERSE_DIFFERENCE,),
    Measure.ASM: (Total.ENERGY,),
    Measure.ENTROPY: (Total.JOINT_LOGS,),
    Measure.MAX_PROBABILITY: (Total.MAX_COUNT,),
    Measure.CLUSTER_SHADE: (*_MOMENT_TOTALS, Total.SUM_CUBED),
    Measure.CLUSTER_PROMINENCE: (*_MOMENT_TOTALS, Total.SUM_CUBED, Total.SUM_FOURTH),
    Measure.SUM_AVERAGE: (Total.I_SUM, Total.J_SUM),
    Measure.SUM_VARIANCE: _MOMENT_TOTALS,
    Measure.SUM_ENTROPY: (Total.SUM_LOGS,),
    Measure.DIFFERENCE_VARIANCE: (Total.DIFFERENCE, Total.DIFFERENCE_SQUARED),
    Measure.DIFFERENCE_ENTROPY: (Total.DIFFERENCE_LOGS,),
    Measure.IMC1: (Total.JOINT_LOGS, Total.MARGINAL_LOGS),
    Measure.IMC2: (Total.JOINT_LOGS, Total.MARGINAL_LOGS),
}
TOTAL_COUNT = len(Total)


@compile_kernel
def evaluate_windows(
    words: np.ndarray,
    fields: np.ndarray,
    measures: np.ndarray,
    k_ln_k: np.ndarray,
    log_scale: float,
    usable: np.ndarray,
    out: np.ndarray,
) -> None:
    """Compute the GLCM measures of each moving window from sums over its co-occurrence matrices.

    Each measure is averaged over the window's non-empty matrices, usually one per direction, and
    written to `out` (band, row, column). Cells outside the mask `usable` become NaN, and `usable`
    is set to False where all matrices are empty.

    `words` (matrix, word, row, column) holds the sums, such as that of (i - j)^2, as bit fields of
    int64 values. `fields` locates them, with rows (`Total` code, word, shift, bit mask). `measures`
    has rows (`Measure` code, band index in `out`). `k_ln_k[k]` is k ln k times `log_scale`.
    """
    width = words.shape[3]
    totals = np.zeros((TOTAL_COUNT + 1, width), np.int64)
    sums, scratch = np.empty((len(measures), width)), np.empty((3, width))
    for y in range(words.shape[2]):
        _sum_matrices(words, y, fields, measures, k_ln_k, 1 / log_scale, totals, scratch, sums)
        _write_means(sums, scratch[0], measures, y, usable, out)


@compile_kernel
def evaluate_regions(totals: np.ndarray, measures: np.ndarray, out: np.ndarray) -> None:
    """Compute the GLCM measures of polygons, and write them to `out` (output, 1, polygon).

    `totals` (matrix, sum, polygon) holds the sums over each co-occurrence matrix that the formulas
    need, such as that of (i - j)^2, followed by n ln n for its pair count n. It is float64, because
    products of a large polygon's sums would overflow int64. `measures` has rows (`Measure` code,
    index in `out`). Each measure is averaged over the non-empty matrices.
    """
    sums, scratch = np.zeros((len(measures), totals.shape[2])), np.zeros((3, totals.shape[2]))
    for matrix in range(len(totals)):
        _add_matrix(totals[matrix], measures, 1.0, scratch, sums)
    _write_means(sums, scratch[0], measures, 0, np.ones((1, totals.shape[2]), np.bool_), out)


@compile_inline
def _sum_matrices(
    words: np.ndarray,
    y: int,
    fields: np.ndarray,
    measures: np.ndarray,
    k_ln_k: np.ndarray,
    to_nats: float,
    totals: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Sum each GLCM measure over the co-occurrence matrices of the windows in output row `y`.

    The result is written to `sums` (measure, column), and the number of non-empty matrices to
    `scratch[0]`. The inputs of the formulas are the bit fields of `words` that `fields` locates;
    they are unpacked into the buffer `totals`.
    """
    count, n_ln_n = totals[Total.COUNT.value], totals[TOTAL_COUNT]
    columns = range(count.size)
    sums[:], scratch[0] = 0.0, 0.0
    for matrix in range(len(words)):
        for field in range(len(fields)):
            total, packed = totals[fields[field, 0]], words[matrix, fields[field, 1], y]
            shift, mask = fields[field, 2], fields[field, 3]
            for x in columns:
                total[x] = (packed[x] >> shift) & mask
        for x in columns:
            n_ln_n[x] = k_ln_k[np.uint64(count[x])]
        _add_matrix(totals, measures, to_nats, scratch, sums)


@compile_inline
def _add_matrix(
    totals: np.ndarray, measures: np.ndarray, to_nats: float, scratch: np.ndarray, sums: np.ndarray
) -> None:
    """Compute the GLCM measures of one co-occurrence matrix per column, and add them to `sums`.

    `totals` (`Total` code, column) holds the sums over the matrix that the formulas need, and
    `sums` is (measure, column). Empty matrices are skipped, and `scratch[0]` counts the others.
    """
    count, matrix_counts, inverse_count, values = (
        totals[Total.COUNT.value],
        scratch[0],
        scratch[1],
        scratch[2],
    )
    columns = range(count.size)
    for x in columns:
        inverse_count[x] = 1.0 / count[x]
        matrix_counts[x] += 1.0 if count[x] else 0.0
    for index in range(len(measures)):
        _compute_measure(
            measures[index, 0], totals, inverse_count, totals[TOTAL_COUNT], to_nats, values
        )
        measure_sums = sums[index]
        for x in columns:
            measure_sums[x] += values[x] if count[x] else 0.0


@compile_inline
def _write_means(
    sums: np.ndarray,
    matrix_counts: np.ndarray,
    measures: np.ndarray,
    y: int,
    usable: np.ndarray,
    out: np.ndarray,
) -> None:
    """Average each GLCM measure over its co-occurrence matrices, and write row `y` of `out`.

    The mean is `sums` (measure, column) / `matrix_counts`, and `measures[:, 1]` is the output band.
    Cells with a count of 0 are cleared in the mask `usable`. Cells outside it become NaN.
    """
    is_usable = usable[y]
    for x in range(matrix_counts.size):
        is_usable[x] &= matrix_counts[x] > 0
        matrix_counts[x] = 1.0 / matrix_counts[x] if is_usable[x] else np.nan
    for index in range(len(measures)):
        measure_sums, out_row = sums[index], out[measures[index, 1], y]
        for x in range(matrix_counts.size):
            out_row[x] = measure_sums[x] * matrix_counts[x]


@compile_inline
def _compute_measure(
    measure: int,
    totals: np.ndarray,
    inverse_count: np.ndarray,
    n_ln_n: np.ndarray,
    to_nats: float,
    values: np.ndarray,
) -> None:
    """Evaluate the formula of one GLCM `measure`, such as contrast, into `values` (column,).

    `totals` (`Total` code, column) holds the sums over each column's co-occurrence matrix, such as
    that of (i - j)^2. With n the matrix's pair count, `inverse_count` is 1 / n and `n_ln_n` is n ln
    n in fixed point. The factor `to_nats` converts from that fixed point.
    """
    n, i_sum, j_sum = (
        totals[Total.COUNT.value],
        totals[Total.I_SUM.value],
        totals[Total.J_SUM.value],
    )
    i_squared, j_squared = totals[Total.I_SQUARED.value], totals[Total.J_SQUARED.value]
    difference, difference_squared = (
        totals[Total.DIFFERENCE.value],
        totals[Total.DIFFERENCE_SQUARED.value],
    )
    joint_logs, marginal_logs = totals[Total.JOINT_LOGS.value], totals[Total.MARGINAL_LOGS.value]
    columns = range(values.size)
    if measure == Measure.MEAN:
        _compute_mean(i_sum, inverse_count, 1.0, values)
    elif measure == Measure.VARIANCE:
        for x in columns:
            values[x] = (
                _compute_scaled_variance(n[x], i_sum[x], i_squared[x])
                * inverse_count[x]
                * inverse_count[x]
            )
    elif measure == Measure.CORRELATION:
        for x in columns:
            scaled_covariance = (
                n[x] * ((i_squared[x] + j_squared[x] - difference_squared[x]) // 2)
                - i_sum[x] * j_sum[x]
            )
            variance_product = float(
                _compute_scaled_variance(n[x], i_sum[x], i_squared[x])
            ) * _compute_scaled_variance(n[x], j_sum[x], j_squared[x])
            values[x] = scaled_covariance / np.sqrt(variance_product) if variance_product else 1.0
    elif measure == Measure.CONTRAST:
        _compute_mean(difference_squared, inverse_count, 1.0, values)
    elif measure == Measure.DISSIMILARITY:
        _compute_mean(difference, inverse_count, 1.0, values)
    elif measure == Measure.HOMOGENEITY:
        _compute_mean(
            totals[Total.INVERSE_DIFFERENCE.value],
            inverse_count,
            1 / INVERSE_DIFFERENCE_SCALE,
            values,
        )
    elif measure == Measure.ASM:
        for x in columns:
            values[x] = totals[Total.ENERGY.value, x] * inverse_count[x] * inverse_count[x]
    elif measure == Measure.ENTROPY:
        _compute_entropy(joint_logs, n_ln_n, inverse_count, to_nats, values)
    elif measure == Measure.MAX_PROBABILITY:
        _compute_mean(totals[Total.MAX_COUNT.value], inverse_count, 1.0, values)
    elif measure in (Measure.CLUSTER_SHADE, Measure.CLUSTER_PROMINENCE):
        for x in columns:
            squares = 2 * (i_squared[x] + j_squared[x]) - difference_squared[x]
            cubes, fourth_powers = (
                totals[Total.SUM_CUBED.value, x],
                totals[Total.SUM_FOURTH.value, x],
            )
            shade, prominence = _compute_central_moments(
                n[x], i_sum[x] + j_sum[x], squares, cubes, fourth_powers, inverse_count[x]
            )
            values[x] = shade if measure == Measure.CLUSTER_SHADE else prominence
    elif measure == Measure.SUM_AVERAGE:
        for x in columns:
            values[x] = (i_sum[x] + j_sum[x]) * inverse_count[x]
    elif measure == Measure.SUM_VARIANCE:
        for x in columns:
            squares = 2 * (i_squared[x] + j_squared[x]) - difference_squared[x]
            values[x] = (
                _compute_scaled_variance(n[x], i_sum[x] + j_sum[x], squares)
                * inverse_count[x]
                * inverse_count[x]
            )
    elif measure == Measure.SUM_ENTROPY:
        _compute_entropy(totals[Total.SUM_LOGS.value], n_ln_n, inverse_count, to_nats, values)
    elif measure == Measure.DIFFERENCE_VARIANCE:
        for x in columns:
            values[x] = (
                _compute_scaled_variance(n[x], difference[x], difference_squared[x])
                * inverse_count[x]
                * inverse_count[x]
            )
    elif measure == Measure.DIFFERENCE_ENTROPY:
        _compute_entropy(
            totals[Total.DIFFERENCE_LOGS.value], n_ln_n, inverse_count, to_nats, values
        )
    elif measure == Measure.IMC1:
        for x in columns:
            marginal_entropy = n_ln_n[x] - marginal_logs[x]
            values[x] = (
                -_compute_information(n_ln_n[x], joint_logs[x], marginal_logs[x]) / marginal_entropy
                if marginal_entropy
                else 0.0
            )
    elif measure == Measure.IMC2:
        for x in columns:
            information = (
                _compute_information(n_ln_n[x], joint_logs[x], marginal_logs[x])
                * inverse_count[x]
                * to_nats
            )
            values[x] = np.sqrt(1 - np.exp(-2 * information))


@compile_inline
def _compute_mean(
    total: np.ndarray, inverse_count: np.ndarray, scale: float, values: np.ndarray
) -> None:
    """Write the element-wise mean `total` / count, multiplied by `scale`, to `values`."""
    for x in range(values.size):
        values[x] = total[x] * inverse_count[x] * scale


@compile_inline
def _compute_entropy(
    k_ln_k_sums: np.ndarray,
    n_ln_n: np.ndarray,
    inverse_count: np.ndarray,
    to_nats: float,
    values: np.ndarray,
) -> None:
    """Write the Shannon entropy of histograms, in nats, to `values`.

    For bin counts k that sum to n, it is (n ln n - sum(k ln k)) / n. Both terms are in fixed point,
    from which the factor `to_nats` converts.
    """
    for x in range(values.size):
        values[x] = (n_ln_n[x] - k_ln_k_sums[x]) * inverse_count[x] * to_nats


@compile_inline
def _compute_scaled_variance(count: int, total: int, squares: int) -> int:
    """Return the variance times `count` squared, which is exact for integers.

    `total` is the sum of the `count` values, and `squares` is the sum of their squares.
    """
    return count * squares - total * total


@compile_inline
def _compute_information(n_ln_n: int, joint_logs: int, marginal_logs: int) -> int:
    """Return the mutual information of a symmetric co-occurrence matrix, times its sum n.

    `joint_logs` and `marginal_logs` are the sums of k ln k over the matrix's entries and over its
    row sums. The arguments and the result share one fixed-point scale.
    """
    return max(n_ln_n + joint_logs - 2 * marginal_logs, 0)


@compile_inline
def _compute_central_moments(
    n: int, s1: int, s2: int, s3: int, s4: int, inverse_count: float
) -> tuple[float, float]:
    """Return the third and fourth central moments of `n` values.

    `s1` to `s4` are the sums of the first four powers of the values, and `inverse_count` is 1 /
    n.
    """
    # Shifting the sums to the integer k nearest the mean is exact, and limits cancellation.
    k = np.int64(s1 * inverse_count + 0.5)
    m1 = (s1 - k * n) * inverse_count
    m2 = (s2 - k * (2 * s1 - k * n)) * inverse_count
    m3 = (s3 - k * (3 * s2 - k * (3 * s1 - k * n))) * inverse_count
    m4 = (s4 - k * (4 * s3 - k * (6 * s2 - k * (4 * s1 - k * n)))) * inverse_count
    return m3 - m1 * (3 * m2 - 2 * m1 * m1), m4 - m1 * (4 * m3 - m1 * (6 * m2 - 3 * m1 * m1))
