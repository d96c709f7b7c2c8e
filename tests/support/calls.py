"""A call of every public function. As a script, it saves the results to the .npz in argv[1]."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from landgrain import core
from landgrain.core.texture.settings import ENVI_MEASURES, MEASURES, METRICS, NESTINGS

random = np.random.default_rng(0)
heights = random.gamma(1, np.linspace(0.5, 4, 500), (400, 500))
cover = (heights >= 2).reshape(80, 5, 100, 5).mean(axis=(1, 3)) * 100
image = cover + random.normal(0, np.linspace(2, 9, 100), (3, 80, 100))
plots = random.integers(8, (72, 92), (40, 2), np.int64)
fields = {"cover": cover[tuple(plots.T)]}
band_with_nodata = np.where(random.random(cover.shape) < 0.01, np.nan, image[0])
# Constant regions maximize the co-occurrence counts, and stripes of 0 and 255 the moments.
extreme_image = np.hstack(
    [np.zeros((260, 130)), np.tile([0, 255], (260, 45)), np.full((260, 130), 255)]
)
# The sum of these values overflows a 32-bit integer.
uint16_image = random.integers(0, 65535, (2, 400, 400), np.uint16)
classes = random.integers(1, 9, cover.shape, np.uint8)
training = np.pad(np.ones((4, 4), bool), ((10, 66), (10, 86)))
dates = np.arange("2023-01", "2024-07", dtype="datetime64[M]")
series = band_with_nodata * np.sin(np.arange(18) / 2)[:, None, None]
largest_window_settings = {"levels": 256, "window": 201, "quantize": "none"}


def apply_saved_model(result):
    """Save and reload the model of `result`, and apply it to the vertically flipped `image`."""
    with TemporaryDirectory() as directory:
        core.save_model(result.details.model, Path(directory, "model.json"))
        return core.apply_model(image[:, ::-1], core.load_model(Path(directory, "model.json")))


def fit_upscaling_model():
    """Return the model that `upscale_plots` fits to this module's image and plots."""
    return core.upscale_plots(image, plots, fields).details.model


def get_numeric_columns(table):
    return [
        column for column in map(np.asarray, table.columns.values()) if column.dtype.kind in "if"
    ]


CALLS = {
    "textures": lambda: core.glcm_textures(band_with_nodata, measures=MEASURES),
    "textures, 256 levels": lambda: core.glcm_textures(
        band_with_nodata, measures=MEASURES, levels=256
    ),
    "textures, widest": lambda: core.glcm_textures(
        extreme_image, measures=MEASURES, **largest_window_settings
    ),
    "textures, pooled": lambda: core.glcm_textures(
        extreme_image, measures=MEASURES, combine="pooled", **largest_window_settings
    ),
    "textures, ENVI": lambda: core.glcm_textures(
        extreme_image, measures=ENVI_MEASURES, convention="envi", **largest_window_settings
    ),
    "textures, disc": lambda: core.glcm_textures(uint16_image, shape="disc", quantize="quantile"),
    "textures, windows": lambda: core.glcm_textures(
        band_with_nodata, measures=MEASURES, windows=[3, 9]
    ),
    "polygon textures": lambda: get_numeric_columns(
        core.polygon_textures(band_with_nodata, [training, ~training], measures=MEASURES)
    ),
    "polygon textures, in pieces": lambda: get_numeric_columns(
        core.polygon_textures(
            np.tile(extreme_image, 2), np.ones((260, 700)), measures=MEASURES, levels=256
        )
    ),
    "diversity, discs": lambda: core.structural_diversity(
        band_with_nodata, recipe="patches", shape="disc", nesting="window", windows=[5, 9]
    ),
    **{
        f"diversity, {metric}": lambda metric=metric: core.structural_diversity(
            band_with_nodata, metric=metric
        )
        for metric in METRICS
    },
    **{
        f"diversity, {nesting}": lambda nesting=nesting: core.structural_diversity(
            band_with_nodata, nesting=nesting
        )
        for nesting in NESTINGS
    },
    "diversity, widest": lambda: core.structural_diversity(
        extreme_image, delta=2, **largest_window_settings
    ),
    "diversity, aggregated": lambda: core.structural_diversity(uint16_image, aggregate=4),
    "k-means": lambda: core.kmeans(image),
    "k-means, centres": lambda: get_numeric_columns(
        core.kmeans(uint16_image, clusters=4).details.centres
    ),
    "k-means, saved": lambda: apply_saved_model(core.kmeans(image)),
    "upscaling": lambda: core.upscale_plots(image, plots, fields),
    "upscaling, saved": lambda: apply_saved_model(core.upscale_plots(image, plots, fields)),
    **{
        f"upscaling, {method}": lambda method=method: core.upscale_plots(
            image, plots, fields, method=method
        )
        for method in ("idw", "forest", "kriging")
    },
    "classes": lambda: core.classify(image, plots, fields["cover"] // 30),
    "communities": lambda: core.map_communities(
        image, plots, {"tree": fields["cover"], "grass": 100 - fields["cover"]}
    ),
    "folds": lambda: core.spatial_folds(image, plots).folds,
    "photo": lambda: core.cover_fraction(
        image, (8, 10), examples=(plots, 1 * (fields["cover"] > 40))
    ),
    "upscaling, classes in an area": lambda: core.upscale_plots(
        image, plots, fields, class_input=classes, area=cover > 5, mask=~np.isnan(band_with_nodata)
    ),
    "k-means, resized": lambda: core.kmeans(image, cell_size=2.5),
    "series": lambda: core.time_series(series, dates=dates),
    "seasons": lambda: core.time_series(series, dates=dates).details.season(),
    "representativeness": lambda: core.representativeness(image, plots),
    "cover fraction": lambda: core.cover_fraction(heights, cover.shape, threshold=2),
    "woody cover": lambda: core.woody_cover(image, heights, threshold=2, samples=500),
    "woody cover, saved": lambda: apply_saved_model(
        core.woody_cover(image, plots=plots, fields=fields)
    ),
    "texture models": lambda: core.texture_models(image, plots, fields, permutations=50),
    "texture models, linear": lambda: core.texture_models(image, plots, fields, method="linear"),
    "land use": lambda: core.land_use_proxy(classes, training, classes=0),
    "land use, clustered": lambda: core.land_use_proxy(image, training, classes=8),
    "totals": lambda: get_numeric_columns(
        core.estimate_totals(image, fit_upscaling_model(), zones=[cover > 40, training])
    ),
    "assessment, classes": lambda: get_numeric_columns(
        core.assess_accuracy(cover // 60, plots, fields["cover"] // 55, zones=[cover > 20])
    ),
    "assessment, quantity": lambda: get_numeric_columns(
        core.assess_accuracy(image[0], plots, fields["cover"], strata=classes % 2)
    ),
    "change": lambda: core.map_change(
        image, np.where(training, 0, 1.1 * image), fit_upscaling_model()
    ),
    "trend": lambda: core.map_trend(
        image[0] + np.arange(8)[:, None, None] * image[1],
        dates=range(2015, 2023),
        zones=[cover > 20],
    ),
    "plan": lambda: core.plan_plots(image, 30, min_spacing=3).cells,
    "stratified plan": lambda: (
        core.plan_plots(image, strata=classes, users_accuracy=80, target_error=15).cells
    ),
    "patches": lambda: get_numeric_columns(core.find_patches(heights, gap=2.5)),
    "proxy evaluation": lambda: get_numeric_columns(
        core.evaluate_proxy(classes == 1, plots, buffer=2).table
    ),
}

if __name__ == "__main__":
    np.savez(sys.argv[1], **{name: np.asarray(call(), float) for name, call in CALLS.items()})
