"""Displays the plan and estimated duration of a run, updated as the form changes."""

from __future__ import annotations

import time

from qgis.core import QgsProcessingException
from qgis.PyQt.QtCore import QTimer
from qgis.PyQt.QtWidgets import QWidget

from ...dbf_plugin.core.task_results import PlanResult
from ...dbf_plugin.core.tasks import PLAN
from ..algorithms.base import create_workspace
from ..engine.background_task import BackgroundTask
from ..engine.interpreter import find_engine_python
from ..engine.process import run_engine
from ..settings import read_setting, write_setting
from .job_builder import JobBuilder
from .run_form import RunForm
from .widgets import create_column, create_label, set_label_text

DEBOUNCE_MS = 400
STARTUP_S = 2
# Used until a run of at least MIN_MEASURED_DURATION_S has measured the throughput.
DEFAULT_MEGAPIXELS_PER_S = 8.0
MIN_MEASURED_DURATION_S = 3


class PlanLabel(QWidget):
    def __init__(self, form: RunForm) -> None:
        super().__init__()
        self._form = form
        self._task: BackgroundTask | None = None
        self._megapixels = 0.0
        self._first_progress: tuple[float, float] | None = None
        self.label = create_label()
        create_column(self, self.label, with_margins=False)
        self._debounce_timer = QTimer(
            self, singleShot=True, interval=DEBOUNCE_MS, timeout=self._request_plan
        )
        form.changed.connect(self.schedule_update)

    def schedule_update(self) -> None:
        self.cancel_update()
        self._megapixels = 0
        self.label.setEnabled(False)  # disabled while stale
        self._debounce_timer.start()

    def cancel_update(self) -> None:
        self._debounce_timer.stop()
        self._first_progress = None
        if self._task is not None:
            self._task.abort()

    def record_throughput(self, percent: float) -> None:
        now = time.monotonic()
        start_time, start_percent = self._first_progress = self._first_progress or (now, percent)
        if self._megapixels and now - start_time > MIN_MEASURED_DURATION_S:
            write_setting(
                "megapixels_per_s",
                self._megapixels * (percent - start_percent) / 100 / (now - start_time),
            )

    def showEvent(self, _: object) -> None:
        if not self._megapixels:
            self.schedule_update()

    def _request_plan(self) -> None:
        if not self.isVisible():
            return
        if not self._form.has_imagery:
            self._show_plan("Choose an optical layer, a SAR layer or both.")
            return
        try:
            job_builder = self._form.create_job_builder()
        except QgsProcessingException as error:
            self._show_plan(error)
            return
        remote_names = [
            raster.name for raster in job_builder.rasters.values() if not raster.is_file
        ]
        if remote_names or not find_engine_python():
            self._show_plan(
                "\n".join(f"{name} is fetched when the run starts." for name in remote_names)
            )
        else:
            self._task = BackgroundTask(
                lambda task: _compute_plan(job_builder, task), self._show_plan
            )

    def _show_plan(self, plan: PlanResult | Exception | str) -> None:
        if isinstance(plan, PlanResult):
            self._megapixels = plan.megapixels
            throughput = read_setting("megapixels_per_s", DEFAULT_MEGAPIXELS_PER_S)
            duration_s = STARTUP_S + self._megapixels / throughput
            duration_text = (
                f"{duration_s:.0f} s" if duration_s < 100 else f"{duration_s / 60:,.0f} min"
            )
            plan = f"{plan.summary}\nAbout {duration_text}."
        self.label.setEnabled(True)
        set_label_text(self.label, str(plan))


def _compute_plan(job_builder: JobBuilder, task: BackgroundTask) -> PlanResult:
    with create_workspace() as workspace:
        return run_engine(PLAN, job_builder.build_job(workspace, task), task)
