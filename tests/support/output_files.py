"""Inputs and inspection helpers for tests of output files."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest
from osgeo import gdal

from tools.files import TRANSFORM, UTM, write_raster


@pytest.fixture
def scene(tmp_path):
    """The path of a random raster with 2 bands of 70 x 90 cells."""
    cells = np.random.default_rng(0).random((2, 70, 90)).astype("f4")
    return write_raster(tmp_path / "scene.tif", cells)


@pytest.fixture
def proxy(tmp_path):
    """The INPUT and SITES parameters with which `evaluateproxy` writes 200 points."""
    random = np.random.default_rng(0)
    cells = write_raster(tmp_path / "proxy.tif", (random.random((40, 40)) < 0.1).astype("u1"))
    coordinates = random.random((200, 2)) * [1200, -1200] + TRANSFORM[::3]
    rows = [f"POINT ({x} {y})" for x, y in coordinates]
    (tmp_path / "sites.csv").write_text("\n".join(["WKT,n", *(f"{row},1" for row in rows)]))
    with gdal.ExceptionMgr():
        gdal.VectorTranslate(
            tmp_path / "sites.gpkg", tmp_path / "sites.csv", dstSRS=UTM, reproject=False
        )
    return {"INPUT": cells, "SITES": tmp_path / "sites.gpkg"}


def read_directory_contents(directory):
    """Map each entry of `directory` to its bytes, or to False for a subdirectory."""
    return {path.name: path.is_file() and path.read_bytes() for path in directory.iterdir()}


def dump_database(database):
    """Check the integrity of an SQLite database, and return its SQL dump."""
    with closing(sqlite3.connect(database)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return list(connection.iterdump())
