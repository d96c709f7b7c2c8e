"""Whether the confidence interval of a planned survey has the half-width of TARGET_ERROR."""

from collections import defaultdict
from itertools import product

import numpy as np

from landgrain.core import (
    assess_accuracy,
    classify,
    estimate_totals,
    plan_plots,
    upscale_plots,
)
from landgrain.core.vector.table import Table

from .measure import ResultTable, format_target, read_sample_raster
from .truth import draw_plots, iter_truth_sets

TOLERANCE = 0.2
MIN_SUCCESS_RATE = 0.8
# The target error for each data set is the error of a survey with this many plots.
REFERENCE_PLOT_COUNT = 150
PILOT_SEED_OFFSET = 10_000


def create_table(first_column: str) -> ResultTable:
    """Return an empty table of achieved errors, whose first header is `first_column`."""
    return ResultTable(
        first_column,
        "Median plots",
        "Error over target: 10%, median, 90%",
        "At most a fifth above",
        "Within a fifth",
    )


def print_results(table: ResultTable, label: str, results: list[tuple[int, float]]) -> None:
    """Summarize `results`: each draw's plot count, and its achieved error over the target."""
    plot_counts, ratios = np.transpose(results)
    rates = np.mean([ratios <= 1 + TOLERANCE, abs(ratios - 1) <= TOLERANCE], axis=1)
    table.print_row(
        label,
        f"{np.median(plot_counts):.0f}",
        ", ".join(f"{ratio:.2f}" for ratio in np.quantile(ratios, [0.1, 0.5, 0.9])),
        *(format_target(f"{rate:.0%}", rate >= MIN_SUCCESS_RATE) for rate in rates),
    )


def fit_survey(image: np.ndarray, truth: np.ndarray, **plan_options):
    """Draw a plan, observe `truth` at its plots, and return the fitted model."""
    plan = plan_plots(image, **plan_options)
    cells = plan.cells.astype(np.int64)
    values = {"y": truth[tuple(cells.T)]}
    return upscale_plots(image, cells, values, weights=plan["weight"]).details.model


def measure_mean_error(image: np.ndarray, model) -> float:
    """Return the half-width of the interval from `estimate_totals`, in percent of the mean."""
    totals = estimate_totals(image, model)
    return (50 * (totals["upper"] - totals["lower"]) / totals["mean"]).item()


def check_mean_targets(draw_count: int, pilot_count: int) -> None:
    """Print how often a survey meets its target. Each draw has a new pilot of `pilot_count`."""
    table, all_results = create_table(f"Set, pilot of {pilot_count}"), []
    for name, image, truth in iter_truth_sets():
        reference = fit_survey(image, truth, count=REFERENCE_PLOT_COUNT, seed=PILOT_SEED_OFFSET - 1)
        target_error, results = measure_mean_error(image, reference), []
        for seed in range(draw_count):
            pilot = fit_survey(image, truth, count=pilot_count, seed=PILOT_SEED_OFFSET + seed)
            model = fit_survey(image, truth, model=pilot, target_error=target_error, seed=seed)
            ratio = measure_mean_error(image, model) / target_error
            results.append((len(model.out_of_fold.observed), ratio))
        print_results(table, f"{name}, {target_error:.1f}%", results)
        all_results += results
    print_results(table, "all", all_results)
    print()


def check_class_targets(draw_count: int) -> None:
    """Print how often `assess_accuracy` meets the target on a map of `north_carolina`.

    The variance comes from the classifier's 300 random plots, or from the true user's accuracies.
    """
    image = read_sample_raster("north_carolina/landsat7_2000.tif")
    truth = read_sample_raster("north_carolina/landcover_strata.tif")
    is_valid = (image >= 0).all(axis=0) & (truth > 0)
    image = np.where(is_valid, image, np.nan)
    # Each row is a name, TARGET_NAME and TARGET_ERROR. Class 5 is forest, and class 3 herbaceous.
    targets = ("overall accuracy", None, 6), ("forest area", "5", 8), ("herbaceous area", "3", 20)
    results = defaultdict(list)
    for seed in range(draw_count):
        cells = draw_plots(is_valid, 300, "spread", np.random.default_rng(seed))
        classification = classify(image, cells, truth[tuple(cells.T)].astype(np.int64))
        classes = np.asarray(classification, float).reshape(truth.shape)
        classes[~is_valid] = np.nan
        # A class that the map gives to a single cell is too small to be a stratum.
        codes, cell_counts = np.unique(classes[is_valid], return_counts=True)
        classes[np.isin(classes, codes[cell_counts < 2])] = np.nan
        accuracies = [(truth[classes == code] == code).mean() for code in codes[cell_counts >= 2]]
        variance_options = {
            "model": classification.details.model,
            "users_accuracy": np.maximum(100 * np.array(accuracies), 2),
        }
        for (label, name, error), option in product(targets, variance_options.items()):
            options = dict([option], target_name=name, target_error=error, seed=seed)
            plan = plan_plots(classes, strata=classes, **options)
            ratio = measure_class_error(classes, truth, plan, name) / error
            results[f"{label}, {error}%, from {option[0].upper()}"].append((len(plan.cells), ratio))
    table = create_table("Target on north_carolina")
    for label, draws in results.items():
        print_results(table, label, draws)


def measure_class_error(
    classes: np.ndarray, truth: np.ndarray, plan: Table, class_name: str | None
) -> float:
    """Return the half-width in percent of a class's area, or else of the overall accuracy."""
    cells = plan.cells.astype(np.int64)
    reference = truth[tuple(cells.T)].astype(np.int64)
    result = assess_accuracy(classes, cells, reference, map_type="classes")
    row = result["class"].tolist().index(class_name) if class_name else 0
    column, prefix = ("area_ha", "area") if class_name else ("overall_accuracy", "overall")
    return (50 * (result[f"{prefix}_upper"] - result[f"{prefix}_lower"]) / result[column])[row]


def run_suite() -> None:
    """Print the achieved errors of plans for a mean, an overall accuracy and class areas."""
    check_mean_targets(20, pilot_count=50)
    check_mean_targets(20, pilot_count=100)
    check_class_targets(20)
