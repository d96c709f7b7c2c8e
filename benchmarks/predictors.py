"""Accuracy gained from time series and categorical predictors, and errors of phenology dates."""

import numpy as np
from scipy import ndimage

from landgrain import core
from tools.downloads import generate_clouds, generate_season_curve
from tools.harness import SHARED

from .measure import ResultTable, format_target, read_sample_raster

SURVEYS = {
    "meuse": ["zinc", "om"],
    "eberg": ["sand", "clay"],
    "cookfarm": ["bulk_density", "ph"],
}
FOREST, DRAWS = 2, 10


def check_phenology_timing(table: ResultTable) -> None:
    """Print the error in days of green-up and senescence on a synthetic cloudy NDVI series."""
    rng, days = np.random.default_rng(0), np.arange(2, 365, 8)
    timing = {
        "greenup": rng.uniform(80, 150, (100, 100)),
        "senescence": rng.uniform(230, 300, (100, 100)),
    }
    cloud = generate_clouds((len(days), 100, 100), 1 / 3, 1)
    ndvi = (
        0.2 + 0.6 * generate_season_curve(days, *timing.values()) + rng.normal(0, 0.02, cloud.shape)
    )
    dates = np.datetime64("2021-01-01") + days.astype("m8[D]")
    result = core.time_series(ndvi, dates=dates, clouds=cloud).details.season()
    for name, day in timing.items():
        errors = abs(result[result.names.index(name)] - 1 - day)
        table.add_result(
            f"Day of {name}, every 8 days with a third under cloud",
            f"median error {np.median(errors):.1f} days",
            result=f"95% within {np.quantile(errors, 0.95):.1f} days",
        )


def score_cloudy_series(table: ResultTable) -> None:
    """Print the R² of forest cover maps from a smoothed series and from cloud-free dates only.

    Cover is the forest percentage in 3 x 3 windows. All labelled cells except the training plots
    are scored.
    """
    directory, land_use = (
        SHARED / "data/slovenia_phenology",
        read_sample_raster("slovenia_phenology/lulc.tif"),
    )
    cover = 100 * ndimage.uniform_filter(1.0 * (land_use == FOREST), 3)
    labelled = np.argwhere(ndimage.minimum_filter(land_use, 3) > 0)
    series = core.time_series(
        directory / "ndvi_all_dates.tif", clouds=directory / "cloud_mask_all_dates.tif"
    )
    images = {
        "the cloud-free dates": directory / "ndvi_cloudfree.tif",
        "the smooth series": series,
        "the series and its seasons": [series, series.details.season()],
        "the seasons alone": series.details.season(),
    }

    def compute_map_r2(image: object, count: int, seed: int) -> float:
        """Fit a model on `count` random plots of `image`, and return its R² on the other cells."""
        order = np.random.default_rng(seed).permutation(labelled)
        plots, test_cells = order[:count], tuple(order[count:].T)
        mapped = core.upscale_plots(image, plots, {"forest": cover[tuple(plots.T)]})[0]
        return 1 - np.mean((mapped[test_cells] - cover[test_cells]) ** 2) / cover[test_cells].var()

    for count in (40, 150):
        (baseline_name, baseline_r2), *alternatives = (
            (name, np.mean([compute_map_r2(image, count, seed) for seed in range(DRAWS)]))
            for name, image in images.items()
        )
        for name, score in alternatives:
            target = "" if "alone" in name else format_target("no worse", score >= baseline_r2)
            job = f"slovenia_phenology, {count} plots: R2 from {name}"
            table.add_result(
                job,
                f"{score:.3f}",
                f"{baseline_name}: {baseline_r2:.3f}",
                f"{score - baseline_r2:+.3f}",
                target,
            )


def score_class_rasters(table: ResultTable) -> None:
    """Print the cross-validated R² of the SURVEYS fields with and without categorical rasters."""
    for name, fields in SURVEYS.items():
        directory = SHARED / "data" / name
        for folds_by in ("space", "random"):
            without_classes, with_classes = (
                core.upscale_plots(
                    directory / "predictors.tif",
                    directory / "plots.gpkg",
                    fields,
                    class_input=rasters,
                    folds_by=folds_by,
                ).details.validation.headline
                for rasters in (None, sorted(directory.glob("classes_*.tif")))
            )
            for index, field in enumerate(fields):
                class_r2, baseline_r2 = (
                    with_classes.score(index).r2,
                    without_classes.score(index).r2,
                )
                job = f"{name}, {field}: R2 with its classes, folds by {folds_by}"
                table.add_result(
                    job,
                    f"{class_r2:.3f}",
                    f"without: {baseline_r2:.3f}",
                    f"{class_r2 - baseline_r2:+.3f}",
                )


def run_suite() -> None:
    """Print phenology date errors, and the R² gained from time series and categorical rasters."""
    table = ResultTable()
    check_phenology_timing(table)
    score_cloudy_series(table)
    score_class_rasters(table)
