"""The preset catalogs, and the URL rules of their storage services."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import urlsplit


class Preset(NamedTuple):
    url: str  # the root URL of the STAC API
    default_collection: str


PRESETS = {
    "earth-search": Preset("https://earth-search.aws.element84.com/v1", "sentinel-2-c1-l2a"),
    "planetary-computer": Preset(
        "https://planetarycomputer.microsoft.com/api/stac/v1", "sentinel-2-l2a"
    ),
}
# Planetary Computer and Earth Search both have the Copernicus DEM GLO-30 under this collection id
# and asset key.
ELEVATION_COLLECTION = "cop-dem-glo-30"
ELEVATION_ASSET = "data"
# Planetary Computer issues one anonymous, temporary token per Azure storage container.
TOKEN_SERVICE_URL = "https://planetarycomputer.microsoft.com/api/sas/v1/token"  # nosec B105
BLOB_URL = re.compile(
    r"https://(?P<account>[a-z0-9]+)\.blob\.core\.windows\.net/(?P<container>[a-z0-9-]+)/"
)
# Earth Search gives s3:// hrefs for its elevation model, whose bucket needs no account.
PUBLIC_S3_URL = re.compile(r"^s3://(copernicus-dem-30m)/")


def is_http_url(value: object) -> bool:
    return isinstance(value, str) and value.lower().startswith(("http://", "https://"))


def redact_url(url: str) -> str:
    """Return `url` without the parts that can hold a secret: user, password, query and fragment."""
    return re.sub(r"//[^/]*@", "//", re.split(r"[?#]", url)[0])


def find_token_url(url: str) -> str:
    """Return the URL that issues a token for the file at `url`, or "" if there is none."""
    match = BLOB_URL.match(url)
    return f"{TOKEN_SERVICE_URL}/{match['account']}/{match['container']}" if match else ""


def convert_public_s3_url(url: str) -> str:
    """Return the HTTPS URL of a file in a known public bucket, and any other `url` unchanged."""
    return PUBLIC_S3_URL.sub(r"https://\1.s3.amazonaws.com/", url)


def select_proxy(url: str, proxy_variables: dict[str, str]) -> str:
    """Return the proxy for `url`, or "". The keys are http_proxy, https_proxy and no_proxy."""
    parts = urlsplit(url)
    for domain in re.findall(r"[^,\s]+", proxy_variables.get("no_proxy", "").lower()):
        if domain == "*" or f".{parts.hostname}".endswith(f".{domain.lstrip('.')}"):
            return ""
    return proxy_variables.get(f"{parts.scheme}_proxy", "")
