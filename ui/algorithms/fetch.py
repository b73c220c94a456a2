"""The `dbfyolo:fetch` algorithm."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputRasterLayer,
    QgsProcessingOutputString,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterString,
    QgsProcessingUtils,
)

from ...dbf_plugin.core.fetch_job import (
    DEFAULT_CATALOG,
    MAX_AREA_KM2,
    SINGLE_DATE_RADIUS_DAYS,
    FetchJob,
    ListPairsJob,
    format_pair_table,
)
from ...dbf_plugin.core.tasks import FETCH, LIST_PAIRS
from ..engine.process import run_engine
from . import parameters as common
from .base import EngineAlgorithm, Parameters, TempWorkspace
from .fetched_layers import StretchPostProcessor, get_layer_names
from .imagery_inputs import AreaInput


class FetchAlgorithm(EngineAlgorithm):
    NAME, TITLE = "fetch", "Fetch imagery"
    HELP = (
        "Finds a Sentinel-2 and Sentinel-1 pair in a STAC catalogue, and downloads only the area, "
        f"up to {MAX_AREA_KM2:,} km². The area's bounding rectangle and the dates are sent to the "
        f"catalogue.\n\nA single date searches {SINGLE_DATE_RADIUS_DAYS} days before and after "
        "it. The best pair is downloaded; to choose another, list the pairs and enter its id. An "
        "interrupted download resumes when it is repeated with the same folder."
    )

    def build_definitions(self) -> list[Any]:
        return [
            common.define_extent("to fetch"),
            common.define_aoi("to fetch"),
            QgsProcessingParameterString("DATE", "Date (YYYY-MM-DD), or range (FIRST/LAST)"),
            QgsProcessingParameterBoolean(
                "FILL_CLOUDS", "Fill cloud from the nearest clear date", FetchJob.fill_clouds
            ),
            QgsProcessingParameterBoolean("LIST", "Only list the candidate pairs", False),
            QgsProcessingParameterString("PAIR", "Pair id (not set: the best)", optional=True),
            *common.mark_advanced(
                QgsProcessingParameterString("CATALOG", "STAC catalogue", DEFAULT_CATALOG),
                QgsProcessingParameterBoolean(
                    "OVERWRITE", "Replace a previously fetched pair", FetchJob.overwrite
                ),
            ),
            QgsProcessingParameterFolderDestination("OUTPUT", "Imagery (one folder for each pair)"),
            QgsProcessingOutputRasterLayer("OPTICAL", "Optical layer"),
            QgsProcessingOutputRasterLayer("SAR", "SAR layer"),
            QgsProcessingOutputString("PAIR_ID", "Id of the fetched pair, or of the best listed"),
        ]

    def checkParameterValues(
        self, parameters: Parameters, context: QgsProcessingContext
    ) -> tuple[bool, str]:
        if common.is_set(parameters, "EXTENT") == common.is_set(parameters, "AOI"):
            return False, "Set either an extent or polygons as the area, but not both."
        result: tuple[bool, str] = super().checkParameterValues(parameters, context)
        return result

    def read_layers(self, parameters: Parameters, context: QgsProcessingContext) -> None:
        self._area = read_area(self, parameters, context)

    def run_task(
        self,
        parameters: Parameters,
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        workspace: TempWorkspace,
    ) -> Parameters:
        settings = {
            **self._area.build_job_settings(workspace),
            "date": self.parameterAsString(parameters, "DATE", context),
            "catalog": self.parameterAsString(parameters, "CATALOG", context).strip(),
        }
        if self.parameterAsBoolean(parameters, "LIST", context):
            listing = run_engine(LIST_PAIRS, ListPairsJob(**settings), feedback)
            feedback.pushConsoleInfo(format_pair_table(listing.pairs))
            return {"PAIR_ID": listing.pairs[0]["id"], "SUMMARY": listing.summary}
        job = FetchJob(
            **settings,
            output=self.parameterAsFileOutput(parameters, "OUTPUT", context),
            pair=self.parameterAsString(parameters, "PAIR", context).strip() or None,
            fill_clouds=self.parameterAsBoolean(parameters, "FILL_CLOUDS", context),
            overwrite=self.parameterAsBoolean(parameters, "OVERWRITE", context),
        )
        result = run_engine(FETCH, job, feedback)
        paths = {"OPTICAL": result.optical, "SAR": result.sar}
        for (output_name, path), name in zip(paths.items(), get_layer_names(result)):
            if path and context.project():
                details = QgsProcessingContext.LayerDetails(
                    name, context.project(), output_name, QgsProcessingUtils.LayerHint.Raster
                )
                details.forceName = True
                context.addLayerToLoadOnCompletion(path, details)
                context.layerToLoadOnCompletionDetails(path).setPostProcessor(
                    StretchPostProcessor.create_retained()
                )
        return {
            **paths,
            "OUTPUT": job.output,
            "PAIR_ID": result.pair["id"],
            "SUMMARY": result.summary,
        }


def read_area(
    algorithm: QgsProcessingAlgorithm, parameters: Parameters, context: QgsProcessingContext
) -> AreaInput:
    """An extent without a CRS is in longitude and latitude, as in the CLI."""
    return AreaInput(algorithm, parameters, context, QgsCoordinateReferenceSystem("EPSG:4326"))
