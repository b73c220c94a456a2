"""Compares two of the project's results, and adds the changes to the project."""

from __future__ import annotations

import uuid
from datetime import datetime
from functools import partial
from pathlib import Path

from qgis.core import QgsProcessingException, QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QFormLayout, QPushButton, QWidget

from ...dbf_plugin.core.errors import DbfYoloError
from ...dbf_plugin.core.inventory_jobs import CHANGES_LAYER, CompareJob, CompareResult
from ...dbf_plugin.core.tasks import COMPARE
from ..algorithms.base import create_workspace
from ..algorithms.compare import CHANGES_QML
from ..algorithms.layer_inputs import LayerInput
from ..engine.background_task import BackgroundTask
from ..engine.process import run_engine
from ..paths import get_profile_directory
from ..results.change_session import EPOCHS
from ..results.files import open_layer
from ..results.renderers import apply_qml
from ..results.result_group import ResultGroup
from .task_monitor import TaskMonitor
from .widgets import create_column, limit_width, set_label_text


class CompareForm(QWidget):
    layer_added = pyqtSignal(QgsVectorLayer)

    def __init__(self) -> None:
        super().__init__()
        self._results: list[ResultGroup] = []
        self.combo_boxes = {epoch: limit_width(QComboBox()) for epoch in EPOCHS}
        self.compare_button = QPushButton("Compare", clicked=self._start_comparison)
        self.monitor = TaskMonitor(accumulates_log=False)
        form = QFormLayout()
        for epoch, combo_box in self.combo_boxes.items():
            form.addRow(epoch.capitalize(), combo_box)
            combo_box.currentIndexChanged.connect(self._update_button)
        create_column(self, form, self.compare_button, self.monitor, with_margins=False)
        self.monitor.busy_changed.connect(self._update_button)

    def set_results(self, results: list[ResultGroup]) -> None:
        """Preselect the two latest of `results`, unless they are the ones already listed."""
        # Among equal dates, the topmost result is the most recent run.
        results = results[::-1]
        results.sort(key=_get_date)
        if [result.path for result in results] != [result.path for result in self._results]:
            self._results = results
            titles = [
                ": ".join(filter(None, (_get_date(result), result.title))) for result in results
            ]
            for offset, combo_box in enumerate(self.combo_boxes.values(), -len(EPOCHS)):
                combo_box.clear()
                combo_box.addItems(titles)
                combo_box.setCurrentIndex(max(len(results) + offset, -1))
        self._update_button()

    def _update_button(self) -> None:
        indices = {combo_box.currentIndex() for combo_box in self.combo_boxes.values()} - {-1}
        self.compare_button.setEnabled(len(indices) == len(EPOCHS) and not self.monitor.is_busy)

    def _start_comparison(self) -> None:
        def compare_results(task: BackgroundTask) -> CompareResult:
            with create_workspace() as workspace:
                path.parent.mkdir(parents=True, exist_ok=True)
                job = CompareJob(before.write_file(workspace), after.write_file(workspace), path)
                return run_engine(COMPARE, job, task)

        results = [self._results[box.currentIndex()] for box in self.combo_boxes.values()]
        path = get_profile_directory("results") / "changes" / f"{uuid.uuid4().hex}.gpkg"
        try:
            before, after = (
                LayerInput(list(result.get_class_layers().values()), epoch, is_whole_result=True)
                for epoch, result in zip(EPOCHS, results)
            )
        except (QgsProcessingException, DbfYoloError) as error:
            self.monitor.show_status(str(error))
            return
        dates = [_get_date(result) for result in results]
        title = f"Changes, {' to '.join(dates) if all(dates) else f'{datetime.now():%H:%M}'}"
        self.monitor.start_task(
            "Comparing…", compare_results, partial(self._add_layer, path, title)
        )

    def _add_layer(self, path: Path, title: str, result: CompareResult | None) -> None:
        if result is None:
            return
        set_label_text(self.monitor.status_label, "")  # the page states the counts and the notes
        layer = open_layer(path, CHANGES_LAYER, title)
        apply_qml(layer, CHANGES_QML)
        project = QgsProject.instance()
        project.layerTreeRoot().insertLayer(0, project.addMapLayer(layer, False))
        self.layer_added.emit(layer)


def _get_date(result: ResultGroup) -> str:
    """Return the optical date, else the SAR date, else ""."""
    dates = (record.get("date") for record in result.provenance.get("inputs", {}).values())
    return next(filter(None, dates), "")
