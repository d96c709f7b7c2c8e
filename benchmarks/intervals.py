"""The coverage and score of prediction intervals, and the calibration of what CUTOFF gives."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np
from quantile_forest import RandomForestQuantileRegressor

from landgrain.core import estimate_totals, upscale_plots
from landgrain.core.modeling.training.fit_result import FitResult

from .measure import ResultTable, format_target
from .totals import build_twelve_zones
from .truth import draw_plots, iter_truth_sets, read_cover_fractions

DESIGNS = ((40, "spread"), (150, "spread"), (60, "clustered"))
DRAW_COUNT = 6
TEST_CELL_COUNT = 900
PERCENT_LEVELS = np.array([80, 90, 95])
# Percentiles of the true values; the last is also the CUTOFF of the area estimates.
CUTOFF_PERCENTILES = (25, 50, 75, 90)
# Maps the name of a measured quantity to one array for each random sample of plots.
Measurements = dict[str, list[np.ndarray]]


def iter_sets() -> Iterator[tuple[str, np.ndarray, np.ndarray, str | None]]:
    """Yield (name, image, truth as (field, row, column), UNITS)."""
    for name, image, truth in iter_truth_sets():
        yield name, image, truth[None], "percent" if name == "gewata" else None
    yield "berlin", *read_cover_fractions(), "percent"


def compute_interval_score(limits: np.ndarray, truth: np.ndarray, percent: float) -> np.ndarray:
    """Return each field's mean interval score (Gneiting and Raftery 2007). Lower is better.

    `limits` has shape (2, field, cell), and `truth` (field, cell).
    """
    lower, upper = limits
    distances = (lower - truth).clip(0) + (truth - upper).clip(0)
    return np.mean(upper - lower + 200 / (100 - percent) * distances, axis=1)


def predict_forest_limits(
    image: np.ndarray, plots: np.ndarray, values: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """Return the limits (level, 2, field, cell) of quantile forests on bands and coordinates."""
    x, new_x = (
        np.c_[image[:, indices[:, 0], indices[:, 1]].T, indices] for indices in (plots, cells)
    )
    probabilities = (0.5 + np.outer(PERCENT_LEVELS, [-1, 1]) / 200).ravel().tolist()
    forest = RandomForestQuantileRegressor(
        100, min_samples_leaf=3, max_samples_leaf=None, max_features=1 / 3, random_state=0
    )
    quantiles = np.array([forest.fit(x, y).predict(new_x, probabilities) for y in values])
    return quantiles.transpose(2, 0, 1).reshape(len(PERCENT_LEVELS), 2, len(values), -1)


def measure_cells(
    fit: FitResult,
    cells: np.ndarray,
    truth: np.ndarray,
    cutoffs: np.ndarray,
    forest_limits: np.ndarray,
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield named measurements of the outputs of `fit` at `cells`, with `truth` (field, cell)."""
    source = fit.feature_source
    features = np.ascontiguousarray(source.read(source.grid.window)[:, cells[:, 0], cells[:, 1]])
    order = fit.get_predictor("OUTPUT")(features).argsort(axis=1, kind="stable")
    for percent, peer_limits in zip(PERCENT_LEVELS, forest_limits, strict=True):
        bands = fit.model.configure_outputs(percent / 100, None).get_predictors()["INTERVAL"]
        limits = bands(features).reshape(len(truth), 2, -1).swapaxes(0, 1)
        is_covered = np.take_along_axis((limits[0] <= truth) & (truth <= limits[1]), order, 1)
        yield f"thirds {percent}", is_covered.reshape(len(truth), 3, -1).mean(axis=(0, 2))
        yield f"score {percent}", compute_interval_score(limits, truth, percent)
        yield f"forest score {percent}", compute_interval_score(peer_limits, truth, percent)
        yield f"forest {percent}", np.mean((peer_limits[0] <= truth) & (truth <= peer_limits[1]))
    for cutoff in cutoffs:
        predictor = fit.model.configure_outputs(0.9, cutoff).get_predictors()["EXCEEDANCE"]
        probabilities = predictor(features).ravel()
        deciles = (10 * probabilities).astype(np.int64).clip(0, 9)
        errors = probabilities - (truth > cutoff).ravel()
        yield "decile errors", np.bincount(deciles, errors, 10) / len(deciles)
        yield "decile fractions", np.bincount(deciles, minlength=10) / len(deciles)


def measure_set(image: np.ndarray, truth: np.ndarray, units: str | None) -> Measurements:
    """Fit a model to each random sample of `truth` (field, row, column), and test its outputs."""
    valid = np.isfinite(truth[0])
    zones = build_twelve_zones(valid)
    cutoffs = np.unique(np.nanpercentile(truth, CUTOFF_PERCENTILES)).astype(float)
    fields = np.vstack([truth, 100.0 * (truth > cutoffs[-1])])
    true_means = np.array(
        [fields[:, zone & valid].mean(axis=1) for zone in (*zones, valid)]
    ).ravel()
    measurements = defaultdict(list)
    for (count, design), seed in product(DESIGNS, range(DRAW_COUNT)):
        rng = np.random.default_rng([seed, count])
        plots = draw_plots(valid, count, design, rng)
        cells = draw_plots(valid, TEST_CELL_COUNT, "spread", rng)
        values = truth[:, plots[:, 0], plots[:, 1]].astype(float)
        columns = {f"y{index}": column for index, column in enumerate(values)}
        fit = upscale_plots(image, plots, columns, units=units, keep_outliers=True).details
        forest_limits = predict_forest_limits(image, plots, values, cells)
        for name, value in measure_cells(
            fit, cells, truth[:, cells[:, 0], cells[:, 1]], cutoffs, forest_limits
        ):
            measurements[name].append(value)
        for percent in PERCENT_LEVELS:
            options = {"zones": zones, "confidence": float(percent), "cutoff": cutoffs[-1]}
            table = estimate_totals(image, fit.model, **options)
            is_covered = (table["lower"] <= true_means) & (true_means <= table["upper"])
            by_zone = is_covered.reshape(-1, 2, len(truth)).mean(axis=2)  # (zone, mean or above)
            measurements[f"areas {percent}"].append(np.array([by_zone[-1], by_zone[:-1].mean(0)]))
    return measurements


def average_by_level(measurements: Measurements, name: str) -> np.ndarray:
    """Return the mean over the samples of the quantity `name`, with the level as first axis."""
    return np.array([np.mean(measurements[f"{name} {level}"], 0) for level in PERCENT_LEVELS])


def format_percents(fractions: np.ndarray) -> str:
    return ", ".join(f"{100 * fraction:.0f}" for fraction in fractions)


def compute_calibration_error(*sets: Measurements) -> float:
    """Return the largest gap between the mean probability and the frequency, over ten bins."""
    errors, fractions = (
        sum(np.mean(measurements[name], axis=0) for measurements in sets)
        for name in ("decile errors", "decile fractions")
    )
    return abs(errors[fractions > 0] / fractions[fractions > 0]).max()


def print_cell_table(results: dict[str, Measurements]) -> None:
    """Print coverages in percent and score ratios, at each of PERCENT_LEVELS."""
    table = ResultTable(
        *("Set", "Coverage", "Low third", "Middle third", "High third", "Forest's coverage"),
        *("Score / forest's", "Calibration error", "Target"),
    )
    rows = {}
    for name, measurements in results.items():
        thirds = average_by_level(measurements, "thirds").T
        scores, forest_scores = (
            average_by_level(measurements, key).sum(axis=1) for key in ("score", "forest score")
        )
        forest_coverage = average_by_level(measurements, "forest")
        rows[name] = np.array([thirds.mean(0), *thirds, forest_coverage, scores / forest_scores])
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    for name, (*coverages, ratios) in rows.items():
        sets = [results[name]] if name in results else list(results.values())
        error = compute_calibration_error(*sets)
        gaps = abs(100 * np.array(coverages) - PERCENT_LEVELS)
        targets = {
            "within 4": gaps[0].max() <= 4,
            "thirds within 8": gaps[1:4].max() <= 8,
            "score": ratios.max() <= (1 if name in results else 0.9),
            "0.05": error <= 0.05,
        }
        table.print_row(
            name,
            *map(format_percents, coverages),
            ", ".join(f"{ratio:.2f}" for ratio in ratios),
            f"{error:.2f}",
            "; ".join(format_target(*target) for target in targets.items()),
        )


def print_area_table(results: dict[str, Measurements]) -> None:
    """Print the coverage in percent of means and of hectares above CUTOFF, at PERCENT_LEVELS."""
    table = ResultTable("Set", "Mean, area", "Above, area", "Mean, zones", "Above, zones", "Target")
    rows = {
        name: average_by_level(measurements, "areas").reshape(len(PERCENT_LEVELS), 4).T
        for name, measurements in results.items()
    }
    for name, coverages in (rows | {"mean": np.mean(list(rows.values()), axis=0)}).items():
        excess = 100 * coverages - PERCENT_LEVELS
        target = format_target("-4 to +7 points", excess.min() >= -4 and excess.max() <= 7)
        table.print_row(name, *map(format_percents, coverages), "" if name in rows else target)


def run_suite() -> None:
    """Print the tables of cells and of areas."""
    results = {name: measure_set(*arguments) for name, *arguments in iter_sets()}
    print(f"Each entry is at {', '.join(map(str, PERCENT_LEVELS))} percent.\n")
    print_cell_table(results)
    print()
    print_area_table(results)
