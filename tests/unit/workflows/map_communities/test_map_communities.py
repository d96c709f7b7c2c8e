"""The maps, scores and model of `map_communities`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from landgrain import core
from landgrain.core.workflows.map_communities.composition import Ordination
from tests.support.inputs.communities import (
    COVER,
    COVER_BY_SPECIES,
    IMAGE,
    PLOT_TYPES,
    PLOTS,
    SPECIES,
    TRUE_TYPES,
)


@pytest.fixture(scope="module")
def axes():
    """The map of ordination axes that `map_communities` fits to COVER_BY_SPECIES."""
    return core.map_communities(IMAGE, PLOTS, COVER_BY_SPECIES, units="percent")


def test_maps_recover_the_known_types_and_their_indicator_species(axes):
    details = axes.details
    assert axes.names == ("axis_1", "axis_2", "axis_3")
    indicators = details.indicators.to_pandas().groupby("type").first()
    assert (indicators["indicator_value"] == 1).all()
    true_type_by_code = np.array([-1, *map(SPECIES.index, indicators["species"])])
    assert sorted(true_type_by_code) == [-1, 0, 1, 2]
    codes = np.asarray(details.map_types(), np.int64)[0]
    assert np.mean(true_type_by_code[codes] == TRUE_TYPES) > 0.8
    np.testing.assert_array_equal(true_type_by_code[details.plot_summary["type"]], PLOT_TYPES)
    assert details.types[1].startswith(f"1: {indicators['species'][1]}")
    species_map = details.map_species()
    assert species_map.names == SPECIES
    assert np.corrcoef(np.ravel(species_map[0]), np.ravel(TRUE_TYPES == 0))[0, 1] > 0.8
    diversity = details.map_diversity()
    assert diversity.names == ("richness", "shannon", "simpson")
    assert (diversity[0] == 2).all()
    assert details.interval().names[:2] == ("richness_lower", "richness_upper")


def test_a_type_within_one_fold_counts_as_errors_and_is_reported():
    """A vegetation type whose plots are all in one fold is misclassified, and the text says so."""
    sites = np.where(PLOT_TYPES == 0, "marsh", np.arange(45) % 4)
    details = core.map_communities(IMAGE, PLOTS, COVER_BY_SPECIES, plot_groups=sites).details
    assert details.type_accuracy <= np.mean(PLOT_TYPES != 0)
    (code,) = set(details.plot_types[PLOT_TYPES == 0])
    sentence = details.describe_accuracy()[0][1]
    assert f"against {np.bincount(PLOT_TYPES).max() / 45:.0%} for the commonest" in sentence
    assert f"All plots of type {code} lie in one fold" in sentence


def test_species_auc_is_that_of_the_cross_validated_predictions(axes):
    points = axes.details.points.to_pandas().query("field == 'heather'")
    scores = axes.details.scores.to_pandas().set_index("field")
    expected = roc_auc_score(points["observed"] > 0, points["estimate"])
    assert scores.loc["heather", "auc"] == pytest.approx(expected)
    assert scores.loc["heather", "presences"] == np.sum(PLOT_TYPES == 1)
    assert np.isnan(scores.loc["moss", "auc"])


def test_each_fold_is_scored_on_axes_that_were_fitted_without_it(axes):
    samples = axes.details.fit.validation.samples
    is_test = samples.folds == 0
    expected = Ordination.fit(COVER[~is_test]).transform(COVER[is_test])
    actual = samples.values[is_test, :3]
    # Compare inner products, because each fold's axes are rotated to align with the final axes.
    np.testing.assert_allclose(actual @ actual.T, expected @ expected.T, atol=1e-12)
    final = axes.details.samples.values[is_test, :3]
    assert 1e-3 < abs(actual - final).max() < 0.3


def test_saved_model_gives_the_same_maps_for_any_threads_and_window(axes, tmp_path):
    core.save_model(axes.details.model, tmp_path / "model.json")
    applied = core.apply_model(IMAGE, tmp_path / "model.json", threads=1)
    np.testing.assert_array_equal(applied, axes)
    for name in ("map_types", "map_diversity", "map_species", "interval", "applicability"):
        np.testing.assert_array_equal(
            getattr(applied.details, name)(1), getattr(axes.details, name)(), name
        )
    features = applied.details.feature_source
    cells = features.read(features.grid.window).reshape(len(features.names), -1)
    predictor = pickle.loads(pickle.dumps(applied.details.get_predictor("SPECIES_MAP")))
    np.testing.assert_array_equal(
        predictor(cells[:, 7:90]), np.reshape(axes.details.map_species(), (4, -1))[:, 7:90]
    )


def test_totals_are_of_diversity_and_species(axes):
    totals = core.estimate_totals(IMAGE, axes.details.model).to_pandas().set_index("field")
    assert list(totals.index) == ["richness", "shannon", "simpson", *SPECIES]
    # Sedge covers 60 percent of a third of the area.
    assert totals.loc["sedge", "lower"] < 20 < totals.loc["sedge", "upper"]


def test_presence_of_groups_with_test_plots_and_excluded_plots():
    image = IMAGE.copy()
    image[:, PLOTS[0, 0], PLOTS[0, 1]] = np.nan
    plots = {"x": PLOTS[:, 1] + 0.5, "y": PLOTS[:, 0] + 0.5, "id": np.arange(45)}
    plots = pd.DataFrame(plots)
    table = {"id": np.arange(45)[::-1]} | {
        name: values[::-1] > 0 for name, values in COVER_BY_SPECIES.items()
    }
    groups = {"sedge": "herb", "moss": "moss", "heather": "woody", "birch": "woody"}
    details = core.map_communities(
        core.ArraySource(image, core.Grid(40, 50, (0, 1, 0, 0, 0, 1))),
        plots[:35],
        table,
        test_plots=plots[35:],
        groups=groups,
        type_count=2,
    ).details
    assert details.plot_summary["plot"].tolist() == list(map(str, range(1, 35)))
    probabilities = details.map_species()
    assert probabilities.names == ("herb", "moss", "woody")
    assert 0 <= np.nanmin(probabilities) < np.nanmax(probabilities) <= 1
    assert np.isnan(details.map_types()).sum() == 1
    scores = details.scores.to_pandas().query("folds == 'test plots' and field == 'woody'")
    assert scores["presences"].item() == np.sum(PLOT_TYPES[35:] > 0)
    assert scores["auc"].item() > 0.9


@pytest.mark.parametrize(
    ("species", "options", "message"),
    [
        ({"sedge": COVER[:, 0], "absent": np.zeros(45)}, {}, "Fewer than two species"),
        ({"sedge": COVER[:, 3], "moss": COVER[:, 3]}, {}, "do not differ in composition"),
        ({"sedge": PLOT_TYPES > 0, "moss": PLOT_TYPES == 0}, {"type_count": 3}, "only 2 types"),
        (COVER_BY_SPECIES, {"units": "fraction"}, "abundances exceed 1: 0: "),
    ],
)
def test_unusable_composition_raises_input_error(species, options, message):
    with pytest.raises(core.InputError, match=message):
        core.map_communities(IMAGE, PLOTS, species, **options)


@pytest.mark.slow
def test_noise_scores_as_chance():
    """Random species counts get an R2, AUC and type accuracy no better than chance."""
    r2, auc, accuracy_gain = [], [], []
    for seed in range(3):
        random = np.random.default_rng(seed)
        plots = np.column_stack(np.divmod(random.choice(2000, 80, replace=False), 50))
        counts = random.poisson(random.gamma(0.5, 4, (8, 80)))
        details = core.map_communities(
            IMAGE, plots, dict(zip("abcdefgh", counts, strict=True)), type_count=3
        ).details
        r2 += details.scores["r2"][:6].tolist()
        auc.append(details.headlines["AUC"])
        # Subtract the accuracy of always predicting the commonest type, about one third.
        accuracy_gain.append(details.type_accuracy - np.bincount(details.plot_types).max() / 80)
    assert -0.2 < np.mean(r2) < 0.02
    assert abs(np.mean(auc) - 0.5) < 0.08
    assert np.mean(accuracy_gain) < 0.05
