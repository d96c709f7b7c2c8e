"""What the names and metadata of a band declare: its time, its scene and its variable."""

from __future__ import annotations

import re
from typing import NamedTuple

from ...raster.dates import parse_timestamp, remove_timestamps
from ...raster.source import Source

TOKEN = re.compile(r"[^\W_]+")
# A product identifier, or Earth Engine's shorter form, which has no processing date.
LANDSAT_SCENE = re.compile(
    r"(?P<sensor>L[COTEM]0\d)_(?:L[12]\w\w_)?(?P<path>\d{3})(?P<row>\d{3})_\d{8}"
    r"(?:_(?P<processing_date>\d{8}))?",
    re.IGNORECASE,
)
# Earth Engine's toBands() and merge() start a name with the indices of the image.
INDEX_PREFIX = re.compile(r"^(\d+_)+")
# Sensors, processing levels, tiles, paths and rows: they differ between scenes of one variable.
SCENE_TOKEN = re.compile(
    r"(landsat|sentinel|path|row|tile|scene|aid)\d*|modis|terra|aqua|m[oy]d\d\d\w\d|v[nj]\w\d\d\w\d"
    r"|l[cotem]?0?\d|s2[a-d]?|[ls]30|l[12](tp|gt|gs|sp|sr)|msil[12][ac]|t[12]|rt|n\d{4}|r[01]\d\d"
    r"|t?\d\d[a-z]{3}|h\d+v\d+|p\d+r\d+|\d{5,}"
)
VARIABLE_TOKEN = re.compile(
    r"[a-z]{0,2}nd[a-z]{1,2}i|evi2?|[mo]?savi2?|nbr2?|nirv?|ndre|lai|fa?par|fcover|gcc|lst"
    r"|red|green|blue|swir\d*|vv|vh|qa|scl|fmask"
)


class BandLabel(NamedTuple):
    name: str  # blank if the band has none
    layer_name: str
    timestamp: str

    @property
    def text(self) -> str:
        """The layer name and the band name, joined by a space."""
        return f"{self.layer_name} {self.name}".strip()

    @property
    def landsat_scene(self) -> re.Match[str] | None:
        """The match of a Landsat scene identifier in the band or layer name, or None."""
        return LANDSAT_SCENE.search(self.name) or LANDSAT_SCENE.search(self.layer_name)


def read_band_labels(source: Source) -> list[BandLabel]:
    """Return the name, layer name and timestamp (empty if unknown) of each band of `source`."""
    infos, labels = source.band_info, []
    is_stack = len({info.layer_name for info in infos}) > 1
    for name, info in zip(source.names, infos, strict=True):
        timestamp = parse_timestamp(info.name) or info.date
        if is_stack and not timestamp and (timestamp := parse_timestamp(info.layer_name)):
            # The bands of a dated layer are its variables, such as b4 in scene_20240501_b4.
            labels.append(BandLabel(name, info.layer_name, timestamp))
        else:
            labels.append(BandLabel(info.name, info.layer_name, timestamp))
    return labels


def split_variable_tokens(text: str) -> list[str]:
    """The words of a name, in lower case, without those that identify a date or a scene."""
    words = TOKEN.findall(INDEX_PREFIX.sub("", remove_timestamps(text)).lower())
    tokens = [word for word in words if not SCENE_TOKEN.fullmatch(word)]
    if any(map(VARIABLE_TOKEN.fullmatch, tokens)):
        return [token for token in tokens if not token.isdecimal()]
    return tokens
