"""The `dbfyolo:evaluate` algorithm."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFileDestination,
)

from ...dbf_plugin.core.appearance import CLASS_TITLES, METRIC_TITLES, OUTCOME_LEGEND, build_qml
from ...dbf_plugin.core.formats import MATCHES_LAYER
from ...dbf_plugin.core.task_jobs import EvaluateJob
from ...dbf_plugin.core.tasks import EVALUATE
from ..engine.process import run_engine
from . import parameters as common
from .base import EngineAlgorithm, Parameters, TempWorkspace
from .imagery_inputs import AreaInput
from .layer_inputs import LayerInput
from .vector_output import VectorOutput


class EvaluateAlgorithm(EngineAlgorithm):
    NAME, TITLE = "evaluate", "Evaluate against truth"
    HTML_PARAMETER = "REPORT"
    HELP = (
        "Scores a result against a truth layer: precision, recall, F1, AP50 and AP50-95 for each "
        "class that the truth holds, a layer of hits, misses and false alarms, and a report with "
        "precision-recall curves.\n\nTruth may be polygons, points, or lines for bridges. Specify "
        "the area in which it is complete; the default is its extent. Only the area that the run "
        "processed is scored. A hit overlaps a bridge's deck, has IoU 0.3 with a port or 0.5 with "
        "a tank, or contains a truth point. AP requires low-score detections, which the dock's "
        "results include."
    )

    def build_definitions(self) -> list[Any]:
        return [
            common.define_layers("TARGETS", "Targets"),
            common.define_layers("TRUTH", "Truth"),
            *common.define_class_source(),
            common.define_extent("to score"),
            common.define_aoi("to score"),
            common.define_confidence("the layers' filter"),
            QgsProcessingParameterFeatureSink(
                "OUTPUT", "Hits, misses and false alarms", common.POLYGONS, optional=True
            ),
            QgsProcessingParameterFileDestination(
                "REPORT", "Report", "HTML files (*.html)", optional=True
            ),
            *(
                QgsProcessingOutputNumber(
                    f"{class_name}_{metric}".upper(), f"{title}: {metric_title}"
                )
                for class_name, title in CLASS_TITLES.items()
                for metric, metric_title in METRIC_TITLES.items()
            ),
        ]

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        self._targets = LayerInput.from_parameter(self, parameters, "TARGETS", context)
        self._truth = LayerInput.from_parameter(self, parameters, "TRUTH", context)
        self._area = AreaInput(self, parameters, context, self._targets.crs)

    def run_task(
        self,
        parameters: Parameters,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        workspace: TempWorkspace,
    ) -> Parameters:
        matches = VectorOutput(self, parameters, "OUTPUT", context, workspace)
        matches.reject_inputs([*self._targets.paths, *self._truth.paths])
        report_path = None
        if common.is_set(parameters, "REPORT"):
            report_path = self.parameterAsFileOutput(parameters, "REPORT", context)
        job = EvaluateJob(
            self._targets.write_file(workspace),
            self._truth.write_file(workspace),
            output=matches.path,
            report=report_path,
            overwrite=True,
            truth_name=self._truth.name,
            **self._area.build_job_settings(workspace),
            **common.read_job_settings(self, parameters, context),
        )
        result = run_engine(EVALUATE, job, feedback)
        return {
            **matches.publish_layer(MATCHES_LAYER, build_qml("outcome", OUTCOME_LEGEND)),
            **{
                f"{class_name}_{metric}".upper(): value
                for class_name, metrics in result.metrics.items()
                for metric, value in metrics.items()
            },
            "REPORT": report_path,
            "SUMMARY": result.summary,
        }
