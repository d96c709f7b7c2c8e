"""Several windows, diversity's recipes, and plots that are larger than the window."""

import pytest

from tests.support.inputs.texture_scales import NOISE, forest  # noqa: F401
from tools.files import make_box_wkt, read_band_names, write_raster, write_vector


@pytest.mark.parametrize("windows", ["7,15", "7; 15,7", [7, 15]])
def test_windows_parameter_accepts_delimited_text_or_a_list_of_numbers(run, tmp_path, windows):
    image = write_raster(tmp_path / "image.tif", NOISE)
    results = run("glcmtextures", INPUT=image, MEASURES="entropy", WINDOW=3, WINDOWS=windows)
    assert read_band_names(results["OUTPUT"]) == ["b1_entropy_w7", "b1_entropy_w15"]


@pytest.mark.parametrize(("windows", "picture_count"), [("3,7,13", 4), (None, 1), ("3,101", 0)])
def test_diversity_report_has_an_image_for_each_window_size(run, tmp_path, windows, picture_count):
    image, report = write_raster(tmp_path / "image.tif", NOISE), tmp_path / "report.html"
    run("structuraldiversity", INPUT=image, RECIPE="borders", WINDOWS=windows, REPORT=report)
    assert report.read_text().count("<img") == picture_count


def test_report_names_the_best_window_size_and_scores_include_the_other_sizes(
    run, forest, tmp_path
):
    image, plots, fields = forest
    shapes = [make_box_wkt(row, col, row + 1, col + 1) for row, col in plots.tolist()]
    results = run(
        "texturemodels",
        INPUT=write_raster(tmp_path / "image.tif", image),
        PLOTS=write_vector(tmp_path / "plots.gpkg", shapes, **fields),
        FIELDS="of_5",
        WINDOWS="5,21",
        METHOD="kriging",
        PERMUTATIONS=0,
        FILL_GAPS=True,
        TEST_PLOTS=write_vector(
            tmp_path / "tests.gpkg", [make_box_wkt(80, 80, 81, 81)], of_5=[0.5]
        ),
        REPORT=tmp_path / "report.html",
        SCORES=tmp_path / "scores.csv",
    )
    assert "window 5 predicts best" in (tmp_path / "report.html").read_text()
    assert "window 21," in (tmp_path / "scores.csv").read_text()
    assert results["R2"] > 0.8
