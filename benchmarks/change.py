"""Change between two dates: the interval of net change by scenario, clearcuts, and real pairs."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache

import numpy as np
from scipy import ndimage
from scipy.special import stdtrit

from landgrain.core import map_change, open_raster, upscale_plots, woody_cover
from landgrain.core.vector.locating import locate_features
from landgrain.core.vector.reading import read_features
from tests.support.inputs import change_scenarios as scenarios
from tools.files import read_band_names, read_raster
from tools.harness import SHARED

from .measure import ResultTable, format_target
from .truth import draw_plots, iter_truth_sets

FIRST_SEED = 1000  # the tests use lower seeds
SIDE = 40  # cells, of a simulated scene
PLOT_COUNT = 40
NET_THICKENING = 5  # percentage points, over the whole scene
# The kind of change, and the fraction of the scene that it affects.
CHANGES = (
    ("Thickening", 0),
    ("Thickening", 0.2),
    ("Thickening", 0.85),
    ("Thickening", 1),
    ("Clearing", 0.05),
    ("Clearing", 0.5),
    ("Clearing", 1),
)
IDENTICAL = "Same radiometry"
NOISY = "Noise"
SHIFTED = "Gain, offset, noise"
STABLE = "With `STABLE_AREAS`"
OTHER_YEAR = "And a model of a third year"
REMEASURED = f"With {PLOT_COUNT} `PLOTS`"
CONDITIONS = (IDENTICAL, NOISY, SHIFTED, STABLE, OTHER_YEAR, REMEASURED)


@cache
def read_berlin() -> scenarios.Scene:
    """Return the reflectance and tree cover of `berlin`, with the mean spectrum of full cover."""
    image, truth = (read_raster(SHARED / f"data/berlin/{n}.tif") for n in ("predictors", "truth"))
    return scenarios.Scene(image, truth[3], np.nanmean(image[:, truth[3] > 95], axis=1))


def draw_scene(seed: int, rng: np.random.Generator) -> scenarios.Scene:
    """Return a simulated savanna for an even `seed`, and else a random square of `berlin`."""
    if seed % 2 == 0:
        return scenarios.make_scene(seed, SIDE)
    image, cover, endmember = read_berlin()
    is_valid = np.isfinite(image.sum(axis=0) + cover)
    is_centre = ndimage.minimum_filter(is_valid, SIDE + 1, mode="constant")
    is_centre &= ndimage.uniform_filter(np.nan_to_num(cover), SIDE) < 60
    row, column = rng.choice(np.argwhere(is_centre)) - SIDE // 2
    window = np.s_[..., row : row + SIDE, column : column + SIDE]
    return scenarios.Scene(image[window], cover[window], endmember)


def shift_radiometry(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add noise, and one of three shifts: common to the bands, independent, or haze."""
    image = scenarios.add_noise(image, rng)
    band_std = np.nanstd(image, axis=(1, 2), keepdims=True)
    kind = rng.integers(3)
    if kind == 0:
        return scenarios.change_illumination(image, rng)
    if kind == 1:
        gain = rng.uniform(0.9, 1.1, band_std.shape)
        return gain * image + rng.normal(0, 0.3, band_std.shape) * band_std
    # Haze adds most to the first bands, which have the shortest wavelengths, and lowers contrast.
    haze = rng.uniform(-1, 1) * np.geomspace(1, 0.1, len(image))[:, None, None]
    return (1 - 0.1 * haze) * image + haze * band_std[0]


def simulate_change(
    scene: scenarios.Scene, kind: str, is_changed: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the later image and cover, after a change of `kind` in the cells `is_changed`."""
    if kind == "Clearing":
        return scenarios.replace_with_open_cells(scene, is_changed, rng)
    potential_gain = np.mean((100 - scene.cover) * is_changed)
    fraction = min(NET_THICKENING / potential_gain, 1) if is_changed.any() else 0
    return scenarios.mix_with_endmember(scene, is_changed, fraction)


def iter_scenario_results(
    seed: int, conditions: Collection[str]
) -> Iterator[tuple[tuple, list[float]]]:
    """Yield each scenario of one scene and model, as (kind, fraction, condition), and its results.

    They are the true net change, the estimate, its two limits, the width of the interval from the
    plots alone, and the fraction of unchanged cells that is flagged (away from the changed ones).
    """
    rng = np.random.default_rng(seed)
    scene = draw_scene(seed, rng)
    plots = draw_plots(np.isfinite(scene.cover), 60, "spread", rng)
    fields = {"woody": scene.cover[tuple(plots.T)]}
    model = upscale_plots(scene.image, plots, fields, units="percent", threads=1).details.model
    plots = plots[:PLOT_COUNT]  # as in monitoring, the remeasured plots also trained the model
    for kind, fraction in CHANGES:
        is_changed = scenarios.select_changed_cells(scene, fraction, rng)
        image, cover = simulate_change(scene, kind, is_changed, rng)
        shifted = shift_radiometry(image, rng)
        before_values, after_values = scene.cover[tuple(plots.T)], cover[tuple(plots.T)]
        plot_options = {"plots": plots, "before_field": before_values, "after_field": after_values}
        standard_error = np.std(after_values - before_values, ddof=1) / np.sqrt(PLOT_COUNT)
        own_width = 2 * stdtrit(PLOT_COUNT - 1, 0.95) * standard_error
        runs = {
            IDENTICAL: (scene.image, image, {}),
            NOISY: (scene.image, scenarios.add_noise(image, rng), {}),
            SHIFTED: (scene.image, shifted, {}),
            REMEASURED: (scene.image, shifted, plot_options),
        }
        if fraction < 1:
            stable_options = {"stable_areas": ~is_changed}
            runs[STABLE] = scene.image, shifted, stable_options
            runs[OTHER_YEAR] = shift_radiometry(scene.image, rng), shifted, stable_options
        is_stable = ~ndimage.binary_dilation(is_changed)
        for condition, (before, after, options) in runs.items():
            if condition not in conditions:
                continue
            change = map_change(before, after, model, threads=1, **options)
            (row,) = change.details.whole_area_rows
            flags = change.details.map.read(change.details.map.grid.window)[1, is_stable] != 0
            limits = [row[name] for name in ("net", "lower", "upper")]
            flagged = flags.sum() / max(flags.size, 1)
            yield (
                (kind, fraction, condition),
                [np.mean(cover - scene.cover), *limits, own_width, flagged],
            )


def print_scenario_tables(draws: int, plot_draws: int) -> None:
    """Print the coverage and median width of the 90% interval of net change, by scenario.

    The scenarios with plots run in `plot_draws` scenes, and the others in the first `draws`.
    """
    rows = defaultdict(list)
    for index in range(plot_draws):
        conditions = CONDITIONS if index < draws else [REMEASURED]
        for scenario, values in iter_scenario_results(FIRST_SEED + index, conditions):
            rows[scenario].append(values)
    results = {scenario: np.transpose(values) for scenario, values in rows.items()}
    print(f"Coverage (median width in percentage points) in {draws} scenes,")
    print(f"and in {plot_draws} with plots. Target: 85%.\n")
    table = ResultTable("Change", "Area changed", "True net change", *CONDITIONS)
    for kind, fraction in CHANGES:
        cells = dict.fromkeys(CONDITIONS, "")
        for condition in CONDITIONS:
            if (kind, fraction, condition) in results:
                truth, _, lower, upper, *_ = results[kind, fraction, condition]
                coverage = np.mean((lower - 1e-6 <= truth) & (truth <= upper + 1e-6))
                cells[condition] = f"{coverage:.0%} ({np.median(upper - lower):.1f})"
        label = kind if fraction else "None"
        table.print_row(label, f"{fraction:.0%}", f"{truth.mean():.1f}", *cells.values())
    print()
    table = ResultTable(
        "Change",
        "Area changed",
        "Excludes 0, `STABLE_AREAS`",
        "Excludes 0, `PLOTS`",
        "Width over that of the plots alone (target: 0.7)",
        "Unchanged cells flagged, `STABLE_AREAS` (target: 1%)",
    )
    for kind, fraction in CHANGES:
        stable, remeasured = (results.get((kind, fraction, name)) for name in (STABLE, REMEASURED))
        powers = [
            "" if values is None else f"{np.mean((values[2] > 0) | (values[3] < 0)):.0%}"
            for values in (stable, remeasured)
        ]
        _, _, lower, upper, own_width, _ = remeasured
        table.print_row(
            kind if fraction else "None",
            f"{fraction:.0%}",
            *powers,
            f"{np.mean(upper - lower) / own_width.mean():.2f}" if fraction else "",
            "" if stable is None else f"{stable[5].mean():.1%}",
        )


def print_clearcut_table() -> None:
    """Print the classes of clearcuts, made by copying real open cells over real forest cells.

    With plots in the forest only, the clearcuts are outside the model's area of applicability.
    """
    table = ResultTable("Set", "Plots", "Loss", "Unknown", "Gain", "Other cells flagged", "Target")
    sets = [(name, image, truth) for name, image, truth in iter_truth_sets() if len(image) > 1]
    for name, image, truth in [("berlin", *read_berlin()[:2]), *sets]:
        rng = np.random.default_rng(0)
        open_limit, plot_limit, forest_limit = np.nanquantile(truth, [0.1, 0.5, 0.7])
        scene = scenarios.Scene(image, truth, np.zeros(len(image)))
        is_cut = scenarios.select_changed_cells(scene, 0.3, rng) & (truth >= forest_limit)
        later = image.copy()
        rows, columns = rng.choice(np.argwhere(truth <= open_limit), is_cut.sum()).T
        later[:, is_cut] = image[:, rows, columns]
        later = shift_radiometry(later, rng)
        is_stable = np.isfinite(truth) & ~ndimage.binary_dilation(is_cut)
        for label, is_sampled in (
            ("everywhere", np.isfinite(truth)),
            ("forest", truth >= plot_limit),
        ):
            plots = draw_plots(is_sampled, 120, "spread", rng)
            model = upscale_plots(image, plots, {"y": truth[tuple(plots.T)]}).details.model
            classes = np.asarray(map_change(image, later, model)[1])
            fractions = [np.mean(classes[is_cut] == code) for code in (-1, 2, 1)]
            flagged = np.mean(classes[is_stable] != 0)
            target = format_target("80% loss, 1% flagged", fractions[0] >= 0.8 and flagged <= 0.01)
            table.print_row(name, label, *(f"{part:.1%}" for part in (*fractions, flagged)), target)


def summarize_slovenia_change() -> Iterator[str]:
    """Yield the flagged fraction of forest in real Sentinel-2 NDVI pairs, a year or two apart."""
    path = SHARED / "data/slovenia_phenology/ndvi_cloudfree.tif"
    ndvi, days = read_raster(path), np.array(read_band_names(path), "datetime64[D]")
    is_forest = read_raster(path.with_name("lulc.tif"))[0] == 2
    plots = draw_plots(np.isfinite(ndvi[0]), 80, "spread", np.random.default_rng(0))
    for first in np.flatnonzero(days < np.datetime64("2015-10-01")):
        before = ndvi[first : first + 1]
        cover = {"cover": 100 * before[0][tuple(plots.T)]}
        model = upscale_plots(before, plots, cover).details.model
        for years in (1, 2):
            second = abs(days - days[first] - 365 * years).argmin()
            classes = np.asarray(map_change(before, ndvi[second : second + 1], model)[1])
            yield f"{days[first]} to {days[second]}: {np.mean(classes[is_forest] != 0):.1%}"


def summarize_chico_change() -> Iterator[str]:
    """Yield a line of woody gain, loss and net change in Chico, 2018 to 2020, per MIN_AREA.

    The model is trained on the labelled trees of 2018 and equally many cells far from any tree.
    """
    before, after = (SHARED / f"data/naip_chico/chico_{year}_8.tif" for year in (2018, 2020))
    grid = open_raster(before).grid
    tree_features = read_features(before.with_name("chico_2018_8_trees.gpkg"), "trees", grid)
    trees = locate_features(tree_features, grid, 1)[0].astype(np.int64).clip(0, 255)
    is_background = np.ones(read_raster(before).shape[1:], bool)
    is_background[tuple(trees.T)] = False
    background_cells = draw_plots(
        ndimage.distance_transform_edt(is_background) > 12,
        len(trees),
        "spread",
        np.random.default_rng(0),
    )
    cover = {"cover": np.repeat([100.0, 0.0], len(trees))}
    model = woody_cover(
        before, plots=np.vstack([trees, background_cells]), fields=cover
    ).details.model
    for min_area in (None, 0.002):
        (row,) = map_change(before, after, model, min_area=min_area).details.whole_area_rows
        area_summary = ", ".join(
            f"{kind} {row[f'{kind}_ha'] / row['area_ha']:.1%}"
            for kind in ("gain", "loss", "unknown")
        )
        net = f"net {row['net']:.2f} points ({row['lower']:.2f} to {row['upper']:.2f})"
        yield f"MIN_AREA {min_area}: {area_summary}; {net}"


def print_real_pairs() -> None:
    """Print the flagged fractions of real pairs of images, whose ground is mostly unchanged."""
    print("\n`slovenia_phenology`, forest (target: 4%):", *summarize_slovenia_change(), sep="\n\n")
    print("\n`naip_chico`, 2018 to 2020:", *summarize_chico_change(), sep="\n\n")


def run_suite(draws: int = 60) -> None:
    """Print the accuracy of change in `draws` scenes, on clearcuts and on real pairs of images."""
    print_scenario_tables(draws, 2 * draws)
    print()
    print_clearcut_table()
    print_real_pairs()
