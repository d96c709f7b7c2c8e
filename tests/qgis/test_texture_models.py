import html

import numpy as np
import pytest

from landgrain.core import glcm_textures
from landgrain.core.texture.settings import ENVI_MEASURES
from tests.support.inputs.texture_models import forest  # noqa: F401
from tools.files import (
    make_point_wkts,
    read_band_names,
    read_raster,
    read_table,
    write_raster,
    write_vector,
)


@pytest.mark.parametrize("convention", ["symmetric", "envi"])
def test_predictor_table_equals_the_glcm_texture_raster_at_the_plot_cells(
    run, forest, tmp_path, convention
):
    image, plots, height = forest
    stored = (image * 10_000).round()
    shapes = make_point_wkts([*plots[:, 0], 2], [*plots[:, 1], 2])
    layer = write_vector(tmp_path / "p.gpkg", shapes, height=[*height, 1], site=list("abcde") * 5)
    parameters = {
        "INPUT": write_raster(tmp_path / "i.tif", stored.astype("i2")),
        "PLOTS": layer,
        "FIELDS": ["height"],
        "BLUE": 1,
        "RED": 3,
        "NIR": 4,
    }
    assert "Set SCALE" in run.get_error_message("texturemodels", **parameters)
    results = run(
        "texturemodels",
        SCALE=1e-4,
        CONVENTION=convention,
        FEATURES=tmp_path / "f.gpkg",
        MODELS=tmp_path / "m.csv",
        **parameters,
    )
    assert "below MIN_VALID: feature 25" in run.log
    assert results["R2"] > 0.8
    blue, _, red, nir = stored
    denominator = nir + 6 * red - 7.5 * blue + 10_000
    evi = 2.5 * (nir - red) / denominator
    evi[(abs(evi) > 1) | (denominator <= abs(nir + red) / 2)] = np.nan
    ndvi = (nir.clip(0) - red.clip(0)) / (nir.clip(0) + red.clip(0))
    expected = glcm_textures([red, nir, ndvi, evi], measures=ENVI_MEASURES, convention=convention)
    rows = read_table(tmp_path / "f.gpkg")
    names = [
        f"{band}_{measure}" for band in ("red", "nir", "ndvi", "evi") for measure in ENVI_MEASURES
    ]
    np.testing.assert_allclose(
        [[row[name] for row in rows] for name in names],
        expected[:, plots[:, 0], plots[:, 1]],
        rtol=1e-6,
    )
    assert (rows[1]["site"], rows[1]["height"]) == ("b", height[1])
    assert len(read_table(tmp_path / "m.csv")) == 6


def test_each_field_has_applicability_bands_and_a_noise_field_gets_a_warning(run, forest, tmp_path):
    image, plots, height = forest
    noise = [None, *np.random.default_rng(5).normal(size=23)]
    layer = write_vector(tmp_path / "p.gpkg", make_point_wkts(*plots.T), height=height, noise=noise)
    results = run(
        "texturemodels",
        INPUT=write_raster(tmp_path / "i.tif", image),
        PLOTS=layer,
        FIELDS=["height", "noise"],
        METHOD="linear",
        APPLICABILITY=tmp_path / "a.tif",
        REPORT=tmp_path / "r.html",
    )
    assert read_band_names(results["APPLICABILITY"]) == [
        f"{field}_{band}"
        for field in ("height", "noise")
        for band in ("distance", "index", "inside")
    ]
    assert np.nanstd(read_raster(results["OUTPUT"])[1]) < 1e-6
    assert "no better than chance" in html.unescape((tmp_path / "r.html").read_text())


def test_log_transformed_field_with_zeros_gives_a_warning_and_a_non_negative_map(run, data):
    directory = data / "mongon"
    mapped = run.read_output(
        "texturemodels",
        INPUT=directory / "predictors.tif",
        PLOTS=directory / "plots.gpkg",
        FIELDS=["total_cover"],
        WINDOW=5,
        PERMUTATIONS=0,
    )
    assert "total_cover has zeros" in run.log
    assert 0 <= np.nanmin(mapped) < 10 < np.nanmax(mapped)
