"""RESPONSE: the table of response curves, and their section in the report."""

from osgeo import gdal

from tests.support.inputs.area import IMAGE
from tests.support.inputs.class_input import FIELDS, PLOTS, SOIL
from tools.files import make_point_wkts, read_table, write_raster, write_vector


def test_band_and_class_names_stay_text_in_the_table_and_the_report(run, tmp_path):
    band_name = r"<b>$\elevation$"
    image = write_raster(tmp_path / "image.tif", IMAGE[:2])
    soil = write_raster(tmp_path / "soil.tif", SOIL.astype("u1"))
    with gdal.Open(str(image), gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).SetDescription(band_name)
    with gdal.Open(str(soil), gdal.GA_Update) as dataset:
        dataset.GetRasterBand(1).SetCategoryNames([r"$\peat$", *"bcdef"])
    results = run(
        "upscaleplots",
        INPUT=[image, soil],
        PLOTS=write_vector(tmp_path / "plots.gpkg", make_point_wkts(*PLOTS.T), **FIELDS),
        FIELDS="cover",
        METHOD="forest",
        RESPONSE=tmp_path / "response.gpkg",
        REPORT=tmp_path / "report.html",
    )
    rows = read_table(results["RESPONSE"])
    assert rows[0]["variable"] == band_name
    assert [row["class"] for row in rows if row["variable"] == "soil"] == [r"$\peat$", *"bcde"]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "cover: response curves" in page
    assert band_name not in page
