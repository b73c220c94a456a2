"""The `dbfyolo:compare` algorithm."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFeatureSink,
)

from ...dbf_plugin.core.appearance import build_qml
from ...dbf_plugin.core.inventory_jobs import CHANGE_LEGEND, CHANGES_LAYER, CompareJob
from ...dbf_plugin.core.tasks import COMPARE
from ..engine.process import run_engine
from . import parameters as common
from .base import EngineAlgorithm, Parameters, TempWorkspace
from .layer_inputs import LayerInput
from .vector_output import VectorOutput

CHANGES_QML = build_qml("change", CHANGE_LEGEND)


class CompareAlgorithm(EngineAlgorithm):
    NAME, TITLE = "compare", "Compare two dates"
    HELP = (
        "Marks each target of two results as new, removed, unchanged or unobserved. A target is "
        "new or removed only where the other date could have shown it and has no trace of it, "
        "even at a low score.\n\nChoose any layer of each result. The whole result is compared, "
        "with its review and confidence. Other layer filters do not apply, because a hidden "
        "target would look like a change. Detect both dates with one model."
        "\n\nReview the output on the dock's Changes tab."
    )

    def build_definitions(self) -> list[Any]:
        return [
            common.define_layer("BEFORE", "Earlier result"),
            common.define_layer("AFTER", "Later result"),
            common.define_confidence("each result's own"),
            *common.mark_advanced(
                QgsProcessingParameterBoolean(
                    "ASSUME_COMPARABLE",
                    "Report changes despite different models, or missing cloud or low scores",
                    CompareJob.assume_comparable,
                )
            ),
            QgsProcessingParameterFeatureSink("OUTPUT", "Changes", common.POLYGONS),
            *(
                QgsProcessingOutputNumber(f"{change.upper()}_COUNT", title)
                for change, (title, _) in CHANGE_LEGEND.items()
            ),
        ]

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        self._before, self._after = (
            LayerInput.from_parameter(self, parameters, name, context, is_whole_result=True)
            for name in ("BEFORE", "AFTER")
        )

    def run_task(
        self,
        parameters: Parameters,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        workspace: TempWorkspace,
    ) -> Parameters:
        changes = VectorOutput(self, parameters, "OUTPUT", context, workspace)
        changes.reject_inputs([*self._before.paths, *self._after.paths])
        job = CompareJob(
            self._before.write_file(workspace),
            self._after.write_file(workspace),
            changes.get_required_path(),
            overwrite=changes.exists,
            **common.read_job_settings(self, parameters, context),
        )
        result = run_engine(COMPARE, job, feedback)
        for note in result.notes:
            feedback.pushWarning(note)
        provenance = changes.read_provenance(CHANGES_LAYER)
        return {
            **changes.publish_layer(CHANGES_LAYER, CHANGES_QML, provenance),
            **{
                f"{change.upper()}_COUNT": sum(counts.values())
                for change, counts in result.counts.items()
            },
            "SUMMARY": result.summary,
        }
