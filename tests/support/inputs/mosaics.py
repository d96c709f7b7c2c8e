"""Inputs and fixtures for the tests of VRT mosaic outputs."""

import numpy as np
import pytest

from landgrain.core.raster import mosaic

CELLS = np.random.default_rng(0).integers(1, 4000, (150, 210)).astype("i2")


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    """Reduce the side of each GeoTIFF of a VRT mosaic to 64 cells."""
    monkeypatch.setattr(mosaic, "DEFAULT_PART_SIDE", 64)


@pytest.fixture
def vrt_path(tmp_path):
    """An output path for a VRT, whose name needs XML escaping."""
    return tmp_path / "out" / "a & b.vrt"
