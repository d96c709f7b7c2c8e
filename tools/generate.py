"""Generate the reference pages and the Processing models from the algorithms' definitions."""

import inspect
import os
import textwrap

from qgis.core import Qgis, QgsApplication, QgsProcessingAlgorithm, QgsProcessingProvider

from .chains import CHAINS
from .harness import CHECKOUT, create_scratch_directory, plugin_path

TYPE_LABELS = {
    "multilayer": "rasters",
    "source": "features",
    "rasterDestination": "GeoTIFF or VRT",
    "fileDestination": "file",
    "sink": "table",
    "string": "text",
    "boolean": "yes or no",
}
RUN_OPTIONS = (
    "AREA",
    "MASK",
    "EXTENT",
    "THREADS",
    "SCHEDULER",
    "NODATA",
    "DETECT_FILL",
    "CREATION_OPTIONS",
)
TABLE_HEADER = "| Name | Takes | Default | Meaning |\n| --- | --- | --- | --- |"


def format_parameter_row(parameter) -> str:
    """Format a parameter definition as a row of a Markdown table."""
    type_label = TYPE_LABELS.get(parameter.type(), parameter.type())
    default = parameter.defaultValue()
    if type_label == "rasters" and parameter.layerType() == Qgis.ProcessingSourceType.File:
        type_label = "files or directories"
    if type_label == "enum":
        type_label = ", ".join(f"`{option}`" for option in parameter.options())
    if type_label == "number" and parameter.maximum() < 1e7:
        type_label = f"{parameter.minimum():.10g} to {parameter.maximum():.10g}"
    if hasattr(parameter, "allowMultiple") and parameter.allowMultiple():
        type_label += " (several)"
    if default is None:
        default_label = (
            "optional" if parameter.flags() & Qgis.ProcessingParameterFlag.Optional else "required"
        )
    else:
        default_label = ", ".join(
            f"`{item}`" for item in (default if isinstance(default, list) else [default])
        )
    meaning = f"{parameter.description()}. {parameter.help()}".replace("|", "\\|")
    return f"| `{parameter.name()}` | {type_label} | {default_label} | {meaning} |"


def format_algorithm_section(algorithm: QgsProcessingAlgorithm) -> str:
    """Return the Markdown section of `algorithm`: its help, parameters and outputs."""
    parameters = algorithm.parameterDefinitions()
    lines = [
        f"## {algorithm.id()}",
        "",
        f"**{algorithm.displayName()}.** {algorithm.summary}",
        "",
        algorithm.help_text,
        "",
        TABLE_HEADER,
    ]
    lines += [
        format_parameter_row(parameter)
        for parameter in parameters
        if parameter.name() not in RUN_OPTIONS
    ]
    lines += [
        f"| `{name}` | number (output) | | {label}. |"
        for name, label in algorithm.get_numeric_output_labels().items()
    ]
    return "\n".join(lines)


def format_algorithm_reference(provider: QgsProcessingProvider) -> str:
    """Return the Markdown of docs/algorithms.md, with a section for each algorithm."""
    algorithms = sorted(provider.algorithms(), key=lambda algorithm: algorithm.id())
    run_option_rows = [
        format_parameter_row(provider.algorithm("glcmtextures").parameterDefinition(name))
        for name in RUN_OPTIONS
    ]
    sections = [
        "# Algorithm reference",
        "`make generated` writes this page from the algorithms' definitions. Give several values "
        "by\n"
        "repeating an option, as in `--FIELDS=moss --FIELDS=sedge`.",
        "Every algorithm that writes a raster also takes these. `evaluateproxy` takes `AREA`,\n"
        "`MASK`, `THREADS`, `SCHEDULER`, `NODATA` and `DETECT_FILL`.",
        "\n".join([TABLE_HEADER, *run_option_rows]),
        *map(format_algorithm_section, algorithms),
    ]
    return "\n\n".join(sections) + "\n"


def format_python_reference() -> str:
    """Return the Markdown of docs/python-reference.md, from the public functions' docstrings."""
    from landgrain import core

    sections = [
        "# Python reference",
        "`make generated` writes this page. [Python](python.md) says what the functions take and "
        "give.\nEach parameter means what it does in the [algorithm](algorithms.md), and `help()` "
        "explains it too.",
    ]
    for name in core.__all__:
        function = getattr(core, name)
        if hasattr(function, "settings"):
            description, _, remainder = function.__doc__.partition("Parameters\n---")
            arguments = inspect.signature(function).parameters.values()
            unannotated_signature = inspect.Signature(
                [argument.replace(annotation=argument.empty) for argument in arguments]
            )
            signature_text = textwrap.fill(
                f"{name}{unannotated_signature}", 96, subsequent_indent="    "
            )
            example = remainder[remainder.index(">>>") :].strip()
            sections += [
                f"## {name}",
                f"```text\n{signature_text}\n```",
                description.strip(),
                f"```pycon\n{example}\n```",
            ]
    return "\n\n".join(sections) + "\n"


def main() -> None:
    """Write both reference pages into docs/, and the Processing models into models/."""
    os.environ["QT_QPA_PLATFORM"] = "offscreen"
    plugin_path()
    import landgrain

    application = QgsApplication([], False, str(create_scratch_directory()))
    application.initQgis()
    plugin = landgrain.classFactory(None)
    plugin.initProcessing()
    (CHECKOUT / "docs/algorithms.md").write_text(
        format_algorithm_reference(plugin.provider), encoding="utf-8"
    )
    (CHECKOUT / "docs/python-reference.md").write_text(format_python_reference(), encoding="utf-8")
    for name, build_chain in CHAINS.items():
        build_chain().toFile(str(CHECKOUT / "models" / f"{name}.model3"))
    plugin.unload()
    application.exitQgis()


if __name__ == "__main__":
    main()
