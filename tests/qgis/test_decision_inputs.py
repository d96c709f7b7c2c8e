"""Properties of raster inputs, for the algorithms that estimate, plan and find patches."""

import inspect
import pickle

import numpy as np
import pytest
from osgeo import gdal

from landgrain.core import save_model, upscale_plots
from landgrain.core.raster.engine import Engine
from tests.support.algorithm_cases import (
    IMAGE,
    ORIGIN_X,
    ORIGIN_Y,
    PLOT_COLUMNS,
    PLOT_ROWS,
    AlgorithmCase,
    assert_all_nodata_input_is_rejected,
    assert_failure_preserves_existing_output,
    generate_storage_variants,
)
from tools.files import make_box_wkt, write_vector


class DecisionCase(AlgorithmCase):
    """An `AlgorithmCase` for estimatetotals, mapchange, planplots or findpatches."""

    def __init__(self, algorithm, run, directory):
        super().__init__(algorithm, run, directory)
        plots = np.column_stack([PLOT_ROWS, PLOT_COLUMNS])
        fields = {"y": IMAGE[0, PLOT_ROWS, PLOT_COLUMNS]}
        model = upscale_plots(self.clean_path, plots, fields, method="kriging").details.model
        save_model(model, directory / "fitted.json")
        zones = write_vector(directory / "zones.gpkg", [make_box_wkt(2, 2, 20, 30)])
        zonal_parameters = {"MODEL": directory / "fitted.json", "ZONES": zones}
        self.parameters = {
            "estimatetotals": zonal_parameters,
            "mapchange": zonal_parameters | {"BEFORE": self.write_raster("then", IMAGE, "f4")},
            "planplots": {"COUNT": 10},
            "findpatches": {"GAP": 40},
        }[algorithm]

    def build_arguments(self, layer, **overrides):
        """Return the keyword arguments of `run`, with `layer` as the raster input."""
        name = "AFTER" if self.algorithm == "mapchange" else "INPUT"
        return {"algorithm": self.algorithm, name: layer} | self.parameters | overrides


@pytest.fixture(params=["estimatetotals", "mapchange", "planplots", "findpatches"])
def case(request, run, tmp_path):
    """A `DecisionCase` for each algorithm, with GDAL exceptions enabled."""
    with gdal.ExceptionMgr():
        yield DecisionCase(request.param, run, tmp_path)


def test_output_is_independent_of_input_storage_and_task_serialization(case, monkeypatch):
    expected = case.compute_output(case.clean_path)
    south_up_path = case.write_raster(
        "south", case.fill_collar(np.nan)[:, ::-1], "f4", (ORIGIN_X, 30, 0, ORIGIN_Y - 1200, 0, 30)
    )
    for layer in (south_up_path, *generate_storage_variants(case)):
        np.testing.assert_equal(case.compute_output(layer), expected, str(layer))
    assert_all_nodata_input_is_rejected(case)

    def map_pickled_tasks(engine, task, *arguments, **options):
        """Pickle and unpickle each task that a Dask worker could run."""
        call = inspect.signature(original_map_tasks).bind(engine, task, *arguments, **options)
        reads = call.arguments.get("reads", ())
        if reads and all(
            leaf.is_shareable for source in reads for leaf in source.get_leaf_sources()
        ):
            task = pickle.loads(pickle.dumps(task))
        return original_map_tasks(engine, task, *arguments, **options)

    original_map_tasks = Engine.map_tasks
    monkeypatch.setattr(Engine, "map_tasks", map_pickled_tasks)
    np.testing.assert_equal(case.compute_output(case.clean_path, THREADS=1), expected)


def test_cancellation_or_corrupt_block_preserves_existing_output(case):
    assert_failure_preserves_existing_output(case)
