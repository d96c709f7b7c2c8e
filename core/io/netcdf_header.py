"""Compute the size of a classic NetCDF file from its header, to detect truncation.

The layout is that of Unidata's "NetCDF File Format Specifications" for CDF-1, CDF-2 and CDF-5.
"""

from __future__ import annotations

import math

from ..errors import require
from .virtual_files import read_file_head

MAX_HEADER_BYTES = 16 << 20
# Bytes per value, by the code of the data type.
TYPE_SIZES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}


def _pad_to_word(byte_count: int) -> int:
    return byte_count + -byte_count % 4


class _HeaderParser:
    """A cursor over the big-endian fields that follow the signature."""

    def __init__(self, header: bytes, path: str) -> None:
        self._header = header
        self._path = path
        self._position = 4
        format_version = header[3]
        self.count_bytes = 8 if format_version == 5 else 4
        self.offset_bytes = 4 if format_version == 1 else 8

    def read_integer(self, byte_count: int) -> int:
        start = self._position
        self._position += byte_count
        require(
            self._position <= len(self._header),
            f"The header of {self._path} is truncated, or larger than {MAX_HEADER_BYTES >> 20} "
            "MiB. Download the file again, or convert it to NetCDF-4.",
        )
        return int.from_bytes(self._header[start : self._position], "big")

    def read_count(self) -> int:
        return self.read_integer(self.count_bytes)

    def read_list_length(self) -> int:
        self.read_integer(4)  # the tag that identifies the list
        return self.read_count()

    def read_type_size(self) -> int:
        return TYPE_SIZES.get(self.read_integer(4), 0)

    def skip_array(self, item_bytes: int = 1) -> None:
        """Skip a length and that many items. A name is an array of single bytes."""
        byte_count = self.read_count() * item_bytes
        self._position += _pad_to_word(byte_count)

    def skip_attributes(self) -> None:
        for _ in range(self.read_list_length()):
            self.skip_array()
            self.skip_array(self.read_type_size())


def compute_netcdf_file_size(path: str) -> int:
    """Return the offset at which the last value of a classic NetCDF file that GDAL opens ends."""
    parser = _HeaderParser(read_file_head(path, MAX_HEADER_BYTES, f"Cannot read {path}."), path)
    record_count = parser.read_count()
    dimension_lengths = []  # 0 for the unlimited dimension, which counts the records
    for _ in range(parser.read_list_length()):
        parser.skip_array()
        dimension_lengths.append(parser.read_count())
    parser.skip_attributes()

    end_offset = 0
    record_variables = []  # the offset and size of each variable's part of the first record
    for _ in range(parser.read_list_length()):
        parser.skip_array()
        shape = [dimension_lengths[parser.read_count()] for _ in range(parser.read_count())]
        parser.skip_attributes()
        size = parser.read_type_size() * math.prod(filter(None, shape))
        # Skip the stored size of the variable, because that field overflows for large variables.
        parser.read_count()
        offset = parser.read_integer(parser.offset_bytes)
        if 0 in shape:
            record_variables.append((offset, size))
        else:
            end_offset = max(end_offset, offset + size)
    if not record_variables or not record_count:
        return end_offset
    sizes = [size for _, size in record_variables]
    record_size = sizes[0] if len(sizes) == 1 else sum(map(_pad_to_word, sizes))
    first_record_end = max(offset + size for offset, size in record_variables)
    return first_record_end + (record_count - 1) * record_size
