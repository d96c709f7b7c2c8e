"""Print, as JSON, what precompilation misses. Run it in a new process, with a directory argument.

`kernels` are those that no workload compiles, and `signatures` those that a usual run adds.
"""

import json
import os
import sys
from importlib import import_module
from pathlib import Path

from numba.extending import is_jitted
from processing.core.Processing import Processing

from tools.demo import list_raster_steps, list_savanna_steps
from tools.files import read_raster, write_raster
from tools.harness import CHECKOUT, plugin_path
from tools.landscape import Savanna


def find_jit_functions():
    """Return (kernels, inline helpers) of all modules of the core, as two sets."""
    kernels, helpers = set(), set()
    for path in CHECKOUT.glob("core/**/*.py"):
        if "@compile_" in path.read_text("utf-8"):
            name = ".".join(path.relative_to(CHECKOUT).with_suffix("").parts)
            values = vars(import_module(f"landgrain.{name}")).values()
            kernels.update(filter(is_jitted, values))
            helpers.update(value for value in values if hasattr(value, "jit_options"))
    return kernels, helpers


def list_signatures(kernels):
    """Return the name and argument types of each compiled signature of `kernels`, as text."""
    return {f"{kernel.__name__}{types}" for kernel in kernels for types in kernel.signatures}


def list_usual_steps(directory):
    """Return the demo's steps, and then the commonest tools on a file of each usual data type."""
    data = Savanna(90).save(directory / "data")
    steps = list_raster_steps(data["satellite"], 3, directory) + list_savanna_steps(data, directory)
    for dtype in ("uint8", "int16", "uint16", "float32"):
        cells = (read_raster(data["satellite"]) / 40).astype(dtype)
        cells[:, :3] = 0
        image = {"INPUT": write_raster(directory / f"{dtype}.tif", cells, nodata=0)}
        steps += [
            ("upscaleplots", image | {"PLOTS": data["plots"], "FIELDS": "woody"}),
            ("kmeans", image | {"CELL_SIZE": 75}),
            ("glcmtextures", image | {"BANDS": 4}),
            ("structuraldiversity", image),
            ("polygontextures", image | {"POLYGONS": data["units"]}),
            ("findpatches", image),
        ]
    return steps


def main(directory):
    """Run the workloads of precompilation and then the usual steps, and print the difference."""
    from landgrain import classFactory
    from landgrain.core.precompile_workloads import WORKLOADS, Inputs

    from .running import Runner

    inputs = Inputs(directory)
    for run_workload in WORKLOADS.values():
        run_workload(inputs)
    kernels, helpers = find_jit_functions()
    precompiled_signatures = list_signatures(kernels)
    # A kernel that compiled code calls is linked into its caller, and so is never loaded itself.
    functions = [*helpers, *(kernel.py_func for kernel in kernels)]
    callee_names = {name for function in functions for name in function.__code__.co_names}
    missed_kernels = {kernel.__name__ for kernel in kernels if not kernel.signatures} - callee_names

    Processing.initialize()
    plugin = classFactory(None)
    plugin.initProcessing()
    run = Runner(directory)
    for algorithm, parameters in list_usual_steps(directory):
        sample_limit = {"SAMPLES": 100} if algorithm == "woodycover" else {}
        run(algorithm, **(parameters | sample_limit))
    result = {
        "kernel_count": len(kernels),
        "kernels": sorted(missed_kernels),
        "signatures": sorted(list_signatures(kernels) - precompiled_signatures),
    }
    print(json.dumps(result), flush=True)


if __name__ == "__main__":
    from qgis.core import QgsApplication

    plugin_path()
    application = QgsApplication([], False, sys.argv[1])
    application.initQgis()
    main(Path(sys.argv[1]))
    os._exit(0)  # QGIS can crash while it frees layers at exit
