"""The confidence slider, the class toggles with their counts, and the style toggle."""

from __future__ import annotations

from functools import partial

from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QIcon, QPixmap
from qgis.PyQt.QtWidgets import QCheckBox, QLabel, QSlider, QWidget

from ...dbf_plugin.core.appearance import CLASS_LEGEND, CLASS_TITLES
from ...dbf_plugin.core.job import MIN_SAVED_SCORE
from ..results.observation import format_count
from ..results.result_group import ResultGroup
from ..settings import read_setting, write_setting
from .widgets import CoalescingTimer, create_column, create_icon_button, create_row

DEFAULT_SLIDER_POSITION = 0.3


class ResultFilter(QWidget):
    """Without a current result, `confidence` applies to the next run."""

    changed = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self._result: ResultGroup | None = None
        self.confidence = read_setting("confidence", 0.0) or None
        self.slider = QSlider(
            Qt.Orientation.Horizontal, minimum=round(100 * MIN_SAVED_SCORE), maximum=99
        )
        self.confidence_label = QLabel()
        self.reset_button = create_icon_button(
            "mActionUndo.svg",
            "Use the default threshold of each class",
            partial(self._set_confidence, None),
        )
        self.class_checkboxes = {
            class_name: QCheckBox(title) for class_name, title in CLASS_TITLES.items()
        }
        self.sar_share_checkbox = QCheckBox("Colour by reliance on SAR")
        create_column(
            self,
            self.confidence_label,
            create_row(self.slider, self.reset_button),
            *self.class_checkboxes.values(),
            self.sar_share_checkbox,
            with_margins=False,
        )

        self._filter_timer = CoalescingTimer(self, self._apply_filter)
        self.slider.valueChanged.connect(lambda percent: self._set_confidence(percent / 100))
        self.sar_share_checkbox.clicked.connect(self._set_sar_share_style)
        for class_name, checkbox in self.class_checkboxes.items():
            swatch = QPixmap(10, 10)
            swatch.fill(QColor(*CLASS_LEGEND[class_name][1]))
            checkbox.setIcon(QIcon(swatch))
            checkbox.clicked.connect(partial(self._set_class_visible, class_name))

    def set_result(self, result: ResultGroup | None) -> None:
        self._result = result
        if result and not self._filter_timer.isActive():
            self.confidence = result.confidence
        layers, visible_classes = (
            (result.get_class_layers(), result.list_visible_classes()) if result else ({}, [])
        )
        for class_name, checkbox in self.class_checkboxes.items():
            checkbox.setVisible(class_name in layers)
            checkbox.setChecked(class_name in visible_classes)
            if result and class_name in layers:
                count = layers[class_name].featureCount()
                count_text = format_count(result.provenance, class_name, count)
                # A checkbox does not wrap, so a long text would widen the dock.
                checkbox.setText(f"{CLASS_TITLES[class_name]}: " + count_text.replace("; ", ";\n"))
        self.sar_share_checkbox.setVisible(bool(result))
        self.sar_share_checkbox.setChecked(bool(result and result.has_sar_share_style))
        thresholds = result.thresholds if result else {}
        tooltip = "\n".join(
            f"{CLASS_TITLES[class_name]}: {value:.2f}" for class_name, value in thresholds.items()
        )
        self.confidence_label.setToolTip(tooltip)
        values = sorted(thresholds.values()) or [self.confidence or 0]
        value_range = " to ".join(dict.fromkeys(f"{values[index]:.2f}" for index in (0, -1)))
        self.confidence_label.setText(
            f"Confidence: {value_range if self.confidence else 'per-class defaults'}"
        )
        self.slider.setDisabled(bool(result and result.is_being_edited))
        self.reset_button.setEnabled(self.slider.isEnabled() and self.confidence is not None)
        position = self.confidence or min(thresholds.values(), default=DEFAULT_SLIDER_POSITION)
        min_score = max(MIN_SAVED_SCORE, min(result.min_scores.values()) if result else 0)
        self.slider.blockSignals(True)
        self.slider.setMinimum(round(100 * min_score))
        self.slider.setValue(round(100 * position))
        self.slider.blockSignals(False)

    def _set_confidence(self, confidence: float | None) -> None:
        self.confidence = confidence
        write_setting("confidence", confidence or 0.0)
        self._filter_timer.schedule()

    def _apply_filter(self) -> None:
        if self._result:
            self._result.apply_confidence(self.confidence)
        self.changed.emit()

    def _set_class_visible(self, class_name: str, is_visible: bool) -> None:
        if self._result:
            self._result.set_class_visible(class_name, is_visible)

    def _set_sar_share_style(self, is_enabled: bool) -> None:
        if self._result:
            self._result.set_sar_share_style(is_enabled)
