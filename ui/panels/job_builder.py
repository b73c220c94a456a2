"""Converts the dock's form to a job, using the parameter parsing of `dbfyolo:detect`."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsProcessingContext, QgsProcessingFeedback, QgsProject

from ...dbf_plugin.core.job import Job
from ..algorithms.base import Parameters, TempWorkspace
from ..algorithms.detect import DetectAlgorithm
from ..algorithms.imagery_inputs import ImageryInputs
from ..algorithms.parameters import read_job_settings


def create_project_context() -> QgsProcessingContext:
    context = QgsProcessingContext()
    context.setProject(QgsProject.instance())
    return context


class JobBuilder:
    """A snapshot taken in the main thread; `build_job` is safe to call from any thread."""

    def __init__(self, parameters: Parameters) -> None:
        algorithm, context = DetectAlgorithm(), create_project_context()
        algorithm.initAlgorithm()
        self._imagery = ImageryInputs(algorithm, parameters, context)
        self._settings = read_job_settings(algorithm, parameters, context)
        self.rasters = self._imagery.rasters
        self.layer_ids = {modality: parameters[modality.upper()].id() for modality in self.rasters}

    def build_job(
        self, workspace: TempWorkspace, feedback: QgsProcessingFeedback, **extra_settings: Any
    ) -> Job:
        return Job(
            **self._settings,
            **self._imagery.build_job_settings(workspace, feedback),
            **extra_settings,
        )
