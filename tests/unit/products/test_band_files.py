"""Band files are reflectance under their product's masks, with or without its metadata."""

import numpy as np
import pytest

from landgrain import core
from landgrain.core import InputError
from landgrain.core.products.band_files import apply_product_metadata
from tests.support.inputs.agency_files import (
    make_reflectance,
    write_landsat_product,
    write_sentinel_product,
)
from tools.files import write_raster

REFLECTANCE = make_reflectance()
CLOUD = np.random.default_rng(1).random(REFLECTANCE[0].shape) < 0.3
OLI, ETM = (f"{sensor}_L2SP_190030_20210601_20210608_02_T1" for sensor in ("LC08", "LE07"))


def read_band_files(paths):
    """Return the (bands, rows, columns) values of `paths` after product scaling and masking."""
    layers = apply_product_metadata([core.open_raster(path) for path in paths], True)
    return np.vstack([layer.read(layer.grid.window) for layer in layers])


@pytest.mark.parametrize("has_metadata", [True, False])
@pytest.mark.parametrize(
    ("name", "flags", "saturated_bands"),
    [
        (OLI, 0b1010, [0, 2]),
        (ETM, 0b1010, [1, 3]),
        (OLI, 0b1, []),
        (ETM, 0b100100000, []),
        (OLI, 1 << 11, range(6)),
        (ETM, 1 << 9, range(6)),
    ],
)
def test_clouds_and_saturation_are_nodata(tmp_path, name, flags, saturated_bands, has_metadata):
    paths = write_landsat_product(
        tmp_path, REFLECTANCE, name, has_metadata=has_metadata, cloud=CLOUD
    )
    saturation = np.zeros(CLOUD.shape, np.uint16)
    saturation[:5] = flags
    write_raster(tmp_path / f"{name}_QA_RADSAT.TIF", saturation, nodata=0)
    expected = np.where(CLOUD, np.nan, REFLECTANCE)
    expected[list(saturated_bands), :5] = np.nan
    np.testing.assert_allclose(read_band_files(paths), expected, atol=2e-5)
    np.testing.assert_allclose(core.prepare_scene(tmp_path), expected, atol=2e-5)


def test_the_quality_band_of_another_scene_is_not_used(tmp_path, caplog):
    paths = write_landsat_product(tmp_path, REFLECTANCE, OLI, has_metadata=False)
    write_landsat_product(tmp_path, REFLECTANCE, ETM, cloud=CLOUD)
    (tmp_path / f"{OLI}_QA_PIXEL.TIF").unlink()
    np.testing.assert_allclose(read_band_files(paths), REFLECTANCE, atol=2e-5)
    assert "its clouds stay in" in caplog.text


def test_a_band_file_that_holds_reflectance_is_not_scaled_again(tmp_path):
    paths = write_landsat_product(tmp_path, REFLECTANCE, OLI)
    write_raster(paths[0], REFLECTANCE[0].astype(np.float32))
    write_raster(paths[1], ((REFLECTANCE[1] + 0.2) / 2.75e-5).astype(np.float32))
    np.testing.assert_allclose(read_band_files(paths), REFLECTANCE, atol=2e-5)


@pytest.mark.parametrize(
    ("directory", "sensed", "baseline", "has_metadata"),
    [
        ("product", "20210610T100031", "0300", True),
        ("product", "20210610T100031", "0500", True),
        ("product", "20230610T100031", "0509", False),
        ("S2A_MSIL2A_{}_N0300_R122_T33UUP_20230101T000000", "20210610T100031", "0300", False),
        ("S2A_MSIL2A_{}_N0500_R122_T33UUP_20230101T000000", "20210610T100031", "0500", False),
    ],
)
def test_sentinel_2_band_files_are_scaled_to_reflectance(
    tmp_path, caplog, directory, sensed, baseline, has_metadata
):
    paths = write_sentinel_product(
        tmp_path / directory.format(sensed),
        REFLECTANCE,
        sensed,
        baseline,
        has_metadata=has_metadata,
    )
    np.testing.assert_allclose(read_band_files(paths), REFLECTANCE, atol=1e-7)
    assert not caplog.text


@pytest.mark.parametrize("baseline", ["0300", "0500"])
def test_sentinel_2_level_1_band_files_are_scaled_to_reflectance(tmp_path, baseline):
    root = tmp_path / "product.SAFE"
    blue = write_sentinel_product(root, REFLECTANCE, baseline=baseline)[0]
    (images := root / "GRANULE/L1C_T33UUP/IMG_DATA").mkdir(parents=True)
    blue = blue.rename(images / blue.name.replace("_10m", ""))
    metadata = (root / "MTD_MSIL2A.xml").rename(root / "MTD_MSIL1C.xml")
    metadata.write_text(metadata.read_text().replace("BOA_ADD", "RADIO_ADD").replace("BOA_", ""))
    np.testing.assert_allclose(read_band_files([blue]), REFLECTANCE[:1], atol=1e-7)


def test_an_unknown_sentinel_offset_is_not_guessed(tmp_path, caplog):
    paths = write_sentinel_product(tmp_path / "bands", REFLECTANCE, has_metadata=False)
    np.testing.assert_allclose(read_band_files(paths), REFLECTANCE * 10_000)
    assert "not converted to reflectance" in caplog.text


def test_nodata_parameter_matches_digital_numbers_before_scaling(tmp_path):
    reflectance = REFLECTANCE.copy()
    reflectance[:, CLOUD] = 0.8999
    write_sentinel_product(tmp_path / "product", reflectance, baseline="0500")
    scene = core.prepare_scene(tmp_path, nodata=[9999])
    np.testing.assert_allclose(scene, np.where(CLOUD, np.nan, REFLECTANCE), atol=1e-7)


def test_range_given_in_digital_numbers_instead_of_reflectance_raises(tmp_path):
    nir = write_sentinel_product(tmp_path / "bands", REFLECTANCE, baseline="0500")[3]
    with pytest.raises(InputError, match=r"RANGE .* 6000 is 0\.5"):
        core.glcm_textures(nir, window=3, range=(1000, 6000))
    limits = (0.00005, 0.50005)
    np.testing.assert_array_equal(
        core.glcm_textures(nir, window=3, range=limits),
        core.glcm_textures(REFLECTANCE[3], window=3, range=limits),
    )
