"""Model files of release 0.1.0 still predict the maps that they did in that release."""

import numpy as np
import pytest

from landgrain.core import apply_model, load_model, save_model
from tests.support.inputs.released import KINDS
from tools.harness import CHECKOUT

FIXTURES = CHECKOUT / "tests/fixtures/format_1"


@pytest.mark.parametrize("kind", KINDS)
def test_format_1_model_reproduces_its_stored_map_before_and_after_resaving(kind, tmp_path):
    maps = np.load(FIXTURES / "maps.npz")
    save_model(load_model(FIXTURES / f"{kind}.json"), tmp_path / "again.json")
    for path in (FIXTURES / f"{kind}.json", tmp_path / "again.json"):
        np.testing.assert_allclose(apply_model(maps["image"], path), maps[kind], 1e-5, 1e-4)
