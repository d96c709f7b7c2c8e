"""A reference standardization for the k-means tests."""

import numpy as np


def standardize_valid_cells(image):
    """Return the per-band z-scores of the cells without NaN, as (cell, band)."""
    cells = image.reshape(len(image), -1).T
    cells = cells[~np.isnan(cells).any(axis=1)]
    return (cells - cells.mean(axis=0)) / cells.std(axis=0)
