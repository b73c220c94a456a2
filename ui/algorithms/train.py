"""The `dbfyolo:train` algorithm."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFolderDestination,
    QgsProcessingUtils,
)

from ...dbf_plugin.core.model import get_bundled_model_directory
from ...dbf_plugin.core.task_jobs import TrainJob
from ...dbf_plugin.core.tasks import TRAIN
from ..engine.interpreter import build_engine_missing_error, has_training_libraries
from ..engine.process import run_engine
from ..paths import get_profile_directory
from ..settings import add_recent_model, read_setting
from . import parameters as common
from .base import EngineAlgorithm, Parameters, TempWorkspace


class TrainAlgorithm(EngineAlgorithm):
    NAME, TITLE = "train", "Fine-tune the model"
    REQUIRES_TORCH = True
    HELP = (
        "Fine-tunes the bundled model, or another, on chips from 'Export training chips', and "
        "evaluates it on the held-out chips before and after. The new model is then listed under "
        "Advanced in the dock.\n\nThis requires the optional training libraries, from the dock's "
        "Engine tab. If the output folder is unset or temporary, the model is saved in your QGIS "
        "profile."
    )

    def build_definitions(self) -> list[Any]:
        chips = common.define_directory("DATA", "Chips", optional=False)
        if (directory := read_setting("chips_directory", "")) and Path(directory).is_dir():
            chips.setGuiDefaultValueOverride(directory)
        return [
            chips,
            common.define_number("MINUTES", "Minutes to train", TrainJob.minutes, 0.01, 100_000),
            *common.mark_advanced(
                common.define_directory("RESUME", "Model to start from"), common.define_device()
            ),
            QgsProcessingParameterFolderDestination(
                "OUTPUT", "Model (a new folder)", optional=True
            ),
            QgsProcessingOutputNumber("AP50_BEFORE", "Mean AP50 before"),
            QgsProcessingOutputNumber("AP50_AFTER", "Mean AP50 after"),
        ]

    def checkParameterValues(
        self, parameters: Parameters, context: QgsProcessingContext
    ) -> tuple[bool, str]:
        if not has_training_libraries():
            self.request_installation()
            return False, str(build_engine_missing_error(True))
        is_valid, message = super().checkParameterValues(parameters, context)
        return is_valid, message

    def run_task(
        self,
        parameters: Parameters,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        workspace: TempWorkspace,
    ) -> Parameters:
        output = self.parameterAsFileOutput(parameters, "OUTPUT", context)
        if not output or output.startswith(QgsProcessingUtils.tempFolder()):
            output = str(get_profile_directory("models") / f"tuned-{datetime.now():%Y%m%d-%H%M%S}")
        settings = {
            "resume": get_bundled_model_directory(),
            **common.read_job_settings(self, parameters, context),
        }
        result = run_engine(TRAIN, TrainJob(output=output, **settings), feedback)
        add_recent_model(str(Path(output).absolute()))
        return {
            "OUTPUT": output,
            "AP50_BEFORE": result.ap50_before,
            "AP50_AFTER": result.ap50_after,
            "SUMMARY": result.summary,
        }
