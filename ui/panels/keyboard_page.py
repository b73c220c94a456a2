"""A page whose buttons have single-key shortcuts, which also work on the map."""

from __future__ import annotations

from collections.abc import Callable

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCsException,
    QgsGeometry,
    QgsPointXY,
    QgsRectangle,
)
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import QEvent, Qt
from qgis.PyQt.QtGui import QKeyEvent, QKeySequence
from qgis.PyQt.QtWidgets import QPushButton, QWidget

from ...dbf_plugin.core.review import ACCEPTED, REJECTED
from ..results.geodesy import transform_geometry
from .canvas_input import KEY_EVENT_TYPES, CanvasInput

ARROW_SYMBOLS = {"Left": "←", "Right": "→"}
DECISION_KEYS = {"A": ("Accept", ACCEPTED), "R": ("Reject", REJECTED)}
CLICK_TOLERANCE_PX = 8


class KeyboardPage(QWidget):
    session: object = None  # keys are handled only while there is one

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__()
        self._canvas = canvas
        self.buttons: dict[str, QPushButton] = {}
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self._canvas_input = CanvasInput(self, canvas, self._handle_key)
        self._canvas_input.clicked.connect(self._select_clicked_target)

    def showEvent(self, _: QEvent) -> None:
        self._canvas_input.set_enabled(True)

    def hideEvent(self, _: QEvent) -> None:
        self._canvas_input.set_enabled(False)

    def event(self, event: QEvent) -> bool:
        is_handled = event.type() in KEY_EVENT_TYPES and self._handle_key(event)
        return is_handled or bool(super().event(event))

    def _cancel_input(self) -> None:
        """Handle Esc."""
        raise NotImplementedError

    def _select_clicked_target(self, point: QgsPointXY) -> None:
        raise NotImplementedError

    def _get_click_area(
        self, point: QgsPointXY, crs: QgsCoordinateReferenceSystem
    ) -> QgsGeometry | None:
        """Return None if `point`, in the map's CRS, is outside the domain of `crs`."""
        size = CLICK_TOLERANCE_PX * self._canvas.mapUnitsPerPixel()
        area = QgsGeometry.fromRect(QgsRectangle.fromCenterAndSize(point, size, size))
        try:
            return transform_geometry(area, self._canvas.mapSettings().destinationCrs(), crs)
        except QgsCsException:
            return None

    def _create_button(self, key: str, title: str, action: Callable[[], None]) -> QPushButton:
        button = self.buttons[key] = QPushButton(f"{title} ({ARROW_SYMBOLS.get(key, key)})")
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        button.clicked.connect(lambda: action())
        return button

    def _handle_key(self, event: QKeyEvent) -> bool:
        key = _get_key_name(event)
        if self.session is None or key not in (*self.buttons, "Esc"):
            return False
        event.accept()  # overrides QGIS's single-key shortcuts
        if event.type() == QEvent.Type.KeyPress:
            if key == "Esc":
                self._cancel_input()
            elif key in ARROW_SYMBOLS or not event.isAutoRepeat():  # only navigation auto-repeats
                self.buttons[key].click()
        return True


def _get_key_name(event: QKeyEvent) -> str:
    """Return "" if a modifier is held, except Shift, which some layouts require for digits."""
    is_unmodified = not event.modifiers() & (
        Qt.KeyboardModifier.ControlModifier
        | Qt.KeyboardModifier.AltModifier
        | Qt.KeyboardModifier.MetaModifier
    )
    return str(QKeySequence(event.key()).toString()) if is_unmodified else ""
