"""preparescene with a catalog in QGIS: outputs, tokens, the proxy and cancellation."""

import copy
import threading

import numpy as np
import pytest
import rasterio
from qgis.core import QgsNetworkAccessManager
from qgis.PyQt.QtNetwork import QNetworkProxy

from tests.support.inputs.stac import (  # noqa: F401
    SECRET,
    catalog,
    require_tokens,
    save_items,
)
from tests.support.running import RecordingFeedback
from tools.files import read_raster
from tools.stac_servers import HOST


@pytest.fixture
def parameters(catalog):
    """The algorithm parameters of a search in the local test catalog."""
    return {name.upper(): value for name, value in catalog.search.items()}


def test_search_writes_reflectance_and_elevation_with_scene_ids(run, catalog, parameters, tmp_path):
    results = run("preparescene", **parameters, ELEVATION=tmp_path / "elevation.tif")
    assert run.log.startswith("3 scene(s), about ")
    with rasterio.open(results["OUTPUT"]) as image, rasterio.open(results["ELEVATION"]) as dem:
        assert image.tags()["SCENE_IDS"].split(",") == [item["id"] for item in catalog.items[:3]]
        assert (dem.crs, dem.transform, dem.shape) == (image.crs, image.transform, image.shape)
        assert dem.tags()["ELEVATION_IDS"].count("dem_") == 4
        assert (dem.descriptions, dem.units) == (("elevation",), ("m",))
    expected = run.read_output("preparescene", SCENES=catalog.products[:3], AREA=catalog.area)
    np.testing.assert_array_equal(read_raster(results["OUTPUT"]), expected)


def test_no_token_reaches_the_log_an_error_or_an_output(run, catalog, monkeypatch, tmp_path):
    server = catalog.server
    item = copy.deepcopy(catalog.items[0])
    for asset in item["assets"].values():
        asset["href"] += f"?{SECRET}-expired"
    url = f"{server.get_url(save_items(server.directory / 'signed.json', item))}?{SECRET}"
    tokens = require_tokens(server, monkeypatch, requests_per_token=100)
    run("preparescene", SCENES=[url], AREA=catalog.area)
    assert tokens
    assert SECRET not in run.log
    output_contents = [path.read_bytes() for path in tmp_path.glob("output*")]
    assert output_contents
    assert SECRET.encode() not in b"".join(output_contents)
    require_tokens(server, monkeypatch, requests_per_token=0)
    message = run.get_error_message("preparescene", SCENES=[url], AREA=catalog.area)
    assert "HTTP 403" in message
    assert SECRET not in message + run.log


@pytest.mark.slow
def test_requests_go_through_the_proxy_of_qgis(run, catalog, parameters):
    """The server is its own proxy. Only a request to a proxy has an absolute URL as its target."""
    server = catalog.server
    credentials = []
    server.intercept_request = lambda handler, _: credentials.append(
        handler.headers["Proxy-Authorization"]
    )
    manager = QgsNetworkAccessManager.instance()
    proxy = QNetworkProxy(QNetworkProxy.ProxyType.HttpProxy, HOST, server.server_port, "me", "pw")
    try:
        for excluded_urls, is_proxied in (([], True), ([server.url], False)):
            server.requests.clear()
            manager.setFallbackProxyAndExcludes(proxy, [], excluded_urls)
            run("preparescene", **parameters | {"END": "2024-03-10"})
            assert {request.target.startswith("http") for request in server.requests} == {
                is_proxied
            }
    finally:
        manager.setFallbackProxyAndExcludes(QNetworkProxy(), [], [])
    assert set(credentials) == {"Basic bWU6cHc=", None}


@pytest.mark.parametrize("stage", ["search", "header", "block", "backoff"])
def test_cancellation_does_not_wait_for_the_server(run, catalog, parameters, tmp_path, stage):
    feedback = RecordingFeedback()
    release_event = threading.Event()
    released_requests = []

    def intercept_request(handler, request):
        start = request.byte_range and request.byte_range[0]
        if stage == "backoff":
            handler.write_response(429, headers={"Retry-After": 60})
        elif stage != {None: "search", 0: "header"}.get(start, "block"):
            return False
        feedback.cancel()
        release_event.wait(20)
        released_requests.append(request)
        return True

    catalog.server.intercept_request = intercept_request
    try:
        assert not run("preparescene", feedback, **parameters)
        assert not released_requests
    finally:
        release_event.set()
    assert not list(tmp_path.glob("*output*"))
