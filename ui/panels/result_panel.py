"""Selects one of the project's results for filtering, review and export."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsLayerTreeLayer, QgsMapLayer, QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QFileDialog, QGroupBox

from ...dbf_plugin.core.errors import DbfYoloError
from ..paths import get_profile_directory
from ..results.files import open_for_review
from ..results.importing import (
    copy_to_profile,
    find_reviewable_path,
    list_plain_results,
    open_plain_result,
)
from ..results.result_group import ResultGroup
from .result_actions import ResultActions
from .result_filter import ResultFilter
from .result_summary import ResultSummary
from .sites_toggle import SitesToggle
from .widgets import CoalescingTimer, create_column, create_icon_button, create_row, limit_width

FILE_FILTER = "Results (*.gpkg *.shp *.geojson *.fgb)"


class ResultPanel(QGroupBox):
    """All results share their colors, so selecting one hides the others."""

    changed = pyqtSignal()
    result_chosen = pyqtSignal()  # by the user

    def __init__(self) -> None:
        super().__init__("Result")
        self.current_result: ResultGroup | None = None
        self._results: list[ResultGroup] = []
        self.combo_box = limit_width(QComboBox())
        self.open_button = create_icon_button(
            "mActionFileOpen.svg", "Open a saved result", self._browse_for_result
        )
        self.summary, self.sites_toggle = ResultSummary(), SitesToggle()
        self.filter_panel, self.action_bar = ResultFilter(), ResultActions()
        create_column(
            self,
            create_row(self.combo_box, self.open_button),
            self.summary,
            self.filter_panel,
            self.sites_toggle,
            self.action_bar,
        )

        self.combo_box.activated.connect(self._select_index)
        self.filter_panel.changed.connect(self._refresh_results)
        self._refresh_timer = CoalescingTimer(self, self._refresh_results)
        tree = QgsProject.instance().layerTreeRoot()
        for signal in (
            tree.addedChildren,
            tree.removedChildren,
            tree.visibilityChanged,
            tree.nameChanged,
            QgsProject.instance().readProject,
        ):
            signal.connect(self._refresh_timer.schedule)
        QgsProject.instance().layersAdded.connect(self._connect_edit_signals)
        self._connect_edit_signals(list(QgsProject.instance().mapLayers().values()))
        self._refresh_results()

    def select_result(self, result: ResultGroup | None) -> None:
        self.current_result = result
        if result:
            for other in ResultGroup.list_in_project():
                other.set_visible(other.path == result.path)
            for node in _list_plain_nodes():
                node.setItemVisibilityChecked(False)
        self._refresh_results()

    def reload_result(self) -> None:
        """Call after the current result's file has changed."""
        if self.current_result:
            self.current_result.reload_layers()
            self.sites_toggle.schedule_update()
            self._refresh_timer.schedule()

    def open_result(self, source: Path | QgsVectorLayer) -> None:
        """Load a saved result, or a layer of the project, for filtering and review."""
        try:
            layer = open_plain_result(source) if isinstance(source, Path) else source
            original_path = find_reviewable_path(layer)
            path = original_path or copy_to_profile(layer)
            open_for_review(path)
            result = next((result for result in self._results if result.path == path), None)
            self.select_result(result or ResultGroup.add_to_project(path, layer.name(), {}, None))
        except (OSError, DbfYoloError) as error:
            self.action_bar.monitor.show_status(str(error))
            self._refresh_timer.schedule()
            return
        self.result_chosen.emit()
        if original_path is None:
            self.action_bar.monitor.show_status(
                f"This is a copy of {layer.name()}; export it to save a review outside QGIS."
            )

    def _connect_edit_signals(self, layers: list[QgsMapLayer]) -> None:
        for layer in layers:
            if isinstance(layer, QgsVectorLayer):
                layer.editingStarted.connect(self._refresh_timer.schedule)
                layer.editingStopped.connect(self._on_editing_stopped)

    def _on_editing_stopped(self) -> None:
        if self.current_result:
            self.current_result.refresh_filter()
        self.reload_result()

    def _select_index(self, index: int) -> None:
        if index < len(self._results):
            self.select_result(self._results[index])
            self.result_chosen.emit()
        else:
            self.open_result(QgsProject.instance().mapLayer(self.combo_box.itemData(index)))

    def _browse_for_result(self) -> None:
        directory = str(get_profile_directory("results"))
        path, _ = QFileDialog.getOpenFileName(self, "Open a result", directory, FILE_FILTER)
        if path:
            self.open_result(Path(path))

    def _refresh_results(self) -> None:
        self._results = ResultGroup.list_in_project()
        paths = [result.path for result in self._results]
        visible_results = [result for result in self._results if result.is_visible]
        current = self.current_result
        if not current or current.path not in paths or (visible_results and not current.is_visible):
            self.current_result = current = next(iter(visible_results or self._results), None)
            if current:
                self.result_chosen.emit()

        self.combo_box.clear()
        self.combo_box.addItems([result.title for result in self._results])
        other_titles = [
            result.title for result in visible_results if current and result.path != current.path
        ]
        for node in _list_plain_nodes():
            if find_reviewable_path(node.layer()) not in paths:
                self.combo_box.addItem(f"Open layer: {node.name()}", node.layerId())
            if node.isVisible():
                other_titles.append(node.name())
        self.combo_box.setEnabled(bool(self.combo_box.count()))
        self.combo_box.setPlaceholderText(
            "Choose a layer" if self.combo_box.count() else "None yet"
        )
        self.combo_box.setCurrentIndex(paths.index(current.path) if current else -1)
        self.summary.set_result(current, other_titles)
        self.filter_panel.set_result(current)
        self.sites_toggle.set_result(current)
        self.action_bar.set_result(current)
        self.changed.emit()


def _list_plain_nodes() -> list[QgsLayerTreeLayer]:
    tree = QgsProject.instance().layerTreeRoot()
    return [tree.findLayer(layer.id()) for layer in list_plain_results()]
