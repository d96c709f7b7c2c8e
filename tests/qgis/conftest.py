import pytest


@pytest.fixture(scope="session", autouse=True)
def start_qgis(qgis_app):
    """The tests in this directory may use QGIS classes without requesting a fixture."""
