"""A reader for untrusted JSON, which validates each value as it is read."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .errors import InputError

# The largest accepted absolute value of a number. Its square is still finite in float64.
MAX_MAGNITUDE = 1e150


class SchemaError(InputError):
    """A value in a model file is missing or invalid."""


class JsonReader:
    """Reads one JSON object. `path` is its dotted location in the file, for error messages."""

    def __init__(self, content: object, path: str = "") -> None:
        self.path = path
        self.require_valid(isinstance(content, dict), "", "is not an object")
        self.content: Any = content

    def require_valid(self, condition: object, key: str, problem: str = "is impossible") -> None:
        """Raise `SchemaError`, naming `key` and its `problem`, unless `condition` is true."""
        if not condition:
            raise SchemaError(f"{(self.path + key).rstrip('.') or 'its content'} {problem}")

    def has_key(self, key: str) -> bool:
        return self.content.get(key) is not None

    def _read_value(self, key: str, *types: type) -> Any:
        value = self.content.get(key)
        self.require_valid(type(value) in types, key, "is missing, or of the wrong type")
        return value

    def read_object(self, key: str) -> JsonReader:
        return JsonReader(self._read_value(key, dict), f"{self.path}{key}.")

    def _read_list(self, key: str, max_count: int) -> list:
        items = self._read_value(key, list)
        self.require_valid(0 < len(items) <= max_count, key, "is empty or too long")
        return items

    def read_objects(self, key: str, max_count: int, optional: bool = False) -> list[JsonReader]:
        """Return a reader per object in the list at `key`. `optional` allows an empty list."""
        if optional and not self._read_value(key, list):
            return []
        return [JsonReader(item, f"{self.path}{key}.") for item in self._read_list(key, max_count)]

    def read_objects_exactly(self, key: str, count: int) -> list[JsonReader]:
        """Read a list of exactly `count` objects."""
        children = self.read_objects(key, count)
        self.require_valid(len(children) == count, key, "has the wrong length")
        return children

    def read_boolean(self, key: str) -> bool:
        return self._read_value(key, bool)

    def read_choice(self, key: str, choices: tuple[str, ...]) -> str:
        """Return the value at `key`, which must be one of `choices`."""
        self.require_valid(self._read_value(key, str) in choices, key, "is unknown")
        return self.content[key]

    def read_string(self, key: str) -> str:
        return _replace_surrogates(self._read_value(key, str))

    def read_strings(self, key: str, max_count: int) -> tuple[str, ...]:
        items = self._read_list(key, max_count)
        self.require_valid(all(isinstance(item, str) for item in items), key, "is not text")
        return tuple(map(_replace_surrogates, items))

    def read_integer(self, key: str, low: int, high: int) -> int:
        self.require_valid(low <= self._read_value(key, int) <= high, key, "is out of range")
        return self.content[key]

    def read_number(
        self, key: str, low: float = -MAX_MAGNITUDE, high: float = MAX_MAGNITUDE
    ) -> float:
        self.require_valid(low <= self._read_value(key, int, float) <= high, key, "is out of range")
        return float(self.content[key])

    def read_array(
        self,
        key: str,
        *shape: int,
        low: float = -MAX_MAGNITUDE,
        high: float = MAX_MAGNITUDE,
        allow_null: bool = False,
    ) -> np.ndarray:
        """Read a flat list of numbers into `shape`, whose first length may be -1.

        With `allow_null`, null is read as NaN.
        """
        items = self._read_value(key, list)
        allowed_types = {int, float, type(None)} if allow_null else {int, float}
        self.require_valid(set(map(type, items)) <= allowed_types, key, "has non-numeric values")
        self.require_valid(
            all(item is None or low <= item <= high for item in items), key, "is out of range"
        )
        size = math.prod(shape)
        has_valid_length = len(items) == size if size >= 0 else items and len(items) % size == 0
        self.require_valid(has_valid_length, key, "has the wrong length")
        return np.array(items, float).reshape(shape)

    def read_points(self, key: str, variable_count: int, max_count: int) -> np.ndarray:
        """Read standardized points as (n, `variable_count`) float32."""
        points = self.read_array(key, -1, variable_count, low=-1e30, high=1e30).astype(np.float32)
        self.require_valid(len(points) <= max_count, key, "is too long")
        return points

    def read_matrix(self, key: str, row_count: int, column_count: int) -> np.ndarray:
        """Read exactly (`row_count`, `column_count`) coefficients, as float32."""
        shape = row_count, column_count
        return self.read_array(key, *shape, low=-1e30, high=1e30).astype(np.float32)

    def read_indices(self, key: str, length: int, limit: int, low: int = 0) -> np.ndarray:
        """Read `length` integers from `low` to `limit` - 1."""
        values = self.read_array(key, length, low=low, high=limit - 1)
        self.require_valid(not np.any(values % 1), key, "has non-integer values")
        return values.astype(np.int64)


def _replace_surrogates(text: str) -> str:
    # JSON can encode lone surrogates, which cannot be written as UTF-8.
    return text.encode(errors="replace").decode()


def to_json_list(values: np.ndarray) -> list:
    """Flatten `values` to the list that `JsonReader.read_array` reads, with null for NaN."""
    return [None if value != value else value for value in np.ravel(values).tolist()]


def to_json_float32_list(values: np.ndarray) -> list:
    """Like `to_json_list`, with the fewest digits that represent each float32 exactly."""
    return to_json_list(np.asarray(values, np.float32).astype(str).astype(float))
