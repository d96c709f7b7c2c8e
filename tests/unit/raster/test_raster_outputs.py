import numpy as np
import pytest

from landgrain.core import InputError
from landgrain.core.raster import geotiff, writer
from landgrain.core.raster.engine import Engine
from landgrain.core.raster.grid import Grid, Window
from landgrain.core.raster.source import Source


def test_output_that_may_exceed_4_gb_is_a_bigtiff(tmp_path, monkeypatch):
    class HugeSource(Source):
        grid, names = Grid(40_000, 40_000), ("b1",)

        def read_inside(self, window):
            """Fail if called: the test must not read this raster's cells."""
            raise AssertionError

    class LastTileEngine(Engine):
        def iter_tiles(self, sources, by_rows):
            """Return only the bottom right tile, so that the huge file is written quickly."""
            return [(0, Window(39_936, 39_936, 64, 64), np.ones((1, 64, 64), "f4"))]

    monkeypatch.setattr(geotiff, "_require_complete_file", lambda path: None)
    with LastTileEngine() as engine:
        specs = [writer.RasterOutputSpec(tmp_path / "huge.tif")]
        writer.write_rasters([HugeSource()], specs, engine)
    assert (tmp_path / "huge.tif").read_bytes()[:4] == b"II+\0"


@pytest.mark.parametrize("options", [{}, {"INTERLEAVE": "PIXEL"}, {"COMPRESS": "LZW"}])
def test_file_is_complete_only_if_every_block_was_written(tmp_path, options):
    grid = Grid(256, 768)

    def write_nodata_tiles(name, tiles):
        spec = geotiff.RasterOutputSpec(tmp_path / name)
        bands = [("a", {}), ("b", {})]
        with geotiff.GeoTiffWriter(spec, grid, bands, writer.CREATION_OPTIONS | options) as file:
            for tile in tiles:
                file.write_tile(0, tile, np.full((2, *tile.shape), np.nan, "f4"))

    write_nodata_tiles("complete.tif", grid.window.split(256))
    with pytest.raises(InputError, match="disk space"):
        write_nodata_tiles("incomplete.tif", grid.window.split(256)[::2])
