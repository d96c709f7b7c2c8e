"""`estimatetotals` on overlapping, invalid, empty and tiny zones, and its report."""

import re

import pytest

from tests.support.inputs.totals import IMAGE, PLOTS, TRUTH
from tools.files import make_box_wkt, make_point_wkts, read_table, write_raster, write_vector


def test_irregular_zones_get_totals_and_reports_start_with_the_area_mean(run, tmp_path):
    """estimatetotals gives a total per polygon, and reports lead with the study area's mean."""
    parameters = {"INPUT": write_raster(tmp_path / "a.tif", IMAGE), "MODEL": tmp_path / "m.json"}
    columns = {"y": TRUTH[tuple(PLOTS.T)], "hectares": [432 / len(PLOTS)] * len(PLOTS)}
    plots = write_vector(tmp_path / "p.gpkg", make_point_wkts(*PLOTS.T), **columns)
    run(
        "upscaleplots",
        **parameters,
        PLOTS=plots,
        FIELDS="y",
        WEIGHT_FIELD="hectares",
        REPORT=tmp_path / "map.html",
    )
    corners = re.findall(r"[\d.]+ [\d.]+", make_box_wkt(0, 0, 20, 21))
    self_intersecting = f"POLYGON (({', '.join(corners[index] for index in (0, 2, 1, 3, 0))}))"
    shapes = [
        make_box_wkt(0, 0, 30, 40),
        make_box_wkt(20, 20, 99, 99),
        self_intersecting,
        make_box_wkt(-9, -9, -2, -2),
        None,
    ]
    shapes.append(make_box_wkt(5.1, 5.1, 5.2, 5.2))
    names = ["<b>", "all", "crossed", "off", "none", ""]
    zones = {"ZONES": write_vector(tmp_path / "z.gpkg", shapes, name=names), "ZONE_FIELD": "name"}
    rows = read_table(
        run("estimatetotals", **parameters, **zones, REPORT=tmp_path / "r.html")["OUTPUT"]
    )
    assert [row["zone"] for row in rows] == ["<b>", "all (a zone)", *names[2:5], "feature 6", "all"]
    cells = [row["area_ha"] / 0.09 for row in rows]
    assert cells == pytest.approx([1200, 2400, 210, 0, 0, 0.01, 4800], rel=1e-5)
    assert [row["mean"] is None for row in rows] == [count == 0 for count in cells]
    assert ["((" in row["shape"] for row in rows] == [True] * 4 + [False, True, False]
    assert "off, none" in run.log
    assert [row["zone_ha"] / 0.09 for row in rows[:5]] == pytest.approx([1200, 79**2, 210, 49, 0])
    assert [row["total"] is None for row in rows] == [False, True, False, True, True, False, False]
    assert "(38% mapped)" in run.log
    assert "(38% mapped)" in (tmp_path / "r.html").read_text()
    widths = [rows[index]["upper"] - rows[index]["lower"] for index in (6, 2, 5)]
    assert widths == sorted(widths)
    for page in ("map.html", "r.html"):
        text = (tmp_path / page).read_text()
        first_paragraph = re.search("<p>(.*?)</p>", text)[1]
        mean, lower = rows[-1]["mean"], rows[-1]["lower"]
        assert f"432 ha is {mean:.0f} (90% confidence interval {lower:.0f}" in first_paragraph
        assert "<b>" not in text
    area = write_vector(tmp_path / "area.gpkg", shapes[1:2])
    (area_row,) = read_table(
        run("estimatetotals", **parameters, AREA=area, UNMAPPED="exclude")["OUTPUT"]
    )
    assert area_row["zone_ha"] == pytest.approx(rows[1]["zone_ha"])
    assert area_row["total"] == pytest.approx(area_row["mean"] * rows[1]["area_ha"])
    assert area_row["mean"] == pytest.approx(rows[1]["mean"])
