"""Temporary map tools for drawing, and a rubber band that highlights a geometry."""

from __future__ import annotations

from collections.abc import Callable

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsRectangle,
    QgsReferencedRectangle,
    QgsWkbTypes,
)
from qgis.gui import QgsMapCanvas, QgsMapTool, QgsMapToolExtent, QgsRubberBand
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QColor

from ..results.footprints import Footprint
from .footprint_tool import FootprintTool


class MapOverlay:
    def __init__(self, canvas: QgsMapCanvas) -> None:
        self._canvas = canvas
        self._rubber_band: QgsRubberBand | None = None
        self._previous_tool: QgsMapTool | None = None
        self._on_drawn: Callable[[QgsReferencedRectangle], None] = lambda _: None
        self._tool = QgsMapToolExtent(canvas)
        self._tool.extentChanged.connect(self._finish_drawing)
        self.footprint_tool = FootprintTool(canvas)

    @property
    def is_drawing(self) -> bool:
        return self._canvas.mapTool() in (self._tool, self.footprint_tool)

    @property
    def is_active(self) -> bool:
        return self._rubber_band is not None or self.is_drawing

    def request_rectangle(self, on_drawn: Callable[[QgsReferencedRectangle], None]) -> None:
        self._on_drawn = on_drawn
        self._activate_tool(self._tool)

    def request_footprint(self, class_name: str, on_drawn: Callable[[Footprint], None]) -> None:
        self._activate_tool(self.footprint_tool)
        self.footprint_tool.start_shape(class_name, on_drawn)

    def highlight_geometry(self, geometry: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> None:
        if self._rubber_band is None:
            self._rubber_band = QgsRubberBand(
                self._canvas, QgsWkbTypes.GeometryType.PolygonGeometry
            )
            self._rubber_band.setFillColor(QColor(0, 0, 0, 0))
            self._rubber_band.setStrokeColor(QColor("white"))
            self._rubber_band.setSecondaryStrokeColor(QColor("black"))
            self._rubber_band.setLineStyle(Qt.PenStyle.DashLine)
            self._rubber_band.setWidth(2)
        self._rubber_band.setToGeometry(geometry, crs)

    def clear(self) -> None:
        self.stop_drawing()
        if self._rubber_band is not None:
            self._canvas.scene().removeItem(self._rubber_band)
            self._rubber_band = None

    def stop_drawing(self) -> None:
        if self.is_drawing:
            self._canvas.unsetMapTool(self._canvas.mapTool())
            if self._previous_tool is not None:
                self._canvas.setMapTool(self._previous_tool)

    def _activate_tool(self, tool: QgsMapTool) -> None:
        if not self.is_drawing:
            self._previous_tool = self._canvas.mapTool()
            self._canvas.setMapTool(tool)

    def _finish_drawing(self, rectangle: QgsRectangle) -> None:
        if not rectangle.isEmpty():  # a click without a drag gives an empty one
            self.stop_drawing()
            self._on_drawn(
                QgsReferencedRectangle(rectangle, self._canvas.mapSettings().destinationCrs())
            )
