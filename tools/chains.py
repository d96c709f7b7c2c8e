"""Build the Processing models in models/ with QGIS's model classes."""

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsProcessingModelAlgorithm,
    QgsProcessingModelChildAlgorithm,
    QgsProcessingModelOutput,
    QgsProcessingModelParameter,
)
from qgis.core import QgsProcessingModelChildParameterSource as ParameterSource
from qgis.PyQt.QtCore import QPointF

# Distances between the boxes in the model designer, in pixels.
INPUT_SPACING = 250
STEP_SPACING = 150


class Chain(QgsProcessingModelAlgorithm):
    """A Processing model whose steps are Landgrain algorithms."""

    def __init__(self, title: str, help_text: str) -> None:
        super().__init__(title, "Landgrain")
        self.setHelpContent({"ALG_DESC": help_text})

    def add_input(
        self, name: str, template: str, label: str = "", is_optional: bool = False
    ) -> ParameterSource:
        """Add a model input that copies the definition of `template`, as "algorithm.PARAMETER".

        The input keeps the template's default, because `qgis_process` does not pass a default of
        the model to its steps.
        """
        algorithm_name, parameter_name = template.split(".")
        algorithm = QgsApplication.processingRegistry().algorithmById(f"landgrain:{algorithm_name}")
        definition = algorithm.parameterDefinition(parameter_name).clone()
        definition.setName(name)
        definition.setDescription(label or definition.description())
        optional_flag = Qgis.ProcessingParameterFlag.Optional
        definition.setFlags(optional_flag if is_optional else Qgis.ProcessingParameterFlags())
        component = QgsProcessingModelParameter(name)
        component.setPosition(QPointF(130 + INPUT_SPACING * len(self.parameterComponents()), 50))
        self.addModelParameter(definition, component)
        input_names = [parameter.parameterName() for parameter in self.orderedParameters()]
        input_names.remove(name)
        self.setParameterOrder([*input_names, name])
        return ParameterSource.fromModelParameter(name)

    def add_step(
        self, name: str, algorithm: str, outputs: dict[str, str], **values: object
    ) -> ParameterSource:
        """Add a step that runs `algorithm` with parameter `values`, and return its OUTPUT.

        `outputs` maps the step's outputs that the model exposes to their labels. A tuple in
        `values` gives a parameter several sources.
        """
        step_index = len(self.childAlgorithms())
        child = QgsProcessingModelChildAlgorithm(f"landgrain:{algorithm}")
        child.setChildId(name)
        child.setDescription(name)
        child.setPosition(QPointF(200 + 60 * step_index, 190 + STEP_SPACING * step_index))
        for parameter, value in values.items():
            items = value if isinstance(value, tuple) else [value]
            child.addParameterSources(parameter, list(map(_to_parameter_source, items)))
        model_outputs = {}
        for index, (output_name, label) in enumerate(outputs.items()):
            model_output = QgsProcessingModelOutput(label, label)
            model_output.setChildId(name)
            model_output.setChildOutputName(output_name)
            model_output.setMandatory(True)
            model_output.setPosition(child.position() + QPointF(400, 40 * index + 30))
            model_outputs[label] = model_output
        child.setModelOutputs(model_outputs)
        self.addChildAlgorithm(child)
        return ParameterSource.fromChildOutput(name, "OUTPUT")


def _to_parameter_source(value: object) -> ParameterSource:
    """Wrap a constant as a model step's parameter source. Other sources are unchanged."""
    return value if isinstance(value, ParameterSource) else ParameterSource.fromStaticValue(value)


def build_photo_to_woody_map() -> Chain:
    """Build the model that clusters a photo, aggregates woody cover, and maps a satellite image."""
    chain = Chain(
        "Photo to woody map",
        "Sorts a photo into 30 classes, darkest first, and maps woody cover from those that you "
        "list. Run it once, look at the classes over the photo, and run it again with the right "
        "list.",
    )
    photo = chain.add_input("photo", "glcmtextures.INPUT", "Aerial photo")
    woody = chain.add_input("woody", "coverfraction.WOODY", "Woody classes, such as 1-10")
    satellite = chain.add_input("satellite", "glcmtextures.INPUT", "Satellite image")
    classes = chain.add_step("Classify", "kmeans", {"OUTPUT": "Classes"}, INPUT=photo, CLUSTERS=30)
    cover = chain.add_step(
        "Aggregate",
        "coverfraction",
        {"OUTPUT": "Photo cover"},
        REFERENCE=classes,
        WOODY=woody,
        GRID=satellite,
    )
    chain.add_step(
        "Map",
        "woodycover",
        {"OUTPUT": "Woody cover", "REPORT": "Report"},
        INPUT=satellite,
        REFERENCE=cover,
        COVER_UNITS="percent",
    )
    return chain


def build_textures_to_upscaled_plots() -> Chain:
    """Build the model that clusters GLCM textures and predicts plot values within the clusters."""
    chain = Chain(
        "Textures to upscaled plots",
        "Clusters the textures of an image, and upscales plots within those clusters.",
    )
    image = chain.add_input("image", "glcmtextures.INPUT")
    plots = chain.add_input("PLOTS", "upscaleplots.PLOTS")
    fields = chain.add_input("fields", "upscaleplots.FIELDS")
    cluster_count = 3
    textures = chain.add_step(
        "Textures", "glcmtextures", {}, INPUT=image, MEASURES=["mean", "contrast", "entropy"]
    )
    chain.add_step(
        "Cluster", "kmeans", {"OUTPUT": "Clusters"}, INPUT=textures, CLUSTERS=cluster_count
    )
    chain.add_step(
        "Upscale",
        "upscaleplots",
        {"OUTPUT": "Map", "REPORT": "Report"},
        INPUT=textures,
        PLOTS=plots,
        FIELDS=fields,
        CLUSTERS=cluster_count,
    )
    return chain


def build_diversity_at_three_scales() -> Chain:
    """Build the model that maps structural diversity at aggregation factors 1, 2 and 6."""
    chain = Chain(
        "Diversity at three scales",
        "Structural diversity of the cells, and of 2 x 2 and 6 x 6 of them, as in the study.",
    )
    image = chain.add_input("INPUT", "structuraldiversity.INPUT")
    band = chain.add_input("band", "structuraldiversity.BAND")
    for label, factor in (("Fine", 1), ("Medium", 2), ("Coarse", 6)):
        chain.add_step(
            f"{factor} x {factor} cells",
            "structuraldiversity",
            {"OUTPUT": label},
            INPUT=image,
            BAND=band,
            AGGREGATE=factor,
        )
    return chain


def build_proxy_to_evaluation() -> Chain:
    """Build the model that runs `landuseproxy` and tests its map with `evaluateproxy`."""
    chain = Chain(
        "Land-use proxy to evaluation",
        "Finds a land use from an example, and tests the map at other known sites.",
    )
    image = chain.add_input("image", "glcmtextures.INPUT")
    training = chain.add_input("training", "landuseproxy.TRAINING")
    sites = chain.add_input("sites", "evaluateproxy.SITES")
    buffer = chain.add_input("buffer", "evaluateproxy.BUFFER")
    proxy = chain.add_step(
        "Find", "landuseproxy", {"OUTPUT": "Proxy"}, INPUT=image, TRAINING=training
    )
    chain.add_step(
        "Evaluate",
        "evaluateproxy",
        {"OUTPUT": "Hits", "REPORT": "Report"},
        INPUT=proxy,
        SITES=sites,
        TRAINING=training,
        BUFFER=buffer,
    )
    return chain


def build_product_to_cover_to_totals() -> Chain:
    """Build the model that prepares satellite products, maps cover, and estimates zonal totals."""
    chain = Chain(
        "Product to plant cover to totals",
        "Prepares Landsat or Sentinel-2 products, maps covers in percent from plots, and estimates "
        "the hectares that they cover in each zone.",
    )
    scenes = chain.add_input("scenes", "preparescene.SCENES")
    area = chain.add_input("area", "preparescene.AREA")
    _add_cover_steps(chain, is_zones_optional=False, SCENES=scenes, AREA=area)
    return chain


def build_catalog_to_cover_to_totals() -> Chain:
    """Build the model that downloads a composite of an area, maps cover, and estimates totals."""
    chain = Chain(
        "Catalog to plant cover to totals",
        "Downloads a composite of the study area between two dates, maps covers in percent from "
        "plots, and estimates the hectares that they cover, in all and in any zones.",
    )
    catalog_label = "Catalog: earth-search, planetary-computer or a URL"
    _add_cover_steps(
        chain,
        is_zones_optional=True,
        AREA=chain.add_input("area", "preparescene.AREA"),
        CATALOG=chain.add_input("catalog", "preparescene.CATALOG", catalog_label),
        COLLECTION=chain.add_input("collection", "preparescene.COLLECTION", is_optional=True),
        START=chain.add_input("start", "preparescene.START"),
        END=chain.add_input("end", "preparescene.END"),
    )
    return chain


def _add_cover_steps(chain: Chain, is_zones_optional: bool, **scene_values: object) -> None:
    """Add the steps that prepare scenes with `scene_values`, map cover and estimate totals."""
    plots = chain.add_input("PLOTS", "upscaleplots.PLOTS")
    fields = chain.add_input("fields", "upscaleplots.FIELDS")
    zones = chain.add_input("zones", "estimatetotals.ZONES", is_optional=is_zones_optional)
    image = chain.add_step("Prepare", "preparescene", {}, INDICES=["ndvi"], **scene_values)
    outputs = {"OUTPUT": "Cover", "REPORT": "Map report"}
    chain.add_step("Map", "upscaleplots", outputs, INPUT=image, PLOTS=plots, FIELDS=fields)
    outputs = {"OUTPUT": "Totals", "REPORT": "Report"}
    model = ParameterSource.fromChildOutput("Map", "MODEL")
    chain.add_step(
        "Sum", "estimatetotals", outputs, INPUT=image, MODEL=model, ZONES=zones, PERCENT=True
    )


def build_two_dates_to_woody_change() -> Chain:
    """Build the model that fits woody cover at the first date and maps its change to the second."""
    chain = Chain(
        "Two dates to woody change",
        "Learns woody cover from plots at the earlier date, and maps its gain and loss.",
    )
    before = chain.add_input("before", "mapchange.BEFORE")
    after = chain.add_input("after", "mapchange.AFTER")
    plots = chain.add_input("PLOTS", "woodycover.PLOTS")
    fields = chain.add_input("field", "woodycover.FIELDS", "Field with the woody cover")
    chain.add_step(
        "Map", "woodycover", {"OUTPUT": "Woody cover"}, INPUT=before, PLOTS=plots, FIELDS=fields
    )
    outputs = {"OUTPUT": "Change", "ESTIMATES": "Hectares", "REPORT": "Report"}
    model = ParameterSource.fromChildOutput("Map", "MODEL")
    stable_areas = chain.add_input("stable_areas", "mapchange.STABLE_AREAS", is_optional=True)
    dates = {"BEFORE": before, "AFTER": after}
    chain.add_step("Compare", "mapchange", outputs, MODEL=model, STABLE_AREAS=stable_areas, **dates)
    return chain


def build_yearly_scenes_to_encroachment() -> Chain:
    """Build the model that fits woody cover in one year, and maps its trend over all years."""
    chain = Chain(
        "Yearly scenes to encroachment",
        "Makes a composite of one season for each year, learns woody cover from plots, and "
        "estimates its trend and the hectares where it is rising.",
    )
    scenes = chain.add_input("scenes", "preparescene.SCENES", "Products of all years")
    plot_scenes = chain.add_input(
        "plot_scenes", "preparescene.SCENES", "Products of the year of the plots"
    )
    selection = {
        "MONTHS": chain.add_input("months", "preparescene.MONTHS", is_optional=True),
        "AREA": chain.add_input("area", "preparescene.AREA", is_optional=True),
    }
    plots = chain.add_input("PLOTS", "woodycover.PLOTS")
    fields = chain.add_input("field", "woodycover.FIELDS", "Field with the woody cover")
    polygons = {
        "ZONES": chain.add_input("zones", "maptrend.ZONES", is_optional=True),
        "STABLE_AREAS": chain.add_input("stable_areas", "maptrend.STABLE_AREAS", is_optional=True),
    }
    years = chain.add_step(
        "Years", "preparescene", {}, SCENES=scenes, COMBINE="yearly", **selection
    )
    image = chain.add_step("Plot year", "preparescene", {}, SCENES=plot_scenes, **selection)
    chain.add_step(
        "Map", "woodycover", {"OUTPUT": "Woody cover"}, INPUT=image, PLOTS=plots, FIELDS=fields
    )
    outputs = {"OUTPUT": "Trend", "ESTIMATES": "Hectares", "REPORT": "Report"}
    model = ParameterSource.fromChildOutput("Map", "MODEL")
    chain.add_step("Fit trend", "maptrend", outputs, INPUT=years, MODEL=model, **polygons)
    return chain


def build_textures_to_classes_to_hectares() -> Chain:
    """Build the model that classifies an image with its textures and estimates class areas."""
    chain = Chain(
        "Textures to classes to hectares",
        "Classifies an image with its textures, and estimates the hectares of each class.",
    )
    image = chain.add_input("image", "glcmtextures.INPUT")
    training = chain.add_input("TRAINING", "classify.TRAINING")
    field = chain.add_input("field", "classify.CLASS_FIELD")
    measures = ["contrast", "entropy"]
    textures = chain.add_step(
        "Textures", "glcmtextures", {}, INPUT=image, MEASURES=measures, WINDOW=7, MIN_VALID=25
    )
    outputs = {"OUTPUT": "Classes", "REPORT": "Map report"}
    image_and_textures = (image, textures)
    chain.add_step(
        "Classify",
        "classify",
        outputs,
        INPUT=image_and_textures,
        TRAINING=training,
        CLASS_FIELD=field,
    )
    outputs = {"OUTPUT": "Hectares", "REPORT": "Report"}
    model = ParameterSource.fromChildOutput("Classify", "MODEL")
    chain.add_step("Sum", "estimatetotals", outputs, INPUT=image_and_textures, MODEL=model)
    return chain


# Maps the file name of each model to the function that builds it.
CHAINS = {
    build_chain.__name__.removeprefix("build_"): build_chain
    for build_chain in (
        build_photo_to_woody_map,
        build_textures_to_upscaled_plots,
        build_diversity_at_three_scales,
        build_proxy_to_evaluation,
        build_product_to_cover_to_totals,
        build_catalog_to_cover_to_totals,
        build_two_dates_to_woody_change,
        build_yearly_scenes_to_encroachment,
        build_textures_to_classes_to_hectares,
    )
}
