"""Only the libraries of one back end are loaded, and both back ends define the same names."""

import ast
from importlib.util import find_spec

import pytest

from tests.support.subprocesses import run_python
from tools.harness import CHECKOUT


def test_reading_and_writing_load_one_gdal(tmp_path):
    output = run_python(
        "import pkgutil, importlib\n"
        "from landgrain.core import io\n"
        "from landgrain.core.io.crs import get_wgs84_wkt\n"
        "from landgrain.core.raster.file import open_raster\n"
        "from landgrain.core.raster.geotiff import GeoTiffWriter, RasterOutputSpec\n"
        "from landgrain.core.raster.crs import build_grid\n"
        "import numpy, pathlib\n"
        "if io.backend.BACKEND_NAME == 'osgeo':\n"
        "    for module in pkgutil.iter_modules(io.__path__):\n"
        "        importlib.import_module(f'{io.__name__}.{module.name}')\n"
        f"path = pathlib.Path({str(tmp_path / 'out.tif')!r})\n"
        "grid = build_grid(4, 4, (30, 1, 0, 10, 0, -1), get_wgs84_wkt())\n"
        "with GeoTiffWriter(RasterOutputSpec(path), grid, [('b', {})], {}) as writer:\n"
        "    writer.write_tile(0, grid.window, numpy.ones((1, 4, 4), 'f4'))\n"
        "assert open_raster(path).read(grid.window).sum() == 16\n"
        "print(*sys.modules)"
    )
    loaded_modules = set(output.split())
    if find_spec("osgeo"):
        assert loaded_modules & {"osgeo", "rasterio", "pyogrio", "pyproj"} == {"osgeo"}
    else:
        assert "rasterio" in loaded_modules


def list_signatures(path):
    """Return the name and parameter names of each public function and method in a source file."""
    return {
        (node.name, tuple(argument.arg for argument in node.args.args))
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
    }


@pytest.mark.parametrize(
    "file_name", ["raster_reader.py", "raster_writer.py", "virtual_files.py", "crs.py"]
)
def test_backends_have_the_same_signatures(file_name):
    osgeo_signatures = list_signatures(CHECKOUT / "core/io/osgeo_backend" / file_name)
    assert osgeo_signatures
    assert list_signatures(CHECKOUT / "core/io/rasterio_backend" / file_name) == osgeo_signatures
