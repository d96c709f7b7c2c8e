"""Interval coverage, the efficiency of planned samples, and the calibration of P values."""

import numpy as np
from scipy import ndimage

from landgrain.core import (
    classify,
    estimate_totals,
    evaluate_proxy,
    land_use_proxy,
    open_raster,
    plan_plots,
    upscale_plots,
)
from landgrain.core.raster.engine import Engine
from landgrain.core.vector.features import Features
from landgrain.core.vector.geometry import Geometry
from landgrain.core.vector.reading import read_features
from landgrain.core.workflows.land_use_proxy.candidates import rank_candidate_sites
from tools.harness import SHARED

from .measure import ResultTable, format_target, read_sample_raster
from .truth import draw_plots, iter_truth_sets

DESIGNS = ((40, "spread"), (120, "spread"), (60, "clustered"), (50, "planned"))


def build_twelve_zones(valid: np.ndarray) -> np.ndarray:
    """Return masks (zone, row, column) of the zones of a 3 x 4 grid that have `valid` cells."""
    rows, cols = np.indices(valid.shape)
    labels = rows * 3 // valid.shape[0] * 4 + cols * 4 // valid.shape[1]
    return np.array([labels == zone for zone in np.unique(labels[valid])])


def check_mean_coverage(draws: int) -> None:
    """Print the confidence interval coverage of estimated means over `draws` samples per design.

    The relative efficiency is the MSE of the sample mean divided by the MSE of `estimate_totals`.
    """
    table = ResultTable(
        "Plots", "Set", "Relative efficiency", "Coverage, whole area", "Coverage, zones", "Target"
    )
    for count, design in DESIGNS:
        results_by_set = []
        for name, image, truth in iter_truth_sets():
            valid, rows = np.isfinite(truth), []
            zones = build_twelve_zones(valid)
            expected = np.array([np.nanmean(truth[zone]) for zone in (*zones, valid)])
            for seed in range(draws):
                rng, weights = np.random.default_rng([seed, count]), None
                plots = draw_plots(valid, count, design, rng)
                plot_mean_error = np.nanvar(truth) / count  # the MSE of a random sample's mean
                if design == "planned":
                    plan = plan_plots(image, count, seed=seed)
                    plots, weights = plan.cells.astype(np.int64), plan["weight"]
                values = truth[tuple(plots.T)]
                if design == "clustered":
                    plot_mean_error = (values.mean() - expected[-1]) ** 2
                model = upscale_plots(image, plots, {"y": values}, weights=weights).details.model
                totals = estimate_totals(image, model, zones=zones)
                is_covered = (totals["lower"] <= expected) & (expected <= totals["upper"])
                error = (totals["mean"][-1] - expected[-1]) ** 2
                rows.append((plot_mean_error, error, is_covered[-1], is_covered[:-1].mean()))
            plot_mean_error, error, *is_covered = np.mean(rows, axis=0)
            results_by_set.append((plot_mean_error / error, *is_covered))
            table.print_row(
                f"{count} {design}",
                name,
                f"{plot_mean_error / error:.1f}x",
                *_format_percents(is_covered),
                "",
            )
        relative_efficiency, *is_covered = np.mean(results_by_set, axis=0)
        is_met = all(0.85 <= fraction <= 0.96 for fraction in is_covered) and (
            design != "spread" or relative_efficiency >= 3
        )
        target = format_target("85 to 96%" + ", 3x" * (design == "spread"), is_met)
        table.print_row(
            f"{count} {design}",
            "mean",
            f"{relative_efficiency:.1f}x",
            *_format_percents(is_covered),
            target,
        )


def _format_percents(fractions: list[float]) -> list[str]:
    return [f"{fraction:.0%}" for fraction in fractions]


def check_class_area_coverage(draws: int, by_class: bool) -> None:
    """Print the confidence interval coverage of class areas over `draws` training samples.

    `by_class` stratifies each sample equally by class; otherwise it is a simple random sample.
    """
    image, truth = (
        read_sample_raster()[:, 300:600, 400:700],
        read_sample_raster("gewata/tree_cover_vcf.tif"),
    )
    classes = np.digitize(truth[300:600, 400:700], [30, 50, 70])
    zones, rows = build_twelve_zones(classes >= 0), []
    expected = np.array(
        [
            100 * np.bincount(classes[zone], minlength=4) / zone.sum()
            for zone in (*zones, classes >= 0)
        ]
    )
    for seed in range(draws):
        rng = np.random.default_rng(seed)
        pools = [classes == kind for kind in range(4)] if by_class else [classes >= 0]
        plots = np.vstack([draw_plots(kind, 200 // len(pools), "spread", rng) for kind in pools])
        model = classify(image, plots, classes[tuple(plots.T)]).details.model
        totals = estimate_totals(image, model, zones=zones)
        lower, upper = (totals[end].reshape(expected.shape) for end in ("lower", "upper"))
        is_covered = (lower <= expected) & (expected <= upper)
        rows.append((is_covered[-1].mean(), is_covered[:-1].mean()))
    whole_area_coverage, zone_coverage = _format_percents(np.mean(rows, axis=0))
    design_label = "50 examples each" if by_class else "200 random examples"
    print(
        f"\nFour classes of `gewata`, {design_label}: coverage is {whole_area_coverage} for the "
        f"whole area, and {zone_coverage} for zones.\n"
    )


def compare_planned_with_random(draws: int) -> None:
    """Print the MSE of the mean of 50 plots from `plan_plots`, relative to random sampling."""
    table, ratios = (
        ResultTable("Set", "Variance of 50 planned plots over random ones", "Target"),
        [],
    )
    for name, image, truth in iter_truth_sets():
        plans = (plan_plots(image, 50, seed=seed).cells.astype(np.int64) for seed in range(draws))
        errors = [truth[tuple(cells.T)].mean() - np.nanmean(truth) for cells in plans]
        ratios.append(np.mean(np.square(errors)) / (np.nanvar(truth) / 50))
        table.print_row(name, f"{ratios[-1]:.2f}", "")
    table.print_row(
        "mean", f"{np.mean(ratios):.2f}", format_target("0.45", np.mean(ratios) <= 0.45)
    )


def check_p_value_calibration(draws: int) -> None:
    """Print how often `evaluate_proxy` is significant in `draws` null hypothesis simulations."""
    p_values = []
    for seed in range(draws):
        rng = np.random.default_rng(seed)
        proxy = ndimage.binary_dilation(rng.random((300, 300)) < 2.5e-4, iterations=2)
        sites = (rng.integers(10, 290, (10, 1, 2)) + rng.integers(-6, 7, (10, 6, 2))).reshape(-1, 2)
        p_values.append(evaluate_proxy(proxy, sites, buffer=15).table["p"][-1])
    fractions = [
        f"{np.mean(np.less_equal(p_values, p)):.1%} at most {p}" for p in (0.01, 0.05, 0.2, 0.5)
    ]
    print(f"\nP for random proxies and ten clusters of six sites: {', '.join(fractions)}.\n")


def rank_village_candidates() -> None:
    """Train `land_use_proxy` on each village, and print how many other villages it finds.

    A village is found if it overlaps one of the ten highest-ranked candidate polygons.
    """
    image = open_raster(SHARED / "data/amazon_s2_lonlat/sentinel2.tif")
    layer = read_features(SHARED / "data/amazon_s2_lonlat/training_polygons.gpkg", "", image.grid)
    shapes = [
        s
        for s, kind in zip(layer.shapes, layer.read_strings("class"), strict=True)
        if kind == "village"
    ]
    masks = np.array([shape.rasterize_mask(image.grid, image.grid.window) for shape in shapes])
    table = ResultTable(
        "Trained on village",
        "Others touched by the first ten",
        "Percent of the area in those",
        "Hits",
        "P",
    )
    for index, shape in enumerate(shapes):
        training, other_villages = Features("", [0], [shape]), shapes[:index] + shapes[index + 1 :]
        sites = Features("", range(len(other_villages)), other_villages)
        details = land_use_proxy(image, training, sites=sites).details
        with Engine() as engine:
            outlines = rank_candidate_sites(details.similarity, training, engine).polygons()[:10]
        is_candidate = np.any(
            [Geometry(wkb, "").rasterize_mask(image.grid, image.grid.window) for wkb in outlines],
            axis=0,
        )
        touched = np.delete((masks & is_candidate).any(axis=(1, 2)), index)
        _, tested, hits, p = details.evaluation.table.rows()[-1]
        table.print_row(
            index + 1,
            f"{touched.sum()} of {len(other_villages)}",
            f"{is_candidate.mean():.1%}",
            f"{hits} of {tested}",
            f"{p:.2g}",
        )


def run_suite() -> None:
    """Print interval coverage, sampling efficiency, P value calibration and village detection."""
    check_mean_coverage(20)
    check_class_area_coverage(20, by_class=False)
    check_class_area_coverage(20, by_class=True)
    compare_planned_with_random(200)
    check_p_value_calibration(400)
    rank_village_candidates()
