"""Map accuracy of Landgrain and common alternatives, and the chart of docs/accuracy.md."""

import itertools
import runpy
from functools import partial
from types import SimpleNamespace

import numpy as np
from matplotlib.figure import Figure
from sklearn.ensemble import RandomForestClassifier

from landgrain import core
from landgrain.core.modeling.dataset.metrics import compute_score
from tools.files import read_raster
from tools.harness import CHECKOUT, SHARED

from .measure import ResultTable

METHODS = {
    "landgrain": "Landgrain",
    "forest": "Random forest",
    "forest_xy": "With coordinates",
    "boosting": "Boosting",
    "kriging": "Universal kriging",
}
DATA, DRAWS = SHARED / "data", 8


def compare_maps_from_plots(trials: SimpleNamespace) -> None:
    """Print the R² of each of METHODS on each data set, and save docs/images/accuracy.png.

    `trials` is the namespace of trials/maps.py in `SHARED`, which loads the data and scores the
    methods.
    """
    against_truth, _, _ = trials.against_truth(trials.truth_sets())
    scores_by_title = {
        "Against the truth": against_truth,
        "Against real plots": trials.against_plots(trials.plot_sets()),
    }
    table = ResultTable("R²", *METHODS.values())
    figure = Figure((8, 2.3), layout="constrained")
    for axes, (title, scores) in zip(
        figure.subplots(1, 2, sharex=True, sharey=True), scores_by_title.items(), strict=True
    ):
        rows = np.array([[row[method] for method in METHODS] for row in scores.values()])
        table.print_row(f"**{title}**", *(f"**{value:.2f}**" for value in rows.mean(axis=0)))
        for name, row in zip(scores, rows, strict=True):
            table.print_row(f"`{name}`", *(f"{value:.2f}" for value in row))
        bars = axes.barh(
            list(METHODS.values())[::-1],
            rows.mean(axis=0)[::-1],
            color=["#b8b8b8"] * 4 + ["#2a788e"],
        )
        axes.bar_label(bars, fmt="%.2f", padding=3)
        axes.set(title=title, xlabel="mean R²", xlim=(0, 0.7))
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(CHECKOUT / "docs/images/accuracy.png", dpi=100, metadata={"Software": None})


def check_reported_errors(trials: SimpleNamespace) -> None:
    """Print the ratio of reported to true RMSE, and the prediction interval coverage.

    Each row is a sampling design. `trials` supplies the ground-truth rasters and draws the plots.
    """
    rows_by_design: dict[str, list] = {"spread": [], "clustered": []}
    for _, image, truth in trials.truth_sets():
        valid = np.isfinite(image.sum(axis=0) + truth)
        for (count, design), seed in itertools.product(trials.DESIGNS, range(DRAWS)):
            plots = trials.draw(valid, count, design, np.random.default_rng([seed, count]))
            result = core.upscale_plots(
                np.where(valid, image, np.nan), plots, {"y": truth[tuple(plots.T)]}
            )
            is_test_cell = valid.copy()
            is_test_cell[tuple(plots.T)] = False
            (lower, upper), true_values, predictions = (
                result.details.interval()[:, is_test_cell],
                truth[is_test_cell],
                result[0][is_test_cell],
            )
            is_covered = ((lower <= true_values) & (true_values <= upper))[np.argsort(predictions)]
            rmse_ratio = (
                result.details.headlines["RMSE"] / compute_score(true_values, predictions).rmse
            )
            rows_by_design[design].append(
                [
                    np.log(rmse_ratio),
                    is_covered.mean(),
                    *map(np.mean, np.array_split(is_covered, 3)),
                ]
            )
    table = ResultTable(
        "Plots",
        "Reported over true RMSE",
        "One run is typically off by",
        "In the interval",
        "By thirds of the estimate",
    )
    for design, rows in rows_by_design.items():
        (rmse_ratio, is_covered, *thirds), median_log_ratio = (
            np.mean(rows, axis=0),
            np.median(np.abs(rows)[:, 0]),
        )
        table.print_row(
            design,
            f"{np.exp(rmse_ratio):.2f}",
            f"{median_log_ratio:.0%}",
            f"{is_covered:.0%}",
            ", ".join(f"{third:.0%}" for third in thirds),
        )


def score_photo_labelling() -> None:
    """Print the R² and bias of woody cover from 80 labelled photo cells against canopy heights."""
    table = ResultTable("R² (mean absolute bias, points)", "Examples", "`learner`", "`clusters`")
    pairs = {"kootenay": ("ortho_rgb", "chm"), "tahoe": ("predictors", "truth")}
    for (name, files), tallest_fraction in itertools.product(pairs.items(), (None, 0.11)):
        photo, (heights,) = (read_raster(DATA / name / f"{file}.tif") for file in files)
        shape = tuple(side // 16 for side in heights.shape)
        heights = np.where(photo.any(axis=0), heights + 0 * photo[0], np.nan)[
            : 16 * shape[0], : 16 * shape[1]
        ]
        photo = photo[:, : 16 * shape[0], : 16 * shape[1]] + 0 * heights
        min_height = np.nanquantile(heights, 1 - tallest_fraction) if tallest_fraction else 2
        truth = core.cover_fraction(heights, shape, threshold=min_height).ravel()
        pools_by_design = {
            "at random": [heights >= 0],
            "half of them woody": [heights >= min_height, heights < min_height],
        }
        for design, pools in pools_by_design.items():
            scores = []
            for seed, label_by in itertools.product(range(2 * DRAWS), ("learner", "clusters")):
                random = np.random.default_rng(seed)
                cells = np.vstack(
                    [random.choice(np.argwhere(pool), 80 // len(pools), False) for pool in pools]
                )
                examples = cells, 1 * (heights[tuple(cells.T)] >= min_height)
                score = compute_score(
                    truth,
                    core.cover_fraction(photo, shape, examples=examples, label_by=label_by).ravel(),
                )
                scores.append((score.r2, abs(score.bias)))
            means = np.reshape(scores, (-1, 2, 2)).mean(axis=0)
            table.print_row(
                f"`{name}`" + ", the tallest 11%" * bool(tallest_fraction),
                design,
                *(f"{r2:.2f} ({bias:.1f})" for r2, bias in means),
            )


def compare_classifiers() -> None:
    """Print the overall accuracy of `classify` and a random forest, trained on 300 cells."""
    table = ResultTable("Overall accuracy", "Landgrain", "Random forest")
    for name, *files in (
        ("north_carolina", "landsat7_2000", "landcover_strata"),
        ("slovenia_phenology", "ndvi_cloudfree", "lulc"),
    ):
        image, (truth,) = (read_raster(DATA / name / f"{file}.tif") for file in files)
        accuracies = []
        for seed in range(DRAWS):
            cells = np.random.default_rng(seed).permutation(
                np.argwhere(truth + 0 * image.sum(axis=0) > 0)
            )
            train_cells, test_cells = tuple(cells[:300].T), tuple(cells[300:10_300].T)
            forest = RandomForestClassifier(200, random_state=0).fit(
                image.transpose(1, 2, 0)[train_cells], truth[train_cells]
            )
            predictions = core.classify(image, cells[:300], truth[train_cells])[0][test_cells]
            accuracies.append(
                np.mean(
                    [predictions, forest.predict(image.transpose(1, 2, 0)[test_cells])]
                    == truth[test_cells],
                    axis=1,
                )
            )
        table.print_row(
            f"`{name}`", *(f"{accuracy:.3f}" for accuracy in np.mean(accuracies, axis=0))
        )


def run_suite() -> None:
    """Print the accuracy tables for regression, reported errors, woody cover and classification."""
    trials = SimpleNamespace(**runpy.run_path(str(SHARED / "trials/maps.py")))
    for benchmark in (
        partial(compare_maps_from_plots, trials),
        partial(check_reported_errors, trials),
        score_photo_labelling,
        compare_classifiers,
    ):
        benchmark()
        print()
