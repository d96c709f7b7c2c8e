"""Default styles of the raster and vector outputs."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from qgis.core import (
    Qgis,
    QgsCategorizedSymbolRenderer,
    QgsColorRampShader,
    QgsContrastEnhancement,
    QgsFillSymbol,
    QgsGradientColorRamp,
    QgsGradientStop,
    QgsMarkerSymbol,
    QgsMultiBandColorRenderer,
    QgsPalettedRasterRenderer,
    QgsPalLayerSettings,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterRenderer,
    QgsRasterShader,
    QgsRendererCategory,
    QgsSingleBandPseudoColorRenderer,
    QgsSingleSymbolRenderer,
    QgsTextFormat,
    QgsVectorLayerSimpleLabeling,
)
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtXml import QDomDocument

from ...core.palettes import (
    ACCENT_COLOUR,
    GREENS,
    GREY,
    MAGMA,
    VIRIDIS,
    choose_class_colours,
    choose_land_cover_colours,
)
from .text import tr

if TYPE_CHECKING:
    import numpy as np

    from ...core.modeling.clustering.clusters import Clusters
    from ...core.raster.predicted import Predictor

MAX_DISPLAY_REFLECTANCE = 0.2  # the visible reflectance that is drawn at full brightness
MAX_LABELLED_RANK = 20

# A style is a function that creates a QGIS renderer from a subsample of the raster's first band.
Style = Callable[["np.ndarray"], QgsRasterRenderer]


class RasterOutput(NamedTuple):
    """The bands, storage type and style of a raster output."""

    style: Style
    # Computes this output's bands, when one pass over the source writes several outputs.
    predictor: Predictor | None = None
    nodata: int | None = None  # if set, the raster has an integer type instead of float32
    categories: Mapping[int, str] | None = None  # class names by value
    band_count: int = 0  # without a predictor: the number of source bands to write, or 0 for all


def create_ramp_style(
    colours: tuple[str, ...] = VIRIDIS,
    percentiles: tuple[float, float] = (2, 98),
    low: float | None = None,
    high: float | None = None,
) -> Style:
    """Return a function that creates a colour ramp renderer from a raster preview.

    The ramp spans two `percentiles` of the preview. `low` and `high` override either end.
    """

    def create_renderer(preview: np.ndarray) -> QgsRasterRenderer:
        """Return a pseudocolour renderer whose range comes from the subsampled raster `preview`."""
        from ...core.raster.preview import compute_display_range

        minimum, maximum = compute_display_range(preview, percentiles, low, high)
        last_index = len(colours) - 1
        stops = [
            QgsGradientStop(index / last_index, QColor(colours[index]))
            for index in range(1, last_index)
        ]
        gradient = QgsGradientColorRamp(QColor(colours[0]), QColor(colours[-1]), False, stops)
        shader_function = QgsColorRampShader(minimum, maximum, gradient)
        shader_function.classifyColorRamp(len(colours), -1)
        shader = QgsRasterShader(minimum, maximum)
        shader.setRasterShaderFunction(shader_function)
        renderer = QgsSingleBandPseudoColorRenderer(None, 1, shader)
        renderer.setClassificationMin(minimum)
        renderer.setClassificationMax(maximum)
        return renderer

    return create_renderer


WOODY_COVER_STYLE = create_ramp_style(GREENS, low=0, high=100)


def create_true_colour_renderer(preview: np.ndarray) -> QgsRasterRenderer:
    """Create an RGB renderer for reflectance whose first bands are blue, green and red.

    The contrast stretch is fixed, so that scenes can be compared visually.
    """
    return _create_rgb_renderer((3, 2, 1), [(0, MAX_DISPLAY_REFLECTANCE)] * 3)


def _create_rgb_renderer(
    bands: tuple[int, int, int], limits: Sequence[tuple[float, float]]
) -> QgsRasterRenderer:
    """Create a renderer of `bands` as red, green and blue, each stretched between its `limits`."""
    renderer = QgsMultiBandColorRenderer(None, *bands)
    for colour, (low, high) in zip(("Red", "Green", "Blue"), limits, strict=True):
        stretch = QgsContrastEnhancement(Qgis.DataType.Float32)
        stretch.setContrastEnhancementAlgorithm(
            QgsContrastEnhancement.ContrastEnhancementAlgorithm.StretchToMinimumMaximum
        )
        stretch.setMinimumValue(low)
        stretch.setMaximumValue(high)
        getattr(renderer, f"set{colour}ContrastEnhancement")(stretch)
    return renderer


def create_class_style(legend: Mapping[int, tuple[str, str]], band: int = 1) -> Style:
    """Return a function that creates a paletted renderer for `band`.

    `legend` maps each cell value to (colour, label).
    """
    palette = [
        QgsPalettedRasterRenderer.Class(value, QColor(colour), label)
        for value, (colour, label) in legend.items()
    ]
    return lambda _: QgsPalettedRasterRenderer(None, band, palette)


def create_applicability_renderer(preview: np.ndarray) -> QgsRasterRenderer:
    """Create an overlay that greys out the cells outside the area of applicability."""
    legend = {
        0: (f"#d9{GREY[1:]}", tr("outside: do not trust the map")),
        1: ("transparent", tr("inside")),
    }
    return create_class_style(legend, band=3)(preview)


def describe_cluster_output(clusters: Clusters) -> RasterOutput:
    """Describe a raster of cluster numbers, which start at 1, with 0 as nodata."""
    colours = enumerate(choose_class_colours(len(clusters)), 1)
    return RasterOutput(
        create_class_style({number: (colour, str(number)) for number, colour in colours}),
        clusters,
        0,
    )


def describe_model_outputs(model: Any) -> dict[str, RasterOutput]:
    """Return the raster outputs of `model` by name, styled alike in every algorithm."""
    outputs = {
        "OUTPUT": _describe_main_output(model),
        "INTERVAL": RasterOutput(create_ramp_style()),
        "EXCEEDANCE": RasterOutput(create_ramp_style(MAGMA, low=0, high=1)),
        "PROBABILITY": RasterOutput(create_ramp_style(low=0, high=1)),
        "APPLICABILITY": RasterOutput(create_applicability_renderer),
    }
    if model.kind == "communities":
        outputs |= _describe_community_outputs(model)
    return {
        name: outputs[name]._replace(predictor=predictor)
        for name, predictor in model.get_predictors().items()
    }


def _describe_community_outputs(model: Any) -> dict[str, RasterOutput]:
    """Return the outputs that only a `CommunityModel` has."""
    names = model.type_names
    legend = dict(zip(names, zip(model.type_colours, names.values(), strict=True), strict=True))
    return {
        "TYPES": RasterOutput(create_class_style(legend), nodata=255, categories=names),
        "DIVERSITY": RasterOutput(create_ramp_style()),
        "SPECIES_MAP": RasterOutput(create_ramp_style(GREENS, low=0)),
    }


def _describe_main_output(model: Any) -> RasterOutput:
    """Return the style and storage type of OUTPUT, which depend on what `model` predicts."""
    if model.kind == "kmeans":
        return describe_cluster_output(model.clusters)
    if model.kind == "srpc":
        legend = {0: ("transparent", tr("no match")), 1: (ACCENT_COLOUR, tr("match"))}
        return RasterOutput(create_class_style(legend), nodata=255)
    if model.kind == "communities":
        return RasterOutput(lambda _: _create_rgb_renderer((1, 2, 3), model.axis_limits))
    target = model.target
    if not target.has_classes:
        return RasterOutput(WOODY_COVER_STYLE if target.is_cover else create_ramp_style())
    class_names = dict(zip(target.codes, target.fields, strict=True))
    legend_entries = zip(
        choose_land_cover_colours(target.fields), class_names.values(), strict=True
    )
    legend = dict(zip(class_names, legend_entries, strict=True))
    nodata = 255 if max(class_names) < 255 else 65535
    return RasterOutput(create_class_style(legend), nodata=nodata, categories=class_names)


def to_qml(renderer: QgsRasterRenderer) -> str:
    """Serialize `renderer` as QML directly. Opening a layer for that would scan the raster."""
    document = QDomDocument()
    root = document.createElement("qgis")
    pipe = document.createElement("pipe")
    root.setAttribute("version", Qgis.version())
    root.setAttribute("styleCategories", "Symbology")
    document.appendChild(root).appendChild(pipe)
    renderer.writeXml(document, pipe)  # noqa: QGS202
    return document.toString()


def is_landgrain_style(path: Path) -> bool:
    """Return whether `to_qml` wrote `path`. A style saved by QGIS starts with a DOCTYPE instead."""
    header_pattern = rb"<qgis [^>]*>\s*<pipe>\s*<rasterrenderer"
    return path.is_file() and bool(re.match(header_pattern, path.read_bytes()))


class _CallbackPostProcessor(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, callback: Callable[[Any], object]) -> None:
        super().__init__()
        self.callback = callback
        _live_post_processors.append(self)

    def postProcessLayer(self, layer: Any, context: Any, feedback: Any) -> None:
        """Call the stored callback on `layer`, after Processing has loaded it into the project."""
        self.callback(layer)
        layer.triggerRepaint()


# QGIS owns only the C++ object of a post-processor. These references keep the Python wrappers
# alive after the algorithm has finished.
_live_post_processors: deque[_CallbackPostProcessor] = deque(maxlen=1000)


def register_post_processor(
    context: Any, destination: str, callback: Callable[[Any], object], sort_key: int
) -> None:
    """Call `callback` on the layer of `destination` when Processing loads it.

    Processing ignores .qml sidecars, so styles are applied this way. Layers with a higher
    `sort_key` are drawn on top.
    """
    if context.willLoadLayerOnCompletion(destination):
        details = context.layerToLoadOnCompletionDetails(destination)
        details.setPostProcessor(_CallbackPostProcessor(callback))
        details.layerSortKey = sort_key


def apply_qml(qml: str, layer: Any) -> object:
    """Apply the QML style text `qml` to `layer`, and return QGIS's (success, error message)."""
    document = QDomDocument()
    document.setContent(qml)
    return layer.importNamedStyle(document)


def apply_point_categories(field: str, legend: Mapping[Any, tuple[str, str]], layer: Any) -> None:
    """Style `layer` by category. `legend` maps each value of `field` to (colour, label)."""
    categories = [
        QgsRendererCategory(
            value, QgsMarkerSymbol.createSimple({"color": colour, "size": "3"}), label
        )
        for value, (colour, label) in legend.items()
    ]
    layer.setRenderer(QgsCategorizedSymbolRenderer(field, categories))


def apply_outline_style(layer: Any) -> None:
    """Draw polygons without fill, so that the map below is visible. Tables are left unstyled."""
    if layer.isSpatial():
        symbol_properties = {"style": "no", "outline_color": "#1d2b36", "outline_width": "0.5"}
        layer.setRenderer(QgsSingleSymbolRenderer(QgsFillSymbol.createSimple(symbol_properties)))


def apply_ranked_polygon_style(layer: Any) -> None:
    """Draw polygons as outlines, and label those ranked up to MAX_LABELLED_RANK."""
    apply_outline_style(layer)
    apply_labels(f'if("rank" <= {MAX_LABELLED_RANK}, "rank", NULL)', layer)


def apply_labels(expression: str, layer: Any) -> None:
    """Label the features of `layer` with the QGIS `expression`, in text with a buffer."""
    settings = QgsPalLayerSettings()
    text_format = QgsTextFormat()
    text_format.buffer().setEnabled(True)
    settings.fieldName = expression
    settings.isExpression = True
    settings.setFormat(text_format)
    layer.setLabeling(QgsVectorLayerSimpleLabeling(settings))
    layer.setLabelsEnabled(True)
