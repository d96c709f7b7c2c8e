"""MASK gives the same result as a raster whose masked cells are nodata."""

import numpy as np
import pytest

from landgrain import core
from tests.support.inputs.area import IMAGE
from tests.support.inputs.mask import COARSE_MASK, MASKED_IMAGE
from tools.files import TRANSFORM, write_raster

COARSE_TRANSFORM = (TRANSFORM[0], 150, 0, TRANSFORM[3], 0, -150)


@pytest.mark.parametrize(
    ("name", "clear_codes", "masked_codes"),
    [
        ("clear", [1, 255, 7], [0]),
        ("LC09_L2SP_20220101_02_T1_QA_PIXEL", [21824, 21952, 30048], [1, 21762, 22280, 23888]),
        ("qa_pixel_clipped", [21824], [54596]),
        ("T29UNU_20221005T115411_SCL_20m", [2, 4, 5, 6, 7, 11], [0, 1, 3, 8, 9, 10]),
        ("clear_from_scl", [1], [0]),
    ],
)
def test_mask_on_another_grid_is_decoded_and_resampled(
    run, tmp_path, name, clear_codes, masked_codes
):
    codes = np.where(
        COARSE_MASK,
        np.resize(clear_codes, COARSE_MASK.shape),
        np.resize(masked_codes, COARSE_MASK.shape),
    )
    mask = write_raster(tmp_path / f"{name}.tif", codes.astype("u2"), COARSE_TRANSFORM)
    actual = run.read_output("kmeans", INPUT=write_raster(tmp_path / "image.tif", IMAGE), MASK=mask)
    np.testing.assert_array_equal(actual, core.kmeans(MASKED_IMAGE))


def test_disjoint_multiband_and_all_zero_masks_are_rejected(run, tmp_path):
    image = write_raster(tmp_path / "image.tif", IMAGE)
    disjoint = write_raster(tmp_path / "far.tif", IMAGE[0], (0, 30, 0, 0, 0, -30))
    all_zero = write_raster(tmp_path / "none.tif", 0 * IMAGE[0])
    assert "does not overlap" in run.get_error_message("kmeans", INPUT=image, MASK=disjoint)
    assert "one band" in run.get_error_message("kmeans", INPUT=image, MASK=image)
    assert "MASK" in run.get_error_message("kmeans", INPUT=image, MASK=all_zero)
