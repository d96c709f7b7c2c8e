"""Translate GDAL errors into `InputError`."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError
from .backend import import_backend_module

# By default the source files of a VRT are shared between datasets, and therefore between threads,
# which is not thread-safe.
CONFIG_OPTIONS = {"VRT_SHARED_SOURCE": "NO"}


@contextmanager
def translate_gdal_errors(message: str) -> Iterator[None]:
    """Raise a GDAL error on this thread as an `InputError` that starts with `message`."""
    try:
        with import_backend_module("errors").raise_gdal_errors(CONFIG_OPTIONS):
            yield
    except RuntimeError as error:
        first_line = str(error).partition("\n")[0]  # empty for some failures, as in a truncated PNG
        raise InputError(f"{message} GDAL says: {first_line}" if first_line else message) from error
