"""Displays the target under review: its attributes, image chips and map highlight."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsCoordinateReferenceSystem, QgsFeature, QgsRectangle, QgsReferencedRectangle
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import QEvent
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QBoxLayout, QCheckBox, QSizePolicy, QWidget

from ...dbf_plugin.core.appearance import CLASS_COLORS
from ..results.geodesy import find_utm_crs, transform_geometry
from ..results.imagery import ImageryLocator
from ..results.result_group import ResultGroup
from ..settings import read_setting, write_setting
from .chip_view import MIN_CHIP_SIZE_PX, ChipView
from .map_overlay import MapOverlay
from .widgets import CoalescingTimer, create_column, create_label

MODALITY_TITLES = {"optical": "Optical", "sar": "SAR"}
MIN_CHIP_SIZE_M, CHIP_TO_TARGET_RATIO = 180, 1.5
MIN_MAP_SIZE_M, MAP_TO_TARGET_RATIO = 1000, 4
RESIZE_DELAY_MS = 50
MEASURE_TEMPLATES = {
    "length_m": "{:,.0f} m long",
    "bearing": "bearing {:.0f}°",
    "diameter_m": "{:,.0f} m across",
}


class TargetView(QWidget):
    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__()
        self._canvas, self.overlay, self.imagery = canvas, MapOverlay(canvas), ImageryLocator()
        self._shown: tuple[QgsFeature, QgsCoordinateReferenceSystem, ResultGroup] | None = None
        self.chip_views = {modality: ChipView(title) for modality, title in MODALITY_TITLES.items()}
        self.heading_label, self.details_label = create_label(bold=True), create_label()
        self.follow_checkbox = QCheckBox(
            "The map follows", checked=read_setting("map_follows", True)
        )
        self.follow_checkbox.toggled.connect(
            lambda is_checked: write_setting("map_follows", is_checked)
        )
        self._chip_area = QWidget(minimumHeight=MIN_CHIP_SIZE_PX)
        self._chip_area.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._chip_layout = create_column(
            self._chip_area, *self.chip_views.values(), with_margins=False
        )
        self._chip_layout.setSpacing(2)
        layout = create_column(
            self, self._chip_area, self.heading_label, self.details_label, with_margins=False
        )
        layout.setStretch(0, 1)
        self._resize_timer = CoalescingTimer(self, self._render_chips, RESIZE_DELAY_MS)
        for chip_view in self.chip_views.values():
            chip_view.installEventFilter(self)

    def eventFilter(self, _: QWidget, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._resize_timer.schedule()
        return False

    def show_target(
        self,
        target: QgsFeature,
        crs: QgsCoordinateReferenceSystem,
        result: ResultGroup,
        moves_map: bool = True,
    ) -> None:
        attributes = dict(zip(target.fields().names(), target.attributes()))
        score_text = f"score {attributes['score']:.2f}" if attributes["score"] else "drawn by hand"
        class_title = str(attributes["class"]).replace("_", " ").capitalize()
        self.heading_label.setText(
            ", ".join(filter(None, (class_title, score_text, attributes["review"] or None)))
        )
        self.details_label.setText(describe_target(attributes))
        self._shown = (target, crs, result)
        self._render_chips()
        self.overlay.highlight_geometry(target.geometry(), crs)
        if moves_map:
            move_map_to_target(self._canvas, target, crs)

    def show_placeholder(self, message: str, details: str = "") -> None:
        self._shown = None
        self.heading_label.setText(message)
        self.details_label.setText(details)
        self.overlay.clear()
        for chip_view in self.chip_views.values():
            chip_view.clear_chip()

    def _render_chips(self) -> None:
        if self._shown is None or not self.isVisible() or not self._shown[2].get_class_layers():
            return
        target, crs, result = self._shown
        is_wide = self._chip_area.width() > self._chip_area.height()
        self._chip_layout.setDirection(
            QBoxLayout.Direction.LeftToRight if is_wide else QBoxLayout.Direction.TopToBottom
        )
        extent = frame_chip(target, crs)
        geometry = transform_geometry(target.geometry(), crs, extent.crs())
        color = QColor(*CLASS_COLORS[target["class"]])
        inputs = result.provenance.get("inputs") or MODALITY_TITLES
        for modality, chip_view in self.chip_views.items():
            chip_view.setVisible(modality in inputs)  # a single sensor's chip fills the area
            chip_view.show_target(
                self.imagery.find_for_target(result, target, modality),
                geometry,
                extent,
                extent.crs(),
                color,
            )


def move_map_to_target(
    canvas: QgsMapCanvas, target: QgsFeature, crs: QgsCoordinateReferenceSystem
) -> None:
    if read_setting("map_follows", True):
        canvas.setReferencedExtent(_frame_target(target, crs, MAP_TO_TARGET_RATIO, MIN_MAP_SIZE_M))
        canvas.refresh()


def frame_chip(target: QgsFeature, crs: QgsCoordinateReferenceSystem) -> QgsReferencedRectangle:
    return _frame_target(target, crs, CHIP_TO_TARGET_RATIO, MIN_CHIP_SIZE_M)


def _frame_target(
    target: QgsFeature, crs: QgsCoordinateReferenceSystem, ratio: float, min_size_m: float
) -> QgsReferencedRectangle:
    """Return an extent around `target`, in the local UTM zone."""
    utm_crs = find_utm_crs(target.geometry().boundingBox().center(), crs)
    box = transform_geometry(target.geometry(), crs, utm_crs).boundingBox()
    sizes_m = (max(ratio * size_m, min_size_m) for size_m in (box.width(), box.height()))
    return QgsReferencedRectangle(QgsRectangle.fromCenterAndSize(box.center(), *sizes_m), utm_crs)


def describe_target(attributes: dict[str, Any]) -> str:
    parts = [
        template.format(value)
        for name, template in MEASURE_TEMPLATES.items()
        if isinstance(value := attributes.get(name), float)
    ]
    if not parts and attributes.get("width_m") and attributes.get("height_m"):
        parts.append(f"{attributes['width_m']:,.0f} by {attributes['height_m']:,.0f} m")
    if attributes.get("area_m2"):
        parts.append(f"{attributes['area_m2']:,.0f} m²")
    if attributes.get("sar_share"):
        parts.append(f"{attributes['sar_share']:.0%} from SAR")
    identifiers = [
        str(attributes[name]) for name in ("target_id", "site_id") if attributes.get(name)
    ]
    return "\n".join(filter(None, (", ".join(parts), " in ".join(identifiers))))
