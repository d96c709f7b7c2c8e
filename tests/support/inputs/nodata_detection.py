"""Synthetic rasters for the tests of nodata detection."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from tools.files import write_raster

SHAPE = 90, 110


def make_smooth_field(low, high, dtype, band_count=1, shape=SHAPE, seed=0):
    """Return spatially autocorrelated (band, row, column) values from `low` to `high`."""
    noise = np.random.default_rng(seed).normal(size=(band_count, *shape)).astype(np.float32)
    smooth = gaussian_filter(noise, (0, 3, 3)) + 0.01 * noise
    return (low + (high - low) * (smooth - smooth.min()) / np.ptp(smooth)).astype(dtype)


@pytest.fixture
def write_layers(tmp_path):
    """A function that writes each array argument as a GeoTIFF, and returns the paths."""

    def write_files(*layers, **options):
        return [
            write_raster(tmp_path / f"{index}.tif", cells, **options)
            for index, cells in enumerate(layers)
        ]

    return write_files
