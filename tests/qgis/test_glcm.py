import numpy as np
import pytest

from tests.support import texture_oracle as oracle
from tools.files import read_band_names, read_raster


@pytest.mark.parametrize(
    ("reference", "levels", "settings"),
    [
        ("glcmtextures_w3", "levels", {"WINDOW": 3, "LEVELS": 50}),
        ("glcmtextures_w15", "levels", {"WINDOW": 15, "LEVELS": 50}),
        ("glcmtextures_holes_w7", "levels_holes", {"WINDOW": 7, "LEVELS": 50, "MIN_VALID": 0}),
        ("envi_w3", "envi_levels", {"WINDOW": 3, "CONVENTION": "envi", "DIRECTIONS": ["135"]}),
    ],
)
def test_textures_match_reference_rasters_from_glcmtextures_and_envi(
    run, shared, reference, levels, settings
):
    path, image = (shared / "reference" / f"{name}.tif" for name in (reference, levels))
    measures = [name.removeprefix("glcm_").lower() for name in read_band_names(path)]
    measures = [name.replace("second_moment", "asm") for name in measures]
    actual = run.read_output(
        "glcmtextures", INPUT=image, MEASURES=measures, QUANTIZE="none", **settings
    )
    expected = read_raster(path)
    is_valid = ~np.isnan(expected + read_raster(image))
    if reference == "envi_w3":  # ENVI writes 0 along the border
        is_valid[:, [0, 8, 9]] = is_valid[:, :, [0, 8, 9]] = False
    assert is_valid.sum() >= 8 * 49
    oracle.assert_close(actual[is_valid], expected[is_valid])
