"""A detection run that displays targets as tiles finish, and keeps them if interrupted."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from ...dbf_plugin.core.job import to_json
from ...dbf_plugin.core.redaction import redact_secrets
from ...dbf_plugin.core.task_results import DetectResult, Preview
from ...dbf_plugin.core.tasks import DETECT
from ..algorithms.base import create_workspace
from ..engine.background_task import BackgroundTask
from ..engine.process import run_engine
from ..results.carry_over import carry_over_decisions
from ..results.files import create_result_path
from ..results.partial_file import PartialFile
from ..results.result_group import ResultGroup
from .job_builder import JobBuilder


class LiveRun:
    """`run_detection` writes files in the worker thread; layers are loaded in the GUI thread."""

    def __init__(
        self,
        job_builder: JobBuilder,
        get_confidence: Callable[[], float | None],
        on_partial_result: Callable[[ResultGroup], None],
    ) -> None:
        self._job_builder = job_builder
        self._get_confidence = get_confidence
        self._on_partial_result = on_partial_result
        raster_names = " + ".join(raster.name for raster in job_builder.rasters.values())
        self._title = f"Targets in {raster_names}, {datetime.now():%H:%M}"
        self._partial_file: PartialFile | None = None
        self._partial_result: ResultGroup | None = None
        self._result_path: Path | None = None

    def run_detection(self, task: BackgroundTask) -> DetectResult:
        with create_workspace() as workspace:
            job = self._job_builder.build_job(workspace, task, keep_low_scores=True, overwrite=True)
            path = create_result_path(next(iter(self._job_builder.rasters.values())).layer_source)
            # Identical jobs share a working path, so that an interrupted run resumes.
            digest = hashlib.sha256(redact_secrets(to_json(job)).encode()).hexdigest()[:12]
            working_path = path.parent / "running" / f"{digest}.gpkg"
            working_path.parent.mkdir(exist_ok=True)
            job = replace(job, output=working_path, coverage=working_path)
            try:
                task_result = run_engine(DETECT, job, task, partial(self._save_preview, path, task))
                self._result_path = working_path.replace(path)
            finally:
                if self._partial_file and self._result_path:
                    self._partial_file.close()
                elif self._partial_file:
                    self._result_path = self._partial_file.finalize()
                if self._result_path and (
                    decision_count := carry_over_decisions(self._result_path)
                ):
                    task.pushInfo(f"Earlier decisions carried over: {decision_count:,}.")
        return task_result

    def load_final_result(self) -> ResultGroup | None:
        """Replace the partial result in the project with the saved one, if there is one."""
        if self._partial_result:
            self._partial_result.remove_from_project()
        if self._partial_file and self._partial_file.path != self._result_path:
            self._partial_file.delete_files()
        return self._add_result(self._result_path) if self._result_path else None

    def _save_preview(self, path: Path, task: BackgroundTask, preview: Preview) -> None:
        if self._partial_file is None:
            self._partial_file = PartialFile(path.with_name(f"{path.stem}-partial.gpkg"), preview)
        self._partial_file.append_preview(preview)
        task.post_callback(self._show_partial_result, self._partial_file)

    def _show_partial_result(self, file: PartialFile) -> None:
        self._partial_result = self._partial_result or self._add_result(file.path)
        self._partial_result.provenance = file.provenance
        self._on_partial_result(self._partial_result)

    def _add_result(self, path: Path) -> ResultGroup:
        return ResultGroup.add_to_project(
            path, self._title, self._job_builder.layer_ids, self._get_confidence()
        )
