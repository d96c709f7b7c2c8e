"""Inputs shared by the unit and QGIS tests of texture models."""

import numpy as np
import pytest
from scipy import ndimage


@pytest.fixture(scope="module")
def forest():
    """A tuple (image, plot cells, plot heights).

    The noise amplitude of the 4-band reflectance image rises from west to east, and the heights are
    proportional to it.
    """
    rng = np.random.default_rng(3)
    roughness = np.linspace(0.01, 0.08, 120)
    noise = ndimage.gaussian_filter(rng.normal(size=(4, 90, 120)), (0, 0.6, 0.6))
    image = np.array([0.05, 0.08, 0.1, 0.4])[:, None, None] * (1 + 8 * roughness * noise)
    plots = np.column_stack([rng.integers(8, 82, 24), np.linspace(8, 111, 24).astype(int)])
    return image, plots, 1000 * roughness[plots[:, 1]]
