"""Evaluates a layer of detected targets against a ground truth layer."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from ..arrays import Array
from ..core.appearance import CLASS_TITLES, OUTCOME_LEGEND, build_qml
from ..core.classes import CLASS_NAMES
from ..core.errors import NoOverlapError
from ..core.formats import MATCHES_LAYER
from ..core.observation import MIN_REPORTED_KM2
from ..core.redaction import redact_secrets
from ..core.results import Feedback
from ..core.task_jobs import EvaluateJob
from ..core.task_results import EvaluateResult
from ..reports.page import describe_provenance, validate_report_path
from ..vector.attributes import (
    get_detected_class_ids,
    get_saved_score_floors,
    get_scores,
    get_thresholds,
    project_to_grid,
    validate_confidence_is_saved,
)
from ..vector.coverage import read_coverage
from ..vector.guard import LayerOutput, guard_outputs
from ..vector.table import Table, read_table
from ..vector.writer import write_table
from .area import build_local_grid, compute_evaluation_area, compute_observable_area
from .class_metrics import ClassMetrics, compute_class_metrics
from .html_report import write_report
from .inputs import filter_truth, find_unreviewed, select_model_output
from .outcomes import UNOBSERVED, assign_outcomes
from .partitions import split_into_partitions
from .shapes import build_detections, build_labels


def evaluate_layers(job: EvaluateJob, feedback: Feedback) -> EvaluateResult:
    matches_output = LayerOutput(Path(job.output), MATCHES_LAYER) if job.output else None
    report_path = Path(job.report) if job.report else None
    inputs = [job.targets, job.truth, job.aoi]
    with guard_outputs([matches_output, report_path], inputs=inputs, overwrite=job.overwrite):
        if report_path:
            validate_report_path(report_path, job.overwrite)
        targets = read_table(job.targets)
        validate_confidence_is_saved(targets, job.confidence)
        coverage = read_coverage(targets)
        truth, truth_class_ids = filter_truth(read_table(job.truth), job)
        targets = select_model_output(targets)
        matches, metrics_by_class, area_description = _match_layers(
            job, targets, coverage, truth, truth_class_ids
        )
        feedback.note(f"Evaluated on {area_description}.")
        notices = _list_notices(targets, coverage, truth)
        if job.output:
            style = build_qml("outcome", OUTCOME_LEGEND)
            write_table(matches, Path(job.output), MATCHES_LAYER, None, style)
        if report_path:
            facts = describe_provenance(targets.provenance)
            facts.pop("Thresholds", None)  # the run's; the table lists those that were evaluated
            facts = (facts or {"Targets": Path(targets.name).stem}) | {
                "Truth": redact_secrets(job.truth_name or Path(truth.name).stem),
                "Area": area_description,
            }
            write_report(report_path, facts, notices, metrics_by_class, matches, targets)
    lines = [
        f"{CLASS_TITLES[name]}: {metrics.format_summary()}"
        for name, metrics in metrics_by_class.items()
    ]
    return EvaluateResult(
        summary="\n".join(lines + notices),
        metrics={name: metrics.to_dict() for name, metrics in metrics_by_class.items()},
    )


def _match_layers(
    job: EvaluateJob, targets: Table, coverage: Table | None, truth: Table, truth_class_ids: Array
) -> tuple[Table, dict[str, ClassMetrics], str]:
    """Return the matches in the targets' CRS, the metrics by class, and the evaluated area."""
    grid, grid_domain = build_local_grid(targets if targets.row_count else truth)
    truth_geometries = project_to_grid(truth, grid)
    target_geometries = project_to_grid(targets, grid)
    area, area_name = compute_evaluation_area(job, targets, grid, grid_domain, truth_geometries)
    truth_mask = shapely.intersects(area, shapely.centroid(truth_geometries))
    target_mask = shapely.intersects(area, shapely.centroid(target_geometries))
    if not truth_mask.any():
        raise NoOverlapError(
            f"{truth.name} has no targets within {area_name}; check the area and the CRSs."
        )
    origin = np.array(grid_domain.bounds[:2])  # matching clips labels to non-negative coordinates

    def translate(geometries: Array) -> Array:
        translated: Array = shapely.transform(geometries, lambda points: points - origin)
        return translated

    partitions = split_into_partitions(
        build_labels(translate(truth_geometries[truth_mask]), truth_class_ids[truth_mask]),
        build_detections(
            translate(target_geometries[target_mask]),
            get_scores(targets)[target_mask],
            get_detected_class_ids(targets)[target_mask],
        ),
    )
    class_ids = np.unique(truth_class_ids[truth_mask]).tolist()
    observable_areas = translate(
        np.array(
            [
                compute_observable_area(class_id, targets, coverage, grid, grid_domain)
                for class_id in class_ids
            ]
        )
    )
    shapely.prepare(observable_areas)
    thresholds = get_thresholds(targets, job.confidence)
    matches = assign_outcomes(
        partitions, thresholds, dict(zip(class_ids, observable_areas, strict=True)), grid
    )
    unobserved_names = matches.columns["class"][matches.columns["outcome"] == UNOBSERVED].tolist()
    score_floors = get_saved_score_floors(targets)
    metrics_by_class = {
        CLASS_NAMES[class_id]: compute_class_metrics(
            partitions,
            class_id,
            thresholds[class_id],
            0 if score_floors is None else score_floors[class_id],
            unobserved_names.count(CLASS_NAMES[class_id]),
        )
        for class_id in class_ids
    }
    polygons = shapely.transform(matches.geometries, lambda points: grid.to_map(points + origin))
    matches = replace(matches, geometries=polygons).to_crs(targets.crs)
    return matches, metrics_by_class, f"{area.area / 1e6:,.1f} km², {area_name}"


def _list_notices(targets: Table, coverage: Table | None, truth: Table) -> list[str]:
    """State what makes the metrics mean less than they seem to."""
    notices = []
    if unreviewed_count := find_unreviewed(truth).sum():
        notices.append(
            f"{unreviewed_count:,} of the truth's {truth.row_count:,} targets are unreviewed "
            "detections; on those, the metrics measure agreement with a model, not accuracy."
        )
    unobserved_km2 = targets.provenance.get("observation", {}).get("unobserved_km2", {})
    if coverage is None and max(unobserved_km2.values(), default=0) >= MIN_REPORTED_KM2:
        notices.append(
            "The targets have no coverage layer, so truth under cloud or nodata counts as missed."
        )
    return notices
