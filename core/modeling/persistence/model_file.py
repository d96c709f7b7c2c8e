"""The model file: versioned JSON with a checksum. Loading one runs no code."""

from __future__ import annotations

import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import Any

from ...atomic_write import write_atomically
from ...errors import InputError, require
from ...json_reader import JsonReader, SchemaError
from ..base.input_schema import InputSchema
from ..base.model import Model
from .format_1 import migrate_format_1
from .format_2 import migrate_format_2
from .model_kinds import find_model_class

FORMAT = "landgrain-model"
VERSION = 3
MAX_BYTES = 200_000_000
# Parsing allocates an object per value, so a file under MAX_BYTES could still exhaust memory.
MAX_VALUES = 12_000_000
MAX_DELIMITERS = 500_000  # opening brackets, opening braces and quotation marks


def compute_checksum(content: dict[str, Any]) -> str:
    """Return the SHA-256 of `content` as canonical JSON, which reformatting does not change."""
    hashed_content = {key: value for key, value in content.items() if key != "sha256"}
    return hashlib.sha256(
        json.dumps(hashed_content, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()


def _is_within_size_limits(data: bytes) -> bool:
    delimiter_count = sum(map(data.count, (b"[", b"{", b'"')))
    return (
        len(data) <= MAX_BYTES
        and data.count(b",") <= MAX_VALUES
        and delimiter_count <= MAX_DELIMITERS
    )


def serialize_model(model: Model) -> bytes:
    """Return the bytes of a model file. Raise `InputError` if it would be too large to load."""
    content = {"format": FORMAT, "version": VERSION, "kind": model.kind}
    content |= {"inputs": model.inputs.to_json()} | model.to_json()
    data = json.dumps(
        content | {"sha256": compute_checksum(content)}, separators=(",", ":"), allow_nan=False
    ).encode()
    require(
        _is_within_size_limits(data), "The model is too large for a model file. Use fewer samples."
    )
    return data


def save_model(model: Model, path: str | PathLike[str]) -> None:
    """Write a model, such as a result's `details.model`, as JSON."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(serialize_model(model))


def load_model(path: str | PathLike[str]) -> Model:
    """Read a model file of this or an earlier release."""
    file_name = Path(path).name
    with Path(path).open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    require(
        _is_within_size_limits(data),
        f"{file_name} is larger than a model file may be: 200 MB, or 12 million values.",
    )
    hint = "Save it again from the algorithm that fitted it."
    try:
        content = json.loads(data)
        del data
        is_model_file = isinstance(content, dict) and content.get("format") == FORMAT
        has_valid_checksum = is_model_file and content.get("sha256") == compute_checksum(content)
    except (ValueError, RecursionError):
        raise InputError(f"{file_name} is not JSON, or is cut short. {hint}") from None
    require(
        is_model_file, f"{file_name} is not a Landgrain model. Choose a file from a MODEL output."
    )
    try:
        document = JsonReader(content)
        version = document.read_integer("version", 1, 2**31)
        require(
            version <= VERSION,
            f"{file_name} is from a newer Landgrain (format {version}). Update the plugin.",
        )
        require(has_valid_checksum, f"{file_name} has been changed since it was saved. {hint}")
        if version == 1:
            document = migrate_format_1(document)
        if version <= 2:
            document = migrate_format_2(document)
        model_class = find_model_class(document)
        return model_class.from_json(
            document, InputSchema.from_json(document.read_object("inputs"))
        )
    except SchemaError as error:
        raise InputError(f"{file_name} is damaged: {error}. {hint}") from None
