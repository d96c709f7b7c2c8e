"""The size computed from a classic NetCDF header, against files that SciPy writes."""

import numpy as np
import pytest
from scipy.io import netcdf_file

from landgrain.core.errors import InputError
from landgrain.core.io.netcdf_header import compute_netcdf_file_size


def write_random_netcdf(path, seed):
    """Write 1 to 4 variables of random types, of which some have the unlimited dimension."""
    random = np.random.default_rng(seed)
    lengths = dict(zip(["time", "y", "xx"], random.integers(1, 8, 3).tolist(), strict=True))
    with netcdf_file(path, "w", version=1 + seed % 2) as file:
        file.title = "t" * seed
        for name, length in lengths.items():
            file.createDimension(name, None if name == "time" else length)
        for index in range(random.integers(1, 5)):
            dimensions = list(lengths)[random.integers(3) :]
            variable = file.createVariable(f"v{index}", random.choice(list("bhifd")), dimensions)
            variable.valid_range = np.int16([0, 1, 2])
            variable[:] = np.ones([lengths[name] for name in dimensions])
    return path


def test_size_equals_that_of_the_file_without_its_padding(tmp_path):
    for seed in range(60):
        path = write_random_netcdf(tmp_path / f"{seed}.nc", seed)
        assert 0 <= path.stat().st_size - compute_netcdf_file_size(str(path)) < 4, seed


def test_truncated_header_is_rejected(tmp_path):
    path = write_random_netcdf(tmp_path / "a.nc", 0)
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(InputError, match="truncated"):
        compute_netcdf_file_size(str(path))
