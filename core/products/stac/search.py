"""Search a STAC API with pystac-client, through Landgrain's HTTP client."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urljoin

from pystac_client import ItemSearch
from pystac_client.stac_api_io import StacApiIO

from ...errors import require
from ...raster.grid import Bounds
from .http_client import HttpClient
from .items import Item, list_items, translate_schema_errors

PAGE_SIZE = 100
MAX_LISTED_ITEMS = 10_000  # this limit also ends a cycle of links to the next page
LABEL = "the search result of CATALOG"


class _SearchIO(StacApiIO):
    """Sends pystac-client's requests through an `HttpClient`."""

    def __init__(self, client: HttpClient) -> None:
        super().__init__()
        self._client = client
        # The URL of the latest response, which is the base of its relative links.
        self.page_url = ""

    def request(
        self,
        href: str,
        method: str | None = None,
        headers: dict[str, str] | None = None,
        parameters: dict[str, Any] | None = None,
    ) -> str:
        """Return the JSON text of one page of results."""
        is_post = method == "POST"
        page, self.page_url = self._client.fetch_json(
            urljoin(self.page_url, href),
            LABEL,
            method="POST" if is_post else "GET",
            headers=headers,
            **{"json" if is_post else "params": parameters},
        )
        # pystac-client would take a page without this member for the end of the results.
        require(
            isinstance(page, dict) and isinstance(page.get("features"), list),
            "CATALOG returned a page that is not an item collection. Check that it is the URL of "
            "a STAC API, or try again later.",
        )
        return json.dumps(page)


def search_items(
    client: HttpClient,
    catalog_url: str,
    collections: Sequence[str],
    bboxes: Sequence[Bounds],
    interval: str | None = None,
) -> Iterator[Item]:
    """Yield the items that intersect each of `bboxes` (degrees) and the RFC 3339 `interval`.

    Only parameters that every STAC API supports are used, so the caller filters by cloud cover.
    """
    item_count = 0
    for bbox in bboxes:
        stac_io = _SearchIO(client)
        search = ItemSearch(
            f"{catalog_url.rstrip('/')}/search",
            stac_io=stac_io,
            collections=list(collections),
            bbox=bbox,
            datetime=interval,
            limit=PAGE_SIZE,
        )
        with translate_schema_errors("A page of CATALOG"):
            for page in search.pages_as_dicts():
                items = list_items(page, stac_io.page_url, "An item of CATALOG")
                item_count += len(items)
                require(
                    item_count <= MAX_LISTED_ITEMS,
                    f"CATALOG lists more than {MAX_LISTED_ITEMS:,} items, which is the limit. "
                    "Reduce AREA, or the period from START to END.",
                )
                yield from items
