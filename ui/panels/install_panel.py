"""Displays the download size of an installation, and starts it."""

from __future__ import annotations

from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtGui import QShowEvent
from qgis.PyQt.QtWidgets import QGroupBox, QPushButton

from ...dbf_plugin.core.errors import InstallationError
from ...dbf_plugin.core.installer import ENGINE_MB, is_installed
from ...dbf_plugin.core.platform_support import select_torch_build, validate_operating_system
from ...dbf_plugin.core.task_results import TaskResult
from ..engine.installation import run_installation
from ..engine.interpreter import get_environment_directory, get_wheel_directory
from .task_monitor import TaskMonitor
from .widgets import create_column, create_label


class InstallPanel(QGroupBox):
    installed = pyqtSignal(str)

    def __init__(self, with_torch: bool) -> None:
        super().__init__(
            "GPU support and training" if with_torch else "The engine is not installed"
        )
        self._with_torch = with_torch
        self.description_label = create_label()
        self.button = QPushButton("Install", clicked=self._start_installation)
        self.monitor = TaskMonitor(accumulates_log=False)
        create_column(self, self.description_label, self.button, self.monitor)

    def update_controls(self, can_start: bool) -> None:
        self.button.setEnabled(can_start)
        if self.isVisible():  # deferred until then, because it queries the GPU driver
            self._update_offer()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._update_offer()

    def _update_offer(self) -> None:
        can_install = not is_installed(get_environment_directory(), self._with_torch)
        try:
            description = self._describe_download() if can_install else "Installed."
        except InstallationError as error:
            description, can_install = str(error), False
        self.description_label.setText(description)
        self.button.setVisible(can_install and not self.monitor.is_busy)

    def _describe_download(self) -> str:
        """Raises `InstallationError` if this machine cannot run the libraries."""
        validate_operating_system()
        description = "Detection needs ONNX Runtime, rasterio, OpenCV and a few smaller libraries."
        download_mb = 0 if is_installed(get_environment_directory()) else ENGINE_MB
        if self._with_torch:
            torch_build = select_torch_build()
            description = f"Optional: PyTorch, {torch_build.description}."
            download_mb += torch_build.download_mb
        source = f"About {download_mb:,} MB is downloaded"
        if wheel_directory := get_wheel_directory():
            source = f"The libraries are installed from {wheel_directory}"
        return f"{description} {source} into your QGIS profile. QGIS's own Python is not changed."

    def _start_installation(self) -> None:
        self.monitor.start_task(
            "Installing…",
            lambda task: run_installation(self._with_torch, task),
            self._finish_installation,
        )

    def _finish_installation(self, result: TaskResult | None) -> None:
        self.button.setText("Install" if result else "Try again")
        if result:
            self.monitor.show_status("")
            self.installed.emit(result.summary)
