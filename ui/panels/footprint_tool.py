"""The map tool for drawing a deck, a circle or an outline."""

from __future__ import annotations

from collections.abc import Callable

from qgis.core import QgsCsException, QgsPointXY, QgsWkbTypes
from qgis.gui import QgsMapCanvas, QgsMapMouseEvent, QgsMapTool, QgsRubberBand
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor

from ...dbf_plugin.core.appearance import CLASS_COLORS
from ..results.footprints import POINT_COUNTS, Footprint, build_footprint

MIN_POINT_SPACING_PX = 3


class FootprintTool(QgsMapTool):
    """A click adds one point, and a drag adds its two ends. A right click closes an outline."""

    rejected = pyqtSignal(str)

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__(canvas)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self._class_name = ""
        self._on_drawn: Callable[[Footprint], None] = lambda _: None
        self._points: list[QgsPointXY] = []
        self._rubber_band: QgsRubberBand | None = None

    def start_shape(self, class_name: str, on_drawn: Callable[[Footprint], None]) -> None:
        self._class_name, self._on_drawn = class_name, on_drawn
        self._discard_points()

    def deactivate(self) -> None:
        self._discard_points()
        super().deactivate()

    def canvasPressEvent(self, event: QgsMapMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._add_point(event.mapPoint())

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        required_count = POINT_COUNTS.get(self._class_name)
        if event.button() == Qt.MouseButton.LeftButton:
            self._add_point(event.mapPoint())
            if len(self._points) == required_count:
                self._finish_shape()
        elif event.button() == Qt.MouseButton.RightButton and required_count is None:
            self._finish_shape()

    def canvasMoveEvent(self, event: QgsMapMouseEvent) -> None:
        if not self._points or not (footprint := self._build([*self._points, event.mapPoint()])):
            return
        if self._rubber_band is None:
            polygon_type = QgsWkbTypes.GeometryType.PolygonGeometry
            self._rubber_band = QgsRubberBand(self.canvas(), polygon_type)
            self._rubber_band.setStrokeColor(QColor(*CLASS_COLORS[self._class_name]))
            self._rubber_band.setFillColor(QColor(*CLASS_COLORS[self._class_name], 40))
            self._rubber_band.setWidth(2)
        self._rubber_band.setToGeometry(footprint.geometry, footprint.crs)

    def _add_point(self, point: QgsPointXY) -> None:
        min_spacing = MIN_POINT_SPACING_PX * self.canvas().mapUnitsPerPixel()
        is_distinct = not self._points or self._points[-1].distance(point) >= min_spacing
        if is_distinct and len(self._points) != POINT_COUNTS.get(self._class_name):
            self._points.append(point)

    def _build(self, points: list[QgsPointXY]) -> Footprint | None:
        crs = self.canvas().mapSettings().destinationCrs()
        try:
            return build_footprint(self._class_name, points, crs)
        except QgsCsException:  # a point is outside the domain of the map's CRS
            return None

    def _finish_shape(self) -> None:
        footprint = self._build(self._points) if len(self._points) > 1 else None
        self._discard_points()
        if footprint and footprint.geometry.area() > 0 and footprint.geometry.isGeosValid():
            self._on_drawn(footprint)
        else:
            self.rejected.emit("The outline has no area or crosses itself; draw it again.")

    def _discard_points(self) -> None:
        self._points = []
        if self._rubber_band is not None:
            self.canvas().scene().removeItem(self._rubber_band)
            self._rubber_band = None
