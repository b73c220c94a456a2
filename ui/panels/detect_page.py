"""The Detect tab: the input form, the run controls and the result panel."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from qgis.core import QgsProcessingException, QgsProject, QgsRasterLayer
from qgis.gui import QgisInterface
from qgis.PyQt.QtWidgets import QPushButton, QWidget

from ...dbf_plugin.core.task_jobs import DemoJob
from ...dbf_plugin.core.task_results import DemoResult, DetectResult
from ...dbf_plugin.core.tasks import DEMO
from ..engine.process import run_engine
from ..paths import get_profile_directory
from ..results.observation import has_gaps
from ..results.result_group import ResultGroup
from .fetch_panel import FetchPanel
from .install_panel import InstallPanel
from .live_run import LiveRun
from .plan_label import PlanLabel
from .result_panel import ResultPanel
from .run_form import RunForm
from .task_monitor import TaskMonitor
from .widgets import CoalescingTimer, create_column, create_row, set_label_text

RELOAD_INTERVAL_MS = 700
GAPS_STATUS = "Finished, but the counts may be incomplete: see below."


class DetectPage(QWidget):
    def __init__(self, iface: QgisInterface) -> None:
        super().__init__()
        self._iface = iface
        self.install_panel = InstallPanel(with_torch=False)
        self.form = RunForm(iface.mapCanvas())
        self.fetch_panel = FetchPanel(self.form, iface.mapCanvas())
        self.plan_label = PlanLabel(self.form)
        self.run_button = QPushButton("Run", clicked=self._start_run)
        self.demo_button = QPushButton("Load demo", clicked=self._load_demo)
        self.demo_button.setToolTip("Add a small simulated pair of images to the project")
        self.monitor, self.result_panel = TaskMonitor(), ResultPanel()
        buttons = create_row(self.run_button, self.demo_button)
        create_column(
            self,
            self.install_panel,
            self.form,
            self.fetch_panel,
            self.plan_label,
            buttons,
            self.monitor,
            self.result_panel,
            self.monitor.log_label,  # last, so that it does not push the result out of view
        ).addStretch()
        self._reload_timer = CoalescingTimer(
            self, self.result_panel.reload_result, RELOAD_INTERVAL_MS
        )
        self.monitor.progress_changed.connect(self.plan_label.record_throughput)
        self.form.changed.connect(self._show_plan)
        self.result_panel.result_chosen.connect(self._clear_status)

    def set_start_enabled(self, is_enabled: bool) -> None:
        for button in (self.run_button, self.demo_button):
            button.setEnabled(is_enabled)
        self.fetch_panel.set_start_enabled(is_enabled)
        self.form.setDisabled(self.monitor.is_busy)
        # Export would read a file that is still being written.
        self.result_panel.action_bar.setDisabled(self.monitor.is_busy)

    def _show_plan(self) -> None:
        if not self.monitor.is_busy:
            set_label_text(self.monitor.log_label, "")
            self.plan_label.show()

    def _clear_status(self) -> None:
        """The last run's status and log do not describe another result."""
        if not self.monitor.is_busy:
            self.monitor.show_status("")

    def _start_run(self) -> None:
        try:
            run = LiveRun(
                self.form.create_job_builder(),
                lambda: self.result_panel.filter_panel.confidence,
                self._on_partial_result,
            )
        except QgsProcessingException as error:
            self.monitor.show_status(str(error))
            return
        self.plan_label.cancel_update()
        self.plan_label.hide()  # the run's log repeats the plan
        self.monitor.start_task("Detecting…", run.run_detection, partial(self._finish_run, run))

    def _on_partial_result(self, partial_result: ResultGroup) -> None:
        if self.result_panel.current_result is not partial_result:
            self.result_panel.select_result(partial_result)
        self._reload_timer.schedule()

    def _finish_run(self, run: LiveRun, task_result: DetectResult | None) -> None:
        if result := run.load_final_result():
            self.result_panel.select_result(result)
            # The engine's summary is omitted, because its counts include low-score detections.
            partial_status = f"{self.monitor.status_label.text()} The partial result was saved."
            final_status = GAPS_STATUS if has_gaps(result.provenance) else "Finished."
            set_label_text(
                self.monitor.status_label, final_status if task_result else partial_status
            )

    def _load_demo(self) -> None:
        job = DemoJob(get_profile_directory("demo"))
        self.monitor.start_task(
            "Simulating a scene…", partial(run_engine, DEMO, job), self._add_demo_layers
        )

    def _add_demo_layers(self, task_result: DemoResult | None) -> None:
        if not task_result:
            return
        project = QgsProject.instance()
        layers_by_source = {layer.source(): layer for layer in project.mapLayers().values()}
        for combo_box, path in reversed(
            list(zip((self.form.optical, self.form.sar), task_result.paths))
        ):
            if path not in layers_by_source:
                layers_by_source[path] = project.addMapLayer(QgsRasterLayer(path, Path(path).stem))
            combo_box.setLayer(layers_by_source[path])
        self._iface.setActiveLayer(self.form.optical.currentLayer())
        self._iface.zoomToActiveLayer()
