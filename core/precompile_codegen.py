"""Stop numba from generating machine code that is never run, in a precompilation worker.

numba generates machine code for each helper and each of its own array functions, and again for the
copy that it links into a kernel. Only that copy runs. Omitting the first saves about a sixth of the
compilation time, and leaves the kernels' machine code unchanged.

This patches private methods for the whole process, so it must never be used inside QGIS. It applies
only to the release of numba that it was tested with; any other release compiles as usual.
"""

from typing import Any

import numba

TESTED_NUMBA_VERSION = (0, 68)


def skip_machine_code_of_helpers() -> None:
    """Patch numba to generate no machine code for functions that only compiled code calls.

    They stay LLVM IR and are linked into their callers, which shortens compilation. Nothing is
    patched unless numba has the TESTED_NUMBA_VERSION.
    """
    if numba.version_info.short != TESTED_NUMBA_VERSION:
        return
    from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
    from numba.core.targetconfig import ConfigStack

    class LinkOnlyLibrary(JITCodeLibrary):
        def _finalize_final_module(self) -> None:
            """Mark the library as finalized, without generating machine code."""
            self._finalized = True

    create_executable_library, set_environment = JITCPUCodegen.create_library, JITCPUCodegen.set_env

    def create_library(codegen: Any, name: str) -> Any:
        """Return a numba code library, which is link-only if Python cannot call its function."""
        flags = ConfigStack.top_or_none()
        if flags is not None and flags.no_cpython_wrapper:
            return LinkOnlyLibrary(codegen, name)
        return create_executable_library(codegen, name)

    def set_defined_environment(codegen: Any, symbol_name: str, environment: Any) -> None:
        """Call numba's `set_env` only if the execution engine defines `symbol_name`."""
        # The symbols of a `LinkOnlyLibrary` have no address, so numba cannot store `environment`
        # there.
        if codegen._engine.is_symbol_defined(symbol_name):
            set_environment(codegen, symbol_name, environment)

    JITCPUCodegen.create_library = create_library
    JITCPUCodegen.set_env = set_defined_environment
