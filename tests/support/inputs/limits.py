"""Data and markers shared by the unit and QGIS tests of resource limits."""

from pathlib import Path

import numpy as np
import pytest

CELLS = np.random.default_rng(0).integers(1, 200, (90, 70)).astype("u1")
requires_procfs = pytest.mark.skipif(
    not Path("/proc/self/fd").is_dir(), reason="lists open files in /proc"
)
