"""Inputs shared by the unit and QGIS tests of upscaling."""

import numpy as np
from scipy import ndimage


def standardize_bands(image):
    """Return the z-scores of `image`, as (cell, band)."""
    cells = image.reshape(len(image), -1).T
    valid_cells = cells[~np.isnan(cells).any(axis=1)]
    return (cells - valid_cells.mean(axis=0)) / valid_cells.std(axis=0)


def compute_reference_idw(cells, labels, sample_indices, values, power, sample_weights=None):
    """A naive cluster-based IDW. `sample_indices` are the rows of `cells` that have `values`."""
    sample_weights = np.ones(len(sample_indices)) if sample_weights is None else sample_weights
    out = np.full(len(cells), np.nan)
    for cell_index in np.flatnonzero(~np.isnan(labels)):
        is_used = ~np.isnan(values)
        if (is_used & (labels[sample_indices] == labels[cell_index])).any():
            is_used &= labels[sample_indices] == labels[cell_index]
        distance = np.linalg.norm(cells[sample_indices[is_used]] - cells[cell_index], axis=1)
        weights = distance == 0 if (distance == 0).any() else distance**-power
        out[cell_index] = np.average(values[is_used], weights=weights * sample_weights[is_used])
    return out


def make_smooth_image(seed, bands=3, side=60):
    """Return a spatially autocorrelated random image."""
    return ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=(bands, side, side)), (0, 3, 3)
    )


def draw_random_cells(seed, count, side=60):
    """Return `count` distinct random (row, column) pairs."""
    return np.column_stack(
        np.divmod(np.random.default_rng(seed).choice(side**2, count, replace=False), side)
    )
