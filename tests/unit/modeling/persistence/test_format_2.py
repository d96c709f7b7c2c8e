"""Model files that release 0.2.0 saved: the project's own fixtures, and the released samples."""

import json
import re

import numpy as np
import pytest

from landgrain.core import apply_model, load_model, save_model
from landgrain.core.raster.engine import Engine
from tools.files import read_band_names, read_raster
from tools.harness import CHECKOUT

FIXTURES = CHECKOUT / "tests/fixtures/format_2"
FIXTURE_NAMES = (
    *("ensemble", "forest", "kriging", "idw", "categorical", "many_bands", "median_cart"),
    *("textures_linear", "classifier", "kmeans", "srpc"),
)
RELEASED_NAMES = (
    *("ensemble", "forest", "kriging", "idw", "fractions", "categorical", "textures_ensemble"),
    *("textures_linear", "median_cart", "classifier", "kmeans", "srpc", "band_files"),
)


def flatten_json(node, path=""):
    """Return a mapping from key path to value, for every value that is not an object."""
    if isinstance(node, list) and any(isinstance(item, dict) for item in node):
        node = dict(enumerate(node))
    if not isinstance(node, dict):
        return {path: node}
    return {
        leaf_path: leaf
        for key, child in node.items()
        for leaf_path, leaf in flatten_json(child, f"{path}/{key}").items()
    }


def convert_ensemble_paths(values_by_path):
    """Move the values of each field of a format 2 ensemble to their key paths in format 3."""
    scaling_keys = {"mean": "offset", "level": "intercept"}
    scaling_keys |= {"deviation": "deviation", "tree_weight": "tree_weight"}
    converted = {}
    for path, value in values_by_path.items():
        if not (match := re.fullmatch(r"/learner/fields/(\d+)/(.*)", path)):
            converted[path] = value
            continue
        group, key = f"/learner/groups/{match[1]}", match[2]
        if key in scaling_keys:
            converted[f"{group}/scaling/{scaling_keys[key]}"] = [value]
        elif key == "limits":
            converted |= {f"{group}/scaling/low": value[:1], f"{group}/scaling/high": value[1:]}
        elif key in ("smooth/rates", "rough/factors"):
            assert set(value) == {1}  # a constant, which format 3 does not store
        else:
            converted[f"{group}/{key.replace('rough', 'spatial')}"] = value
    return converted


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_format_2_model_reproduces_its_stored_maps_before_and_after_resaving(name, tmp_path):
    arrays = np.load(FIXTURES / "maps.npz")
    expected = {key.split(".")[1]: arrays[key] for key in arrays if key.startswith(f"{name}.")}
    image = expected.pop("INPUT")
    inputs = {"image": image}
    if name == "categorical":
        inputs = {"image": image[:-1], "class_input": image[-1:]}
    save_model(load_model(FIXTURES / f"{name}.json"), tmp_path / "again.json")
    for path in (FIXTURES / f"{name}.json", tmp_path / "again.json"):
        details = apply_model(model=path, **inputs).details
        for output_name, expected_cells in expected.items():
            with Engine(1) as engine:
                actual = details.to_map(engine, output_name)
            np.testing.assert_allclose(actual, expected_cells, 1e-5, 1e-4, err_msg=output_name)


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_saving_again_keeps_every_stored_key_and_value(name, tmp_path):
    save_model(load_model(FIXTURES / f"{name}.json"), tmp_path / "again.json")
    stored, saved_again = (
        flatten_json(json.loads(path.read_text()))
        for path in (FIXTURES / f"{name}.json", tmp_path / "again.json")
    )
    del stored["/sha256"], stored["/version"]
    # `intervals` becomes `distributions`, which the test of the stored maps covers.
    stored = {path: value for path, value in stored.items() if not path.startswith("/intervals")}
    expected = convert_ensemble_paths(stored)
    assert [path for path, value in expected.items() if saved_again.get(path, ...) != value] == []


@pytest.mark.parametrize("name", RELEASED_NAMES)
def test_model_saved_by_release_0_2_0_reproduces_the_predictions_of_that_release(shared, name):
    directory = shared / "released/0.2.0"
    inputs_by_model = json.loads((directory / "inputs.txt").read_text())
    assert {path.stem for path in directory.glob("*.json")} == set(RELEASED_NAMES)
    inputs = {
        keyword: [shared / "data" / path for path in paths]
        for keyword, paths in inputs_by_model[name].items()
    }
    actual = apply_model(model=directory / f"{name}.json", **inputs)
    assert list(actual.names) == read_band_names(directory / f"{name}.tif")
    np.testing.assert_allclose(actual, read_raster(directory / f"{name}.tif"), 1e-5, 1e-4)
