"""Saved models on rasters with different units, cell size, band order and radiometry."""

import numpy as np
import pytest

from landgrain.core import InputError, apply_model, open_raster, texture_models, upscale_plots
from tests.support.inputs.input_alignment import IMAGE, PLOTS, write_image  # noqa: F401
from tools.files import read_raster

FIELDS = {"y": (IMAGE[1] - IMAGE[0])[tuple(PLOTS.T)]}


@pytest.fixture
def training_map(write_image):
    """Return the map that `upscale_plots` fits to FIELDS on a GeoTIFF of IMAGE."""
    return upscale_plots(write_image("first", IMAGE), PLOTS, FIELDS)


@pytest.mark.parametrize("factor", [1e-4, 0.01, 255])
def test_input_in_other_units_raises_an_error_with_the_training_and_input_ranges(
    training_map, write_image, factor
):
    rescaled_image = write_image("other", IMAGE * factor, west=0)
    with pytest.raises(InputError, match=r"ranges from .* fitted on .* CHECK_BANDS"):
        apply_model(rescaled_image, training_map.details.model)
    assert np.isfinite(
        apply_model(rescaled_image, training_map.details.model, check_bands=False)
    ).all()


def test_model_can_be_applied_to_a_cropped_raster_or_one_at_another_location(
    training_map, write_image
):
    crop = apply_model(write_image("crop", IMAGE[:, :40, :40]), training_map.details.model)
    np.testing.assert_array_equal(crop[:, :25, :25], training_map[:, :25, :25])
    assert np.isfinite(
        apply_model(write_image("far", IMAGE[:, 30:50, :20], west=0), training_map.details.model)
    ).all()


def test_finer_cells_are_averaged_and_much_coarser_cells_are_rejected(write_image):
    result = texture_models(write_image("first", IMAGE), PLOTS, FIELDS, window=5, permutations=0)
    finer = apply_model(
        write_image("fine", IMAGE.repeat(2, 1).repeat(2, 2), 15), result.details.model
    )
    assert finer.grid.transform == result.grid.transform
    assert np.nanmean(abs(finer - result)) < 0.01 * np.nanstd(result)
    with pytest.raises(InputError, match="90 m wide, and the model's 30 m"):
        apply_model(write_image("coarse", IMAGE[:, 1::3, 1::3], 90), result.details.model)


def test_unnamed_files_in_another_order_give_the_same_map(write_image):
    red, nir = write_image("red", IMAGE[0]), write_image("nir", IMAGE[1])
    result = upscale_plots([red, nir], PLOTS, FIELDS)
    assert list(result.details.importance.names[:2]) == ["red", "nir"]
    later = [write_image("nir_2020", IMAGE[1]), write_image("red_2020", IMAGE[0])]
    for files in ([nir, red], later):
        np.testing.assert_array_equal(apply_model(files, result.details.model), result)


def test_a_radiometric_shift_needs_normalization_which_preserves_real_change(
    training_map, write_image
):
    changed = IMAGE.copy()
    changed[0, :25, :40] += 1200
    expected = apply_model(write_image("changed", changed), training_map.details.model)
    later = write_image("later", changed * [[[1.2]], [[0.9]]] + 150)
    with pytest.raises(InputError, match="MATCH_TO"):
        apply_model(later, training_map.details.model)
    matched = apply_model(later, training_map.details.model, match_to=write_image("first", IMAGE))
    assert abs(matched - expected).mean() < 0.02 * training_map.std()


def test_naip_imagery_of_another_year_requires_radiometric_normalization(data):
    earlier, later = (data / f"naip_chico/chico_{year}_8.tif" for year in (2018, 2020))
    red, *_, nir = read_raster(earlier)
    plots = np.random.default_rng(1).integers(0, 256, (150, 2))
    green = 100.0 * ((nir - red) / (nir + red) > 0.2)
    result = upscale_plots(open_raster(earlier), plots, {"cover": green[tuple(plots.T)]})
    with pytest.raises(InputError, match="MATCH_TO"):
        apply_model(later, result.details.model)
    assert (
        abs(apply_model(later, result.details.model, match_to=earlier).mean() - result.mean()) < 5
    )


@pytest.mark.parametrize("is_georeferenced", [True, False])
def test_small_area_reproduces_the_training_map_and_still_rejects_a_radiometric_shift(
    write_image, is_georeferenced
):
    make_input = write_image if is_georeferenced else lambda _, cells: cells
    result = upscale_plots(make_input("first", IMAGE), PLOTS, FIELDS)
    area = np.zeros((90, 90))
    area[:12, :12] = 1
    area_map = apply_model(make_input("again", IMAGE), result.details.model, area=area)
    np.testing.assert_array_equal(area_map, result[:, :12, :12])
    with pytest.raises(InputError, match="MATCH_TO"):
        apply_model(make_input("later", IMAGE * 1.15), result.details.model, area=area)
