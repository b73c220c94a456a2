"""The `dbfyolo:export` algorithm."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputMultipleLayers,
    QgsProcessingOutputNumber,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterCrs,
    QgsProcessingParameterFileDestination,
)

from ...dbf_plugin.core.classes import CLASS_NAMES
from ...dbf_plugin.core.formats import VECTOR_FORMATS
from ...dbf_plugin.core.task_jobs import ExportJob
from ...dbf_plugin.core.tasks import EXPORT
from ..engine.process import run_engine
from . import parameters as common
from .base import EngineAlgorithm, Parameters, TempWorkspace, reject_input_as_output
from .layer_inputs import LayerInput

# The shapefile filter is first, which makes it the default.
FILE_FILTERS = [
    f"{vector_format.driver.replace('GPKG', 'GeoPackage')} (*{suffix})"
    for suffix, vector_format in sorted(VECTOR_FORMATS.items(), key=lambda item: item[0] != ".shp")
]


def build_export_job(
    targets: LayerInput, workspace: TempWorkspace, output: str, **settings: Any
) -> ExportJob:
    reject_input_as_output(Path(output), targets.paths)
    classes = [
        class_name
        for class_name in CLASS_NAMES
        if class_name in (targets.class_names or CLASS_NAMES)
    ]
    # QGIS asks only about `output`, so a new file must not replace another file's sidecars.
    overwrite = Path(output).exists() or bool(settings.get("per_class"))
    return ExportJob(
        targets.write_file(workspace), output, classes=classes, overwrite=overwrite, **settings
    )


class ExportAlgorithm(EngineAlgorithm):
    NAME, TITLE = "export", "Export targets"
    HELP = (
        "Saves the layers of one result as a shapefile, GeoPackage, GeoJSON, FlatGeobuf, KML or "
        "CSV, with their style and the run's provenance: its model, inputs and settings.\n\nThe "
        "layers' filters apply. Rejected targets are left out, and accepted ones are kept at any "
        "score. GeoJSON, KML and CSV are always in WGS 84."
    )

    def build_definitions(self) -> list[Any]:
        return [
            common.define_layers("TARGETS", "Targets"),
            *common.define_target_filter(),
            QgsProcessingParameterBoolean("PER_CLASS", "A file or layer for each class", False),
            QgsProcessingParameterBoolean("POINTS", "Centre points in place of footprints", False),
            *common.mark_advanced(
                QgsProcessingParameterBoolean(
                    "BOXES", "Upright boxes in place of footprints", False
                )
            ),
            QgsProcessingParameterCrs("CRS", "CRS (not set: same as the input)", optional=True),
            QgsProcessingParameterFileDestination(
                "OUTPUT", "Exported targets", ";;".join(FILE_FILTERS)
            ),
            QgsProcessingOutputMultipleLayers("LAYERS", "Layers written"),
            QgsProcessingOutputNumber("COUNT", "Targets written"),
        ]

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        self._targets = LayerInput.from_parameter(self, parameters, "TARGETS", context)

    def run_task(
        self,
        parameters: Parameters,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        workspace: TempWorkspace,
    ) -> Parameters:
        output = self.parameterAsFileOutput(parameters, "OUTPUT", context)
        job = build_export_job(
            self._targets, workspace, output, **common.read_job_settings(self, parameters, context)
        )
        result = run_engine(EXPORT, job, feedback)
        return {
            "OUTPUT": output,
            "LAYERS": result.layer_uris,
            "COUNT": result.target_count,
            "SUMMARY": result.summary,
        }
