"""Slow reference implementations of the texture measures, independent of Landgrain's code."""

import itertools

import numpy as np

STEPS = {"0": (0, 1), "45": (1, -1), "90": (1, 0), "135": (1, 1)}


def assert_close(actual, expected, tolerance=1e-5):
    """Assert equality within `tolerance` (relative above 1, else absolute), with equal NaNs."""
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
    error = np.nan_to_num(abs(actual - expected) / np.maximum(abs(expected), 1))
    assert error.max() <= tolerance, np.unravel_index(error.argmax(), error.shape)


def get_valid_cells(levels):
    """Map the (row, column) of each non-NaN cell of `levels` to its integer grey level."""
    return {cell: int(value) for cell, value in np.ndenumerate(levels) if not np.isnan(value)}


def get_window_cells(row, col, window_size, shape="square"):
    """Return the set of (row, column) in a square or disc window centred on (`row`, `col`)."""
    radius = window_size // 2
    offsets = itertools.product(range(-radius, radius + 1), repeat=2)
    return {
        (row + y, col + x)
        for y, x in offsets
        if shape == "square" or y * y + x * x <= radius * radius
    }


def count_pairs(grey_levels, cells, direction, distance, count, envi=False):
    """Return the (`count`, `count`) grey-level co-occurrence counts of the region `cells`.

    With `envi`, the matrix is asymmetric and a neighbour may lie outside `cells`.
    """
    row_offset, col_offset = (distance * unit for unit in STEPS[direction])
    matrix = np.zeros((count, count))
    for row, col in cells:
        neighbour = row + row_offset, col + col_offset
        if (row, col) in grey_levels and neighbour in grey_levels and (envi or neighbour in cells):
            matrix[grey_levels[row, col], grey_levels[neighbour]] += 1
    return matrix if envi else matrix + matrix.T


def compute_entropy(p):
    """Return the Shannon entropy of the probabilities `p`, in nats."""
    return -(p[p > 0] * np.log(p[p > 0])).sum()


def compute_variance(p):
    """Return the variance of the distribution in which index i has probability `p[i]`."""
    index = np.arange(len(p))
    return (p * (index - p @ index) ** 2).sum()


def compute_matrix_measures(counts):
    """Return the Haralick measures of co-occurrence `counts` by name, or None if all are 0."""
    if not counts.any():
        return None
    p = counts / counts.sum()
    i, j = np.indices(p.shape)
    rows, cols = p.sum(axis=1), p.sum(axis=0)
    mean, other_mean = (i * p).sum(), (j * p).sum()
    is_constant = np.count_nonzero(rows) == 1 or np.count_nonzero(cols) == 1
    covariance = ((i - mean) * (j - other_mean) * p).sum()
    sums, differences = (np.bincount(bins.ravel(), p.ravel()) for bins in (i + j, abs(i - j)))
    joint, margin = compute_entropy(p), compute_entropy(rows)
    return {
        "mean": mean,
        "variance": compute_variance(rows),
        "correlation": 1
        if is_constant
        else covariance / np.sqrt(compute_variance(rows) * compute_variance(cols)),
        "contrast": ((i - j) ** 2 * p).sum(),
        "dissimilarity": (abs(i - j) * p).sum(),
        "homogeneity": (p / (1 + (i - j) ** 2)).sum(),
        "asm": (p**2).sum(),
        "entropy": joint,
        "max_probability": p.max(),
        "cluster_shade": ((i + j - 2 * mean) ** 3 * p).sum(),
        "cluster_prominence": ((i + j - 2 * mean) ** 4 * p).sum(),
        "sum_average": sums @ np.arange(len(sums)),
        "sum_variance": compute_variance(sums),
        "sum_entropy": compute_entropy(sums),
        "difference_variance": compute_variance(differences),
        "difference_entropy": compute_entropy(differences),
        "imc1": 0 if is_constant else (joint - 2 * margin) / margin,
        "imc2": np.sqrt(1 - np.exp(-2 * max(2 * margin - joint, 0))),
    }


def count_runs(grey_levels, cells, direction):
    """Return the (grey level + 1, length) of each run."""
    (row_offset, col_offset), runs = STEPS[direction], []
    region_levels = {cell: grey_levels[cell] for cell in cells if cell in grey_levels}
    for (row, col), level in region_levels.items():
        if region_levels.get((row - row_offset, col - col_offset)) != level:
            length = 1
            while (
                region_levels.get((row + length * row_offset, col + length * col_offset)) == level
            ):
                length += 1
            runs.append((level + 1, length))
    return runs


def compute_run_measures(runs):
    """Return the run-length measures by name, for a list of (grey level + 1, length)."""
    i, j = np.transpose(runs).astype(float)
    return {
        "short_runs": np.mean(1 / j**2),
        "long_runs": np.mean(j**2),
        "low_grey_runs": np.mean(1 / i**2),
        "high_grey_runs": np.mean(i**2),
        "short_low_grey_runs": np.mean(1 / (i * j) ** 2),
        "short_high_grey_runs": np.mean((i / j) ** 2),
        "long_low_grey_runs": np.mean((j / i) ** 2),
        "long_high_grey_runs": np.mean((i * j) ** 2),
        "grey_nonuniformity": (np.unique(i, return_counts=True)[1] ** 2).sum() / len(i),
        "run_nonuniformity": (np.unique(j, return_counts=True)[1] ** 2).sum() / len(j),
        "run_percentage": len(j) / j.sum(),
    }


def compute_first_order(values):
    """Return the range and skewness of `values`, keyed by name."""
    deviations, value_range = values - values.mean(), np.ptp(values)
    skewness = (deviations**3).mean() / (deviations**2).mean() ** 1.5 if value_range else 0
    return {"range": value_range, "skewness": skewness}


def has_value(grey_levels, centre, cells, min_valid):
    """Return whether `centre` and at least `min_valid` percent of `cells` are valid."""
    return centre in grey_levels and 100 * sum(
        cell in grey_levels for cell in cells
    ) >= min_valid * len(cells)


def compute_region_measures(grey_levels, values, cells, counts, measures, directions, combine):
    """Return the measures of `cells`, given their co-occurrence `counts` for each direction."""
    runs = [count_runs(grey_levels, cells, direction) for direction in directions]
    if combine == "pooled":
        counts, runs = [sum(counts)], [list(itertools.chain(*runs))]
    direction_measures = [
        (compute_matrix_measures(matrix) or {}) | compute_run_measures(matrix_runs)
        for matrix, matrix_runs in zip(counts, runs, strict=True)
    ]
    first_order_measures = compute_first_order(
        np.array([values[cell] for cell in cells if cell in grey_levels], float)
    )
    column = []
    for measure in measures:
        if measure in first_order_measures:
            column.append(first_order_measures[measure])
        else:
            direction_values = [measured.get(measure, np.nan) for measured in direction_measures]
            column += direction_values if combine == "separate" else [np.nanmean(direction_values)]
    return column


def compute_glcm_textures(
    image,
    levels,
    measures,
    window,
    shape="square",
    distance=1,
    directions=tuple(STEPS),
    combine="average",
    convention="symmetric",
    min_valid=90,
    values=None,
    only=None,
):
    """Return the textures of an image of grey levels, as (band, row, column).

    `values` are the unquantized values. `only` restricts the computation to some (row, column)
    cells.
    """
    values = image if values is None else values
    grey_levels = get_valid_cells(image)
    per_measure = len(directions) if combine == "separate" else 1
    band_count = sum(1 if measure in ("range", "skewness") else per_measure for measure in measures)
    out = np.full((band_count, *image.shape), np.nan)
    for centre in only or grey_levels:
        cells = get_window_cells(*centre, window, shape)
        counts = [
            count_pairs(grey_levels, cells, direction, distance, levels, convention == "envi")
            for direction in directions
        ]
        if not has_value(grey_levels, centre, cells, min_valid) or not np.any(counts):
            continue
        column = compute_region_measures(
            grey_levels, values, cells, counts, measures, directions, combine
        )
        out[:, centre[0], centre[1]] = column
    return out


def compute_diversity_metric(inner, outer, present, metric, delta, rank):
    """Return the diversity `metric` of the summed co-occurrence counts `inner` and `outer`.

    Only the grey levels in `present` contribute. With `rank`, differences are between their ranks.
    `delta` is the exponent of the difference that weights the entropy.
    """
    p = (inner + outer) / (inner.sum() + outer.sum())
    value = 0
    for (rank_i, i), (rank_j, j) in itertools.product(enumerate(sorted(present)), repeat=2):
        difference = abs(rank_i - rank_j if rank else i - j)
        information = -np.log(p[i, j]) if p[i, j] else 0
        value += (
            p[i, j]
            * {
                "entropy": information * difference**delta,
                "normalized_entropy": information / np.log(inner.sum()),
                "contrast": difference**2,
                "dissimilarity": difference,
                "homogeneity": 1 / (1 + difference**2),
            }[metric]
        )
    return value


def iter_block_weights(index, length, outer, overlap, radius):
    """Yield (cell range, weight) for each block along one axis that has weight at `index`.

    Overlapping blocks of the image are blended with these weights in structural diversity.
    """
    start = 0
    while True:
        last = start + outer >= length
        edges = [index - start] if start > 0 else []
        if not last:
            edges.append(start + outer - 1 - index)
        weight = np.clip(
            (min(edges, default=np.inf) - radius + 1) / (overlap - 2 * radius + 1), 0, 1
        )
        if weight:
            yield range(start, min(start + outer, length)), weight
        if last:
            return
        start += outer - overlap


def compute_diversity(
    image,
    levels,
    window,
    nesting,
    shape="square",
    metric="entropy",
    delta=0,
    rank=False,
    outer=None,
    overlap=None,
    distance=1,
    directions=tuple(STEPS),
    min_valid=90,
):
    """Return the (1, row, column) structural diversity, and the metric of the whole image."""
    grey_levels = get_valid_cells(image)

    def count_all_pairs(cells):
        return sum(
            count_pairs(grey_levels, cells, direction, distance, levels) for direction in directions
        )

    domain, no_prior = count_all_pairs(set(grey_levels)), np.zeros((levels, levels))
    out = np.full((1, *image.shape), np.nan)
    for row, col in grey_levels:
        cells = get_window_cells(row, col, window, shape)
        inner = count_all_pairs(cells)
        if not has_value(grey_levels, (row, col), cells, min_valid) or not inner.any():
            continue
        if nesting == "blocks":
            axes = [
                iter_block_weights(index, length, outer, overlap, window // 2)
                for index, length in zip((row, col), image.shape, strict=True)
            ]
            priors = [
                (count_all_pairs(set(itertools.product(rows, cols))), row_weight * col_weight)
                for (rows, row_weight), (cols, col_weight) in itertools.product(*axes)
            ]
        elif nesting == "window":
            priors = [(count_all_pairs(get_window_cells(row, col, outer, shape)), 1)]
        else:
            priors = [(domain if nesting == "domain" else no_prior, 1)]
        present = {grey_levels[cell] for cell in cells if cell in grey_levels}
        values = [
            compute_diversity_metric(inner, prior, present, metric, delta, rank)
            for prior, _ in priors
        ]
        out[0, row, col] = np.average(values, weights=[weight for _, weight in priors])
    if not domain.any():
        return out, np.nan
    return out, compute_diversity_metric(
        domain, no_prior, set(grey_levels.values()), metric, delta, rank
    )
