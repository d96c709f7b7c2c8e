"""The back end for QGIS: calls to the `osgeo` bindings of GDAL. See `core.io.backend`."""
