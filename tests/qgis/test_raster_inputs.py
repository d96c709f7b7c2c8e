"""Raster files in any format or nodata convention give the same result as the plain array."""

import zipfile

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsRasterDataProvider,
    QgsRasterLayer,
    QgsRasterRange,
)

from landgrain.core import glcm_textures
from tests.support.inputs.raster_inputs import gdal_exceptions  # noqa: F401
from tools.files import TRANSFORM, read_band_names, read_raster, read_raster_info, write_raster

SETTINGS = {"WINDOW": 3, "MIN_VALID": 0, "MEASURES": ["mean", "entropy", "range"]}
HOLES = np.s_[0, 5:9, 7:12]


@pytest.fixture
def image():
    """A random float32 array of shape (3, 30, 40)."""
    return np.random.default_rng(0).integers(1, 200, (3, 30, 40)).astype(np.float32)


@pytest.fixture
def assert_same_textures(run):
    """A function that asserts that a layer and an array give equal GLCM textures."""

    def compare_textures(layer, expected_cells, **parameters):
        """Assert that `layer` gives the textures of `expected_cells`; return the output path."""
        output_path = run("glcmtextures", INPUT=layer, **SETTINGS, **parameters)["OUTPUT"]
        options = {name.lower(): value for name, value in SETTINGS.items()}
        expected = glcm_textures(
            expected_cells, detect_fill=parameters.get("DETECT_FILL", True), **options
        )
        np.testing.assert_array_equal(read_raster(output_path), expected)
        return output_path

    return compare_textures


def add_holes(image, value=np.nan):
    """Return a copy of `image` with the 20 cells of `HOLES`, in band 1, set to `value`."""
    changed = image.copy()
    changed[HOLES] = value
    return changed


@pytest.mark.parametrize(
    ("value", "nodata"),
    [
        (np.nan, None),
        (np.nan, -1),
        (np.inf, None),
        (-np.inf, np.nan),
        (-3.4e38, -3.4e38),
        (np.finfo("f4").min, -3.4e38),
        (-0.1, -0.1),
        (-9999, None),
        (-32768, None),
        (-2e30, None),
    ],
)
def test_nodata_cells_in_one_band_are_counted_and_do_not_affect_other_texture_values(
    run, assert_same_textures, tmp_path, image, value, nodata
):
    assert_same_textures(
        write_raster(tmp_path / "in.tif", add_holes(image, value), nodata=nodata), add_holes(image)
    )
    assert "20 of 1,200 cells are nodata" in run.log
    assert ("DETECT_FILL" in run.log) == (nodata is None and np.isfinite(value))


def test_sentinel_is_nodata_beside_declared_nodata_unless_detection_is_off(
    assert_same_textures, tmp_path, image
):
    """An undeclared code such as -9999 is masked even if the file declares another nodata value."""
    filled = add_holes(image, -9999)
    assert_same_textures(
        write_raster(tmp_path / "declared.tif", filled, nodata=0), add_holes(image)
    )
    assert_same_textures(write_raster(tmp_path / "plain.tif", filled), filled, DETECT_FILL=False)


def test_nodata_value_may_differ_by_band(assert_same_textures, data):
    directory = data / "north_carolina"
    bands = [
        read_raster(directory / f"landsat7_2000_b{number}.tif") for number in (1, 2, 3, 4, 5, 7)
    ]
    for name in ("landsat7_2000.vrt", "landsat7_2000.tif"):
        assert_same_textures(directory / name, np.concatenate(bands))


def test_zero_valued_collar_is_nodata_and_zero_valued_shadows_are_valid(
    run, assert_same_textures, tmp_path
):
    cells = np.random.default_rng(1).integers(1, 255, (3, 300, 3000)).astype(np.uint8)
    rows, cols = np.mgrid[:300, :3000]
    collar = (cols < 6 * rows) | (cols > 2990 - rows) | (rows == 7)
    cells[:, collar] = 0
    cells[:, 0:3, 1500:1510] = 0  # touches only the top edge, so it is not part of the collar
    cells[:2, 20, :400] = 0  # zero in only two of the three bands
    expected_cells = np.where(collar, np.nan, cells)
    assert_same_textures(
        write_raster(tmp_path / "in.tif", cells, options=["TILED=YES"]),
        expected_cells[1],
        BANDS=[2],
    )
    assert "black collar" in run.log
    # If only the first two bands are read, these cells belong to the nodata border too.
    expected_cells[:2, 20, :400] = np.nan
    assert_same_textures(write_raster(tmp_path / "two.tif", cells[:2]), expected_cells[:2])


def test_layer_nodata_and_crs_override_the_file(assert_same_textures, tmp_path, image):
    path = write_raster(tmp_path / "in.tif", add_holes(image, 500), crs=None, nodata=17)
    layer = QgsRasterLayer(str(path))
    layer.setCrs(QgsCoordinateReferenceSystem("EPSG:32633"))
    layer.dataProvider().setUserNoDataValue(1, [QgsRasterRange(400, 600)])
    for band in (1, 2, 3):
        layer.dataProvider().setUseSourceNoDataValue(band, False)
    assert (
        read_raster_info(assert_same_textures(layer, add_holes(image)))["stac"]["proj:epsg"]
        == 32633
    )


def test_mask_band_marks_nodata(assert_same_textures, tmp_path, image):
    path = write_raster(tmp_path / "in.tif", image)
    is_masked = np.isnan(add_holes(image)[0])
    with gdal.Open(str(path), gdal.GA_Update) as dataset:
        dataset.CreateMaskBand(gdal.GMF_PER_DATASET)
        dataset.GetRasterBand(1).GetMaskBand().WriteArray(np.uint8(255) * ~is_masked)
    assert_same_textures(path, np.where(is_masked, np.nan, image))


def test_scale_and_offset_are_applied_after_nodata_masking(assert_same_textures, tmp_path, image):
    raw = add_holes(image, -1).astype(np.int16)[:1]
    raw[0, 20, 20] = 1000
    path = write_raster(tmp_path / "in.tif", raw, nodata=-1)
    with gdal.Open(str(path), gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).SetScale(0.01)
        dataset.GetRasterBand(1).SetOffset(-3)
    layer = QgsRasterLayer(str(path))
    layer.dataProvider().setUserNoDataValue(1, [QgsRasterRange(7, 7)])
    assert_same_textures(layer, np.where((raw == -1) | (raw == 1000), np.nan, raw * 0.01 - 3))


def test_near_infrared_tagged_as_alpha_is_data_and_true_alpha_is_a_mask(
    run, assert_same_textures, tmp_path, image
):
    options = ["PHOTOMETRIC=RGB", "ALPHA=YES"]
    infrared = np.concatenate([image, add_holes(image, 0)[:1]]).astype(np.uint8)
    assert_same_textures(write_raster(tmp_path / "nir.tif", infrared, options=options), infrared)
    is_masked = infrared[3] == 0
    infrared[3] = 255 * ~is_masked
    path = write_raster(tmp_path / "alpha.tif", infrared, options=options)
    assert_same_textures(path, np.where(is_masked, np.nan, image))
    assert "band 4" in run.get_error_message("glcmtextures", INPUT=path, BANDS=[4])


@pytest.mark.parametrize("algorithm", ["glcmtextures", "structuraldiversity"])
def test_all_nodata_is_rejected(run, tmp_path, algorithm):
    path = write_raster(tmp_path / "clouds.tif", np.zeros((20, 20), "u1"), nodata=0)
    assert "Every cell of clouds is nodata" in run.get_error_message(algorithm, INPUT=path)


def test_empty_band_does_not_affect_other_bands(run, assert_same_textures, tmp_path, image):
    image[1] = np.nan
    assert_same_textures(write_raster(tmp_path / "in.tif", image), image)
    assert "b2: every cell is nodata" in run.log


@pytest.mark.parametrize(
    ("name", "driver", "options"),
    [
        ("in.vrt", "VRT", []),
        ("in.jp2", "JP2OpenJPEG", ["REVERSIBLE=YES", "QUALITY=100"]),
        ("in.gpkg", "GPKG", []),
        ("in.nc", "netCDF", []),
        ("in.dat", "ENVI", []),
        ("in.img", "HFA", []),
        ("in.png", "PNG", []),
        ("strip.tif", "GTiff", ["BLOCKYSIZE=9999", "COMPRESS=DEFLATE"]),
    ],
)
def test_file_formats_give_the_same_result(
    assert_same_textures, tmp_path, image, name, driver, options
):
    original = write_raster(tmp_path / "original.tif", image[0].astype(np.uint16))
    gdal.Translate(str(tmp_path / name), str(original), format=driver, creationOptions=options)
    assert_same_textures(tmp_path / name, image[0])


def test_raster_in_zip_archive_is_read(assert_same_textures, tmp_path, image):
    with zipfile.ZipFile(tmp_path / "in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(write_raster(tmp_path / "in.tif", image), "in.tif")
    assert_same_textures(f"/vsizip/{tmp_path}/in.zip/in.tif", image)


def test_virtual_raster_layer_is_read(assert_same_textures, tmp_path, image):
    path = write_raster(tmp_path / "in.tif", add_holes(image, -1)[0], nodata=-1)
    real = QgsRasterLayer(str(path), "real")
    raster_parameters, input_layer = (
        QgsRasterDataProvider.VirtualRasterParameters(),
        QgsRasterDataProvider.VirtualRasterInputLayers(),
    )
    input_layer.name, input_layer.provider, input_layer.uri = "real", "gdal", str(path)
    (
        raster_parameters.crs,
        raster_parameters.extent,
        raster_parameters.width,
        raster_parameters.height,
    ) = real.crs(), real.extent(), 40, 30
    raster_parameters.formula, raster_parameters.rInputLayers = '"real@1" * 2', [input_layer]
    uri = QgsRasterDataProvider.encodeVirtualRasterProviderUri(raster_parameters)
    assert_same_textures(QgsRasterLayer(uri, "doubled", "virtualraster"), 2 * add_holes(image)[0])


@pytest.mark.parametrize(
    ("transform", "crs"),
    [
        ((-52, 1e-4, 0, -3, 0, -1e-4), "EPSG:4326"),
        ((2e6, 100, 0, 7e5, 0, -100), "EPSG:2264"),
        ((3e5, 10, 0, 7e6, 0, -25), "EPSG:32736"),
        ((3e5, 24, 18, 7e6, 18, -24), "EPSG:32736"),
        (None, None),
    ],
)
def test_the_output_is_on_the_inputs_grid(assert_same_textures, tmp_path, image, transform, crs):
    path = write_raster(tmp_path / "in.tif", image, transform, crs)
    output_info = read_raster_info(assert_same_textures(path, image))
    input_info = read_raster_info(path)
    assert output_info.get("geoTransform") == input_info.get("geoTransform")
    assert output_info.get("stac", {}).get("proj:epsg") == input_info.get("stac", {}).get(
        "proj:epsg"
    )


@pytest.mark.parametrize(
    ("algorithm", "parameters"),
    [
        ("glcmtextures", {"DIRECTIONS": ["45"], "WINDOW": 3}),
        ("structuraldiversity", {"NESTING": "blocks", "OUTER": 15, "AGGREGATE": 2}),
    ],
)
def test_south_up_file_gives_the_flipped_result(run, tmp_path, image, algorithm, parameters):
    south_up_transform = (TRANSFORM[0], 30, 0, TRANSFORM[3] - 900, 0, 30)
    north, south = (
        write_raster(tmp_path / "n.tif", image),
        write_raster(tmp_path / "s.tif", image[:, ::-1], south_up_transform),
    )
    output_path = run(algorithm, INPUT=south, **parameters)["OUTPUT"]
    np.testing.assert_array_equal(
        read_raster(output_path)[:, ::-1], run.read_output(algorithm, INPUT=north, **parameters)
    )
    assert read_raster_info(output_path)["geoTransform"][::3] == list(south_up_transform[::3])


def test_special_characters_in_band_names_are_preserved(run, tmp_path, image):
    path = write_raster(tmp_path / "in.tif", image, names=["=rouge é", "<script>"])
    output_path = run("glcmtextures", INPUT=path, MEASURES=["asm"])["OUTPUT"]
    assert read_band_names(output_path) == ["=rouge é_asm", "<script>_asm", "b3_asm"]


def test_rejects_complex_numbers_control_points_and_too_many_bands(run, tmp_path, image):
    radar = write_raster(tmp_path / "radar.tif", image.astype(np.complex64))
    assert "complex" in run.get_error_message("glcmtextures", INPUT=radar)
    many = write_raster(tmp_path / "many.tif", np.ones((1025, 2, 2), "u1"))
    assert "1,024" in run.get_error_message("glcmtextures", INPUT=many)
    control_points = [gdal.GCP(x, -y, 0, x, y) for x, y in [(0, 0), (40, 0), (0, 30)]]
    gdal.Translate(
        str(tmp_path / "tied.tif"),
        str(write_raster(tmp_path / "raw.tif", image)),
        GCPs=control_points,
    )
    assert "Warp it first" in run.get_error_message("glcmtextures", INPUT=tmp_path / "tied.tif")
