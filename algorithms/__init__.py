"""One thin module per Processing algorithm.

Each imports its workflow inside `run_job`, so that QGIS can list the algorithms without importing
NumPy or numba.
"""
