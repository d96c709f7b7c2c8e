"""File formats and coordinate reference systems: the only package that uses GDAL.

The modules in this directory are the interface. They exchange plain Python and NumPy types, hold
all logic, and import nothing from `core.raster` or a higher layer. The two back ends below them
only translate calls, and `backend` selects one. No other package imports a back end.
"""
