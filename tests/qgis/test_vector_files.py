"""Files by path give the same features in Processing and in Python."""

import numpy as np
import pytest
import shapely
from qgis.core import QgsVectorLayer

from landgrain.core import InputError, plan_plots, upscale_plots
from landgrain.core.texture.settings import MEASURES
from landgrain.core.vector.plan_columns import find_plan_weights
from landgrain.core.vector.reading import read_features
from landgrain.core.workflows.polygon_textures import workflow as polygons
from tests.support.inputs.layer_files import (
    TABLE_FORMS,
    append_sheet,
    format_table,
    write_kml,
)
from tests.support.inputs.plot_tables import CELLS, COVER, X, Y, grid, image  # noqa: F401
from tools.files import make_box_wkt, make_point_wkts, read_table, write_raster, write_vector

CELL_HECTARES = 0.09


@pytest.fixture
def read_cover(run, image, tmp_path):
    """Return a function that runs upscaleplots, and reads the observed cover from VALIDATION."""

    def read_cover(plots, validation=tmp_path / "validation.gpkg"):
        parameters = {"INPUT": [image], "FIELDS": ["cover"], "CLUSTERS": 2, "POWER": 2}
        run("upscaleplots", **parameters, PLOTS=plots, VALIDATION=validation)
        layer = QgsVectorLayer(str(validation))
        return [feature["observed"] for feature in layer.getFeatures()]

    return read_cover


def sum_weights(results):
    """Return the total sampling weight, in hectares, of the OUTPUT table of planplots."""
    return sum(row["weight"] for row in read_table(results["OUTPUT"]))


@pytest.mark.parametrize("form", ["sep_line", "title"])
def test_lines_above_the_header_are_skipped(read_cover, tmp_path, form):
    (path := tmp_path / "plots.csv").write_bytes(TABLE_FORMS[form].encode())
    plots = path if form == "title" else QgsVectorLayer(str(path))
    assert read_cover(plots) == pytest.approx(COVER)


def test_non_utf8_table_requires_a_declared_encoding(run, image, tmp_path):
    rows = [
        f"{x};{y};{'степь' if x > np.median(X) else 'тайга'}" for x, y in zip(X, Y, strict=True)
    ]
    path = tmp_path / "plots.csv"
    for encoding in ("utf-16", "cp1251"):
        path.write_bytes("\n".join(["x;y;class", *rows]).encode(encoding))
        assert "not UTF-8" in run.get_error_message("planplots", INPUT=[image], PLOTS=path)
    uri = f"{path.as_uri()}?delimiter=;&xField=x&yField=y"
    parameters = {"INPUT": [image], "CLASS_FIELD": "class"}
    layer = QgsVectorLayer(uri, "plots", "delimitedtext")
    assert "encoding" in run.get_error_message("classify", **parameters, TRAINING=layer)
    layer = QgsVectorLayer(f"{uri}&encoding=windows-1251", "plots", "delimitedtext")
    assert len(read_table(run("planplots", INPUT=[image], PLOTS=layer, COUNT=3)["OUTPUT"])) == 3


def test_the_folders_of_a_kml_are_read_together(run, image, tmp_path):
    folders = {
        "camps": [("camp", make_point_wkts([3], [3])[0])],
        "west": [("a", make_box_wkt(0, 0, 10, 10))],
        "east": [("b", make_box_wkt(20, 20, 30, 40))],
    }
    path, expected = write_kml(tmp_path / "area.kml", folders), 300 * CELL_HECTARES
    assert plan_plots(image, 5, area=path)["weight"].sum() == pytest.approx(expected)
    assert sum_weights(run("planplots", INPUT=[image], COUNT=5, AREA=path)) == pytest.approx(
        expected
    )
    west_only = run("planplots", INPUT=[image], COUNT=5, AREA=f"{path}|layername=west")
    assert sum_weights(west_only) == pytest.approx(100 * CELL_HECTARES)
    rows = read_table(run("polygontextures", INPUT=image, POLYGONS=path)["OUTPUT"])
    assert [(row["Name"], row["cells"]) for row in rows] == [("a", 100), ("b", 200)]
    areas = [shapely.from_wkt(row["shape"]).area for row in rows]
    assert areas == pytest.approx([100 * 900, 200 * 900], rel=1e-4)


def test_multi_layer_file_is_read_only_if_exactly_one_layer_matches(
    run, read_cover, image, tmp_path
):
    path = tmp_path / "survey.gpkg"
    write_vector(path, make_point_wkts([1], [1]), note=["camp"], layer_name="camps")
    write_vector(path, [make_box_wkt(0, 0, 20, 40)], layer_name="boundary")
    write_vector(path, make_point_wkts(*CELLS.T), cover=COVER, layer_name="spring")
    assert read_cover(path, f"{path}|layername=validation") == pytest.approx(COVER)
    with pytest.raises(Exception, match="also an input"):
        read_cover(path, f"{path}|layername=spring")
    assert upscale_plots(image, path, ["cover"], clusters=2, power=2).details.scores["n"][0] == 12
    plan = run("planplots", INPUT=[image], COUNT=5, AREA=path)
    assert sum_weights(plan) == pytest.approx(800 * CELL_HECTARES)
    write_vector(path, make_point_wkts(*CELLS.T), cover=COVER[::-1], layer_name="autumn")
    message = run.get_error_message("upscaleplots", INPUT=[image], PLOTS=path, FIELDS=["cover"])
    assert "spring" in message
    assert "autumn" in message
    with pytest.raises(InputError, match="2 of them could be plots"):
        upscale_plots(image, path, ["cover"])
    assert read_cover(f"{path}|layername=autumn") == pytest.approx(COVER[::-1])


def test_the_sheet_with_coordinates_is_read(run, read_cover, image, tmp_path):
    path = tmp_path / "survey.xlsx"
    append_sheet(path, "notes", "column,meaning\ncover,percent\n")
    append_sheet(path, "spring", format_table(prefix="Survey,2021,\n"))
    assert read_cover(path) == pytest.approx(COVER)
    append_sheet(path, "autumn", format_table())
    assert "notes, spring, autumn" in run.get_error_message("planplots", INPUT=[image], PLOTS=path)


@pytest.mark.parametrize("suffix", ["shp", "csv", "xlsx"])
def test_sampling_plan_weights_are_detected_in_each_file_format(run, image, grid, tmp_path, suffix):
    run("planplots", INPUT=[image], COUNT=128, OUTPUT=tmp_path / f"plan.{suffix}")
    weights = find_plan_weights(read_features(tmp_path / f"plan.{suffix}", "plots", grid))
    assert weights == pytest.approx([1600 * CELL_HECTARES / 128] * 128)


def test_sampling_plan_log_and_report_give_the_hectares_eligible_for_sampling(run, image, tmp_path):
    existing = write_vector(tmp_path / "existing.gpkg", make_point_wkts([10, 30], [10, 30]))
    rows, columns = np.indices((40, 40))
    distances = 30 * np.minimum(*(np.hypot(rows - centre, columns - centre) for centre in (10, 30)))
    is_eligible = distances >= 200
    parameters = {"INPUT": [image], "COUNT": 6, "PLOTS": existing, "MIN_SPACING": 200}
    results = run("planplots", **parameters, REPORT=tmp_path / "plan.html")
    assert sum_weights(results) == pytest.approx(is_eligible.sum() * CELL_HECTARES)
    page = (tmp_path / "plan.html").read_text()
    for text in (run.log, page):
        assert f"represents {is_eligible.sum() * CELL_HECTARES:.0f}" in text
        assert f"({1 - is_eligible.mean():.0%})" in text


@pytest.mark.parametrize("show_plots", [False, True])
def test_report_map_shows_existing_plots_only_with_show_plots(
    run, image, tmp_path, monkeypatch, show_plots
):
    from landgrain.core.workflows.plan_plots import report

    drawn = []
    monkeypatch.setattr(report, "plot_map", lambda *_, points, width: drawn.extend(points) or "")
    existing = write_vector(tmp_path / "existing.gpkg", make_point_wkts([10], [10]))
    parameters = {"INPUT": [image], "COUNT": 3, "PLOTS": existing, "SHOW_PLOTS": show_plots}
    run("planplots", **parameters, REPORT=tmp_path / "plan.html")
    assert drawn == (["planned", "existing"] if show_plots else ["planned"])


def test_too_many_columns_fail_before_any_computation(run, tmp_path, monkeypatch):
    cells = np.random.default_rng(0).random((110, 4, 4)).astype("f4")
    image = write_raster(
        tmp_path / "wide.tif", cells, names=[f"reflectance{n}" for n in range(110)]
    )
    stands = write_vector(tmp_path / "stands.gpkg", [make_box_wkt(0, 0, 4, 4)], stand=[1])
    parameters = {
        "INPUT": image,
        "POLYGONS": stands,
        "MEASURES": list(MEASURES[:19]),
        "BANDS": list(range(1, 111)),
    }

    def stop_run(*arguments, **options):
        """Raise an InputError that shows that the computation has started."""
        raise InputError("The work has started.")

    monkeypatch.setattr(polygons, "fit_grey_levels", stop_run)
    for suffix, expected in (
        ("gpkg", "2,092 columns"),
        ("sqlite", "1,998"),
        ("shp", "2,046"),
        ("fgb", "The work has started."),
    ):
        assert expected in run.get_error_message(
            "polygontextures", **parameters, OUTPUT=tmp_path / f"o.{suffix}"
        )
    parameters["MEASURES"] = ["mean"]
    assert "10 characters" in run.get_error_message(
        "polygontextures", **parameters, OUTPUT=tmp_path / "o.shp"
    )
