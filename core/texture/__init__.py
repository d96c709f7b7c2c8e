"""Grey-level quantization, and the kernels of GLCM, run-length and structural diversity measures.

Terms that this package uses throughout:

- grey level: a quantized cell value from 0 to `level_count` - 1; `level_count` marks nodata.
- pair: the grey levels (i, j) of a cell and of its neighbour at a (row, column) offset.
- pair code: the integer i * (`level_count` + 1) + j, which indexes lookup tables.
- matrix: a grey-level co-occurrence matrix (GLCM), whose entry k(i, j) counts the pairs (i, j).
- total: a sum over a matrix from which measures are computed; see `measures.Total`.
- run: a maximal line of consecutive cells of one grey level along a direction.
- plane: one 2-D layer of a (plane, row, column) array, usually one per direction.
- box: a rectangle (plane, top, bottom, left, right) with exclusive ends. A window is a set of them.
- halo: the margin of extra cells that a moving window needs around a tile.
"""
