"""CONFIDENCE, CUTOFF and EXCEEDANCE in the Processing algorithms."""

import numpy as np

from tests.support.inputs.totals import IMAGE, PLOTS, TRUTH
from tools.files import make_point_wkts, read_raster, read_table, write_raster, write_vector


def test_cutoff_and_confidence_reach_maps_tables_and_reports(run, tmp_path):
    cutoff = round(float(np.percentile(TRUTH, 75)), 1)
    shared = {"INPUT": write_raster(tmp_path / "a.tif", IMAGE), "MODEL": tmp_path / "m.json"}
    shared |= {"CUTOFF": cutoff, "CONFIDENCE": 97.5}
    plots = write_vector(tmp_path / "p.gpkg", make_point_wkts(*PLOTS.T), y=TRUTH[tuple(PLOTS.T)])
    fitted, applied = tmp_path / "fitted.tif", tmp_path / "applied.tif"
    reports = tmp_path / "map.html", tmp_path / "totals.html"
    run("upscaleplots", **shared, PLOTS=plots, FIELDS="y", EXCEEDANCE=fitted, REPORT=reports[0])
    run("applymodel", **shared, EXCEEDANCE=applied)
    rows = read_table(run("estimatetotals", **shared, REPORT=reports[1])["OUTPUT"])

    np.testing.assert_array_equal(read_raster(applied), read_raster(fitted))
    assert abs(read_raster(fitted).mean() - 0.25) < 0.08
    assert 'classificationMax="1"' in fitted.with_suffix(".qml").read_text()
    assert [row["field"] for row in rows] == ["y", "y_above"]
    assert rows[1]["total_lower"] < 0.09 * (cutoff < TRUTH).sum() < rows[1]["total_upper"]
    for text in (path.read_text(encoding="utf-8") for path in reports):
        assert "97.5% confidence interval" in text and f"above {cutoff:g}" in text
        assert "90% " not in text


def test_exceedance_without_cutoff_is_rejected_before_any_input_is_read(run, tmp_path):
    message = run.get_error_message(
        "upscaleplots",
        INPUT=write_raster(tmp_path / "a.tif", IMAGE),
        PLOTS=write_vector(tmp_path / "p.gpkg", make_point_wkts([1], [1]), y=[1.0]),
        FIELDS="y",
        EXCEEDANCE=tmp_path / "e.tif",
    )
    assert "Set CUTOFF" in message
