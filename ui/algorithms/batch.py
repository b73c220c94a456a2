"""The `dbfyolo:batch` algorithm."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputFile,
    QgsProcessingOutputMultipleLayers,
    QgsProcessingOutputNumber,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFile,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterString,
)

from ...dbf_plugin.core.batch_job import BatchJob
from ...dbf_plugin.core.errors import InvalidSettingError
from ...dbf_plugin.core.formats import TARGETS_LAYER
from ...dbf_plugin.core.layer_uri import build_layer_uri
from ...dbf_plugin.core.tasks import BATCH
from ..engine.process import run_engine
from ..paths import get_profile_directory
from ..results.geodesy import WGS84_CRS
from . import parameters as common
from .base import EngineAlgorithm, Parameters, TempWorkspace
from .imagery_inputs import AreaInput

LOADED_DATE_COUNT = 2  # of a time series: the latest ones, ready to compare


class BatchAlgorithm(EngineAlgorithm):
    NAME, TITLE = "batch", "Detect in many images"
    HELP = (
        "Pairs the images of an optical and a SAR folder by overlap and date, or reads the pairs "
        "from a CSV file with the columns 'optical' and 'sar'. It writes each pair's result, a "
        "merged result without duplicates, and summary.csv. A time series has one merged result "
        "for each date.\n\nIf a pair fails, the others continue. After a cancellation, run it "
        "again with the same output folder: finished pairs are skipped."
    )

    def build_definitions(self) -> list[Any]:
        return [
            common.define_directory("OPTICAL", "Folder of optical images"),
            common.define_directory("SAR", "Folder of SAR images"),
            QgsProcessingParameterFile(
                "PAIRS", "Or, a list of pairs", optional=True, fileFilter="CSV files (*.csv)"
            ),
            common.define_extent("to search"),
            common.define_confidence("per-class defaults"),
            QgsProcessingParameterBoolean(
                "KEEP_LOW_SCORES", "Keep low scores, to review or evaluate", True
            ),
            QgsProcessingParameterBoolean("LOAD", "Open the merged result in the dock", True),
            *common.mark_advanced(
                QgsProcessingParameterBoolean(
                    "OVERWRITE", "Replace outdated or edited results", BatchJob.overwrite
                ),
                common.define_aoi("to search"),
                QgsProcessingParameterString(
                    "OPTICAL_BANDS", "Red, green and blue bands, such as 4,3,2", optional=True
                ),
                common.define_integer("SAR_BAND", "SAR band", None, 1),
                *common.define_preprocessing_options(),
                QgsProcessingParameterBoolean("EXHAUSTIVE", "Search all ground (slower)", False),
                common.define_directory("MODEL", "Model folder"),
                common.define_device(),
            ),
            QgsProcessingParameterFolderDestination("OUTPUT", "Output folder"),
            QgsProcessingOutputMultipleLayers("LAYERS", "Merged results"),
            QgsProcessingOutputFile("SUMMARY_FILE", "Summary of the pairs"),
            *(
                QgsProcessingOutputNumber(f"{status.upper()}_COUNT", f"Pairs {status}")
                for status in ("done", "skipped", "failed")
            ),
        ]

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        self._area = AreaInput(self, parameters, context, QgsCoordinateReferenceSystem(WGS84_CRS))

    def run_task(
        self,
        parameters: Parameters,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        workspace: TempWorkspace,
    ) -> Parameters:
        output = self.parameterAsFileOutput(parameters, "OUTPUT", context)
        if not output:
            raise InvalidSettingError("OUTPUT is empty; choose an output folder.")
        settings = common.read_job_settings(self, {**parameters, "OPTICAL_BANDS": None}, context)
        for name in ("OPTICAL", "SAR", "PAIRS"):
            settings[name.lower()] = self.parameterAsFile(parameters, name, context) or None
        for name in ("KEEP_LOW_SCORES", "OVERWRITE"):
            settings[name.lower()] = self.parameterAsBoolean(parameters, name, context)
        bands = _parse_bands(self.parameterAsString(parameters, "OPTICAL_BANDS", context))
        # A rerun skips a pair only if its area is the same unmodified file.
        settings |= self._area.build_job_settings(workspace, get_profile_directory("areas"))
        job = BatchJob(output, optical_bands=bands, **settings)
        result = run_engine(BATCH, job, feedback)
        if result.failed_count:
            message = f"Pairs failed: {result.failed_count:,}; see {result.summary_path}."
            if not result.done_count and not result.skipped_count:
                raise QgsProcessingException(message)
            feedback.pushWarning(message)
        if self.parameterAsBoolean(parameters, "LOAD", context) and self.provider() is not None:
            self.provider().results_created.emit(result.merged_paths[-LOADED_DATE_COUNT:])
        return {
            "OUTPUT": output,
            "LAYERS": [build_layer_uri(path, TARGETS_LAYER) for path in result.merged_paths],
            "SUMMARY_FILE": result.summary_path,
            "DONE_COUNT": result.done_count,
            "SKIPPED_COUNT": result.skipped_count,
            "FAILED_COUNT": result.failed_count,
            "SUMMARY": result.summary,
        }


def _parse_bands(text: str) -> list[int] | None:
    try:
        return [int(word) for word in text.replace(",", " ").split()] or None
    except ValueError:
        raise InvalidSettingError(
            f"OPTICAL_BANDS must be band numbers such as 4,3,2, got {text!r}."
        ) from None
