"""Read a product's processing level, date, band files and their scaling to reflectance."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from posixpath import basename, dirname

from ..errors import InputError
from ..io.virtual_files import list_directory
from ..raster.dates import parse_date
from .metadata_files import Metadata, read_metadata
from .names import (
    HLS_BANDS,
    HLS_FILE,
    HLS_GRANULE,
    LANDSAT_QUALITY,
    SENTINEL_IMAGE,
    infer_sentinel_scaling,
    list_landsat_bands,
)
from .reflectance import HLS_SCALING, LANDSAT_SCALING, Scaling

LANDSAT_METADATA = re.compile(r"(L\w+)_MTL\.(txt|xml|json)", re.IGNORECASE)
SENTINEL_METADATA = re.compile(r"MTD_MSIL(1C|2A)\.xml")
# The Sentinel-2 bands, in the order of the band_id attribute in the metadata.
SENTINEL_BANDS = "B01 B02 B03 B04 B05 B06 B07 B08 B8A B09 B10 B11 B12"
SENTINEL_CELL_SIZES = (10, 20, 60)  # metres
# The keys of the stored value that means a reflectance of 1, by product level and format version.
QUANTIFICATION_KEYS = (
    "BOA_QUANTIFICATION_VALUE",
    "L2A_BOA_QUANTIFICATION_VALUE",
    "L2A_QUANTIFICATION_VALUE",
    "QUANTIFICATION_VALUE",
)


@dataclass(frozen=True)
class Product:
    """One Landsat scene, Sentinel-2 tile or HLS granule."""

    name: str
    date: str  # the acquisition date as YYYY-MM-DD; empty if unknown
    quality_kind: str  # QA_PIXEL for Landsat, SCL for Sentinel-2, or Fmask for HLS
    files: dict[str, str]  # paths by band key, such as SR_B4 or B04_10m
    scalings: dict[str, Scaling]  # (scale, offset) by band key without its cell size, such as B04
    required_bands: tuple[str, ...]  # the band keys from blue to swir2, then the quality band's
    is_level_2: bool
    time: datetime | None = None  # the acquisition time, in UTC
    datastrip: str = ""  # the sensing start of a Sentinel-2 datastrip
    item_id: str = ""  # the id of the STAC item that describes the product

    @property
    def scene_id(self) -> str:
        """The identifier by which the scene is cited: that of its STAC item, or else its name."""
        return self.item_id or self.name

    @property
    def satellite(self) -> str:
        """The prefix of the name that identifies the satellite, such as LC08, S2A or HLS.L30."""
        match = HLS_GRANULE.match(self.name)
        return match["sensor"] if match else self.name.partition("_")[0]

    def get_scaling(self, band: str) -> Scaling | None:
        """The (scale, offset) from the stored values of `band` to reflectance, if known."""
        return self.scalings.get(re.sub(r"_\d0m$", "", band))

    def find_quality_band(self, band: str) -> str:
        """Return the key of the quality band for `band`, or "" if the product has no such file."""
        cell_sizes = ("60m", "20m") if band.endswith("60m") else ("20m", "60m")
        keys = ("QA_PIXEL", *(f"SCL_{cell_size}" for cell_size in cell_sizes))
        return next((key for key in keys if key in self.files), "")


def list_product_directory(directory: str) -> list[str]:
    """Return the entry names in `directory`, which may lie within an archive."""
    return list_directory(directory, f"Cannot read {basename(directory)}. Check that it is whole.")


def list_metadata_files(directory: str) -> list[str]:
    """Return one path per product in `directory`: its metadata, or else one of its rasters."""
    file_names = list_product_directory(directory)
    path_by_product = {}
    # If several patterns match files of one product, the file of the last pattern represents it.
    for pattern in (HLS_FILE, LANDSAT_QUALITY, LANDSAT_METADATA, SENTINEL_METADATA):
        for match in filter(None, map(pattern.fullmatch, file_names)):
            path_by_product[match[1].upper()] = f"{directory}/{match[0]}"
    return list(path_by_product.values())


def read_product(path: str) -> Product:
    """Read a product from the path of its metadata file, QA_PIXEL file or any HLS band file.

    Raises `InputError` if the metadata is malformed.
    """
    file_name = basename(path)
    if match := LANDSAT_QUALITY.fullmatch(file_name):
        return read_landsat_names(dirname(path), match)
    try:
        if match := HLS_FILE.fullmatch(file_name):
            return build_hls_product(match, _list_hls_files(dirname(path), match["product"]))
        metadata = read_metadata(path)
        if LANDSAT_METADATA.fullmatch(file_name):
            product = _read_landsat_product(path, metadata)
        else:
            product = _read_sentinel_product(path, metadata)
        for band, (scale, offset) in product.scalings.items():
            if not (1e-9 < scale <= 1 and abs(offset) <= 1):
                raise ValueError(f"the scale or offset of {band} is out of range")
        return product
    except InputError:
        raise
    except KeyError as error:
        cause = f"{error} is missing"
    except (ValueError, ZeroDivisionError) as error:
        cause = str(error)
    raise InputError(f"{file_name} is damaged: {cause[:100]}. Download it again.")


def _read_date(metadata: Metadata, key: str) -> str:
    """Return the metadata entry `key` as YYYY-MM-DD, or raise `ValueError`."""
    date = parse_date(metadata.get_value(key))
    if not date:
        raise ValueError(f"{key} is not a date")
    return date


def _read_time(metadata: Metadata, key: str, date: str) -> datetime | None:
    """Return the datetime on `date` at the time in the metadata entry `key`, or None if absent."""
    for entry in metadata.find_entries(key):
        if match := re.match(r"(?:[-\d]+T)?(\d\d:\d\d):", entry.value):
            return datetime.fromisoformat(f"{date}T{match[1]}")
    return None


def _list_landsat_files(directory: str, product_name: str) -> dict[str, str]:
    """Map each band key to its file, which is named <product_name>_<key>.TIF."""
    prefix = f"{product_name}_".upper()
    return {
        file_name[len(prefix) : -len(".TIF")].upper(): f"{directory}/{file_name}"
        for file_name in list_product_directory(directory)
        if file_name.upper().startswith(prefix) and file_name.upper().endswith(".TIF")
    }


def _list_sentinel_files(directories: Iterable[str], prefix: str = "") -> dict[str, str]:
    """Map each band key to its file, among the files whose names start with `prefix`."""
    return {
        match["band"].upper() + (match["size"] or "").lower(): f"{directory}/{file_name}"
        for directory in directories
        for file_name in list_product_directory(directory)
        if (match := SENTINEL_IMAGE.fullmatch(file_name)) and file_name.startswith(prefix)
    }


def _list_hls_files(directory: str, granule_name: str) -> dict[str, str]:
    """Map each band key to its file, which is named <granule_name>.<key>.tif."""
    matches = filter(None, map(HLS_FILE.fullmatch, list_product_directory(directory)))
    return {
        match["band"]: f"{directory}/{match[0]}"
        for match in matches
        if match["product"] == granule_name
    }


def build_hls_product(match: re.Match[str], files: dict[str, str]) -> Product:
    """Build an HLS `Product` from its parsed name. Raises `ValueError` for an invalid date."""
    bands = HLS_BANDS[match["sensor"]]
    time = datetime.strptime(match["sensed"], "%Y%jT%H%M%S")
    return Product(
        match["product"],
        time.date().isoformat(),
        "Fmask",
        files,
        dict.fromkeys(bands, HLS_SCALING),
        (*bands, "Fmask"),
        is_level_2=True,
        time=time,
    )


def read_landsat_names(directory: str, match: re.Match[str]) -> Product:
    """Build a Landsat `Product` from the file names in `directory`, when it has no MTL file.

    `match` is the parsed product identifier. All Collection 2 surface reflectance has the same
    scale and offset.
    """
    name = match["product"]
    bands = list_landsat_bands(int(match["satellite"]))
    return Product(
        name,
        parse_date(match["acquired"]),
        "QA_PIXEL",
        _list_landsat_files(directory, name),
        dict.fromkeys(bands, LANDSAT_SCALING),
        (*bands[-6:], "QA_PIXEL"),
        is_level_2="_L1" not in name.upper(),
    )


def read_sentinel_names(path: str, match: re.Match[str]) -> Product:
    """Build a Sentinel-2 `Product` from file names, when it has no metadata file.

    `path` is one of its band files, and `match` is that file's parsed name.
    """
    directory = dirname(path)
    name = f"{match['tile']}_{match['sensed']}"
    siblings = [f"{dirname(directory)}/R{size}m" for size in SENTINEL_CELL_SIZES]
    files = _list_sentinel_files(siblings if directory in siblings else [directory], name)
    # A GeoTIFF under ESA's name has been converted, perhaps with the offset removed.
    scaling = infer_sentinel_scaling(match[0], directory) if path.lower().endswith(".jp2") else None
    scalings = dict.fromkeys(SENTINEL_BANDS.split(), scaling) if scaling else {}
    return Product(
        name, parse_date(match["sensed"][:8]), "SCL", files, scalings, (), is_level_2=True
    )


def _read_landsat_product(path: str, metadata: Metadata) -> Product:
    name = basename(path).rpartition("_")[0]
    files = _list_landsat_files(dirname(path), name)
    # Products from before Collection 2 have this root group, and other quality codes.
    is_level_2 = not metadata.has_group("L1_METADATA_FILE") and metadata.get_value(
        "PROCESSING_LEVEL", group="PRODUCT_CONTENTS"
    ).startswith("L2")
    if not is_level_2:
        return Product(name, "", "QA_PIXEL", files, {}, (), is_level_2=False)
    satellite = int(metadata.get_value("SPACECRAFT_ID").rpartition("_")[2])
    bands = list_landsat_bands(satellite)
    # The MTL file repeats the REFLECTANCE_* keys for Level 1, so the Level-2 group must be named.
    group = "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS"
    scalings = {}
    for band in bands:
        scale = metadata.get_value(f"REFLECTANCE_MULT_BAND_{band[-1]}", group=group)
        offset = metadata.get_value(f"REFLECTANCE_ADD_BAND_{band[-1]}", group=group)
        scalings[band] = float(scale), float(offset)
    date = _read_date(metadata, "DATE_ACQUIRED")
    time = _read_time(metadata, "SCENE_CENTER_TIME", date)
    required_bands = (*bands[-6:], "QA_PIXEL")
    return Product(
        name, date, "QA_PIXEL", files, scalings, required_bands, is_level_2=True, time=time
    )


def _read_sentinel_product(path: str, metadata: Metadata) -> Product:
    name = metadata.get_value("PRODUCT_URI").removesuffix(".SAFE")
    files = _list_sentinel_files(_list_sentinel_directories(dirname(path)))
    date = _read_date(metadata, "PRODUCT_START_TIME")
    is_level_1 = "L1C" in basename(path) or "1C" in metadata.get_value("PROCESSING_LEVEL")
    return Product(
        name,
        date,
        "SCL",
        files,
        _read_sentinel_scalings(metadata),
        select_sentinel_bands(files),
        is_level_2=not is_level_1,
        time=_read_time(metadata, "PRODUCT_START_TIME", date),
        datastrip=_read_datastrip_start(metadata),
    )


def _list_sentinel_directories(root: str) -> list[str]:
    """Return the directories of a .SAFE product that may hold band files."""
    granules = [
        f"{root}/GRANULE/{name}/IMG_DATA" for name in list_product_directory(f"{root}/GRANULE")
    ]
    by_cell_size = [f"{granule}/R{size}m" for granule in granules for size in SENTINEL_CELL_SIZES]
    return [root, *granules, *by_cell_size]


def _read_sentinel_scalings(metadata: Metadata) -> dict[str, Scaling]:
    """Return each Sentinel-2 band's (scale, offset) from digital numbers to reflectance."""
    quantification = float(metadata.get_value(*QUANTIFICATION_KEYS))
    # Products have offsets from processing baseline 04.00 on.
    offset_entries = metadata.find_entries("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET")
    offsets = {f"band_id {entry.attributes['band_id']}": entry.value for entry in offset_entries}
    scalings = {}
    for band_id, band in enumerate(SENTINEL_BANDS.split()):
        offset = float(offsets[f"band_id {band_id}"]) / quantification if offsets else 0.0
        scalings[band] = 1 / quantification, offset
    return scalings


def select_sentinel_bands(band_keys: Iterable[str]) -> tuple[str, ...]:
    """Return the keys, such as B02_10m, of blue, green, red, NIR, SWIR1, SWIR2 and SCL.

    They have the finest cell size among `band_keys`, because downloads often have only one size.
    """
    finest_size = min((key[-3:] for key in band_keys if not key.startswith("SCL")), default="10m")
    swir_size = max(finest_size, "20m")
    nir_band = "B08" if finest_size == "10m" else "B8A"
    return (
        *(f"{band}_{finest_size}" for band in ("B02", "B03", "B04", nir_band)),
        *(f"{band}_{swir_size}" for band in ("B11", "B12", "SCL")),
    )


def _read_datastrip_start(metadata: Metadata) -> str:
    """The start time in a Sentinel-2 datastrip identifier, or "" if there is none."""
    for entry in metadata.entries:
        identifier = entry.attributes.get("datastripIdentifier", "")
        if match := re.match(r"\w{1,80}_S(\d{8}T\d{6})", identifier):
            return match[1]
    return ""
