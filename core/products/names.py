"""Parse the names of Landsat and Sentinel-2 products and of their band files."""

from __future__ import annotations

import re

from .reflectance import SENTINEL_OFFSET_SCALING, SENTINEL_SCALING, Scaling

# The id of a Landsat Collection 2 scene, or of an Analysis Ready Data tile, which has no tier.
LANDSAT_ID = (
    r"(?P<product>L[COTE](?P<satellite>\d\d)_(?:L[12]\w\w|CU|AK|HI)_(?P<location>\d{6})"
    r"_(?P<acquired>\d{8})_(?P<processed>\d{8})_02(?:_T1|_T2|_RT)?)"
)
LANDSAT_PRODUCT = re.compile(LANDSAT_ID, re.IGNORECASE)
LANDSAT_BAND = re.compile(rf"{LANDSAT_ID}_(?P<band>(?:S[RT]_)?B\d+)(?:\.TIF)?", re.IGNORECASE)
LANDSAT_QUALITY = re.compile(rf"{LANDSAT_ID}_QA_PIXEL\.TIF", re.IGNORECASE)
SENTINEL_PRODUCT = re.compile(
    r"(?P<satellite>S2[A-Z])_MSIL(?:1C|2A)_(?P<sensed>\d{8}T\d{6})_N(?P<baseline>\d{4})_R\d{3}"
    r"_(?P<tile>T\w{5})_\d{8}T\d{6}"
)
# The images of Level-1C have no cell size in their names.
SENTINEL_IMAGE = re.compile(
    r"(?P<tile>T\w{5})_(?P<sensed>\d{8}T\d{6})_(?P<band>B\d[\dA]|SCL)(?P<size>_\d0m)?"
    r"(?:\.(?:jp2|tif))?",
    re.IGNORECASE,
)
# A granule of NASA's Harmonized Landsat Sentinel-2, such as HLS.S30.T15UYR.2024185T165839.v2.0.
HLS_ID = r"(?P<product>(?P<sensor>HLS\.[LS]30)\.T\w{5}\.(?P<sensed>\d{7}T\d{6})\.v2\.\d)"
HLS_GRANULE = re.compile(HLS_ID)
HLS_FILE = re.compile(rf"{HLS_ID}\.(?P<band>B\d[\dA]|Fmask)\.tif")
# The bands from blue to swir2. B8A is the Sentinel-2 band that HLS adjusts to match Landsat's NIR.
HLS_BANDS = {
    "HLS.L30": ("B02", "B03", "B04", "B05", "B06", "B07"),
    "HLS.S30": ("B02", "B03", "B04", "B8A", "B11", "B12"),
}
# Sentinel-2 values have an offset since this processing baseline, which began on this date.
FIRST_OFFSET_BASELINE = "0400"
FIRST_OFFSET_DATE = "20220125"
COMMON_NAMES = ("blue", "green", "red", "nir", "swir1", "swir2")
SENTINEL_COMMON_NAMES = dict(
    zip(("B02", "B03", "B04", "B08", "B11", "B12"), COMMON_NAMES, strict=True), B8A="nir"
)


def list_landsat_bands(satellite: int) -> tuple[str, ...]:
    """Return the reflectance band keys of Landsat `satellite`. The last six are `COMMON_NAMES`."""
    # OLI, from Landsat 8 on, has a coastal band first. TM and ETM+ have a thermal band sixth.
    numbers = (1, 2, 3, 4, 5, 6, 7) if satellite >= 8 else (1, 2, 3, 4, 5, 7)
    return tuple(f"SR_B{number}" for number in numbers)


def get_common_name(band_name: str) -> str:
    """Return the entry of `COMMON_NAMES` for a band or file name, or "" if none matches."""
    if match := LANDSAT_BAND.fullmatch(band_name):
        bands = list_landsat_bands(int(match["satellite"]))[-6:]
        return dict(zip(bands, COMMON_NAMES, strict=True)).get(match["band"].upper(), "")
    if match := SENTINEL_IMAGE.fullmatch(band_name):
        return SENTINEL_COMMON_NAMES.get(match["band"].upper(), "")
    return band_name.lower() if band_name.lower() in COMMON_NAMES else ""


def infer_sentinel_scaling(band_name: str, directory: str = "") -> Scaling | None:
    """Infer a band's scaling from the product name in `directory`, or else from its sensing date.

    The result is None for a date before `FIRST_OFFSET_DATE`, because those acquisitions have been
    processed both without and with the offset.
    """
    if not (image := SENTINEL_IMAGE.fullmatch(band_name)):
        return None
    for product in SENTINEL_PRODUCT.finditer(directory):
        if product.group("tile", "sensed") == image.group("tile", "sensed"):
            has_offset = product["baseline"] >= FIRST_OFFSET_BASELINE
            return SENTINEL_OFFSET_SCALING if has_offset else SENTINEL_SCALING
    return SENTINEL_OFFSET_SCALING if image["sensed"] >= FIRST_OFFSET_DATE else None
