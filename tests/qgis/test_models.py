"""Saved models of every kind, on matching rasters, on mismatched rasters, and corrupted."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landgrain.core import InputError, apply_model, load_model, open_raster
from landgrain.core.modeling.persistence import model_file
from tests.support.running import Runner
from tools.files import read_band_names, read_raster, write_raster
from tools.landscape import BANDS, Savanna

KINDS = ("kmeans", "upscaleplots", "woodycover", "texturemodels", "landuseproxy", "classify")
KINDS += ("upscaleplots idw", "woodycover median_cart", "texturemodels linear")


@pytest.fixture(scope="module")
def savanna(tmp_path_factory):
    """The paths of the files of a synthetic 90 x 90 savanna dataset, keyed by name."""
    return Savanna(90).save(tmp_path_factory.mktemp("savanna"))


@pytest.fixture(scope="module", params=KINDS)
def fit_results(request, plugin, savanna, tmp_path_factory):
    """The Processing results of fitting each of `KINDS`: paths under MODEL, OUTPUT, etc."""
    output_directory = tmp_path_factory.mktemp("model")
    plots = {"PLOTS": savanna["plots"], "APPLICABILITY": output_directory / "applicability.tif"}
    algorithm, *method = request.param.split()
    parameters = {
        "kmeans": {},
        "classify": {"TRAINING": savanna["land_cover"], "CLASS_FIELD": "class"},
        "texturemodels": plots
        | {
            "FIELDS": ["woody", "bare"],
            "WINDOW": 3,
            "BLUE": 1,
            "RED": 3,
            "NIR": 4,
            "SCALE": 1e-4,
            "QUANTIZE": "quantile",
        },
        "landuseproxy": {"TRAINING": savanna["known_farm"], "CLASSES": 12, "MIN_SIMILARITY": 0.7},
        "woodycover": plots | {"FIELDS": ["woody"], "RED": 3, "NIR": 4, "FILL_GAPS": True},
        "upscaleplots": plots | {"FIELDS": ["woody", "bare"], "RESCALE": True},
    }[algorithm] | dict(zip(["METHOD"], method, strict=False))
    outputs = {"MODEL": output_directory / "model.json", "REPORT": output_directory / "report.html"}
    return Runner(output_directory)(algorithm, INPUT=savanna["satellite"], **parameters, **outputs)


def read_model_text(fit_results):
    """Return the JSON text of the saved model file."""
    return Path(fit_results["MODEL"]).read_text()


@pytest.fixture
def image(savanna):
    """The savanna's satellite image, as a (band, row, column) array."""
    return read_raster(savanna["satellite"])


def test_saved_model_matches_reordered_bands_by_name_and_gives_identical_predictions(
    run, fit_results, image, tmp_path
):
    path = write_raster(tmp_path / "turned.tif", image[::-1], names=BANDS[::-1])
    outputs = {"APPLICABILITY": tmp_path / "a.tif"} if "APPLICABILITY" in fit_results else {}
    results = run("applymodel", INPUT=[path], MODEL=fit_results["MODEL"], **outputs)
    for name in ("OUTPUT", *outputs):
        np.testing.assert_array_equal(read_raster(results[name]), read_raster(fit_results[name]))
        assert read_band_names(results[name]) == read_band_names(fit_results[name])
    assert "position" not in run.log
    assert "outside the range" not in run.log


@pytest.mark.parametrize("names", [(), ("x",) * 6, tuple("uvwxyz")])
def test_bands_named_differently_from_the_model_are_matched_by_position_with_a_warning(
    run, fit_results, image, tmp_path, names
):
    path = write_raster(tmp_path / "unnamed.tif", image, names=names)
    np.testing.assert_array_equal(
        run.read_output("applymodel", INPUT=[path], MODEL=fit_results["MODEL"]),
        read_raster(fit_results["OUTPUT"]),
    )
    assert "matched by position" in run.log


def test_band_mismatch_error_lists_the_bands_of_the_model_and_of_the_input(
    run, fit_results, image, tmp_path
):
    two_band_image = write_raster(tmp_path / "fewer.tif", image[:2], names=["vv", "vh"])
    message = run.get_error_message(
        "applymodel", INPUT=[two_band_image], MODEL=fit_results["MODEL"]
    )
    assert "6 bands (blue, green" in message
    assert "2 bands (vv, vh)" in message
    shifted = write_raster(tmp_path / "shifted.tif", image, names=["coastal", *BANDS[:5]])
    assert "different band positions" in run.get_error_message(
        "applymodel", INPUT=[shifted], MODEL=fit_results["MODEL"]
    )


def test_values_outside_the_training_range_are_reported_as_a_percentage(
    run, fit_results, image, tmp_path
):
    image[:, :45] /= 10_000
    run(
        "applymodel",
        INPUT=[write_raster(tmp_path / "other.tif", image, (0, 30, 0, 7e6, 0, -30), names=BANDS)],
        MODEL=fit_results["MODEL"],
    )
    assert "About 50% of band" in run.log


def test_reindented_model_file_with_a_byte_order_mark_gives_the_same_map(
    fit_results, savanna, tmp_path
):
    path = tmp_path / "model.json"
    path.write_text(
        json.dumps(json.loads(read_model_text(fit_results)), indent=2),
        encoding="utf-8-sig",
        newline="\r\n",
    )
    np.testing.assert_array_equal(
        apply_model(open_raster(savanna["satellite"]), path), read_raster(fit_results["OUTPUT"])
    )


@pytest.mark.parametrize(
    ("corrupt_text", "expected_message"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text.replace('"version":3', '"version":4'), "newer"),
        (lambda text: text.replace('"low":[', '"low":[1'), "changed"),
        (lambda _: '{"type": "FeatureCollection"}', "not a Landgrain model"),
        (lambda _: "[" * 100_000, "not JSON"),
        (lambda _: "[" + "[]," * 600_000 + "[]]", "larger"),
        (lambda _: "", "not JSON"),
    ],
)
def test_a_corrupted_file_is_rejected(
    run, fit_results, savanna, tmp_path, corrupt_text, expected_message
):
    path = tmp_path / "model.json"
    path.write_text(corrupt_text(read_model_text(fit_results)))
    assert expected_message in run.get_error_message(
        "applymodel", INPUT=[savanna["satellite"]], MODEL=path
    )


INVALID_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    255,
    10**7,
    10**400,
    0.5,
    -1e300,
    1e25,
    1e-320,
    "",
    "\ud800",
    [],
    [0],
    [[]],
    {},
]


def mutate_json(data, node):
    """Replace or delete one randomly drawn value in parsed JSON."""
    key = data.draw(
        st.sampled_from(sorted(node)) if isinstance(node, dict) else st.integers(0, len(node) - 1)
    )
    action = data.draw(st.sampled_from(["descend"] * 5 + ["replace", "delete"]))
    if action == "descend" and isinstance(node[key], dict | list) and node[key]:
        mutate_json(data, node[key])
    elif action == "delete":
        del node[key]
    else:
        node[key] = data.draw(st.sampled_from(INVALID_VALUES))


@settings(max_examples=250)
@given(st.data())
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.slow
def test_fuzzed_model_file_either_raises_input_error_or_predicts_without_crashing(
    fit_results, savanna, tmp_path, data
):
    content = json.loads(read_model_text(fit_results))
    mutate_json(data, content)
    path = tmp_path / "forged.json"
    path.write_text(json.dumps(content | {"sha256": model_file.compute_checksum(content)}))
    cells = read_raster(savanna["satellite"])[:, :20, :20]
    try:
        model = load_model(path)
        result = apply_model(cells, model)
    except InputError as error:
        assert len(str(error)) < 600
    else:
        assert result.shape[1:] == (20, 20)
