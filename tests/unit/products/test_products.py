"""Prepared scenes, compared with reflectance and masks decoded as the agencies document."""

import shutil
from functools import partial

import numpy as np
import pytest
from scipy import ndimage

from landgrain import core
from landgrain.core import InputError
from tests.support.inputs.products import BANDS, CLOUDS, REFLECTANCE, Product
from tools.downloads import generate_clouds, write_landsat, write_tar
from tools.files import (
    TRANSFORM,
    make_box_wkt,
    read_raster,
    translate_raster,
    write_raster,
    write_vector,
)
from tools.harness import LocalDask


def test_indices_follow_their_formulas(data):
    product = Product(data, "S2A")
    blue, _, red, nir, swir1, swir2 = product.reflectance
    expected = {
        "ndmi": (nir - swir1) / (nir + swir1),
        "evi": 2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1),
        "ndvi": (nir - red) / (nir + red),
        "nbr": (nir - swir2) / (nir + swir2),
    }
    result = core.prepare_scene(product.directory, indices=list(expected))
    assert result.names == (*BANDS, *expected)
    is_defined = (product.reflectance > 0).all(axis=0) & (abs(expected["evi"]) < 1)
    np.testing.assert_allclose(
        result[6:][:, is_defined], np.array([*expected.values()])[:, is_defined], atol=1e-5
    )


def test_sentinel_2_reflectance_is_equal_before_and_after_processing_baseline_4(data, tmp_path):
    later = Product(data, "S2A")
    earlier = shutil.copytree(later.directory, tmp_path / "earlier.SAFE")
    shutil.copy(Product(data, "S2B").directory / "MTD_MSIL2A.xml", earlier)
    for file in earlier.rglob("*_B??_60m.jp2"):
        source = core.open_raster(file)
        cells = (read_raster(file) - 1000).clip(1).astype("u2")
        write_raster(file, cells, source.grid.transform, source.grid.crs)
    np.testing.assert_allclose(core.prepare_scene(earlier), later.reflectance.clip(1e-4), atol=1e-7)


@pytest.mark.parametrize("satellite", [4, 5, 7, 8, 9])
def test_each_landsat_gets_the_common_band_names(tmp_path, satellite):
    result = core.prepare_scene(
        write_landsat(tmp_path, REFLECTANCE, CLOUDS[0], satellite=satellite)
    )
    np.testing.assert_allclose(result, np.where(CLOUDS[0], np.nan, REFLECTANCE), atol=2e-5)


@pytest.mark.filterwarnings("ignore:All-NaN")
@pytest.mark.parametrize("count", [2, 3, 5])
def test_scenes_are_composited_by_median_or_stacked_by_date(tmp_path, count, monkeypatch):
    monkeypatch.setattr("landgrain.core.workflows.prepare_scene.composite.MAX_BATCH_BYTES", 100_000)
    dates = [f"2024-0{5 - index}-01" for index in range(count)]
    expected_images, directories = np.full((count, 6, 40, 50 + 3 * (count - 1)), np.nan), []
    for index, date in enumerate(dates):
        image, transform = (
            REFLECTANCE * (1 + np.sin(3 * index) / 5),
            (TRANSFORM[0] + 90 * index, *TRANSFORM[1:]),
        )
        directories.append(write_landsat(tmp_path, image, CLOUDS[index], date, transform=transform))
        expected_images[index, ..., 3 * index : 3 * index + 50] = np.where(
            CLOUDS[index], np.nan, image
        )
    median = core.prepare_scene(directories)
    np.testing.assert_allclose(median, np.nanmedian(expected_images, axis=0), atol=2e-5)
    assert median.details.clear == pytest.approx(100 * np.mean(~np.isnan(median[0])))
    stack = core.prepare_scene(tmp_path, combine="stack", indices="ndvi")
    assert stack.names == tuple(
        f"{band}_{date}" for date in dates[::-1] for band in (*BANDS, "ndvi")
    )
    np.testing.assert_allclose(
        stack.reshape(count, 7, 40, -1)[::-1, :6], expected_images, atol=2e-5
    )
    if count > 2:
        series = core.time_series(stack)
        np.testing.assert_array_equal(series, core.time_series(stack[6::7]))


@pytest.mark.parametrize("metres", [30, 45, 100, 400])
def test_cloud_margin_buffers_clouds_but_not_nodata_cells(tmp_path, metres):
    cloud, image = generate_clouds((1, 40, 50), 0.02, 1, 3)[0], REFLECTANCE.copy()
    image[:, :, :3], cloud[:, :3] = np.nan, False
    result = core.prepare_scene(write_landsat(tmp_path, image, cloud), cloud_margin=metres)
    is_near_cloud = ndimage.distance_transform_edt(~cloud, 30) <= metres
    np.testing.assert_array_equal(np.isnan(result[0]), is_near_cloud | np.isnan(image[0]))


def test_area_mask_and_cell_size_apply_to_scenes(tmp_path):
    directory = write_landsat(tmp_path, REFLECTANCE, CLOUDS[0])
    unclipped, mask = core.prepare_scene(directory), ~CLOUDS[1]
    area = write_vector(tmp_path / "area.gpkg", [make_box_wkt(10, 20, 30, 44)])
    clipped = core.prepare_scene(directory, area=area, mask=mask)
    np.testing.assert_array_equal(clipped, np.where(mask, unclipped, np.nan)[:, 10:30, 20:44])
    assert clipped.details.clear == pytest.approx(
        100 * (~CLOUDS[0])[10:30, 20:44][mask[10:30, 20:44]].mean()
    )
    coarse = core.prepare_scene(directory, cell_size=60)
    np.testing.assert_allclose(
        coarse, unclipped.reshape(6, 20, 2, 25, 2).mean(axis=(2, 4)), atol=1e-6
    )
    assert coarse.details.clear == pytest.approx(100 * np.mean(~np.isnan(coarse[0])))


PLOTS = np.argwhere(~ndimage.binary_dilation(CLOUDS[0], np.ones((3, 3)))[2:-2, 2:-2])[::25] + 2
COVER = {"cover": 200 * REFLECTANCE[3][tuple(PLOTS.T)]}


def test_ndvi_of_landsat_band_files_is_computed_from_scaled_reflectance(tmp_path):
    bands = sorted(write_landsat(tmp_path, REFLECTANCE, CLOUDS[0]).glob("*SR_B*"))
    fitted = core.woody_cover(bands, plots=PLOTS, fields=COVER, red=3, nir=4, method="forest")
    red, nir = REFLECTANCE[2:4, PLOTS[:, 0], PLOTS[:, 1]]
    cells = fitted.details.validation.samples.cells
    np.testing.assert_allclose(cells[6], (nir - red) / (nir + red), atol=2e-4)
    np.testing.assert_allclose(cells[3], nir, atol=1.4e-5)
    core.save_model(fitted.details.model, tmp_path / "model.json")
    np.testing.assert_array_equal(core.apply_model(bands, tmp_path / "model.json"), fitted)


def test_scale_and_offset_are_applied_once(tmp_path):
    def compute_index_ranges(image, **scaling_options):
        """Return the range texture of NDVI and of EVI at each plot, as two arrays."""
        options = {"blue": 1, "red": 3, "nir": 4, "window": 3, "max_terms": 1, "permutations": 0}
        result = core.texture_models(
            image, PLOTS, COVER, method="linear", **options, **scaling_options
        )
        return [result.details.features[f"{index}_range"] for index in ("ndvi", "evi")]

    bands = sorted(write_landsat(tmp_path, REFLECTANCE, CLOUDS[0]).glob("*SR_B*"))
    stored, arguments = np.vstack(list(map(read_raster, bands))), {"scale": 2.75e-5, "offset": -0.2}
    reflectance = stored * 2.75e-5 - 0.2
    unscaled = write_raster(tmp_path / "plain.tif", stored.astype("u2"))
    scale = "a_scale=2.75e-5"
    declared = translate_raster(tmp_path / "both.tif", unscaled, "GTiff", f"{scale}&a_offset=-0.2")
    scale_only = translate_raster(tmp_path / "half.tif", unscaled, "GTiff", scale)
    expected = compute_index_ranges(reflectance)
    for image in (bands, unscaled, declared, scale_only, reflectance):
        np.testing.assert_allclose(compute_index_ranges(image, **arguments), expected, atol=1e-6)
    for image in (bands, declared):
        np.testing.assert_allclose(compute_index_ranges(image), expected, atol=1e-6)
    with pytest.raises(InputError, match="Set SCALE"):
        compute_index_ranges(unscaled, offset=-0.2)


def test_dask_workers_give_the_same_result_as_a_local_run(tmp_path):
    directories = [
        write_landsat(tmp_path, REFLECTANCE, CLOUDS[index], f"2024-0{index + 1}-01")
        for index in range(3)
    ]
    scenes = [write_tar(directory, tmp_path / f"{directory.name}.tar") for directory in directories]
    area = write_vector(
        tmp_path / "area.gpkg", [make_box_wkt(5, 5, 30, 20), make_box_wkt(20, 20, 30, 44)]
    )
    stack = tmp_path / "stack.tif"
    core.prepare_scene(scenes, combine="stack", indices="ndvi").save(stack)
    calls = (
        partial(core.prepare_scene, scenes, area=area, cloud_margin=40, cell_size=45),
        partial(core.time_series, stack, area=area, mask=~CLOUDS[4]),
    )
    with LocalDask() as dask:
        dask.add_workers(1)
        for call in calls:
            np.testing.assert_array_equal(call(scheduler=dask.address), call())
