"""What the plugin adds to the QGIS desktop: the install button and background compilation."""

import html
from collections.abc import Collection
from threading import Event
from typing import Any

from qgis.core import Qgis, QgsApplication, QgsMessageLog, QgsTask
from qgis.PyQt import sip
from qgis.PyQt.QtCore import QObject, pyqtSignal
from qgis.PyQt.QtWidgets import QPushButton

from ..algorithms.shared import libraries
from ..algorithms.shared.compilation import compile_kernels
from ..algorithms.shared.text import tr
from ..core.errors import CancelledError, InputError
from ..core.precompile import is_cache_current

CANCEL_TIMEOUT_SECONDS = 2


class CompilationTask(QgsTask):
    """Compiles the kernels in the background, with progress in the status bar."""

    failed = pyqtSignal(str)  # the signal's argument is the error message

    def __init__(self) -> None:
        flags = QgsTask.Flag.CanCancel | QgsTask.Flag.CancelWithoutPrompt | QgsTask.Flag.Silent
        super().__init__(tr("Compiling Landgrain's numerical routines"), flags)
        self.has_ended = Event()

    def run(self) -> bool:
        """Compile on a worker thread, and return whether that succeeded."""
        try:
            compile_kernels(self, _log_message)
            return True
        except CancelledError:
            return False
        except (InputError, OSError) as error:
            self.failed.emit(str(error))
            return False
        finally:
            self.has_ended.set()


def _log_message(message: str) -> None:
    QgsMessageLog.logMessage(html.escape(message), "Landgrain", Qgis.MessageLevel.Info, False)


class DesktopSetup(QObject):
    """Offers Install libraries in `message_bar`, and recompiles the kernels after an upgrade."""

    def __init__(self, message_bar: Any) -> None:
        super().__init__()
        self.message_bar = message_bar
        self.message_item: Any = None
        self.dialog: Any = None
        self.task: Any = None

    def start(self) -> None:
        """Check the libraries and the kernel cache, without importing a library."""
        libraries.signals.check_failed.connect(self.show_install_message)
        libraries.signals.installation_finished.connect(self._remove_message)
        if missing_packages := libraries.list_missing_packages():
            self.show_install_message(
                tr("These Python libraries are missing or too old: {}.").format(
                    ", ".join(missing_packages)
                )
            )
        elif crash_error := libraries.get_crash_error():
            self.show_install_message(crash_error)
        elif not is_cache_current():
            self.task = CompilationTask()
            self.task.failed.connect(self.show_install_message)
            QgsApplication.taskManager().addTask(self.task)  # noqa: QGS202

    def stop(self) -> None:
        """Remove the message and end the compilation, before the plugin's files are replaced."""
        libraries.signals.check_failed.disconnect(self.show_install_message)
        libraries.signals.installation_finished.disconnect(self._remove_message)
        self._remove_message()
        if _is_alive(self.task):
            self.task.cancel()
            self.task.has_ended.wait(CANCEL_TIMEOUT_SECONDS)

    def show_install_message(self, message: str, modules: Collection[str] = ()) -> None:
        """Show `message` with a button that also installs the optional groups of `modules`."""
        parameters = {
            name: not set(group.modules).isdisjoint(modules)
            for name, group in libraries.OPTIONAL_GROUPS.items()
        }
        self._remove_message()
        self.message_item = self.message_bar.createMessage("Landgrain", html.escape(message, False))
        button = QPushButton(tr("Install libraries"))
        button.clicked.connect(lambda: self._run_installer(parameters))
        self.message_item.layout().addWidget(button)
        self.message_bar.pushWidget(self.message_item, Qgis.MessageLevel.Warning, 0)

    def _run_installer(self, parameters: dict[str, bool]) -> None:
        """Run Install libraries in its dialog, which has the log, progress and Cancel button."""
        import processing  # noqa: QGS111  # `qgis.processing` is empty if that plugin is disabled

        self._remove_message()
        if not _is_alive(self.dialog) or self.dialog.runButton().isEnabled():
            self.dialog = processing.createAlgorithmDialog("landgrain:installlibraries", parameters)
        self.dialog.show()
        self.dialog.runButton().click()  # has no effect while the algorithm is running

    def _remove_message(self) -> None:
        if _is_alive(self.message_item):
            self.message_bar.popWidget(self.message_item)
        self.message_item = None


def _is_alive(qt_object: Any) -> bool:
    """Return whether `qt_object` is not None and Qt has not deleted it."""
    return qt_object is not None and not sip.isdeleted(qt_object)
