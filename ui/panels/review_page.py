"""The Review tab: keyboard-driven review of a result's targets."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from qgis.core import QgsPointXY
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import QEvent, Qt, pyqtSignal
from qgis.PyQt.QtWidgets import QCheckBox, QPushButton

from ...dbf_plugin.core.classes import CLASS_NAMES
from ...dbf_plugin.core.review import ACCEPTED, REJECTED
from ..results.footprints import Footprint
from ..results.observation import describe_observation
from ..results.result_group import ResultGroup
from ..results.review_session import ReviewSession
from .keyboard_page import DECISION_KEYS, KeyboardPage
from .target_view import TargetView
from .widgets import CoalescingTimer, create_column, create_label, create_row, set_label_text

SessionAction = Callable[[ReviewSession], None]
FootprintEdit = Callable[[ReviewSession, Footprint], None]
CLASS_KEYS = {str(number): name for number, name in enumerate(CLASS_NAMES, 1)}
SITE_KEYS = {"S": ("Accept site", ACCEPTED), "X": ("Reject site", REJECTED)}
DRAWING_INSTRUCTIONS = {
    "bridge": "Bridge: drag along the deck from end to end, then click its edge.",
    "port": "Port: click each corner, then right-click.",
    "oil_tank": "Oil tank: drag across it from edge to edge.",
}


class ReviewPage(KeyboardPage):
    session: ReviewSession | None
    result_edited = pyqtSignal()

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__(canvas)
        self._drawing_edit: FootprintEdit = ReviewSession.add_target
        self.target_view = TargetView(canvas)
        self.position_label, self.message_label = create_label(), create_label(bold=True)
        self.include_decided_checkbox = QCheckBox("Include decided")
        self.include_decided_checkbox.toggled.connect(lambda: self._apply_action(lambda _: None))
        checkboxes = (self.target_view.follow_checkbox, self.include_decided_checkbox)
        layout = create_column(
            self,
            self.position_label,
            self.target_view,
            self.message_label,
            *(create_row(*buttons) for buttons in self._create_button_rows()),
            create_row(*checkboxes),
        )
        layout.setStretch(1, 1)
        for checkbox in checkboxes:
            checkbox.setFocusPolicy(Qt.FocusPolicy.NoFocus)

        self._selection_timer = CoalescingTimer(self, self._update_buttons)
        canvas.selectionChanged.connect(self._selection_timer.schedule)
        self.target_view.overlay.footprint_tool.rejected.connect(self._show_message)

    def set_result(self, result: ResultGroup | None, empty_message: str) -> None:
        """Open `result` if this page is visible; display `empty_message` if it is None."""
        if self.session and (result is None or result.path != self.session.result.path):
            self.session = None
        if not self.isVisible():
            return
        try:
            if result and self.session is None:
                self.session = ReviewSession(result)
        except OSError as error:
            empty_message = str(error)
        if self.session is None:
            self._update_display(empty_message)
        elif (
            self.session.update_queue(self.include_decided_checkbox.isChecked())
            or not self.target_view.overlay.is_active
        ):
            self._update_display()

    def hideEvent(self, event: QEvent) -> None:
        super().hideEvent(event)
        self.target_view.overlay.clear()

    def refresh_target(self) -> None:
        """Call after the attributes of the result's targets have changed."""
        if self.session and self.isVisible() and not self.target_view.overlay.is_drawing:
            self._update_display(moves_map=False)

    def _create_button_rows(self) -> list[list[QPushButton]]:
        def bind_edit(edit: Callable[..., None], **arguments: str) -> Callable[[], None]:
            return partial(self._apply_edit, partial(edit, **arguments))

        create, start_drawing = self._create_button, self._start_drawing
        return [
            [
                create(key, title, bind_edit(ReviewSession.record_decision, decision=decision))
                for key, (title, decision) in DECISION_KEYS.items()
            ],
            [
                create(key, title, bind_edit(ReviewSession.record_site_decision, decision=decision))
                for key, (title, decision) in SITE_KEYS.items()
            ],
            [
                create(key, name.replace("_", " ").capitalize(), partial(self._choose_class, name))
                for key, name in CLASS_KEYS.items()
            ],
            [
                create("D", "Redraw", partial(start_drawing, ReviewSession.redraw_target)),
                create("N", "Add missed", partial(start_drawing, ReviewSession.add_target)),
            ],
            [
                create("Left", "Back", partial(self._move_cursor, -1)),
                create("U", "Undo", bind_edit(ReviewSession.undo_edit)),
                create("Right", "Skip", partial(self._move_cursor, 1)),
            ],
        ]

    def _move_cursor(self, offset: int) -> None:
        self._apply_action(lambda session: session.move_cursor(offset))

    def _choose_class(self, class_name: str) -> None:
        if self.target_view.overlay.is_drawing:
            self._start_drawing(self._drawing_edit, class_name)
        else:
            self._apply_edit(lambda session: session.record_decision(ACCEPTED, class_name))

    def _cancel_input(self) -> None:
        if self.session and not self.target_view.overlay.is_drawing:
            self.session.result.clear_selection()
        self._apply_action(lambda _: None, moves_map=False)

    def _select_clicked_target(self, point: QgsPointXY) -> None:
        if self.session is None or not self.session.result.is_visible:
            return
        area = self._get_click_area(point, self.session.layer.crs())
        if area is not None and self.session.select_target_at(area):
            self.session.result.clear_selection()
            self._update_display(moves_map=False)

    def _start_drawing(self, edit: FootprintEdit, class_name: str | None = None) -> None:
        def on_drawn(footprint: Footprint) -> None:
            self._apply_edit(lambda session: edit(session, footprint))

        if self.session is None:
            return
        self.setFocus()
        self._drawing_edit, class_name = edit, class_name or self.session.last_class_name
        self._show_message(
            f"{DRAWING_INSTRUCTIONS[class_name]} 1, 2 or 3 changes the class; Esc cancels."
        )
        self.target_view.overlay.request_footprint(class_name, on_drawn)
        self._update_buttons()

    def _apply_edit(self, action: SessionAction) -> None:
        self._apply_action(action)
        self.result_edited.emit()

    def _apply_action(self, action: SessionAction, moves_map: bool = True) -> None:
        self.target_view.overlay.stop_drawing()
        self.setFocus()
        if self.session is None:
            return
        try:
            action(self.session)
        except OSError as error:
            self._show_message(
                f"The decision was not saved ({error}); free some disk space, or close the "
                f"program that is editing {self.session.result.path.name}.",
            )
            return
        self.session.update_queue(self.include_decided_checkbox.isChecked())
        self._update_display(moves_map=moves_map)

    def _show_message(self, message: str) -> None:
        set_label_text(self.message_label, message)

    def _update_display(
        self, empty_message: str = "No more targets to review.", moves_map: bool = True
    ) -> None:
        session = self.session
        target = session.get_current_target() if session else None
        self._show_message("")
        self.position_label.setText(session.result.title if session else "")
        if session and target is not None:
            self.position_label.setText(
                f"{session.index + 1:,} of {len(session.feature_ids):,}: {session.result.title}"
            )
            crs = session.store.layer.crs()
            self.target_view.show_target(target, crs, session.result, moves_map)
        else:
            sentences = describe_observation(session.result.provenance) if session else []
            self.target_view.show_placeholder(empty_message, "\n".join(sentences))
        self._update_buttons()

    def _update_buttons(self) -> None:
        """Name on each decision button the number of targets that it decides."""
        session = self.session if self.isVisible() else None
        has_target = bool(session and session.get_current_target() is not None)
        selected_count = len(session.result.list_selected_ids()) if session else 0
        site_count = len(session.list_site_ids()) if session else 0
        can_decide = has_target or selected_count > 0
        enabled_by_key = {
            **dict.fromkeys(DECISION_KEYS, can_decide),
            **dict.fromkeys(CLASS_KEYS, can_decide or self.target_view.overlay.is_drawing),
            **dict.fromkeys(SITE_KEYS, site_count > 0),
            **dict.fromkeys(("D", "Right"), has_target),
            "N": session is not None,
            "Left": bool(session and session.index > 0),
            "U": bool(session and session.store.can_undo),
        }
        for key, is_enabled in enabled_by_key.items():
            self.buttons[key].setEnabled(is_enabled)
        for keys, suffix in (
            (DECISION_KEYS, f" {selected_count:,} selected" if selected_count else ""),
            (SITE_KEYS, f": {site_count:,}" if site_count else ""),
        ):
            for key, (title, _) in keys.items():
                self.buttons[key].setText(f"{title}{suffix} ({key})")
