"""Plot layers in the forms that users supply, through every algorithm that maps fields."""

import html
import re

import numpy as np
import pytest
from osgeo import gdal
from qgis.core import QgsProcessingFeatureSourceDefinition, QgsProject, QgsVectorLayer
from scipy import ndimage

from tools.files import (
    make_box_wkt,
    make_point_wkts,
    read_raster,
    read_table,
    write_raster,
    write_vector,
)

RNG = np.random.default_rng(0)
IMAGE = ndimage.gaussian_filter(RNG.normal(size=(3, 50, 50)), (0, 2, 2))
IMAGE[0, 40:, :10] = np.nan
ROWS, COLS = 3 + 4 * np.array(np.divmod(RNG.choice(81, 14, replace=False), 9))
POINTS = make_point_wkts(ROWS, COLS)
COVER = (50 + 100 * IMAGE[1, ROWS, COLS]).round(1)
ALGORITHMS = {
    "upscaleplots": {"CLUSTERS": 2, "POWER": 2},
    "woodycover": {"METHOD": "median_cart"},
    "texturemodels": {"WINDOW": 3, "PERMUTATIONS": 20},
}


@pytest.fixture(params=ALGORITHMS)
def build_parameters(request, tmp_path):
    """A function `(plots, **overrides)` that returns the keyword arguments of `run`.

    Parametrized over `ALGORITHMS`.
    """
    image = write_raster(tmp_path / "image.tif", IMAGE)
    defaults = {"INPUT": image, "FIELDS": ["cover"], **ALGORITHMS[request.param]}
    return lambda plots, **overrides: (
        {"algorithm": request.param, "PLOTS": plots} | defaults | overrides
    )


@pytest.fixture
def plots(tmp_path):
    """The path of a GeoPackage of 14 valid point plots with the field `cover`."""
    return write_vector(tmp_path / "plots.gpkg", POINTS, cover=COVER)


@pytest.fixture
def assert_same_result(run, build_parameters, plots):
    """A function that asserts that a plot layer gives the same map and R² as `plots`."""
    expected = run(**build_parameters(plots))

    def compare_results(layer, **overrides):
        actual = run(**build_parameters(layer, **overrides))
        np.testing.assert_allclose(
            read_raster(actual["OUTPUT"]), read_raster(expected["OUTPUT"]), rtol=1e-6
        )
        assert actual["R2"] == pytest.approx(expected["R2"])

    return compare_results


def test_other_crs_and_esri_wkt_give_the_same_result(assert_same_result, plots, tmp_path):
    with gdal.ExceptionMgr():
        gdal.VectorTranslate(str(tmp_path / "degrees.gpkg"), str(plots), dstSRS="EPSG:4326")
        gdal.VectorTranslate(str(tmp_path / "esri.shp"), str(plots))
    assert "WGS_1984_UTM" in (tmp_path / "esri.prj").read_text()
    assert_same_result(tmp_path / "degrees.gpkg")
    assert_same_result(tmp_path / "esri.shp")


def test_unusable_plots_are_excluded_and_listed(run, assert_same_result, tmp_path):
    shapes = (
        POINTS + make_point_wkts([-2, 20, 45], [20, -1, 5]) + [None] + make_point_wkts([20], [20])
    )
    layer = write_vector(tmp_path / "some.gpkg", shapes, cover=[*COVER, 9, 9, 9, 9, None])
    assert_same_result(layer, REPORT=tmp_path / "report.html")
    for fragment in (
        "outside the raster: feature 15, 16",
        "feature 17",
        "no geometry: feature 18",
        "no value: feature 19",
    ):
        assert fragment in run.log
    assert "no geometry: feature 18." in (tmp_path / "report.html").read_text()


def test_too_few_plots_are_rejected_with_the_counts(run, build_parameters, tmp_path):
    layer = write_vector(
        tmp_path / "few.gpkg", POINTS[:7] + make_point_wkts([-5] * 3, [1] * 3), cover=COVER[:10]
    )
    assert re.search(
        "7 of the 10 .*3 outside.* 8", run.get_error_message(**build_parameters(layer))
    )


@pytest.mark.parametrize("geometry_type", ["multipoint", "3d", "tiny", "bowtie"])
def test_unusual_geometry_types_are_accepted(assert_same_result, tmp_path, geometry_type):
    bowtie = [(2, 2), (9, 9), (9, 2), (2, 9), (2, 2)]

    def build_wkt(point, row, col):
        """Return WKT of `geometry_type` inside the cell (`row`, `col`) of the WKT `point`."""
        x, y = map(float, point[7:-1].split())
        return {
            "multipoint": f"MULTIPOINT (({x} {y}), ({x + 1} {y}))",
            "3d": f"POINT Z ({x} {y} 812)",
            "tiny": make_box_wkt(row + 0.1, col + 0.1, row + 0.2, col + 0.2),
            "bowtie": f"POLYGON (({', '.join(f'{x + i} {y + j}' for i, j in bowtie)}))",
        }[geometry_type]

    assert_same_result(
        write_vector(tmp_path / "odd.gpkg", list(map(build_wkt, POINTS, ROWS, COLS)), cover=COVER)
    )


def test_plots_in_one_cell_or_group_share_a_fold(run, build_parameters, tmp_path):
    sites = ["", "", "a", "a", *"bcdefghijk", ""]
    layer = write_vector(
        tmp_path / "twice.gpkg", POINTS + POINTS[:1], cover=[*COVER, 5], site=sites
    )
    run(
        **build_parameters(
            layer, GROUP_FIELD="site", FOLDS_BY="random", VALIDATION=tmp_path / "held.gpkg"
        )
    )
    folds = [row["fold"] for row in read_table(tmp_path / "held.gpkg")]
    assert (folds[0], folds[2], len(set(folds))) == (folds[14], folds[3], 13)


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), ("\t", ",")])
def test_csv_with_numbers_as_text_is_parsed(assert_same_result, tmp_path, separator, decimal):
    values = [f" {value} ".replace(".", decimal) for value in COVER] + ["NA", ""]
    rows = zip(
        ["WKT", *POINTS, *make_point_wkts([9, 9], [9, 19])],
        ["recouvrement é", *values],
        strict=True,
    )
    path = tmp_path / "plots.csv"
    path.write_text("\r\n".join(map(separator.join, rows)), encoding="utf-8-sig")
    assert_same_result(path, FIELDS=["Recouvrement É"])
    delimiter = separator.replace("\t", "\\t")
    assert_same_result(
        QgsVectorLayer(
            f"{path.as_uri()}?delimiter={delimiter}&wktField=WKT&crs=EPSG:32736",
            "p",
            "delimitedtext",
        ),
        FIELDS=["recouvrement é"],
    )


def test_csv_with_coordinate_columns_is_parsed(assert_same_result, tmp_path):
    rows = [
        f"{point[7:-1].replace(' ', ',')},{cover}"
        for point, cover in zip(POINTS, COVER, strict=True)
    ]
    (tmp_path / "plots.csv").write_text("\n".join(["x,y,cover", *rows]))
    assert_same_result(tmp_path / "plots.csv")


def test_non_numeric_text_is_rejected_with_its_field_and_feature(
    run, build_parameters, plots, tmp_path
):
    layer = write_vector(tmp_path / "text.gpkg", POINTS, cover=["5", "6", "<1", *["7"] * 11])
    assert "field cover of feature 3 is '<1'" in run.get_error_message(**build_parameters(layer))
    assert "no field height" in run.get_error_message(**build_parameters(plots, FIELDS=["height"]))


def test_constant_field_gives_a_warning_and_a_constant_map(run, build_parameters, tmp_path):
    layer = write_vector(tmp_path / "flat.gpkg", POINTS, cover=[30] * 14)
    results = run(
        **build_parameters(layer, REPORT=tmp_path / "report.html", MODEL=tmp_path / "model.json")
    )
    assert "cover is the same in every plot" in run.log
    assert not results["R2"]
    mapped = read_raster(results["OUTPUT"])[0]
    assert mapped[~np.isnan(mapped)] == pytest.approx(30)


def test_field_names_are_escaped_in_reports_and_tables(run, build_parameters, tmp_path):
    name = '=1+é $\\x$ <script>alert("x")</script>'
    layer = write_vector(tmp_path / "named.gpkg", POINTS, **{name: COVER})
    outputs = {
        "REPORT": tmp_path / "r.html",
        "SCORES": tmp_path / "s.csv",
        "VALIDATION": tmp_path / "v.gpkg",
    }
    run(**build_parameters(layer, FIELDS=[name], **outputs))
    page = outputs["REPORT"].read_text(encoding="utf-8")
    assert "<script" not in page
    assert name in html.unescape(page)
    assert not re.search(r'(src|href)="(?!data:)', page)
    assert read_table(outputs["SCORES"])[0]["field"] == f"'{name}"
    assert read_table(outputs["VALIDATION"])[0]["field"] == name


def test_only_selected_features_are_used(assert_same_result, tmp_path):
    layer = QgsVectorLayer(
        str(
            write_vector(
                tmp_path / "more.gpkg", POINTS + make_point_wkts([30], [30]), cover=[*COVER, 99]
            )
        )
    )
    QgsProject.instance().addMapLayer(layer)
    layer.selectByIds(list(range(1, 15)))
    assert_same_result(QgsProcessingFeatureSourceDefinition(layer.id(), True))
    QgsProject.instance().clear()


def test_test_plot_scores_equal_the_bias_mae_and_rmse_of_the_output_raster_at_those_plots(
    run, build_parameters, plots, tmp_path
):
    rows, cols, truth = [10, 20, 30, ROWS[0]], [12, 22, 32, COLS[0]], np.array([40, 50, 70, 0])
    tests = write_vector(tmp_path / "tests.gpkg", make_point_wkts(rows, cols), cover=truth)
    results = run(**build_parameters(plots, TEST_PLOTS=tests, SCORES="TEMPORARY_OUTPUT"))
    errors = (read_raster(results["OUTPUT"])[0, rows, cols] - truth)[:3]
    actual = next(row for row in results["SCORES"].getFeatures() if row["folds"] == "test plots")
    assert [actual[key] for key in ("n", "bias", "mae", "rmse")] == pytest.approx(
        [3, errors.mean(), abs(errors).mean(), np.sqrt(np.mean(errors**2))], abs=1e-4
    )


def test_outputs_cannot_overwrite_the_plots(run, build_parameters, plots):
    assert "also an input" in run.get_error_message(**build_parameters(plots, VALIDATION=plots))
    for table, is_rejected in (("plots", True), ("held_out", False)):
        parameters = build_parameters(
            plots, VALIDATION=f"ogr:dbname='{plots}' table=\"{table}\" (geom)"
        )
        if is_rejected:
            assert "also an input" in run.get_error_message(**parameters)
        else:
            assert run(**parameters)
    with gdal.ExceptionMgr():
        gdal.VectorTranslate(str(plots.with_suffix(".shp")), str(plots), layers=["plots"])
    assert "also an input" in run.get_error_message(
        **build_parameters(plots.with_suffix(".shp"), REPORT=plots.with_suffix(".dbf"))
    )
    assert [row["cover"] for row in read_table(plots)] == list(COVER)


@pytest.mark.parametrize("name", ["scores", "scores.shp", "scores.what"])
def test_unsupported_table_extension_is_rejected(run, build_parameters, plots, tmp_path, name):
    assert ".gpkg or .csv" in run.get_error_message(
        **build_parameters(plots, SCORES=tmp_path / name)
    )


def test_overlapping_polygons_share_a_fold_and_exclude_test_plots(run, tmp_path):
    """Overlapping training polygons get one fold, and test plots inside any are dropped."""
    image = write_raster(tmp_path / "image.tif", IMAGE[1:])
    shapes = [
        make_box_wkt(0, 0, 20, 20),
        make_box_wkt(0, 1, 20, 21),
        *(make_box_wkt(30, 5 * index, 33, 5 * index + 3) for index in range(8)),
    ]
    tests = write_vector(
        tmp_path / "tests.gpkg", make_point_wkts([0, 30, 45], [0, 5, 45]), cover=[1, 2, 3]
    )
    run(
        "upscaleplots",
        INPUT=[image],
        PLOTS=write_vector(tmp_path / "p.gpkg", shapes, cover=range(10)),
        FIELDS=["cover"],
        TEST_PLOTS=tests,
        FOLDS_BY="random",
        VALIDATION=tmp_path / "v.gpkg",
    )
    folds = [row["fold"] for row in read_table(tmp_path / "v.gpkg")]
    assert (folds[0], len(set(folds))) == (folds[1], 9)
    assert "Left out 2 test plots" in run.log


def test_warning_is_logged_when_all_values_of_a_field_lie_in_one_cross_validation_fold(
    run, tmp_path
):
    layer = write_vector(
        tmp_path / "p.gpkg",
        POINTS,
        a=COVER,
        b=[*COVER[:8], *[None] * 6],
        site=["x"] * 8 + list("abcdef"),
    )
    run(
        "upscaleplots",
        INPUT=[write_raster(tmp_path / "i.tif", IMAGE)],
        PLOTS=layer,
        FIELDS=["a", "b"],
        GROUP_FIELD="site",
        REPORT=tmp_path / "r.html",
    )
    assert "All values of b are in one fold" in run.log
