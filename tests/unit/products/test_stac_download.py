"""A catalog search and its download: results, selected blocks, failures, tokens and limits."""

import copy
import json
import logging
import threading
import traceback
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
import rasterio

from landgrain.core import prepare_scene
from landgrain.core.errors import InputError
from landgrain.core.products import scenes
from landgrain.core.products.stac import download, http_client, providers, search
from landgrain.core.products.stac.footprints import SearchArea
from landgrain.core.products.stac.remote_tiff import HEADER_BYTES, RemoteTiff
from landgrain.core.vector.reading import read_features
from tests.support.inputs.stac import (  # noqa: F401
    SECRET,
    SIDE,
    TRANSFORM,
    ZONE_33,
    catalog,
    compute_cell_lon_lat,
    compute_true_elevation,
    require_tokens,
    save_items,
)
from tools.files import make_box_wkt, write_raster, write_vector


def assert_search_equals_local_products(catalog, scene_count=3, **options):
    """Assert that a search for the first scenes gives the same cells as their local products."""
    end = catalog.items[scene_count - 1]["properties"]["datetime"][:10]
    result = prepare_scene(**catalog.search | {"end": end} | options)
    expected = prepare_scene(catalog.products[:scene_count], **{"area": catalog.area} | options)
    assert result.grid.transform == expected.grid.transform
    np.testing.assert_array_equal(result, expected)
    return result


def test_paged_search_over_two_utm_zones_equals_local_products(catalog, monkeypatch, caplog):
    monkeypatch.setattr(search, "PAGE_SIZE", 1)
    caplog.set_level(logging.INFO, "landgrain")
    result = assert_search_equals_local_products(catalog, combine="stack")
    assert result.details.scene_ids == [item["id"] for item in catalog.items[:3]]
    assert np.isfinite(result[-1]).mean() > 0.5  # the last scene, which is in UTM zone 34, has data
    assert sum(request.path == "/search" for request in catalog.server.requests) >= 3
    assert caplog.messages[0].startswith("3 scene(s), about ")
    assert catalog.items[2]["id"] in caplog.messages[0]


def test_preset_supplies_url_and_collection_and_filters_apply(catalog, monkeypatch):
    preset = providers.Preset(catalog.server.url, "landsat-c2-l2")
    monkeypatch.setitem(providers.PRESETS, "earth-search", preset)
    options = catalog.search | {"catalog": "earth-search", "collection": None, "max_cloud": 90}
    options |= {"start": "2024-04-11", "end": "2024-06-14", "months": [3, 4, 6]}
    assert prepare_scene(**options).details.scene_ids == [catalog.items[i]["id"] for i in (1, 3)]
    assert len({request.path for request in catalog.server.list_file_requests()}) == 14


def test_only_the_blocks_of_area_are_fetched_once_and_concurrently(catalog, tmp_path):
    corners = [make_box_wkt(*[start] * 2, *[start + 40] * 2, TRANSFORM) for start in (10, 300)]
    area = write_vector(tmp_path / "corners.gpkg", corners, ZONE_33)
    barrier = threading.Barrier(7, timeout=20)  # passes only if 7 files are requested at once
    catalog.server.intercept_request = lambda _, request: (
        request.path.endswith(".TIF") and request.byte_range[0] == 0 and barrier.wait() < 0
    )
    prepare_scene(**catalog.search | {"area": area, "end": "2024-03-10"})
    assert catalog.server.count_repeated_bytes() == 0
    (path,) = catalog.server.directory.rglob("*_20240310_*_SR_B4.TIF")
    with rasterio.open(path) as dataset:
        expected_ranges = [(0, HEADER_BYTES)]
        for index in (0, 2):
            start = int(dataset.get_tag_item(f"BLOCK_OFFSET_{index}_{index}", "TIFF", 1))
            expected_ranges.append((start, start + dataset.block_size(1, index, index)))
    requests = [request for request in catalog.server.requests if request.path.endswith(path.name)]
    assert sorted(request.byte_range for request in requests) == expected_ranges


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_no_block_is_missing_for_areas_at_block_edges(catalog, tmp_path, seed):
    rng = np.random.default_rng(seed)
    top, left = 128 + rng.uniform(0, 4, 2)
    bottom, right = 256 - rng.uniform(0, 8, 2)
    area = write_vector(
        tmp_path / "area.gpkg", [make_box_wkt(top, left, bottom, right, TRANSFORM)], ZONE_33
    )
    cell_size, margin = [None, 20, 100, 500][seed % 4], [None, 400][seed // 4]
    options = {"cell_size": cell_size, "cloud_margin": margin, "combine": "stack"}
    assert_search_equals_local_products(catalog, area=area, **options)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "COMPRESS=LZW PREDICTOR=2 BLOCKYSIZE=7",
        "TILED=YES BLOCKXSIZE=16 BLOCKYSIZE=32 COMPRESS=DEFLATE ENDIANNESS=BIG",
        "TILED=YES BLOCKXSIZE=64 BLOCKYSIZE=64 BIGTIFF=YES SPARSE_OK=YES",
    ],
)
def test_copy_has_the_selected_blocks_and_no_metadata(catalog, tmp_path, options):
    cells = np.random.default_rng(0).integers(1, 9999, (150, 200), np.uint16)
    cells[:64, :64] = 0
    source = write_raster(catalog.server.directory / "layout.tif", cells, options=options.split())
    with rasterio.open(source, "r+") as dataset:  # this also moves the tags to the end of the file
        dataset.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=str(tmp_path / "local.tif"))
        windows = [window for _, window in dataset.block_windows(1)]
        expected_grid = dataset.crs, dataset.transform
    indices = [index for index in range(len(windows)) if index % 3 != 1]
    path = tmp_path / "copy.tif"
    with closing(http_client.HttpClient()) as client:
        tiff = RemoteTiff(client, catalog.server.get_url(source), "layout")
        ranges = tiff.plan_ranges(indices)
        for byte_range, offset in zip(ranges, tiff.create_copy(path, ranges), strict=True):
            tiff.copy_range(byte_range, path, offset)
    expected = np.zeros_like(cells)
    for index in indices:
        expected[windows[index].toslices()] = cells[windows[index].toslices()]
    with rasterio.open(path) as dataset:
        np.testing.assert_array_equal(dataset.read(1), expected)
        assert (dataset.crs, dataset.transform) == expected_grid
    assert b"OVERVIEW_FILE" in source.read_bytes()
    assert b"OVERVIEW_FILE" not in path.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("cell_size", [None, 90])
def test_elevation_is_seamless_on_the_grid_of_the_scenes(catalog, cell_size):
    result = prepare_scene(**catalog.search, elevation=True, cell_size=cell_size)
    elevation = result.details.elevation
    assert (elevation.grid, elevation.names) == (result.grid, ("elevation",))
    expected = compute_true_elevation(*compute_cell_lon_lat(result.grid))
    inner = np.s_[1:-1, 1:-1]  # the centres of the outer cells may lie outside AREA
    cells = np.asarray(elevation).reshape(expected.shape)
    # The plane rises 0.83 m per cell, and an area mean treats each cell as flat.
    np.testing.assert_allclose(cells[inner], expected[inner], atol=0.1)
    assert len({r.path for r in catalog.server.requests if r.path.startswith("/dem")}) == 4


@pytest.mark.slow
def test_area_beyond_the_scenes_or_the_elevation_model_is_reported(catalog, tmp_path, caplog):
    shape = make_box_wkt(0, 0, SIDE, 3 * SIDE, TRANSFORM)
    area = write_vector(tmp_path / "wide.gpkg", [shape], ZONE_33)
    prepare_scene(**catalog.search | {"area": area}, elevation=True)
    assert "% of AREA is outside all the scenes" in caplog.text
    assert "ELEVATION is nodata in" in caplog.text


def test_area_across_the_antimeridian_gives_two_narrow_bboxes(tmp_path):
    shape = make_box_wkt(0, 0, 1, 1, (810_000, 20_000, 0, 8_150_000, 0, -20_000))
    path = write_vector(tmp_path / "fiji.gpkg", [shape], "EPSG:32760")
    area = SearchArea(lambda grid: read_features(path, "area", grid))
    longitudes = [bbox[::2] for bbox in area.list_search_bboxes()]
    np.testing.assert_allclose(longitudes, [(179.9, 180), (-180, -179.9)], atol=0.02)
    assert area.may_overlap((179, -17, 180.5, -16))
    assert not area.may_overlap((0, -17, 1, -16))


def send_truncated_body(handler):
    handler.close_connection = True
    return handler.write_response(206, b"II", {"Content-Length": 1000})


def close_without_response(handler):
    handler.close_connection = True
    return True


FAULTS = {
    "HTTP 429": lambda handler: handler.write_response(429, headers={"Retry-After": 0}),
    "HTTP 500": lambda handler: handler.write_response(500),
    "HTTP 503": lambda handler: handler.write_response(503),
    "was dropped": send_truncated_body,
    "connection failed": close_without_response,
}


@pytest.mark.slow
@pytest.mark.parametrize("cause", FAULTS)
def test_transient_faults_are_retried_within_bounds(catalog, cause):
    server = catalog.server
    server.intercept_request = lambda handler, request: (
        server.requests.count(request) == 1 and FAULTS[cause](handler)
    )
    assert_search_equals_local_products(catalog, scene_count=1)
    assert set(Counter(server.requests).values()) == {2}

    server.reset()
    server.intercept_request = lambda handler, request: (
        request.path.endswith("B5.TIF") and request.byte_range[0] and FAULTS[cause](handler)
    )
    with pytest.raises(InputError, match=rf"SR_B5 of LC09.*{cause}.*\(6 attempts\)"):
        prepare_scene(**catalog.search | {"end": "2024-03-10"})
    assert max(Counter(server.requests).values()) == http_client.MAX_ATTEMPTS


@pytest.mark.parametrize(
    ("status", "content_range", "expected_error"),
    [
        (404, "", "SR_B5 of LC09.*HTTP 404"),
        (403, "", "HTTP 403. It needs an account"),
        (200, "", "does not support range requests"),
        (206, "bytes {}-{}/999999999", "changed on the server"),
    ],
)
def test_permanent_faults_fail_with_their_cause(catalog, status, content_range, expected_error):
    def intercept_request(handler, request):
        start, stop = request.byte_range or (0, 0)
        headers = {"Content-Range": content_range.format(start, stop - 1)}
        is_target = start and request.path.endswith("B5.TIF")
        return is_target and handler.write_response(status, bytes(stop - start), headers)

    catalog.server.intercept_request = intercept_request
    with pytest.raises(InputError, match=expected_error):
        prepare_scene(**catalog.search | {"end": "2024-03-10"})
    assert max(Counter(catalog.server.requests).values()) == 1


def test_item_without_an_asset_fails_before_any_download(catalog, tmp_path):
    items = copy.deepcopy(catalog.items[:2])
    del items[1]["assets"]["swir16"]
    with pytest.raises(InputError, match=f"{items[1]['id']} has no asset for SR_B6"):
        prepare_scene(save_items(tmp_path / "items.json", *items))
    assert not catalog.server.requests


@pytest.mark.parametrize(
    ("next_href", "expected_error"),
    [
        ("{url}/search?page=1", "lists more than 5 items"),
        ("{url}/error", "not an item collection"),
        ("{file_uri}", "not http"),
        ("{path}", "HTTP 404"),
    ],
)
def test_invalid_link_to_the_next_page_fails(
    catalog, monkeypatch, tmp_path, next_href, expected_error
):
    monkeypatch.setattr(search, "MAX_LISTED_ITEMS", 5)
    path = save_items(tmp_path / "local.json", catalog.items[1])
    href = next_href.format(url=catalog.server.url, file_uri=path.as_uri(), path=path.as_posix())
    page = json.loads(path.read_text()) | {"links": [{"rel": "next", "href": href}]}
    bodies = {"/search": json.dumps(page).encode(), "/error": b'{"code": "Timeout"}'}
    catalog.server.intercept_request = lambda handler, request: (
        request.path in bodies and handler.write_response(200, bodies[request.path])
    )
    with pytest.raises(InputError, match=expected_error):
        prepare_scene(**catalog.search)


def test_expired_token_is_renewed_and_never_logged(catalog, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "landgrain")
    caplog.set_level(logging.DEBUG, "urllib3")
    tokens = require_tokens(catalog.server, monkeypatch, requests_per_token=35)
    assert_search_equals_local_products(catalog)
    assert len(tokens) == 2
    require_tokens(catalog.server, monkeypatch, requests_per_token=0)
    with pytest.raises(InputError, match=r"HTTP 403.*token has expired") as error_info:
        prepare_scene(**catalog.search)
    assert SECRET not in caplog.text + "".join(traceback.format_exception(error_info.value))


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        ({"start": "2024-07-01"}, "no usable scene.*Check COLLECTION"),
        ({"max_cloud": 5}, r"4 more scene\(s\) exceed MAX_CLOUD=5"),
        ({"start": "1 May"}, "START is 1 May. Give a date as YYYY-MM-DD"),
        ({"end": None}, "END is empty"),
        ({"end": "2023-01-01"}, "is after END"),
        ({"area": None}, "AREA is empty"),
        ({"area": np.ones((3, 3), bool)}, "area|AREA"),
        ({"collection": None}, "COLLECTION is empty"),
        ({"collection": "cop-dem-glo-30", "start": "2021-01-01"}, "not a Landsat, Sentinel-2"),
        ({"catalog": "file:///catalog"}, "CATALOG must be earth-search"),
        ({"catalog": None}, "COLLECTION applies only to CATALOG"),
        ({"scenes": "product.tar"}, "SCENES and CATALOG are both set"),
    ],
)
def test_invalid_or_empty_search_fails_before_any_download(catalog, options, expected_error):
    with pytest.raises(InputError, match=expected_error):
        prepare_scene(**catalog.search | options)
    assert not catalog.server.list_file_requests()


@pytest.mark.parametrize(
    ("module", "name", "limit", "expected_error", "max_stop"),
    [
        (scenes, "MAX_SCENES", 2, "There are 3 scenes, and the limit is 2", 0),
        (download, "MAX_DOWNLOAD_BYTES", 100_000, "limit of a download is 0.1 MB", 0),
        # The estimate from the items is below this limit, but the size of whole blocks is not.
        (download, "MAX_DOWNLOAD_BYTES", 400_000, "limit of a download is 0.4 MB", HEADER_BYTES),
    ],
)
def test_limits_are_checked_before_the_download(
    catalog, monkeypatch, module, name, limit, expected_error, max_stop
):
    monkeypatch.setattr(module, name, limit)
    with pytest.raises(InputError, match=expected_error):
        prepare_scene(**catalog.search)
    stops = [request.byte_range[1] for request in catalog.server.list_file_requests()]
    assert max(stops, default=0) == max_stop
