"""Coverage and width of the confidence intervals of means, for imperfect samples."""

import numpy as np
import pytest

from landgrain.core import estimate_totals, upscale_plots
from landgrain.core.modeling.dataset.target import Target
from landgrain.core.modeling.training.out_of_fold import OutOfFoldRecords
from tests.support.inputs.area_estimation import (
    SIDE,
    draw_cells,
    estimate_area,
    fit_line,
    get_values,
    make_field,
    make_image,
)

DRAW_COUNT = 200
RNG = np.random.default_rng(0)
BAND, RESIDUAL = make_field(RNG, 3), make_field(RNG, 0.7)
BIOMASS = 150 + 30 * BAND + 30 * RESIDUAL


def generate_rngs(count=DRAW_COUNT):
    """Yield `count` random generators with fixed, distinct seeds."""
    return (np.random.default_rng([1, seed]) for seed in range(count))


def score_intervals(mean, lower, upper, truth):
    """Return the coverage, and the mean width relative to the narrowest fixed 90% interval."""
    mean, lower, upper = map(np.array, (mean, lower, upper))
    coverage = np.mean((lower <= truth) & (truth <= upper))
    width_ratio = np.mean(upper - lower) / np.mean(2 * np.quantile(abs(mean - truth), 0.9, axis=0))
    return coverage, width_ratio


def score_means(results, truth):
    """Return (coverage, width ratio) of the whole-area intervals in a list of `Means`."""
    return score_intervals(
        *np.array([means[:3] for means in results])[:, :, -1].swapaxes(0, 1), truth
    )


def estimate_from_cells(truth, cells, **options):
    """Sample the raster `truth` at `cells`, regress it on `BAND`, and return the `Means`."""
    mapped, records = fit_line(BAND, cells, get_values(truth, cells))
    return estimate_area(mapped.mean(), records, **options)


def get_assisted_fraction(results):
    """Return the fraction of `results` that use the model-assisted, not model-based, estimator."""
    return np.mean([means.assisted[-1].all() for means in results])


@pytest.mark.parametrize("level", [0.8, 0.9])
def test_random_plots_use_the_model_assisted_estimator_with_nominal_coverage(level):
    results = [
        estimate_from_cells(BIOMASS, draw_cells(rng, 40), level=level) for rng in generate_rngs()
    ]
    coverage, width_ratio = score_means(results, BIOMASS.mean())
    assert level - 0.04 <= coverage <= level + 0.07
    assert width_ratio < 1.3
    assert get_assisted_fraction(results) >= 0.95


def test_repeated_visits_count_as_one_sampling_unit():
    results = []
    for rng in generate_rngs():
        cells, sites = np.tile(draw_cells(rng, 30), (5, 1)), np.tile(np.arange(30), 5)
        observed = get_values(BIOMASS, cells) + rng.normal(0, 3, len(cells))
        mapped, records = fit_line(BAND, cells, observed, sites)
        results.append(estimate_area(mapped.mean(), records))
    coverage, width_ratio = score_means(results, BIOMASS.mean())
    assert 0.86 <= coverage <= 0.97
    assert width_ratio < 1.3


@pytest.mark.parametrize("zero_fraction", [0.6, 0.76])
def test_confidence_interval_keeps_its_coverage_for_a_zero_inflated_skewed_field(zero_fraction):
    is_present = np.quantile(BIOMASS, zero_fraction) < BIOMASS
    truth = np.where(is_present, np.exp(3 + make_field(np.random.default_rng(2), 0.5)), 0)
    results = [estimate_from_cells(truth, draw_cells(rng, 40)) for rng in generate_rngs()]
    coverage, width_ratio = score_means(results, truth.mean())
    assert 0.86 <= coverage <= 0.97
    assert width_ratio < 2


def test_confidence_interval_keeps_its_coverage_under_preferential_sampling_of_high_values():
    results = []
    for rng in generate_rngs():
        candidates = draw_cells(rng, 120)
        largest = get_values(BIOMASS, candidates).reshape(40, 3).argmax(axis=1)
        cells = candidates.reshape(40, 3, 2)[np.arange(40), largest]
        results.append(estimate_from_cells(BIOMASS, cells))
    coverage, width_ratio = score_means(results, BIOMASS.mean())
    assert coverage >= 0.86
    assert width_ratio < 1.3
    assert get_assisted_fraction(results) <= 0.15


CLASSES = Target(("a", "b", "c"), np.zeros(3), np.ones(3), "classes", codes=(1, 2, 3))
TRUE_CLASSES = np.digitize(BAND + 0.6 * RESIDUAL, [0.2, 1.3])
MAPPED_CLASSES = np.digitize(BAND, [-0.2, 0.7])
TRUE_PROPORTIONS, MAPPED_PROPORTIONS = (
    np.bincount(classes.ravel()) / SIDE**2 for classes in (TRUE_CLASSES, MAPPED_CLASSES)
)


def make_class_records(cells, **options):
    """Return `OutOfFoldRecords` with the one-hot true and mapped classes at `cells`."""
    labels = (np.eye(3)[get_values(classes, cells)] for classes in (TRUE_CLASSES, MAPPED_CLASSES))
    return OutOfFoldRecords(cells + 0.5, *labels, **options)


def test_weighted_test_plots_give_nominal_coverage_despite_biased_training_polygons():
    polygons = make_class_records(
        draw_cells(RNG, 30, TRUE_CLASSES == MAPPED_CLASSES), has_selected_labels=True
    )
    results = []
    for rng in generate_rngs(150):
        cells = np.vstack([draw_cells(rng, 40, code == MAPPED_CLASSES) for code in range(3)])
        weights = np.repeat(MAPPED_PROPORTIONS, 40) * SIDE**2 / 1e4 / 40
        records = polygons._replace(test_plots=make_class_records(cells, weights=weights))
        results.append(estimate_area(MAPPED_PROPORTIONS, records, CLASSES))
    coverage, width_ratio = score_means(results, 100 * TRUE_PROPORTIONS)
    assert 0.86 <= coverage <= 0.97
    assert width_ratio < 1.3
    assert get_assisted_fraction(results) == 1


def test_class_area_intervals_keep_their_coverage_with_equal_sample_sizes_per_class():
    results = []
    for rng in generate_rngs(60):
        cells = np.vstack([draw_cells(rng, 40, code == TRUE_CLASSES) for code in range(3)])
        results.append(estimate_area(MAPPED_PROPORTIONS, make_class_records(cells), CLASSES))
    coverage, width_ratio = score_means(results, 100 * TRUE_PROPORTIONS)
    assert coverage >= 0.85
    assert width_ratio < 1.6
    assert get_assisted_fraction(results) == 0


def fit_kriging(image, cells, truth):
    """Return a kriging model fitted to the raster `truth` at the (row, column) `cells`."""
    values = {"y": get_values(truth, cells)}
    return upscale_plots(image, cells, values, method="kriging", threads=1).details.model


def test_interval_covers_the_mean_of_a_later_image_with_and_without_radiometric_normalization():
    rows = {False: [], True: []}
    for rng in generate_rngs(25):
        cover = 60 + 20 * make_field(rng, 2.5)
        image = make_image(rng, cover)
        model = fit_kriging(image, draw_cells(rng, 50), cover)
        is_cleared = make_field(rng, 5) > 0.8
        for later_cover in (cover + 9, cover - 15, np.where(is_cleared, 0.4 * cover, cover)):
            later = make_image(rng, later_cover)
            for is_normalized, results in rows.items():
                options = {"match_to": image} if is_normalized else {"check_bands": False}
                table = estimate_totals(later, model, threads=1, **options)
                assert table["estimator"][0] == "model-based"
                limits = [table[name][0] for name in ("mean", "lower", "upper")]
                results.append(np.subtract(limits, later_cover.mean()))
    for results in rows.values():
        mean, lower, upper = np.transpose(results)
        assert score_intervals(mean, lower, upper, 0)[0] >= 0.86
        assert np.mean(upper - lower) < 1.8 * 20  # 20 is the standard deviation of `cover`


def test_zones_outside_the_training_range_get_wider_confidence_intervals_or_none():
    rows = []
    for rng in generate_rngs(40):
        image = np.float32([make_field(rng, 3), make_field(rng, 2)])
        truth = 150 + 40 * image[0] + 15 * make_field(rng, 1)
        model = fit_kriging(image, draw_cells(rng, 60, image[0] < 0.5), truth)
        zones = [abs(image[0] - centre) < 0.15 for centre in (0.65, 0.95, 1.25, 1.55, 1.85)]
        table = estimate_totals(image, model, zones=np.array(zones), threads=1)
        expected = [*(truth[zone].mean() for zone in zones), truth.mean()]
        rows.append([table[name] - expected for name in ("mean", "lower", "upper")])
        assert all(table["note"][np.isnan(table["lower"])])
    mean, lower, upper = np.swapaxes(rows, 0, 1)
    has_interval = ~np.isnan(lower)
    assert has_interval[:, [0, -1]].all()
    assert np.mean((upper - lower)[:, [0, -1]]) < 40  # 40 is the field's standard deviation
    assert has_interval[:, 4].mean() < 0.2
    assert np.nanmean((upper - lower)[:, 1]) > np.nanmean((upper - lower)[:, 0])
    assert (
        score_intervals(mean[has_interval], lower[has_interval], upper[has_interval], 0)[0] >= 0.86
    )
