"""Which bands, dates, cloud masks and values a series is made of."""

import numpy as np
import pytest

from landgrain import core
from landgrain.core import InputError
from landgrain.core.raster.engine import Engine
from landgrain.core.raster.source import ArraySource

DATES = np.arange("2021-01-01", "2022-01-01", 16, "datetime64[D]")
DAYS = DATES.tolist()
SHAPE = len(DATES), 10, 12
CURVE = np.exp(-((((DATES - DATES[0]).astype(float) - 190) / 55) ** 2))[:, None, None]
NDVI = (0.2 + 0.6 * CURVE + np.random.default_rng(0).normal(0, 0.01, SHAPE)).astype(np.float32)
CLOUD = np.random.default_rng(1).random(SHAPE) < 0.3
CLOUDY_NDVI = np.where(CLOUD, np.float32(0.05), NDVI)


def make_source(cells, names):
    """Return an ArraySource of `cells` with the band names `names`."""
    return ArraySource(cells, names=names)


def format_names(*patterns):
    """Return band names: for each day of DAYS, each pattern formatted with the day and index."""
    return [pattern.format(day, index=i) for i, day in enumerate(DAYS) for pattern in patterns]


def interleave(*series):
    """Merge (dates, rows, columns) arrays into one whose bands are grouped by date."""
    return np.stack(series, axis=1).reshape(-1, *SHAPE[1:])


def assert_same_series(actual, cells, **options):
    """Assert that `actual` has the series and phenology metrics of `cells` at DATES."""
    expected = core.time_series(cells, dates=DATES, **options)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(actual.details.season(), expected.details.season())


@pytest.mark.parametrize(
    "pattern",
    [
        "{0:%Y_%m_%d}_VAR",
        "VAR_{0}",
        "{index}_VAR_{0}",
        "{0:%Y%m%d}T100031_{0:%Y%m%d}T100401_T33TVM_VAR",
        "1_LC08_1900{index:02}_{0:%Y%m%d}_VAR",
        "MOD13Q1.061__250m_16_days_VAR_doy{0:%Y%j}000000_aid0001",
    ],
)
@pytest.mark.parametrize("other", ["EVI", "NDVI_sd", "wetness"])
def test_one_series_is_selected_from_a_stack_of_two_interleaved_variables(pattern, other):
    names = format_names(pattern.replace("VAR", other), pattern.replace("VAR", "NDVI"))
    source = make_source(interleave(NDVI / 2, NDVI), names)
    assert_same_series(core.time_series(source), NDVI)
    assert_same_series(core.time_series(source, variable=other), NDVI / 2)


def test_several_variables_without_ndvi_require_the_variable_parameter():
    source = make_source(interleave(NDVI / 2, NDVI), format_names("{0}_B4", "{0}_B8"))
    with pytest.raises(InputError, match=r"b4, b8.*VARIABLE"):
        core.time_series(source)
    assert_same_series(core.time_series(source, variable="B8"), NDVI)


def test_bands_of_different_variables_on_different_dates_are_not_merged_into_one_series():
    names = [f"{day}_{'EVI' if index % 2 else 'NDWI'}" for index, day in enumerate(DAYS)]
    with pytest.raises(InputError, match="VARIABLE"):
        core.time_series(make_source(NDVI, names))
    assert_same_series(core.time_series(make_source(NDVI, names), variable="evi,ndwi"), NDVI)


def test_sensor_names_and_band_numbers_are_not_parsed_as_variable_names():
    names = [f"b{i}_{'drone' if i % 2 else 'planet'}_{day}" for i, day in enumerate(DAYS)]
    assert_same_series(core.time_series(make_source(NDVI, names)), NDVI)


@pytest.mark.parametrize(
    "patterns",
    [
        ("LC08_190030_{0:%Y%m%d}_EVI", "LC08_190031_{0:%Y%m%d}_EVI"),
        ("p190r030_{0}", "p190r031_{0}"),
        ("190_030_{0}", "190_031_{0}"),
        ("{0:%Y%m%d}T100031_T33TVM_ndvi", "{0:%Y%m%d}T100031_T33TWM_ndvi"),
    ],
)
def test_scenes_acquired_on_the_same_day_are_merged_into_one_observation(patterns):
    north, south = NDVI.copy(), NDVI.copy()
    north[:, 7:], south[:, :4] = np.nan, np.nan
    source = make_source(interleave(north, south), format_names(*patterns))
    assert_same_series(core.time_series(source), NDVI)


def test_overlapping_scenes_are_averaged_with_the_same_bits_for_any_tiling():
    scenes = NDVI, NDVI[:, ::-1], NDVI[..., ::-1]
    actual = core.time_series(interleave(*scenes), dates=DATES.repeat(3))
    np.testing.assert_allclose(actual, core.time_series(sum(scenes) / 3, dates=DATES), atol=1e-5)
    with Engine(1, tile_side=3) as engine:
        tiled = engine.read_array([actual.details.build_source(series=True, season=False)])
    np.testing.assert_array_equal(tiled, actual)


@pytest.mark.parametrize(
    ("first", "second", "date_count"),
    [
        ("{0}T23:59:48", "{1}T00:00:12", 1),
        ("{0}T23:59:48", "{1}T23:50:12", 2),
        ("{0}T22:20:00", "{1}T00:00:12", 2),
        ("{0}", "{1}", 2),
        ("LC08_089083_{0:%Y%m%d}", "LC08_089084_{1:%Y%m%d}", 1),
        ("LC08_089083_{0:%Y%m%d}", "LE07_090083_{1:%Y%m%d}", 2),
    ],
)
def test_an_overpass_across_midnight_is_one_date(first, second, date_count):
    pairs = zip(DAYS, (DATES + np.timedelta64(1, "D")).tolist(), strict=True)
    names = [pattern.format(*pair) for pair in pairs for pattern in (first, second)]
    season = core.time_series(make_source(interleave(NDVI, NDVI), names)).details.season()
    assert (season[-1] == date_count * len(DATES)).all()


def test_the_latest_processing_of_a_scene_is_used():
    pattern = "LC08_L2SP_190030_{0:%Y%m%d}_PROCESSED_02_T1_NDVI"
    names = format_names(*(pattern.replace("PROCESSED", day) for day in ("20230401", "20220105")))
    assert_same_series(core.time_series(make_source(interleave(NDVI, NDVI + 0.1), names)), NDVI)


def test_cloud_mask_bands_are_matched_to_image_bands_by_date():
    order = np.random.default_rng(2).permutation(len(DATES))
    masks = [make_source(CLOUD[index], [f"cloud_{DAYS[index]:%Y%j}"]) for index in order]
    masks.append(make_source(CLOUD[0], ["cloud_2020-06-01"]))
    image = make_source(CLOUDY_NDVI, format_names("{0}"))
    assert_same_series(core.time_series(image, clouds=masks), CLOUDY_NDVI, clouds=CLOUD)
    undated = core.time_series(CLOUDY_NDVI, dates=DATES, clouds=masks)
    assert_same_series(undated, CLOUDY_NDVI, clouds=CLOUD)
    with pytest.raises(InputError, match=f"CLOUDS has no band dated {DAYS[order[0]]}"):
        core.time_series(image, clouds=masks[1:])
    with pytest.raises(InputError, match="Only some bands of CLOUDS have a date"):
        core.time_series(image, clouds=[*masks[:-2], make_source(CLOUD[0], ["cloud"])])


def test_each_scene_of_a_day_takes_its_own_cloud_mask():
    cells = interleave(CLOUDY_NDVI, np.where(CLOUD, NDVI, np.float32(0.05)))
    image = make_source(cells, format_names("T33TVM_{0}_ndvi", "T33TWM_{0}_ndvi"))
    names = format_names("T33TWM_{0}_cloud", "T33TVM_{0}_cloud")
    masks = make_source(interleave(~CLOUD, CLOUD), names)
    assert_same_series(core.time_series(image, clouds=masks), NDVI)
    with pytest.raises(InputError, match="one for each scene"):
        core.time_series(image, clouds=make_source(CLOUD, names[1::2]))


def test_a_series_without_a_clear_cell_fails():
    with pytest.raises(InputError, match="CLOUDS marks every cell"):
        core.time_series(NDVI, dates=DATES, clouds=np.full(SHAPE, 64))


@pytest.mark.parametrize("indices", [slice(0, 12), slice(11, 12), slice(0, None, 2)])
@pytest.mark.parametrize(("scale", "other_scale"), [(1, 1e4), (1, 100), (1, 250), (1e4, 100)])
def test_dates_with_different_scale_factors_raise_an_error_naming_a_date(
    indices, scale, other_scale
):
    cells = NDVI * scale
    cells[indices] = np.rint(NDVI[indices] * other_scale)
    with pytest.raises(InputError, match=f"different scales.*{DATES[indices][0]}"):
        core.time_series(cells, dates=DATES)
    assert np.isfinite(core.time_series(cells, dates=DATES, detect_fill=False)).all()


@pytest.mark.parametrize(
    ("values", "flags"),
    [
        (np.rint(100 * NDVI), [250]),
        (np.rint(100 * NDVI), [200, 237, 254]),
        (np.full(SHAPE, 50), [250]),
        (np.rint(1e4 * NDVI), [-3000]),
        (NDVI, [-3, 2]),
        (10 * NDVI, [25.4]),
    ],
)
def test_undeclared_flag_values_raise_an_error_listing_them_as_nodata(values, flags):
    cells = np.where(CLOUD, np.random.default_rng(3).choice(flags, SHAPE), values)
    with pytest.raises(InputError, match=f"NODATA={','.join(map(str, flags))}\\. "):
        core.time_series(cells, dates=DATES)
    assert_same_series(core.time_series(cells, dates=DATES, clouds=CLOUD), values, clouds=CLOUD)


@pytest.mark.parametrize("seed", range(5))
def test_series_with_a_wide_but_valid_value_range_raises_no_scaling_or_nodata_error(seed):
    rng = np.random.default_rng(seed)
    overcast = rng.random((len(DATES), 1, 1)) < 0.3
    rain = rng.gamma(0.6, 40, SHAPE) * rng.gamma(0.5, 1, (len(DATES), 1, 1))
    series = {
        "leaf area": (0.02 + 6 * CURVE) * rng.lognormal(0, 0.2, SHAPE),
        "snow cover": np.where(CURVE > 0.1, 0, rng.integers(70, 101, SHAPE)),
        "noisy snow cover": rng.normal(95 * (CURVE < 0.1), 2, SHAPE).clip(0, 100),
        "wet and dry season": np.rint(rng.normal(np.where(CURVE > 0.5, 180, 20), 1.5, SHAPE)),
        "rain": rain,
        "rounded rain": np.rint(rain),
        "unmasked clouds": np.where(overcast, rng.normal(0.01, 0.005, SHAPE), NDVI),
        "scaled unmasked clouds": np.rint(np.where(overcast, rng.normal(0, 90, SHAPE), 1e4 * NDVI)),
        "saturated bytes": np.rint(330 * NDVI).clip(0, 250),
        "temperature": 30 * CURVE - 8 + rng.normal(0, 1, SHAPE),
    }
    for name, cells in series.items():
        assert np.isfinite(core.time_series(cells, dates=DATES)).all(), name
