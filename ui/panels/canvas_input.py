"""Observes clicks on the map, and forwards its keys, without replacing the active map tool."""

from __future__ import annotations

from collections.abc import Callable

from qgis.core import QgsPointXY
from qgis.gui import QgsMapCanvas, QgsMapToolPan
from qgis.PyQt.QtCore import QEvent, QObject, QPoint, Qt, QTimer, pyqtSignal
from qgis.PyQt.QtWidgets import QApplication

KEY_EVENT_TYPES = (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress)


class CanvasInput(QObject):
    clicked = pyqtSignal(QgsPointXY)  # in the map's CRS, while the pan tool or no tool is active

    def __init__(
        self, parent: QObject, canvas: QgsMapCanvas, handle_key: Callable[[QEvent], bool]
    ) -> None:
        super().__init__(parent)
        self._canvas, self._handle_key = canvas, handle_key
        self._press_position: QPoint | None = None

    def set_enabled(self, is_enabled: bool) -> None:
        for widget in (self._canvas, self._canvas.viewport()):
            (widget.installEventFilter if is_enabled else widget.removeEventFilter)(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in KEY_EVENT_TYPES:
            return self._handle_key(event)
        if watched is not self._canvas.viewport():
            return False
        if event.type() == QEvent.Type.MouseButtonPress:
            tool = self._canvas.mapTool()
            is_panning = tool is None or isinstance(tool, QgsMapToolPan)
            is_candidate = is_panning and event.button() == Qt.MouseButton.LeftButton
            self._press_position = event.pos() if is_candidate else None
        elif event.type() == QEvent.Type.MouseButtonRelease and self._press_position is not None:
            distance_px = (event.pos() - self._press_position).manhattanLength()
            self._press_position = None
            if distance_px < QApplication.startDragDistance():
                point = self._canvas.getCoordinateTransform().toMapCoordinates(event.pos())
                QTimer.singleShot(0, lambda: self.clicked.emit(point))  # after the pan tool
        return False
