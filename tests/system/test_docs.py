"""The manual's examples run unchanged on the generated savanna, and agree with its true cover."""

import html
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.cluster import KMeans

from landgrain import core
from tests.support.manual import PAGES, extract_examples
from tools.files import read_band_names, read_raster, read_table
from tools.harness import CHECKOUT, LocalDask, plugin_path
from tools.landscape import Savanna

SCHEDULER = "tcp://127.0.0.1:8786"


def compute_r2(path, band_index=0, truth_index=0):
    """Return the R² of a band of the raster `path` against a band of true_cover.tif."""
    predicted = read_raster(path)[band_index]
    truth = read_raster("true_cover.tif")[truth_index]
    return 1 - np.nanmean((predicted - truth) ** 2) / truth.var()


def raster_equals(path, expected):
    return np.array_equal(read_raster(path), expected, equal_nan=True)


def interval_contains_true_mean(row):
    """Return whether the confidence interval in `row` contains the true mean woody cover."""
    return row["lower"] < read_raster("true_cover.tif")[0].mean() < row["upper"]


def compute_interval_coverage(path):
    """Return the fraction of cells whose true woody cover is between the two bands of `path`."""
    (lower, upper), truth = read_raster(path), read_raster("true_cover.tif")[0]
    return np.mean((lower <= truth) & (truth <= upper))


def compute_exceedance_skill(path, cutoff):
    """Return the Brier skill score of the probabilities in `path` of woody cover above `cutoff`."""
    is_above = read_raster("true_cover.tif")[0] > cutoff
    return 1 - np.mean((read_raster(path)[0] - is_above) ** 2) / is_above.var()


def compute_class_accuracy(path):
    """Return the fraction of cells of the raster `path` that have the true dominant class."""
    # Codes follow the sorted names: bare, grassland, woodland.
    true_codes = np.array([3, 2, 2, 1])[read_raster("true_cover.tif").argmax(axis=0)]
    return np.mean(read_raster(path)[0] == true_codes)


def compute_type_efficiency(path):
    """Return the variance in true cover between the types of raster `path`, as a fraction of that
    between as many k-means clusters of the true cover itself.
    """
    types = read_raster(path).ravel()
    cover = read_raster("true_cover.tif")[:3].reshape(3, -1).T
    clusters = KMeans(len(np.unique(types)), n_init=1, random_state=0).fit(cover)
    within = sum(cover[types == code].var(0).sum() * np.sum(types == code) for code in set(types))
    total = cover.var(axis=0).sum() * len(cover)
    return (total - within) / (total - clusters.inertia_)


# Maps each page to a predicate for each file that its commands write, except reports and models.
FILE_CHECKS = {
    "README.md": {"woody.tif": lambda path: compute_r2(path) > 0.8},
    "accuracy-assessment.md": {
        "classes.tif": lambda path: compute_class_accuracy(path) > 0.8,
        "areas.gpkg": lambda path: (
            read_table(path)[0]["overall_lower"]
            < compute_class_accuracy("classes.tif")
            < read_table(path)[0]["overall_upper"]
        ),
        "matrix.csv": lambda path: sum(int(row["count"]) for row in read_table(path)) == 300,
    },
    "change.md": {
        "woody_then.tif": lambda path: compute_r2(path) > 0.8,
        # The slices select the centres of the areas of simulated woody cover loss and gain.
        "change.tif": lambda path: (
            np.nanmean(read_raster(path)[0, 65:80, 155:180]) < -5
            and np.nanmean(read_raster(path)[0, 172:188, 64:80]) > 5
        ),
        "change.csv": lambda path: len(read_table(path)) == 10,
    },
    "classes.md": {"classes.tif": lambda path: compute_class_accuracy(path) > 0.8},
    "cluster.md": dict.fromkeys(
        ["textures.tif", "textures.vrt"],
        lambda path: raster_equals(path, core.glcm_textures("satellite.tif")),
    ),
    "communities.md": {
        "axes.tif": lambda path: read_band_names(path) == ["axis_1", "axis_2", "axis_3"],
        "types.tif": lambda path: compute_type_efficiency(path) > 0.7,
        "diversity.tif": lambda path: 3 < np.nanmean(read_raster(path)[0]) <= 5,
    },
    "field-plan.md": {
        "plan.gpkg": lambda path: len(read_table(path)) == 40,
        "plan.gpx": lambda path: len(read_table(path)) == 40,
    },
    "glcm-textures.md": {
        "textures.tif": lambda path: raster_equals(
            path,
            core.glcm_textures(
                "satellite.tif", bands=[4], measures=["entropy", "contrast"], window=7
            ),
        ),
        "scales.tif": lambda path: raster_equals(
            path,
            core.glcm_textures("satellite.tif", bands=[4], measures="entropy", windows=[7, 15, 31]),
        ),
        "farm_textures.gpkg": lambda path: read_table(path)[0]["nir_contrast"] > 0,
    },
    "inputs.md": {
        "woody_in_reserve.tif": lambda path: 0.3 < np.isfinite(read_raster(path)).mean() < 1
    },
    "land-use.md": {
        "farms.tif": lambda path: 0 < np.nanmean(read_raster(path)[0]) < 0.1,
        "similarity.tif": lambda path: np.nanmax(read_raster(path)) == 1,
        "hits.csv": lambda path: int(read_table(path)[-1]["hits"]) == 5,
    },
    "patches.md": {"green.gpkg": lambda path: min(row["area_ha"] for row in read_table(path)) >= 2},
    "scenes.md": {
        "reflectance.tif": lambda path: (
            read_band_names(path)[-1] == "ndvi" and 0.2 < np.nanmean(read_raster(path)[3]) < 0.35
        )
    },
    "structural-diversity.md": {
        "diversity.tif": lambda path: raster_equals(
            path, core.structural_diversity("ndvi.tif", band=2)
        ),
        "scales.tif": lambda path: raster_equals(
            path,
            core.structural_diversity(
                "ndvi.tif", recipe="lines", windows=[7, 13, 25], shape="disc"
            ),
        ),
    },
    "validation.md": {
        "woody_map.tif": lambda path: compute_r2(path) > 0.8,
        "woody_limits.tif": lambda path: compute_interval_coverage(path) > 0.91,
        "above_60.tif": lambda path: compute_exceedance_skill(path, 60) > 0.5,
    },
    "trend.md": {
        "woody_2017.tif": lambda path: compute_r2(path) > 0.8,
        # Woody cover rises by 1.5 points a year in the southern third, which zone H lies in.
        "trend.tif": lambda path: 1 < np.nanmedian(read_raster(path)[0, 165:]) < 2,
        "trend.gpkg": lambda path: (
            read_table(path)[7]["lower"] < 1.5 < read_table(path)[7]["upper"]
        ),
    },
    "texture-models.md": {
        "canopy.tif": lambda path: (
            abs(np.nanmean(read_raster(path)) - 100 * Savanna().photos[2].crowns.mean()) < 5
        ),
        "models.csv": lambda path: {row["field"] for row in read_table(path)} == {"canopy"},
    },
    "time-series.md": {
        "smooth.tif": lambda path: np.isfinite(read_raster(path)).all(),
        "seasons.tif": lambda path: "greenup" in " ".join(read_band_names(path)),
    },
    "totals.md": {
        "woody_plots.tif": lambda path: compute_r2(path) > 0.8,
        "totals.gpkg": lambda path: interval_contains_true_mean(read_table(path)[-1]),
    },
    "tutorial.md": {
        f"{name}.tif": lambda path, factor=factor: raster_equals(
            path, core.structural_diversity("ndvi.tif", band=2, aggregate=factor)
        )
        for name, factor in (("fine", 1), ("medium", 2), ("coarse", 6))
    },
    "upscaling.md": {
        "cover.tif": lambda path: compute_r2(path) > 0.8 and compute_r2(path, 1, 3) > 0.7
    },
    "woody-cover.md": {
        "woody.tif": lambda path: compute_r2(path) > 0.8,
        "again.tif": lambda path: raster_equals(path, read_raster("woody.tif")),
    },
}
# Maps each page to one expression per Python example, which must be true after that example.
PYTHON_CHECKS = {
    "cluster.md": ["(clusters == kmeans('satellite.tif')).all()"],
    "communities.md": ["len(species.names) == 5 and axes.details.type_accuracy > 0.6"],
    "glcm-textures.md": [
        "np.isfinite(glcm_textures(image)[:, 10:-10, 10:-10]).all()",
        "len(table.rows()) == 1 and table['nir_contrast'][0] > 0",
    ],
    "land-use.md": ["proxy[10:14, 10:14].all() and np.nanmax(similarity) == 1"],
    "python.md": [
        "cover.names == ('woody', 'bare') and cover.details.validation.headline.score().r2 > 0.7",
        "len(plan.rows()) == 40 and patches['area_ha'].min() >= 2",
        "woody.details.validation.headline.score().r2 > 0.5",
    ],
    "scenes.md": ["len(found.names) == 14 and 50 < found.details.clear <= 100"],
    "structural-diversity.md": ["found.shape == (1, 40, 50) and found.details.domain_value > 0"],
    "texture-models.md": ["found.details.validation.headline.score().r2 > 0.7"],
    "time-series.md": ["np.isfinite(smooth).all() and len(smooth.names) > 20"],
    "totals.md": [
        "estimate_totals('satellite.tif', model, zones='units.gpkg')['zone'][-1] == 'all'"
    ],
    "upscaling.md": ["cover.shape == (1, 40, 50) and abs(cover - 100 * image[0]).mean() < 10"],
    "validation.md": [
        "(limits[0] <= limits[1]).all() and 0 <= probability.min() < 0.1 < 0.9 < probability.max()"
    ],
    "woody-cover.md": ["abs(cover - image.mean(axis=0)).mean() < 2 and (lower <= upper).all()"],
}


def list_commands(page):
    """Return the shell examples of the manual page `page` that start with `qgis_process`."""
    return [code for code in extract_examples(page, "sh") if code.startswith("qgis_process")]


@pytest.fixture(scope="module")
def savanna_directory(tmp_path_factory):
    """The directory of the synthetic savanna dataset that the manual's examples use."""
    return Savanna().save(tmp_path_factory.mktemp("data"))["satellite"].parent


@pytest.fixture(scope="module")
def dask():
    """A local Dask cluster with one worker."""
    with LocalDask() as cluster:
        cluster.add_workers(1)
        yield cluster


@pytest.fixture
def run_example(savanna_directory, qgis_process, tmp_path, monkeypatch, request):
    """A function `(program, code)` that runs an example in a copy of the savanna dataset, and
    asserts that it succeeds.
    """
    monkeypatch.chdir(shutil.copytree(savanna_directory, tmp_path / "data"))
    environment = qgis_process.environment | {"LANDGRAIN": str(CHECKOUT)}
    environment["PYTHONPATH"] += f":{plugin_path()}"

    def run_example(program, code):
        if SCHEDULER in code:
            code = code.replace(SCHEDULER, request.getfixturevalue("dask").address)
        process = subprocess.run([*program, code], env=environment, capture_output=True, text=True)
        assert process.returncode == 0, code + process.stderr

    return run_example


@pytest.mark.parametrize("page", list(filter(list_commands, PAGES)), ids=lambda page: page.name)
def test_commands_write_correct_files(page, run_example):
    commands = list_commands(page)
    named_files = set(re.findall(r"=(\w+\.[a-z]+)\b", " ".join(commands)))
    output_names = {name for name in named_files if not Path(name).exists()}
    for command in commands:
        run_example(["bash", "-ec"], command)
    for name in sorted(output_names):
        if name.endswith(".html"):
            text = html.unescape(Path(name).read_text(encoding="utf-8"))
            assert "<h1>" in text
            assert "data:image/" in text
        elif name.endswith(".json"):
            assert core.load_model(name).inputs.names == tuple(read_band_names("satellite.tif"))
        else:
            assert FILE_CHECKS[page.name][name](name), name


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_examples(page, "python")], ids=lambda page: page.name
)
def test_python_examples_give_correct_results(page, run_example):
    for code, check in zip(extract_examples(page, "python"), PYTHON_CHECKS[page.name], strict=True):
        run_example([sys.executable, "-c"], f"{code}\nimport numpy as np\nassert {check}")
