"""The Sites checkbox, which keeps a result's Sites layer in step with its filter and review."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from qgis.core import QgsProcessingException, QgsProject
from qgis.PyQt.QtCore import QTimer, pyqtSignal
from qgis.PyQt.QtWidgets import QCheckBox, QWidget

from ...dbf_plugin.core.errors import DbfYoloError
from ...dbf_plugin.core.inventory_jobs import SitesJob, SitesResult, format_site_counts
from ...dbf_plugin.core.tasks import SITES
from ..algorithms.base import create_workspace
from ..algorithms.layer_inputs import LayerInput
from ..engine.background_task import BackgroundTask
from ..engine.process import run_engine
from ..results.result_group import ResultGroup
from ..results.sites_layer import update_sites_layer, write_site_ids
from .widgets import create_column, create_label, set_label_text

DEBOUNCE_MS = 600  # a run of review keys, or a slider drag, starts the engine once
SITES_FILE = "sites.gpkg"


class SitesToggle(QWidget):
    updated = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self._result: ResultGroup | None = None
        self._state: object = None  # what the layer shows, or will after the pending update
        self._task: BackgroundTask | None = None
        self.checkbox = QCheckBox("Sites", toolTip="Outline tank farms and harbours")
        self.checkbox.clicked.connect(self._set_enabled)
        self.error_label = create_label()
        create_column(self, self.checkbox, self.error_label, with_margins=False)
        self._timer = QTimer(
            self, singleShot=True, interval=DEBOUNCE_MS, timeout=self._start_update
        )

    @property
    def is_updating(self) -> bool:
        return self._timer.isActive() or self._task is not None

    def set_result(self, result: ResultGroup | None) -> None:
        is_same = bool(result and self._result and result.path == self._result.path)
        self._result = result
        self.setVisible(bool(result))
        self.setEnabled(bool(result and not result.is_being_edited))
        has_layer = bool(result and result.find_sites_layer() is not None)
        if not result or not self.isEnabled() or not (has_layer or (is_same and self.is_updating)):
            self._cancel_update()
            self.checkbox.setChecked(has_layer)
        elif _get_filter_state(result) != self._state:
            self.checkbox.setChecked(True)
            self.schedule_update()

    def schedule_update(self) -> None:
        """Call after the targets have changed."""
        if self._result and self.isEnabled() and self.checkbox.isChecked():
            self._cancel_update()
            self._state = _get_filter_state(self._result)
            self.checkbox.setText("Sites: updating…")
            self._timer.start()

    def _cancel_update(self) -> None:
        self._timer.stop()
        if self._task is not None:
            self._task.abort()
        self._task = self._state = None
        self.checkbox.setText("Sites")
        set_label_text(self.error_label, "")

    def _set_enabled(self, is_enabled: bool) -> None:
        self._cancel_update()
        if is_enabled:
            self.schedule_update()
        elif self._result and (layer := self._result.find_sites_layer()) is not None:
            QgsProject.instance().removeMapLayer(layer.id())

    def _start_update(self) -> None:
        def compute_sites(task: BackgroundTask) -> SitesResult:
            with create_workspace() as workspace:
                job = SitesJob(targets.write_file(workspace), Path(directory.name, SITES_FILE))
                return run_engine(SITES, job, task)

        if not (result := self._result) or not (layers := result.get_class_layers()):
            return
        try:
            targets = LayerInput(list(layers.values()), "targets")
        except (QgsProcessingException, DbfYoloError) as error:
            self._show_error(error)
            return
        directory = TemporaryDirectory(prefix="dbf-yolo-")  # finalized with an aborted task
        self._task = BackgroundTask(compute_sites, partial(self._finish_update, result, directory))

    def _finish_update(
        self,
        result: ResultGroup,
        directory: TemporaryDirectory[str],
        sites: SitesResult | Exception,
    ) -> None:
        self._task = None
        with directory:
            if isinstance(sites, Exception):
                self._show_error(sites)
                return
            if not result.get_class_layers():  # removed meanwhile
                return
            try:
                update_sites_layer(result, Path(directory.name, SITES_FILE))
                write_site_ids(result, sites.changed_site_ids)
            except OSError as error:
                self._show_error(error)
                return
        result.reload_layers()
        self.checkbox.setText(f"Sites: {format_site_counts(sites.counts)}")
        self.updated.emit()

    def _show_error(self, error: Exception) -> None:
        has_layer = bool(self._result and self._result.find_sites_layer() is not None)
        self.checkbox.setChecked(has_layer)
        self.checkbox.setText("Sites: out of date" if has_layer else "Sites")
        set_label_text(self.error_label, str(error))


def _get_filter_state(result: ResultGroup) -> object:
    return result.path, [layer.subsetString() for layer in result.get_class_layers().values()]
