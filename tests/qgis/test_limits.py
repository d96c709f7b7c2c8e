"""Memory and open-file limits of large runs. `benchmarks/limits.py` measures them."""

import gc
import weakref

import numpy as np
import pytest

from landgrain.algorithms.shared.job import Job
from landgrain.core import open_raster
from landgrain.core.raster.engine import Engine
from landgrain.core.statistics.band_statistics import sample_pixels
from tests.support.inputs.limits import CELLS, requires_procfs
from tools.files import make_point_wkts, read_raster, write_raster, write_sparse, write_vector


@pytest.mark.parametrize("suffix", ["tif", "vrt"])
def test_extent_of_a_huge_sparse_raster_equals_the_cropped_raster(run, tmp_path, suffix):
    path, extent = write_sparse(tmp_path / f"huge.{suffix}", CELLS, 400_000, 0)
    expected = run.read_output("glcmtextures", INPUT=write_raster(tmp_path / "alone.tif", CELLS))
    actual = read_raster(run("glcmtextures", INPUT=path, EXTENT=extent)["OUTPUT"])
    np.testing.assert_array_equal(actual, expected)
    assert "which is the limit" in run.get_error_message("glcmtextures", INPUT=path)
    with Engine() as engine:
        assert np.isin(sample_pixels(open_raster(path), engine, 500, 0).cells, CELLS).all()


@requires_procfs
def test_job_object_is_garbage_collected_after_a_failed_run(run, tmp_path, monkeypatch):
    jobs, running = [], Job.open_transaction
    monkeypatch.setattr(
        Job, "open_transaction", lambda job: jobs.append(weakref.ref(job)) or running(job)
    )
    image = write_raster(tmp_path / "image.tif", np.arange(100.0).reshape(10, 10))
    plots = write_vector(tmp_path / "plots.gpkg", make_point_wkts([1, 2], [1, 2]), y=[1.0, 2.0])
    assert "at least 8" in run.get_error_message(
        "upscaleplots", INPUT=[image], PLOTS=plots, FIELDS="y"
    )
    gc.collect()
    assert [job() for job in jobs] == [None]
