"""Adds the toolbar button, the menu entry and the Processing provider to QGIS."""

from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING

from qgis.core import Qgis, QgsApplication
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QAction, QPushButton

from .algorithms.provider import Provider
from .paths import ICON_PATH

if TYPE_CHECKING:
    from qgis.gui import QgisInterface

    from .panels.dock import Dock

MENU_TITLE = "DBF-YOLO"


class Plugin:
    def __init__(self, iface: QgisInterface) -> None:
        self.iface = iface
        self.provider: Provider | None = None
        self.action: QAction | None = None
        self.dock: Dock | None = None

    def initProcessing(self) -> None:
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()
        if self.provider is not None:  # an algorithm emits these from its worker thread
            for signal, slot in (
                (self.provider.installation_required, self._offer_installation),
                (self.provider.results_created, self._open_results),
                (self.provider.html_created, _add_to_results_viewer),
            ):
                signal.connect(slot, Qt.ConnectionType.QueuedConnection)
        self.action = QAction(QIcon(ICON_PATH), "Detect targets", self.iface.mainWindow())
        self.action.setObjectName("dbfYoloDetectTargets")
        self.action.triggered.connect(self.show_dock)
        self.iface.addToolBarIcon(self.action)
        self.iface.addPluginToRasterMenu(MENU_TITLE, self.action)

    def show_dock(self) -> None:
        if self.dock is None:
            from .panels.dock import Dock  # deferred, to keep QGIS startup fast

            self.dock = Dock(self.iface)
            self.iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self.dock)
        self.dock.setUserVisible(True)

    def _open_results(self, paths: list[str]) -> None:
        self.show_dock()
        if self.dock is not None:
            self.dock.open_results(paths)

    def _offer_installation(self, with_torch: bool) -> None:
        def show_install_panel() -> None:
            self.show_dock()
            if self.dock is not None:
                self.dock.show_install_panel(with_torch)
            message_bar.popWidget(item)

        subject = (
            "Fine-tuning needs the training libraries" if with_torch else "No engine is installed"
        )
        message_bar = self.iface.messageBar()
        item = message_bar.createMessage(MENU_TITLE, f"{subject}.")
        item.layout().addWidget(QPushButton("Install…", clicked=show_install_panel))
        message_bar.pushWidget(item, Qgis.MessageLevel.Warning, 0)

    def unload(self) -> None:
        if self.dock is not None:
            self.dock.shut_down()
            self.iface.removeDockWidget(self.dock)
            self.dock.deleteLater()
        if self.action is not None:
            self.iface.removeToolBarIcon(self.action)
            self.iface.removePluginRasterMenu(MENU_TITLE, self.action)
            self.action.deleteLater()
        if self.provider is not None:
            QgsApplication.processingRegistry().removeProvider(self.provider)
        self.provider = self.action = self.dock = None


def _add_to_results_viewer(path: str) -> None:
    from processing.core.ProcessingResults import resultsList

    resultsList.addResult(QIcon(ICON_PATH), Path(path).name, time.localtime(), path)
