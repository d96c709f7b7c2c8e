"""Detection of simulated change by zone, through Processing."""

import numpy as np
import pytest

from tests.support.inputs.change import (
    CHANGE_SIGN,
    CHANGED_IMAGE,
    COVER,
    IMAGE,
    PLOTS,
    apply_radiometric_shift,
)
from tools.files import (
    TRANSFORM,
    make_box_wkt,
    make_point_wkts,
    read_band_names,
    read_raster,
    read_table,
    write_raster,
    write_vector,
)


def test_mapchange_detects_simulated_gain_and_loss_in_each_zone(run, tmp_path):
    before, model_path = write_raster(tmp_path / "a.tif", IMAGE), tmp_path / "m.json"
    plots = write_vector(
        tmp_path / "p.gpkg", make_point_wkts(*PLOTS.T), woody=COVER[tuple(PLOTS.T)]
    )
    run("upscaleplots", INPUT=before, PLOTS=plots, FIELDS="woody", MODEL=model_path)
    shifted_transform = (TRANSFORM[0] + 150, *TRANSFORM[1:])
    after = write_raster(
        tmp_path / "b.tif", apply_radiometric_shift(CHANGED_IMAGE)[..., 5:], shifted_transform
    )
    parameters = {"BEFORE": before, "AFTER": after, "MODEL": model_path, "MIN_AREA": 0.3}
    parameters["NORMALIZATION"] = "majority"
    zones = write_vector(
        tmp_path / "z.gpkg", [make_box_wkt(0, 0, 60, 120), make_box_wkt(60, 0, 120, 120)]
    )
    outputs = {"ESTIMATES": tmp_path / "e.gpkg", "REPORT": tmp_path / "r.html"}
    output = run("mapchange", **parameters, ZONES=zones, **outputs)["OUTPUT"]
    assert read_band_names(output) == ["woody_change", "woody_verdict"]
    assert np.isnan(read_raster(output)[..., :5]).all()
    north, south, whole_area = read_table(outputs["ESTIMATES"])
    assert north["gain_ha"] == south["loss_ha"] == 0
    assert north["upper"] < 0 < south["lower"]
    assert whole_area["loss_ha"] == pytest.approx(0.09 * np.sum(CHANGE_SIGN < 0), rel=0.1)
    page = outputs["REPORT"].read_text()
    assert "<p>woody: the mean changed by" in page
    assert f"Of {whole_area['area_ha']:,.0f} ha" in page
    assert (
        "<td>{loss_ha:.1f} ({loss_lower:.1f} to {loss_upper:.1f})</td>".format(**whole_area) in page
    )

    clipped_output = run.read_output(
        "mapchange",
        **parameters,
        AREA=write_vector(tmp_path / "s.gpkg", [make_box_wkt(0, 5, 70, 90)]),
    )
    assert clipped_output.shape == (2, 70, 85)
    assert np.mean((clipped_output[1] == -1)[CHANGE_SIGN[:70, 5:90] < 0]) > 0.9
    disjoint_raster = write_raster(tmp_path / "c.tif", IMAGE, (TRANSFORM[0] + 9000, *TRANSFORM[1:]))
    assert "do not overlap" in run.get_error_message(
        "mapchange", **parameters | {"AFTER": disjoint_raster}
    )
    shifted_before = write_raster(tmp_path / "d.tif", apply_radiometric_shift(IMAGE, 1))
    change = run.read_output("mapchange", **parameters | {"BEFORE": shifted_before})
    assert np.mean((change[1] == CHANGE_SIGN)[CHANGE_SIGN != 0]) > 0.9
