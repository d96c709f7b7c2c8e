"""Real images with a ground-truth raster, and random plots sampled from them."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from tools.files import read_raster
from tools.harness import SHARED


def _read_aggregated(name: str, factor: int = 1) -> np.ndarray:
    """Read sample raster `name` as means of `factor` x `factor` blocks: (band, row, column)."""
    cells = read_raster(SHARED / "data" / name)
    rows, cols = (side // factor for side in cells.shape[1:])
    blocks = cells[:, : rows * factor, : cols * factor].reshape(-1, rows, factor, cols, factor)
    return blocks.mean(axis=(2, 4), dtype=np.float32)


def iter_truth_sets() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield (name, image, truth), with NaN in the same cells of both rasters."""
    photo, crop = _read_aggregated("kootenay/ortho_rgb.tif", 2), np.s_[:, 300:700, 400:800]
    cover = _read_aggregated("gewata/tree_cover_vcf.tif")[crop]
    sets = {
        "kootenay": (
            np.where(photo.all(axis=0), photo, np.nan),
            _read_aggregated("kootenay/chm.tif", 2),
        ),
        "gewata": (
            _read_aggregated("gewata/landsat.tif")[crop],
            np.where(cover <= 100, cover, np.nan),
        ),
        **{
            name: tuple(
                _read_aggregated(f"{name}/{file}.tif", factor) for file in ("predictors", "truth")
            )
            for name, factor in (("tahoe", 3), ("bonanza_creek", 1), ("neon_sjer_052", 1))
        },
    }
    for name, (image, (truth, *_)) in sets.items():
        is_nodata = np.isnan(image.sum(axis=0) + truth)
        yield name, np.where(is_nodata, np.nan, image), np.where(is_nodata, np.nan, truth)


def read_cover_fractions() -> tuple[np.ndarray, np.ndarray]:
    """Return the image of `berlin` and its six true covers in percent, with the same NaN cells."""
    image, truth = (_read_aggregated(f"berlin/{file}.tif") for file in ("predictors", "truth"))
    is_nodata = np.isnan(image.sum(axis=0) + truth.sum(axis=0))
    return np.where(is_nodata, np.nan, image), np.where(is_nodata, np.nan, truth)


def draw_plots(valid: np.ndarray, count: int, design: str, rng: np.random.Generator) -> np.ndarray:
    """Return `count` random (row, column) pairs where `valid` is True.

    The `design` "clustered" samples within five random discs; any other samples the whole raster.
    """
    cells = np.argwhere(valid)
    if design == "clustered":
        distances = KDTree(rng.choice(cells, 5, replace=False)).query(cells)[0]
        cells = cells[distances <= 0.07 * np.sqrt(len(cells))]
    return rng.choice(cells, count, replace=False)
