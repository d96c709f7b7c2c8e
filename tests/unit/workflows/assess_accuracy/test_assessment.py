"""`assess_accuracy` against published examples, direct formulas, and invalid input."""

import numpy as np
import pytest
from scipy import stats

from landgrain.core import ArraySource, Grid, InputError, assess_accuracy, classify
from landgrain.core.raster.source import MetadataView
from landgrain.core.vector.features import Cell, Features
from tools.files import get_crs_wkt

OLOFSSON_COUNTS = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
OLOFSSON_HECTARES = np.array([200_000, 150_000, 3_200_000, 6_450_000]) * 0.09


def build_source(cells, cell_size=100):
    return ArraySource(cells, Grid(*cells.shape, (0, cell_size, 0, 0, 0, -cell_size)))


@pytest.fixture
def olofsson():
    """The map, plots and reference of Olofsson et al. (2014, table 8), in cells of 3 km."""
    classes = np.repeat([1, 2, 3, 4], [20, 15, 320, 645]).reshape(1, -1)
    mapped, reference = np.divmod(np.repeat(np.arange(16), OLOFSSON_COUNTS.ravel()), 4)
    plots = np.column_stack([0 * mapped, np.array([0, 20, 35, 355])[mapped]])
    return build_source(classes, 3000), plots, reference + 1


@pytest.fixture
def stehman():
    """The map, plots, reference and strata of Stehman (2014, table 2), with A to D as 1 to 4."""
    mapped = list(map(int, "1111111222 1222222222 2233333322 4444444444".replace(" ", "")))
    reference = list(map(int, "1111132123 1222221122 3333344221 4444444332".replace(" ", "")))
    strata = np.repeat([1, 2, 3, 4], [4, 3, 2, 1])[:, None].repeat(10, axis=1)
    plots = np.array([(row, col) for row in (0, 4, 7, 9) for col in range(10)])
    classes = strata.copy()
    classes[tuple(plots.T)] = mapped
    return build_source(classes), plots, reference, strata


@pytest.mark.parametrize("has_weights", [False, True])
def test_reproduces_olofsson_2014(olofsson, has_weights):
    plot_counts = OLOFSSON_COUNTS.sum(axis=1)
    weights = np.repeat(OLOFSSON_HECTARES / plot_counts, plot_counts) if has_weights else None
    result = assess_accuracy(*olofsson, confidence=95, weights=weights)
    areas, margins = [21_158, 11_686, 285_770, 581_386], [6158, 3756, 15_510, 16_282]
    assert result["area_ha"].round().tolist() == areas
    assert (1.96 * result["area_se"]).round().tolist() == margins
    assert result["area_margin"] == pytest.approx(margins, abs=1)
    assert result["users_accuracy"].round(2).tolist() == [0.88, 0.73, 0.93, 0.96]
    assert (1.96 * result["users_se"]).round(2).tolist() == [0.07, 0.10, 0.04, 0.02]
    assert result["producers_accuracy"].round(2).tolist() == [0.75, 0.85, 0.93, 0.96]
    assert (1.96 * result["producers_se"]).round(2)[[0, 2]].tolist() == [0.21, 0.03]
    assert round(result.accuracy, 2) == 0.95
    assert round(result["overall_upper"][0] - result.accuracy, 2) == 0.02
    assert result.matrix["count"].tolist() == OLOFSSON_COUNTS.ravel().tolist()
    assert result.matrix["proportion"][:4].round(4).tolist() == [0.0176, 0, 0.0013, 0.0011]

    # The confidence limits equal the published symmetric ones, except for the class forest gain
    # (index 1), whose sample has only one omission error.
    below, above = (
        result["area_ha"] - result["area_lower"],
        result["area_upper"] - result["area_ha"],
    )
    for actual in (below, above):
        assert actual[[0, 2, 3]] == pytest.approx(result["area_margin"][[0, 2, 3]])
    assert below[1] < margins[1] < above[1]


@pytest.mark.parametrize("declaration", ["strata", "weights", "plan"])
def test_reproduces_stehman_2014(stehman, declaration):
    image, plots, reference, strata = stehman
    weights = np.repeat([4.0, 3.0, 2.0, 1.0], 10)
    if declaration == "plan":
        columns = {"lg_weight": weights.tolist(), "stratum": np.repeat([*"abcd"], 10).tolist()}
        plots = Features("plan", range(40), [Cell(*plot) for plot in plots], columns)
    options = {"strata": {"strata": strata}, "weights": {"weights": weights}, "plan": {}}
    result = assess_accuracy(image, plots, reference, **options[declaration])
    assert result["area_ha"][[0, 2]] == pytest.approx([35, 20])  # the total area is 100 ha
    assert result["area_se"][[0, 2]].round(1).tolist() == [8.2, 6.4]
    assert (result.accuracy, round(result["overall_se"][0], 3)) == (0.63, 0.085)
    assert result["users_accuracy"][1].round(3) == 0.574
    assert result["users_se"][1].round(3) == 0.125
    assert result["producers_accuracy"][1].round(3) == 0.794
    assert result.matrix["proportion"][6] == pytest.approx(0.08)

    # The paper prints 0.114 for this standard error, but its equation 28 gives 0.117.
    mapped = image.cells[0][tuple(stehman[1].T)].reshape(4, 10)
    is_reference = np.reshape(reference, (4, 10)) == 2
    residuals = is_reference * (mapped == 2) - result["producers_accuracy"][1] * is_reference
    variance = np.array([40, 30, 20, 10]) ** 2 @ residuals.var(axis=1, ddof=1) / 10
    assert result["producers_se"][1] == pytest.approx(np.sqrt(variance) / result["area_ha"][1])


def test_unseen_omission_errors_widen_the_upper_limit():
    classes = np.repeat([1, 2], [10, 990]).reshape(1, -1)
    plots = np.repeat([[0, 0], [0, 500]], [50, 100], axis=0)
    result = assess_accuracy(build_source(classes), plots, [1] * 50 + [2] * 100, confidence=95)
    assert result["area_se"][0] == pytest.approx(0, abs=1e-9)
    omitted_fraction = (result["area_upper"][0] - 10) / 990
    # The expected value is the upper Jeffreys limit for 0 omission errors in 100 plots.
    assert omitted_fraction == pytest.approx(stats.beta.ppf(0.975, 0.5, 100.5))
    assert result["producers_lower"][0] < 0.3
    assert 0.9 < result["users_lower"][0] < result["users_upper"][0] == 1


@pytest.mark.parametrize("seed", range(8))
def test_limits_are_ordered_and_nested_and_areas_add_up(seed):
    rng = np.random.default_rng(seed)
    classes = rng.choice(4, (30, 30), p=[0.1, 0.2, 0.3, 0.4])
    plots = rng.integers(0, 30, (120, 2))
    reference = np.where(
        rng.random(120) < seed / 8, rng.integers(0, 5, 120), classes[tuple(plots.T)]
    )
    options = {"zones": np.indices((30, 30))[0] < 12, "strata": [None, classes % 2][seed % 2]}
    narrow, wide = (
        assess_accuracy(build_source(classes), plots, reference, confidence=level, **options)
        for level in (80, 95)
    )
    assert wide["area_ha"].reshape(2, -1).sum(axis=1) == pytest.approx([360, 900])
    for column in ("area_ha", "users_accuracy", "producers_accuracy", "overall_accuracy"):
        lower, upper = (f"{column.partition('_')[0]}_{side}" for side in ("lower", "upper"))
        limits = np.array([wide[lower], narrow[lower], wide[column], narrow[upper], wide[upper]])
        assert (np.diff(limits[:, ~np.isnan(wide[column])], axis=0) >= -1e-9).all()


def test_reference_takes_names_or_codes_and_counts_a_class_that_the_map_lacks(olofsson):
    image, plots, reference = olofsson
    image = MetadataView(image, categories=("", "Loss", "Gain", "Forest", "Open", "Water"))
    labels = np.array(["", "loss", "2", "FOREST", "Open"], object)[reference]
    labels[[0, 1, 2]] = "5", "water", "Ice"
    result = assess_accuracy(image, plots, labels)
    assert result["class"].tolist() == ["Loss", "Gain", "Forest", "Open", "Water", "Ice"]
    assert result["area_ha"][4:] == pytest.approx([480, 240])
    assert result["users_accuracy"][0] == 63 / 75
    assert result["producers_accuracy"][4] == 0
    assert np.isnan(result["users_accuracy"][4])


def test_map_from_classify_keeps_its_class_names_until_arithmetic():
    rng = np.random.default_rng(0)
    image, plots = rng.random((1, 20, 20)), rng.integers(0, 20, (40, 2))
    labels = np.where(image[0][tuple(plots.T)] > 0.5, "marsh", "heath")
    class_map = classify(image, plots, labels)
    assert assess_accuracy(class_map[0], plots, labels)["class"].tolist() == ["heath", "marsh"]
    with pytest.raises(InputError, match="No value of FIELD"):
        assess_accuracy(3 - class_map, plots, labels)


def test_areas_are_ground_areas_in_a_geographic_crs():
    import pyproj

    grid = Grid(60, 2, (10, 1, 0, 70, 0, -1), get_crs_wkt("EPSG:4326"))
    classes = np.repeat([1, 2], 60).reshape(60, 2)
    plots = [(0, 0), (9, 1), (40, 0), (50, 1)]
    result = assess_accuracy(ArraySource(classes, grid), plots, [1, 1, 2, 2])
    equal_area = pyproj.Proj("+proj=cea +ellps=WGS84")
    x, y = equal_area([10, 12, 12], [70, 40, 10])
    assert result["area_ha"] == pytest.approx((x[0] - x[1]) * np.diff(y) / 1e4, rel=1e-3)


@pytest.mark.parametrize("parameter", ["area", "mask", "zones"])
def test_subregion_equals_the_cropped_map(parameter):
    rng = np.random.default_rng(0)
    classes = rng.integers(1, 4, (40, 40))
    plots = rng.integers(0, 40, (200, 2))
    reference = np.where(rng.random(200) < 0.2, 1, classes[tuple(plots.T)])
    is_inside = plots[:, 0] >= 15
    expected = assess_accuracy(
        build_source(classes[15:]), plots[is_inside] - (15, 0), reference[is_inside]
    )
    region = {parameter: np.indices((40, 40))[0] >= 15}
    actual = assess_accuracy(build_source(classes), plots, reference, **region)
    for column in ("plots", "map_ha", "area_ha", "area_upper", "producers_lower"):
        assert actual[column][:3] == pytest.approx(expected[column])


def test_zone_with_too_few_plots_has_only_mapped_areas(olofsson):
    result = assess_accuracy(*olofsson, zones=np.arange(1000).reshape(1, -1) >= 900)
    assert result["map_ha"][:4].tolist() == [0, 0, 0, 90_000]
    assert np.isnan(result["area_ha"][:4]).all()


def test_quantity_matches_the_formulas_of_a_simple_random_sample():
    rng = np.random.default_rng(0)
    image = rng.normal(50, 10, (2, 40, 40))
    plots = rng.integers(0, 40, (80, 2))
    errors = rng.normal(2, 4, 80)
    reference = image[1][tuple(plots.T)] - errors
    result = assess_accuracy(image, plots, reference, band=2)
    expected_limits = stats.ttest_1samp(errors, 0).confidence_interval(0.9)
    assert (result["bias_lower"][0], result["bias_upper"][0]) == pytest.approx(expected_limits)
    assert result["mean"][0] == pytest.approx(image[1].mean() - errors.mean())
    assert result["rmse"][0] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert result["r2"][0] == pytest.approx(1 - np.mean(errors**2) / reference.var(ddof=1))
    assert np.isnan(result.accuracy)
    with pytest.raises(InputError, match="Set BAND"):
        assess_accuracy(image, plots, reference)


def test_map_type_of_integers():
    """An integer map is inferred to be classes or a quantity. If ambiguous, it needs MAP_TYPE."""
    image = np.arange(100).reshape(10, 10)
    plots = np.argwhere(image >= 0)
    assert "rmse" in assess_accuracy(image, plots, image.ravel() + 1).columns
    assert "area_ha" in assess_accuracy(image // 10, plots, image.ravel() // 10).columns
    with pytest.raises(InputError, match="Set MAP_TYPE"):
        assess_accuracy(image // 2, plots, image.ravel() // 2)
    exact = assess_accuracy(image // 2, plots, image.ravel() // 2, map_type="quantity")
    assert (exact["rmse_upper"][0], exact["r2_lower"][0]) == (0, 1)


def test_invalid_input_raises(olofsson):
    image, plots, reference = olofsson
    unlabelled = np.where(np.arange(640) == 3, np.nan, reference)
    misplaced = np.where(np.arange(640)[:, None] == 5, -7, plots)
    partial_strata = np.where(image.cells[0] == 3, np.nan, 1)
    cases = [
        (r"at least two plots.*: 1 \(1\)", (plots[74:], reference[74:]), {}),
        (r"1 no reference in FIELD.*feature 3", (plots, unlabelled), {}),
        (r"1 outside the raster \(feature 5", (misplaced, reference), {}),
        ("weights do not fit the map", (plots, reference), {"weights": np.ones(640)}),
        ("no positive sampling weight", (plots, reference), {"weights": -np.ones(640)}),
        ("165 outside STRATA", (plots, reference), {"strata": partial_strata}),
        ("No value of FIELD", (plots, ["forest"] * 640), {}),
        ("CONFIDENCE", (plots, reference), {"confidence": 0.95}),
    ]
    for message, arguments, options in cases:
        with pytest.raises(InputError, match=message):
            assess_accuracy(image, *arguments, **options)
    assert assess_accuracy(image, misplaced, unlabelled, exclude_invalid=True)["plots"][0] == 73
