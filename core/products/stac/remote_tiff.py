"""Copy selected blocks of a remote GeoTIFF into a local one, without decoding them.

The copy has the full grid. Its other blocks are omitted, as in GDAL's sparse files, and take no
disk space. It has only the tags that describe cells and georeferencing. GDAL therefore never sees
a URL, another format such as VRT, or metadata that names another file.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...errors import InputError, require

if TYPE_CHECKING:
    from .http_client import HttpClient

HEADER_BYTES = 16 << 10  # the size of the first request, which holds all the tags of a typical COG
MAX_TAG_BYTES = 8 << 20
MAX_BLOCK_BYTES = 256 << 20  # the limit on a TIFF block's size, both stored and decoded
MAX_RANGE_BYTES = 4 << 20  # adjacent blocks are merged into one request up to this size
MAX_GAP_BYTES = 8  # a COG has 4 bytes before and after each block
# Tag numbers of TIFF 6.0.
WIDTH, HEIGHT, SAMPLES_PER_PIXEL, ROWS_PER_STRIP, SAMPLE_FORMAT = 256, 257, 277, 278, 339
TILE_WIDTH, TILE_HEIGHT = 322, 323
STRIP_INDEX_TAGS, TILE_INDEX_TAGS = (273, 279), (324, 325)  # block offsets and byte counts
# The size and GeoTIFF georeferencing tags.
GRID_TAGS = (WIDTH, HEIGHT, 33550, 33922, 34264, 34735, 34736, 34737)
# Bits per sample, compression, photometric, fill order, planar configuration, predictor, GDAL's
# nodata value and LERC parameters.
ENCODING_TAGS = (258, 259, 262, 266, 284, 317, 42113, 50674)
COPIED_TAGS = {
    *(SAMPLES_PER_PIXEL, ROWS_PER_STRIP, SAMPLE_FORMAT, TILE_WIDTH, TILE_HEIGHT),
    *(*STRIP_INDEX_TAGS, *TILE_INDEX_TAGS, *GRID_TAGS, *ENCODING_TAGS),
}
FLOAT_SAMPLE_FORMAT = 3
LONG8 = 16
DTYPE_BY_FIELD_TYPE = {1: "u1", 2: "u1", 3: "u2", 4: "u4", 12: "f8", LONG8: "u8"}
# The byte order, and the struct codes of an offset and of the entry count, by file signature.
LAYOUTS = {
    b"II*\0": ("<", "I", "H"),
    b"MM\0*": (">", "I", "H"),
    b"II+\0": ("<", "Q", "Q"),
    b"MM\0+": (">", "Q", "Q"),
}


class Tag(NamedTuple):
    field_type: int
    values: np.ndarray  # in the byte order of the file


class ByteRange(NamedTuple):
    """Adjacent blocks of the remote file, from the offset `start` to `stop` (exclusive)."""

    start: int
    stop: int
    block_indices: list[int]


class RemoteTiff:
    """The first image of the single-band GeoTIFF at `url`. The constructor fetches its tags."""

    def __init__(self, client: HttpClient, url: str, label: str) -> None:
        self._client = client
        self._url = url
        self.label = label
        self._header, self._version = client.fetch_range(url, label, 0, HEADER_BYTES)
        require(
            self._header[:4] in LAYOUTS,
            f"{label} is not a GeoTIFF. Choose a collection of cloud-optimized GeoTIFFs.",
        )
        self._byte_order = LAYOUTS[self._header[:4]][0]
        try:
            self._tags = self._read_tags()
            self._read_block_layout()
        except InputError:
            raise
        except (ArithmeticError, LookupError, ValueError, struct.error):
            raise InputError(f"{label} is a damaged GeoTIFF. Choose other dates.") from None

    def _read_bytes(self, start: int, stop: int) -> bytes:
        """Return a range of the file. The part that lies in the header is not fetched again."""
        require(stop <= self._version.size, f"{self.label} is truncated on the server.")
        content = self._header[start:stop]
        if start + len(content) < stop:
            remainder, version = self._client.fetch_range(
                self._url, self.label, start + len(content), stop
            )
            require(
                version == self._version, f"{self.label} changed on the server. Run this again."
            )
            content += remainder
        return content

    def _read_tags(self) -> dict[int, Tag]:
        """Return the `COPIED_TAGS` of the first image file directory (IFD), by tag number."""
        order, offset_code, count_code = LAYOUTS[self._header[:4]]
        offset_struct = struct.Struct(order + offset_code)
        count_struct = struct.Struct(order + count_code)
        entry_struct = struct.Struct(f"{order}HH{offset_code}{offset_struct.size}s")
        (ifd_offset,) = offset_struct.unpack_from(self._header, offset_struct.size)
        entries_offset = ifd_offset + count_struct.size
        (entry_count,) = count_struct.unpack(self._read_bytes(ifd_offset, entries_offset))
        entries = self._read_tag_bytes(entries_offset, entry_count * entry_struct.size)
        tags = {}
        for number, field_type, value_count, content in entry_struct.iter_unpack(entries):
            if number in COPIED_TAGS and number not in tags:
                dtype = np.dtype(order + DTYPE_BY_FIELD_TYPE[field_type])
                byte_count = value_count * dtype.itemsize
                if byte_count > len(content):  # the entry holds an offset instead of the values
                    content = self._read_tag_bytes(offset_struct.unpack(content)[0], byte_count)
                tags[number] = Tag(field_type, np.frombuffer(content, dtype, value_count))
        return tags

    def _read_tag_bytes(self, offset: int, byte_count: int) -> bytes:
        if byte_count > MAX_TAG_BYTES:
            raise ValueError("byte_count exceeds MAX_TAG_BYTES")
        return self._read_bytes(offset, offset + byte_count)

    def _get_integer(self, tag_number: int, default: int = 0) -> int:
        return int(self._tags[tag_number].values[0]) if tag_number in self._tags else default

    def _read_block_layout(self) -> None:
        """Set the shape and byte range of the blocks. Raises `ValueError` if they are invalid."""
        require(self._get_integer(SAMPLES_PER_PIXEL, 1) == 1, f"{self.label} has several bands.")
        self.is_float = self._get_integer(SAMPLE_FORMAT) == FLOAT_SAMPLE_FORMAT
        height, width = self._get_integer(HEIGHT), self._get_integer(WIDTH)
        if TILE_WIDTH in self._tags:
            self._index_tags = TILE_INDEX_TAGS
            self.block_shape = self._get_integer(TILE_HEIGHT), self._get_integer(TILE_WIDTH)
        else:
            self._index_tags = STRIP_INDEX_TAGS
            self.block_shape = min(self._get_integer(ROWS_PER_STRIP, height), height), width
        self._offsets, self._sizes = (
            self._tags[number].values.astype(np.uint64) for number in self._index_tags
        )
        block_height, block_width = self.block_shape
        block_count = math.ceil(height / block_height) * math.ceil(width / block_width)
        max_block_bytes = max(int(self._sizes.max()), 2 * block_height * block_width)
        if not len(self._offsets) == len(self._sizes) == block_count:
            raise ValueError("the block index does not match block_count")
        if max_block_bytes > MAX_BLOCK_BYTES:
            raise ValueError("max_block_bytes exceeds MAX_BLOCK_BYTES")

    def get_grid_key(self) -> tuple[bytes, ...]:
        """Return a key that is equal only for files with the same size and georeferencing."""
        tags = [self._tags.get(number) for number in GRID_TAGS]
        return tuple(tag.values.tobytes() if tag else b"" for tag in tags)

    def plan_ranges(self, block_indices: Iterable[int]) -> list[ByteRange]:
        """Return the byte ranges that hold the blocks at the row-major `block_indices`."""
        ranges: list[ByteRange] = []
        for start, size, index in sorted(
            (int(self._offsets[index]), int(self._sizes[index]), index) for index in block_indices
        ):
            if not size:  # the remote file omits this block too
                continue
            if (
                ranges
                and 0 <= start - ranges[-1].stop <= MAX_GAP_BYTES
                and start + size - ranges[-1].start <= MAX_RANGE_BYTES
            ):
                ranges[-1].block_indices.append(index)
                ranges[-1] = ranges[-1]._replace(stop=start + size)
            else:
                ranges.append(ByteRange(start, start + size, [index]))
        return ranges

    def create_copy(self, path: Path, ranges: list[ByteRange]) -> list[int]:
        """Write the tags of a BigTIFF that will hold `ranges`, and return their offsets in it."""
        order = self._byte_order
        offsets, sizes = np.zeros((2, len(self._offsets)), f"{order}u8")
        tags = self._tags | {
            number: Tag(LONG8, values)
            for number, values in zip(self._index_tags, (offsets, sizes), strict=True)
        }
        # The size of the header does not depend on the values, which are filled in below.
        range_offsets = [len(_serialize_header(order, tags))]
        for start, stop, indices in ranges:
            offsets[indices] = self._offsets[indices] - np.uint64(start) + range_offsets[-1]
            sizes[indices] = self._sizes[indices]
            range_offsets.append(range_offsets[-1] + stop - start)
        path.write_bytes(_serialize_header(order, tags))
        return range_offsets[:-1]

    def copy_range(self, byte_range: ByteRange, path: Path, offset: int) -> int:
        """Download `byte_range` into the file `path` at `offset`, and return its byte count."""
        content = self._read_bytes(byte_range.start, byte_range.stop)
        with path.open("r+b") as file:
            file.seek(offset)
            return file.write(content)


def _serialize_header(byte_order: str, tags: dict[int, Tag]) -> bytes:
    """Return a BigTIFF header with one IFD of `tags`, followed by their values."""
    signature = b"II" if byte_order == "<" else b"MM"
    header = struct.pack(f"{byte_order}2sHHHQQ", signature, 43, 8, 0, 16, len(tags))
    entry_struct = struct.Struct(f"{byte_order}HHQ8s")
    values_offset = len(header) + len(tags) * entry_struct.size + 8
    external_values = bytes(0)
    for number, (field_type, values) in sorted(tags.items()):
        content = values.tobytes()
        if len(content) > 8:
            offset = struct.pack(f"{byte_order}Q", values_offset + len(external_values))
            external_values += content + bytes(len(content) % 2)
            content = offset
        header += entry_struct.pack(number, field_type, len(values), content)
    return header + bytes(8) + external_values  # an offset of 0 ends the list of IFDs
