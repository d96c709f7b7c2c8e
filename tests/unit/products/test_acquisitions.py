"""preparescene counts each observation once, and finds products in any directory."""

import numpy as np
import pytest

from landgrain.core import InputError, prepare_scene
from tests.support.inputs.agency_files import write_landsat_product, write_sentinel_product
from tools.downloads import write_tar


def make_constant(value):
    """Return a six-band image of 8 by 10 cells that all equal `value`."""
    return np.full((6, 8, 10), value)


def write_scene(
    directory, value, location, acquired, processed="20240101", sensor="LC08", **options
):
    """Write a Landsat product of constant reflectance `value`, and return its directory.

    `location` is the WRS path and row as PPPRRR. `acquired` and `processed` are YYYYMMDD dates.
    """
    name = f"{sensor}_L2SP_{location}_{acquired}_{processed}_02_T1"
    write_landsat_product(directory / name, make_constant(value), name, **options)
    return directory / name


def list_dates(scenes):
    """Return the ISO dates in the stack that `prepare_scene` builds from `scenes`."""
    return [name[-10:] for name in prepare_scene(scenes, combine="stack").names[::6]]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (("090084", "0331", "23:59"), ("090085", "0401", "00:00"), ["03-31"]),
        (("090084", "0331", ""), ("090085", "0401", ""), ["03-31"]),
        (("090084", "0331", "23:50"), ("091084", "0401", "23:56"), ["03-31", "04-01"]),
        (("090084", "0331", ""), ("091084", "0401", ""), ["03-31", "04-01"]),
        (("092084", "0401", "00:03"), ("091084", "0401", "23:57"), ["04-01", "04-02"]),
    ],
)
def test_scenes_are_grouped_into_dates_by_local_day_across_utc_midnight(
    tmp_path, first, second, expected
):
    for location, day, time in (first, second):
        write_scene(tmp_path, 0.1, location, f"2021{day}", time=time)
    assert list_dates(tmp_path) == [f"2021-{day}" for day in expected]


def test_the_latest_landsat_processing_replaces_earlier_ones(tmp_path):
    write_scene(tmp_path, 0.5, "190030", "20210601", "20210608")
    write_scene(tmp_path, 0.4, "190030", "20210601", "20230401")
    write_scene(tmp_path, 0.1, "190030", "20210617")
    write_scene(tmp_path, 0.2, "190030", "20210703")
    np.testing.assert_allclose(prepare_scene(tmp_path), 0.2, atol=2e-5)
    np.testing.assert_allclose(prepare_scene(tmp_path, combine="stack")[0], 0.4, atol=2e-5)


@pytest.mark.parametrize(("sensor", "expected"), [("LC08", 0.2), ("LE07", 0.3)])
def test_overlapping_same_day_scenes_count_once_per_satellite_in_the_median_composite(
    tmp_path, sensor, expected
):
    write_scene(tmp_path, 0.4, "190030", "20210601")
    write_scene(tmp_path, 0.4, "190031", "20210601", sensor=sensor)
    write_scene(tmp_path, 0.1, "190030", "20210617")
    write_scene(tmp_path, 0.2, "190030", "20210703")
    np.testing.assert_allclose(prepare_scene(tmp_path), expected, atol=2e-5)


@pytest.mark.parametrize("earlier_baseline", ["0300", "0500"])
def test_the_latest_sentinel_processing_replaces_earlier_ones(tmp_path, earlier_baseline):
    options = {"baseline": earlier_baseline, "processed": "20220101T000000"}
    write_sentinel_product(tmp_path / "earlier", make_constant(0.3), **options)
    write_sentinel_product(tmp_path / "later", make_constant(0.1), baseline="0500")
    np.testing.assert_allclose(prepare_scene(tmp_path), 0.1, atol=1e-6)


def test_both_datastrips_of_a_sentinel_tile_are_kept(tmp_path):
    north, south = make_constant(0.1), make_constant(0.3)
    north[:, 4:], south[:, :4] = np.nan, np.nan
    write_sentinel_product(tmp_path / "north", north)
    write_sentinel_product(
        tmp_path / "south", south, processed="20230101T010000", datastrip="100540"
    )
    np.testing.assert_allclose(prepare_scene(tmp_path), np.fmax(north, south), atol=1e-6)


def test_input_directory_is_searched_for_both_archived_and_unpacked_products(tmp_path):
    downloads = tmp_path / "downloads"
    write_scene(downloads, 0.1, "190030", "20210601")
    (downloads / "july").mkdir()
    for parent, acquired in ((downloads, "20210617"), (downloads / "july", "20210703")):
        product = write_scene(tmp_path, 0.1, "190030", acquired)
        archive = write_tar(product, parent / f"{product.name}.tar")
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/plots.txt").write_text("no product")
    write_tar(tmp_path / "notes", downloads / "notes.tar")
    assert list_dates(downloads) == ["2021-06-01", "2021-06-17", "2021-07-03"]
    archive.write_bytes(b"an interrupted download")
    with pytest.raises(InputError, match="20210703"):
        prepare_scene(downloads)


def test_scenes_without_a_clear_cell_raise(tmp_path):
    with pytest.raises(InputError, match="No cell of SCENES is clear"):
        prepare_scene(write_scene(tmp_path, 0.1, "190030", "20210601", cloud=True))


@pytest.mark.parametrize(
    ("months", "expected"),
    [
        (None, {"2020-09-20": 0.3, "2021-07-01": 0.4, "2022-01-30": 0.6}),
        ("6,7,8", {"2020-07-01": 0.5, "2021-07-01": 0.7}),
        ("12,1,2", {"2020-12-26": 0.15, "2022-01-05": 0.5}),
        ([1, 2, 12], {"2020-12-26": 0.15, "2022-01-05": 0.5}),
    ],
)
def test_yearly_composites_hold_one_season_and_have_its_median_date(tmp_path, months, expected):
    values = {"20200701": 0.5, "20201211": 0.1, "20210110": 0.2, "20210701": 0.7}
    for acquired, value in (values | {"20211211": 0.4, "20220130": 0.6}).items():
        write_scene(tmp_path, value, "190030", acquired)
    result = prepare_scene(tmp_path, combine="yearly", months=months, indices="ndvi")
    assert result.names[6::7] == tuple(f"ndvi_{date}" for date in expected)
    np.testing.assert_allclose(result[::7, 0, 0], list(expected.values()), atol=2e-5)


def test_months_select_the_scenes_of_a_median_composite(tmp_path):
    write_scene(tmp_path, 0.1, "190030", "20210301")
    write_scene(tmp_path, 0.3, "190030", "20210701")
    np.testing.assert_allclose(prepare_scene(tmp_path, months=7), 0.3, atol=2e-5)
    with pytest.raises(InputError, match=r"MONTHS \(5\). SCENES has the months 3,7"):
        prepare_scene(tmp_path, months=5)
