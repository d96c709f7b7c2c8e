import numba
import pytest


@pytest.fixture(scope="module")
def numba_constraint(tmp_path_factory):
    """Environment variables that make pip install the numba version of the test environment.

    The cached kernels are then valid, and need not be compiled again.
    """
    path = tmp_path_factory.mktemp("pip") / "constraints.txt"
    path.write_text(f"numba=={numba.__version__}\n")
    return {"PIP_CONSTRAINT": str(path)}
