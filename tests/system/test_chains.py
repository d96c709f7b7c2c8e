"""Each shipped model, through `qgis_process`, gives the same outputs as its separate steps."""

import numpy as np
import pytest

from tests.support.inputs.agency_files import write_landsat_product
from tests.support.inputs.stac import publish_landsat
from tools.downloads import generate_clouds, write_landsat
from tools.files import read_raster, read_table
from tools.harness import CHECKOUT
from tools.landscape import YEARS, Savanna
from tools.stac_servers import serve_catalog, serve_files


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The paths of the files of a synthetic 120 x 120 savanna dataset, keyed by name."""
    return Savanna(120).save(tmp_path_factory.mktemp("savanna"))


@pytest.fixture
def run_chain(qgis_process, tmp_path):
    """A function that runs a model and returns its output paths, keyed by file stem."""

    def run_chain(name, outputs, **inputs):
        paths = {output.split(".")[0]: tmp_path / output for output in outputs}
        qgis_process.run(str(CHECKOUT / "models" / f"{name}.model3"), **inputs, **paths)
        return paths

    return run_chain


def test_photo_to_woody_map_model_equals_its_steps(run_chain, run, data):
    """The bundled Processing model gives the same output as its algorithms run one by one."""
    paths = run_chain(
        "photo_to_woody_map",
        ["classes.tif", "photo_cover.tif", "woody_cover.tif", "report.html"],
        photo=data["photo_3"],
        satellite=data["satellite"],
        woody="1-4",
    )
    classes = run("kmeans", INPUT=[data["photo_3"]], CLUSTERS=30)["OUTPUT"]
    cover = run("coverfraction", REFERENCE=[classes], WOODY="1-4", GRID=data["satellite"])["OUTPUT"]
    np.testing.assert_array_equal(
        read_raster(paths["woody_cover"]),
        run.read_output("woodycover", INPUT=[data["satellite"]], REFERENCE=[cover]),
    )


def test_textures_to_upscaled_plots_model_equals_its_steps(run_chain, run, data, tmp_path):
    """The bundled Processing model gives the same output as its algorithms run one by one."""
    paths = run_chain(
        "textures_to_upscaled_plots",
        ["clusters.tif", "map.tif", "report.html"],
        image=data["photo_3"],
        PLOTS=data["stands"],
        fields="canopy",
    )
    textures = run("glcmtextures", INPUT=data["photo_3"], MEASURES=["mean", "contrast", "entropy"])[
        "OUTPUT"
    ]
    expected = run(
        "upscaleplots",
        INPUT=[textures],
        PLOTS=data["stands"],
        FIELDS=["canopy"],
        CLUSTERS=3,
        CLUSTER_MAP=tmp_path / "c.tif",
    )
    np.testing.assert_array_equal(read_raster(paths["map"]), read_raster(expected["OUTPUT"]))
    np.testing.assert_array_equal(
        read_raster(paths["clusters"]), read_raster(expected["CLUSTER_MAP"])
    )


def test_diversity_at_three_scales_model_equals_its_steps(run_chain, run, data):
    """The bundled Processing model gives the same output as its algorithms run one by one."""
    paths = run_chain(
        "diversity_at_three_scales",
        ["fine.tif", "medium.tif", "coarse.tif"],
        INPUT=data["ndvi"],
        band=2,
    )
    for path, factor in zip(paths.values(), (1, 2, 6), strict=True):
        np.testing.assert_array_equal(
            read_raster(path),
            run.read_output("structuraldiversity", INPUT=data["ndvi"], BAND=2, AGGREGATE=factor),
        )


def test_proxy_to_evaluation_model_equals_its_steps(run_chain, run, data):
    """The bundled Processing model gives the same output as its algorithms run one by one."""
    paths = run_chain(
        "proxy_to_evaluation",
        ["proxy.tif", "hits.gpkg", "report.html"],
        image=data["satellite"],
        training=data["known_farm"],
        sites=data["other_farms"],
        buffer=100,
    )
    proxy = run("landuseproxy", INPUT=[data["satellite"]], TRAINING=data["known_farm"])["OUTPUT"]
    expected = run(
        "evaluateproxy",
        INPUT=proxy,
        SITES=data["other_farms"],
        TRAINING=data["known_farm"],
        BUFFER=100,
    )
    assert read_table(paths["hits"]) == read_table(expected["OUTPUT"])
    assert read_table(paths["hits"])[-1]["hits"] == 5


def test_product_to_cover_to_totals_model_equals_its_steps(run_chain, run, data, tmp_path):
    """The bundled Processing model gives the same output as its algorithms run one by one."""
    scenes = [data["march"], data["april"]]
    outputs = ["cover.tif", "map_report.html", "totals.gpkg", "report.html"]
    inputs = {
        "area": data["reserve"],
        "PLOTS": data["plots"],
        "fields": "woody",
        "zones": data["units"],
    }
    paths = run_chain("product_to_cover_to_totals", outputs, scenes=scenes, **inputs)
    image = run("preparescene", SCENES=scenes, AREA=data["reserve"], INDICES=["ndvi"])["OUTPUT"]
    model_parameters = {"INPUT": [image], "MODEL": tmp_path / "model.json"}
    run("upscaleplots", PLOTS=data["plots"], FIELDS=["woody"], **model_parameters)
    expected = run("estimatetotals", ZONES=data["units"], PERCENT=True, **model_parameters)
    assert read_table(paths["totals"]) == read_table(expected["OUTPUT"])


def test_catalog_to_cover_to_totals_model_equals_its_steps(run_chain, run, data, tmp_path):
    """From plots and a study area alone, the model gives the totals of the products on disk."""
    dates = ["2024-03-10", "2024-04-11"]
    products = [
        write_landsat(tmp_path, Savanna(120).image, cloud, date)
        for date, cloud in zip(dates, generate_clouds((2, 120, 120), 0.2, 1), strict=True)
    ]
    outputs = ["cover.tif", "map_report.html", "totals.gpkg", "report.html"]
    inputs = {"area": data["reserve"], "PLOTS": data["plots"], "fields": "woody"}
    inputs |= {"collection": "landsat-c2-l2", "start": dates[0], "end": dates[1]}
    with serve_files(tmp_path) as server:
        items = [publish_landsat(server, *pair) for pair in zip(products, dates, strict=True)]
        with serve_catalog(server, items):
            paths = run_chain("catalog_to_cover_to_totals", outputs, catalog=server.url, **inputs)
    image = run("preparescene", SCENES=products, AREA=data["reserve"], INDICES=["ndvi"])["OUTPUT"]
    model_parameters = {"INPUT": [image], "MODEL": tmp_path / "model.json"}
    run("upscaleplots", PLOTS=data["plots"], FIELDS=["woody"], **model_parameters)
    expected = run("estimatetotals", PERCENT=True, **model_parameters)
    assert read_table(paths["totals"]) == read_table(expected["OUTPUT"])


def test_two_dates_to_woody_change_model_equals_its_steps(run_chain, run, data, tmp_path):
    """The bundled Processing model gives the same output as its algorithms run one by one."""
    before = data["satellite"]
    after = data["satellite_later"]
    model = tmp_path / "model.json"
    outputs = ["woody_cover.tif", "change.tif", "hectares.gpkg", "report.html"]
    paths = run_chain(
        "two_dates_to_woody_change",
        outputs,
        before=before,
        after=after,
        PLOTS=data["plots"],
        field="woody",
    )
    run("woodycover", INPUT=[before], PLOTS=data["plots"], FIELDS=["woody"], MODEL=model)
    expected = run.read_output("mapchange", BEFORE=[before], AFTER=[after], MODEL=model)
    np.testing.assert_array_equal(read_raster(paths["change"]), expected)


def test_yearly_scenes_to_encroachment_model_finds_the_rising_third(run_chain, data, tmp_path):
    """Woody cover rises by 1.5 points a year on 432 of 1,296 ha, and winter scenes are omitted."""
    products = []
    for year, image in zip(YEARS, Savanna(120).simulate_years(), strict=True):
        for day, reflectance in (("0710", image), ("0110", image[::-1]))[: 1 + year % 2]:
            name = f"LC08_L2SP_190030_{year}{day}_20250101_02_T1"
            write_landsat_product(tmp_path / "scenes" / name, reflectance, name)
            products.append(tmp_path / "scenes" / name)
    paths = run_chain(
        "yearly_scenes_to_encroachment",
        ["woody_cover.tif", "trend.tif", "hectares.gpkg", "report.html"],
        scenes=products,
        plot_scenes=products[0],
        months="6,7,8",
        PLOTS=data["plots"],
        field="woody",
    )
    (row,) = read_table(paths["hectares"])
    assert 0.75 * 432 < row["rising_ha"] < 432  # only significant cells count
    assert np.median(read_raster(paths["trend"])[0, 81:]) == pytest.approx(1.5, rel=0.2)


def test_textures_to_classes_to_hectares_model_equals_its_steps(run_chain, run, data, tmp_path):
    """The bundled Processing model gives the same output as its algorithms run one by one."""
    image = data["satellite"]
    outputs = ["classes.tif", "map_report.html", "hectares.gpkg", "report.html"]
    paths = run_chain(
        "textures_to_classes_to_hectares",
        outputs,
        image=image,
        TRAINING=data["land_cover"],
        field="class",
    )
    textures = run(
        "glcmtextures", INPUT=image, MEASURES=["contrast", "entropy"], WINDOW=7, MIN_VALID=25
    )["OUTPUT"]
    model_parameters = {"INPUT": [image, textures], "MODEL": tmp_path / "model.json"}
    run("classify", TRAINING=data["land_cover"], CLASS_FIELD="class", **model_parameters)
    assert read_table(paths["hectares"]) == read_table(
        run("estimatetotals", **model_parameters)["OUTPUT"]
    )
