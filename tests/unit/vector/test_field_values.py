"""Class labels, sentinel values, masked values and the columns of a plan."""

import numpy as np
import pandas
import pytest

from landgrain.core import InputError
from landgrain.core.raster.grid import Grid
from landgrain.core.vector.features import Features, build_cell_features, build_mask_features
from landgrain.core.vector.plan_columns import find_plan_weights

LEGACY_PLAN = {
    "order": [1, 2, 3, 4],
    "weight": [2.5, 10.0, 2.5, 2.5],
    "latitude": [50.1, 50.2, 50.3, 50.4],
    "longitude": [8.4, 8.3, 8.2, 8.1],
}


def make_features(**columns):
    """Return Features without geometries that have the attribute `columns`."""
    row_count = len(next(iter(columns.values())))
    return Features("plots", range(row_count), [None] * row_count).with_columns(columns)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["Wet  heath", "wet heath ", "wet heath", "Bog"], [*["wet heath"] * 3, "Bog"]),
        (["for\u00eat", "fore\u0302t", "foret"], ["for\u00eat", "for\u00eat", "foret"]),
        (["02", "2.0", "10", "NA", "-9999", "None"], ["2", "2", "10", "", "", ""]),
        ([0.0, 3.0, np.nan, -999.0, 9999.0], ["0", "3", "", "", ""]),
        (["none", "low", "n/a", "-9999"], ["none", "low", "", ""]),
        (["1.1", "1.10", "511", "999"], ["1.1", "1.10", "511", "999"]),
        (pandas.array([1, None, 2], "Int64"), ["1", "", "2"]),
        (np.ma.masked_array(["a", "b"], [False, True]), ["a", ""]),
    ],
)
def test_labels_are_normalized(values, expected):
    assert make_features(label=values).read_labels("label") == expected


@pytest.mark.parametrize("text", ["\ufffd\ufffd", "for\udceat"])
def test_an_undecodable_label_is_an_error(text):
    with pytest.raises(InputError, match=r"feature 1 .*encoding"):
        make_features(label=["bog", text]).read_labels("label")


def test_masked_values_are_blank():
    values = np.ma.masked_array([4, 0, 6], [False, True, False])
    np.testing.assert_array_equal(make_features(mass=values).read_numbers("mass"), [4, np.nan, 6])
    cells = build_cell_features(
        np.ma.masked_array([[1, 2], [0, 0]], [[0, 0], [1, 1]]), "plots"
    ).shapes
    assert [len(cell.select_cells(Grid(3, 3), 1)) for cell in cells] == [1, 0]
    (area,) = build_mask_features(np.ma.masked_array([[1, 1]], [[0, 1]]), "area", Grid(1, 2)).shapes
    assert area.array.tolist() == [[True, False]]


def test_repeated_999_is_missing_only_when_far_from_the_other_values():
    for values, blank_count in (([5, 400, 999, 999], 2), ([850, 990, 999, 999], 0)):
        assert np.isnan(make_features(mass=values).read_numbers("mass")).sum() == blank_count


def test_sampling_plan_weights_are_read_from_the_lg_weight_column():
    weights = [1.5, 7.0, np.nan]
    for columns in ({"lg_weight": weights, "weight": weights}, {"LG_WEIGHT": weights}):
        np.testing.assert_array_equal(find_plan_weights(make_features(**columns)), weights)
    with pytest.raises(InputError, match="WEIGHT_FIELD"):
        find_plan_weights(make_features(lg_weight=weights, weight=[30, 40, 50]))


def test_sampling_weights_of_an_old_plan_are_detected_only_if_all_its_columns_are_present():
    assert find_plan_weights(make_features(**LEGACY_PLAN)).tolist() == LEGACY_PLAN["weight"]
    with pytest.raises(InputError, match="WEIGHT_FIELD"):
        find_plan_weights(make_features(order=LEGACY_PLAN["order"], weight=LEGACY_PLAN["weight"]))


@pytest.mark.parametrize(
    "columns",
    [{"weight": [2.5, 3.1, 7.0, 4.2]}, {"order": ["Poales"] * 4}, {"order": [1, 2, 2, 1]}],
)
def test_survey_columns_named_like_those_of_a_sampling_plan_are_not_used_as_weights(columns):
    assert find_plan_weights(make_features(**LEGACY_PLAN | columns)) is None
