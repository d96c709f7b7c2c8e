"""Inputs shared by the unit and QGIS tests of woody cover."""

import pytest

from tools.landscape import Savanna


@pytest.fixture(scope="module")
def savanna():
    """A synthetic `Savanna` landscape of 120 x 120 cells, without farms."""
    return Savanna(120, farms=0)
