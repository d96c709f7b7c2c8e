"""The plugin's entry point. It registers the provider, or reports an unsupported platform.

This module must load on any Python 3 that a QGIS ships.
"""

from __future__ import annotations

from typing import Any

from qgis import utils
from qgis.core import Qgis, QgsApplication, QgsMessageLog

from ..algorithms.shared.requirements import check_platform_versions, is_python_too_old


class LandgrainPlugin:
    def __init__(self) -> None:
        self.provider: Any = None
        self.desktop_setup: Any = None

    def initProcessing(self) -> None:
        """Register the Processing provider once, and log an unsupported Python or GDAL version."""
        if error_message := check_platform_versions():
            QgsMessageLog.logMessage(error_message, "Landgrain", Qgis.MessageLevel.Critical)
        if self.provider is None and not is_python_too_old():
            from ..algorithms.shared import libraries
            from .provider import LandgrainProvider

            libraries.activate_latest_installation()
            self.provider = LandgrainProvider()
            QgsApplication.processingRegistry().addProvider(self.provider)  # noqa: QGS202

    def initGui(self) -> None:
        """Register the provider, then report an unsupported version or check the libraries."""
        self.initProcessing()
        if error_message := check_platform_versions():
            utils.iface.messageBar().pushCritical("Landgrain", error_message)
        else:
            from .desktop import DesktopSetup

            self.desktop_setup = DesktopSetup(utils.iface.messageBar())
            self.desktop_setup.start()

    def unload(self) -> None:
        """End the background compilation, and remove the provider from the Processing registry."""
        if self.desktop_setup is not None:
            self.desktop_setup.stop()
            self.desktop_setup = None
        if self.provider is not None:
            QgsApplication.processingRegistry().removeProvider(self.provider)  # noqa: QGS202
            self.provider = None
