"""The "Detect targets" dock, which coordinates the state of its pages."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsProject
from qgis.gui import QgisInterface, QgsDockWidget, QgsScrollArea
from qgis.PyQt.QtWidgets import QFrame, QTabWidget

from ..engine.background_task import BackgroundTask
from ..engine.interpreter import EngineMissingError, find_engine_python
from .changes_page import ChangesPage
from .detect_page import DetectPage
from .engine_page import EnginePage
from .review_page import ReviewPage

MIN_WIDTH_PX = 350
MIN_WIDTH_LINES = 21  # in line heights, so that a large font widens the dock


class Dock(QgsDockWidget):
    def __init__(self, iface: QgisInterface) -> None:
        super().__init__("Detect targets", iface.mainWindow())
        self.setObjectName("dbfYoloDock")
        self._is_missing_libraries = False  # in the configured interpreter
        self.detect_page = DetectPage(iface)
        self.review_page = ReviewPage(iface.mapCanvas())
        self.changes_page = ChangesPage(iface.mapCanvas())
        self.engine_page = EnginePage()
        min_width_px = max(MIN_WIDTH_PX, MIN_WIDTH_LINES * self.fontMetrics().height())
        self.tabs = QTabWidget(minimumWidth=min_width_px)
        for title, page in (
            ("Detect", self.detect_page),
            ("Review", self.review_page),
            ("Changes", self.changes_page),
            ("Engine", self.engine_page),
        ):
            scroll_area = QgsScrollArea()
            scroll_area.setWidgetResizable(True)
            scroll_area.setFrameShape(QFrame.Shape.NoFrame)
            scroll_area.setWidget(page)
            self.tabs.addTab(scroll_area, title)
        self.setWidget(self.tabs)

        self._install_panels = (self.detect_page.install_panel, self.engine_page.torch_panel)
        panels = (self.detect_page, self.detect_page.fetch_panel, *self._install_panels)
        self._monitors = [panel.monitor for panel in panels]
        for monitor in self._monitors:
            monitor.busy_changed.connect(self._update_controls)
        for panel in self._install_panels:
            panel.installed.connect(self._on_engine_changed)
            panel.installed.connect(self.detect_page.monitor.show_status)
        self.engine_page.changed.connect(self._on_engine_changed)
        self.detect_page.monitor.failed.connect(self._on_detection_failed)
        self.detect_page.result_panel.changed.connect(self._update_review_pages)
        self.review_page.result_edited.connect(self.detect_page.result_panel.reload_result)
        self.detect_page.result_panel.action_bar.training_libraries_missing.connect(
            lambda: self.show_install_panel(True)
        )
        self.detect_page.result_panel.sites_toggle.updated.connect(self.review_page.refresh_target)
        self.tabs.currentChanged.connect(self._on_tab_changed)
        self.visibilityChanged.connect(self._update_review_pages)
        QgsProject.instance().cleared.connect(self._reset_project_state)
        self._update_controls()

    def show_install_panel(self, with_torch: bool) -> None:
        self._is_missing_libraries |= not with_torch
        self._update_controls()
        self.tabs.setCurrentIndex(self.tabs.count() - 1 if with_torch else 0)
        if with_torch and not (monitor := self.engine_page.torch_panel.monitor).is_busy:
            monitor.show_status("Fine-tuning requires PyTorch.")

    def open_results(self, paths: list[str]) -> None:
        self.tabs.setCurrentIndex(0)
        for path in paths:
            self.detect_page.result_panel.open_result(Path(path))
            self.detect_page.result_panel.reload_result()  # it may have been open already

    def shut_down(self) -> None:
        self.hide()
        self._reset_project_state()
        self.detect_page.plan_label.cancel_update()
        BackgroundTask.abort_all()

    def _reset_project_state(self) -> None:
        for view in (self.review_page.target_view, self.changes_page.change_view):
            for chip_view in view.chip_views.values():
                chip_view.shut_down()
            view.imagery.close_layers()
        self.changes_page.form.monitor.abort_task()
        self.detect_page.monitor.abort_task()
        self.detect_page.fetch_panel.reset_state()
        self.detect_page.form.area_picker.clear_rectangle()
        self.detect_page.result_panel.action_bar.monitor.status_label.hide()
        self.detect_page.result_panel.select_result(None)

    def _on_engine_changed(self) -> None:
        self._is_missing_libraries = False
        self._update_controls()
        self.detect_page.plan_label.schedule_update()

    def _on_detection_failed(self, error: Exception) -> None:
        self._is_missing_libraries = isinstance(error, EngineMissingError)
        self._update_controls()

    def _update_controls(self) -> None:
        is_idle = not any(monitor.is_busy for monitor in self._monitors)
        has_engine = bool(find_engine_python()) and not self._is_missing_libraries
        self.detect_page.install_panel.setVisible(not has_engine)
        self.detect_page.set_start_enabled(is_idle and has_engine)
        for panel in self._install_panels:
            panel.update_controls(is_idle)
        self._update_review_pages()

    def _on_tab_changed(self) -> None:
        self._update_review_pages()
        for page in (self.review_page, self.changes_page):
            if page.isVisible():
                page.setFocus()

    def _update_review_pages(self) -> None:
        self.changes_page.refresh_layers()
        # A comparison would read a file that is still being written.
        self.changes_page.form.setDisabled(self.detect_page.monitor.is_busy)
        result = self.detect_page.result_panel.current_result
        if self.detect_page.monitor.is_busy:
            self.review_page.set_result(None, "The review can start when the run has ended.")
        elif result and result.is_being_edited:
            self.review_page.set_result(
                None, "The review can resume when you stop editing the result."
            )
        else:
            self.review_page.set_result(result, "There is no result yet; run a detection.")
