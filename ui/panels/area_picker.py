"""Selects the area of interest."""

from __future__ import annotations

from qgis.core import (
    QgsGeometry,
    QgsMapLayer,
    QgsMapLayerProxyModel,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsReferencedRectangle,
)
from qgis.gui import QgsMapCanvas, QgsMapLayerComboBox
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QWidget

from ..algorithms.base import Parameters
from ..settings import read_setting, write_setting
from .map_overlay import MapOverlay
from .widgets import create_column, create_icon_button, create_row, limit_width

FULL_EXTENT, MAP_VIEW, DRAWN_RECTANGLE, SELECTED_POLYGONS = MODES = (
    "Whole images",
    "Current map view",
    "Drawn rectangle",
    "Selected polygons",
)


class AreaPicker(QWidget):
    changed = pyqtSignal()

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__()
        self._canvas, self._overlay = canvas, MapOverlay(canvas)
        self._rectangle: QgsReferencedRectangle | None = None
        self.mode = limit_width(QComboBox())
        self.mode.addItems(MODES)
        self.mode.setCurrentText(read_setting("area", FULL_EXTENT))
        self.polygon_layer = limit_width(QgsMapLayerComboBox())
        self.polygon_layer.setFilters(QgsMapLayerProxyModel.Filter.PolygonLayer)
        self.draw_button = create_icon_button(
            "mActionSelectRectangle.svg", "Draw the area on the map", self._start_drawing
        )
        create_column(
            self, create_row(self.mode, self.draw_button), self.polygon_layer, with_margins=False
        )
        self.setFocusProxy(self.mode)

        self.mode.currentTextChanged.connect(self._apply_mode)
        self.mode.activated.connect(self._draw_if_needed)
        self.polygon_layer.layerChanged.connect(self._on_selection_changed)
        canvas.selectionChanged.connect(self._on_selection_changed)
        canvas.extentsChanged.connect(self._on_extent_changed)
        self._apply_mode()

    def get_parameters(self) -> Parameters:
        mode, layer = self.mode.currentText(), self.polygon_layer.currentLayer()
        if mode == MAP_VIEW:
            crs = self._canvas.mapSettings().destinationCrs()
            return {"EXTENT": QgsReferencedRectangle(self._canvas.extent(), crs)}
        if mode == DRAWN_RECTANGLE:
            if self._rectangle is None:
                raise QgsProcessingException("No area is drawn; drag a rectangle on the map.")
            return {"EXTENT": self._rectangle}
        if mode == SELECTED_POLYGONS:
            if layer is None or not layer.selectedFeatureCount():
                raise QgsProcessingException("No polygons are selected; select some on the map.")
            return {"AOI": QgsProcessingFeatureSourceDefinition(layer.id(), True)}
        return {}

    def clear_rectangle(self) -> None:
        self._rectangle = None
        self._overlay.clear()

    def _apply_mode(self) -> None:
        mode = self.mode.currentText()
        write_setting("area", mode)
        self.polygon_layer.setVisible(mode == SELECTED_POLYGONS)
        if mode != DRAWN_RECTANGLE:
            self.clear_rectangle()
        self.changed.emit()

    def _draw_if_needed(self) -> None:
        if self.mode.currentText() == DRAWN_RECTANGLE and self._rectangle is None:
            self._start_drawing()

    def _start_drawing(self) -> None:
        self.mode.setCurrentText(DRAWN_RECTANGLE)
        self._overlay.request_rectangle(self._set_rectangle)

    def _set_rectangle(self, rectangle: QgsReferencedRectangle) -> None:
        self._rectangle = rectangle
        self._overlay.highlight_geometry(QgsGeometry.fromRect(rectangle), rectangle.crs())
        self.changed.emit()

    def _on_extent_changed(self) -> None:
        if self.mode.currentText() == MAP_VIEW:
            self.changed.emit()

    def _on_selection_changed(self, layer: QgsMapLayer | None) -> None:
        listed_layers = map(self.polygon_layer.layer, range(self.polygon_layer.count()))
        if layer is not None and layer in listed_layers and layer.selectedFeatureCount():
            self.polygon_layer.setLayer(layer)
        if self.mode.currentText() == SELECTED_POLYGONS:
            self.changed.emit()
