"""Totals of partly mapped and very small zones, and their units."""

import logging

import numpy as np
import pytest
import shapely

from landgrain.core import InputError, estimate_totals
from landgrain.core.modeling.area_estimation.total_units import convert_to_total_unit
from landgrain.core.vector.features import Features
from landgrain.core.vector.geometry import Geometry
from tests.support.inputs.zone_totals import GRID, fit_model, make_scene, make_source

BAND, BIOMASS = make_scene(np.random.default_rng(0))
CLOUDY = BAND.copy()
CLOUDY[:20, :12] = np.nan


@pytest.fixture(scope="module")
def model():
    """Return a model of BIOMASS in t/ha, fitted on BAND."""
    return fit_model(BAND, {"biomass": BIOMASS}, np.random.default_rng(1), units="t/ha")


def make_boxes(*boxes):
    """Return rectangular zones from (top, left, bottom, right) in cells."""
    shapes = []
    for top, left, bottom, right in boxes:
        x, y = GRID.to_map([top, top, bottom, bottom, top], [left, right, right, left, left])
        wkt = f"POLYGON (({', '.join(f'{a} {b}' for a, b in zip(x, y, strict=True))}))"
        shapes.append(Geometry(shapely.from_wkt(wkt).wkb, ""))
    return Features("zones", range(len(shapes)), shapes)


@pytest.mark.parametrize("parameter", ["zones", "area"])
@pytest.mark.parametrize("box", [(0, 0, 20, 20), (20, 52, 40, 72)], ids=["cloud", "off the raster"])
@pytest.mark.parametrize("unmapped", [None, "exclude", "extrapolate"])
def test_unmapped_determines_the_total_of_a_partly_mapped_zone(
    model, parameter, box, unmapped, caplog
):
    """UNMAPPED decides whether a zone's total excludes its nodata area or extrapolates to it."""
    options = {parameter: make_boxes(box), "unmapped": unmapped, "threads": 1}
    table = estimate_totals(make_source(CLOUDY), model, **options)
    row = dict(zip(table.columns, table.rows()[0], strict=True))
    cells = slice(box[0], box[2]), slice(box[1], box[3])
    mapped_total = BIOMASS[cells][~np.isnan(CLOUDY[cells])].sum()
    assert (row["area_ha"], row["zone_ha"], row["total_unit"]) == (160, 400, "t")
    assert row["mapped_total"] == pytest.approx(mapped_total, rel=0.15)
    warnings = [record.message for record in caplog.records if record.levelno >= logging.WARNING]
    assert any("40% mapped" in text and "UNMAPPED" in text for text in warnings) == (not unmapped)
    if unmapped is None:
        assert row["total"] is row["total_lower"] is row["total_upper"] is None
        assert "UNMAPPED" in row["note"]
    elif unmapped == "exclude":
        assert row["total"] == pytest.approx(row["mapped_total"])
        assert row["total_upper"] == pytest.approx(160 * row["upper"])
    else:
        assert row["total"] == pytest.approx(2.5 * row["mapped_total"])
        assert row["total_lower"] < 400 * row["lower"] < 400 * row["upper"] < row["total_upper"]


def test_nodata_outside_the_zones_does_not_affect_their_totals(model, caplog):
    table = estimate_totals(make_source(CLOUDY), model, zones=make_boxes((30.3, 30.3, 41, 44.1)))
    np.testing.assert_array_equal(table["zone_ha"], table["area_ha"])
    np.testing.assert_array_equal(table["total"], table["mapped_total"])
    assert table["area_ha"][-1] == 3600 - 240
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(
    "box", [(10.1, 30.1, 10.4, 30.3), (5, 30.6, 45, 30.9), (5, 30.4, 45, 30.6)]
)
@pytest.mark.parametrize("parameter", ["zones", "area"])
def test_a_zone_smaller_or_thinner_than_a_cell_has_its_own_area(model, parameter, box):
    table = estimate_totals(make_source(BAND), model, threads=1, **{parameter: make_boxes(box)})
    hectares = (box[2] - box[0]) * (box[3] - box[1])
    assert table["area_ha"][0] == table["zone_ha"][0] == pytest.approx(hectares)
    assert table["total"][0] == pytest.approx(table["mean"][0] * hectares)


def test_each_field_is_totalled_by_its_own_unit():
    fields = {
        "cover": BIOMASS / 3,
        "litter": BIOMASS / 300,
        "height": BIOMASS / 10,
        "mass": BIOMASS,
    }
    model = fit_model(BAND, fields, np.random.default_rng(2), units="percent,fraction,m,t/ha")
    for percent in (False, True):
        table = estimate_totals(make_source(BAND), model, percent=percent, threads=1)
        assert table["total_unit"].tolist() == ["ha", "ha", "m x ha", "t"]
        expected = BIOMASS.sum() / np.array([300, 300, 10, 1])
        np.testing.assert_allclose(table["total"], expected, rtol=0.04)


def test_percent_flag_treats_unitless_fields_as_percent_and_rejects_values_above_100():
    source, rng = make_source(BAND), np.random.default_rng(3)
    model = fit_model(BAND, {"cover": BIOMASS / 3}, rng)
    undeclared, percent = (estimate_totals(source, model, percent=flag) for flag in (False, True))
    assert (undeclared["total_unit"][0], percent["total_unit"][0]) == ("cover x ha", "ha")
    assert undeclared["total"][0] == pytest.approx(100 * percent["total"][0])
    with pytest.raises(InputError, match="PERCENT is set, but most plots of mass"):
        estimate_totals(source, fit_model(BAND, {"mass": BIOMASS}, rng), percent=True)


def test_totals_of_rescaled_covers_include_an_other_row_for_the_remainder_to_100_percent():
    fields = {"grass": BIOMASS / 6, "shrub": BIOMASS / 10}
    model = fit_model(BAND, fields, np.random.default_rng(4), rescale=True)
    table = estimate_totals(make_source(BAND), model, threads=1)
    assert table["field"].tolist() == ["grass", "shrub", "other"]
    assert table["total"].sum() == pytest.approx(3600, rel=1e-4)
    assert table["lower"][2] < table["mean"][2] < table["upper"][2]
    assert table["mean"][2] == pytest.approx(100 - BIOMASS.mean() * (1 / 6 + 1 / 10), abs=1.5)


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("Mg C ha-1", "Mg C"),
        ("m³ ha⁻¹", "m³"),
        ("stems per hectare", "stems"),
        ("t/ha/yr", "t/yr"),
        ("kg/m2", "kg/m2 x ha"),
        ("eggs/hatch", "eggs/hatch x ha"),
    ],
)
def test_unit_of_a_total_drops_per_hectare_and_no_other_denominator(unit, expected):
    assert convert_to_total_unit(unit, "field") == (1, expected)
