"""The selected back end reads what a file declares. The expected values hold for both."""

import tarfile
import zipfile

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from rasterio.windows import Window

from landgrain.core.errors import InputError
from landgrain.core.io.errors import translate_gdal_errors
from landgrain.core.io.raster_reader import RasterDataset
from landgrain.core.raster.file import open_raster
from tools.files import TRANSFORM, write_raster

CELLS = np.random.default_rng(0).integers(1, 100, (2, 40, 50), np.uint8)


@pytest.fixture(autouse=True)
def gdal_errors():
    """Raise GDAL's errors as `InputError` during the test."""
    with translate_gdal_errors("Cannot read the test file."):
        yield


def read_cells(path, **options):
    source = open_raster(path, **options)
    return source.read(source.grid.window)


def write_vrt(path, bands_xml, height=40, width=50):
    path.write_text(
        f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">{bands_xml}</VRTDataset>',
        encoding="utf-8",
    )
    return path


def format_source(name, rectangles=""):
    """Return a VRT source element for the file `name`, with the XML text `rectangles`."""
    file_element = f'<SourceFilename relativeToVRT="1">{name}</SourceFilename>'
    return f"<SimpleSource>{file_element}{rectangles}</SimpleSource>"


def test_band_declarations(tmp_path):
    """`describe_band` returns the name, unit, nodata, scaling and metadata that a file declares."""
    path = write_raster(tmp_path / "a b#é.tif", CELLS[0], names=["<é> "], nodata=7)
    path.with_suffix(".tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><UnitType>m²</UnitType><Scale>0.1</Scale>'
        "<Offset>-3</Offset><CategoryNames><Category/><Category>a &amp; é</Category>"
        '</CategoryNames><Metadata><MDI key="k">v=w</MDI></Metadata></PAMRasterBand></PAMDataset>',
        encoding="utf-8",
    )
    dataset = RasterDataset(str(path))
    assert dataset.describe_band(1)._asdict() == {
        "number": 1,
        "name": "<é>",
        "unit": "m²",
        "dtype": np.uint8,
        "nodata": 7,
        "scale": 0.1,
        "offset": -3,
        "categories": ("", "a & é"),
        "has_mask": False,
        "metadata": {"k": "v=w"},
    }
    assert dataset.get_transform() == TRANSFORM
    assert dataset.list_files() == [str(path), f"{path}.aux.xml"]


def test_palette_and_mask(tmp_path):
    """A GeoTIFF's colour table and nodata mask are read as they were written."""
    path = write_raster(tmp_path / "a.tif", CELLS[0])
    assert len(RasterDataset(str(path)).read_palette(1)) == 0
    with rasterio.open(path, "r+") as file:
        file.write_colormap(1, {1: (10, 20, 30)})
        file.write_mask(CELLS[1] > 50)
    dataset = RasterDataset(str(path))
    assert dataset.read_palette(1)[1].tolist() == [10, 20, 30]
    assert dataset.describe_band(1).has_mask
    np.testing.assert_array_equal(dataset.read_mask(1, (3, 5, 7, 9)), CELLS[1, 3:10, 5:14] <= 50)


def test_bands_of_different_dtypes_and_nodata_outside_the_dtype(tmp_path):
    """A VRT with a Byte and a Float32 band is read, and keeps a Byte nodata value of -9999."""
    write_raster(tmp_path / "a.tif", CELLS[0])
    write_raster(tmp_path / "b.tif", CELLS[1] / np.float32(4))
    path = write_vrt(
        tmp_path / "stack.vrt",
        '<VRTRasterBand dataType="Byte"><NoDataValue>-9999</NoDataValue>'
        f"{format_source('a.tif')}</VRTRasterBand>"
        f'<VRTRasterBand dataType="Float32">{format_source("b.tif")}</VRTRasterBand>',
    )
    np.testing.assert_array_equal(read_cells(path), [CELLS[0], CELLS[1] / 4])
    assert RasterDataset(str(path)).describe_band(1).nodata == -9999


def test_open_options_survive_releasing_the_cache(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.ones((2400, 2400), np.uint8))
    with rasterio.open(path, "r+") as file:
        file.build_overviews([2])
    dataset = RasterDataset(str(path), ["OVERVIEW_LEVEL=0"])
    dataset.read_into(np.empty((1, 1200, 1200)), [1], (0, 0, 1200, 1200))
    dataset.release_cached_blocks()
    assert dataset.get_transform()[1] == 2 * TRANSFORM[1]


@pytest.mark.parametrize("suffix", ["tif", "vrt"])
def test_coverage_of_a_sparse_file(tmp_path, suffix):
    """A sparse GeoTIFF, or its VRT, reports whether a window has stored or omitted blocks."""
    path = tmp_path / "sparse.tif"
    layout = {"tiled": True, "blockxsize": 16, "blockysize": 32, "sparse_ok": True}
    transform = rasterio.Affine.from_gdal(*TRANSFORM)
    with rasterio.open(path, "w", "GTiff", 96, 96, 1, None, transform, "uint8", **layout) as file:
        file.write(CELLS[:1, :32, :16], window=Window(48, 32, 16, 32))
    if suffix == "vrt":
        rectangle = 'xOff="48" yOff="32" xSize="16" ySize="32"'
        source = format_source(path.name, f"<SrcRect {rectangle}/><DstRect {rectangle}/>")
        path = write_vrt(tmp_path / "a.vrt", f"<VRTRasterBand>{source}</VRTRasterBand>", 96, 96)
    dataset = RasterDataset(str(path))
    is_stored = np.zeros((96, 96), bool)
    is_stored[32:64, 48:64] = True
    windows = np.random.default_rng(0).integers(1, 48, (60, 4)).tolist()
    for window in [(32, 48, 32, 16), (40, 50, 3, 3), (65, 65, 9, 9), *windows]:
        row, col, height, width = window
        if row + height == 32 or col + width == 48:
            continue  # GDAL may count a VRT source that only touches the window.
        expected = is_stored[row : row + height, col : col + width]
        assert dataset.has_stored_blocks(1, window) == expected.any(), window
        # For a partly covered window of a VRT, `has_omitted_blocks` may conservatively be False.
        if suffix == "tif" or expected.all() or not expected.any():
            assert dataset.has_omitted_blocks(1, window) != expected.all(), window


def test_netcdf_variables(tmp_path):
    """A NetCDF file of several variables raises `InputError` unless the path selects one."""
    path = tmp_path / "a.nc"
    rasterio.shutil.copy(write_raster(tmp_path / "a.tif", CELLS), path, "netCDF")
    with pytest.raises(InputError, match=r"several rasters or variables \(Band1, Band2\)"):
        open_raster(path)
    np.testing.assert_array_equal(read_cells(f'NETCDF:"{path}":Band2'), CELLS[1:])


@pytest.mark.parametrize("archive_name", ["a.zip", "a.tar.gz"])
@pytest.mark.parametrize("driver", ["GTiff", "ENVI", "netCDF"])
def test_only_raster_of_an_archive(tmp_path, archive_name, driver):
    """Opening an archive that contains exactly one raster reads that raster."""
    directory = tmp_path / "files"
    directory.mkdir()
    rasterio.shutil.copy(write_raster(tmp_path / "a.tif", CELLS[0]), directory / "a.dat", driver)
    (directory / "readme.txt").write_text("text")
    path = tmp_path / archive_name
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for member in directory.iterdir():
                archive.write(member, f"é/{member.name}")
    else:
        with tarfile.open(path, "w:gz") as archive:
            archive.add(directory, ".")
    np.testing.assert_array_equal(read_cells(path), CELLS[:1])


@pytest.mark.parametrize("driver", ["GTiff", "ENVI", "netCDF", "PNG"])
def test_truncated_file_is_rejected(tmp_path, driver):
    path = tmp_path / "truncated.dat"
    rasterio.shutil.copy(write_raster(tmp_path / "a.tif", CELLS[0]), path, driver)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match=r"truncated\.dat.*(truncated|damaged)"):
        read_cells(path)
