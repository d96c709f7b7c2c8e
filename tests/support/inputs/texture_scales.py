"""Inputs shared by the unit and QGIS tests of several window sizes."""

import numpy as np
import pytest
from scipy import ndimage

NOISE = np.random.default_rng(0).random((40, 50))


@pytest.fixture(scope="module")
def forest():
    """A tuple (image, plot cells, fields).

    The fields `of_5` and `of_21` are the image's means in windows of 5 and 21 cells around each
    plot.
    """
    rng = np.random.default_rng(1)
    image, plots = rng.random((160, 160)), rng.integers(12, 148, (60, 2))
    return (
        image,
        plots,
        {f"of_{size}": ndimage.uniform_filter(image, size)[tuple(plots.T)] for size in (5, 21)},
    )
