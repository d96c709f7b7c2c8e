"""The decorators that compile numeric code with numba, with the options that all of it shares.

A kernel is called from Python. An inline helper is called only from kernels and other helpers.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.extending import register_jitable

Kernel = Callable[..., Any]
Decorator = Callable[[Kernel], Kernel]


def _select_supported_options(**options: Any) -> dict[str, Any]:
    """Return those of the undocumented `options` that this release of numba still declares."""
    try:
        declared_options = numba.core.cpu.CPUTargetOptions
    except AttributeError:
        return {}
    return {name: value for name, value in options.items() if hasattr(declared_options, name)}


def compile_kernel(function: Kernel) -> Kernel:
    """Compile `function` on its first call, to run without the GIL, and cache it on disk."""
    # Without fastmath, a cell's value cannot depend on its SIMD lane or on the tiling.
    options = _select_supported_options(no_cfunc_wrapper=True)
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    # If no directory is writable, or numba's private API has changed, each process compiles.
    with suppress(Exception):
        from .kernel_cache import KernelCache

        dispatcher._cache = KernelCache(dispatcher)
    return dispatcher


def _create_inline_decorator(*fastmath_flags: str) -> Decorator:
    """Return a decorator for helpers, which cannot allocate arrays, with LLVM's `fastmath_flags`.

    Unlike `njit`, `register_jitable` generates no wrapper for calls from Python, and does not
    compile the helper again for each constant that it is called with.
    """
    # `_nrt=False` drops the atomic reference count on each array view, which costs more than a
    # short loop does.
    options = _select_supported_options(_nrt=False, no_cfunc_wrapper=True)
    options |= {"forceinline": True, "error_model": "numpy"}
    if fastmath_flags:
        options["fastmath"] = set(fastmath_flags)

    def register_helper(function: Kernel) -> Kernel:
        # `jit_options` becomes part of the cache key of each kernel that calls `function`.
        vars(function)["jit_options"] = options
        return register_jitable(**options)(function)

    return register_helper


compile_inline = _create_inline_decorator()

# Decorator for helpers that sum over the values of one cell, where the additions may be reordered
# for SIMD. Inlining makes that order reproducible: otherwise the compiling process would call a
# different copy of the helper than the processes that load it from the cache.
compile_inline_reassociated = _create_inline_decorator("reassoc", "contract", "nsz")

# Decorator that allows fused multiply-adds (FMA). Use it only for loops of a fixed length, where
# every cell gets the same instructions and therefore the same rounding.
compile_inline_fma = _create_inline_decorator("contract")
