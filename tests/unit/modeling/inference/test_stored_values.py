"""A saved model on band files of either Sentinel-2 baseline, and of another satellite."""

import json

import numpy as np
import pytest

from landgrain import core
from landgrain.core import InputError
from landgrain.core.modeling.persistence.model_file import compute_checksum
from tests.support.inputs.agency_files import (
    make_reflectance,
    write_landsat_product,
    write_sentinel_product,
)
from tools.files import TRANSFORM, read_raster, write_raster

DARK, BRIGHT = make_reflectance(), make_reflectance(low=0.12)
DISTANT_TRANSFORM = (TRANSFORM[0] + 50_000, *TRANSFORM[1:])


def save_earlier_format(paths, directory, version=2):
    """Save a k-means model of unscaled digital numbers, as releases 0.1 and 0.2 did.

    Return the path of the model file, in format `version`, and the array of cluster labels.
    """
    stored = np.vstack(list(map(read_raster, paths))).astype(np.uint16)
    image = write_raster(directory / "stored.tif", stored, names=[path.stem for path in paths])
    clusters = core.kmeans(image, clusters=5)
    core.save_model(clusters.details.model, path := directory / "model.json")
    content = json.loads(path.read_text()) | {"version": version}
    del content["inputs"]["quantities"]
    if version == 1:
        del content["inputs"]["control"]
    path.write_text(json.dumps(content | {"sha256": compute_checksum(content)}))
    return path, np.asarray(clusters)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("reflectance", [DARK, BRIGHT], ids=["dark", "bright"])
@pytest.mark.parametrize("baselines", [("0300", "0500"), ("0500", "0300")])
def test_legacy_model_gives_the_same_map_on_both_sentinel_processing_baselines(
    tmp_path, baselines, reflectance, version
):
    products = [
        write_sentinel_product(tmp_path / baseline, reflectance, baseline=baseline)
        for baseline in baselines
    ]
    model, expected = save_earlier_format(products[0], tmp_path, version)
    core.save_model(core.load_model(model), tmp_path / "again.json")
    for paths in products:
        np.testing.assert_array_equal(core.apply_model(paths, model), expected)
        np.testing.assert_array_equal(core.apply_model(paths, tmp_path / "again.json"), expected)


@pytest.mark.parametrize(
    ("reflectance", "sensed", "baseline", "other_baseline"),
    [(DARK, "20210610T100031", "0300", "0500"), (BRIGHT, "20230610T100031", "0509", "0300")],
)
def test_at_another_location_band_names_or_low_values_determine_the_offset(
    tmp_path, reflectance, sensed, baseline, other_baseline
):
    """An old model gets the right Sentinel-2 offset on a scene away from its training raster.

    The offset of the training data is inferred from the model's band names or lowest values.
    """
    training = write_sentinel_product(tmp_path / "training", reflectance, sensed, baseline)
    model, expected = save_earlier_format(training, tmp_path)
    paths = write_sentinel_product(
        tmp_path / "other", reflectance, baseline=other_baseline, transform=DISTANT_TRANSFORM
    )
    np.testing.assert_array_equal(core.apply_model(paths, model), expected)


def test_legacy_model_with_an_unknown_sentinel_2_reflectance_offset_is_rejected(tmp_path):
    model, expected = save_earlier_format(write_sentinel_product(tmp_path / "a", BRIGHT), tmp_path)
    paths = write_sentinel_product(tmp_path / "b", BRIGHT, transform=DISTANT_TRANSFORM)
    with pytest.raises(InputError, match=r"baseline 04\.00.*CHECK_BANDS=false"):
        core.apply_model(paths, model)
    np.testing.assert_array_equal(core.apply_model(paths, model, check_bands=False), expected)


def test_model_in_the_current_format_applies_to_the_reflectance_of_any_satellite_product(tmp_path):
    expected = core.kmeans(write_sentinel_product(tmp_path / "2021", DARK), clusters=5)
    core.save_model(expected.details.model, model := tmp_path / "model.json")
    assert json.loads(model.read_text())["inputs"]["quantities"] == ["reflectance"] * 6
    later = write_sentinel_product(tmp_path / "2023", DARK, "20230610T100031", "0509")
    for image in (later, core.prepare_scene(tmp_path / "2023")):
        np.testing.assert_array_equal(core.apply_model(image, model), expected)


def test_landsat_bands_match_by_wavelength_and_not_by_number(tmp_path):
    etm, oli = (
        write_landsat_product(tmp_path, DARK, f"{sensor}_L2SP_190030_20210601_20210608_02_T1")
        for sensor in ("LE07", "LC08")
    )
    expected = core.kmeans(etm[2:4], clusters=5)
    np.testing.assert_array_equal(core.apply_model(oli[3:1:-1], expected.details.model), expected)
    with pytest.raises(InputError, match=r"\(red, nir\).*\(green, red\)"):
        core.apply_model(oli[1:3], expected.details.model)
