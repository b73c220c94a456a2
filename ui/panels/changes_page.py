"""The Changes tab: compares two results, and reviews what changed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from qgis.core import QgsPointXY, QgsProject, QgsVectorLayer
from qgis.gui import QgsCollapsibleGroupBoxBasic, QgsMapCanvas
from qgis.PyQt.QtCore import QEvent, Qt
from qgis.PyQt.QtWidgets import QCheckBox, QComboBox

from ...dbf_plugin.core.inventory_jobs import CHANGE_LEGEND
from ..results.change_session import ChangeSession, list_change_layers
from ..results.renderers import show_change_reviews
from ..results.result_group import ResultGroup
from .change_view import ChangeView
from .compare_form import CompareForm
from .keyboard_page import DECISION_KEYS, KeyboardPage
from .widgets import (
    CoalescingTimer,
    create_column,
    create_label,
    create_row,
    limit_width,
    set_label_text,
)

SessionAction = Callable[[ChangeSession], object]


class ChangesPage(KeyboardPage):
    session: ChangeSession | None

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__(canvas)
        self._layer_id = ""
        self.form = CompareForm()
        self.form_box = QgsCollapsibleGroupBoxBasic("Compare two results")
        create_column(self.form_box, self.form)
        self.combo_box = limit_width(QComboBox())
        self.summary_label, self.position_label = create_label(), create_label()
        self.change_view, self.message_label = ChangeView(canvas), create_label(bold=True)
        self.unobserved_checkbox = QCheckBox("Include unobserved")
        self.decided_checkbox = QCheckBox("Include decided")
        create = self._create_button
        decision_buttons = [
            create(key, title, self._bind(ChangeSession.record_decision, decision))
            for key, (title, decision) in DECISION_KEYS.items()
        ]
        layout = create_column(
            self,
            self.form_box,
            self.combo_box,
            self.summary_label,
            self.position_label,
            self.change_view,
            self.message_label,
            create_row(*decision_buttons),
            create_row(
                create("Left", "Back", self._bind(ChangeSession.move_cursor, -1)),
                create("U", "Undo", self._bind(ChangeSession.undo_edit)),
                create("Right", "Skip", self._bind(ChangeSession.move_cursor, 1)),
            ),
            create_row(self.unobserved_checkbox, self.decided_checkbox),
        )
        layout.setStretchFactor(self.change_view, 1)
        for checkbox in (self.unobserved_checkbox, self.decided_checkbox):
            checkbox.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            checkbox.toggled.connect(lambda: self._apply_action(self._rebuild_queue))
        self.combo_box.activated.connect(
            lambda index: self._select_layer_id(self.combo_box.itemData(index))
        )
        self.form.layer_added.connect(lambda layer: self._select_layer_id(layer.id()))
        self._selection_timer = CoalescingTimer(self, self._update_buttons)
        canvas.selectionChanged.connect(self._selection_timer.schedule)
        QgsProject.instance().layerWillBeRemoved[str].connect(self._release_layer)

    def refresh_layers(self) -> None:
        """Call after the project's layers have changed."""
        if not self.isVisible():
            return
        self.form.set_results(ResultGroup.list_in_project())
        layers = {layer.id(): layer for layer in list_change_layers()}
        if self._layer_id not in layers:
            self._layer_id = next(iter(layers), "")
        self.combo_box.clear()
        for layer_id, layer in layers.items():
            self.combo_box.addItem(layer.name(), layer_id)
        self.combo_box.setCurrentIndex(self.combo_box.findData(self._layer_id))
        self.combo_box.setVisible(bool(layers))
        self._open_session(layers.get(self._layer_id))

    def hideEvent(self, event: QEvent) -> None:
        super().hideEvent(event)
        self.change_view.overlay.clear()

    def _open_session(self, layer: QgsVectorLayer | None) -> None:
        if layer is None or layer.isEditable():
            self.session = None
            self.form_box.setCollapsed(layer is not None)
            self._update_display(
                "Run or open the results of two dates, and compare them."
                if layer is None
                else "The review can resume when you stop editing the layer."
            )
        elif self.session is None or self.session.layer.id() != layer.id():
            self.session = ChangeSession(layer)
            self._rebuild_queue(self.session)
            show_change_reviews(layer)
            self.form_box.setCollapsed(True)
            self._update_display()
        elif not self.change_view.overlay.is_active:
            self.session.refresh_counts()  # the layer may have been edited meanwhile
            self._update_display()

    def _select_layer_id(self, layer_id: str) -> None:
        self._layer_id = layer_id
        for layer in list_change_layers():  # all comparisons share their colors
            node = QgsProject.instance().layerTreeRoot().findLayer(layer.id())
            node.setItemVisibilityChecked(layer.id() == layer_id)
        self.refresh_layers()
        self.setFocus()

    def _release_layer(self, layer_id: str) -> None:
        if self.session and self.session.layer.id() == layer_id:
            self.session = None
            self._update_display("")

    def _rebuild_queue(self, session: ChangeSession) -> None:
        session.rebuild_queue(
            self.unobserved_checkbox.isChecked(), self.decided_checkbox.isChecked()
        )

    def _bind(self, method: Callable[..., None], *arguments: object) -> Callable[[], None]:
        return partial(self._apply_action, lambda session: method(session, *arguments))

    def _cancel_input(self) -> None:
        self._apply_action(lambda session: session.layer.removeSelection(), moves_map=False)

    def _select_clicked_target(self, point: QgsPointXY) -> None:
        if self.session is None:
            return
        area = self._get_click_area(point, self.session.layer.crs())
        if area is not None and self.session.select_target_at(area):
            self._cancel_input()

    def _apply_action(self, action: SessionAction, moves_map: bool = True) -> None:
        self.setFocus()
        if self.session is None:
            return
        try:
            action(self.session)
        except OSError as error:
            set_label_text(
                self.message_label,
                f"The decision was not saved ({error}); free some disk space, or close the "
                f"program that is editing {self.session.layer.name()}.",
            )
            return
        self._update_display(moves_map=moves_map)

    def _update_display(
        self, empty_message: str = "No more changes to review.", moves_map: bool = True
    ) -> None:
        session = self.session
        change = session.get_current_target() if session else None
        set_label_text(self.message_label, "")
        set_label_text(self.summary_label, _summarize_changes(session) if session else "")
        if session and change is not None:
            position = f"{session.index + 1:,} of {len(session.feature_ids):,}"
            set_label_text(self.position_label, position)
            self.change_view.show_change(change, session, moves_map)
        else:
            set_label_text(self.position_label, "")
            self.change_view.show_placeholder(empty_message)
        self._update_buttons()

    def _update_buttons(self) -> None:
        session = self.session
        has_change = bool(session and session.index < len(session.feature_ids))
        selected_count = session.layer.selectedFeatureCount() if session else 0
        enabled_by_key = {
            **dict.fromkeys(DECISION_KEYS, has_change or selected_count > 0),
            "Left": bool(session and session.index > 0),
            "U": bool(session and session.can_undo),
            "Right": has_change,
        }
        for key, is_enabled in enabled_by_key.items():
            self.buttons[key].setEnabled(is_enabled)
        subject = f"{selected_count:,} selected" if selected_count else "change"
        for key, (title, _) in DECISION_KEYS.items():
            self.buttons[key].setText(f"{title} {subject} ({key})")


def _summarize_changes(session: ChangeSession) -> str:
    counts = ", ".join(f"{session.counts[change]:,} {change}" for change in CHANGE_LEGEND)
    return "\n".join([f"{counts}.", *session.notes])
