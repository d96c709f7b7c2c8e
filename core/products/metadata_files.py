"""Parse the metadata files of products (MTL text, JSON and XML) into a flat list of entries."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from posixpath import basename
from typing import Any, NamedTuple

# `_parse_xml` rejects document type declarations, without which XML cannot define entities.
from xml.etree import ElementTree  # nosec B405

from ..io.virtual_files import read_file_head

MAX_METADATA_BYTES = 4 << 20


class MetadataEntry(NamedTuple):
    group: str  # the name of the enclosing MTL group, JSON object or XML element
    key: str
    value: str
    attributes: Mapping[str, str]  # the entry's XML attributes, if it is an XML element


class Metadata:
    """The entries of one metadata file, in file order within each group."""

    def __init__(self, entries: list[MetadataEntry]) -> None:
        self.entries = entries

    def has_group(self, group: str) -> bool:
        return any(entry.group == group for entry in self.entries)

    def find_entries(self, *keys: str) -> list[MetadataEntry]:
        return [entry for entry in self.entries if entry.key in keys]

    def get_value(self, *keys: str, group: str | None = None) -> str:
        """Return the first non-empty value of any of `keys`, or raise `KeyError`."""
        for entry in self.find_entries(*keys):
            if entry.value and group in (None, entry.group):
                return entry.value
        raise KeyError(keys[0])


def read_metadata(path: str) -> Metadata:
    """Parse a file by its extension. Raise `ValueError` if it is malformed or too large."""
    error_prefix = f"Cannot read {basename(path)}. Download the product again."
    content = read_file_head(path, MAX_METADATA_BYTES + 1, error_prefix)
    if len(content) > MAX_METADATA_BYTES:
        raise ValueError(f"it is larger than {MAX_METADATA_BYTES >> 20} MiB")
    text = content.decode("utf-8-sig", errors="replace").strip()
    parse_text = {"xml": _parse_xml, "json": _parse_json, "txt": _parse_mtl}[
        path.rpartition(".")[2].lower()
    ]
    try:
        return Metadata(list(parse_text(text)))
    except (ElementTree.ParseError, RecursionError) as error:
        raise ValueError(str(error)) from error


def _parse_mtl(text: str) -> Iterator[MetadataEntry]:
    """Parse `KEY = value` lines, which `GROUP = name` and `END_GROUP = name` lines enclose."""
    open_groups = [""]
    for line in text.splitlines():
        key, separator, value = line.partition("=")
        if not separator:
            continue
        key = key.strip()
        value = value.strip().strip('"')
        if key == "END_GROUP":
            if len(open_groups) > 1:
                open_groups.pop()
            continue
        yield MetadataEntry(open_groups[-1], key, value, {})
        if key == "GROUP":
            open_groups.append(value)


def _parse_json(text: str) -> Iterator[MetadataEntry]:
    """Yield a (group, key, value) entry for each member of a JSON object, at any depth."""
    objects: list[tuple[str, Any]] = [("", json.loads(text))]
    if not isinstance(objects[0][1], dict):
        raise ValueError("it is not a JSON object")
    while objects:
        group, members = objects.pop()
        for key, value in members.items():
            if isinstance(value, dict):
                objects.append((key, value))
            yield MetadataEntry(group, key, "" if isinstance(value, dict) else str(value), {})


def _parse_xml(text: str) -> Iterator[MetadataEntry]:
    """Yield a (parent tag, tag, text, attributes) entry for each XML element below the root."""
    # No agency's metadata has a DOCTYPE, and its entities could expand without bound. A NUL would
    # make the parser assume UTF-16, in which this test could not see the declaration.
    if "<!DOCTYPE" in text or "\0" in text:
        raise ValueError("it contains a DOCTYPE declaration or a NUL character")
    root = ElementTree.fromstring(text)  # nosec B314
    for parent in root.iter():
        group = _strip_namespace(parent.tag)
        for child in parent:
            value = (child.text or "").strip()
            yield MetadataEntry(group, _strip_namespace(child.tag), value, child.attrib)


def _strip_namespace(tag: str) -> str:
    return tag.rpartition("}")[2]
