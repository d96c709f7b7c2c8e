"""Undeclared nodata is detected, and valid zeros, classes, shadows and glints are kept."""

import pickle

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from landgrain.core import InputError, open_raster
from landgrain.core.feedback import Feedback
from landgrain.core.raster.engine import Engine
from tests.support.inputs.nodata_detection import SHAPE, make_smooth_field, write_layers  # noqa: F401
from tests.support.stacks import open_stack
from tools.files import read_raster, translate_raster, write_raster


def make_collar_mask(shape=SHAPE):
    """Return a mask of the cells outside a rotated scene."""
    y, x = np.linspace(-1, 1, shape[0])[:, None], np.linspace(-1, 1, shape[1])
    return (abs(x + 0.22 * y) > 0.85) | (abs(y - 0.22 * x) > 0.85)


def make_cloud_mask(shape=SHAPE):
    """Return a mask of a disc with a radius of 12 cells, away from the raster's edges."""
    rows, cols = np.ogrid[: shape[0], : shape[1]]
    return (rows - 0.37 * shape[0]) ** 2 + (cols - 0.6 * shape[1]) ** 2 < 12**2


def fill_cells(cells, mask, value):
    """Return a copy of `cells` with `value` where `mask` is true, in the same dtype."""
    return np.where(mask, np.array(value).astype(cells.dtype), cells)


def read_nodata_mask(*paths, **options):
    """Stack the rasters at `paths`, and return their (bands, rows, columns) nodata mask."""
    source = open_stack([(path, "") for path in paths], Feedback(), **options)
    return np.isnan(source.read(source.grid.window))


@pytest.mark.parametrize("make_mask", [make_collar_mask, make_cloud_mask])
@pytest.mark.parametrize(
    ("low", "high", "dtype", "value", "nodata"),
    [
        (7000, 21000, "u2", 65535, None),
        (7000, 21000, "u2", 65535, 0),
        (-2000, 9000, "i2", 32767, None),
        (-2000, 9000, "i2", -32767, None),
        (100, 900, "i4", -2147483648, None),
        (0, 30, "f4", 3.4e38, None),
        (270, 300, "f4", 9.97e36, None),
        (-50, 4000, "f8", -99999, None),
        (-1, 1, "f4", -999, np.nan),
        (200, 900, "f4", -9999, np.nan),
        (0, 40, "u1", 255, None),
    ],
)
def test_isolated_extreme_value_is_nodata(write_layers, make_mask, low, high, dtype, value, nodata):
    paths = write_layers(
        fill_cells(make_smooth_field(low, high, dtype) + (nodata == 0), make_mask(), value),
        nodata=nodata,
    )
    np.testing.assert_array_equal(read_nodata_mask(*paths)[0], make_mask())
    assert not read_nodata_mask(*paths, detect_fill=False).any()


@pytest.mark.parametrize("one_file_per_band", [False, True])
@pytest.mark.parametrize(
    ("low", "high", "dtype", "bands", "value"),
    [
        (7000, 21000, "u2", 1, 0),
        (7000, 21000, "u2", 2, 0),
        (200, 4000, "i2", 4, 0),
        (0.02, 0.6, "f4", 1, 0),
        (0.02, 0.6, "f4", 3, 0),
        (15, 80, "u1", 1, 0),
        (20, 230, "u1", 3, 0),
        (20, 230, "u1", 3, 255),
        (300, 900, "f4", 1, -1),
    ],
)
def test_collar_is_nodata_in_multiband_and_single_band_files(
    write_layers, one_file_per_band, low, high, dtype, bands, value
):
    cells = fill_cells(make_smooth_field(low, high, dtype, bands), make_collar_mask(), value)
    paths = write_layers(*cells) if one_file_per_band else write_layers(cells)
    np.testing.assert_array_equal(read_nodata_mask(*paths), [make_collar_mask()] * bands)
    assert not read_nodata_mask(*paths, detect_fill=False).any()


@pytest.mark.parametrize("quality", [60, 90])
@pytest.mark.parametrize("value", [0, 255])
def test_collar_with_jpeg_noise_is_nodata(write_layers, quality, value):
    shape = 300, 400
    photo = fill_cells(make_smooth_field(50, 200, "u1", 3, shape), make_collar_mask(shape), value)
    options = ["COMPRESS=JPEG", f"JPEG_QUALITY={quality}", "TILED=YES", "INTERLEAVE=BAND"]
    is_nodata = read_nodata_mask(*write_layers(photo, options=options))[0]
    assert is_nodata[make_collar_mask(shape)].mean() > 0.99
    assert is_nodata[~make_collar_mask(shape)].mean() < 0.001


@pytest.mark.parametrize("one_file_per_band", [False, True])
@pytest.mark.parametrize(("low", "high", "dtype"), [(300, 5000, "u2"), (0.02, 0.6, "f4")])
def test_zero_in_every_band_is_nodata_but_zero_in_one_band_is_data(
    write_layers, tmp_path, one_file_per_band, low, high, dtype
):
    cells = fill_cells(make_smooth_field(low, high, dtype, 3), make_cloud_mask(), 0)
    cells[2, 60:80, 10:40] = 0
    bands = dict(zip(["green", "red", "nir"], cells, strict=True))
    paths = (
        [write_raster(tmp_path / f"{name}.tif", band) for name, band in bands.items()]
        if one_file_per_band
        else write_layers(cells, names=list(bands))
    )
    is_nodata = read_nodata_mask(*paths)
    np.testing.assert_array_equal(is_nodata, [make_cloud_mask()] * 3)


def make_valid_rasters():
    """Return lists of layers, by name, that resemble undeclared nodata but are all valid."""
    strip, lake = np.zeros((2, *SHAPE), bool)
    strip[:, :25], lake[50:, :30] = True, True
    photo = make_smooth_field(-40, 300, "f4").clip(0, 255).astype("u1").repeat(3, axis=0)
    photo[:, 30:40, :6], photo[:, 60:70, 50:60] = 0, 255
    water = make_smooth_field(300, 5000, "u2", 3)
    water[2, lake] = 0
    classes, (rows, cols) = make_smooth_field(1, 7, "u1"), np.indices(SHAPE, np.int64)
    heights = fill_cells(make_smooth_field(-20, 30, "f4").clip(0), strip, 0)
    cover = fill_cells(make_smooth_field(-60, 160, "f4").clip(0, 100).astype("u1"), strip, 0)
    return {
        "heights": [heights],
        "closed forest beside a field": [fill_cells(make_smooth_field(8, 30, "f4"), strip, 0)],
        "a lone tree": [fill_cells(make_smooth_field(3, 12, "f4"), ~make_cloud_mask(), 0)],
        "a round grove": [
            fill_cells(make_smooth_field(8, 30, "u1"), np.hypot(rows - 45, cols - 55) > 44, 0)
        ],
        "heights in centimetres": [(100 * heights).astype("u2")],
        "cover": [cover],
        "cover as a fraction": [cover / np.float32(100)],
        "heights and cover in one file": [np.vstack([heights, 3 * heights, heights / 2])],
        "heights and cover in two": [heights, 3 * heights],
        "a mask of 0 and 1": [np.uint8(~make_collar_mask())],
        "a mask of 0 and 255": [np.uint8(255) * ~make_collar_mask()],
        "classes with 0 round them": [fill_cells(classes, make_collar_mask(), 0)],
        "a class 255": [fill_cells(classes, make_cloud_mask(), 255)],
        "a class 999": [fill_cells(classes.astype("i2") * 10, make_cloud_mask(), 999)],
        "shadows and glints": [photo],
        "water in one band": [water],
        "water in one file": list(water),
        "an island": [make_smooth_field(-900, 1200, "f4").clip(0).astype("i2")],
        "depths": [make_smooth_field(-10500, -500, "i2")],
        "counts": [np.exp(make_smooth_field(-6, 9, "f4")).astype("i4")],
    }


@pytest.mark.parametrize("name", make_valid_rasters())
def test_valid_cells_are_not_masked(write_layers, name):
    assert not read_nodata_mask(*write_layers(*make_valid_rasters()[name])).any()


def test_no_valid_cell_of_the_real_test_rasters_is_masked(data):
    paths = [path for path in data.rglob("*") if path.suffix.lower() in (".tif", ".jp2", ".vrt")]
    assert len(paths) > 100
    for path in paths:
        cells = read_raster(path)
        is_false_nodata = read_nodata_mask(path, keep_empty=True) & np.isfinite(cells)
        # These photos have a black border that their files do not declare as nodata.
        if path.name == "ortho_rgb.tif" or "_TCI_" in path.name:
            is_false_nodata &= cells.any(axis=0)
        assert not is_false_nodata.any(), path


def test_zero_heights_are_data_in_random_crops_of_a_canopy_model(data, write_layers):
    heights, rng = read_raster(data / "neon_sjer_052/truth.tif"), np.random.default_rng(0)
    for top, left, height, width in rng.integers(20, 200, (100, 4)).tolist():
        crop = heights[:, top : top + height, left : left + width].astype("f4")
        np.testing.assert_array_equal(
            read_nodata_mask(*write_layers(crop), keep_empty=True), np.isnan(crop)
        )


@pytest.mark.parametrize(
    ("names", "valid_count"),
    [
        ("collar_zero_red collar_zero_green collar_zero_nir", 2430),
        ("collar_zero_nir", 2430),
        ("collar_65535", 2430),
        ("collar_minus_999", 2430),
        ("collar_white", 2430),
        ("soft_alpha", 2430),
        ("inner_zeros", 3071),
        ("heights", 3600),
    ],
)
def test_edge_case_rasters_have_the_expected_number_of_valid_cells(shared, names, valid_count):
    is_nodata = read_nodata_mask(*(shared / f"awkward/{name}.tif" for name in names.split()))
    assert np.count_nonzero(~is_nodata.any(axis=0)) == valid_count


@pytest.mark.parametrize(
    ("dtype", "high", "value", "has_cloud"),
    [
        ("u1", 230, 0, False),
        ("u1", 230, 255, False),
        ("u1", 90, 0, False),
        ("u2", 9000, 0, True),
        ("i2", 9000, -9999, True),
    ],
)
def test_nodata_detection_on_a_large_raster_is_independent_of_tile_size_and_thread_count(
    write_layers, dtype, high, value, has_cloud
):
    shape = 1300, 1700
    expected_mask = make_collar_mask(shape) | (make_cloud_mask(shape) & has_cloud)
    paths = write_layers(
        *fill_cells(make_smooth_field(high / 10, high, dtype, 3, shape), expected_mask, value)
    )
    source = open_stack([(path, "") for path in paths], Feedback())
    for threads, side in [(1, 2000), (3, 190)]:
        with Engine(threads, tile_side=side) as engine:
            cells = engine.read_array([pickle.loads(pickle.dumps(source))])
        np.testing.assert_array_equal(np.isnan(cells), [expected_mask] * 3)


@pytest.mark.parametrize(("dtype", "opaque"), [("u1", 255), ("u2", 65535)])
def test_alpha_band_with_partly_transparent_edges_is_used_as_a_nodata_mask(
    write_layers, dtype, opaque
):
    alpha = (
        (gaussian_filter(1.0 * ~make_collar_mask(), 1.5) * opaque * ~make_collar_mask())
        .round()
        .astype(dtype)
    )
    cells = np.vstack([make_smooth_field(20, 230, dtype, 3), alpha[None]])
    is_nodata = read_nodata_mask(*write_layers(cells, options=["PHOTOMETRIC=RGB", "ALPHA=YES"]))
    np.testing.assert_array_equal(is_nodata, [make_collar_mask()] * 3)


@pytest.mark.parametrize(("name", "driver"), [("cut.dat", "ENVI"), ("cut.nc", "netCDF")])
def test_a_truncated_file_is_rejected(write_layers, tmp_path, name, driver):
    path = translate_raster(tmp_path / name, write_layers(make_smooth_field(1, 9, "f4"))[0], driver)
    assert not read_nodata_mask(path).any()
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(InputError, match=f"{name} is truncated"):
        open_raster(path)
