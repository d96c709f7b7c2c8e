"""Aggregate fine reference rasters to percent woody cover on a coarse grid."""
