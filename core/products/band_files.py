"""Read band files that are passed directly to a tool as reflectance, with clouds masked."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from pathlib import PurePath
from posixpath import basename, dirname

import numpy as np

from ..feedback import log_info_once, log_warning_once
from ..raster.file import FileSource, open_raster
from ..raster.masks import DecodedMask, MaskedSource, decode_quality_band
from ..raster.sample import LatticeSample
from ..raster.source import MetadataView, Source
from ..raster.stack import resample_to_grid
from .metadata import (
    Product,
    list_metadata_files,
    read_landsat_names,
    read_product,
    read_sentinel_names,
)
from .names import LANDSAT_BAND, SENTINEL_IMAGE
from .reflectance import IDENTITY, MAX_REFLECTANCE, RescaledView

# The ranges of digital numbers that are invalid in Landsat (key QA_PIXEL) and Sentinel-2 (key SCL)
# band files. 0 is nodata, and Sentinel-2's 65535 is saturated. HLS (key Fmask) has -9999.
NODATA_RANGES = {"QA_PIXEL": [(0, 0)], "SCL": [(0, 0), (65535, 65535)], "Fmask": [(-9999, -9999)]}
# Bit n - 1 of QA_RADSAT marks band n as saturated. Bits 9 and 11 hold for every band: a dropped
# pixel of TM or ETM+, and terrain occlusion of OLI.
RADSAT_ALL_BANDS = 1 << 9 | 1 << 11
RADSAT_BAND_NUMBERS = (1, 2, 3, 4, 5, 6, 7, 9)


def open_cloud_mask(product: Product, quality_band: str) -> Source:
    """Open the product's QA_PIXEL or SCL file `quality_band`, decoded as clear, cloud or nodata."""
    return decode_quality_band(
        open_raster(product.files[quality_band], detect_fill=False), product.quality_kind
    )


def open_saturation(product: Product) -> Source | None:
    """Open the Landsat saturation band QA_RADSAT, if the product has one."""
    path = product.files.get("QA_RADSAT")
    return open_raster(path, detect_fill=False) if path else None


def mask_saturation(layer: Source, band: str, saturation: Source | None) -> Source:
    """Return `layer` with nodata where QA_RADSAT flags `band`, which is a key such as SR_B4."""
    if saturation is None:
        return layer
    number = int(band.rpartition("B")[2])
    bits = RADSAT_ALL_BANDS
    if number in RADSAT_BAND_NUMBERS:
        bits |= 1 << (number - 1)
    is_valid = DecodedMask(saturation, partial(_decode_radsat, bits))
    return MaskedSource(layer, resample_to_grid(is_valid, layer.grid))


def _decode_radsat(bits: int, cells: np.ndarray) -> np.ndarray:
    """Return 1 where none of `bits` is set in the QA_RADSAT `cells`, and 0 elsewhere."""
    # Some files declare 0, which means no flag, as nodata.
    return (np.fmax(cells, 0).astype(np.uint16) & bits == 0).astype(np.float32)


def has_stored_values(layer: Source) -> bool:
    """Return whether `layer` holds unscaled digital numbers, and not reflectance.

    It is False if the file declares a scale, or was converted to reflectance in place.
    """
    if layer.band_info[0].scaling != IDENTITY:
        return False
    (file,) = layer.get_leaf_sources()
    if isinstance(file, FileSource) and file.bands[0].raw_type.kind != "f":
        return True
    return bool((LatticeSample(layer.read, layer.grid.window, 1, 0).cells > MAX_REFLECTANCE).any())


def apply_product_metadata(layers: Sequence[Source], mask_clouds: bool) -> list[Source]:
    """Convert the `layers` that are band files of a product to reflectance, and set their dates.

    Other layers are unchanged. `mask_clouds` sets fill, cloud, shadow and saturation to nodata.
    """
    read_cached_product = cache(read_product)
    quality_bands: dict[str, tuple[Source, Source | None]] = {}

    def find_product(path: str) -> Product | None:
        """The product whose metadata or name matches the band file at `path`, if any."""
        directory = dirname(path)
        name = basename(path)
        if match := LANDSAT_BAND.fullmatch(name):
            prefix = f"{match['product']}_".upper()
            paths = [
                metadata_path
                for metadata_path in list_metadata_files(directory)
                if basename(metadata_path).upper().startswith(prefix)
            ]
            return read_cached_product(paths[0]) if paths else read_landsat_names(directory, match)
        match = SENTINEL_IMAGE.fullmatch(name)
        if not match or match["band"].upper() == "SCL":
            return None
        root = directory.rpartition("/GRANULE/")[0] or directory
        products = [
            read_cached_product(metadata_path)
            for metadata_path in list_metadata_files(root)
            if basename(metadata_path).startswith("MTD")
        ]
        matching_products = [product for product in products if path in product.files.values()]
        return matching_products[0] if matching_products else read_sentinel_names(path, match)

    def read_band_file(layer: Source) -> Source:
        """Return a product's band file as reflectance, and any other layer unchanged."""
        if not (isinstance(layer, FileSource) and layer.files and len(layer.names) == 1):
            return layer
        path = PurePath(layer.files[0]).as_posix()
        product = find_product(path)
        bands = [band for band, file in product.files.items() if file == path] if product else []
        if not (product and bands):
            return layer
        values = apply_quality_masks(layer, product, bands[0]) if mask_clouds else layer
        values = MetadataView(values, date=product.date or layer.band_info[0].date)
        if not has_stored_values(layer):
            return values
        if scaling := product.get_scaling(bands[0]):
            # Double precision lets a model that was fitted on stored values recover them exactly.
            values = RescaledView(values, [scaling], np.float64)
            return MetadataView(values, scaling=scaling, reflectance=IDENTITY)
        if product.quality_kind == "SCL":
            log_warning_once(
                f"{product.name} has no MTD_MSIL*.xml to give its offset, so its stored values "
                "are not converted to reflectance. Put that file beside the bands."
            )
        return values

    def apply_quality_masks(layer: FileSource, product: Product, band: str) -> Source:
        """Return `layer` with fill, cloud, shadow and saturated cells as nodata.

        Warns, and keeps the clouds, if `product` has no quality file for `band`.
        """
        layer = layer.with_nodata(np.array(NODATA_RANGES[product.quality_kind]))
        if not (quality_band := product.find_quality_band(band)):
            log_warning_once(
                f"{product.name} has no {product.quality_kind} file, so its clouds stay in. Put "
                "that file beside the bands, or give a MASK."
            )
            return mask_saturation(layer, band, open_saturation(product))
        if (file := product.files[quality_band]) not in quality_bands:
            quality_bands[file] = open_cloud_mask(product, quality_band), open_saturation(product)
            log_info_once(
                f"Fill, cloud and shadow are nodata, as {basename(file)} marks them. "
                "DETECT_FILL=false keeps them."
            )
        cloud_mask, saturation = quality_bands[file]
        return MaskedSource(
            mask_saturation(layer, band, saturation), resample_to_grid(cloud_mask, layer.grid)
        )

    return list(map(read_band_file, layers))
