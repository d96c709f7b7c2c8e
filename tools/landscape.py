"""A synthetic savanna with known true cover: imagery, aerial photos, plots and farms."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from .downloads import save_downloads
from .files import TRANSFORM, make_box_wkt, make_point_wkts, write_raster, write_vector

CELL = 30  # the satellite cell size in metres; a photo has cells of 1 m
PHOTO_CELLS = 24  # the width and height of a photo, in satellite cells
BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")
COVERS = ("woody", "early_grass", "late_grass", "bare")
DATES = ("november", "january", "march", "may")
# The reflectance of each surface in BANDS.
YEARS = range(2017, 2025)
SPECTRA = {
    "woody": (0.025, 0.050, 0.030, 0.300, 0.130, 0.055),
    "early_grass": (0.060, 0.095, 0.110, 0.260, 0.280, 0.170),
    "late_grass": (0.060, 0.095, 0.110, 0.260, 0.280, 0.170),
    "bare": (0.120, 0.170, 0.230, 0.290, 0.400, 0.350),
    "yard": (0.260, 0.270, 0.280, 0.300, 0.330, 0.310),
    "field": (0.035, 0.110, 0.045, 0.520, 0.220, 0.090),
    "paddock": (0.090, 0.130, 0.200, 0.200, 0.200, 0.260),
}
# The NDVI of each cover on DATES. The two grasses are equal in March, the date of the image.
GREENNESS = {
    "woody": (0.65, 0.8, 0.8, 0.7),
    "early_grass": (0.6, 0.75, 0.4, 0.15),
    "late_grass": (0.15, 0.25, 0.4, 0.7),
    "bare": (0.1, 0.1, 0.1, 0.1),
}
# Maps each species to the cover type that it grows in, and its mean fraction of that cover.
SPECIES = {
    "Acacia nilotica": ("woody", 0.7),
    "Grewia flava": ("woody", 0.3),
    "Urochloa trichopus": ("early_grass", 0.8),
    "Aristida congesta": ("early_grass", 0.2),
    "Themeda triandra": ("late_grass", 1.0),
}


@dataclass
class Photo:
    """An aerial photo whose top left corner is at satellite cell (`row`, `col`)."""

    row: int
    col: int
    crowns: np.ndarray  # True under a crown, at 1 m
    image: np.ndarray  # blue, green, red and near infrared, as reflectance

    @property
    def transform(self) -> tuple[float, ...]:
        """The photo's GDAL geotransform, with cells of 1 m."""
        return TRANSFORM[0] + self.col * CELL, 1, 0, TRANSFORM[3] - self.row * CELL, 0, -1


class Savanna:
    """A landscape of `side` x `side` cells.

    `cover` holds the true fractions of COVERS, `image` the reflectance in BANDS, and `ndvi` the
    NDVI on DATES, each with shape (layer, row, column).
    """

    def __init__(self, side: int = 240, seed: int = 0, farms: int = 6) -> None:
        self.side = side
        self.random = np.random.default_rng(seed)
        self.elevation = 400 + 40 * self._generate_random_field(side / 10)
        wetness = (
            0.8 * self._generate_random_field(side / 30)
            - (self.elevation - 400) / 50
            + 0.35 * self._generate_random_field(1)
        )
        woody = 0.85 / (1 + np.exp(0.6 - 1.3 * wetness))
        photo_offsets = np.linspace(4, side - PHOTO_CELLS - 4, 3).astype(int)
        corners = [(0, 0), (0, 2), (1, 1), (2, 0), (2, 2)]
        self.photos = [
            self._generate_photo(woody, photo_offsets[row], photo_offsets[col])
            for row, col in corners
        ]
        ground_weights = np.exp(
            [1.5 * self._generate_random_field(side / 25) + bias for bias in (0, 0, -1)]
        )
        self.cover = np.concatenate(
            [woody[None], (1 - woody) * ground_weights / ground_weights.sum(axis=0)]
        )
        self.image = self._mix_signatures(SPECTRA, 0.004) * (
            1 + 0.03 * self._generate_random_field(side / 20)
        )
        self.ndvi = self._mix_signatures(GREENNESS, 0.02)
        self.farms = self._build_farms(farms)

    def _generate_random_field(self, scale: float) -> np.ndarray:
        """Generate standardized Gaussian noise, smoothed over `scale` cells."""
        smooth = ndimage.gaussian_filter(self.random.normal(size=(self.side,) * 2), scale)
        return (smooth - smooth.mean()) / smooth.std()

    def _mix_signatures(self, signatures: dict, noise_std: float) -> np.ndarray:
        """Mix `signatures` linearly by cover fraction, and add Gaussian noise."""
        mixed = np.einsum("cb,cyx->byx", [signatures[name] for name in COVERS], self.cover)
        return mixed + self.random.normal(0, noise_std, mixed.shape)

    def _generate_photo(self, woody: np.ndarray, row: int, col: int) -> Photo:
        """Place random crowns at the cover in `woody`, and update `woody` to the realized cover."""
        window = np.s_[row : row + PHOTO_CELLS, col : col + PHOTO_CELLS]
        density = -np.log1p(-np.kron(woody[window], np.ones((CELL, CELL))))
        crowns = np.zeros(density.shape, bool)
        for radius in (2, 3, 5):
            stems = self.random.random(density.shape) < density / (3 * np.pi * radius**2)
            crowns |= ndimage.distance_transform_edt(~stems) <= radius
        woody[window] = crowns.reshape(PHOTO_CELLS, CELL, PHOTO_CELLS, CELL).mean(axis=(1, 3))
        tree, grass, soil = (
            np.array(SPECTRA[name][:4])[:, None, None] for name in ("woody", "early_grass", "bare")
        )
        bare = np.clip(
            0.3 + 3 * ndimage.gaussian_filter(self.random.normal(size=crowns.shape), 4), 0, 1
        )
        image = np.where(crowns, tree, grass + bare * (soil - grass))
        return Photo(row, col, crowns, image * self.random.normal(1, 0.06, image.shape))

    def _build_farms(self, count: int) -> list[tuple[int, int]]:
        """Add `count` farms outside the photos, and return their centres as (row, column).

        A farm is a yard, surrounded by a ring of fields and then a ring of paddocks.
        """
        grid_spacing = self.side // 6
        grid_positions = [(1, 3), (3, 1), (3, 5), (5, 3), (2, 2), (4, 4)][:count]
        farms = [
            tuple(grid_spacing * np.array(position) + self.random.integers(-6, 7, 2))
            for position in grid_positions
        ]
        rows, cols = np.mgrid[: self.side, : self.side]
        for row, col in farms:
            distance = np.hypot(rows - row, cols - col) + 0.3 * self._generate_random_field(1.5)
            for name, radius in (("paddock", 6.5), ("field", 4), ("yard", 1.7)):
                inside = distance < radius
                noise = self.random.normal(0, 0.004, (len(BANDS), inside.sum()))
                self.image[:, inside] = np.array(SPECTRA[name])[:, None] + noise
                self.cover[:, inside] = np.array([0, 0, 0, 1])[:, None]
                self.ndvi[:, inside] = self.random.normal(0.1, 0.02, (len(DATES), inside.sum()))
        return farms

    def simulate_later_image(self) -> np.ndarray:
        """Simulate a later image: a clearing in the north, woody thickening in the south, and a
        radiometric shift.
        """
        woody = self.cover[0]
        (rows, cols) = np.indices(self.cover[0].shape) / self.side
        cleared = (abs(rows - 0.3) < 0.06) & (abs(cols - 0.7) < 0.1)
        thickened = np.hypot(rows - 0.75, cols - 0.3) < 0.07
        gain = 0.5 * (0.85 - woody).clip(0) * thickened - 0.9 * woody * cleared
        spectral_difference = np.subtract(SPECTRA["woody"], SPECTRA["early_grass"])[:, None, None]
        noise = np.random.default_rng(1).normal(0, 0.002, self.image.shape)
        return 1.12 * (self.image + gain * spectral_difference) + 0.01 + noise

    def simulate_years(self) -> np.ndarray:
        """Simulate an image for each of YEARS, as (year, band, row, column).

        Woody cover rises by 1.5 points a year in the southern third, and a patch in the north is
        cleared in the sixth year.
        """
        rows, cols = np.indices(self.cover[0].shape) / self.side
        cleared = (abs(rows - 0.3) < 0.06) & (abs(cols - 0.7) < 0.1)
        ages = np.arange(len(YEARS))[:, None, None, None]
        gain = 0.015 * ages * (rows > 2 / 3) - 0.9 * self.cover[0] * cleared * (ages >= 5)
        spectral_difference = np.subtract(SPECTRA["woody"], SPECTRA["early_grass"])[:, None, None]
        images = self.image + gain * spectral_difference
        return images + np.random.default_rng(1).normal(0, 0.002, images.shape)

    def _save_vegetation_survey(self, directory: Path) -> list[Path]:
        """Write 80 plots with the field `plot`, and the percent cover of SPECIES in each."""
        random = np.random.default_rng(2)
        rows, cols = random.integers(0, self.side, (2, 80))
        plot_ids = np.arange(1, len(rows) + 1)
        columns = [plot_ids] + [
            random.poisson(100 * fraction * self.cover[COVERS.index(cover), rows, cols]).clip(
                0, 100
            )
            for cover, fraction in SPECIES.values()
        ]
        table_path = directory / "species.csv"
        header = ",".join(["plot", *SPECIES])
        np.savetxt(table_path, np.transpose(columns), "%d", ",", header=header, comments="")
        shapes = make_point_wkts(rows, cols)
        return [write_vector(directory / "releves.gpkg", shapes, plot=plot_ids), table_path]

    def save(self, directory: Path) -> dict[str, Path]:
        """Write the rasters, the vector layers and the true cover; return their paths by name."""
        directory.mkdir(parents=True, exist_ok=True)
        dem_transform = (TRANSFORM[0], 90, 0, TRANSFORM[3], 0, -90)
        paths = [
            write_raster(directory / "satellite.tif", _scale_to_uint16(self.image), names=BANDS),
            write_raster(directory / "ndvi.tif", self.ndvi.astype("f4"), names=DATES),
            write_raster(
                directory / "dem.tif",
                self.elevation[1::3, 1::3].astype("f4"),
                dem_transform,
                names=["elevation"],
            ),
            write_raster(directory / "true_cover.tif", 100 * self.cover.astype("f4"), names=COVERS),
        ]
        for number, photo in enumerate(self.photos, 1):
            path = directory / f"photo_{number}.tif"
            paths.append(
                write_raster(path, _scale_to_uint16(photo.image), photo.transform, names=BANDS[:4])
            )

        paths.append(
            write_raster(
                directory / "satellite_later.tif",
                _scale_to_uint16(self.simulate_later_image()),
                names=BANDS,
            )
        )
        paths.append(
            write_raster(
                directory / "satellite_years.tif",
                _scale_to_uint16(np.vstack(self.simulate_years())),
                names=[f"{band}_{year}" for year in YEARS for band in BANDS],
            )
        )
        unit_size = self.side // 3
        corners = [
            (row, col)
            for row in (0, unit_size, 2 * unit_size)
            for col in (0, unit_size, 2 * unit_size)
        ]
        units = [make_box_wkt(row, col, row + unit_size, col + unit_size) for row, col in corners]
        paths.append(write_vector(directory / "units.gpkg", units, name=list("ABCDEFGHI")))

        rows, cols = self.random.integers(0, self.side, (2, 60))
        surveyed = np.clip(
            100 * self.cover[:, rows, cols] + self.random.normal(0, 3, (4, 60)), 0, 100
        )
        covers = dict(zip(COVERS, surveyed.round(), strict=True))
        paths.append(write_vector(directory / "plots.gpkg", make_point_wkts(rows, cols), **covers))

        sample_points = []
        labels = []
        for photo in self.photos:
            rows, cols = self.random.integers(0, len(photo.crowns), (2, 40))
            sample_points += make_point_wkts(rows, cols, photo.transform)
            labels += photo.crowns[rows, cols].tolist()
        paths.append(write_vector(directory / "examples.gpkg", sample_points, woody=labels))

        photo = self.photos[2]
        rows, cols = self.random.integers(20, len(photo.crowns) - 20, (2, 40))
        canopy = 100 * ndimage.uniform_filter(photo.crowns * 1.0, 15)[rows, cols]
        stands = make_point_wkts(rows, cols, photo.transform)
        paths.append(
            write_vector(directory / "stands.gpkg", stands, canopy=canopy.clip(0).round(1))
        )

        rows, cols = np.random.default_rng(1).integers(0, self.side, (2, 150))
        class_names = np.array(["woodland", "grassland", "grassland", "bare"])
        labels = {"class": class_names[self.cover[:, rows, cols].argmax(axis=0)].tolist()}
        paths.append(
            write_vector(directory / "land_cover.gpkg", make_point_wkts(rows, cols), **labels)
        )

        rows, cols = np.random.default_rng(2).integers(0, self.side, (2, 300))
        labels = {"class": class_names[self.cover[:, rows, cols].argmax(axis=0)].tolist()}
        paths.append(
            write_vector(directory / "reference.gpkg", make_point_wkts(rows, cols), **labels)
        )

        paths += self._save_vegetation_survey(directory)
        if self.farms:
            (row, col), *other_farms = self.farms
            known_farm = make_box_wkt(row - 3, col - 3, row + 4, col + 4)
            paths.append(
                write_vector(directory / "known_farm.gpkg", [known_farm], name=["known farm"])
            )
            sites = make_point_wkts(*zip(*other_farms, strict=True))
            paths.append(
                write_vector(directory / "other_farms.gpkg", sites, type=["farm"] * len(sites))
            )
        return {path.stem: path for path in paths} | save_downloads(self, directory)


def _scale_to_uint16(reflectance: np.ndarray) -> np.ndarray:
    """Return `reflectance` times 10,000 as uint16, with a minimum of 1."""
    return np.clip(reflectance * 10_000, 1, None).round().astype(np.uint16)
