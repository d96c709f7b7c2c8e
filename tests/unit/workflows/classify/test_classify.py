import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from landgrain.core import InputError, apply_model, classify
from landgrain.core.palettes import choose_class_colours, choose_land_cover_colours
from tests.support.inputs.classify import CELLS, IMAGE, TRUTH


def test_numeric_labels_become_the_class_codes_and_nodata_is_preserved():
    image, codes = IMAGE.copy(), np.array([0, 311, 42])
    image[0, :3] = np.nan
    result = classify(image, CELLS, codes[TRUTH[tuple(CELLS.T)]] * 1.0)
    assert result.details.classes == {0: "0", 42: "42", 311: "311"}
    assert np.isnan(result[0, :3]).all()
    assert np.mean(result[0, 3:] == codes[TRUTH[3:]]) > 0.85
    np.testing.assert_array_equal(apply_model(image, result.details.model, threads=1), result)


@pytest.mark.parametrize("labels", [np.ones(200), np.full(200, "")])
def test_a_single_class_raises_input_error(labels):
    with pytest.raises(InputError, match="2 to 254 classes"):
        classify(IMAGE, CELLS, labels)


def test_water_is_blue_and_forest_green_and_all_colours_are_distinct():
    names = ["developed", "forest", "Forest edge", "not forest", "sediment", "Water"]
    colours = dict(
        zip(
            names,
            map(bytes.fromhex, (colour[1:] for colour in choose_land_cover_colours(names))),
            strict=True,
        )
    )
    assert np.argmax(list(colours["Water"])) == 2
    assert np.argmax(list(colours["forest"])) == 1
    assert len(set(colours.values())) == len(names)
    assert choose_land_cover_colours(["1", "2", "3"]) == choose_class_colours(3)
    assert len(set(choose_land_cover_colours([f"water {index}" for index in range(12)]))) == 12


def test_two_classes_have_the_auc_of_their_cross_validated_probabilities():
    is_present = TRUTH[tuple(CELLS.T)] == 1
    is_present[::7] ^= True
    details = classify(IMAGE, CELLS, np.where(is_present, "present", "absent")).details
    points = details.points
    probabilities = points["probability_present"]
    np.testing.assert_allclose(probabilities + points["probability_absent"], 1, rtol=1e-6)
    np.testing.assert_array_equal(probabilities > 0.5, points["estimate"] == "present")
    assert details.auc == pytest.approx(roc_auc_score(is_present, probabilities))
    assert 0.65 < details.auc < 0.95
