"""Load SCENES or the result of a catalog search, and download what is remote."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError, require
from ..feedback import Feedback
from ..raster.file import open_raster
from ..raster.grid import Bounds, Grid
from ..vector.area import AreaMaskSource
from ..vector.features import Features
from .discovery import find_metadata
from .metadata import LANDSAT_METADATA, Product, read_product
from .scenes import MAX_SCENES, Scenes, choose_common_grid, open_scenes, select_products
from .stac.download import Download, check_download_size, format_size
from .stac.footprints import SearchArea, compute_bbox_area
from .stac.items import Item, list_items
from .stac.providers import ELEVATION_ASSET, ELEVATION_COLLECTION, is_http_url, redact_url
from .stac.settings import SceneInputSettings

if TYPE_CHECKING:
    from .stac.http_client import HttpClient

# The catalog search stops at this many items. The limit exceeds MAX_SCENES, because duplicates are
# dropped later.
MAX_MATCHING_ITEMS = 3 * MAX_SCENES
ELEVATION_MARGIN_METRES = 200  # resampling reads a few cells around AREA
MIN_UNCOVERED_FRACTION = 0.01  # a warning is logged if the scenes miss this fraction of AREA
STORED_BYTES_PER_CELL = 1.5  # the assumed file size per cell of a compressed 16-bit band


def load_scenes(
    settings: SceneInputSettings, read_area: Callable[[Grid], Features], feedback: Feedback
) -> Scenes:
    """Open the scenes of SCENES or CATALOG. `read_area` returns AREA in the CRS of a grid."""
    with ExitStack() as exit_stack:
        return _SceneLoader(settings, read_area, feedback, exit_stack).load()


class _SceneLoader:
    """Loads the scenes of one run. `exit_stack` closes its connections."""

    def __init__(
        self,
        settings: SceneInputSettings,
        read_area: Callable[[Grid], Features],
        feedback: Feedback,
        exit_stack: ExitStack,
    ) -> None:
        self.settings = settings
        self.read_area = read_area
        self.feedback = feedback
        self.exit_stack = exit_stack

    @cached_property
    def client(self) -> HttpClient:
        """The HTTP client. Local products need neither it nor its libraries."""
        require(
            find_spec("pystac_client") and find_spec("requests"),
            "CATALOG and remote STAC items need pystac-client. Run 'Install libraries' with "
            "STAC=true, or outside QGIS: pip install pystac-client.",
        )
        from .stac.http_client import HttpClient

        client = HttpClient()
        self.exit_stack.callback(client.close)
        return client

    @cached_property
    def search_area(self) -> SearchArea:
        """AREA in longitude and latitude, for catalog searches."""
        return SearchArea(self.read_area)

    def load(self) -> Scenes:
        """Return the opened scenes, after the download of any remote blocks."""
        settings = self.settings
        products: list[Product] = []
        if settings.catalog:
            require(not settings.scenes, "SCENES and CATALOG are both set. Clear one of them.")
            items = self._search_scenes()
        else:
            products, items = self._read_scene_arguments()
        products += [item.build_product() for item in sorted(items, key=lambda item: item.id)]
        products = select_products(products, self.feedback)
        remote_products = [product for product in products if _is_remote(product)]
        if not remote_products:
            return open_scenes(products, settings.cell_size, self.feedback, settings.nodata or ())
        bounds_by_id = {item.id: item.bounds for item in items if item.bounds}
        check_download_size(
            sum(
                self._estimate_download_bytes(product, bounds_by_id[product.item_id])
                for product in remote_products
                if product.item_id in bounds_by_id
            )
        )
        scenes = self._download_scenes(products)
        if settings.catalog:
            uncovered = self.search_area.estimate_uncovered_fraction(bounds_by_id.values())
            if uncovered >= MIN_UNCOVERED_FRACTION:
                self.feedback.warn(
                    f"About {uncovered:.0%} of AREA is outside all the scenes. Widen the period, "
                    "or raise MAX_CLOUD."
                )
        return scenes

    def _read_scene_arguments(self) -> tuple[list[Product], list[Item]]:
        """Return the agencies' products in SCENES, and its STAC items within AREA and MONTHS."""
        argument = self.settings.scenes
        paths = [argument] if isinstance(argument, str | os.PathLike) else list(argument or ())
        require(paths, "SCENES is empty. Choose at least one product, or give CATALOG.")
        metadata_paths: list[str] = []
        items: list[Item] = []
        urls = [str(path) for path in paths if is_http_url(path)]
        _check_argument_count(len(urls))
        for path in (Path(path) for path in paths if not is_http_url(path)):
            is_json = path.suffix.lower() in (".json", ".geojson") and path.is_file()
            if is_json and not LANDSAT_METADATA.fullmatch(path.name):
                items += _read_item_file(path)
            else:
                metadata_paths += find_metadata(path)
        if urls:
            client = self.client
            for document, url in client.map_tasks(
                lambda url: client.fetch_json(url, "an item of SCENES"), urls
            ):
                items += list_items(document, url, redact_url(url))
        metadata_paths = list(dict.fromkeys(metadata_paths))
        _check_argument_count(len(metadata_paths))
        selected_items = list(filter(self._is_in_area_and_months, items))
        require(
            selected_items or metadata_paths,
            f"None of the {len(items)} STAC items in SCENES is within AREA and MONTHS. Check them.",
        )
        return list(map(read_product, metadata_paths)), selected_items

    def _is_in_area_and_months(self, item: Item) -> bool:
        if self.settings.months and item.time.month not in self.settings.months:
            return False
        return (
            self.settings.area is None
            or not item.bounds
            or self.search_area.may_overlap(item.bounds)
        )

    def _search_scenes(self) -> list[Item]:
        """Return the items of CATALOG that match the settings."""
        settings, client = self.settings, self.client
        bboxes = self.search_area.list_search_bboxes()
        from .stac.search import search_items

        def collect_items(collections: Sequence[str]) -> tuple[list[Item], int]:
            """Return the matching items, and the count of those that exceed MAX_CLOUD."""
            items, cloudy_count = [], 0
            url, interval = settings.get_catalog_url(), settings.format_interval()
            for item in search_items(client, url, collections, bboxes, interval):
                if self._is_in_area_and_months(item):
                    if item.cloud_percent > settings.max_cloud:
                        cloudy_count += 1
                        continue
                    items.append(item)
                    require(
                        len(items) <= MAX_MATCHING_ITEMS,
                        f"CATALOG has more than {MAX_MATCHING_ITEMS} matching scenes, and the "
                        f"limit is {MAX_SCENES}. Shorten the period, or lower MAX_CLOUD.",
                    )
            return items, cloudy_count

        collections = settings.get_collections()
        ((items, cloudy_count),) = client.map_tasks(collect_items, [collections])
        hint = (
            f"{cloudy_count} more scene(s) exceed MAX_CLOUD={settings.max_cloud:g}. Raise it"
            if cloudy_count
            else "Check COLLECTION and MONTHS"
        )
        require(
            items,
            f"CATALOG has no usable scene of {','.join(collections):.100} in AREA from "
            f"{settings.start} to {settings.end}. {hint}, or widen the period.",
        )
        return items

    def _search_elevation(self) -> dict[str, str]:
        """Return the item id of each elevation tile near AREA, by the URL of its file."""
        from .stac.search import search_items

        client, url = self.client, self.settings.get_catalog_url()
        margin = ELEVATION_MARGIN_METRES + (self.settings.cell_size or 0)
        (items,) = client.map_tasks(
            lambda bboxes: list(search_items(client, url, [ELEVATION_COLLECTION], bboxes)),
            [self.search_area.list_search_bboxes(margin)],
        )
        require(
            0 < len(items) <= MAX_SCENES,
            f"CATALOG has {len(items)} tiles of {ELEVATION_COLLECTION} in AREA, and ELEVATION "
            f"needs from 1 to {MAX_SCENES}. Change AREA, or leave ELEVATION empty.",
        )
        items.sort(key=lambda item: item.id)
        return {item.resolve_asset(ELEVATION_ASSET): item.id for item in items}

    def _estimate_download_bytes(self, product: Product, bounds: Bounds) -> float:
        """Return the size that the bbox of a scene implies, before any file is requested."""
        square_metres = compute_bbox_area(bounds)
        if self.settings.area is not None:
            square_metres *= self.search_area.estimate_overlap_fraction(bounds)
        # A Sentinel-2 band key ends in its cell size, and other products have 30 m.
        cell_sizes = [
            int(band[-3:-1]) if band.endswith("0m") else 30 for band in product.required_bands[:-1]
        ]
        return STORED_BYTES_PER_CELL * sum(square_metres / size**2 for size in cell_sizes)

    def _download_scenes(self, products: Sequence[Product]) -> Scenes:
        """Download the blocks of AREA from the remote files, and open all `products`."""
        settings = self.settings
        band_labels = {
            url: f"{band} of {product.item_id}"
            for product in filter(_is_remote, products)
            for band, url in product.files.items()
        }
        elevation_ids = self._search_elevation() if settings.elevation else {}
        download = Download(self.client, band_labels | elevation_ids)
        for url, label in band_labels.items():
            require(
                not download.tiffs[url].is_float,
                f"{label} holds floating-point values, whose scale is unknown. Use a collection "
                "with the agency's integer values.",
            )
        grids = [
            download.read_grid(file) if is_http_url(file) else open_raster(file).grid
            for file in (product.files[product.required_bands[0]] for product in products)
        ]
        grid = choose_common_grid(grids, settings.cell_size)
        area_mask = None
        if settings.area is not None:
            area_mask = AreaMaskSource.from_area(self.read_area(grid), grid, "the scenes")
        quality_files = [product.files[product.required_bands[-1]] for product in products]
        margins = dict.fromkeys(quality_files, settings.cloud_margin or 0)
        byte_count = download.plan_blocks(area_mask, margins)
        self.feedback.info(
            f"{len(products)} scene(s), about {format_size(byte_count)} to download: "
            + ", ".join(product.scene_id for product in products)
        )
        paths = download.fetch_blocks(self.feedback)
        local_products = [
            replace(product, files={band: paths.get(f, f) for band, f in product.files.items()})
            for product in products
        ]
        scenes = replace(
            open_scenes(local_products, settings.cell_size, self.feedback, settings.nodata or ()),
            elevation_tiles=[
                open_raster(paths[url], label=item_id, detect_fill=False)
                for url, item_id in elevation_ids.items()
            ],
        )
        for leaf in scenes.get_leaf_sources():
            leaf.is_shareable = False  # a Dask worker cannot read this computer's temporary files
        return scenes


def _is_remote(product: Product) -> bool:
    return any(map(is_http_url, product.files.values()))


def _check_argument_count(count: int) -> None:
    require(
        count <= MAX_SCENES,
        f"SCENES holds {count:,} products, and the limit is {MAX_SCENES}. Give fewer.",
    )


def _read_item_file(path: Path) -> list[Item]:
    """Return the items of a local STAC item or item collection."""
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        raise InputError(f"{path.name} in SCENES is not valid JSON. Save it again.") from None
    return list_items(document, str(path.absolute()), path.name)
