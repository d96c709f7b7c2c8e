"""Quality bands and cloud rasters as MASK and as CLOUDS."""

import numpy as np
import pytest

from landgrain import core
from landgrain.core import InputError
from landgrain.core.raster.masks import apply_user_mask, read_clear_mask
from landgrain.core.raster.source import ArraySource
from tools.files import write_raster

NAN = np.nan
HLS = "HLS.L30.T33SWA.2021100T100031.v2.0.Fmask"


def open_codes(directory, name, codes, dtype=np.uint16, nodata=None):
    """Write the quality `codes` as a one-row raster `name`.tif, and return it as a source."""
    path = write_raster(directory / f"{name}.tif", np.array([codes], dtype), nodata=nodata)
    return core.open_raster(path, detect_fill=False)


def read_row(source):
    """Return the first row of the first band of `source`."""
    return source.read(source.grid.window)[0, 0]


def apply_mask(mask):
    """Apply `mask` to a raster of ones, and return its first row: 1 if kept, NaN if masked."""
    return read_row(apply_user_mask(ArraySource(np.ones(mask.grid.window.shape), mask.grid), mask))


@pytest.mark.parametrize("name", [HLS, "HLSS30.020_Fmask_doy2021100_aid0001", "fmask_clipped"])
@pytest.mark.parametrize("nodata", [None, 255])
def test_every_fmask_code_is_read_by_its_bits(tmp_path, name, nodata):
    layer = open_codes(tmp_path, name, range(256), np.uint8, nodata)
    is_clear = [f"{code:08b}"[4:7] == "000" for code in range(255)]
    np.testing.assert_array_equal(read_row(read_clear_mask(layer)), [*is_clear, NAN])
    np.testing.assert_array_equal(apply_mask(layer) == 1, [*is_clear, False])


@pytest.mark.parametrize(
    ("name", "codes", "nodata", "expected"),
    [
        ("clouds", [0, 1, 80, 255], 255, [1, 0, 0, NAN]),
        ("clouds", [0, 1], 0, [1, 0]),
        ("cloud_from_fmask", [0, 1], None, [1, 0]),
        (HLS, [0, 255], None, [1, NAN]),
        ("scl_export", [4, 9, 0, 255], None, [1, 0, NAN, NAN]),
        ("qa_pixel", [21824, 22280, 1], None, [1, 0, NAN]),
    ],
)
def test_cloud_layer_is_decoded_as_clear_cloud_or_nodata(tmp_path, name, codes, nodata, expected):
    layer = open_codes(tmp_path, name, codes, nodata=nodata)
    np.testing.assert_array_equal(read_row(read_clear_mask(layer)), expected)


@pytest.mark.parametrize(
    ("codes", "expected"),
    [([21824, 22280, 1], [1, NAN, NAN]), ([21824, 22280, 1, 300, 0], [1, 1, 1, 1, NAN])],
)
def test_a_renamed_qa_pixel_is_identified_by_its_codes(tmp_path, codes, expected):
    np.testing.assert_array_equal(apply_mask(open_codes(tmp_path, "mask", codes)), expected)


@pytest.mark.parametrize(
    ("name", "codes", "message"),
    [
        ("scene_fmask", [0, 1, 2, 3, 4], "classes from 0 to 5"),
        ("scl_bilinear", [4, 6.5, 9], "holds 6.5"),
        ("height_scl", [4, 40], "holds 40"),
    ],
)
def test_quality_band_with_codes_invalid_for_the_type_in_its_name_is_rejected(
    tmp_path, name, codes, message
):
    with pytest.raises(InputError, match=message):
        apply_mask(open_codes(tmp_path, name, codes, np.float32))


def test_a_model_on_a_fully_clouded_area_is_rejected(tmp_path):
    image = np.random.default_rng(0).random((2, 10, 20))
    model = core.kmeans(image, clusters=2).details.model
    is_cloud = np.broadcast_to(np.arange(20) < 10, (10, 20))
    mask = write_raster(tmp_path / f"{HLS}.tif", np.where(is_cloud, 66, 64).astype(np.uint8))
    path = write_raster(tmp_path / "image.tif", image)
    np.testing.assert_array_equal(np.isnan(core.apply_model(path, model, mask=mask)[0]), is_cloud)
    with pytest.raises(InputError, match="Every cell"):
        core.apply_model(path, model, mask=mask, area=is_cloud)
