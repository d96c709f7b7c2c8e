import html
import re

import numpy as np
import pytest

from landgrain.core.modeling.dataset.metrics import compute_score
from tests.support.inputs.woody_cover import savanna  # noqa: F401
from tests.support.subprocesses import run_python
from tools.files import read_band_names, read_raster, read_table


@pytest.mark.slow
def test_aerial_photos_with_labelled_points_give_an_accurate_cover_map_and_a_reusable_model(
    run, savanna, tmp_path
):
    paths = savanna.save(tmp_path)
    outputs = {
        "SCORES": tmp_path / "s.csv",
        "VALIDATION": tmp_path / "v.gpkg",
        "REPORT": tmp_path / "r.html",
        "MODEL": tmp_path / "m.json",
    }
    results = run(
        "woodycover",
        INPUT=[paths["satellite"]],
        REFERENCE=[paths[f"photo_{number}"] for number in range(1, 6)],
        EXAMPLES=paths["examples"],
        EXAMPLE_FIELD="woody",
        RED=3,
        NIR=4,
        SAMPLES=100,
        **outputs,
    )
    assert read_band_names(results["OUTPUT"]) == ["cover", "lower", "upper"]
    (cover, lower, upper), truth = read_raster(results["OUTPUT"]), 100 * savanna.cover[0]
    assert compute_score(truth, cover).r2 > 0.9
    assert np.all((lower >= 0) & (lower <= cover) & (cover <= upper) & (upper <= 100))
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.85
    assert (
        np.bincount([row["fold"] for row in read_table(outputs["VALIDATION"])]).tolist()
        == [0] + [100] * 5
    )
    assert any(row["method"].startswith("study") for row in read_table(outputs["SCORES"]))
    assert re.search(
        r"published method has R² 0\.\d\d", html.unescape(outputs["REPORT"].read_text())
    )

    printed_cover = run_python(
        "sys.modules['sklearn'] = None\nfrom landgrain.core import apply_model, open_raster\n"
        f"print(apply_model(open_raster({str(paths['satellite'])!r}), "
        f"{str(outputs['MODEL'])!r})[0, 9, 9])"
    )
    assert float(printed_cover) == pytest.approx(cover[9, 9])
