"""The back end for pip: calls to rasterio, pyogrio and pyproj. See `core.io.backend`."""
