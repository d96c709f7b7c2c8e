"""The on-disk cache of compiled kernels. It is the only module that uses numba's private cache API.

numba invalidates a cache entry by the kernel's source file: it misses an edit to a helper in
another file, and recompiles after an edit to a comment. Here an entry is keyed on the kernel's
bytecode and on every helper and constant that the bytecode refers to.
"""

import hashlib
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from enum import EnumMeta
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from llvmlite.binding import address_of_symbol
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.extending import is_jitted

from .cache_directory import PACKAGE_NAME, get_cache_directory, is_cache_shared

ENTRY_SUFFIX = ".kernel"
CHECKSUM_BYTES = hashlib.sha256().digest_size


def _iter_global_names(code: CodeType) -> Iterator[str]:
    """The global and attribute names in `code` and in the functions nested in it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_global_names(constant)


def _describe_function(function: Any, visited: set[Any]) -> list[Any]:
    """The bytecode of `function`, and the values of the globals that it refers to."""
    description: list[Any] = [function.__module__, function.__qualname__]
    if function in visited:
        return description
    visited.add(function)
    names = sorted(set(_iter_global_names(function.__code__)))
    values = [function.__globals__[name] for name in names if name in function.__globals__]
    for module in [value for value in values if isinstance(value, ModuleType)]:
        if module.__name__.partition(".")[0] == PACKAGE_NAME:
            values += [vars(module)[name] for name in names if name in vars(module)]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    values += sorted(vars(function).get("jit_options", {}).items())
    return [*description, _describe([function.__code__, function.__defaults__, values], visited)]


def _describe(value: Any, visited: set[Any]) -> Any:
    """What compiled code can depend on in `value`, in a form whose `repr` is reproducible."""
    if is_jitted(value):
        return _describe([value.py_func, sorted(value.targetoptions.items())], visited)
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, FunctionType):
        return _describe_function(value, visited)
    # A numba `@intrinsic` is described by the Python function that it wraps.
    if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
        return _describe(value.__wrapped__, visited)
    if isinstance(value, CodeType):
        parameter_names = value.co_varnames[: value.co_argcount]
        constants = _describe(value.co_consts, visited)
        return [value.co_code, value.co_names, parameter_names, constants]
    if isinstance(value, np.ndarray):
        return [value.dtype.str, value.shape, value.tobytes()]
    if isinstance(value, EnumMeta):
        return [value.__module__, *map(repr, value)]
    if isinstance(value, type):
        fields = getattr(value, "_fields", None), getattr(value, "_field_defaults", None)
        return [value.__module__, value.__qualname__, fields]
    # The name of a numba tuple type omits the order of named fields, so list its parts.
    if isinstance(value, numba.types.BaseTuple):
        return _describe([getattr(value, "instance_class", None), *value.types], visited)
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if isinstance(value, tuple | list):
        return _describe(type(value), visited), [_describe(item, visited) for item in value]
    return repr(value)


def compute_digest(value: Any) -> str:
    """Return a 10-digit hexadecimal hash of `value` that is equal in every process."""
    return hashlib.sha256(repr(_describe(value, set())).encode()).hexdigest()[:10]


def _list_external_symbols(compiled: Any) -> list[str]:
    """Return the names of the C functions and variables that the code of `compiled` links to."""
    module = compiled.library._final_module
    symbols = (*module.functions, *module.global_variables)
    names = [symbol.name for symbol in symbols if symbol.is_declaration]
    return [name for name in names if not name.startswith("llvm.")]


def _register_symbols(names: list[str], target_context: Any) -> None:
    """Make the symbols `names` linkable, or raise. LLVM aborts the process if one is undefined."""
    rtsys.initialize(target_context)
    if not all(map(address_of_symbol, names)):
        # This imports all of numba's implementations and `scipy.linalg`, which takes about 0.4 s.
        target_context.refresh()
        if not all(map(address_of_symbol, names)):
            raise LookupError(f"numba does not define all of the symbols {names}.")


class KernelCache(NullCache):
    """One file for each kernel and signature, so that processes can compile concurrently.

    A file holds a SHA-256 checksum and then numba's serialization. File names hold no path, so all
    copies of the package can share one `NUMBA_CACHE_DIR`. Any failure, such as a full disk, a
    damaged file or a change in numba's arguments, only causes a compilation. Any other method that
    numba calls is inherited, and does nothing.
    """

    def __init__(self, dispatcher: Any) -> None:
        super().__init__()
        self.dispatcher = dispatcher

    def load_overload(self, *arguments: Any, **options: Any) -> Any:
        """Return the cached compilation for a signature, or None if it cannot be loaded."""
        with suppress(Exception):
            return self._read_entry(*arguments, **options)
        return None

    def save_overload(self, *arguments: Any, **options: Any) -> None:
        """Store the compilation for a signature, if possible."""
        with suppress(Exception):
            self._write_entry(*arguments, **options)

    def _get_entry_path(self, signature: Any) -> Path:
        """Return the path `<kernel name>-<platform hash>-<code hash>-<signature hash>.kernel`."""
        function = self.dispatcher.py_func
        processor = self.dispatcher.targetctx.codegen().magic_tuple()
        platform = processor, sys.implementation.cache_tag, numba.__version__, np.__version__
        hashed_parts = (function.__module__, platform), self.dispatcher, signature
        name = "-".join([function.__name__, *map(compute_digest, hashed_parts)])
        return get_cache_directory() / f"{name}{ENTRY_SUFFIX}"

    def _read_entry(self, signature: Any, target_context: Any) -> Any:
        content = self._get_entry_path(signature).read_bytes()
        checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        symbol_names, state = serialize.loads(payload)
        _register_symbols(symbol_names, target_context)
        return CompileResult._rebuild(target_context, *state)

    def _write_entry(self, signature: Any, compiled: Any) -> None:
        """Store `compiled`. Unless the directory is shared, delete this kernel's stale entries."""
        # Code with dynamic globals embeds addresses that are valid only in this process.
        if compiled.library.has_dynamic_globals:
            return
        path = self._get_entry_path(signature)
        payload = serialize.dumps((_list_external_symbols(compiled), compiled._reduce()))
        temporary_path = path.with_name(f"{uuid.uuid4().hex}.tmp")
        try:
            temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
        if not is_cache_shared():
            name, platform_hash, code_hash, _ = path.name.split("-")
            for other_path in path.parent.glob(f"{name}-{platform_hash}-*"):
                if other_path.name.split("-")[2] != code_hash:
                    other_path.unlink(missing_ok=True)
