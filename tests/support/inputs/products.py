"""Reference reflectance and masks of real products, and synthetic reflectance and clouds."""

import zipfile

import numpy as np
from scipy import ndimage

from tools.downloads import generate_clouds, write_tar
from tools.files import read_raster

BANDS = ["blue", "green", "red", "nir", "swir1", "swir2"]
# Per satellite: the file suffixes of `BANDS` and the quality band, the scale, and the offset.
PRODUCTS = {
    "LC08": ("B2 B3 B4 B5 B6 B7 QA_PIXEL", 2.75e-5, -0.2),
    "LE07": ("B1 B2 B3 B4 B5 B7 QA_PIXEL", 2.75e-5, -0.2),
    "S2A": ("B02_60m B03_60m B04_60m B8A_60m B11_60m B12_60m SCL_60m", 1e-4, -0.1),
    "S2B": ("B02_10m B03_10m B04_10m B08_10m B11_20m B12_20m SCL_20m", 1e-4, 0),
}
REFLECTANCE = (
    0.2 + ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(6, 40, 50)), (0, 2, 2)) / 4
)
CLOUDS = generate_clouds((5, 40, 50), 0.3, 0, 3)


class Product:
    """A real product of the test data, decoded without Landgrain as the agency documents it."""

    def __init__(self, data, kind):
        (self.directory,) = (data / "products").glob(f"{kind}*")
        suffixes, scale, offset = PRODUCTS[kind]
        suffixes = [f"SR_{suffix}" if len(suffix) == 2 else suffix for suffix in suffixes.split()]
        self.files = [next(self.directory.rglob(f"*_{suffix}.[Tj]*[F2]")) for suffix in suffixes]
        *stored, quality = np.nan_to_num(np.vstack(list(map(read_raster, self.files)))).astype("i8")
        if kind.startswith("L"):
            self.imaged, self.clear = quality % 2 == 0, quality % 32 == 0
        else:
            self.imaged, self.clear = quality > 1, np.isin(quality, [2, 4, 5, 6, 7, 11])
        self.stored = np.where(self.clear & (np.array(stored) > 0), stored, np.nan)
        self.reflectance = self.stored * scale + offset

    def write_archive(self, directory):
        """Write the product to `directory` as a tar (Landsat) or zip file. Return its path."""
        if self.directory.name.startswith("L"):
            return write_tar(self.directory, directory / "download.tar")
        with zipfile.ZipFile(directory / "download.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for file in self.directory.rglob("*"):
                archive.write(file, file.relative_to(self.directory.parent))
        return directory / "download.zip"
