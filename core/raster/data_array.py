"""Convert an xarray `DataArray` or `Dataset` to a source."""

from typing import Any

import numpy as np

from ..errors import require
from .crs import build_grid
from .dates import assign_overpass_dates, format_timestamp
from .source import ArraySource, Source


def from_xarray(array: Any) -> Source:
    """Return `array` as an in-memory source, with its grid and its band names or dates."""
    import rioxarray  # noqa: F401

    if hasattr(array, "data_vars"):  # each variable has its own nodata value and scale
        array = array.map(_decode_values).to_dataarray("band")
    has_spatial_dims = any(name in array.dims for name in ("x", "lon", "longitude"))
    if has_spatial_dims and "lon" in array.dims:
        array = array.rename(lon="x", lat="y")
    if has_spatial_dims:
        array = array.transpose(..., array.rio.y_dim, array.rio.x_dim)
    cells = _decode_values(array).to_numpy()
    names = array.attrs.get("long_name") or array.name or ()
    labels = np.atleast_1d(array.coords.get(array.dims[0] if array.ndim == 3 else "band", []))
    names = [names] if isinstance(names, str) else list(names)
    if labels.dtype.kind == "M":
        labels = labels.astype("datetime64[s]").astype(object)
    if labels.size and all(hasattr(label, "hour") for label in labels):  # datetime or cftime
        names = assign_overpass_dates(list(map(format_timestamp, labels)))
    elif labels.dtype.kind in "UO":
        names = labels.astype(str).tolist()
    elif labels.dtype.kind in "iu" and len(names) >= labels.max() and labels.min() > 0:
        names = [names[number - 1] for number in labels]  # `sel(band=...)` keeps all long names
    grid = None
    if has_spatial_dims and (array.rio.crs or array.rio.x_dim in array.coords):
        _require_even_spacing(array)
        transform = array.rio.transform(recalc=not array.rio.transform().b).to_gdal()
        crs = array.rio.crs.to_wkt() if array.rio.crs else ""
        grid = build_grid(cells.shape[-2], cells.shape[-1], transform, crs)
    return ArraySource(cells, grid, names if len(names) == np.prod(cells.shape[:-2]) else None)


def _decode_values(array: Any) -> Any:
    """Replace nodata by NaN, and apply the scale and offset in the attributes of `array`."""
    nodata = array.rio.nodata
    attributes = array.attrs
    if nodata is not None and not np.isnan(nodata):
        array = array.where(array != nodata)
    # rioxarray uses the plural attributes, with a value per band, if the bands differ.
    scale = attributes.get("scales", attributes.get("scale_factor", 1))
    offset = attributes.get("offsets", attributes.get("add_offset", 0))
    if np.any(np.not_equal(scale, 1)) or np.any(offset):
        array = array.astype(np.float64) * _select_band_values(array, scale) + _select_band_values(
            array, offset
        )
    array = array.copy(deep=False)
    array.attrs = {}
    return array


def _select_band_values(array: Any, values: Any) -> Any:
    """Select the entries of a file's per-band `values` for the bands of `array`.

    A scalar is returned unchanged.
    """
    if np.ndim(values) == 0:
        return values
    return array["band"].copy(data=np.take(values, array["band"].to_numpy() - 1))


def _require_even_spacing(array: Any) -> None:
    for dimension in (array.rio.x_dim, array.rio.y_dim):
        coordinates = array[dimension].to_numpy().astype(np.float64)
        expected, step = np.linspace(
            coordinates[0], coordinates[-1], len(coordinates), retstep=True
        )
        require(
            len(coordinates) < 3 or abs(coordinates - expected).max() <= abs(step) / 4,
            f"The coordinates '{dimension}' of the DataArray are not evenly spaced, so it is no "
            "raster. Resample it to a regular grid.",
        )
