"""The time of `mapcommunities` for 300 species, beside that of `upscaleplots` for one field."""

import numpy as np
import pandas as pd

from tools.files import make_point_wkts, write_vector

from .measure import (
    ResultTable,
    get_scratch_directory,
    measure_end_to_end,
    read_sample_raster,
    save_scratch_raster,
)

PLOT_COUNT = 300
SPECIES_COUNT = 300
MAX_TIME_RATIO = 4


def simulate_cover(bands: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return cover as (plot, species), from Gaussian niches in the `bands` (band, plot)."""
    gradients = ((bands.T - bands.mean(axis=1)) / bands.std(axis=1))[:, None]
    optima = random.choice(gradients[:, 0], SPECIES_COUNT)
    suitability = np.exp(-((gradients - optima) ** 2).mean(axis=2))
    is_present = random.random(suitability.shape) < suitability * random.beta(1, 4, SPECIES_COUNT)
    return (is_present * random.lognormal(0.5, 1, suitability.shape)).clip(max=100).round(1)


def run_suite() -> None:
    """Print the end-to-end time and memory with the outputs that each dialog has by default."""
    image = read_sample_raster()
    random = np.random.default_rng(0)
    plots = random.choice(np.argwhere(np.isfinite(image).all(axis=0)), PLOT_COUNT, replace=False)
    cover = simulate_cover(image[:, plots[:, 0], plots[:, 1]].astype(float), random)
    directory = get_scratch_directory()
    table_path = directory / "species.csv"
    pd.DataFrame(cover).add_prefix("species_").rename_axis("plot").to_csv(table_path)
    layer = write_vector(
        directory / "releves.gpkg",
        make_point_wkts(*plots.T),
        plot=range(PLOT_COUNT),
        richness=np.count_nonzero(cover, axis=1),
    )
    parameters = {
        "INPUT": save_scratch_raster("communities", image),
        "PLOTS": layer,
        "APPLICABILITY": "{out}/applicability.tif",
        "REPORT": "{out}/report.html",
    }
    one_field = measure_end_to_end("upscaleplots", FIELDS="richness", **parameters)
    parameters |= {"SPECIES": table_path, "ID_FIELD": "plot"}
    parameters |= {"TYPES": "{out}/types.tif", "DIVERSITY": "{out}/diversity.tif"}
    communities = measure_end_to_end("mapcommunities", **parameters)
    table = ResultTable()
    job = f"{SPECIES_COUNT} species in {PLOT_COUNT} plots, 1.8 M cells"
    table.add_time_ratio(
        job, communities.seconds, "upscaleplots of one field", one_field.seconds, MAX_TIME_RATIO
    )
    table.add_resource_limit(
        "The same, with SPECIES_MAP and MODEL",
        measure_end_to_end(
            "mapcommunities",
            SPECIES_MAP="{out}/species.tif",
            MODEL="{out}/model.json",
            **parameters,
        ),
    )
