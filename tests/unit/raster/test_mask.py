"""MASK gives the same result as a raster whose masked cells are nodata."""

import numpy as np
import pytest

from landgrain import core
from tests.support.inputs.area import IMAGE, PLOTS, VALUES
from tests.support.inputs.mask import FINE_MASK, MASKED_IMAGE

METHODS = {
    "textures": lambda image, **options: core.glcm_textures(
        image, window=5, min_valid=50, **options
    ),
    "diversity": core.structural_diversity,
    "clusters": core.kmeans,
    "plots": lambda image, **options: core.upscale_plots(image, PLOTS, {"y": VALUES}, **options),
    "representativeness": lambda image, **options: core.representativeness(
        image, PLOTS[:20], **options
    ),
    "cover": lambda image, **options: core.cover_fraction(
        image[0], (14, 18), threshold=0.5, **options
    ),
}


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_mask_is_applied_before_moving_windows(method):
    np.testing.assert_array_equal(
        method(np.where(FINE_MASK, IMAGE, 9), mask=FINE_MASK), method(MASKED_IMAGE)
    )
