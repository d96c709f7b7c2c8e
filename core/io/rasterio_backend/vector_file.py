"""Vector files through pyogrio, which opens the file again for each call."""

from __future__ import annotations

import datetime
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyogrio
import pyogrio.raw
import pyogrio.util
import shapely

from .crs import convert_to_wkt
from .geometry import parse_wkb

if TYPE_CHECKING:
    from ..vector_file import LayerContent

MAX_EXACT_FLOAT_INTEGER = 2**53


@contextmanager
def _ignore_warnings() -> Iterator[None]:
    """Silence GDAL's warnings, which pyogrio issues as Python warnings."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


class Layer:
    def __init__(self, path: str, index: int, name: str, geometry_type: str | None) -> None:
        self._path = path
        self._index = index
        self.name = name
        self.has_geometry = geometry_type is not None
        self.has_mixed_geometry_types = str(geometry_type).startswith(("Unknown", "GeometryColl"))

    @cached_property
    def _is_utf8_declared(self) -> bool:
        """False for a shapefile without a code page, which pyogrio would read as ISO 8859-1."""
        return bool(pyogrio.read_info(self._path, self._index)["encoding"] == "UTF-8")

    def _call_reader(self, reader: Callable[..., Any], **options: Any) -> Any:
        """Call a function of pyogrio on the layer. As in GDAL, text is UTF-8 by default."""
        try:
            encoding = None if self._is_utf8_declared else "UTF-8"
            return reader(self._path, self._index, encoding, **options)
        except UnicodeDecodeError:
            return reader(self._path, self._index, "ISO-8859-1", **options)

    @cached_property
    def info(self) -> dict[str, Any]:
        return self._call_reader(pyogrio.read_info)

    @property
    def field_names(self) -> list[str]:
        return self.info["fields"].tolist()

    @property
    def crs(self) -> str:
        return convert_to_wkt(self.info["crs"]) if self.info["crs"] else ""

    @property
    def stored_feature_count(self) -> int:
        return int(self.info["features"])

    def iter_features(
        self, field_indices: Sequence[int | None], max_count: int | None = None
    ) -> Iterator[tuple[int, shapely.Geometry | None, list[object]]]:
        """Yield each feature's id, geometry and values. The value at an index of None is None."""
        _, ids, wkbs, arrays = self._call_reader(
            pyogrio.raw.read, max_features=max_count, return_fids=True, datetime_as_string=True
        )
        columns = [
            [None] * len(ids) if index is None else self._convert_field(index, arrays[index], ids)
            for index in field_indices
        ]
        for row_index, feature_id in enumerate(ids.tolist()):
            wkb = None if wkbs is None else wkbs[row_index]
            yield feature_id, wkb and parse_wkb(wkb), [column[row_index] for column in columns]

    def _convert_field(self, field_index: int, array: np.ndarray, ids: np.ndarray) -> list[object]:
        """Return the values of a field as `osgeo.ogr` gives them, with None for null."""
        dtype_name = str(self.info["dtypes"][field_index])
        if dtype_name.startswith("datetime"):
            return [text and _format_date_as_gdal(text) for text in array]
        if array.dtype.kind != "f":
            return list(map(_convert_value, array.tolist()))
        # pyogrio converts an integer or boolean field to floats, to mark its nulls with NaN.
        is_set = ~np.isnan(array)
        set_values = array[is_set].astype(dtype_name)
        if dtype_name == "int64" and (abs(array) >= MAX_EXACT_FLOAT_INTEGER).any():
            name = self.field_names[field_index]
            *_, (set_values,) = self._call_reader(
                pyogrio.raw.read, columns=[name], fids=ids[is_set]
            )
        values = np.full(len(array), None)
        values[is_set] = set_values.tolist()
        return values.tolist()


def _convert_value(value: object) -> object:
    """Convert a list, binary or time value to the type that `osgeo.ogr` gives it."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, bytes):
        return value.hex().upper()
    if isinstance(value, datetime.time):
        return value.isoformat("milliseconds" if value.microsecond else "seconds")
    return value


def _format_date_as_gdal(iso_text: str) -> str:
    """Convert text such as 2024-03-31T12:00:00+02:00 to 2024/03/31 12:00:00+02."""
    date, _, time = iso_text.partition("T")
    time = re.sub(r"([+-]\d\d):(\d\d)$", r"\1\2", time.replace("Z", "+00"))
    return f"{date.replace('-', '/')} {re.sub(r'(?<=[+-]..)00$', '', time)}".strip()


@contextmanager
def open_file(path: str) -> Iterator[tuple[str, list[Layer]]]:
    """Yield the name of the file's driver, and its layers."""
    # pyogrio parses every path as a URI, so for a path with ! or ; it would open a different file.
    if Path(path).exists() and not pyogrio.util.vsi_path(path).endswith(path):
        raise RuntimeError(f"pyogrio cannot open a path with ! or ; in it. Rename {path}.")
    with _ignore_warnings():
        layers = [
            Layer(path, index, name, geometry_type)
            for index, (name, geometry_type) in enumerate(pyogrio.list_layers(path))
        ]
        yield layers[0].info["driver"] if layers else "", layers


@_ignore_warnings()
def write_file(
    path: Path,
    content: LayerContent,
    driver_name: str,
    dataset_options: Mapping[str, str],
    layer_options: Mapping[str, str],
) -> None:
    """Write the layer `content` to a new vector file, with the OGR driver `driver_name`."""
    pyogrio.raw.write(
        path,
        None if content.wkbs is None else np.array(content.wkbs, object),
        content.columns.values(),
        content.columns,
        layer=content.name,
        driver=driver_name,
        geometry_type=content.geometry_type,
        crs=content.crs or None,
        # pyogrio rejects `encoding` together with the layer option ENCODING.
        encoding=None if "ENCODING" in layer_options else "UTF-8",
        dataset_options=dict(dataset_options),
        layer_options=dict(layer_options),
    )
