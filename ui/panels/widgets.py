"""Widget and layout helpers common to the pages."""

from __future__ import annotations

from collections.abc import Callable

from qgis.core import QgsApplication, QgsMapLayerProxyModel
from qgis.gui import QgsMapLayerComboBox
from qgis.PyQt.QtCore import QObject, Qt, QTimer
from qgis.PyQt.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QToolButton,
    QVBoxLayout,
    QWidget,
)


def create_label(text: str = "", bold: bool = False) -> QLabel:
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)  # messages contain user-supplied file names
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    label.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    label.setWordWrap(True)
    label.setMinimumWidth(1)  # a long path must not widen the dock
    if bold:
        label.setStyleSheet("font-weight: bold")
    return label


def set_label_text(label: QLabel, text: str) -> None:
    """Set the text, and hide the label if it is empty."""
    label.setText(text)
    label.setVisible(bool(text))


def limit_width(combo_box: QComboBox) -> QComboBox:
    combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo_box.setMinimumContentsLength(12)
    return combo_box


def create_raster_combo_box(empty_text: str) -> QgsMapLayerComboBox:
    combo_box = limit_width(QgsMapLayerComboBox())
    combo_box.setFilters(QgsMapLayerProxyModel.Filter.RasterLayer)
    combo_box.setAllowEmptyLayer(True, empty_text)
    combo_box.setCurrentIndex(0)
    return combo_box


def create_icon_button(icon_name: str, tooltip: str, callback: Callable[[], object]) -> QToolButton:
    button = QToolButton(toolTip=tooltip, accessibleName=tooltip)
    button.setIcon(QgsApplication.getThemeIcon(icon_name))
    button.clicked.connect(lambda: callback())
    return button


def create_row(*items: QWidget | QLayout) -> QBoxLayout:
    return _populate_layout(QHBoxLayout(), items)


def create_column(
    parent: QWidget, *items: QWidget | QLayout, with_margins: bool = True
) -> QBoxLayout:
    layout = _populate_layout(QVBoxLayout(parent), items)
    if not with_margins:
        layout.setContentsMargins(0, 0, 0, 0)
    return layout


def _populate_layout(layout: QBoxLayout, items: tuple[QWidget | QLayout, ...]) -> QBoxLayout:
    for item in items:
        (layout.addLayout if isinstance(item, QLayout) else layout.addWidget)(item)
    return layout


class CoalescingTimer(QTimer):
    """Coalesces all `schedule` calls within `delay_ms` into one call of `callback`."""

    def __init__(self, parent: QObject, callback: Callable[[], None], delay_ms: int = 0) -> None:
        super().__init__(parent, singleShot=True, interval=delay_ms, timeout=callback)

    def schedule(self, *_: object) -> None:
        if not self.isActive():
            self.start()
