"""The parameters that select scenes: a list of products, or a search of a catalog."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import date
from typing import Any

from ...errors import InputError, require
from ...parameters import StackSettings, declare_integer, declare_number, declare_parameter
from .providers import PRESETS, is_http_url, redact_url

# http_proxy, https_proxy and no_proxy of the host application. If it is None or empty, those of
# the system apply. It is no parameter, because parameters are logged and it may hold a password.
proxy_variables: ContextVar[dict[str, str] | None] = ContextVar("proxy_variables", default=None)


@dataclass(frozen=True, kw_only=True)
class SceneInputSettings(StackSettings):
    """The parameters on which it depends which files are opened, or which blocks downloaded."""

    scenes: Any = declare_parameter(
        "scenes",
        "Products",
        "Landsat 4 to 9 Collection 2 Level-2, Sentinel-2 L2A or HLS v2. Give each as its metadata "
        "file, directory, .tar or .zip, or give a directory that holds them all. A STAC item or "
        "item collection is given as its JSON file or URL. Leave empty to search a catalog.",
    )
    catalog: str | None = declare_parameter(
        "text",
        "Or a catalog: earth-search, planetary-computer or a URL",
        "A STAC API to search for the scenes of the study area, in place of products. Only the "
        "blocks that the study area needs are downloaded.",
    )
    collection: str | None = declare_parameter(
        "text",
        "Collection of the catalog",
        "One or more collection ids, such as landsat-c2-l2 or hls2-s30,hls2-l30. If empty, the "
        "Sentinel-2 L2A collection of earth-search or planetary-computer.",
    )
    start: str | None = declare_parameter(
        "text", "First date (YYYY-MM-DD)", "The first day of the catalog search, in UTC."
    )
    end: str | None = declare_parameter(
        "text", "Last date (YYYY-MM-DD)", "The last day of the catalog search, which is included."
    )
    max_cloud: float = declare_number(
        "Maximum cloud cover (percent)",
        "The catalog search skips a scene with more cloud than this in its whole extent.",
        60,
        0,
        100,
    )
    elevation: bool = declare_parameter(
        "flag",
        "Elevation",
        "Also returns the elevation model of `catalog` on the same grid, as `details.elevation`.",
        False,
        in_qgis=False,
    )
    months: Sequence[int] | None = declare_integer(
        "Months",
        "Only scenes of these months are used, such as 6,7,8. A season may span the new year, as "
        "in 12,1,2. If empty, all scenes are used.",
        None,
        1,
        12,
        is_multiple=True,
    )
    cloud_margin: float | None = declare_number(
        "Cloud buffer (metres)",
        "Cells within this distance of cloud or cloud shadow become nodata too.",
        None,
        0,
        5000,
    )

    def validate(self) -> None:
        if not self.catalog:
            for key in ("COLLECTION", "START", "END", "ELEVATION"):
                require(
                    not getattr(self, key.lower()),
                    f"{key} applies only to CATALOG, which is empty. Give CATALOG, or clear {key}.",
                )
            return
        # The message omits the value, which may hold a token.
        require(
            self.catalog in PRESETS
            or (is_http_url(self.catalog) and redact_url(self.catalog) == self.catalog),
            f"CATALOG must be {', '.join(PRESETS)}, or the http(s) URL of a STAC API without a "
            "query or password.",
        )
        require(
            self.get_collections(), "COLLECTION is empty. Give the id of a collection in CATALOG."
        )
        require(self.area is not None, "AREA is empty. A search of CATALOG needs a study area.")
        require(
            _parse_date("START", self.start) <= _parse_date("END", self.end),
            f"START ({self.start}) is after END ({self.end}). Swap them.",
        )

    def get_catalog_url(self) -> str:
        """Return the URL of the STAC API that CATALOG names."""
        return PRESETS[self.catalog].url if self.catalog in PRESETS else str(self.catalog)

    def get_collections(self) -> list[str]:
        """Return the ids in COLLECTION, or else the default collection of a preset."""
        default = PRESETS[self.catalog].default_collection if self.catalog in PRESETS else ""
        return (self.collection or default).replace(",", " ").split()

    def format_interval(self) -> str:
        """Return the days from START to END as an RFC 3339 interval."""
        start, end = _parse_date("START", self.start), _parse_date("END", self.end)
        return f"{start}T00:00:00Z/{end}T23:59:59Z"


def _parse_date(key: str, value: object) -> date:
    try:
        return date.fromisoformat(str(value).strip())
    except ValueError:
        raise InputError(
            f"{key} is {value or 'empty'!s:.40}. Give a date as YYYY-MM-DD, such as 2024-06-01."
        ) from None
