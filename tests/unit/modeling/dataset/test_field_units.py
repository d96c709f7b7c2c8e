import numpy as np
import pytest

from landgrain.core import InputError, estimate_totals, load_model, save_model, upscale_plots
from landgrain.core.modeling.dataset.composition import find_composition_total
from landgrain.core.modeling.dataset.field_units import parse_units
from tests.support.inputs.plot_values import (
    BIOMASS,
    FAST_OPTIONS,
    IMAGE,
    PLOTS,
    compute_r2,
    read_plots,
)
from tools.harness import CHECKOUT

COVER = read_plots(BIOMASS) / read_plots(BIOMASS).max() * 99


def fit_fields(fields, **options):
    """Return the map that `upscale_plots` fits to `fields`, a dict of values at PLOTS."""
    return upscale_plots(IMAGE, PLOTS, fields, **FAST_OPTIONS, **options)


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        (None, ["", ""]),
        ("t/ha", ["t/ha", "t/ha"]),
        (" Percent, Mg C/ha", ["percent", "Mg C/ha"]),
        ("%;", ["percent", ""]),
        (["FRACTION", "m"], ["fraction", "m"]),
        ({"b": "m"}, ["", "m"]),
    ],
)
def test_units_are_declared_for_all_fields_or_for_each(declared, expected):
    assert list(parse_units(declared, ["a", "b"]).values()) == expected


@pytest.mark.parametrize("declared", ["m,m,m", {"c": "m"}, "x" * 41, 5, ["m", None], "m\0"])
def test_invalid_units_are_rejected(declared):
    with pytest.raises(InputError, match="UNITS"):
        parse_units(declared, ["a", "b"])


@pytest.mark.parametrize("factor", [0.01, 1000])
def test_rescaling_a_field_rescales_its_map_interval_and_total(factor):
    results = [fit_fields({"y": COVER * scale}) for scale in (1, factor)]
    intervals = [np.asarray(result.details.interval(1)) for result in results]
    totals = [estimate_totals(IMAGE, result.details.model, threads=1) for result in results]
    assert intervals[0].max() > 102
    np.testing.assert_allclose(results[1], results[0] * factor, rtol=1e-3)
    np.testing.assert_allclose(intervals[1], intervals[0] * factor, rtol=1e-3, atol=0.01 * factor)
    np.testing.assert_allclose(totals[1]["upper"], totals[0]["upper"] * factor, rtol=1e-3)


def test_only_percent_and_fraction_set_an_upper_bound_also_after_saving(tmp_path):
    fields = {"cover": COVER, "share": COVER / 100, "mass": COVER}
    details = fit_fields(fields, units="percent,fraction,t/ha").details
    upper = np.asarray(details.interval(1))[1::2].max(axis=(1, 2))
    assert upper[:2].tolist() == [100, 1]
    assert upper[2] > 102
    assert set(details.scores["unit"][details.scores["field"] == "mass"]) == {"t/ha"}
    save_model(details.model, tmp_path / "model.json")
    assert load_model(tmp_path / "model.json").target.units == ("percent", "fraction", "t/ha")


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (COVER, {"units": "fraction"}, "UNITS declares fraction"),
        (np.append(101, COVER[1:]), {"units": "percent"}, "feature 0\\."),
        (np.append(COVER[1:], -1), {"units": "percent"}, "feature 59\\."),
        (COVER * 5, {"rescale": True}, "RESCALE is for covers"),
        (COVER, {"rescale": True, "units": "m"}, "another unit"),
    ],
)
def test_values_that_contradict_their_unit_are_rejected(values, options, expected):
    with pytest.raises(InputError, match=expected):
        fit_fields({"y": values}, **options)


def test_a_format_2_model_has_no_upper_bound_on_means_unless_it_declared_percent():
    """Estimates from a model file of the older format 2 are capped only if its unit is percent."""
    for name, unit, expected in (("forest", "", 130), ("median_cart", "percent", 100)):
        target = load_model(CHECKOUT / f"tests/fixtures/format_2/{name}.json").target
        assert target.units == (unit,)
        assert target.clip_to_bounds(np.array([[130.0]])) == expected


def test_field_with_large_mean_and_low_variance_is_unaffected_by_a_second_small_field():
    level, moisture = 880 + 4 * IMAGE[0], 0.3 + 0.05 * IMAGE[1]
    both = fit_fields({"level": read_plots(level), "moisture": read_plots(moisture)})
    np.testing.assert_allclose(both[0], fit_fields({"level": read_plots(level)})[0], rtol=1e-6)
    assert compute_r2(level, both[0]) > 0.95


def test_only_fields_with_a_constant_sum_are_treated_as_compositional_data():
    rng = np.random.default_rng(0)
    parts = 100 * rng.dirichlet([4, 3, 2, 0.1], 60)
    assert find_composition_total(parts, [""] * 4) == pytest.approx(100)
    assert find_composition_total(parts / 100, ["fraction"] * 4) == pytest.approx(1)
    assert find_composition_total(parts.round(), [""] * 4) == 100
    assert find_composition_total(parts, ["m", "m", "m", "percent"]) == 0
    for other in (rng.uniform(0.1, 0.4, 60), rng.normal(1500, 5, 60), np.full(60, 1500)):
        assert find_composition_total(np.column_stack([parts, other]), [""] * 5) == 0
    assert find_composition_total(rng.normal([900, 1000], 3, (60, 2)), [""] * 2) == 0
