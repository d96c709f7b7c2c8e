"""The argument types and results of the public Python functions."""

import doctest
import inspect
import pickle

import geopandas
import numpy as np
import pytest
import rasterio
import rioxarray
from scipy import ndimage
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict

from landgrain import core
from tools.files import (
    TRANSFORM,
    UTM,
    make_point_wkts,
    read_band_names,
    read_raster,
    write_raster,
    write_vector,
)

FUNCTIONS = [name for name in core.__all__ if hasattr(getattr(core, name), "settings")]
RANDOM = np.random.default_rng(0)
IMAGE = np.float32(120 + 150 * ndimage.gaussian_filter(RANDOM.normal(size=(2, 40, 50)), (0, 2, 2)))
PLOTS = np.column_stack(np.divmod(RANDOM.choice(2000, 30, replace=False), 50))
VALUES = IMAGE[0][tuple(PLOTS.T)].astype(float) / 3


def read_data_array(path):
    """Load a raster file into an xarray DataArray, and close the file."""
    # QGIS frees every open dataset as it exits, and rasterio would then free it again.
    with rioxarray.open_rasterio(path) as array:
        return array.load()


@pytest.fixture
def path(tmp_path):
    """Write IMAGE as a GeoTIFF with the bands red and nir, and return its path."""
    return write_raster(tmp_path / "image.tif", IMAGE, names=["red", "nir"])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_is_exported_and_documented_with_a_passing_doctest(name):
    function = getattr(core, name)
    assert name in dir(core)
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind != parameter.VAR_KEYWORD
        assert f"\n{parameter.name} : " in function.__doc__
    names = {public_name: getattr(core, public_name) for public_name in core.__all__} | {"np": np}
    example = doctest.DocTestParser().get_doctest(function.__doc__, names, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed
    with pytest.raises(TypeError, match=name):
        function(IMAGE, PLOTS, no_such_setting=1)


def test_inputs_as_paths_lists_data_arrays_or_data_frames_give_the_same_map(path, tmp_path):
    layer = write_vector(tmp_path / "plots.gpkg", make_point_wkts(*PLOTS.T), y=VALUES)
    frame = geopandas.GeoDataFrame(
        {"y": VALUES}, geometry=geopandas.GeoSeries.from_wkt(make_point_wkts(*PLOTS.T), crs=UTM)
    )
    bands = [write_raster(tmp_path / f"{index}.tif", band) for index, band in enumerate(IMAGE)]
    array, expected = read_data_array(path), core.upscale_plots(IMAGE, PLOTS, {"y": VALUES})
    for image, plots in (
        (path, layer),
        (str(path), frame.to_crs(4326)),
        (bands, frame),
        (array, frame),
        (array.transpose("x", "y", "band"), str(layer)),
    ):
        result = core.upscale_plots(image, plots, ["y"])
        np.testing.assert_array_equal(result, expected)
        assert result.grid.transform == TRANSFORM


def test_data_array_keeps_its_names_nodata_and_georeference(path):
    array = read_data_array(path)
    array[:, 10, 12] = -1
    result = core.glcm_textures(array.rio.write_nodata(-1)[1, 5:, 10:], window=3, measures="mean")
    assert result.names == ("nir_mean",)
    assert result.grid.transform[::3] == (TRANSFORM[0] + 300, TRANSFORM[3] - 150)
    assert np.isnan(result[0, 5, 2])


def test_result_keeps_names_and_grid_when_sliced_pickled_and_reused(path):
    result = core.glcm_textures(path, window=3, measures=["mean", "contrast"])
    subset = pickle.loads(pickle.dumps(result))[[1, 3], 4:20, 10::2] * 2
    assert subset.names == ("red_contrast", "nir_contrast")
    assert subset.grid.transform == (TRANSFORM[0] + 300 - 15, 60, 0, TRANSFORM[3] - 120, 0, -30)
    assert result[2].names == ("nir_mean",)
    clustered = core.kmeans(subset, clusters=2)
    assert clustered.grid == subset.grid
    assert "nir_contrast" in clustered.details.centres.to_pandas().columns
    assert result.mean(axis=0).shape == (40, 50)
    assert not getattr(result.transpose(0, 2, 1), "names", ())


def test_result_is_saved_and_converted_to_xarray(path, tmp_path):
    result = core.glcm_textures(path, window=3, measures=["mean"])[:, 2:]
    result.save(tmp_path / "out.tif")
    np.testing.assert_array_equal(read_raster(tmp_path / "out.tif"), result)
    assert read_band_names(tmp_path / "out.tif") == ["red_mean", "nir_mean"]
    array, saved = result.to_xarray(), read_data_array(tmp_path / "out.tif")
    assert array.rio.crs == saved.rio.crs == UTM
    with rasterio.open(tmp_path / "out.tif") as dataset:
        assert array.rio.transform() == dataset.transform
    np.testing.assert_array_equal(array.sel(band="nir_mean", x=saved.x, y=saved.y), saved[1])


def test_sklearn_regressor_gets_cross_validation_and_prediction_intervals_but_cannot_be_saved(
    tmp_path,
):
    result = core.upscale_plots(IMAGE, PLOTS, {"y": VALUES}, method=Ridge(), context=0)
    x, folds = IMAGE[:, PLOTS[:, 0], PLOTS[:, 1]].T, core.spatial_folds(IMAGE, PLOTS)
    expected = Ridge().fit(x, VALUES).predict(IMAGE.reshape(2, -1).T)
    np.testing.assert_allclose(result.ravel(), expected, rtol=1e-5)
    out_of_fold = result.details.points.to_pandas()
    np.testing.assert_allclose(
        out_of_fold["estimate"], cross_val_predict(Ridge(), x, VALUES, cv=folds), 1e-5
    )
    assert result.details.interval().names == ("y_lower", "y_upper")
    assert result.details.applicability()[2].mean() > 0.5
    with pytest.raises(core.InputError, match="cannot be saved"):
        core.save_model(result.details.model, tmp_path / "model.json")
    assert not list(tmp_path.iterdir())
