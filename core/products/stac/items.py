"""Convert STAC items to products, whatever the provider's asset keys and STAC version."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit
from urllib.request import url2pathname

from ...errors import InputError, require
from ...raster.grid import Bounds
from ..metadata import Product, build_hls_product, select_sentinel_bands
from ..names import (
    FIRST_OFFSET_BASELINE,
    HLS_GRANULE,
    LANDSAT_PRODUCT,
    SENTINEL_PRODUCT,
    list_landsat_bands,
)
from ..reflectance import LANDSAT_SCALING, SENTINEL_OFFSET_SCALING, SENTINEL_SCALING, Scaling
from .providers import convert_public_s3_url, is_http_url

LANDSAT_ITEM_ID = re.compile(r"L[COTE](?P<satellite>\d\d)_L(?P<level>[12])\w+")
# The asset keys of blue to swir2, from the common names of STAC's electro-optical extension.
LANDSAT_ASSET_KEYS = ("blue", "green", "red", "nir08", "swir16", "swir22")
# The common name and the native cell size of each Sentinel-2 band.
SENTINEL_ASSETS = {
    "B02": ("blue", "10m"),
    "B03": ("green", "10m"),
    "B04": ("red", "10m"),
    "B08": ("nir", "10m"),
    "B8A": ("nir08", "20m"),
    "B11": ("swir16", "20m"),
    "B12": ("swir22", "20m"),
    "SCL": ("scl", "20m"),
}
# An id in Earth Search's older collection sentinel-2-l2a, such as S2B_33UXP_20250302_0_L2A.
LEGACY_EARTH_SEARCH_ID = re.compile(r"S2[A-Z]_\w{4,5}_\d{8}_\d+_L2A")


@contextmanager
def translate_schema_errors(label: str) -> Iterator[None]:
    """Raise `InputError` if the block fails on a missing or mistyped member of a STAC document."""
    try:
        yield
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # The text of other errors could quote a URL with its token.
        cause = f"{error} is missing" if isinstance(error, KeyError) else "a value is malformed"
        raise InputError(f"{label} is not valid STAC: {cause:.100}.") from None


def list_items(document: Any, location: str, label: str) -> list[Item]:
    """Return the items of a JSON item or item collection, which was read from `location`."""
    with translate_schema_errors(label):
        require(
            document["type"] in ("Feature", "FeatureCollection"),
            f"{label} is neither a STAC item nor an item collection. Give a STAC API as CATALOG.",
        )
        members = document["features"] if document["type"] == "FeatureCollection" else [document]
        return [Item(member, location) for member in members]


class Item:
    """A STAC item. `location` is the URL or path from which its JSON `document` was read.

    Construct it within `translate_schema_errors`.
    """

    def __init__(self, document: dict[str, Any], location: str) -> None:
        self.id = re.sub(r"[^\w.-]", "_", document["id"])[:200]
        self.properties = dict(document["properties"])
        self.time = _parse_time(self.properties["datetime"] or self.properties["start_datetime"])
        self.cloud_percent = float(self.properties.get("eo:cloud_cover") or 0)
        self.bounds = _parse_bbox(document["bbox"]) if document.get("bbox") else None
        self._assets = {key.lower(): asset for key, asset in document["assets"].items()}
        self_hrefs = [link["href"] for link in document.get("links", ()) if link["rel"] == "self"]
        # An item that was saved from a server is still remote.
        self._location = next(filter(is_http_url, [*self_hrefs, location]), location)

    def resolve_asset(self, key: str) -> str:
        """Return the http(s) URL of an asset, or its path if both it and the item are local."""
        require(key.lower() in self._assets, f"{self.id} has no asset {key}.")
        with translate_schema_errors(self.id):
            href = convert_public_s3_url(self._assets[key.lower()]["href"])
            if is_http_url(self._location):
                href = urljoin(self._location, href)
            if is_http_url(href):
                return href
            require(
                not href.startswith("s3:"),
                f"The asset {key} of {self.id} is in an S3 bucket that needs an account. Use "
                "CATALOG=planetary-computer, or download the product.",
            )
            require(
                not is_http_url(self._location),
                f"The asset {key} of the remote item {self.id} is not an http(s) URL, so it is "
                "not read.",
            )
            local_href = url2pathname(urlsplit(href).path) if href.startswith("file:") else href
        path = Path(self._location).parent / local_href
        # GDAL's virtual paths, such as /vsicurl/, are not files.
        require(
            not local_href.startswith(("//", "\\\\")) and path.is_file(),
            f"The asset {key} of {self.id} is neither an http(s) URL nor an existing file.",
        )
        return path.as_posix()

    def build_product(self) -> Product:
        """Return the product whose `files` are the URLs or paths of the assets that it needs."""
        with translate_schema_errors(self.id):
            platform = str(self.properties.get("platform")).lower()
            if match := HLS_GRANULE.match(self.id):
                product = build_hls_product(match, {})
                asset_keys = {band: band for band in product.required_bands}
            elif match := LANDSAT_ITEM_ID.match(self.id):
                product, asset_keys = self._describe_landsat(match)
            elif platform.startswith("sentinel-2"):
                product, asset_keys = self._describe_sentinel()
            else:
                raise InputError(
                    f"{self.id} is not a Landsat, Sentinel-2 or HLS v2 scene. Check COLLECTION."
                )
            files = {
                band: self.resolve_asset(key)
                for band, key in asset_keys.items()
                if key.lower() in self._assets
            }
        require(
            len(set(map(is_http_url, files.values()))) <= 1,
            f"{self.id} has both remote and local assets. A remote item may not name a local file.",
        )
        date = self.time.date().isoformat()
        return replace(product, files=files, date=date, time=self.time, item_id=self.id)

    def _describe_landsat(self, id_match: re.Match[str]) -> tuple[Product, dict[str, str]]:
        """Return a product without files or date, and the asset key of each of its bands."""
        bands = list_landsat_bands(int(id_match["satellite"]))[-6:]
        asset_keys = {
            band: key if key in self._assets else band
            for band, key in zip(bands, LANDSAT_ASSET_KEYS, strict=True)
        } | {"QA_PIXEL": "qa_pixel", "QA_RADSAT": "qa_radsat"}
        # Planetary Computer and Earth Search omit the processing date from the item id, but the
        # file names have it.
        quality_href = self._assets.get("qa_pixel", {}).get("href", "")
        name_match = LANDSAT_PRODUCT.search(f"{self.id} {quality_href}")
        product = Product(
            name_match["product"] if name_match else self.id,
            "",
            "QA_PIXEL",
            {},
            dict.fromkeys(bands, LANDSAT_SCALING),
            (*bands, "QA_PIXEL"),
            is_level_2=id_match["level"] == "2",
        )
        return product, asset_keys

    def _describe_sentinel(self) -> tuple[Product, dict[str, str]]:
        """Return a product without files or date, and the asset key of each of its bands."""
        name_match = SENTINEL_PRODUCT.search(f"{self.properties.get('s2:product_uri')} {self.id}")
        name = name_match[0] if name_match else self.id
        if "L1C" in name:
            return Product(name, "", "SCL", {}, {}, (), is_level_2=False), {}
        available_keys = {}
        for band, (common_name, native_size) in SENTINEL_ASSETS.items():
            for size in ("10m", "20m", "60m"):
                suffixes = (f"_{size}", "") if size == native_size else (f"_{size}",)
                for key in (stem + suffix for stem in (band, common_name) for suffix in suffixes):
                    if key.lower() in self._assets:
                        available_keys[f"{band}_{size}"] = key.lower()
        bands = select_sentinel_bands(available_keys)
        asset_keys = {band: available_keys[band] for band in bands if band in available_keys}
        baseline = str(
            self.properties.get("s2:processing_baseline")
            or (name_match["baseline"] if name_match else "")
        ).replace(".", "")
        scalings = {
            band[:3]: self._choose_sentinel_scaling(self._assets[key], baseline)
            for band, key in asset_keys.items()
            if not band.startswith("SCL")
        }
        datastrip_ids = [self.properties.get(f"{prefix}:datastrip_id") for prefix in ("s2", "eopf")]
        datastrip_match = re.search(r"_S(\d{8}T\d{6})", str(datastrip_ids))
        datastrip = datastrip_match[1] if datastrip_match else ""
        return Product(name, "", "SCL", {}, scalings, bands, True, datastrip=datastrip), asset_keys

    def _choose_sentinel_scaling(self, asset: dict[str, Any], baseline: str) -> Scaling:
        """Return the (scale, offset) of `asset`. `baseline` is like "0400", or "" if unknown."""
        has_no_offset = "" < baseline < FIRST_OFFSET_BASELINE
        if LEGACY_EARTH_SEARCH_ID.fullmatch(self.id):
            # Earth Search's older items declare an offset even if it was already subtracted from
            # their files. Their flag for an applied offset is also false for some such items.
            require(
                has_no_offset or self.properties.get("earthsearch:boa_offset_applied") is True,
                f"The reflectance offset of {self.id} is unknown, because Earth Search declares it "
                "wrongly for some items of sentinel-2-l2a. Use COLLECTION=sentinel-2-c1-l2a, or "
                "CATALOG=planetary-computer.",
            )
            return SENTINEL_SCALING
        # STAC 1.0 has `raster:bands`. STAC 1.1 has prefixed fields, in the asset or its `bands`.
        fields = asset | (asset.get("raster:bands") or asset.get("bands") or [{}])[0]
        scale, offset = (
            fields.get(key, fields.get(f"raster:{key}")) for key in ("scale", "offset")
        )
        if scale is not None and offset is not None:
            require(
                1e-9 < scale < 1 and abs(offset) <= 1,
                f"{self.id} declares an invalid scale ({scale}) or offset ({offset}).",
            )
            return float(scale), float(offset)
        require(
            baseline,
            f"{self.id} declares neither an offset nor a processing baseline, so its reflectance "
            "is unknown. Use another catalog.",
        )
        return SENTINEL_SCALING if has_no_offset else SENTINEL_OFFSET_SCALING


def _parse_time(text: str) -> datetime:
    """Return an RFC 3339 time as a naive UTC `datetime`, without fractions of a second."""
    time = datetime.fromisoformat(re.sub(r"\.\d+", "", text).upper().replace("Z", "+00:00"))
    return time.replace(tzinfo=None) - (time.utcoffset() or timedelta(0))


def _parse_bbox(bbox: list[float]) -> Bounds:
    """Return a 2D or 3D bbox in degrees. Across the antimeridian, east exceeds 180."""
    west, south, east, north = map(float, [*bbox[:2], *bbox[len(bbox) // 2 :][:2]])
    if not (math.isfinite(west + south + east + north) and south < north and west != east):
        raise ValueError("bbox is empty or not finite")
    return west, south, east + 360 * (east < west), north
