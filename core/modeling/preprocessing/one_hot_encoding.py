"""One-hot encoding of categorical bands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...errors import require
from ...json_reader import JsonReader
from ...raster.engine import Engine
from ...raster.grid import Window
from ...raster.source import MAX_BANDS, Source, View
from ...raster.stack import BandSubset
from ...vector.table import make_unique_names
from .transformer import Transformer

MAX_CLASSES = 255
NODATA_CODE = -(2.0**100)  # the class code of nodata, when nodata is encoded as a class


def find_class_bands(source: Source) -> tuple[int, ...]:
    """Return the indices of the categorical bands of `source`."""
    return tuple(index for index, info in enumerate(source.band_info) if info.holds_classes)


def select_continuous_bands(source: Source, class_indices: Sequence[int] | None = None) -> Source:
    """Return the bands that are not categorical, keeping their original band numbers.

    `class_indices` overrides the categorical bands that `source` declares.
    """
    class_indices = find_class_bands(source) if class_indices is None else class_indices
    continuous_indices = [index for index in range(len(source.names)) if index not in class_indices]
    require(
        continuous_indices,
        f"{source.label} holds only classes. Add a raster of measurements to INPUT.",
    )
    if not class_indices:
        return source
    return source.derive_from_full_extent(
        lambda full_extent: BandSubset(full_extent, continuous_indices)
    )


@dataclass(frozen=True)
class OneHotEncoder(Transformer):
    """Encode each class of each categorical band as a feature: 1 in the class, and 0 elsewhere.

    The pipeline passes it only the categorical bands. Classes are ordered by first occurrence in
    the raster, so the numeric codes do not influence the model.
    """

    kind = "indicators"
    names: Sequence[str]
    codes: Sequence[Sequence[float]]
    encodes_nodata: bool = False  # whether nodata is encoded as an additional class

    @classmethod
    def fit(
        cls, source: Source, bands: Sequence[int], engine: Engine, encodes_nodata: bool
    ) -> OneHotEncoder:
        """Build an encoder from the distinct class codes in each of the `bands` of `source`."""
        codes = []
        for band in (source.select_bands([index]) for index in bands):
            band_codes = dict[float, None]()  # an insertion-ordered set
            for block_codes in engine.map_blocks(
                partial(_list_class_codes, band, encodes_nodata), band, 0.02
            ):
                band_codes |= dict.fromkeys(block_codes)
                require(
                    len(band_codes) <= MAX_CLASSES,
                    f"{band.names[0]} has more than {MAX_CLASSES} different values, which is the "
                    "limit for classes. Merge some, or give measurements as INPUT.",
                )
            require(
                band_codes, f"{band.names[0]} has no class in any cell. Check its nodata value."
            )
            codes.append(list(band_codes))
        names = list(make_unique_names(source.names))
        return cls([names[index] for index in bands], codes, encodes_nodata)

    def transform(self, source: Source) -> Source:
        return _OneHotView(source, self)

    def get_origins(self, input_origins: Sequence[str]) -> Sequence[str]:
        """Return `input_origins`, plus the name of the categorical band of each one-hot feature."""
        pairs = zip(self.names, self.codes, strict=True)
        return [*input_origins, *(name for name, codes in pairs for _ in codes)]

    def to_json(self) -> dict[str, Any]:
        pairs = zip(self.names, self.codes, strict=True)
        bands = [{"name": name, "codes": list(codes)} for name, codes in pairs]
        return {"bands": bands, "gaps": self.encodes_nodata}

    @classmethod
    def from_json(cls, document: JsonReader, feature_count: int) -> OneHotEncoder:
        bands = document.read_objects("bands", MAX_BANDS)
        codes = [band.read_array("codes", -1).tolist() for band in bands]
        document.require_valid(max(map(len, codes)) <= MAX_CLASSES, "bands", "has too many classes")
        return cls(
            [band.read_string("name") for band in bands], codes, document.read_boolean("gaps")
        )


def _list_class_codes(band: Source, encodes_nodata: bool, window: Window) -> list[float]:
    """Return the distinct codes in `window`, in order of first occurrence."""
    cells = band.read(window).ravel()
    cells = np.nan_to_num(cells, nan=NODATA_CODE) if encodes_nodata else cells[~np.isnan(cells)]
    # Keep one value from each run of equal consecutive cells, so that `np.unique` sorts fewer.
    run_codes = cells[np.diff(cells, prepend=np.nan) != 0]
    codes, first_indices = np.unique(run_codes, return_index=True)
    return codes[np.argsort(first_indices)][: MAX_CLASSES + 1].tolist()


class _OneHotView(View):
    def __init__(self, source: Source, encoder: OneHotEncoder) -> None:
        super().__init__(source)
        self.encoder = encoder
        self.dtype = np.float32
        self.names = tuple(
            f"{name} {'missing' if code == NODATA_CODE else f'{code:.10g}'}"
            for name, codes in zip(encoder.names, encoder.codes, strict=True)
            for code in codes
        )

    def read_inside(self, window: Window) -> np.ndarray:
        """Read `window` as 0/1 class indicators (class, row, column) of all categorical bands."""
        out = np.empty((len(self.names), *window.shape), np.float32)
        start = 0
        for band, codes in zip(self.source.read_inside(window), self.encoder.codes, strict=True):
            indicators = out[start : start + len(codes)]
            start += len(codes)
            is_nodata = np.isnan(band)
            band[is_nodata] = NODATA_CODE
            np.equal(band, np.array(codes, band.dtype)[:, None, None], indicators)
            if not self.encoder.encodes_nodata:
                indicators[:, is_nodata] = np.nan
        return out
