"""`maptrend` on ten simulated years of real scenes, and its speed and memory."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import rasterio
from scipy import ndimage, stats

from landgrain.core import map_trend, upscale_plots
from landgrain.core.workflows.map_trend.theil_sen import fit_theil_sen
from tools.files import read_raster
from tools.harness import SHARED

from .measure import (
    TILED,
    ResultTable,
    format_target,
    get_scratch_directory,
    measure_end_to_end,
    measure_interleaved,
    save_scratch_raster,
    tile_by_mirroring,
)
from .truth import draw_plots

YEARS = np.arange(2015, 2025)
AGES = (YEARS - YEARS[0])[:, None, None]
BREAK_YEAR = 2021
BREAK_SIZE = -30  # the step change, in percentage points
GAP_FRACTION = 0.15
CELL_NOISE = 1.5  # in percentage points, like YEAR_EFFECT
YEAR_EFFECT = 1.5
BAND_NOISE = 0.05  # in standard deviations of a band, as is BAND_OFFSET
BAND_OFFSET = 0.1
BAND_GAIN = 0.05  # the standard deviation of a band's gain
LANDSAT_SHAPE = (7800, 7700)


class Scenario(NamedTuple):
    name: str
    fraction: float  # the fraction of the raster's columns that forms the zone
    slope: float = 0  # in percentage points per year
    has_break: bool = False
    has_year_effects: bool = True
    has_stable_areas: bool = False


SCENARIOS = (
    Scenario("No trend", 1),
    Scenario("A third rises", 1 / 3, 1),
    Scenario("A third rises, `STABLE_AREAS`", 1 / 3, 1, has_stable_areas=True),
    Scenario("A third rises, calibrated", 1 / 3, 1, has_year_effects=False),
    Scenario("All rises", 1, 1),
    Scenario("All rises, calibrated", 1, 1, has_year_effects=False),
    Scenario("Abrupt loss", 0.1, has_break=True),
)


def add_gaps(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `values` (year, band, row, column) with cloud-like patches of NaN."""
    shape = (len(values), 1, *values.shape[2:])
    clouds = ndimage.gaussian_filter(rng.normal(size=shape), (0, 0, 5, 5))
    return np.where(clouds > np.quantile(clouds, 1 - GAP_FRACTION), np.nan, values)


def select_zone(scenario: Scenario, shape: tuple[int, ...]) -> np.ndarray:
    """Return a mask of `shape` that selects the scenario's fraction of the leftmost columns."""
    return np.indices(shape)[1] < scenario.fraction * shape[1]


def simulate_band(
    scenario: Scenario, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, dict]:
    """Return the true change (year, row, column), the series and options, from Siberian NDVI."""
    ndvi = 2 * read_raster(SHARED / "data/siberia_ndvi/ndvi.tif")[0, 50:170, 300:420]
    change = scenario.slope * AGES + BREAK_SIZE * scenario.has_break * (
        YEARS[0] + AGES >= BREAK_YEAR
    )
    change = change * select_zone(scenario, ndvi.shape)
    values = ndvi + change + rng.normal(0, CELL_NOISE, change.shape)
    values += scenario.has_year_effects * rng.normal(0, YEAR_EFFECT, AGES.shape)
    return change, add_gaps(values[:, None], rng), {}


def simulate_images(
    scenario: Scenario, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, dict]:
    """Like `simulate_band`, for a model of tree cover in Berlin that 120 plots train.

    A cell's spectrum and cover are mixed linearly with those of a real cell of dense trees or, for
    a loss, of no trees.
    """
    crop = np.s_[:, 150:250, 60:160]
    image, fractions = (
        read_raster(SHARED / f"data/berlin/{name}.tif")[crop] for name in ("predictors", "truth")
    )
    cover = fractions[3]
    plots = draw_plots(np.isfinite(cover), 120, "spread", rng)
    fields = {"tree": cover[tuple(plots.T)]}
    model = upscale_plots(image, plots, fields, units="percent").details.model
    donors = np.argwhere(cover < 1 if scenario.has_break else cover > 85)
    rows, cols = rng.choice(donors, cover.shape).transpose(2, 0, 1)
    difference = cover[rows, cols] - cover
    if scenario.has_break:
        weights = (YEARS[0] + AGES >= BREAK_YEAR) * (difference < BREAK_SIZE)
    else:
        weights = scenario.slope * AGES / np.where(difference > AGES.max(), difference, np.inf)
    weights = weights * select_zone(scenario, cover.shape)
    images = image + weights[:, None] * (image[:, rows, cols] - image)
    band_std = np.nanstd(image, axis=(1, 2), keepdims=True)
    images += BAND_NOISE * band_std * rng.normal(size=images.shape)
    if scenario.has_year_effects:
        gains, offsets = rng.normal(size=(2, *images.shape[:2], 1, 1))
        gains[0] = offsets[0] = 0
        images = images * (1 + BAND_GAIN * gains) + BAND_OFFSET * band_std * offsets
    return weights * difference, add_gaps(images, rng), {"model": model}


def score_draw(simulate, scenario: Scenario, seed: int) -> list[float]:
    """Return the metrics of one simulation, in the order of the columns of `print_accuracy`."""
    change, images, options = simulate(scenario, np.random.default_rng(seed))
    zone = select_zone(scenario, change.shape[1:])
    if scenario.has_stable_areas:
        options["stable_areas"] = ~select_zone(Scenario("", 0.8), zone.shape)
    result = map_trend(np.vstack(images), dates=YEARS, zones=[zone], **options)
    _, _, _, trend, break_year, _ = np.asarray(result)
    is_mapped = np.isfinite(trend)
    is_changed = is_mapped & (change[-1] != 0)
    is_stable = is_mapped & ~is_changed
    true_slope = stats.linregress(YEARS, change[:, zone & is_mapped].mean(axis=1)).slope
    slope, lower, upper = (
        result.details.estimates[name][0] for name in ("slope", "lower", "upper")
    )
    if scenario.has_break:
        # A break under a gap can be dated only to the next valid year.
        is_valid_after = np.isfinite(images[:, 0]) & (YEARS[0] + AGES >= BREAK_YEAR)
        is_found = break_year == YEARS[is_valid_after.argmax(axis=0)]
        is_gradual = is_stable
    else:
        is_found, is_gradual = trend == 1, is_mapped
    return [
        (trend[is_stable] != 0).mean() if is_stable.any() else np.nan,
        is_found[is_changed].mean() if is_changed.any() else np.nan,
        np.isfinite(break_year[is_gradual]).mean(),
        lower <= true_slope <= upper,
        true_slope,
        slope,
        upper - lower,
    ]


def iter_accuracy_rows(band_draws: int, model_draws: int) -> Iterator[list[str]]:
    """Yield a table row for each data set and scenario, with means over the draws."""
    for name, simulate, draws in (
        ("Band", simulate_band, band_draws),
        ("Model", simulate_images, model_draws),
    ):
        for scenario in SCENARIOS if draws else ():
            means = np.mean([score_draw(simulate, scenario, seed) for seed in range(draws)], axis=0)
            flagged, found, _, coverage = means[:4]
            is_met = (
                not flagged >= 0.01
                and coverage >= 0.85
                and (found >= 0.9 or not scenario.has_break)
            )
            yield [
                name,
                scenario.name,
                *("" if np.isnan(value) else f"{value:.1%}" for value in means[:4]),
                *(f"{value:.2f}" for value in means[4:]),
                format_target("under 1% flagged, 85% held, 90% of years", is_met),
            ]


def print_accuracy(band_draws: int = 100, model_draws: int = 5) -> None:
    table = ResultTable(
        *("Input", "Scenario", "Stable cells flagged", "Changed cells found", "False breaks"),
        *("Interval holds", "True slope", "Estimate", "Width", "Target"),
    )
    for row in iter_accuracy_rows(band_draws, model_draws):
        table.print_row(*row)


def simulate_stored_years(year_count: int, side: int) -> np.ndarray:
    """Return int16 NDVI times 10,000 as (year, `side`, `side`), with noise and -9999 in gaps."""
    rng = np.random.default_rng(0)
    ndvi = tile_by_mirroring(read_raster(SHARED / "data/siberia_ndvi/ndvi.tif")[0], (side, side))
    years = np.empty((year_count, side, side), np.int16)
    for year in years:
        year[:] = 150 * ndvi + rng.normal(0, 200, ndvi.shape)
        year[np.kron(rng.random((side // 50,) * 2) < GAP_FRACTION, np.ones((50, 50), bool))] = -9999
    return years


def print_speed(table: ResultTable) -> None:
    """Print the speed for 20 dates: of the kernel against SciPy, and of a run against its I/O."""
    stored = simulate_stored_years(20, 2000)
    times = np.arange(20.0)
    values = np.where(stored == -9999, np.float32(np.nan), stored)[:, :100].reshape(20, -1)

    def fit_with_scipy() -> None:
        for cell in values[:, ::200].T:
            is_valid = ~np.isnan(cell)
            stats.theilslopes(cell[is_valid], times[is_valid], 0.9)
            stats.kendalltau(times[is_valid], cell[is_valid])

    seconds, scipy_seconds = measure_interleaved(
        partial(fit_theil_sen, values, times, 0.9), fit_with_scipy
    )
    table.add_speedup(
        "20 dates, 200,000 cells", seconds, "SciPy, extrapolated", 200 * scipy_seconds, 200
    )

    names = [f"ndvi_{2000 + index}" for index in range(20)]
    path = save_scratch_raster(
        "years", stored, [*TILED, "COMPRESS=DEFLATE"], names=names, nodata=-9999
    )
    output_path = get_scratch_directory() / "trend.tif"
    trend = map_trend(path)

    def read_and_write() -> None:
        with rasterio.open(path) as dataset:
            dataset.read()
        trend.save(output_path)

    seconds, baseline = measure_interleaved(
        lambda: map_trend(path).save(output_path), read_and_write, rounds=2
    )
    table.add_time_ratio("20 dates, 4 million cells", seconds, "reading and writing", baseline, 2)


def print_memory(table: ResultTable, shape: tuple[int, int] = LANDSAT_SHAPE) -> None:
    """Print the peak memory of `qgis_process` for 40 years of `shape` cells, in a file each."""
    paths = [
        save_scratch_raster(
            f"ndvi_{1985 + index}",
            tile_by_mirroring(year, shape),
            [*TILED, "COMPRESS=ZSTD", "ZSTD_LEVEL=1"],
            nodata=-9999,
        )
        for index, year in enumerate(simulate_stored_years(40, 1000))
    ]
    usage = measure_end_to_end("maptrend", INPUT=paths, ESTIMATES="{out}/zones.gpkg")
    table.add_resource_limit(f"40 years of {shape[0]:,} x {shape[1]:,} cells", usage)


def run_suite() -> None:
    """Print the accuracy in each scenario, then the speed and memory."""
    print_accuracy()
    print()
    table = ResultTable()
    print_speed(table)
    print_memory(table)
