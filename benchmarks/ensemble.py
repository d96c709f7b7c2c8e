"""The default estimator: prediction, fitting, and a whole scene end to end."""

from functools import partial

import numpy as np
from sklearn.ensemble import RandomForestRegressor

from landgrain.core import apply_model, upscale_plots, woody_cover
from tools.files import make_point_wkts, read_raster, write_vector
from tools.harness import SHARED

from .measure import (
    SCENE,
    THREADS,
    ResultTable,
    get_scratch_directory,
    measure_end_to_end,
    measure_interleaved,
    measure_seconds,
    read_sample_raster,
    save_scratch_raster,
    tile_by_mirroring,
)
from .truth import draw_plots


class BerlinSurvey:
    """The nine bands of `berlin`, and plots with up to 40 fields from its cover fractions."""

    def __init__(self) -> None:
        self.image = read_raster(SHARED / "data/berlin/predictors.tif")
        fractions = np.roll(read_raster(SHARED / "data/berlin/truth.tif"), -3, axis=0)
        self.is_valid = np.isfinite(self.image).all(axis=0) & np.isfinite(fractions).all(axis=0)
        random = np.random.default_rng(0)
        mixtures = np.tensordot(random.dirichlet([0.3] * 6, 34), fractions, 1)
        self.truth = np.vstack([fractions, mixtures + random.normal(0, 3, mixtures.shape)])
        band_means = np.nanmean(self.image, axis=(1, 2), keepdims=True)
        self.scene = np.tile(np.where(self.is_valid, self.image, band_means), (1, 4, 3))

    def draw_sample(self, plot_count: int, field_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and columns of random plots, and their values as (field, plot)."""
        plots = draw_plots(self.is_valid, plot_count, "spread", np.random.default_rng(0))
        return plots, self.truth[:field_count, plots[:, 0], plots[:, 1]].astype(float)

    def fit_ensemble(self, plot_count: int, field_count: int) -> object:
        """Fit, validate and map the default ensemble, and return its model."""
        plots, values = self.draw_sample(plot_count, field_count)
        fields = {f"field_{index}": row for index, row in enumerate(values)}
        return upscale_plots(self.image, plots, fields, keep_outliers=True).details.model

    def map_scene(self, model: object) -> None:
        apply_model(self.scene, model, check_bands=False)


def time_maps(table: ResultTable, survey: BerlinSurvey) -> None:
    """Compare the map of a million cells with a multi-output forest, and 40 fields with one."""
    cells = survey.scene.reshape(len(survey.scene), -1).T
    for plot_count in (200, 3000):
        for field_count, min_speedup in ((1, 3), (6, 4)):
            plots, values = survey.draw_sample(plot_count, field_count)
            forest = RandomForestRegressor(
                100, min_samples_split=6, max_features=1 / 3, random_state=0, n_jobs=THREADS
            ).fit(survey.image[:, plots[:, 0], plots[:, 1]].T, values.T.squeeze())
            seconds, peer_seconds = measure_interleaved(
                partial(survey.map_scene, survey.fit_ensemble(plot_count, field_count)),
                partial(forest.predict, cells),
                rounds=3,
            )
            job = f"Map of 1.1 M cells, {plot_count:,} plots, {field_count} of 6 fields"
            table.add_speedup(job, seconds, "scikit-learn's 100 trees", peer_seconds, min_speedup)
    jobs = [partial(survey.map_scene, survey.fit_ensemble(200, count)) for count in (40, 1)]
    many_seconds, one_seconds = measure_interleaved(*jobs, rounds=3)
    table.add_time_ratio("Map of 40 fields", many_seconds, "one field", one_seconds, 4)


def time_fits(table: ResultTable, survey: BerlinSurvey) -> None:
    """Compare the time to fit and validate several fields with that of one."""
    for plot_count, field_count, max_ratio in ((3000, 6, 2), (200, 40, 4)):
        jobs = [partial(survey.fit_ensemble, plot_count, count) for count in (field_count, 1)]
        many_seconds, one_seconds = measure_interleaved(*jobs, rounds=2)
        job = f"Fit and validation, {field_count} fields of {plot_count:,} plots"
        table.add_time_ratio(job, many_seconds, "one field", one_seconds, max_ratio)


def run_suite() -> None:
    """Print the default estimator's prediction speedup, fit times, and end-to-end resource use."""
    table, survey = ResultTable(), BerlinSurvey()
    time_maps(table, survey)
    time_fits(table, survey)
    image, cover = read_sample_raster(), read_sample_raster("gewata/tree_cover_vcf.tif")
    seconds = measure_seconds(lambda: woody_cover(image[:, :200, :200], cover[:200, :200]), 2)
    table.add_upper_limit("Fit and validation, 20,000 samples", seconds, 15, "s")

    plots = np.random.default_rng(0).choice(np.argwhere(cover <= 100), 200, replace=False)
    values = cover[tuple(plots.T)].astype(float)
    layer = write_vector(
        get_scratch_directory() / "cover.gpkg", make_point_wkts(*plots.T), cover=values
    )
    parameters = {
        "INPUT": save_scratch_raster("scene6", tile_by_mirroring(image, SCENE)),
        "PLOTS": layer,
        "FIELDS": "cover",
    }
    usage = measure_end_to_end("upscaleplots", **parameters, INTERVAL="{out}/interval.tif")
    table.add_resource_limit("End to end, 50 M cells, with the interval", usage, 60)
