"""The sample size for TARGET_ERROR, against textbook formulas and the interval of a survey."""

import numpy as np
import pytest

from landgrain.core import InputError, classify, estimate_totals, plan_plots, upscale_plots
from tests.support.inputs.plan import IMAGE, STRATA

NOISE = np.random.default_rng(1).normal(size=IMAGE.shape[1:])
BIOMASS = 10 + 10 * IMAGE[1] + 3 * NOISE


def fit_survey(plan, **truth):
    """Return the model of the rasters `truth`, observed at the plots of `plan`."""
    cells = plan.cells.astype(np.int64)
    values = {name: raster[tuple(cells.T)] for name, raster in truth.items()}
    return upscale_plots(IMAGE, cells, values, weights=plan["weight"]).details.model


def count_plots(**options):
    """Return the number of plots that `plan_plots` draws on IMAGE with `options`."""
    return len(plan_plots(IMAGE, **options).cells)


@pytest.fixture(scope="module")
def pilot():
    """A pilot that is large enough for its own sampling error to be small."""
    return fit_survey(plan_plots(IMAGE, 250, seed=9), biomass=BIOMASS, height=BIOMASS + 20)


@pytest.mark.parametrize(("confidence", "z_score"), [(80, 1.282), (95, 1.960)])
def test_count_for_overall_accuracy_matches_cochran(confidence, z_score):
    proportions, accuracies = np.array([0.05, 0.35, 0.6]), np.array([0.6, 0.8, 0.9])
    variance = proportions @ (accuracies * (1 - accuracies))
    expected = variance * (z_score / (0.04 * proportions @ accuracies)) ** 2
    options = {"allocation": "proportional", "confidence": confidence}
    count = count_plots(strata=STRATA, users_accuracy="60,80,90", target_error=4, **options)
    assert count == pytest.approx(expected, rel=0.1)


def test_count_for_a_class_area_matches_the_stratified_variance():
    proportions = np.array([0.05, 0.35, 0.6])
    class_fractions = np.array([0.2 * 0.35 / 0.95, 0.8, 0.2 * 0.35 / 0.4])
    variance = 3 * proportions**2 @ (class_fractions * (1 - class_fractions))
    expected = variance * (1.645 / (0.15 * proportions @ class_fractions)) ** 2
    options = {"allocation": "equal", "target_name": "2"}
    count = count_plots(strata=STRATA, users_accuracy=80, target_error=15, **options)
    assert count == pytest.approx(expected, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, {"strata": STRATA, "allocation": "equal"}, {"plots": np.argwhere(NOISE > 1.7)}],
    ids=["unstratified", "equal allocation", "existing plots"],
)
def test_estimate_totals_meets_the_target_within_a_fifth(pilot, options):
    plan = plan_plots(IMAGE, model=pilot, target_error=4.5, **options)
    totals = estimate_totals(IMAGE, fit_survey(plan, biomass=BIOMASS))
    error = 50 * (totals["upper"] - totals["lower"]) / totals["mean"]
    assert error == pytest.approx([4.5], rel=0.2)


def test_target_error_draws_the_plan_of_its_count_for_the_least_precise_field(pilot):
    plan = plan_plots(IMAGE, model=pilot, target_error=5, seed=3)
    np.testing.assert_array_equal(plan.cells, plan_plots(IMAGE, len(plan.cells), seed=3).cells)
    assert count_plots(model=pilot, target_error=5, target_name="Biomass") == len(plan.cells)
    assert count_plots(model=pilot, target_error=5, target_name="height") < len(plan.cells) / 3
    with pytest.raises(InputError, match="fields of MODEL: biomass"):
        count_plots(model=pilot, target_error=5, target_name="cover")


def test_a_classifier_gives_the_count_of_its_users_accuracies():
    truth = np.where(NOISE > 1, STRATA % 3 + 1, STRATA)
    cells = np.argwhere(np.random.default_rng(2).random(STRATA.shape) < 0.2)
    model = classify(IMAGE, cells, truth[tuple(cells.T)]).details.model
    records = model.out_of_fold
    accuracy = (records.observed.argmax(axis=1) == records.predictions.argmax(axis=1)).mean()
    options = {"strata": STRATA, "target_error": 5, "allocation": "proportional"}
    expected = count_plots(users_accuracy=100 * accuracy, **options)
    assert count_plots(model=model, **options) == pytest.approx(expected, rel=0.15)
    with pytest.raises(InputError, match="Give its map as STRATA"):
        count_plots(model=model, target_error=5)
    with pytest.raises(InputError, match="classes that MODEL lacks: 4"):
        count_plots(model=model, target_error=5, strata=STRATA + 1)
