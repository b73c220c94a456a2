"""DBF-YOLO for QGIS."""

from typing import Any


def classFactory(iface: Any) -> object:
    # A deferred import keeps the package importable without QGIS.
    from .ui.plugin import Plugin

    return Plugin(iface)
