"""The transformer that docs/architecture.md gives as an example."""

import sys
from types import ModuleType

import numpy as np

from landgrain.core import ArraySource
from landgrain.core.json_reader import JsonReader
from landgrain.core.modeling.preprocessing import pipeline
from tests.support.manual import extract_examples
from tools.harness import CHECKOUT


def test_example_transformer_appends_its_band_ratio_after_loading_from_json(monkeypatch):
    _, code = extract_examples(CHECKOUT / "docs/architecture.md", "py")
    module = ModuleType(f"{pipeline.__package__}.band_ratio")
    module.__package__ = pipeline.__package__
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(code, vars(module))
    monkeypatch.setitem(pipeline.TRANSFORMER_CLASSES, "band_ratio", module.BandRatio)

    stored = {"steps": [module.BandRatio(1, 0).to_json() | {"step": "band_ratio"}]}
    loaded = pipeline.FeaturePipeline.from_json(JsonReader(stored), ("red", "nir"))
    image = np.random.default_rng(0).uniform(1, 2, (2, 5, 6)).astype(np.float32)
    features = loaded.transform(ArraySource(image, names=("red", "nir")))
    assert features.names == ("red", "nir", "nir / red")
    np.testing.assert_array_equal(features.read(features.grid.window)[2], image[1] / image[0])
