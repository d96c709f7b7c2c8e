"""HTTP requests with bounded retries, token renewal, a proxy and prompt cancellation.

A URL may hold a token. No message includes the text of a library's exception or of a response, and
every URL in a message is redacted.
"""

from __future__ import annotations

import json
import logging
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urljoin
from urllib.request import getproxies

import requests
from requests.adapters import HTTPAdapter

from ...errors import CancelledError, InputError, require
from ...feedback import raise_if_cancelled
from .providers import find_token_url, is_http_url, redact_url, select_proxy
from .settings import proxy_variables

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_CONNECTIONS = 32
MAX_ATTEMPTS = 6
MAX_REDIRECTS = 5
MAX_TOKEN_REQUESTS = 2  # per request: the first token, and one renewal
INITIAL_BACKOFF_SECONDS = 0.5  # doubled after each attempt
MAX_RETRY_AFTER_SECONDS = 60
TIMEOUT_SECONDS = 30  # to connect, and between two packets
POLL_SECONDS = 0.1
MAX_JSON_BYTES = 64 << 20
CHUNK_BYTES = 256 << 10
RETRY_STATUSES = (408, 429, 500, 502, 503, 504)
EXPIRED_TOKEN_STATUSES = (401, 403)
# Azure answers an unsigned request for a private container with 404 or 409.
UNSIGNED_STATUSES = (401, 403, 404, 409)
THREAD_NAME = "landgrain-http"
STATUS_HINTS = {
    401: "It needs an account, or its token has expired.",
    403: "It needs an account, or its token has expired.",
    404: "The server does not have it. Check the URL, or choose dates without this scene.",
    407: "Check the user name and password of the proxy.",
}
# The first matching class gives the cause of a failed connection.
FAILURE_CAUSES = (
    (requests.exceptions.ProxyError, "the proxy refused the connection or cannot be reached"),
    (requests.exceptions.SSLError, "the TLS connection or its certificate is invalid"),
    (requests.exceptions.Timeout, "the connection timed out"),
    (requests.exceptions.InvalidSchema, "a SOCKS proxy needs the package PySocks"),
    (ValueError, "the URL is invalid"),
    (Exception, "the connection failed or was dropped"),
)

# urllib3 logs complete URLs. The filter drops only the records of this module's threads.
for _logger_name in ("urllib3.connection", "urllib3.connectionpool", "urllib3.util.retry"):
    logging.getLogger(_logger_name).addFilter(lambda record: record.threadName != THREAD_NAME)


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes  # empty unless the status is 2xx
    url: str  # the final URL, after redirects


class FileVersion(NamedTuple):
    """Identifies the content of a remote file, to detect a change between two requests."""

    size: int
    etag: str


class _TransientError(Exception):
    """A failed attempt that is worth repeating, after at least `delay_seconds`."""

    def __init__(self, cause: str, delay_seconds: float = 0) -> None:
        super().__init__(cause)
        self.delay_seconds = delay_seconds


class HttpClient:
    """The connections and tokens of one run. Make requests only inside `map_tasks`."""

    def __init__(self) -> None:
        self._proxy_variables = proxy_variables.get() or {
            f"{scheme}_proxy": value for scheme, value in getproxies().items()
        }
        self._session = requests.Session()
        self._session.trust_env = False  # otherwise requests would send the passwords in .netrc
        self._session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True
        for prefix in ("http://", "https://"):
            self._session.mount(prefix, HTTPAdapter(pool_maxsize=MAX_CONNECTIONS))
        self._tokens: dict[str, str] = {}  # access tokens, keyed by the URL that issued them
        self._token_lock = threading.Lock()
        self._closed_event = threading.Event()

    def close(self) -> None:
        """Close the connections, and make the running tasks stop."""
        self._closed_event.set()
        self._session.close()

    def map_tasks(
        self,
        task: Callable[[Item], Result],
        items: Sequence[Item],
        on_result: Callable[[Result], None] = lambda _: None,
    ) -> list[Result]:
        """Return `task` of each of `items`, run concurrently. Raises the first error at once.

        `on_result` runs on the calling thread. The workers are daemon threads, because Python
        waits at exit for those of an executor, and a blocked socket cannot be interrupted.
        """
        pending = deque(enumerate(items))
        outcomes: SimpleQueue[tuple[int, Any, Exception | None]] = SimpleQueue()

        def process_pending_items() -> None:
            while not self._closed_event.is_set():
                try:
                    index, item = pending.popleft()
                except IndexError:
                    return
                try:
                    outcomes.put((index, task(item), None))
                except Exception as error:
                    outcomes.put((index, None, error))
                    return

        for _ in range(min(len(items), MAX_CONNECTIONS)):
            threading.Thread(target=process_pending_items, name=THREAD_NAME, daemon=True).start()
        results: dict[int, Result] = {}
        while len(results) < len(items):
            raise_if_cancelled()
            try:
                index, result, error = outcomes.get(timeout=POLL_SECONDS)
            except Empty:
                continue
            if error:
                raise error
            results[index] = result
            on_result(result)
        return [results[index] for index in range(len(items))]

    def fetch_json(self, url: str, label: str, **options: Any) -> tuple[Any, str]:
        """Return the JSON document at `url`, and its URL after redirects.

        `label` names it in messages. `options` are `method`, `headers`, `params` and `json`.
        """
        response = self._send_with_retries(url, label, MAX_JSON_BYTES, **options)
        if len(response.body) > MAX_JSON_BYTES:
            raise _build_error(url, label, f"it is larger than {MAX_JSON_BYTES >> 20} MiB.")
        try:
            return json.loads(response.body), response.url
        except (ValueError, RecursionError):
            raise _build_error(url, label, "the response is not JSON. Check the URL.") from None

    def fetch_range(self, url: str, label: str, start: int, stop: int) -> tuple[bytes, FileVersion]:
        """Return the bytes from `start` to `stop` (exclusive) or to the end of the file."""
        headers = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
        response = self._send_with_retries(url, label, stop - start, headers=headers)
        match = re.fullmatch(rf"bytes {start}-\d+/(\d+)", response.headers.get("Content-Range", ""))
        if not (response.status == 206 and match):
            raise _build_error(url, label, "the server does not support range requests.")
        size = int(match[1])
        if len(response.body) != min(stop, size) - start:
            raise _build_error(url, label, "the response has the wrong length. Try again later.")
        return response.body, FileVersion(size, response.headers.get("ETag", ""))

    def _send_with_retries(self, url: str, label: str, max_bytes: int, **options: Any) -> Response:
        """Return a 2xx response, or raise `InputError` with the cause of the last failure."""
        for attempt in range(1, MAX_ATTEMPTS + 1):
            try:
                response = self._send_signed(url, label, max_bytes, options)
                if response.status in RETRY_STATUSES:
                    retry_after = response.headers.get("Retry-After", "")
                    delay = float(retry_after) if retry_after.isdecimal() else 0
                    raise _TransientError(f"HTTP {response.status}", delay)
                break
            except _TransientError as error:
                if attempt == MAX_ATTEMPTS:
                    cause = f"{error} ({attempt} attempts). Check the network, or try again later."
                    raise _build_error(url, label, cause) from None
                backoff = INITIAL_BACKOFF_SECONDS * 2 ** (attempt - 1)
                self._closed_event.wait(
                    max(backoff, min(error.delay_seconds, MAX_RETRY_AFTER_SECONDS))
                )
        if response.status // 100 != 2:
            hint = STATUS_HINTS.get(response.status, "The server rejected the request.")
            raise _build_error(url, label, f"HTTP {response.status}. {hint}")
        return response

    def _send_signed(
        self, url: str, label: str, max_bytes: int, options: dict[str, Any]
    ) -> Response:
        """Send a request, and repeat it with a new token if its storage service refuses it."""
        token_url = find_token_url(url)
        token = self._tokens.get(token_url, "")
        for token_request_count in range(MAX_TOKEN_REQUESTS + 1):
            signed_url = f"{redact_url(url)}?{token}" if token else url
            response = self._follow_redirects(signed_url, label, max_bytes, options)
            is_refused = response.status in (EXPIRED_TOKEN_STATUSES if token else UNSIGNED_STATUSES)
            if not (token_url and is_refused) or token_request_count == MAX_TOKEN_REQUESTS:
                break
            token = self._renew_token(token_url, token, label)
        return response

    def _renew_token(self, token_url: str, refused_token: str, label: str) -> str:
        """Return a token to replace `refused_token`. Concurrent callers share one request."""
        with self._token_lock:
            if self._tokens.get(token_url, "") == refused_token:
                document, _ = self.fetch_json(token_url, f"the token for {label}")
                token = document.get("token") if isinstance(document, dict) else None
                require(isinstance(token, str), f"{token_url} gave no token for {label}.")
                self._tokens[token_url] = str(token)
            return self._tokens[token_url]

    def _follow_redirects(
        self, url: str, label: str, max_bytes: int, options: dict[str, Any]
    ) -> Response:
        """Send a request, with the scheme checked and the proxy chosen anew for each redirect."""
        target_url = url
        for _ in range(MAX_REDIRECTS + 1):
            if not is_http_url(target_url):
                raise _build_error(url, label, "it leads to a URL that is not http(s).")
            response = self._send_request(target_url, max_bytes, **options)
            if response.status // 100 != 3 or "Location" not in response.headers:
                return response
            target_url = urljoin(target_url, response.headers["Location"])
            options = options | {"params": None}  # the new location includes the query
        raise _build_error(url, label, f"it has more than {MAX_REDIRECTS} redirects.")

    def _send_request(
        self, url: str, max_bytes: int, method: str = "GET", **options: Any
    ) -> Response:
        """Send one request. The body is truncated soon after it exceeds `max_bytes`."""
        self._raise_if_closed()
        body = bytearray()
        try:
            proxy = select_proxy(url, self._proxy_variables)
            with self._session.request(
                method,
                url,
                proxies={"all": proxy} if proxy else {},
                timeout=TIMEOUT_SECONDS,
                allow_redirects=False,
                stream=True,
                **options,
            ) as response:
                if response.status_code // 100 == 2:
                    for chunk in response.iter_content(CHUNK_BYTES):
                        self._raise_if_closed()
                        body += chunk
                        if len(body) > max_bytes:
                            break
                    else:
                        # urllib3 1.x, which some QGIS builds have, accepts a truncated body.
                        if response.raw.length_remaining:
                            raise ConnectionError
        except (OSError, ValueError) as error:
            cause = next(text for kind, text in FAILURE_CAUSES if isinstance(error, kind))
            raise _TransientError(cause) from None
        return Response(response.status_code, response.headers, bytes(body), url)

    def _raise_if_closed(self) -> None:
        if self._closed_event.is_set():
            raise CancelledError


def _build_error(url: str, label: str, cause: str) -> InputError:
    return InputError(f"Cannot download {label} from {redact_url(url):.250}: {cause}")
