"""The Engine tab: interpreter settings, the optional PyTorch installation and diagnostics."""

from __future__ import annotations

import os
import platform

from qgis.core import Qgis, QgsProcessingException
from qgis.gui import QgsFileWidget
from qgis.PyQt.QtCore import QT_VERSION_STR, pyqtSignal
from qgis.PyQt.QtWidgets import QApplication, QFormLayout, QPushButton, QWidget

from ...dbf_plugin.core.task_jobs import DiagnosticsJob
from ...dbf_plugin.core.task_results import TaskResult
from ...dbf_plugin.core.tasks import DOCTOR
from ..engine.background_task import BackgroundTask
from ..engine.interpreter import INTERPRETER_VARIABLE
from ..engine.process import run_engine
from ..settings import read_setting, write_setting
from .install_panel import InstallPanel
from .task_monitor import TaskMonitor
from .widgets import create_column, set_label_text


class EnginePage(QWidget):
    changed = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.python = self._create_path_widget(
            "python", QgsFileWidget.StorageMode.GetFile, "QGIS's own"
        )
        self.python.setToolTip(
            "Python 3.11 or later. If it has the engine's libraries, nothing needs installing."
        )
        if os.environ.get(INTERPRETER_VARIABLE):
            self.python.lineEdit().setPlaceholderText(f"Set by {INTERPRETER_VARIABLE}")
            self.python.setEnabled(False)
        self.wheels = self._create_path_widget(
            "wheels", QgsFileWidget.StorageMode.GetDirectory, "Download from PyPI"
        )
        self.wheels.setToolTip("A folder filled by 'pip download', for a machine with no network")
        self.torch_panel = InstallPanel(with_torch=True)
        self.diagnose_button = QPushButton("Copy diagnostics", clicked=self._start_diagnostics)
        self.monitor = TaskMonitor()
        self.monitor.busy_changed.connect(
            lambda: self.diagnose_button.setDisabled(self.monitor.is_busy)
        )

        form = QFormLayout()
        form.addRow("Python", self.python)
        form.addRow("Wheels", self.wheels)
        create_column(self, form, self.torch_panel, self.diagnose_button, self.monitor).addStretch()

    def _create_path_widget(
        self, setting_key: str, mode: QgsFileWidget.StorageMode, placeholder: str
    ) -> QgsFileWidget:
        def save_path(path: str) -> None:
            write_setting(setting_key, path)
            self.changed.emit()

        widget = QgsFileWidget()
        widget.setStorageMode(mode)
        widget.setFilePath(read_setting(setting_key, ""))
        widget.lineEdit().setPlaceholderText(placeholder)
        widget.fileChanged.connect(save_path)
        return widget

    def _start_diagnostics(self) -> None:
        self.monitor.start_task(
            "Checking the engine…", _collect_diagnostics, self._copy_diagnostics
        )

    def _copy_diagnostics(self, result: TaskResult | None) -> None:
        if result:
            QApplication.clipboard().setText(result.summary)
            self.monitor.show_status("Copied to the clipboard.")
            set_label_text(self.monitor.log_label, result.summary)


def _collect_diagnostics(task: BackgroundTask) -> TaskResult:
    try:
        engine_report = run_engine(DOCTOR, DiagnosticsJob(), task).summary
    except QgsProcessingException as error:
        engine_report = str(error)
    host_report = (
        f"QGIS {Qgis.QGIS_VERSION}, Qt {QT_VERSION_STR}, Python {platform.python_version()}"
    )
    return TaskResult(f"{host_report}\n{engine_report}")
