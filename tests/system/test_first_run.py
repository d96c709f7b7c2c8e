"""Compare a process that compiles the kernels with one that loads them from the cache."""

import os
import subprocess
import sys

from tools.harness import plugin_path

CHECKSUM_SCRIPT = """
import hashlib, numpy
from landgrain import core
image = numpy.random.default_rng(0).random((3, 90, 90))
diversity = core.structural_diversity(image[0], metric="contrast")
print(core.kmeans(image).details.inertia, hashlib.sha256(diversity.tobytes()).hexdigest())
"""


def test_compiled_and_cached_kernels_give_identical_results(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", CHECKSUM_SCRIPT]
    first_output = subprocess.check_output(command, cwd=plugin_path(), env=environment)
    assert any(tmp_path.rglob("*.kernel"))
    assert subprocess.check_output(command, cwd=plugin_path(), env=environment) == first_output
