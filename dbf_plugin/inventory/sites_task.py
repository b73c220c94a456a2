"""The `sites` task: writes the sites of the targets that pass the filter and the review."""

from dataclasses import replace
from pathlib import Path

from ..core.appearance import CLASS_LEGEND, build_qml
from ..core.classes import CLASS_NAMES
from ..core.formats import TARGETS_LAYER
from ..core.inventory_jobs import (
    SITE_LEGEND,
    SITES_LAYER,
    SitesJob,
    SitesResult,
    format_site_counts,
)
from ..core.results import Feedback
from ..vector.attributes import get_thresholds
from ..vector.coverage import read_coverage
from ..vector.guard import LayerOutput, guard_outputs
from ..vector.table import Table
from ..vector.writer import Layer, write_layers
from .result import qualify_layer_uri, read_result
from .shapes import get_text_column
from .sites import assign_site_ids, build_site_table


def write_sites(job: SitesJob, feedback: Feedback) -> SitesResult:
    output_path = Path(job.output)
    members_path = Path(job.members) if job.members else None
    outputs = [
        LayerOutput(output_path, SITES_LAYER),
        LayerOutput(members_path, has_coverage=True) if members_path else None,
    ]
    with guard_outputs(outputs, [qualify_layer_uri(job.targets)], job.overwrite):
        result = read_result(job.targets, job.confidence, job.accepted_only)
        table = assign_site_ids(result.table, result.keep_mask, job.tank_gap, job.port_gap)
        members = _record_filter(table.select_rows(result.keep_mask), job)
        sites = build_site_table(members, job.port_gap)
        layers = [Layer(sites, output_path, SITES_LAYER, None, build_qml("site_type", SITE_LEGEND))]
        if members_path:
            style = build_qml("class", CLASS_LEGEND)
            layers.append(Layer(members, members_path, TARGETS_LAYER, None, style))
        write_layers(layers, read_coverage(result.table) if members_path else None)

    site_types = sites.columns["site_type"].tolist()
    counts = {site_type: site_types.count(site_type) for site_type in SITE_LEGEND}
    site_ids = get_text_column(table, "site_id")
    is_changed = site_ids != get_text_column(result.table, "site_id")
    target_ids = get_text_column(table, "target_id")
    return SitesResult(
        summary=f"Wrote {format_site_counts(counts)} to {output_path.name}.",
        counts=counts,
        layer_uri=str(qualify_layer_uri(output_path, SITES_LAYER)),
        members_uri=str(qualify_layer_uri(members_path)) if members_path else None,
        changed_site_ids=dict(zip(target_ids[is_changed], site_ids[is_changed], strict=True)),
    )


def _record_filter(members: Table, job: SitesJob) -> Table:
    """Mark `members` as an export, so that a later comparison knows what it leaves out."""
    previous = members.provenance.get("exported", {})
    thresholds = dict(
        zip(CLASS_NAMES, get_thresholds(members, job.confidence).tolist(), strict=True)
    )
    provenance = members.provenance and {
        **members.provenance,
        "thresholds": thresholds,
        "min_scores": thresholds,
        "exported": {
            "classes": previous.get("classes", list(CLASS_NAMES)),
            "accepted_only": job.accepted_only or previous.get("accepted_only", False),
        },
    }
    return replace(members, provenance=provenance)
