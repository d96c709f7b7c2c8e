"""A script that runs the manual's Python examples in the working directory, and saves the results.

Its arguments are a JSON file with the code of each example by name, and the pickle file to write.
It imports nothing from the checkout, so it tests whichever Landgrain is installed.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
from distributed import LocalCluster

from landgrain import core
from landgrain.core.api.inputs import load_inputs
from landgrain.core.raster.engine import Engine
from landgrain.core.raster.writer import RasterOutputSpec, write_rasters
from landgrain.core.report.page import RunRecord, render_report
from landgrain.core.workflows.plan_plots.report import build_plan_report
from landgrain.core.workflows.plan_plots.workflow import make_plan

DOCUMENTED_SCHEDULER = "tcp://127.0.0.1:8786"


def iter_arrays(name, value):
    """Yield a name and an array for a map, an array, or each column of a table."""
    if isinstance(value, np.ndarray):
        yield name, np.asarray(value)
    if isinstance(value, core.Map):
        yield f"{name}.names", np.array(value.names)
        yield f"{name}.transform", np.array(value.grid.transform)
    if isinstance(value, core.Table):
        for column_name in value.columns:
            yield f"{name}[{column_name}]", value[column_name]
    if isinstance(value, list | tuple) and value and isinstance(value[0], tuple):  # `Table.rows()`
        for index, column in enumerate(zip(*value, strict=True)):
            yield (
                f"{name}[{index}]",
                np.array([np.nan if item is None else item for item in column]),
            )


def run_example(code):
    """Return the arrays in the variables of the example `code`, and in what it prints."""
    printed_values = []
    variables = {"print": lambda *values: printed_values.extend(values)}
    if DOCUMENTED_SCHEDULER in code:
        with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
            exec(code.replace(DOCUMENTED_SCHEDULER, cluster.scheduler_address), variables)
    else:
        exec(code, variables)
    variables |= {f"printed {index}": value for index, value in enumerate(printed_values)}
    return dict(item for name, value in variables.items() for item in iter_arrays(name, value))


def write_report(path):
    """Render a report with a map, which needs matplotlib and Jinja."""
    settings = core.plan_plots.settings.from_arguments({"image": "satellite.tif", "count": 20})
    with Engine() as engine:
        settings = load_inputs(settings, engine.feedback)
        plan = make_plan(settings, engine)
        (preview,) = write_rasters(
            [settings.image.select_bands([0])], [RasterOutputSpec(None)], engine
        )
    html = render_report(build_plan_report(plan, preview, True), RunRecord("Plan", {}, {}))
    path.write_text(html, encoding="utf-8")


if __name__ == "__main__":
    examples = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    arrays = {
        f"{example_name}: {name}": array
        for example_name, code in examples.items()
        for name, array in run_example(code).items()
    }
    write_report(Path("report.html"))
    results = {
        # Lists, because a pickled array may not load in another version of NumPy.
        "values": {name: array.tolist() for name, array in arrays.items()},
        "package_path": core.__file__,
        "modules": set(sys.modules),
    }
    Path(sys.argv[2]).write_bytes(pickle.dumps(results, protocol=4))
