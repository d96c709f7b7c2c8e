"""A STAC API and a file server with range requests on loopback, for tests and benchmarks."""

import http.client
import json
import socket
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import rasterio
import rasterio.shutil
from RangeHTTPServer import RangeRequestHandler
from rasterio.warp import transform_bounds

HOST = "127.0.0.1"
STARTUP_TIMEOUT_SECONDS = 30
RUSTAC_PATH = Path(sysconfig.get_path("scripts"), "rustac")


class Request(NamedTuple):
    target: str  # the path and query, or the absolute URL if the server was used as a proxy
    byte_range: tuple[int, int] | None  # start, and exclusive stop
    body: bytes

    @property
    def path(self) -> str:
        return urlsplit(self.target).path


class RequestHandler(RangeRequestHandler):
    """Serves files, and forwards /search to the STAC API."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:  # noqa: N802
        self.range = None
        byte_range = None
        if "Range" in self.headers:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            byte_range = first, last + 1
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(request := Request(self.path, byte_range, body))
        time.sleep(self.server.latency_seconds)
        self.path = self.path.removeprefix(self.server.url)
        if self.server.intercept_request(self, request):
            return
        if request.path == "/search":
            with closing(http.client.HTTPConnection(HOST, self.server.api_port)) as connection:
                connection.request(
                    self.command, self.path, body, {"Content-Type": "application/json"}
                )
                response = connection.getresponse()
                self.write_response(response.status, response.read())
        else:
            super().do_GET()

    do_POST = do_GET  # noqa: N815

    def do_HEAD(self) -> None:  # noqa: N802
        time.sleep(self.server.latency_seconds)
        super().do_HEAD()

    def write_response(self, status: int, body: bytes = b"", headers: dict | None = None) -> bool:
        """Send a complete response. Returns True, as `FileServer.intercept_request` then must."""
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
        return True

    def log_message(self, *arguments: object) -> None:
        """Log nothing: `FileServer.requests` has the requests."""


class FileServer(ThreadingHTTPServer):
    """Serves `directory` at `url`, and records each GET and POST in `requests`.

    `intercept_request(handler, request)` may answer a request itself, and then returns True.
    """

    request_queue_size = 256

    def __init__(self, directory: Path) -> None:
        super().__init__((HOST, 0), partial(RequestHandler, directory=str(directory)))
        self.directory = directory
        self.url = f"http://{HOST}:{self.server_port}"
        self.api_port = 0
        self.reset()

    def reset(self) -> None:
        """Forget the recorded requests, and remove any latency and interceptor."""
        self.requests: list[Request] = []
        self.latency_seconds = 0.0
        self.intercept_request: Callable[[RequestHandler, Request], object] = lambda *_: False

    def handle_error(self, *arguments: object) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):  # a client may disconnect
            super().handle_error(*arguments)

    def get_url(self, path: Path) -> str:
        """Return the URL of the file `path`, which lies in `directory`."""
        return f"{self.url}/{path.relative_to(self.directory).as_posix()}"

    def list_file_requests(self) -> list[Request]:
        return [request for request in self.requests if request.byte_range]

    def count_repeated_bytes(self) -> int:
        """Return how many of the requested bytes had been requested before."""
        repeated_count = 0
        stop_by_path: dict[str, int] = {}
        for path, (start, stop) in sorted(
            (request.path, request.byte_range) for request in self.list_file_requests()
        ):
            repeated_count += max(min(stop_by_path.get(path, 0), stop) - start, 0)
            stop_by_path[path] = max(stop_by_path.get(path, 0), stop)
        return repeated_count


@contextmanager
def serve_files(directory: Path) -> Iterator[FileServer]:
    with FileServer(directory) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def serve_catalog(server: FileServer, items: Sequence[dict]) -> Iterator[None]:
    """Run rustac's STAC API on `items`, so that `server.url` is the URL of a catalog."""
    path = server.directory / "catalog_items.json"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": items}))
    with socket.create_server((HOST, 0)) as probe:
        server.api_port = probe.getsockname()[1]
    arguments = ["--create-collections", "--addr", server.url, f"--bind={HOST}:{server.api_port}"]
    command = [str(RUSTAC_PATH), "serve", *arguments, str(path)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
            while True:
                with socket.socket() as probe:
                    if not probe.connect_ex((HOST, server.api_port)):
                        break
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError("rustac did not start")
                time.sleep(0.05)
            yield
        finally:
            process.kill()


def write_cog(path: Path, source_path: Path, block_side: int = 128, **options: str) -> Path:
    """Convert the raster `source_path` to a cloud-optimized GeoTIFF."""
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"compress": "deflate", "level": "1", "resampling": "nearest"} | options
    rasterio.shutil.copy(source_path, path, driver="COG", blocksize=block_side, **options)
    return path


def build_item(
    server: FileServer, item_id: str, collection: str, files: dict[str, Path], properties: dict
) -> dict:
    """Return a STAC item whose assets are the `files`, by asset key, on `server`."""
    with rasterio.open(next(iter(files.values()))) as dataset:
        west, south, east, north = transform_bounds(dataset.crs, "EPSG:4326", *dataset.bounds)
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": item_id,
        "collection": collection,
        "bbox": [west, south, east, north],
        "geometry": {"type": "Polygon", "coordinates": [ring]},
        "properties": properties,
        "links": [],
        "assets": {key: {"href": server.get_url(path)} for key, path in files.items()},
    }
