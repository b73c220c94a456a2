"""The `dbfyolo:exportchips` algorithm."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFolderDestination,
)

from ...dbf_plugin.core.job import Job
from ...dbf_plugin.core.task_jobs import ChipsJob
from ...dbf_plugin.core.tasks import EXPORT_CHIPS
from ..engine.process import run_engine
from ..settings import write_setting
from . import parameters as common
from .base import EngineAlgorithm, Parameters, TempWorkspace
from .imagery_inputs import ImageryInputs
from .layer_inputs import LayerInput


class ChipsAlgorithm(EngineAlgorithm):
    NAME, TITLE = "exportchips", "Export training chips"
    HELP = (
        "Crops the imagery and a reviewed or digitized layer into paired chips in OGSOD's layout, "
        "for 'Fine-tune the model'. One end of the area is held out for evaluation.\n\nIn a "
        "reviewed result, accepted targets are labels, rejected ones are hard negatives, and "
        "undecided ones are ignored. Everything else in a chip is background, so add missed "
        "targets first. With an extent or polygons, the whole area is exported; otherwise, only "
        "chips that contain labels."
    )

    def build_definitions(self) -> list[Any]:
        return [
            *common.define_rasters(),
            common.define_layers("LABELS", "Reviewed or drawn targets"),
            *common.define_class_source(),
            common.define_extent("that is fully labelled"),
            common.define_aoi("that are fully labelled"),
            *common.mark_advanced(
                common.define_number(
                    "HELD_OUT", "Fraction of targets to hold out", ChipsJob.held_out, 0.05, 0.95
                )
            ),
            *common.define_raster_options(),
            QgsProcessingParameterFolderDestination("OUTPUT", "Chips (a new folder)"),
            QgsProcessingOutputNumber("TRAIN_COUNT", "Training chips"),
            QgsProcessingOutputNumber("TEST_COUNT", "Held-out chips"),
        ]

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        self._imagery = ImageryInputs(self, parameters, context)
        self._labels = LayerInput.from_parameter(self, parameters, "LABELS", context)

    def run_task(
        self,
        parameters: Parameters,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        workspace: TempWorkspace,
    ) -> Parameters:
        settings = common.read_job_settings(self, parameters, context)
        chip_settings = {
            name: settings.pop(name) for name in ChipsJob.__annotations__ if name in settings
        }
        imagery_job = Job(**settings, **self._imagery.build_job_settings(workspace, feedback))
        output = self.parameterAsFileOutput(parameters, "OUTPUT", context)
        job = ChipsJob(imagery_job, self._labels.write_file(workspace), output, **chip_settings)
        result = run_engine(EXPORT_CHIPS, job, feedback)
        write_setting("chips_directory", str(Path(output).absolute()))
        return {
            "OUTPUT": output,
            "TRAIN_COUNT": result.train_count,
            "TEST_COUNT": result.test_count,
            "SUMMARY": result.summary,
        }
