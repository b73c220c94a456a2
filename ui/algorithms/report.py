"""The `dbfyolo:report` algorithm."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)

from ...dbf_plugin.core.imagery_index import read_imagery_job
from ...dbf_plugin.core.inventory_jobs import ReportJob
from ...dbf_plugin.core.tasks import REPORT
from ..engine.process import run_engine
from . import parameters as common
from .base import EngineAlgorithm, Parameters, TempWorkspace, reject_input_as_output
from .imagery_inputs import read_raster_layer
from .layer_inputs import LayerInput
from .raster_inputs import RasterInput

RASTER_TITLES = {
    "OPTICAL": "Optical layer",
    "SAR": "SAR layer",
    "OTHER_OPTICAL": "The other date's optical layer",
    "OTHER_SAR": "The other date's SAR layer",
}
TABLE_FILTERS = "Excel workbook (*.xlsx);;One CSV file for each table (*.csv)"


class ReportAlgorithm(EngineAlgorithm):
    NAME, TITLE = "report", "Write inventory report"
    HTML_PARAMETER = "OUTPUT"
    HELP = (
        "Writes one self-contained HTML file that prints well: a map, the totals with their review "
        "status, the ground that was not observed, and a table and chips of the tank farms, "
        "harbours and bridges. Add the output of a comparison to include what changed.\n\nThe "
        "layers' filters apply. The imagery is found automatically; choose its layers under the "
        "advanced parameters only if the report says that it has moved."
    )

    def build_definitions(self) -> list[Any]:
        return [
            common.define_layers("TARGETS", "Targets"),
            common.define_layer("CHANGES", "Changes", optional=True),
            QgsProcessingParameterString("TITLE", "Title", ReportJob.title),
            *common.define_site_options(),
            *common.mark_advanced(
                common.define_integer("MAX_CHIPS", "Most items to picture", ReportJob.max_chips, 0),
                *(
                    QgsProcessingParameterRasterLayer(name, title, optional=True)
                    for name, title in RASTER_TITLES.items()
                ),
            ),
            QgsProcessingParameterFileDestination("OUTPUT", "Report", "HTML files (*.html)"),
            QgsProcessingParameterFileDestination(
                "TABLES", "Tables", TABLE_FILTERS, optional=True, createByDefault=False
            ),
            QgsProcessingOutputNumber("CHIP_COUNT", "Items pictured"),
        ]

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        self._targets = LayerInput.from_parameter(self, parameters, "TARGETS", context)
        self._targets.record_omitted_classes()
        self._extent = self._targets.measure_extent()
        self._changes = None
        if common.is_set(parameters, "CHANGES"):
            self._changes = LayerInput.from_parameter(self, parameters, "CHANGES", context)
        self._rasters = {
            name.lower(): RasterInput(read_raster_layer(self, parameters, name, context))
            for name in RASTER_TITLES
            if common.is_set(parameters, name)
        }

    def run_task(
        self,
        parameters: Parameters,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        workspace: TempWorkspace,
    ) -> Parameters:
        paths = {
            name: Path(self.parameterAsFileOutput(parameters, name, context))
            for name in ("OUTPUT", "TABLES")
            if name == "OUTPUT" or common.is_set(parameters, name)
        }
        for path in paths.values():
            reject_input_as_output(path, self._targets.paths)
        imagery: Parameters = self._list_files_beside_result()
        for name, raster in self._rasters.items():
            imagery[name] = raster.prepare_file(
                workspace.get_path(name), self._extent, context.transformContext(), feedback
            )
        job = ReportJob(
            self._targets.write_file(workspace),
            paths["OUTPUT"],
            changes=self._changes.write_file(workspace) if self._changes else None,
            tables=[paths["TABLES"]] if "TABLES" in paths else [],
            overwrite=any(path.exists() for path in paths.values()),
            **imagery,
            **common.read_job_settings(self, parameters, context),
        )
        result = run_engine(REPORT, job, feedback)
        for note in result.notes:
            feedback.pushWarning(note)
        return {
            "OUTPUT": result.path,
            "TABLES": next(iter(result.table_paths), None),
            "CHIP_COUNT": result.chip_count,
            "SUMMARY": result.summary,
        }

    def _list_files_beside_result(self) -> dict[str, list[Path]]:
        """The engine would search the directory of its temporary copy instead."""
        provenance = self._targets.provenance
        if not self._targets.paths or read_imagery_job(provenance):
            return {}
        directory = self._targets.paths[0].parent
        candidates = {
            modality: [directory / Path(name).name for name in record["files"]]
            for modality, record in provenance.get("inputs", {}).items()
        }
        return {
            modality: paths
            for modality, paths in candidates.items()
            if paths and all(path.exists() for path in paths)
        }
