"""Displays the change under review, with a chip of each date and sensor."""

from __future__ import annotations

from itertools import product

from qgis.core import QgsCoordinateReferenceSystem, QgsFeature, QgsGeometry
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import QEvent
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QGridLayout, QSizePolicy, QWidget

from ...dbf_plugin.core.inventory_jobs import CHANGE_LEGEND, REASON_DESCRIPTIONS, UNCHANGED
from ..results.change_session import EPOCHS, ChangeSession, get_decision
from ..results.decisions import get_attribute
from ..results.geodesy import WGS84_CRS, transform_geometry
from ..results.imagery import ImageryLocator, get_input_record
from .chip_view import MIN_CHIP_SIZE_PX, ChipView
from .map_overlay import MapOverlay
from .target_view import (
    MODALITY_TITLES,
    RESIZE_DELAY_MS,
    describe_target,
    frame_chip,
    move_map_to_target,
)
from .widgets import CoalescingTimer, create_column, create_label

FIELD_SUFFIXES = {"before": "bef", "after": "aft"}


class ChangeView(QWidget):
    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__()
        self._canvas, self.overlay, self.imagery = canvas, MapOverlay(canvas), ImageryLocator()
        self._shown: tuple[QgsFeature, ChangeSession] | None = None
        self.heading_label, self.details_label = create_label(bold=True), create_label()
        self._resize_timer = CoalescingTimer(self, self._render_chips, RESIZE_DELAY_MS)
        chip_area = QWidget(minimumHeight=2 * MIN_CHIP_SIZE_PX + 2)
        chip_area.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        grid = QGridLayout(chip_area, spacing=2)
        grid.setContentsMargins(0, 0, 0, 0)
        self.chip_views: dict[tuple[str, str], ChipView] = {}
        for index, (modality, epoch) in enumerate(product(MODALITY_TITLES, EPOCHS)):
            chip_view = self.chip_views[epoch, modality] = ChipView(MODALITY_TITLES[modality])
            chip_view.installEventFilter(self)
            grid.addWidget(chip_view, *divmod(index, len(EPOCHS)))
        layout = create_column(
            self, chip_area, self.heading_label, self.details_label, with_margins=False
        )
        layout.setStretch(0, 1)

    def eventFilter(self, _: QWidget, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._resize_timer.schedule()
        return False

    def show_change(self, change: QgsFeature, session: ChangeSession, moves_map: bool) -> None:
        attributes = dict(zip(change.fields().names(), change.attributes()))
        subject = f"{change['change']} {change['class']}".replace("_", " ").capitalize()
        self.heading_label.setText(", ".join(filter(None, (subject, get_decision(change)))))
        scores = [
            f"{score:.2f} {epoch}"
            for epoch, suffix in FIELD_SUFFIXES.items()
            if isinstance(score := attributes.get(f"score_{suffix}"), float)
        ]
        reason = REASON_DESCRIPTIONS.get(str(change["reason"]), "")
        evidence = "; ".join(filter(None, (reason, f"score {', '.join(scores)}" if scores else "")))
        self.details_label.setText(f"{evidence}\n{describe_target(attributes)}".strip())
        self._shown = (change, session)
        self._render_chips()
        self.overlay.highlight_geometry(change.geometry(), session.layer.crs())
        if moves_map:
            move_map_to_target(self._canvas, change, session.layer.crs())

    def show_placeholder(self, message: str) -> None:
        self._shown = None
        self.heading_label.setText(message)
        self.details_label.setText("")
        self.overlay.clear()
        for chip_view in self.chip_views.values():
            chip_view.clear_chip()

    def _render_chips(self) -> None:
        if self._shown is None or not self.isVisible():
            return
        change, session = self._shown
        crs = session.layer.crs()
        extent = frame_chip(change, crs)
        geometry = transform_geometry(change.geometry(), crs, extent.crs())
        color = QColor(*CHANGE_LEGEND.get(str(change["change"]), CHANGE_LEGEND[UNCHANGED])[1])
        wgs84 = QgsCoordinateReferenceSystem(WGS84_CRS)
        center = transform_geometry(change.geometry().centroid(), crs, wgs84)
        is_after = get_attribute(change, "id_aft") == get_attribute(change, "target_id")
        for (epoch, modality), chip_view in self.chip_views.items():
            provenance = session.epochs[epoch]
            [other_provenance] = [session.epochs[other] for other in EPOCHS if other != epoch]
            record = get_input_record(provenance, modality)
            has_sensor = bool(record or get_input_record(other_provenance, modality))
            chip_view.setVisible(has_sensor or not provenance.get("inputs"))
            chip_view.caption = (
                f"{epoch.capitalize()}: {record.get('date') or MODALITY_TITLES[modality]}"
            )
            # The footprint lies where one date shows it; the other image may be shifted.
            direction = (epoch == "after") - is_after
            shifted = QgsGeometry(geometry)
            shifted.translate(*(direction * offset for offset in session.shift_m))
            layer = self.imagery.find_for_date(provenance, other_provenance, modality, center)
            chip_view.show_target(layer, shifted, extent, extent.crs(), color)
