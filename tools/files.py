"""Small helpers to write and read rasters and vectors, for tests, benchmarks and the demo."""

from collections.abc import Sequence
from html import escape
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyproj
import rasterio
import rasterio.shutil
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

UTM = "EPSG:32736"
TRANSFORM = (300_000.0, 30.0, 0.0, 7_300_000.0, 0.0, -30.0)


def get_crs_wkt(crs: str) -> str:
    """Return the WKT of `crs`, such as "EPSG:4326"."""
    return pyproj.CRS(crs).to_wkt("WKT1_GDAL")


def write_raster(
    path: Path,
    cells: np.ndarray,
    transform: Sequence[float] | None = TRANSFORM,
    crs: str | None = UTM,
    names: Sequence[str] = (),
    nodata: float | None = None,
    options: Sequence[str] = (),
) -> Path:
    """Write `cells`, of shape (row, column) or (band, row, column), as a GeoTIFF."""
    cells = cells.reshape(-1, *cells.shape[-2:])
    band_count, height, width = cells.shape
    with rasterio.open(
        path,
        "w",
        "GTiff",
        width,
        height,
        band_count,
        crs=crs or None,
        transform=rasterio.Affine.from_gdal(*transform) if transform else None,
        dtype=cells.dtype,
        **dict(option.split("=", 1) for option in options),
    ) as dataset:
        for band_number, name in enumerate(names, 1):
            dataset.set_band_description(band_number, name)
        if nodata is not None:
            dataset.nodata = nodata
        dataset.write(cells)
    return path


def translate_raster(path: Path, source_path: Path, driver: str, options: str = "") -> Path:
    """Copy `source_path` to `path` as gdal_translate does, with `options` such as "a_scale=2"."""
    rasterio.shutil.copy(f"vrt://{source_path}?{options}" if options else source_path, path, driver)
    return path


def write_vrt(
    path: Path,
    bands: Sequence[Sequence[tuple[Path, int]]],
    shape: tuple[int, int],
    transform: Sequence[float] = TRANSFORM,
    nodata: float | None = None,
) -> Path:
    """Write a VRT of (row, column) `shape`, in which each source is placed by its geotransform.

    `bands` lists the sources of each band as (file, band number). They have the VRT's cell size.
    """
    xml = f"<GeoTransform>{', '.join(map(str, transform))}</GeoTransform>"
    for sources in bands:
        band_xml = "" if nodata is None else f"<NoDataValue>{nodata}</NoDataValue>"
        for source_path, band_number in sources:
            with rasterio.open(source_path) as source:
                col = (source.transform.c - transform[0]) / transform[1]
                row = (source.transform.f - transform[3]) / transform[5]
                size = f'xSize="{source.width}" ySize="{source.height}"'
                type_name = typename_fwd[dtype_rev[source.dtypes[0]]]
            band_xml += (
                f"<SimpleSource><SourceFilename>{escape(str(source_path))}</SourceFilename>"
                f'<SourceBand>{band_number}</SourceBand><SrcRect xOff="0" yOff="0" {size}/>'
                f'<DstRect xOff="{col}" yOff="{row}" {size}/></SimpleSource>'
            )
        xml += f'<VRTRasterBand dataType="{type_name}">{band_xml}</VRTRasterBand>'
    path.write_text(
        f'<VRTDataset rasterYSize="{shape[0]}" rasterXSize="{shape[1]}">{xml}</VRTDataset>',
        encoding="utf-8",
    )
    return path


def write_sparse(
    path: Path, cells: np.ndarray, side: int, nodata: float | None
) -> tuple[Path, str]:
    """Write a sparse `side` x `side` GeoTIFF or VRT that stores only `cells`, near its centre.

    Return its path, and the EXTENT argument that covers `cells`.
    """
    (height, width) = cells.shape
    offset = side // 2 - 10
    extent = f"{offset},{offset + width},{-offset - height},{-offset}"
    transform = 0, 1, 0, 0, 0, -1
    if path.suffix == ".vrt":
        member_transform = offset, 1, 0, -offset, 0, -1
        member_path = write_raster(path.with_suffix(".tif"), cells, member_transform, None)
        return write_vrt(path, [[(member_path, 1)]], (side, side), transform, nodata), extent
    with rasterio.open(
        path,
        "w",
        "GTiff",
        side,
        side,
        count=1,
        transform=rasterio.Affine.from_gdal(*transform),
        dtype=np.uint8,
        nodata=nodata,
        tiled=True,
        sparse_ok=True,
        bigtiff=True,
        blockxsize=1024,
        blockysize=1024,
    ) as dataset:
        dataset.write(cells, 1, Window(offset, offset, width, height))
    return path, extent


def warp_raster(
    path: Path, shape: tuple[int, int], transform: Sequence[float], crs: str = UTM
) -> np.ndarray:
    """Return `path` on another grid as (band, row, column), by GDAL's exact nearest neighbour."""
    grid = {"height": shape[0], "width": shape[1], "crs": crs}
    affine = rasterio.Affine.from_gdal(*transform)
    with (
        rasterio.open(path) as source,
        # rasterio does not accept a tolerance of exactly 0.
        WarpedVRT(source, transform=affine, tolerance=1e-9, **grid) as warped,
    ):
        return warped.read()


def read_raster(path: Path | str) -> np.ndarray:
    """Read floats of shape (band, row, column), with NaN for declared nodata."""
    with rasterio.open(path) as dataset:
        cells = np.vstack([dataset.read([number]) for number in dataset.indexes], dtype=float)
        for band, nodata in zip(cells, dataset.nodatavals, strict=True):
            band[band == nodata] = np.nan
    return cells


def read_raster_info(path: Path | str) -> dict:
    """Return the `gdalinfo -json` metadata of the raster at `path`. Needs the osgeo package."""
    from osgeo import gdal

    with gdal.ExceptionMgr():
        return gdal.Info(str(path), format="json")


def read_band_names(path: Path | str) -> list[str]:
    with rasterio.open(path) as dataset:
        return [description or "" for description in dataset.descriptions]


def write_vector(
    path: Path,
    shapes: Sequence[str | None],
    crs: str | None = UTM,
    layer_name: str | None = None,
    **fields: Sequence,
) -> Path:
    """Write the WKT `shapes` as a GeoPackage. A field has the type of its first value.

    With `layer_name`, the layer is added to any existing file.
    """
    if layer_name is None:
        path.unlink(missing_ok=True)
    columns = {
        name: np.array(values, object if isinstance(values[0], str) else float)
        for name, values in fields.items()
    }
    write_layer = _write_layer_with_osgeo if find_spec("osgeo") else _write_layer_with_pyogrio
    write_layer(path, layer_name or path.stem, shapes, crs, columns)
    return path


def _write_layer_with_osgeo(
    path: Path, name: str, wkts: Sequence[str | None], crs: str | None, columns: dict
) -> None:
    from osgeo import gdal, ogr, osr

    driver = ogr.GetDriverByName("GPKG")
    with (
        gdal.ExceptionMgr(),
        ogr.ExceptionMgr(),
        osr.ExceptionMgr(),
        driver.Open(str(path), 1) if path.exists() else driver.CreateDataSource(str(path)) as file,
    ):
        reference = osr.SpatialReference()
        if crs:
            reference.SetFromUserInput(crs)
            reference.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
        types = {ogr.CreateGeometryFromWkt(wkt).GetGeometryType() for wkt in wkts if wkt}
        geometry_type = types.pop() if len(types) == 1 else ogr.wkbUnknown
        layer = file.CreateLayer(name, reference if crs else None, geometry_type)
        for field_name, values in columns.items():
            field_type = ogr.OFTString if values.dtype == object else ogr.OFTReal
            layer.CreateField(ogr.FieldDefn(field_name, field_type))
        layer.StartTransaction()
        for index, wkt in enumerate(wkts):
            feature = ogr.Feature(layer.GetLayerDefn())
            if wkt:
                feature.SetGeometry(ogr.CreateGeometryFromWkt(wkt))
            for field_name, values in columns.items():
                feature[field_name] = values.item(index)  # SQLite stores NaN as null
            layer.CreateFeature(feature)
        layer.CommitTransaction()


def _write_layer_with_pyogrio(
    path: Path, name: str, wkts: Sequence[str | None], crs: str | None, columns: dict
) -> None:
    import pyogrio.raw
    import shapely

    geometries = shapely.from_wkt([wkt or None for wkt in wkts])
    types = {geometry.geom_type for geometry in geometries if geometry is not None}
    pyogrio.raw.write(
        path,
        shapely.to_wkb(geometries),
        columns.values(),
        columns,
        layer=name,
        driver="GPKG",
        geometry_type=types.pop() if len(types) == 1 else "Unknown",
        crs=crs,
    )


def read_table(path: Path | str) -> list[dict]:
    """Read the rows of a vector layer as dictionaries, with the geometry as WKT under "shape"."""
    if not find_spec("osgeo"):
        import geopandas

        frame = geopandas.read_file(path, layer=0)
        wkts = frame.pop("geometry").to_wkt(rounding_precision=-1) if "geometry" in frame else None
        frame = frame.assign(shape=wkts).astype(object)
        return frame.where(frame.notna(), None).to_dict("records")

    from osgeo import gdal, ogr

    with gdal.ExceptionMgr(), ogr.ExceptionMgr(), ogr.Open(str(path)) as dataset:
        return [
            feature.items() | {"shape": feature.geometry() and feature.geometry().ExportToWkt()}
            for feature in dataset.GetLayer()
        ]


def _apply_geotransform(transform: Sequence[float], col: float, row: float) -> tuple[float, float]:
    """Return the map (x, y) of (`col`, `row`). It avoids GDAL, so it can run at import time."""
    x0, x_per_col, x_per_row, y0, y_per_col, y_per_row = map(float, transform)
    return x0 + col * x_per_col + row * x_per_row, y0 + col * y_per_col + row * y_per_row


def make_point_wkts(
    rows: Sequence[float], cols: Sequence[float], transform: Sequence[float] = TRANSFORM
) -> list[str]:
    """Return a WKT point at the centre of each cell."""
    return [
        "POINT ({} {})".format(*_apply_geotransform(transform, float(col) + 0.5, float(row) + 0.5))
        for row, col in zip(rows, cols, strict=True)
    ]


def make_box_wkt(
    top: float, left: float, bottom: float, right: float, transform: Sequence[float] = TRANSFORM
) -> str:
    """Return the WKT polygon of a rectangle whose edges are given in cell coordinates."""
    corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
    ring = (_apply_geotransform(transform, float(col), float(row)) for col, row in corners)
    return f"POLYGON (({', '.join(f'{x} {y}' for x, y in ring)}))"
