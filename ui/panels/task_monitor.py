"""Runs one background task at a time, and displays its progress, status and log."""

from __future__ import annotations

from collections.abc import Callable

from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QProgressBar, QPushButton, QWidget

from ...dbf_plugin.core.tasks import ResultT
from ..engine.background_task import BackgroundTask
from ..engine.process import CancelledError
from .widgets import create_column, create_label, create_row, set_label_text


class TaskMonitor(QWidget):
    busy_changed = pyqtSignal()
    progress_changed = pyqtSignal(float)
    failed = pyqtSignal(Exception)

    def __init__(self, accumulates_log: bool = True) -> None:
        super().__init__()
        self._accumulates_log = accumulates_log
        self._task: BackgroundTask | None = None
        self.progress_bar = QProgressBar()
        self.cancel_button = QPushButton("Cancel", clicked=self.cancel_task)
        self.status_label, self.log_label = create_label(bold=True), create_label()
        create_column(
            self,
            create_row(self.progress_bar, self.cancel_button),
            self.status_label,
            self.log_label,
            with_margins=False,
        )
        self._set_task(None)
        self.show_status("")

    @property
    def is_busy(self) -> bool:
        return self._task is not None

    def start_task(
        self,
        status: str,
        function: Callable[[BackgroundTask], ResultT],
        on_finished: Callable[[ResultT | None], None] = lambda _: None,
    ) -> None:
        """Run `function`. `on_finished` receives None if it fails or is cancelled."""

        def finish_task(result: ResultT | Exception) -> None:
            self._set_task(None)
            if not isinstance(result, Exception):
                set_label_text(self.status_label, result.summary)
                if not self._accumulates_log:
                    set_label_text(self.log_label, "")
                on_finished(result)
                return
            self.show_status("Cancelled." if isinstance(result, CancelledError) else str(result))
            on_finished(None)
            self.failed.emit(result)

        self.show_status(status)
        self.progress_bar.setRange(0, 0)
        self._set_task(
            BackgroundTask(function, finish_task, self._log_message, self._show_progress)
        )

    def show_status(self, status: str) -> None:
        set_label_text(self.status_label, status)
        set_label_text(self.log_label, "")

    def cancel_task(self) -> None:
        if self._task is not None:
            self._task.cancel()

    def abort_task(self) -> None:
        if self._task is not None:
            self._task.abort()
            self._set_task(None)
        self.show_status("")

    def _set_task(self, task: BackgroundTask | None) -> None:
        self._task = task
        self.progress_bar.setVisible(self.is_busy)
        self.cancel_button.setVisible(self.is_busy)
        self.busy_changed.emit()

    def _log_message(self, message: str) -> None:
        previous_text = self.log_label.text() if self._accumulates_log else ""
        set_label_text(self.log_label, f"{previous_text}\n{message}".strip())

    def _show_progress(self, percent: float) -> None:
        self.progress_bar.setRange(0, 100)
        self.progress_bar.setValue(int(percent))
        self.progress_changed.emit(percent)
