"""Translation of user-facing text."""

from qgis.PyQt.QtCore import QCoreApplication


def tr(text: str) -> str:
    """Return `text` translated to the language of the QGIS interface."""
    # pylupdate assigns calls of a module-level `tr` to the context "@default".
    return QCoreApplication.translate("@default", text)
