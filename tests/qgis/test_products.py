"""Prepared scenes, compared with reflectance and masks decoded as the agencies document."""

import shutil

import numpy as np
import pytest

from landgrain import core
from tests.support.inputs.products import BANDS, CLOUDS, PRODUCTS, REFLECTANCE, Product
from tools.downloads import write_landsat, write_tar
from tools.files import make_box_wkt, read_band_names, read_raster, write_vector


@pytest.fixture(params=PRODUCTS)
def product(request, data):
    """Each real Landsat or Sentinel-2 product of the test data, as a `Product`."""
    return Product(data, request.param)


def test_a_product_directory_archive_or_metadata_file_gives_masked_reflectance(
    product, run, tmp_path
):
    metadata = [*product.directory.glob("*_MTL.*"), *product.directory.glob("MTD_*")]
    (tmp_path / "é 1").mkdir()
    archive = product.write_archive(tmp_path / "é 1")
    for scene_input in (product.directory, archive, *metadata):
        result = run("preparescene", SCENES=scene_input)
        np.testing.assert_allclose(read_raster(result["OUTPUT"]), product.reflectance, atol=1e-7)
        assert read_band_names(result["OUTPUT"]) == BANDS
        assert result["CLEAR"] == pytest.approx(100 * product.clear.sum() / product.imaged.sum())
    assert list(archive.parent.iterdir()) == [archive]


def test_a_product_with_a_missing_band_file_is_an_error(product, run, tmp_path):
    for index in (0, 4, 6):
        ignore_band = shutil.ignore_patterns(product.files[index].name)
        copy = shutil.copytree(product.directory, tmp_path / f"copy{index}", ignore=ignore_band)
        error_message = run.get_error_message("preparescene", SCENES=copy)
        assert "is missing the file of" in error_message
        assert PRODUCTS[product.directory.name.split("_")[0]][0].split()[index] in error_message


def test_invalid_products_and_disjoint_extents_are_errors(data, run, tmp_path):
    def get_error(scene_input, **options):
        return run.get_error_message("preparescene", SCENES=scene_input, **options)

    directory = write_landsat(tmp_path / "level1", REFLECTANCE, CLOUDS[0])
    good = write_tar(directory, tmp_path / "good.tar")
    (metadata,) = directory.glob("*MTL.txt")
    metadata.write_text(metadata.read_text()[:150])
    assert "is damaged" in get_error(directory)
    metadata.write_text(metadata.read_text().replace("L2SP", "L1TP"))
    assert "Level-1" in get_error(directory)
    (tmp_path / "l1c").mkdir()
    shutil.copy(Product(data, "S2A").directory / "MTD_MSIL2A.xml", tmp_path / "l1c/MTD_MSIL1C.xml")
    assert "Level-1" in get_error(tmp_path / "l1c")
    assert "no product's metadata" in get_error(data / "meuse")
    assert "not there" in get_error(tmp_path / "absent.tar")
    (tmp_path / "short.tar").write_bytes(good.read_bytes()[:-16000])
    assert "ownload" in get_error(tmp_path / "short.tar")
    assert "far apart" in get_error([good, Product(data, "LE07").directory])
    far = write_vector(tmp_path / "far.gpkg", [make_box_wkt(200, 200, 220, 220)])
    assert "lies off" in get_error(good, AREA=far)


def test_no_output_replaces_a_file_of_the_product(run, tmp_path):
    directory = write_landsat(tmp_path, REFLECTANCE, CLOUDS[0])
    (quality,), (red,) = directory.glob("*PIXEL.TIF"), directory.glob("*B4.TIF")
    assert "also an input" in run.get_error_message("preparescene", SCENES=directory, OUTPUT=red)
    assert "also an input" in run.get_error_message("kmeans", INPUT=red, OUTPUT=quality)


def test_product_band_files_are_scaled_to_reflectance_and_cloud_masked(product, run):
    result = run.read_output("kmeans", INPUT=product.files[:6])
    np.testing.assert_array_equal(result, core.kmeans(product.reflectance))
    textures = core.glcm_textures(product.files[3], window=3)
    np.testing.assert_array_equal(textures, core.glcm_textures(product.reflectance[3], window=3))


def test_band_files_without_their_quality_band_log_a_warning(run, tmp_path):
    directory = write_landsat(tmp_path, REFLECTANCE, CLOUDS[0])
    bands = sorted(directory.glob("*SR_B*"))
    assert not np.isnan(run.read_output("kmeans", INPUT=bands, DETECT_FILL=False)).any()
    next(directory.glob("*PIXEL.TIF")).unlink()
    assert not np.isnan(run.read_output("kmeans", INPUT=bands)).any()
    assert "its clouds stay in" in run.log
