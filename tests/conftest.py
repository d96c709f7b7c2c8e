"""Fixtures for all tests. Only those that request `qgis_app` start QGIS."""

import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from tools.harness import (
    SHARED,
    QgisProcess,
    create_scratch_directory,
    mirror_shared_directory,
    plugin_path,
)

SLOW_DIRECTORIES = {"system", "statistical"}

pytest.register_assert_rewrite("tests.support")
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
plugin_path()
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("MAX_EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Ignore rasterio's warnings about test rasters that have no georeferencing."""
    config.addinivalue_line("filterwarnings", "ignore:Dataset has no geotransform")
    config.addinivalue_line("filterwarnings", "ignore:The given matrix is equal to Affine.identity")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests in `SLOW_DIRECTORIES` as slow."""
    for item in items:
        if item.path.parent.name in SLOW_DIRECTORIES:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def shared():
    """The directory of shared test files. Skips the test if it is absent, or fails in CI."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("../shared is absent")
    # Symbolic links do not work under Wine. No QGIS runs there, so nothing modifies the data.
    return SHARED if os.name == "nt" else mirror_shared_directory()


@pytest.fixture(scope="session")
def data(shared):
    """The directory of real rasters and vector files for tests."""
    return shared / "data"


@pytest.fixture(scope="session")
def running_catalog(tmp_path_factory):
    """A STAC API on loopback. Tests use it through `tests.support.inputs.stac.catalog`."""
    from tests.support.inputs.stac import start_catalog

    with start_catalog(tmp_path_factory) as catalog:
        yield catalog


@pytest.fixture(scope="session")
def qgis_process():
    """A runner of the `qgis_process` command-line program."""
    return QgisProcess()


@pytest.fixture(scope="session")
def qgis_app():
    """A headless QgsApplication with Processing initialized."""
    from processing.core.Processing import Processing
    from qgis.core import QgsApplication, QgsMapLayer
    from qgis.PyQt import sip

    os.environ["QGIS_CUSTOM_CONFIG_PATH"] = str(create_scratch_directory())
    application = QgsApplication([], False)
    application.initQgis()
    Processing.initialize()
    yield application
    # QGIS never frees the inputs of a failed run, and closing them after exitQgis crashes.
    gc.collect()
    for layer in [item for item in gc.get_objects() if issubclass(type(item), QgsMapLayer)]:
        if not sip.isdeleted(layer) and sip.ispyowned(layer):
            sip.delete(layer)
    application.exitQgis()


@pytest.fixture(scope="session")
def plugin(qgis_app):
    """The Landgrain plugin instance, with its Processing provider registered."""
    import landgrain

    instance = landgrain.classFactory(None)
    instance.initProcessing()
    yield instance
    instance.unload()


@pytest.fixture
def run(plugin, tmp_path):
    """A `Runner`: `run(algorithm, **parameters)` returns the algorithm's results dict."""
    from tests.support.running import Runner

    return Runner(tmp_path)
