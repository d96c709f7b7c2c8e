"""Vegetation indices over water and snow, as outputs and as predictors."""

import json

import numpy as np
import pytest

from landgrain import core
from landgrain.core.modeling.preprocessing.indices import Ndvi
from landgrain.core.modeling.preprocessing.textures import Channel, Channels
from landgrain.core.raster.source import ArraySource
from tests.support.inputs.agency_files import write_sentinel_product
from tools.harness import CHECKOUT

# Blue, red and near infrared of: forest, water, three kinds of overcorrected water, and snow twice.
BLUE, RED, NIR = np.array(
    [
        (0.02, 0.03, 0.37),
        (0.04, 0.03, 0.01),
        (0.01, 0.0101, -0.01),
        (0.01, -0.01, -0.03),
        (0.01, 0.0, 0.0),
        (0.95, 0.9, 0.8),
        (0.99, 0.85, 0.9),
    ]
).T[:, None]
EVI = [0.85 / 1.4, -0.05 / 0.89, -0.05025 / 0.9756, -0.05 / 0.835, 0]


def read_first_row(source):
    """Return the first row of `source`, with shape (bands, columns)."""
    return source.read(source.grid.window)[:, 0]


def test_an_undefined_index_is_nodata(tmp_path):
    reflectance = np.array([BLUE, BLUE, RED, NIR, RED, RED])
    write_sentinel_product(tmp_path / "product", reflectance, baseline="0500")
    scene = core.prepare_scene(tmp_path, indices=["ndvi", "nbr", "ndmi", "evi"])[:, 0]
    expected = [0.85, -0.5, np.nan, np.nan, np.nan, -0.1 / 1.7, 0.05 / 1.75]
    np.testing.assert_allclose(scene[:6], reflectance[:, 0], atol=1e-7)
    np.testing.assert_allclose(scene[6:9], [expected] * 3, atol=1e-6)
    np.testing.assert_allclose(scene[9], [*EVI, np.nan, np.nan], atol=1e-6)


def test_evi_is_nodata_and_ndvi_is_valid_over_snow_in_a_real_scene(data):
    blue, *_, ndvi, evi = core.prepare_scene(data / "landsat_snow", indices=["ndvi", "evi"])
    assert np.isnan(evi).all()
    np.testing.assert_array_equal(abs(ndvi) <= 1, ~np.isnan(blue))


def test_index_predictors_are_bounded_and_ndvi_is_never_nodata():
    image = ArraySource(np.array([BLUE, RED, NIR]))
    expected = [0.85, -0.5, -1, 0, 0, -0.1 / 1.7, 0.05 / 1.75]
    np.testing.assert_allclose(read_first_row(Ndvi(1, 2).transform(image))[3], expected, atol=1e-6)
    ndvi, evi = read_first_row(
        Channels(image, [Channel("ndvi", (1, 2)), Channel("evi", (0, 1, 2))])
    )
    np.testing.assert_allclose(ndvi, expected)
    np.testing.assert_allclose(evi, [*EVI, np.nan, np.nan])


def test_ndvi_and_evi_are_not_clipped_for_models_saved_in_older_formats(tmp_path):
    image = ArraySource(np.array([BLUE, RED, NIR]))
    assert read_first_row(Ndvi(1, 2, bounded=False).transform(image))[3, 2] == pytest.approx(
        -201, 1e-3
    )
    evi = read_first_row(Channels(image, [Channel("evi", (0, 1, 2), bounded=False)]))
    assert evi[0, 5] == pytest.approx(-0.25 / 0.075)
    for name in ("format_1/trees", "format_2/median_cart", "format_2/textures_linear"):
        model = core.load_model(CHECKOUT / f"tests/fixtures/{name}.json")
        core.save_model(model, tmp_path / "model.json")
        step = json.loads((tmp_path / "model.json").read_text())["variables"]["steps"][0]
        assert {layer["bounded"] for layer in step.get("layers", [step])} == {False}
