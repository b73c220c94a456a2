"""The `dbfyolo:sites` algorithm."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFeatureSink,
)

from ...dbf_plugin.core.appearance import CLASS_LEGEND, build_qml
from ...dbf_plugin.core.formats import TARGETS_LAYER
from ...dbf_plugin.core.inventory_jobs import SITE_LEGEND, SITES_LAYER, SitesJob, format_site_counts
from ...dbf_plugin.core.tasks import SITES
from ..engine.process import run_engine
from . import parameters as common
from .base import EngineAlgorithm, Parameters, TempWorkspace, reject_input_as_output
from .layer_inputs import LayerInput
from .vector_output import VectorOutput


class SitesAlgorithm(EngineAlgorithm):
    NAME, TITLE = "sites", "Group into sites"
    HELP = (
        "Groups neighbouring oil tanks into tank farms, and adjoining ports into harbours. Each "
        "site is an outline with its number of targets, tank roof area, largest diameter and "
        "ground area.\n\nThe layers' filters apply. Rejected targets are left out, and accepted "
        "ones are kept at any score. A gap is measured between the edges of two targets."
    )

    def build_definitions(self) -> list[Any]:
        return [
            common.define_layers("TARGETS", "Targets"),
            *common.define_site_options(),
            QgsProcessingParameterFeatureSink("OUTPUT", "Sites", common.POLYGONS),
            QgsProcessingParameterFeatureSink(
                "MEMBERS", "Targets with their site", optional=True, createByDefault=False
            ),
            *(
                QgsProcessingOutputNumber(f"{site_type.upper()}_COUNT", title)
                for site_type, (title, _) in SITE_LEGEND.items()
            ),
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
        sites, members = (
            VectorOutput(self, parameters, name, context, workspace)
            for name in ("OUTPUT", "MEMBERS")
        )
        sites.reject_inputs(self._targets.paths)
        reject_input_as_output(members.path, self._targets.paths)  # it has the layer name `targets`
        job = SitesJob(
            self._targets.write_file(workspace),
            sites.get_required_path(),
            members=members.path,
            overwrite=sites.exists or members.exists,
            **common.read_job_settings(self, parameters, context),
        )
        result = run_engine(SITES, job, feedback)
        return {
            **sites.publish_layer(SITES_LAYER, build_qml("site_type", SITE_LEGEND)),
            **members.publish_layer(
                TARGETS_LAYER, build_qml("class", CLASS_LEGEND), members.read_provenance()
            ),
            **{f"{name.upper()}_COUNT": count for name, count in result.counts.items()},
            "SUMMARY": f"Sites: {format_site_counts(result.counts)}.",
        }
