"""A loopback catalog of synthetic Landsat scenes and elevation tiles, with their local products."""

import json
import re
import socket
import tempfile
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pyproj
import pytest

from tools.downloads import generate_clouds, write_landsat
from tools.files import make_box_wkt, write_raster, write_vector
from tools.stac_servers import HOST, build_item, serve_catalog, serve_files, write_cog

SIDE = 384  # cells; three blocks of 128
ZONE_33 = "EPSG:32633"
# The scenes span 18 degrees east, where UTM zones 33 and 34 meet, and 45 degrees north.
TRANSFORM = (730_500, 30, 0, 4_993_500, 0, -30)
ZONE_34_TRANSFORM = (260_010, 30, 0, 4_993_500, 0, -30)
LANDSAT_SUFFIXES = {
    "blue": "SR_B2",
    "green": "SR_B3",
    "red": "SR_B4",
    "nir08": "SR_B5",
    "swir16": "SR_B6",
    "swir22": "SR_B7",
    "qa_pixel": "QA_PIXEL",
}
SECRET = "sig=s3cr3t"
DOWNLOAD_THREAD_TIMEOUT_SECONDS = 5


def compute_true_elevation(longitude, latitude):
    return 500 + 2000 * (longitude - 18) + 3000 * (latitude - 45)


def publish_landsat(server, product_directory, date, cloud_percent=10):
    """Serve a product as COGs, and return its item in the layout of both presets."""
    files = {}
    for key, suffix in LANDSAT_SUFFIXES.items():
        (path,) = product_directory.glob(f"*_{suffix}.TIF")
        files[key] = write_cog(server.directory / "account/container" / path.name, path)
    # The presets' ids lack the processing date.
    item_id = re.sub(r"_\d{8}(_02_)", r"\1", product_directory.name)
    properties = {"datetime": f"{date}T09:30:00.123456Z", "eo:cloud_cover": cloud_percent}
    return build_item(server, item_id, "landsat-c2-l2", files, properties)


def _publish_elevation(server, directory):
    """Serve four tiles of a plane that meet at 18 E, 45 N, and return their items."""
    items = []
    centres = (np.arange(360) + 0.5) / 3600
    for west, north in [(17.9, 45), (18, 45), (17.9, 45.1), (18, 45.1)]:
        cells = compute_true_elevation(west + centres, north - centres[:, None]).astype(np.float32)
        transform = (west, 1 / 3600, 0, north, 0, -1 / 3600)
        source = write_raster(directory / "dem.tif", cells, transform, "EPSG:4326")
        files = {"data": write_cog(server.directory / f"dem_{west}_{north}.tif", source)}
        properties = {"datetime": "2021-04-22T00:00:00Z"}
        items.append(build_item(server, f"dem_{west}_{north}", "cop-dem-glo-30", files, properties))
    return items


@contextmanager
def start_catalog(tmp_path_factory):
    """Yield the server, items and products of a catalog.

    Of its four scenes, the third is in zone 34, and the last is declared as cloudy.
    """
    directory = tmp_path_factory.mktemp("products")
    dates = ["2024-03-10", "2024-04-11", "2024-05-13", "2024-06-14"]
    clouds = generate_clouds((len(dates), SIDE, SIDE), 0.15, 0)
    products, items = [], []
    with serve_files(tmp_path_factory.mktemp("served")) as server:
        for index, date in enumerate(dates):
            reflectance = np.random.default_rng(index).uniform(0.02, 0.5, (6, SIDE, SIDE))
            grid = (ZONE_34_TRANSFORM, "EPSG:32634") if index == 2 else (TRANSFORM, ZONE_33)
            products.append(write_landsat(directory, reflectance, clouds[index], date, 9, *grid))
            items.append(publish_landsat(server, products[-1], date, 90 if index == 3 else 10))
        area = write_vector(
            directory / "area.gpkg", [make_box_wkt(140, 140, 240, 240, TRANSFORM)], ZONE_33
        )
        search = {
            "catalog": server.url,
            "collection": "landsat-c2-l2",
            "start": "2024-01-01",
            "end": "2024-12-31",
            "area": area,
        }
        with serve_catalog(server, items + _publish_elevation(server, directory)):
            yield SimpleNamespace(
                server=server, items=items, products=products, area=area, search=search
            )


@pytest.fixture
def catalog(running_catalog, monkeypatch, tmp_path):
    """`running_catalog` with a reset server, short backoff, and no access to any other host.

    After the test, it checks that no downloaded file is left.
    """
    from landgrain.core.products.stac import http_client

    resolve_address = socket.getaddrinfo

    def resolve_loopback_only(host, *arguments, **options):
        assert host == HOST
        return resolve_address(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback_only)
    monkeypatch.setattr(http_client, "getproxies", dict)
    monkeypatch.setattr(http_client, "INITIAL_BACKOFF_SECONDS", 0.001)
    (temporary_directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    running_catalog.server.reset()
    yield running_catalog
    # After an error, other downloads may be in flight. The next test must not record them.
    deadline = time.monotonic() + DOWNLOAD_THREAD_TIMEOUT_SECONDS
    for thread in threading.enumerate():
        if thread.name == http_client.THREAD_NAME:
            thread.join(max(deadline - time.monotonic(), 0))
    assert not list(temporary_directory.rglob("*.tif"))


def require_tokens(server, monkeypatch, requests_per_token):
    """Make `server` act as Azure storage and its token service. Returns the issued tokens."""
    from landgrain.core.products.stac import providers

    pattern = rf"{server.url}/(?P<account>account)/(?P<container>container)/"
    monkeypatch.setattr(providers, "BLOB_URL", re.compile(pattern))
    monkeypatch.setattr(providers, "TOKEN_SERVICE_URL", f"{server.url}/token")
    tokens, uses = [], []

    def intercept_request(handler, request):
        """Answer the requests of the mock token service, and refuse those without a valid token."""
        if request.path == "/token/account/container":
            tokens.append(f"{SECRET}{len(tokens)}")
            return handler.write_response(200, json.dumps({"token": tokens[-1]}).encode())
        if not request.byte_range:
            return False
        token = request.target.partition("?")[2]
        uses.append(token)
        if token not in tokens or uses.count(token) > requests_per_token:
            return handler.write_response(403 if token else 409, request.target.encode())
        return False

    server.intercept_request = intercept_request
    return tokens


def save_items(path, *items):
    """Write `items` as an item collection, and return `path`."""
    path.write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    return path


def compute_cell_lon_lat(grid):
    """Return the longitude and latitude of each cell centre of `grid`, with pyproj."""
    x, y = grid.to_map(*np.indices(grid.window.shape) + 0.5)
    return pyproj.Transformer.from_crs(grid.crs, 4326, always_xy=True).transform(x, y)
