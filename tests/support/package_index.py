"""A package index with mock wheels, and an HTTP proxy. Both listen on loopback."""

import base64
import hashlib
import io
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit


def format_metadata(name, version, *requirements):
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    return "\n".join([*lines, *(f"Requires-Dist: {item}" for item in requirements), ""])


def format_basic_authorization(user, password):
    return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"


class QuietHandler(BaseHTTPRequestHandler):
    def send_body(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class IndexHandler(QuietHandler):
    def do_GET(self):
        index = self.server
        index.request_paths.append(self.path)
        if self.headers["Authorization"] != index.authorization:
            self.send_body(403)
        else:
            self.send_body(*index.get_response(self.path))


class PackageIndex(ThreadingHTTPServer):
    """Serves `files`, which maps URL paths to bytes, in the format of PEP 503."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), IndexHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/simple"
        self.files = {}
        self.request_paths = []
        self.authorization = None  # the required value of the Authorization header

    def get_response(self, path):
        return (200, self.files[path]) if path in self.files else (404, b"")

    def add_wheel(self, name, version, *requirements, source=""):
        """Publish a wheel whose package contains `source`. Return its file name and SHA-256."""
        module = name.replace("-", "_")
        metadata_directory = f"{module}-{version}.dist-info"
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as wheel:
            wheel.writestr(f"{module}/__init__.py", source)
            wheel.writestr(
                f"{metadata_directory}/METADATA", format_metadata(name, version, *requirements)
            )
            wheel.writestr(
                f"{metadata_directory}/WHEEL",
                "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            )
            wheel.writestr(f"{metadata_directory}/RECORD", "")
        file_name = f"{module}-{version}-py3-none-any.whl"
        digest = hashlib.sha256(buffer.getvalue()).hexdigest()
        self.files[f"/files/{file_name}"] = buffer.getvalue()
        link = f'<a href="../../files/{file_name}#sha256={digest}">{file_name}</a>'
        page_path = f"/simple/{name}/"
        self.files[page_path] = self.files.get(page_path, b"") + link.encode()
        return file_name, digest


class ProxyHandler(QuietHandler):
    def do_GET(self):
        if self.headers["Proxy-Authorization"] != self.server.authorization:
            self.send_body(407)
        else:
            self.send_body(*self.server.index.get_response(urlsplit(self.path).path))

    def do_CONNECT(self):
        self.send_body(407)


class Proxy(ThreadingHTTPServer):
    """Requires a password, and answers from the files of `index` without a request to it."""

    def __init__(self, index, user, password):
        super().__init__(("127.0.0.1", 0), ProxyHandler)
        self.index = index
        self.authorization = format_basic_authorization(user, password)


@contextmanager
def run_server(server):
    """Serve requests on a thread until the context exits."""
    Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()
