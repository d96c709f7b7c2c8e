"""The public function `texture_models`: regression of plot attributes on image texture."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...api.decorators import expose_function
from ...arrays import Map
from ...errors import require
from ...feedback import Feedback
from ...modeling.dataset.samples import Samples
from ...modeling.estimators.linear import choose_transform
from ...modeling.estimators.subset_search import count_models
from ...modeling.preprocessing.one_hot_encoding import select_continuous_bands
from ...modeling.preprocessing.textures import MAX_CHANNELS, Channel, TextureFeatures
from ...modeling.training.fit_result import FitResult
from ...modeling.training.training import ReferenceMethod, fit_model
from ...modeling.training.training_set import TrainingSet, build_training_set
from ...raster.engine import Engine
from ...raster.source import Source
from ...statistics.band_statistics import sample_pixels
from ...texture.settings import ENVI_MEASURES
from ...vector.table import Table, make_unique_names
from .large_plots import apply_polygon_textures, select_distinct_windows
from .model_table import build_model_table
from .settings import TextureModelSettings
from .window_selection import WindowComparison, WindowSelector

MAX_CANDIDATES = 50_000_000
MAX_REFLECTANCE = 2
# A SCALE below this is meant for digital numbers, and not for values that are reflectance.
MIN_REFLECTANCE_SCALE = 0.1


@expose_function(TextureModelSettings, "image", "plots", "fields")
def texture_models(settings: TextureModelSettings, engine: Engine) -> Map:
    """Predict each field of the plots from image texture, as (field, row, column).

    The result's `details` is a `FitResult` that also has the tables `features` and `models`. With
    several `windows`, `scales.table` has the cross-validation score of each.

    >>> image = np.random.default_rng(0).normal(0, np.linspace(1, 5, 100), (60, 100))
    >>> plots = np.random.default_rng(1).integers(8, (52, 92), (20, 2))
    >>> texture_models(image, plots, {"age": 10 + plots[:, 1]}).names
    ('age',)
    """
    return fit_texture_models(settings, engine).to_map(engine)


@dataclass(frozen=True)
class TextureFitResult(FitResult):
    """A fit, with the textures at the plots (`features`) and the best linear `models`."""

    features: Table
    models: Table
    candidates: list[int]  # the number of linear models searched, for each model size
    scales: WindowComparison | None  # None with a single window size


def fit_texture_models(
    settings: TextureModelSettings,
    engine: Engine,
    check_columns: Callable[[list[str]], None] | None = None,
) -> TextureFitResult:
    """Fit the model, and tabulate the textures at the plots and the best linear models.

    `check_columns` receives the column names of `features` before the fit, and may raise an
    error.
    """
    source = select_continuous_bands(settings.image)
    channels, plots = _select_channels(source, settings, engine), settings.plots
    values = {field: plots.read_numbers(field) for field in settings.fields}
    counts = count_models(
        len(channels) * len(settings.window_sizes) * len(ENVI_MEASURES), settings.max_terms
    )
    candidates = [len(values) * count for count in counts]
    require(
        sum(candidates) <= MAX_CANDIDATES,
        f"The search has {sum(candidates):,} candidate models, and the limit is "
        f"{MAX_CANDIDATES:,}. "
        "Lower MAX_TERMS, or choose fewer bands, windows or fields.",
    )
    for field, numbers in values.items():
        _check_transform(field, numbers, settings.transform, engine.feedback)
    textures = TextureFeatures.fit(source, channels, settings.build_glcm_settings(), engine)
    if check_columns:
        check_columns([*plots.columns, *textures.get_origins(())])

    centre_samples: list[Samples] = []

    def sample_plots(features: Source) -> TrainingSet:
        """Return the training set, and append the measured plot textures to `centre_samples`."""
        build_set = partial(
            build_training_set, features, settings, engine, nodata_reason="window below MIN_VALID"
        )
        training_set = build_set(max_cells_per_plot=1)
        samples, measured_textures = apply_polygon_textures(
            training_set.samples, plots, source, textures, engine
        )
        centre_samples.append(replace(samples, cells=measured_textures))
        if samples is not training_set.samples and settings.method != "linear":
            # The map is predicted from windows, so train and score on windows across each plot.
            return build_set()
        if samples is not training_set.samples:
            engine.feedback.warn(
                "The scores are of whole polygons' textures, and hold for the map only where its "
                "window is nearly as large as the plots."
            )
        if training_set.test_samples and settings.test_plots:
            training_set = training_set._replace(
                test_samples=apply_polygon_textures(
                    training_set.test_samples, settings.test_plots, source, textures, engine
                )[0]
            )
        return training_set._replace(samples=samples)

    reference_method, scales = ReferenceMethod("linear", "linear"), None
    if len(settings.window_sizes) > 1:
        selector = WindowSelector(textures, sample_plots, settings, engine)
        result, scales = selector.fit(
            select_distinct_windows(centre_samples[0].cells, textures, engine), reference_method
        )
        for sentence in scales.format_summaries():
            engine.feedback.info(sentence)
    else:
        result = fit_model(
            settings, engine, settings.method, sample_plots, [textures], reference_method
        )
    names, samples = textures.get_origins(()), centre_samples[0]
    engine.feedback.info(
        f"Searching {', '.join(f'{count:,}' for count in candidates)} linear models of 1 to "
        f"{settings.max_terms} variables."
    )
    feature_columns = dict(zip(names, samples.cells, strict=True))
    features = plots.with_columns(values).to_table(samples.ids, feature_columns, samples.centres)
    return TextureFitResult(
        **vars(result),
        features=replace(features, grid=source.grid),
        models=build_model_table(samples, names, settings, engine, 0.15),
        candidates=candidates,
        scales=scales,
    )


def _select_channels(
    source: Source, settings: TextureModelSettings, engine: Engine
) -> list[Channel]:
    """Return the bands and vegetation indices whose textures are computed.

    They are red, NIR, NDVI and (with BLUE) EVI if RED and NIR are set, or else those of BANDS.
    """
    if not (settings.red and settings.nir):
        numbers = dict.fromkeys(settings.bands or source.band_numbers)
        band_indices = [source.get_band_index("BANDS", number) for number in numbers]
        require(
            len(band_indices) <= MAX_CHANNELS,
            f"{source.label} has {len(band_indices)} bands. Choose at most "
            f"{MAX_CHANNELS} as BANDS.",
        )
        names = make_unique_names(source.names[index] for index in band_indices)
        return [Channel(name, (index,)) for name, index in zip(names, band_indices, strict=True)]
    red = source.get_band_index("RED", settings.red)
    nir = source.get_band_index("NIR", settings.nir)
    bands: tuple[int, ...] = (red, nir)
    if settings.blue:
        bands = (source.get_band_index("BLUE", settings.blue), red, nir)
    scale, offset = _resolve_reflectance_scaling(source, bands, settings, engine)
    indices = [Channel("ndvi", (red, nir), shift=offset / scale)]
    if settings.blue:
        indices.append(Channel("evi", bands, scale, offset / scale))
    return [Channel("red", (red,)), Channel("nir", (nir,)), *indices]


def _resolve_reflectance_scaling(
    source: Source, bands: Sequence[int], settings: TextureModelSettings, engine: Engine
) -> tuple[float, float]:
    """Return the scale and offset that must still be applied to obtain reflectance.

    The last of `bands` is near infrared.
    """
    if all(source.band_info[band].reflectance for band in bands):  # already scaled to reflectance
        return 1.0, 0.0
    scale, offset = settings.scale or 1.0, settings.offset or 0.0
    if not (settings.blue or offset):
        return scale, offset
    nir_quantile = np.quantile(
        sample_pixels(source.select_bands(bands[-1:]), engine, 5000, 0).cells, 0.9
    )
    applied_scale, applied_offset = source.band_info[bands[-1]].scaling
    is_reflectance = nir_quantile <= MAX_REFLECTANCE and scale < MIN_REFLECTANCE_SCALE
    if offset and (applied_offset or (is_reflectance and applied_scale == 1)):
        engine.feedback.info(f"{source.label} has its offset already, so OFFSET is not applied.")
        offset = 0.0
    if is_reflectance:
        engine.feedback.info(f"{source.label} is reflectance already, so SCALE is not applied.")
        scale = 1.0
    require(
        nir_quantile * scale + offset <= MAX_REFLECTANCE,
        f"EVI and OFFSET need reflectance from 0 to 1, but the near infrared of {source.label} "
        f"reaches {nir_quantile * scale + offset:.4g}. Set SCALE, such as 0.0001, or "
        f"leave BLUE and "
        "OFFSET empty.",
    )
    return scale, offset


def _check_transform(field: str, values: np.ndarray, transform: str, feedback: Feedback) -> None:
    """Check that TRANSFORM can be applied to `values`, and log any fallback transform."""
    if transform == "none" or np.isnan(values).all():
        return
    scale = choose_transform(values, transform)
    require(
        scale != "none" or transform == "auto",
        f"{field} has negative values, which have no logarithm. Set TRANSFORM to auto or none.",
    )
    if scale == "log1p":
        feedback.info(f"{field} has zeros, so it is fitted as log(1 + y).")
    elif scale == "none":
        feedback.info(f"{field} has negative values, so it is fitted without a logarithm.")
