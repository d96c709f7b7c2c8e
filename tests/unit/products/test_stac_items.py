"""STAC items and HLS granules as SCENES: providers' layouts, offsets, and untrusted hrefs."""

import copy
import json
import sys

import numpy as np
import pytest
import rasterio

from landgrain.core import prepare_scene
from landgrain.core.errors import InputError
from landgrain.core.products.stac import providers
from tests.support.inputs.products import Product
from tests.support.inputs.stac import (  # noqa: F401
    LANDSAT_SUFFIXES,
    TRANSFORM,
    ZONE_33,
    catalog,
    save_items,
)
from tools.files import write_raster
from tools.stac_servers import build_item, write_cog

SENTINEL_BANDS = ["B02", "B03", "B04", "B08", "B11", "B12", "SCL"]
COMMON_KEYS = ["blue", "green", "red", "nir", "swir16", "swir22", "scl"]
# By provider: the prefix of its real sample item, and its asset keys from blue to the quality band.
LAYOUTS = {
    "planetary-computer": ("S2B", SENTINEL_BANDS),
    "earth-search": ("S2A", COMMON_KEYS),
    "copernicus": (
        "S2C",
        ["B02_10m", "B03_10m", "B04_10m", "B08_10m", "B11_20m", "B12_20m", "SCL_20m"],
    ),
    "usgs": ("LC08", list(LANDSAT_SUFFIXES)),
}


def publish_real_product(server, data, kind, provider):
    """Serve a real product as COGs, and return it with an item like the provider's sample.

    The item has the sample's asset keys and band metadata, and none of its hrefs or links.
    """
    product = Product(data, kind)
    prefix, keys = LAYOUTS[provider]
    sample = json.loads(next((data / "stac_items").glob(f"{prefix}*")).read_text())
    sources = dict(zip(keys, product.files, strict=True))
    name = product.directory.name.removesuffix(".SAFE")
    properties = {
        key: value for key, value in sample["properties"].items() if "//" not in str(value)
    }
    if provider == "usgs":
        (sources["qa_radsat"],) = product.directory.glob("*_QA_RADSAT.TIF")
        item_id = f"{name}_SR"
    else:
        item_id = name if provider == "copernicus" else f"{kind}_item"
        baseline = {"S2A": "04.00", "S2B": "02.14"}[kind]
        for key in ("s2:processing_baseline", "processing:version"):
            properties |= {key: baseline} if key in properties else {}
        properties |= {"s2:product_uri": f"{name}.SAFE"} if "s2:product_uri" in properties else {}
    files = {}
    for key, source in sources.items():
        path = server.directory / "real" / f"{source.stem}.tif"
        files[key] = path if path.exists() else write_cog(path, source)
    item = build_item(server, item_id, "real", files, properties)
    item["stac_version"] = sample["stac_version"]
    for key, asset in sample["assets"].items():
        metadata = {field: value for field, value in asset.items() if "//" not in str(value)}
        if kind == "S2B":  # before baseline 04.00
            metadata = json.loads(json.dumps(metadata).replace('offset": -0.1', 'offset": 0'))
        item["assets"][key] = metadata | item["assets"].get(key, {"href": f"{server.url}/absent"})
    return product, item


@pytest.mark.parametrize(
    ("kind", "provider"),
    [
        *((kind, provider) for kind in ("S2A", "S2B") for provider in list(LAYOUTS)[:3]),
        ("LC08", "usgs"),
        ("LE07", "usgs"),
    ],
)
def test_served_product_equals_the_product_on_disk(catalog, data, tmp_path, kind, provider):
    product, item = publish_real_product(catalog.server, data, kind, provider)
    (path := tmp_path / "item.json").write_text(json.dumps(item))
    result, expected = prepare_scene(path), prepare_scene(product.directory)
    np.testing.assert_array_equal(result, expected)
    np.testing.assert_allclose(result.grid.transform, expected.grid.transform)
    assert result.details.clear == expected.details.clear
    assert result.details.scene_ids == [item["id"]]
    assert catalog.server.count_repeated_bytes() == 0


@pytest.mark.parametrize(
    ("baseline", "is_offset_applied", "expected_shift"),
    [("04.00", True, 0.1), ("02.14", False, 0.1), ("04.00", False, None)],
)
def test_declared_offset_of_legacy_earth_search_items_is_not_trusted(
    catalog, data, tmp_path, baseline, is_offset_applied, expected_shift
):
    product, item = publish_real_product(catalog.server, data, "S2A", "earth-search")
    item["id"] = "S2A_29UNU_20221005_0_L2A"
    item["properties"]["s2:processing_baseline"] = baseline
    item["properties"]["earthsearch:boa_offset_applied"] = is_offset_applied
    path = save_items(tmp_path / "items.json", item)
    if expected_shift is None:
        with pytest.raises(InputError, match=r"offset of S2A_29UNU.* unknown.*sentinel-2-c1-l2a"):
            prepare_scene(path)
    else:
        expected = product.reflectance + expected_shift
        np.testing.assert_allclose(prepare_scene(path), expected, atol=1e-6)


def test_later_processing_of_an_acquisition_replaces_the_earlier(catalog, data, tmp_path):
    _, newer = publish_real_product(catalog.server, data, "S2A", "planetary-computer")
    older = copy.deepcopy(newer) | {"id": "older", "assets": {}}
    older["properties"]["s2:product_uri"] = newer["properties"]["s2:product_uri"].replace(
        "N0400", "N0301"
    )
    result = prepare_scene(save_items(tmp_path / "items.json", newer, older, newer))
    assert result.details.scene_ids == [newer["id"]]


@pytest.mark.parametrize(
    ("sensor", "bands"), [("L30", "B02 B03 B04 B05 B06 B07"), ("S30", "B02 B03 B04 B8A B11 B12")]
)
def test_hls_granule_from_files_and_from_an_item(catalog, tmp_path, sensor, bands):
    name = f"HLS.{sensor}.T33TYK.2024061T093000.v2.0"
    (directory := catalog.server.directory / sensor).mkdir()
    rng = np.random.default_rng(0)
    stored = {
        band: rng.integers(-50, 6000, (16, 16), np.int16)
        for band in ("B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B11", "B12")
    }
    stored["B04"][0, :2] = -9999, 0
    stored["Fmask"] = fmask = np.arange(256, dtype=np.uint8).reshape(16, 16)
    files = {
        band: write_raster(directory / f"{name}.{band}.tif", cells, TRANSFORM, ZONE_33)
        for band, cells in stored.items()
    }
    values = np.array([stored[band] for band in bands.split()])
    is_cloud_or_shadow = np.any([fmask >> bit & 1 for bit in (1, 2, 3)], axis=0)
    expected = np.where(is_cloud_or_shadow | (values == -9999), np.nan, values / 10_000)
    item = build_item(catalog.server, name, "hls", files, {"datetime": "2024-03-01T09:30:00Z"})
    for scenes in (directory, list(files.values()), save_items(tmp_path / "items.json", item)):
        result = prepare_scene(scenes, combine="stack")
        np.testing.assert_allclose(result, expected, atol=1e-7)
        assert result.names[0] == "blue_2024-03-01"
    files["Fmask"].unlink()
    with pytest.raises(InputError, match="missing the file of Fmask"):
        prepare_scene(directory)


def test_local_item_with_relative_hrefs_needs_no_stac_library(catalog, monkeypatch):
    item = copy.deepcopy(catalog.items[0])
    for asset in item["assets"].values():
        asset["href"] = asset["href"].replace(catalog.server.url, ".")
    path = save_items(catalog.server.directory / "relative.json", item)
    expected = prepare_scene(catalog.products[0])
    np.testing.assert_array_equal(prepare_scene(catalog.server.get_url(path)), expected)
    catalog.server.reset()
    monkeypatch.setitem(sys.modules, "pystac_client", None)
    np.testing.assert_array_equal(prepare_scene(path), expected)
    assert not catalog.server.requests
    with pytest.raises(InputError, match=r"need pystac-client. Run 'Install libraries'"):
        prepare_scene(**catalog.search)


@pytest.mark.parametrize(
    ("href_template", "expected_error"),
    [
        ("file://{}", "not an http"),
        ("{}", "HTTP 404"),
        ("/vsisubfile/0,{}", "HTTP 404"),
        ("../../../../../../../..{}", "HTTP 404"),
        ("GTIFF_DIR:1:{}", "HTTP 404"),
        ("vrt://{}", "not an http"),
        ("s3://bucket{}", "needs an account"),
    ],
)
@pytest.mark.parametrize("is_saved_locally", [False, True])
def test_remote_item_cannot_name_a_local_file(
    catalog, tmp_path, href_template, expected_error, is_saved_locally
):
    item = copy.deepcopy(catalog.items[0])
    for key, suffix in LANDSAT_SUFFIXES.items():
        (local_path,) = catalog.products[0].glob(f"*_{suffix}.TIF")
        item["assets"][key]["href"] = href_template.format(local_path.as_posix())
    if is_saved_locally:
        item["links"] = [{"rel": "self", "href": f"{catalog.server.url}/item.json"}]
        scenes = save_items(tmp_path / "item.json", item)
    else:
        scenes = catalog.server.get_url(save_items(catalog.server.directory / "item.json", item))
    with pytest.raises(InputError, match=expected_error):
        prepare_scene(scenes)


def test_local_item_cannot_mix_remote_and_local_assets_or_use_virtual_paths(catalog, tmp_path):
    item = copy.deepcopy(catalog.items[0])
    virtual_path = f"/vsicurl/{item['assets']['red']['href']}"
    local_path = str(next(catalog.products[0].glob("*_SR_B4.TIF")))
    for href, error in [(local_path, "both remote and local"), (virtual_path, "nor an existing")]:
        item["assets"]["red"]["href"] = href
        with pytest.raises(InputError, match=error):
            prepare_scene(save_items(tmp_path / "item.json", item))
    assert not catalog.server.requests


def test_remote_vrt_and_redirect_cannot_name_a_local_file(catalog, tmp_path):
    server = catalog.server
    local_path = next(catalog.products[0].glob("*_SR_B4.TIF"))
    rasterio.shutil.copy(local_path, server.directory / "vrt.tif", driver="VRT")
    item = copy.deepcopy(catalog.items[0])
    server.intercept_request = lambda handler, request: (
        request.path == "/redirect"
        and handler.write_response(302, headers={"Location": local_path.as_uri()})
    )
    for name, error in [("vrt.tif", "is not a GeoTIFF"), ("redirect", "not http")]:
        item["assets"]["red"]["href"] = f"{server.url}/{name}"
        with pytest.raises(InputError, match=error):
            prepare_scene(save_items(tmp_path / "item.json", item))


@pytest.mark.parametrize("member", ["type", "id", "properties", "assets", "bbox", "links"])
@pytest.mark.parametrize("value", [7, "text", [[]], {"red": None}])
def test_malformed_item_is_an_input_error(catalog, tmp_path, member, value):
    (path := tmp_path / "item.json").write_text(json.dumps(catalog.items[0] | {member: value}))
    with pytest.raises(InputError):
        prepare_scene(path)


def test_provider_url_rules():
    """Token URLs, S3 conversion, redaction and proxy selection are correct, compared as text."""
    token_url = providers.find_token_url("https://name1.blob.core.windows.net/box-2/a/b.tif")
    assert token_url == f"{providers.TOKEN_SERVICE_URL}/name1/box-2"
    assert not providers.find_token_url("https://name1.blob.core.windows.net.invalid/box/b.tif")
    assert not providers.find_token_url("http://name1.blob.core.windows.net/box/b.tif")
    https_url = providers.convert_public_s3_url("s3://copernicus-dem-30m/a.tif")
    assert https_url == "https://copernicus-dem-30m.s3.amazonaws.com/a.tif"
    assert providers.redact_url("https://me:pw@a.invalid/b?sig=1#c") == "https://a.invalid/b"
    variables = {"https_proxy": "proxy", "no_proxy": "a.invalid, .b.invalid"}
    hosts = ("a.invalid", "x.b.invalid", "xa.invalid")
    assert [providers.select_proxy(f"https://{h}/", variables) for h in hosts] == ["", "", "proxy"]
