"""The `dbfyolo:detect` algorithm."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterRasterLayer,
)

from ...dbf_plugin.core.appearance import CLASS_LEGEND, CLASS_TITLES, build_coverage_qml, build_qml
from ...dbf_plugin.core.formats import COVERAGE_LAYER, TARGETS_LAYER
from ...dbf_plugin.core.job import Job
from ...dbf_plugin.core.observation import Observation
from ...dbf_plugin.core.task_results import DetectResult
from ...dbf_plugin.core.tasks import DETECT
from ..engine.process import run_engine
from ..results.observation import describe_observation, has_gaps
from . import parameters as common
from .base import EngineAlgorithm, Parameters, TempWorkspace
from .imagery_inputs import ImageryInputs
from .vector_output import VectorOutput


class DetectAlgorithm(EngineAlgorithm):
    NAME, TITLE = "detect", "Detect targets"
    HELP = (
        "Detects bridges, ports and oil tanks in an optical and a SAR image of the same area. "
        "Either image is optional. They may differ in CRS, resolution and extent, and need no "
        "preprocessing; the log reports the bands used and any shift applied to the SAR "
        "image.\n\nEach target is a footprint with its class, score and measures: a bridge's "
        "length and bearing, a tank's diameter, and the area. Water tanks are indistinguishable "
        "from oil tanks.\n\nThe coverage layer shows the ground searched with each sensor, and "
        "cloud. Oil tanks are not observable under cloud or from SAR alone, so read each count "
        "with the area on which its class was not observable."
    )

    def build_definitions(self) -> list[Any]:
        return [
            *common.define_rasters(),
            common.define_extent("to search"),
            common.define_confidence("per-class defaults"),
            *common.mark_advanced(common.define_aoi("to search")),
            *common.define_raster_options(),
            *common.mark_advanced(
                QgsProcessingParameterRasterLayer(
                    "CLOUD_MASK", "Cloud mask (not set: automatic)", optional=True
                ),
                QgsProcessingParameterBoolean("EXHAUSTIVE", "Search all ground (slower)", False),
                common.define_directory("MODEL", "Model folder"),
                common.define_device(),
                QgsProcessingParameterBoolean(
                    "KEEP_LOW_SCORES", "Keep low scores, to review or evaluate", False
                ),
            ),
            QgsProcessingParameterFeatureSink("OUTPUT", "Targets", common.POLYGONS),
            QgsProcessingParameterFeatureSink(
                "COVERAGE", "Coverage", common.POLYGONS, optional=True
            ),
            *(
                QgsProcessingOutputNumber(f"{class_name.upper()}_COUNT", title)
                for class_name, title in CLASS_TITLES.items()
            ),
            QgsProcessingOutputNumber("CLOUD_KM2", "Under cloud (km²)"),
            *(
                QgsProcessingOutputNumber(
                    f"{class_name.upper()}_UNOBSERVED_KM2", f"{title}: not observable (km²)"
                )
                for class_name, title in CLASS_TITLES.items()
            ),
        ]

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        self._imagery = ImageryInputs(self, parameters, context)

    def run_task(
        self,
        parameters: Parameters,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        workspace: TempWorkspace,
    ) -> Parameters:
        targets, coverage = (
            VectorOutput(self, parameters, name, context, workspace)
            for name in ("OUTPUT", "COVERAGE")
        )
        settings = common.read_job_settings(self, parameters, context)
        settings |= self._imagery.build_job_settings(workspace, feedback)
        # QGIS asks only about these paths, so a new file must not replace another file's sidecars.
        overwrite = any(path and path.exists() for path in (targets.path, coverage.path))
        job = Job(output=targets.path, coverage=coverage.path, overwrite=overwrite, **settings)
        result = run_engine(DETECT, job, feedback)
        if has_gaps(result.provenance):
            feedback.pushWarning(" ".join(describe_observation(result.provenance)))
        return {
            **targets.publish_layer(
                TARGETS_LAYER, build_qml("class", CLASS_LEGEND), result.provenance
            ),
            **coverage.publish_layer(COVERAGE_LAYER, build_coverage_qml()),
            **_build_count_outputs(result),
            "SUMMARY": result.summary,
        }


def _build_count_outputs(result: DetectResult) -> Parameters:
    """The count of a class that was observable nowhere is None, because 0 would be a finding."""
    observation = Observation(**result.provenance["observation"])
    outputs: Parameters = {"CLOUD_KM2": observation.cloud_km2}
    for class_name, count in result.counts.items():
        is_unknown = not count and observation.is_fully_unobserved(class_name)
        outputs[f"{class_name.upper()}_COUNT"] = None if is_unknown else count
        outputs[f"{class_name.upper()}_UNOBSERVED_KM2"] = observation.unobserved_km2[class_name]
    return outputs
