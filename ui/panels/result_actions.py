"""Buttons that export a result's visible targets or open an algorithm dialog on them."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path

from qgis.core import QgsProcessingException, QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QFileDialog, QMenu, QPushButton, QWidget

from ...dbf_plugin.core.errors import DbfYoloError
from ...dbf_plugin.core.imagery_index import read_imagery_job
from ...dbf_plugin.core.sensors import MODALITIES
from ...dbf_plugin.core.task_results import ExportResult
from ...dbf_plugin.core.tasks import EXPORT
from ..algorithms.base import create_workspace
from ..algorithms.batch import BatchAlgorithm
from ..algorithms.chips import ChipsAlgorithm
from ..algorithms.compare import CompareAlgorithm
from ..algorithms.evaluate import EvaluateAlgorithm
from ..algorithms.export import FILE_FILTERS, ExportAlgorithm, build_export_job
from ..algorithms.layer_inputs import LayerInput
from ..algorithms.report import ReportAlgorithm
from ..algorithms.sites import SitesAlgorithm
from ..algorithms.train import TrainAlgorithm
from ..engine.background_task import BackgroundTask
from ..engine.interpreter import has_training_libraries
from ..engine.process import run_engine
from ..paths import get_profile_directory
from ..results.change_session import find_change_layer
from ..results.result_group import ResultGroup
from ..settings import read_setting, write_setting
from .task_monitor import TaskMonitor
from .widgets import create_column, create_row

MENU_ALGORITHMS = (
    ExportAlgorithm,
    SitesAlgorithm,
    CompareAlgorithm,
    EvaluateAlgorithm,
    ChipsAlgorithm,
    TrainAlgorithm,
    BatchAlgorithm,
)


class ResultActions(QWidget):
    training_libraries_missing = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self._result: ResultGroup | None = None
        self.export_button = QPushButton("Export…", clicked=self._prompt_for_export_path)
        self.export_button.setToolTip("Save the targets that the map shows")
        self.report_button = QPushButton("Report…", toolTip="Write an inventory of the result")
        self.report_button.clicked.connect(lambda: self._open_dialog(ReportAlgorithm.NAME))
        self.more_button = QPushButton("More")
        self.more_button.setMenu(menu := QMenu(self))
        for algorithm_class in MENU_ALGORITHMS:
            menu.addAction(f"{algorithm_class.TITLE}…").setData(algorithm_class.NAME)
        menu.triggered.connect(lambda action: self._open_dialog(action.data()))
        self.monitor = TaskMonitor()
        self.monitor.busy_changed.connect(lambda: self.set_result(self._result))
        buttons = create_row(self.export_button, self.report_button, self.more_button)
        create_column(self, buttons, self.monitor, with_margins=False)

    def set_result(self, result: ResultGroup | None) -> None:
        if (result and result.path) != (self._result and self._result.path):
            self.monitor.show_status("")  # it describes the previous result
        self._result = result
        self.export_button.setEnabled(
            bool(self._list_visible_layers()) and not self.monitor.is_busy
        )
        self.report_button.setEnabled(self.export_button.isEnabled())

    def _list_visible_layers(self) -> list[QgsVectorLayer]:
        if not (result := self._result) or not result.is_visible:
            return []
        visible_classes = result.list_visible_classes()
        return [
            layer
            for class_name, layer in result.get_class_layers().items()
            if class_name in visible_classes
        ]

    def _prompt_for_export_path(self) -> None:
        directory = read_setting("export_folder", "") or QgsProject.instance().homePath()
        dialog = QFileDialog(self, "Export targets", directory, ";;".join(FILE_FILTERS))
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        # A default suffix makes the overwrite prompt check the final file name.
        dialog.filterSelected.connect(
            lambda name_filter: dialog.setDefaultSuffix(name_filter.rpartition(".")[2].rstrip(")"))
        )
        dialog.setDefaultSuffix("shp")
        if dialog.exec():
            self._start_export(dialog.selectedFiles()[0])
        dialog.deleteLater()

    def _start_export(self, path: str) -> None:
        def export_targets(task: BackgroundTask) -> ExportResult:
            with create_workspace() as workspace:
                job = build_export_job(targets, workspace, path, boxes=boxes)
                return run_engine(EXPORT, job, task)

        boxes = read_setting("export_boxes", False)
        write_setting("export_folder", str(Path(path).parent))
        try:
            targets = LayerInput(self._list_visible_layers(), "targets")
        except (QgsProcessingException, DbfYoloError) as error:
            self.monitor.show_status(str(error))
        else:
            self.monitor.start_task("Exporting…", export_targets)

    def _open_dialog(self, algorithm_name: str) -> None:
        import processing

        if algorithm_name == TrainAlgorithm.NAME and not has_training_libraries():
            self.training_libraries_missing.emit()
            return
        initial_parameters = self._build_initial_parameters(algorithm_name)
        processing.execAlgorithmDialog(f"dbfyolo:{algorithm_name}", initial_parameters)

    def _build_initial_parameters(self, algorithm_name: str) -> dict[str, object]:
        if algorithm_name == BatchAlgorithm.NAME:  # a temporary folder would lose the review
            name = f"batch-{datetime.now():%Y%m%d-%H%M%S}"
            return {"OUTPUT": str(get_profile_directory("results") / name)}
        layers = [layer.id() for layer in self._list_visible_layers()]
        parameters: dict[str, object] = {"TARGETS": layers, "LABELS": layers}
        if not (result := self._result):
            return parameters
        if algorithm_name == CompareAlgorithm.NAME:
            others = [other for other in ResultGroup.list_in_project() if other.path != result.path]
            return {
                name: next(iter(group.get_class_layers().values()), None)
                for name, group in zip(("AFTER", "BEFORE"), [result, *others])
            }
        find_layer = result.find_raster_layer
        if algorithm_name == ReportAlgorithm.NAME:
            parameters["CHANGES"] = find_change_layer(result.provenance)
            if read_imagery_job(result.provenance):  # the engine finds the imagery itself
                return parameters
            find_layer = result.get_input_layer  # a layer of the same name may be another date's
        return parameters | {modality.upper(): find_layer(modality) for modality in MODALITIES}
