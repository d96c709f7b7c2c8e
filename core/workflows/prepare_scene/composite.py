"""The median composite of several images, and its spectral indices."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ...jit import compile_inline, compile_kernel
from ...modeling.preprocessing.indices import compute_evi, compute_normalized_difference
from ...raster.grid import Window
from ...raster.source import Source

# Each of these indices is (nir - band) / (nir + band).
NORMALIZED_DIFFERENCE_BANDS = {"ndvi": "red", "nbr": "swir2", "ndmi": "swir1"}
LANE_COUNT = 256  # the cells that are sorted together, so that the compiler can vectorize
MAX_BATCH_BYTES = 40 << 20  # for the bands of all images that are in memory at once
LARGE_TILE_SIDE = 1024
MAX_IMAGES_FOR_LARGE_TILES = 30


class MedianComposite(Source):
    """Each band's median over the `images` that are valid in a cell, then spectral `indices`.

    The indices are computed from the medians. `suffix` is appended to every band name.
    """

    def __init__(self, images: Sequence[Source], indices: Sequence[str], suffix: str) -> None:
        self.images = images
        self.indices = indices
        self.grid = images[0].grid
        self.band_names = images[0].names
        self.names = tuple(name + suffix for name in (*self.band_names, *indices))
        self.label = images[0].label
        self.halo = max(image.halo for image in images)
        self.max_tile_side = min(image.max_tile_side for image in images)
        self.scratch_bytes = 4 * len(images) + 16
        # A row of JPEG 2000 blocks of several scenes exceeds the block cache. Tiles as large as
        # the blocks avoid decoding each block repeatedly.
        files = [file for leaf in images[0].get_leaf_sources() for file, _ in leaf.file_bands]
        if len(images) <= MAX_IMAGES_FOR_LARGE_TILES and self.max_tile_side >= LARGE_TILE_SIDE:
            has_large_blocks = any(
                min(file.chunk_shape or [0]) >= LARGE_TILE_SIDE for file in files
            )
            self.min_tile_side = LARGE_TILE_SIDE if has_large_blocks else 0

    @property
    def parents(self) -> Sequence[Source]:
        """The sources that this one reads: the images of the composite."""
        return self.images

    def select_bands(self, bands: Sequence[int]) -> Source:
        if self.names != self.band_names:
            return super().select_bands(bands)
        return MedianComposite([image.select_bands(bands) for image in self.images], (), "")

    def read_inside(self, window: Window) -> np.ndarray:
        """Return the median bands and spectral indices of `window`, as (band, row, column)."""
        if len(self.images) == 1 and not self.indices:
            return self.images[0].read_inside(window)
        output = np.empty((len(self.names), window.cell_count), np.float32)
        batch_size = max(MAX_BATCH_BYTES // (4 * len(self.images) * window.cell_count), 1)
        for first_band in range(0, len(self.band_names), batch_size):
            band_indices = range(len(self.band_names))[first_band : first_band + batch_size]
            observations = np.empty(
                (len(self.images), len(band_indices) * window.cell_count), np.float32
            )
            for image, image_values in zip(self.images, observations, strict=True):
                image_values[:] = image.select_bands(band_indices).read_inside(window).ravel()
            _compute_medians(observations, output[band_indices.start : band_indices.stop].ravel())
        bands = dict(zip(self.band_names, output, strict=False))
        for index, index_band in zip(self.indices, output[len(self.band_names) :], strict=True):
            if index == "evi":
                compute_evi(bands["blue"], bands["red"], bands["nir"], 1.0, True, index_band)
            else:
                compute_normalized_difference(
                    bands[NORMALIZED_DIFFERENCE_BANDS[index]], bands["nir"], index_band
                )
        return output.reshape(-1, *window.shape)


@compile_kernel
def _compute_medians(observations: np.ndarray, output: np.ndarray) -> None:
    """Write to `output` each cell's median of the non-NaN `observations` (date, cell).

    An insertion sort runs on `LANE_COUNT` cells at once, and puts the NaN values last.
    """
    sorted_values = np.empty((len(observations) + 1, LANE_COUNT), np.float32)
    valid_counts = np.empty(LANE_COUNT, np.int32)
    for start in range(0, output.size, LANE_COUNT):
        medians = output[start : start + LANE_COUNT]
        valid_counts[:] = 0
        for date in range(len(observations)):
            _insert_sorted(
                observations[date, start : start + LANE_COUNT], sorted_values, date, valid_counts
            )
        for lane in range(medians.size):
            middle_sum = (
                sorted_values[max(valid_counts[lane] - 1, 0) // 2, lane]
                + sorted_values[valid_counts[lane] // 2, lane]
            )
            medians[lane] = middle_sum / 2 if valid_counts[lane] else np.nan


@compile_inline
def _insert_sorted(
    values: np.ndarray, sorted_values: np.ndarray, sorted_count: int, valid_counts: np.ndarray
) -> None:
    """Insert `values[i]` into the ascending column `sorted_values[:sorted_count, i]`, for all i.

    NaN is stored as infinity. `valid_counts[i]` is incremented for any other value.
    """
    carried = sorted_values[sorted_count]
    for lane in range(values.size):
        is_valid = values[lane] == values[lane]
        carried[lane] = values[lane] if is_valid else np.float32(np.inf)
        valid_counts[lane] += np.int32(is_valid)
    for rank in range(sorted_count):
        row = sorted_values[rank]
        for lane in range(values.size):
            current, incoming = row[lane], carried[lane]
            row[lane], carried[lane] = (
                (current if current < incoming else incoming),
                (incoming if current < incoming else current),
            )
