"""The GUI automation script that `screenshots.py` runs inside the QGIS desktop application."""

import os
import sys
import traceback
from pathlib import Path

import processing
import pyplugin_installer
from qgis import utils
from qgis.core import QgsApplication, QgsProcessingModelAlgorithm, QgsProject
from qgis.gui import QgsFilterLineEdit
from qgis.PyQt.QtCore import QEventLoop, QMetaObject, QTimer
from qgis.PyQt.QtWidgets import (
    QApplication,
    QDockWidget,
    QLineEdit,
    QPushButton,
    QToolButton,
    QTreeView,
)

CHECKOUT = Path(os.environ["LANDGRAIN_CHECKOUT"])
sys.path.append(str(CHECKOUT))
from tools.demo import list_raster_steps, list_savanna_steps  # noqa: E402

iface = utils.iface
project = QgsProject.instance()
MANUAL_IMAGE_DIRECTORY = CHECKOUT / "docs" / "images"
SCREENSHOT_DIRECTORY = CHECKOUT / "build" / "desktop"


def process_events(seconds: float = 0.5) -> None:
    """Run the Qt event loop for `seconds`."""
    loop = QEventLoop()
    QTimer.singleShot(round(1000 * seconds), loop.quit)
    loop.exec()


def record_check(condition: object, description: str) -> None:
    """Print `description` as passed or failed, and add it to `failures` if `condition` is false."""
    print("ok  " if condition else "FAIL", description, flush=True)
    if not condition:
        failures.append(description)


def add_scene_files(dialog: object, files: list[str]) -> None:
    """Add `files` to SCENES with the dialog's buttons. QGIS drops presets that are not layers."""

    def select_files() -> None:
        """Select `files` in the open file dialog, and accept it."""
        file_dialog = QApplication.activeModalWidget()
        file_dialog.findChild(QLineEdit).setText(" ".join(f'"{file}"' for file in files))
        QMetaObject.invokeMethod(file_dialog, "accept")

    dialog.mainWidget().wrappers["SCENES"].wrappedWidget().findChild(QToolButton).click()
    process_events()
    buttons = {
        button.text(): button for button in dialog.findChildren(QPushButton) if button.isVisible()
    }
    QTimer.singleShot(1000, select_files)
    next(button for text, button in buttons.items() if text.startswith("Add File")).click()
    next(button for text, button in buttons.items() if "OK" in text).click()
    process_events()


def run_in_dialog(name: str, parameters: dict, screenshot_path: Path) -> list:
    """Open a dialog, press Run, and return the layers that it loads."""
    previous_layer_ids = set(project.mapLayers())
    dialog = processing.createAlgorithmDialog(f"landgrain:{name}", parameters)
    dialog.resize(900, 660)
    dialog.show()
    process_events()
    if "SCENES" in parameters:
        add_scene_files(dialog, parameters["SCENES"])
    dialog.grab().save(str(screenshot_path))
    dialog.runButton().click()
    process_events()
    while not dialog.runButton().isEnabled():
        process_events()
    loaded_layers = [
        layer
        for layer_id, layer in project.mapLayers().items()
        if layer_id not in previous_layer_ids
    ]
    record_check(
        dialog.wasExecuted() and loaded_layers,
        f"{name} loads {[layer.name() for layer in loaded_layers]}",
    )
    dialog.close()
    return loaded_layers


def capture_map(layers: list, screenshot_path: Path) -> None:
    """Hide all but `layers`, zoom to them, and save a screenshot of the main window."""
    for node in project.layerTreeRoot().findLayers():
        node.setItemVisibilityChecked(node.layer() in layers)
        node.setExpanded(node.layer() in layers and len(node.layer().name()) > 9)
    iface.mapCanvas().setExtent(
        next(layer for layer in layers if layer.isSpatial()).extent().buffered(100)
        if layers[0].isSpatial()
        else iface.mapCanvas().extent()
    )
    iface.messageBar().clearWidgets()
    iface.mainWindow().findChild(QDockWidget, "ResultsViewer").hide()  # it shows a temporary path
    iface.mapCanvas().refresh()
    process_events(1)
    iface.mainWindow().grab().save(str(screenshot_path))


def check_toolbox_search() -> None:
    """Check that keyword searches in the Processing toolbox find the expected algorithms."""
    toolbox = iface.mainWindow().findChild(QDockWidget, "ProcessingToolbox")
    toolbox.show()
    search_box = toolbox.findChild(QgsFilterLineEdit)
    tree = toolbox.findChild(QTreeView)

    def list_visible_items(parent=None) -> list[str]:
        model, parent = tree.model(), parent or tree.rootIndex()
        children = [model.index(row, 0, parent) for row in range(model.rowCount(parent))]
        return [text for child in children for text in (child.data(), *list_visible_items(child))]

    expected_titles = {
        "Haralick": "GLCM textures",
        "heterogeneity": "Structural diversity",
        "tree cover": "Woody cover",
        "landgrain": "K-means clusters",
    }
    for query, title in expected_titles.items():
        search_box.setText(query)
        process_events()
        record_check(title in list_visible_items(), f"searching for {query} finds {title}")


def check_batch_mode(image: str) -> None:
    """Check that a two-row `glcmtextures` batch on `image` writes both outputs."""
    from processing.gui.BatchAlgorithmDialog import BatchAlgorithmDialog

    dialog = BatchAlgorithmDialog(
        QgsApplication.processingRegistry().createAlgorithmById("landgrain:glcmtextures")
    )
    panel = dialog.mainWidget()
    outputs = [str(Path(f"batch_{window}.tif").resolve()) for window in (3, 5)]
    dialog.show()
    panel.addRow(2 - panel.batchRowCount())
    for wrappers, window, output in zip(panel.wrappers, (3, 5), outputs, strict=True):
        values = {"INPUT": image, "WINDOW": window}
        for wrapper in filter(None, wrappers):
            if (name := wrapper.parameterDefinition().name()) in values:
                wrapper.setParameterValue(values[name], dialog.processingContext())
        row = panel.wrappers.index(wrappers) + 1
        panel.tblParameters.cellWidget(row, panel.parameter_to_column["OUTPUT"]).setValue(output)
    dialog.runAlgorithm()
    for _ in range(60):
        if all(map(os.path.exists, outputs)):
            break
        process_events()
    process_events(1)
    record_check(all(map(os.path.exists, outputs)), "batch mode writes both rows")
    dialog.close()


def check_models() -> None:
    """Validate each Processing model in models/, and save a screenshot of it in the designer."""
    from processing.modeler.ModelerDialog import ModelerDialog

    for path in sorted((CHECKOUT / "models").glob("*.model3")):
        model = QgsProcessingModelAlgorithm()
        record_check(model.fromFile(str(path)) and model.validate()[0], f"{path.name} is valid")
        dialog = ModelerDialog.create(model)
        dialog.resize(1300, 760)
        dialog.show()
        process_events()
        dialog.grab().save(str(SCREENSHOT_DIRECTORY / f"{path.stem}.png"))
        dialog.setDirty(False)
        dialog.close()


def run_tutorial() -> None:
    """Install the plugin, run each demo step in its dialog, and update the manual's screenshots."""
    iface.mainWindow().setGeometry(0, 0, 1280, 800)
    iface.mainWindow().findChild(QDockWidget, "Browser").hide()
    pyplugin_installer.instance().installFromZipFile(os.environ["LANDGRAIN_ZIP"])
    record_check(
        utils.reloadPlugin("landgrain"), "the plugin installs from its zip, unloads and reloads"
    )
    check_toolbox_search()

    data = {
        path.stem: str(path.resolve())
        for path in sorted(Path().glob("*.*"))
        if path.suffix in (".tif", ".gpkg", ".tar")
    }
    data["series"] = data.pop("ndvi_series")
    data = {name.removeprefix("landsat_"): path for name, path in data.items()}
    layers = {
        path: (
            iface.addRasterLayer(path, name)
            if path.endswith(".tif")
            else iface.addVectorLayer(path, "", "ogr")
        )
        for name, path in data.items()
        if name != "true_cover" and not path.endswith(".tar")
    }
    output_directory = Path().resolve()
    reused_outputs = [
        output_directory / f"{name}.tif" for name in ("farms", "reflectance", "woody_cover")
    ]
    for name, parameters in list_raster_steps(
        data["satellite"], 3, output_directory
    ) + list_savanna_steps(data, output_directory):
        dialog_parameters = {
            key: [layers.get(item, str(item)) for item in value]
            if isinstance(value, list)
            else layers.get(value, str(value) if isinstance(value, Path) else value)
            for key, value in parameters.items()
        }
        for key in ("OUTPUT", "REPORT", "APPLICABILITY", "PROPOSED", "SIMILARITY"):
            if key in parameters and parameters[key] not in reused_outputs:
                dialog_parameters[key] = "TEMPORARY_OUTPUT"
        loaded_layers = run_in_dialog(
            name, dialog_parameters, SCREENSHOT_DIRECTORY / f"{name}_dialog.png"
        )
        if loaded_layers and loaded_layers[0].isSpatial():
            capture_map(loaded_layers, SCREENSHOT_DIRECTORY / f"{name}_map.png")
        for layer in loaded_layers:
            if layer.source() != str(output_directory / "farms.tif"):
                project.removeMapLayer(layer)

    from processing.core.ProcessingResults import resultsList

    record_check(len(resultsList.getResults()) >= 6, "reports are in the results viewer")
    check_batch_mode(data["ndvi"])
    check_models()
    for name in (
        "upscaleplots_dialog",
        "upscaleplots_map",
        "woodycover_dialog",
        "landuseproxy_map",
    ):
        (MANUAL_IMAGE_DIRECTORY / f"{name}.png").write_bytes(
            (SCREENSHOT_DIRECTORY / f"{name}.png").read_bytes()
        )


def main() -> None:
    """Run the tutorial, and exit QGIS with status 1 if any check failed."""
    try:
        run_tutorial()
    except Exception:
        record_check(False, traceback.format_exc())
    os._exit(bool(failures))


failures: list[str] = []
QTimer.singleShot(2000, main)
