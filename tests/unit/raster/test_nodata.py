"""True zeros are data, collars are nodata, and NODATA or the plots decide ambiguous values."""

import numpy as np
import pytest

from landgrain.core import ArraySource, InputError, find_patches, open_raster
from landgrain.core.api.inputs import load_inputs
from landgrain.core.feedback import Feedback
from landgrain.core.modeling.clustering.settings import KMeansSettings
from landgrain.core.workflows.upscale_plots.settings import UpscalingSettings
from landgrain.core.workflows.woody_cover.settings import WoodySettings
from tests.support.inputs.nodata_detection import SHAPE, make_smooth_field
from tools.files import write_raster

ROWS, COLS = np.indices(SHAPE, np.int64)
REGIONS = {
    "patches": make_smooth_field(-1, 1, "f4", seed=5)[0] > 0.1,
    "coast": 30 + 9 * np.sin(ROWS / 5) > COLS,
    "strip": COLS < 25,
    "slanted": 15 + 0.3 * ROWS > COLS,
    "cloud": np.hypot(ROWS - 40, COLS - 60) < 15,
}
AMBIGUOUS = r"image\.tif has cells of .*NODATA=.*DETECT_FILL=false"


def make_cells(low, high, dtype, band_count, region, value=0):
    """Return a smooth random image from `low` to `high`, with `value` in REGIONS[region]."""
    return np.where(REGIONS[region], value, make_smooth_field(low, high, dtype, band_count)).astype(
        dtype
    )


def read_nodata_mask(image, settings_class=KMeansSettings, **options):
    """Load `image` as a workflow would, and return its (bands, rows, columns) nodata mask."""
    source = load_inputs(settings_class(image=image, **options), Feedback()).image
    return np.isnan(source.read(source.grid.window))


@pytest.mark.parametrize("declared", [None, -9999])
@pytest.mark.parametrize("region", ["patches", "coast", "strip"])
@pytest.mark.parametrize(
    ("low", "high", "dtype", "band_count", "value"),
    [
        pytest.param(120, 380, "f4", 1, 0, id="biomass"),
        pytest.param(120, 380, "f4", 3, 0, id="biomass of three years"),
        pytest.param(12, 34, "f4", 5, 0, id="height percentiles"),
        pytest.param(0.3, 0.9, "f4", 1, 0, id="cover fraction"),
        pytest.param(30, 95, "i2", 3, 0, id="percent cover"),
        pytest.param(60, 700, "i2", 1, 0, id="sea below a cliff"),
        pytest.param(0, 360, "f4", 1, -1, id="aspect"),
        pytest.param(2001, 2024, "i2", 1, 0, id="year of loss"),
        pytest.param(293, 298, "f4", 1, 367, id="saturated fire"),
        pytest.param(990, 997, "f4", 1, 999, id="plateau on a sentinel"),
    ],
)
def test_legitimate_zeros_and_constant_regions_are_not_detected_as_nodata(
    tmp_path, declared, region, low, high, dtype, band_count, value
):
    cells = make_cells(low, high, dtype, band_count, region, value)
    assert not read_nodata_mask(write_raster(tmp_path / "image.tif", cells, nodata=declared)).any()


@pytest.mark.parametrize(
    ("low", "high", "dtype", "band_count", "region", "value"),
    [
        (800, 3400, "u2", 3, "cloud", 0),
        (0.1, 0.6, "f4", 2, "patches", 0),
        (120, 380, "f4", 1, "slanted", 0),
        (800, 3400, "u2", 1, "strip", 0),
        (0, 1, "f4", 1, "cloud", -3333),
    ],
)
def test_ambiguous_fill_value_raises_unless_nodata_detect_fill_or_mask_resolves_it(
    tmp_path, low, high, dtype, band_count, region, value
):
    cells = make_cells(low, high, dtype, band_count, region, value)
    path = write_raster(tmp_path / "image.tif", cells)
    for options in ({}, {"nodata": 12345}):
        with pytest.raises(InputError, match=AMBIGUOUS):
            read_nodata_mask(path, **options)
    for image in (path, open_raster(path)):
        np.testing.assert_array_equal(read_nodata_mask(image, nodata=value), cells == value)
    assert not read_nodata_mask(path, detect_fill=False).any()
    np.testing.assert_array_equal(read_nodata_mask(path, mask=~REGIONS[region]), cells == value)
    with pytest.raises(InputError, match=AMBIGUOUS):
        read_nodata_mask(path, mask=ROWS > 40)


@pytest.mark.parametrize(
    ("declarations", "is_nodata"),
    [
        ({"nodata": 65535}, False),
        ({"names": ["height_p50", "height_p75", "height_p95"]}, False),
        ({"names": ["B3", "B4", "B8"]}, True),
    ],
)
def test_declared_nodata_and_band_names_determine_whether_zeros_are_nodata(
    tmp_path, declarations, is_nodata
):
    cells = make_cells(800, 3400, "u2", 3, "cloud")
    mask = read_nodata_mask(write_raster(tmp_path / "image.tif", cells, **declarations))
    np.testing.assert_array_equal(mask, (cells == 0) & is_nodata)


@pytest.mark.parametrize("region", ["coast", "strip", "slanted"])
def test_collar_of_any_shape_in_multiband_imagery_is_nodata(tmp_path, region):
    cells = make_cells(200, 4000, "i2", 6, region)
    np.testing.assert_array_equal(
        read_nodata_mask(write_raster(tmp_path / "a.tif", cells)), cells == 0
    )


def test_constant_border_that_differs_from_the_declared_nodata_value_is_reported_as_ambiguous(
    tmp_path,
):
    cells = make_cells(8000, 20000, "u2", 4, "slanted")
    with pytest.raises(InputError, match=AMBIGUOUS):
        read_nodata_mask(write_raster(tmp_path / "image.tif", cells, nodata=65535))


def test_zero_border_is_nodata_unless_its_plots_measure_zero_which_is_ambiguous(tmp_path):
    """A border of zeros is masked, but raises an error if the plots on it have zero biomass."""
    cells = make_cells(800, 3400, "u2", 3, "coast")
    path = write_raster(tmp_path / "image.tif", cells)
    generator = np.random.default_rng(1)
    plots = generator.integers(0, 90, (60, 2), np.int64)
    biomass = generator.normal(200, 30, 60)
    mask = read_nodata_mask(path, UpscalingSettings, plots=plots, fields={"biomass": biomass})
    np.testing.assert_array_equal(mask, cells == 0)
    biomass[REGIONS["coast"][tuple(plots.T)]] = 0
    with pytest.raises(InputError, match=AMBIGUOUS):
        read_nodata_mask(path, UpscalingSettings, plots=plots, fields={"biomass": biomass})


def test_zero_patches_are_ambiguous_unless_their_plots_measure_zero_which_makes_them_data(tmp_path):
    """Interior patches of zeros raise an error, unless plots on them have zero biomass."""
    cells = make_cells(800, 3400, "u2", 3, "patches")
    path = write_raster(tmp_path / "image.tif", cells)
    generator = np.random.default_rng(1)
    plots = generator.integers(0, 90, (60, 2), np.int64)
    biomass = generator.normal(200, 30, 60)
    with pytest.raises(InputError, match=AMBIGUOUS):
        read_nodata_mask(path, UpscalingSettings, plots=plots, fields={"biomass": biomass})
    biomass[REGIONS["patches"][tuple(plots.T)]] = 0
    mask = read_nodata_mask(path, UpscalingSettings, plots=plots, fields={"biomass": biomass})
    assert not mask.any()


@pytest.mark.parametrize("nodata", ["-0.1, 7", [-0.1, 7], np.array([7, -0.1])])
@pytest.mark.parametrize("kind", ["file", "array", "source", "data_array"])
def test_nodata_applies_to_every_kind_of_input(tmp_path, kind, nodata):
    cells = make_cells(1, 9, "f4", 2, "cloud", -0.1)
    cells[1, :5] = 7
    expected = (cells < 0) | (cells == 7)
    image = ArraySource(cells) if kind == "source" else cells
    if kind == "file":
        image = write_raster(tmp_path / "image.tif", cells)
    elif kind == "data_array":
        image = pytest.importorskip("xarray").DataArray(cells, dims=("band", "y", "x"))
        image.attrs["scale_factor"] = 0.01
    np.testing.assert_array_equal(read_nodata_mask(image, nodata=nodata), expected)
    assert not np.isnan(cells).any()


def test_common_nodata_code_in_a_numpy_array_is_masked():
    cells = make_cells(1, 9, "f4", 1, "cloud", -9999)
    np.testing.assert_array_equal(read_nodata_mask(cells), cells < 0)
    assert not read_nodata_mask(cells, detect_fill=False).any()
    assert not read_nodata_mask(make_cells(-12000, 0, "f4", 1, "cloud", -9999)).any()


def test_nodata_parameter_of_zero_does_not_mask_zero_heights_in_the_reference(tmp_path):
    heights = write_raster(tmp_path / "heights.tif", make_cells(5, 30, "f4", 1, "patches"))
    image = write_raster(tmp_path / "image.tif", make_cells(800, 3400, "u2", 3, "cloud"))
    settings = WoodySettings(image=image, reference=heights, threshold=2, nodata=0)
    (reference,) = load_inputs(settings, Feedback()).reference
    assert not np.isnan(reference.read(reference.grid.window)).any()


@pytest.mark.parametrize("nodata", ["none", "0-9999", [[0]]])
def test_nodata_must_be_numbers(nodata):
    with pytest.raises(InputError, match=r"NODATA is .*Give numbers"):
        find_patches(np.ones(SHAPE), threshold=0, nodata=nodata)
