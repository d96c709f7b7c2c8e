"""CLASS_INPUT: categorical predictors, which are one-hot encoded."""

import numpy as np
import pytest

from landgrain import core
from landgrain.core import InputError
from tests.support.inputs.area import AREA, IMAGE
from tests.support.inputs.class_input import FIELDS, PLOTS, SOIL, TRUTH

RENUMBERED = np.array([9999, 3, 0, 255, -7, 41])[SOIL]
LINEAR = {"window": 3, "max_terms": 1, "permutations": 0, "min_valid": 25, "bands": [1]}
METHODS = {
    "ensemble": lambda **options: core.upscale_plots(IMAGE, PLOTS, FIELDS, **options),
    "gaps": lambda **options: core.upscale_plots(IMAGE, PLOTS, FIELDS, fill_gaps=True, **options),
    "idw": lambda **options: core.upscale_plots(IMAGE, PLOTS, FIELDS, method="idw", **options),
    "woody": lambda **options: core.woody_cover(
        IMAGE, plots=PLOTS, fields=FIELDS, red=1, nir=2, method="forest", **options
    ),
    "textures": lambda **options: core.texture_models(IMAGE, PLOTS, FIELDS, **LINEAR, **options),
    "linear": lambda **options: core.texture_models(
        IMAGE, PLOTS, FIELDS, method="linear", **LINEAR, **options
    ),
    "classes": lambda **options: core.classify(IMAGE, PLOTS, 1 + (FIELDS["cover"] > 50), **options),
}


@pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
def test_class_codes_do_not_affect_the_map_and_an_unsampled_class_is_not_applicable(
    method, tmp_path
):
    """Renumbering classes changes nothing; a class without plots is outside the applicable area."""
    result, renumbered = method(class_input=SOIL), method(class_input=RENUMBERED)
    np.testing.assert_array_equal(result, renumbered)
    inside = result.details.applicability()[2]
    np.testing.assert_array_equal(inside, renumbered.details.applicability()[2])
    assert (inside[SOIL == 5] == 0).all()
    assert inside[SOIL < 5].mean() > 0.5
    core.save_model(result.details.model, tmp_path / "model.json")
    reapplied = core.apply_model(IMAGE, tmp_path / "model.json", class_input=SOIL)
    np.testing.assert_array_equal(reapplied, result)
    np.testing.assert_array_equal(reapplied.details.applicability()[2], inside)


def test_target_that_depends_on_a_categorical_predictor_is_predicted_accurately():
    result = METHODS["ensemble"](class_input=SOIL)
    assert np.sqrt(np.mean((result[0] - TRUTH)[SOIL < 5] ** 2)) < 0.15 * TRUTH.std()
    importance = result.details.importance
    assert (
        importance.names[importance.mse_increase.argmax()] == result.details.model.inputs.names[-1]
    )
    area_map = METHODS["ensemble"](class_input=SOIL, area=AREA)
    assert np.isfinite(area_map).sum() == AREA.sum()


def test_apply_model_flags_unseen_class_codes_and_rejects_missing_or_renumbered_classes():
    model = METHODS["ensemble"](class_input=SOIL).details.model
    soil_with_new_code = np.where(SOIL == 1, 77, SOIL)
    inside = core.apply_model(IMAGE, model, class_input=soil_with_new_code).details.applicability()[
        2
    ]
    assert (inside[SOIL == 1] == 0).all()
    matched = core.apply_model(2 * IMAGE, model, class_input=SOIL, match_to=IMAGE)
    np.testing.assert_allclose(matched, core.apply_model(IMAGE, model, class_input=SOIL), atol=0.5)
    with pytest.raises(InputError, match="CLASS_INPUT"):
        core.apply_model(IMAGE, model)
    with pytest.raises(InputError, match="same codes"):
        core.apply_model(IMAGE, model, class_input=RENUMBERED)


def test_nodata_classes_give_nodata_unless_gaps_are_filled():
    soil_with_nodata = np.where(AREA, SOIL, np.nan)
    assert np.isfinite(METHODS["ensemble"](class_input=soil_with_nodata)).sum() == AREA.sum()
    assert np.isfinite(METHODS["gaps"](class_input=soil_with_nodata)).all()


def test_plots_are_proposed_in_an_unsampled_class():
    result = core.representativeness(IMAGE, PLOTS, class_input=SOIL)
    assert (result[2][SOIL == 5] == 0).all()
    assert 5 in SOIL[tuple(np.floor(result.details.proposed.cells).astype(np.int64).T)]
