"""The coverage and width of the intervals of `assess_accuracy` over many draws, and its speed."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.special import ndtri

from landgrain.core import assess_accuracy, open_raster
from landgrain.core.modeling.area_estimation.map_accuracy import (
    Estimate,
    estimate_class_accuracy,
    estimate_quantity_accuracy,
)
from landgrain.core.modeling.area_estimation.stratified_sample import StratifiedSample
from landgrain.core.raster.engine import Engine
from tools.files import make_point_wkts, write_vector

from .measure import (
    ResultTable,
    format_target,
    get_scratch_directory,
    measure_end_to_end,
    measure_interleaved,
    read_sample_raster,
    save_scratch_raster,
    tile_by_mirroring,
)

LEVELS = (0.8, 0.9, 0.95)
COVERAGE_TARGET = "-4 to +7 points"
RARE_FRACTION = 0.015  # a class below this fraction of the area is reported as rare


def iter_error_matrices() -> Iterator[np.ndarray]:
    """Yield true (map class, reference class) area fractions, each with a class of 1 percent."""
    areas = np.array([0.01, 0.09, 0.3, 0.6])
    for rare_accuracy, common_accuracy in product((0.9, 0.7, 0.5), (0.95, 0.8)):
        producers_accuracies = np.array([rare_accuracy, *[common_accuracy] * 3])
        # Misclassified area is divided among the other map classes in proportion to their areas.
        confusion = areas[:, None] * (1 - np.eye(4))
        confusion *= (1 - producers_accuracies) / confusion.sum(axis=0)
        yield (confusion + np.diag(producers_accuracies)) * areas


def draw_class_sample(
    matrix: np.ndarray, plot_count: int, rng: np.random.Generator
) -> tuple[StratifiedSample, np.ndarray, np.ndarray]:
    """Return a sample by map class, and its mapped and reference classes.

    The allocation is proportional, with a minimum of a tenth of `plot_count` in each class.
    """
    proportions = matrix.sum(axis=1)
    plot_counts = (plot_count * np.maximum(proportions, 0.1)).astype(np.int64)
    counts = rng.multinomial(plot_counts, matrix / proportions[:, None])
    mapped, reference = np.divmod(np.repeat(np.arange(matrix.size), counts.ravel()), len(matrix))
    return StratifiedSample(mapped, np.ones(len(mapped)), proportions), mapped, reference


def score_intervals(estimate: Estimate, truth: np.ndarray, level: float) -> np.ndarray:
    """Return (4, estimate): coverage and width of our interval, then those of the normal one."""
    margin = ndtri((1 + level) / 2) * estimate.standard_error
    is_covered = (estimate.lower <= truth) & (truth <= estimate.upper)
    is_normal_covered = abs(estimate.value - truth) <= margin
    return np.array([is_covered, estimate.upper - estimate.lower, is_normal_covered, 2 * margin])


def print_coverage(scores_by_row: dict[tuple[str, float], list[np.ndarray]]) -> None:
    """Print a row for each statistic and level, from the mean scores (4,) of each scenario."""
    table = ResultTable(
        "Statistic", "Level", "Coverage", "Range", "In target", "Normal", "Width ratio", "Target"
    )
    for (name, level), scenario_scores in sorted(scores_by_row.items()):
        coverage, width, normal_coverage, normal_width = np.transpose(scenario_scores)
        excess = coverage - level
        table.print_row(
            name,
            f"{level:.0%}",
            f"{coverage.mean():.1%}",
            f"{coverage.min():.0%} to {coverage.max():.0%}",
            f"{((excess >= -0.04) & (excess <= 0.07)).sum()} of {len(excess)}",
            f"{normal_coverage.mean():.1%}",
            f"{np.mean(width / normal_width):.2f}",
            format_target(COVERAGE_TARGET, -0.04 <= excess.mean() <= 0.07),
        )


def check_class_coverage(draw_count: int) -> None:
    """Print the coverage for classes. A scenario is one class, error matrix and sample size."""
    scores_by_row = defaultdict(list)
    rng = np.random.default_rng(0)
    for matrix, plot_count, level in product(iter_error_matrices(), (200, 600), LEVELS):
        areas, correct = matrix.sum(axis=0), matrix.diagonal()
        truths = areas, correct / matrix.sum(axis=1), correct / areas, correct.sum(keepdims=True)
        draws = defaultdict(list)
        for _ in range(draw_count):
            sample = draw_class_sample(matrix, plot_count, rng)
            result = estimate_class_accuracy(*sample, np.eye(len(matrix)), level)
            for (name, estimate), truth in zip(result._asdict().items(), truths, strict=True):
                draws[name].append(score_intervals(estimate, truth, level))
        for name, scores in draws.items():
            for index, class_scores in enumerate(np.nanmean(scores, axis=0).T):
                is_rare = name != "overall_accuracy" and areas[index] < RARE_FRACTION
                scores_by_row[name + ", 1% class" * int(is_rare), level].append(class_scores)
    print_coverage(scores_by_row)


def check_real_map_coverage(draw_count: int) -> None:
    """Print the coverage of class areas on a real map, with zones and with other strata.

    The map and the strata are the true land cover of `north_carolina`, shifted by a few cells.
    """
    truth = read_sample_raster("north_carolina/landcover_strata.tif")[10:-10, 10:-10].clip(1)
    mapped, other_strata = np.roll(truth, 1, axis=0), np.roll(truth, 3, axis=1)
    is_west = np.indices(truth.shape)[1] < truth.shape[1] // 2
    codes = np.unique(truth)
    regions = {"zone": is_west, "whole map": np.ones_like(is_west)}
    scores_by_row = defaultdict(list)
    rng = np.random.default_rng(0)
    designs = {"map classes": mapped, "other strata": other_strata}
    for (design, strata), level in product(designs.items(), LEVELS):
        stratum_cells = [np.argwhere(strata == code) for code in codes]
        true_hectares = [
            (truth[mask] == code).sum() / 1e4 for mask in regions.values() for code in codes
        ]
        draws = []
        for _ in range(draw_count):
            plots = np.vstack(
                [
                    rng.choice(cells, max(400 * len(cells) // truth.size, 30))
                    for cells in stratum_cells
                ]
            )
            options = {"strata": strata, "zones": is_west, "confidence": 100 * level}
            rows = assess_accuracy(mapped, plots, truth[tuple(plots.T)], **options)
            area = Estimate(*(rows[f"area_{part}"] for part in ("ha", "lower", "upper", "se")))
            draws.append(score_intervals(area, np.array(true_hectares), level))
        for region, scores in zip(regions, np.split(np.mean(draws, axis=0).T, 2), strict=True):
            scores_by_row[f"area, {design}, {region}", level] = list(scores)
    print_coverage(scores_by_row)


def check_quantity_coverage(draw_count: int) -> None:
    """Print the coverage for linear maps of each set with a truth, from simple random samples."""
    from .truth import iter_truth_sets

    scores_by_row = defaultdict(list)
    rng = np.random.default_rng(0)
    for _, image, truth in iter_truth_sets():
        is_valid = np.isfinite(truth) & np.isfinite(image).all(axis=0)
        reference = truth[is_valid].astype(np.float64)
        features = np.column_stack([image[:, is_valid].T[:, :10], np.ones(len(reference))])
        training = rng.integers(0, len(reference), 100)
        mapped = features @ np.linalg.lstsq(features[training], reference[training], rcond=None)[0]
        errors, map_mean = mapped - reference, mapped.mean()
        squared_error = np.mean(errors**2)
        truths = {"mean": reference.mean(), "rmse": np.sqrt(squared_error)}
        truths["r2"] = 1 - squared_error / reference.var()
        for plot_count, level in product((50, 200), LEVELS):
            sample = StratifiedSample(
                np.zeros(plot_count, np.int64), np.ones(plot_count), np.ones(1)
            )
            draws = defaultdict(list)
            for plots in rng.integers(0, len(reference), (draw_count, plot_count)):
                values = mapped[plots], reference[plots]
                result = estimate_quantity_accuracy(sample, *values, map_mean, level)
                for name, value in truths.items():
                    draws[name].append(score_intervals(getattr(result, name), value, level)[:, 0])
            for name, scores in draws.items():
                scores_by_row[name, level].append(np.nanmean(scores, axis=0))
    print_coverage(scores_by_row)


def measure_speed(side: int) -> None:
    """Print the time for a class map of `side` x `side` cells, against that of reading it."""
    band = read_sample_raster()[3]
    classes = np.digitize(band, np.nanquantile(band, [0.1, 0.3, 0.6])).astype(np.uint8)
    classes = tile_by_mirroring(classes, (side, side))
    path = save_scratch_raster("classes", classes, ["TILED=YES", "COMPRESS=DEFLATE"])
    rows, cols = np.random.default_rng(0).integers(0, side, (2, 500))
    plots = write_vector(
        get_scratch_directory() / "reference.gpkg",
        make_point_wkts(rows, cols),
        reference=classes[rows, cols],
    )

    def read_map() -> None:
        """Decode every block of the map, and discard the cells."""
        source = open_raster(path)
        with Engine() as engine:
            sum(engine.map_blocks(lambda block: source.read(block).size, source))

    read_seconds, seconds = measure_interleaved(
        read_map, lambda: assess_accuracy(path, plots, "reference")
    )
    usage = measure_end_to_end(
        "assessaccuracy", INPUT=path, PLOTS=plots, FIELD="reference", OUTPUT="{out}/areas.csv"
    )
    table = ResultTable("Cells", "Reading", "In Python", "End to end", "Target")
    table.print_row(
        f"{side**2:,}",
        f"{read_seconds:.2f} s",
        f"{seconds:.2f} s",
        str(usage),
        format_target("2 times reading", seconds <= 2 * read_seconds),
    )


def run_suite() -> None:
    """Print the coverage of class and quantity intervals, and the speed."""
    check_class_coverage(1000)
    check_real_map_coverage(500)
    check_quantity_coverage(1000)
    measure_speed(10_000)
