"""Detection of simulated change, and the absence of false alarms on unchanged images."""

import numpy as np
import pytest
from scipy import ndimage

from landgrain.core import InputError, classify, kmeans, map_change, upscale_plots
from landgrain.core.raster import tiling
from landgrain.core.raster.engine import Engine
from tests.support.inputs.change import (
    CHANGE_SIGN,
    CHANGED_IMAGE,
    COVER,
    IMAGE,
    LAND,
    PLOTS,
    apply_radiometric_shift,
)


@pytest.fixture(scope="module")
def model():
    """Return a model of woody cover, fitted on IMAGE at PLOTS."""
    return upscale_plots(IMAGE, PLOTS, {"woody": COVER[tuple(PLOTS.T)]}).details.model


@pytest.mark.parametrize("seed", range(3))
def test_radiometric_shift_between_dates_is_not_detected_as_change(model, seed):
    result = map_change(IMAGE, apply_radiometric_shift(IMAGE, seed), model)
    (row,) = result.details.whole_area_rows
    assert np.mean(np.asarray(result[1]) != 0) < 0.01
    assert row["lower"] <= 0 <= row["upper"]
    assert row["gain_lower"] == row["loss_lower"] == 0


def test_no_change_is_detected_for_identical_images_or_nodata_in_one_date(model):
    image_with_gaps = np.where(CHANGE_SIGN < 0, np.nan, IMAGE)
    np.testing.assert_allclose(
        map_change(IMAGE, image_with_gaps, model), 0 * image_with_gaps[:2], atol=1e-3
    )


@pytest.mark.parametrize("backwards", [False, True])
def test_clearing_and_thickening_are_detected_with_the_model_fitted_on_either_date(
    model, backwards
):
    dates, expected = (
        (IMAGE, apply_radiometric_shift(CHANGED_IMAGE)),
        -CHANGE_SIGN if backwards else CHANGE_SIGN,
    )
    result = map_change(*dates[:: -1 if backwards else 1], model)
    change_class, (row,) = np.asarray(result[1]), result.details.whole_area_rows
    assert np.mean((change_class == expected)[expected != 0]) >= 0.9
    assert np.mean(change_class[expected == 0] != 0) < 0.01
    for kind, sign in (("gain", 1), ("loss", -1)):
        assert row[f"{kind}_ha"] == pytest.approx(np.sum(change_class == sign) / 1e4)
        assert row[f"{kind}_lower"] <= np.sum(expected == sign) / 1e4 <= row[f"{kind}_upper"]
    assert row["lower"] <= 30 * expected.mean() <= row["upper"]


def test_change_outside_the_area_of_applicability_is_unknown(model):
    flooded = IMAGE.copy()
    flooded[:, 50:60, 50:70] = np.array([0.06, 0.05, 0.03, 0.02, 0.01, 0.01])[:, None, None]
    assert (
        np.asarray(map_change(IMAGE, apply_radiometric_shift(flooded), model)[1, 50:60, 50:70]) == 2
    ).all()


def test_min_area_removes_small_patches_for_any_tiling(model, monkeypatch):
    later = apply_radiometric_shift(CHANGED_IMAGE)
    unsieved = np.asarray(map_change(IMAGE, later, model))
    labels, _ = ndimage.label(unsieved[1] != 0, np.ones((3, 3)))
    expected = unsieved[1] * (np.bincount(labels.ravel())[labels] >= 20)
    assert 0 < np.count_nonzero(expected) < np.count_nonzero(unsieved[1])
    monkeypatch.setattr(Engine, "choose_tile_side", lambda *_: 48)
    monkeypatch.setattr(tiling, "_shrink_side_to_limits", lambda *_: 32)
    result = np.asarray(map_change(IMAGE, later, model, min_area=0.002, threads=1))
    np.testing.assert_array_equal(result, [unsieved[0], expected])


def test_with_two_classes_the_area_gained_by_one_equals_the_area_lost_by_the_other():
    plots = np.random.default_rng(1).integers(0, 120, (200, 2))
    labels = np.where(COVER[tuple(plots.T)] > 40, "wood", "grass")
    result = map_change(
        IMAGE, apply_radiometric_shift(CHANGED_IMAGE), classify(IMAGE, plots, labels).details.model
    )
    grass, wood = result.details.whole_area_rows
    assert (grass["gain_ha"], grass["net"]) == (wood["loss_ha"], -wood["net"])
    assert wood["loss_ha"] == pytest.approx(
        np.sum((CHANGE_SIGN < 0) & (COVER > 40)) / 1e4, rel=0.35
    )


def test_an_unsupervised_model_or_other_bands_raise_input_error(model):
    with pytest.raises(InputError, match="not fitted on plots"):
        map_change(IMAGE, IMAGE, kmeans(IMAGE).details.model)
    with pytest.raises(InputError, match="same bands"):
        map_change(IMAGE, IMAGE[:3], model)


def test_change_is_detected_when_area_contains_only_changed_cells(model):
    area = np.zeros((120, 120))
    area[10:40, 10:40] = CHANGE_SIGN[10:40, 10:40] < 0
    assert (
        np.nanmean(
            map_change(IMAGE, apply_radiometric_shift(CHANGED_IMAGE), model, area=area)[1] != 0,
            where=area[compute_bounding_slices(area)] > 0,
        )
        > 0.9
    )


def compute_bounding_slices(area):
    """Return the (row, column) slices of the bounding box of the nonzero cells of `area`."""
    return tuple(slice(indices.min(), indices.max() + 1) for indices in np.nonzero(area))


def test_change_is_detected_with_one_categorical_predictor_shared_by_both_dates():
    soil = (LAND.elevation > 400) * 1
    cover_map = upscale_plots(IMAGE, PLOTS, {"woody": COVER[tuple(PLOTS.T)]}, class_input=soil)
    change_classes = map_change(
        IMAGE, apply_radiometric_shift(CHANGED_IMAGE), cover_map.details.model, class_input=soil
    )[1]
    assert np.mean(change_classes[CHANGE_SIGN != 0] != 0) > 0.9
    assert np.mean(change_classes[~ndimage.binary_dilation(CHANGE_SIGN != 0)] != 0) < 0.01
