"""The `compare` task: writes the change of every target between two results."""

from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import shapely

from ..arrays import Array
from ..core.appearance import build_qml
from ..core.classes import CLASS_NAMES
from ..core.errors import NoOverlapError
from ..core.inventory_jobs import (
    CHANGE_LEGEND,
    CHANGES_LAYER,
    NEW,
    REMOVED,
    UNCHANGED,
    UNOBSERVED,
    CompareJob,
    CompareResult,
)
from ..core.provenance import COMPARISON_KEY, FORMAT_VERSION, Provenance
from ..core.results import Feedback, format_counts
from ..core.version import __version__
from ..vector.attributes import get_numbers
from ..vector.guard import LayerOutput, guard_outputs
from ..vector.table import Table
from ..vector.traces import remove_traces
from ..vector.writer import write_table
from .change import Assessment, Epoch, assess_targets
from .identifiers import assign_target_ids
from .matching import MAX_SHIFT_M, estimate_alignment, find_pairs
from .projection import get_centers_degrees
from .result import create_projection, qualify_layer_uri, read_result
from .shapes import get_text_column
from .sites import assign_site_ids

STEP_COUNT = 3
# The reasons that the user can remove, with the cause and the remedy.
REMEDIES = {
    "different_model": "the results come from different models; detect both dates with one model",
    "unknown_coverage": "a result does not record its cloud or coverage; detect that date again",
    "low_scores_missing": "a result of an earlier release has no low scores; detect it again",
    "not_exported": "a result is an export that leaves targets out; compare the original result",
    "review_conflict": "the dates are reviewed differently; review both",
}


def compare_results(job: CompareJob, feedback: Feedback) -> CompareResult:
    output_path = Path(job.output)
    outputs = [LayerOutput(output_path, CHANGES_LAYER)]
    inputs = [qualify_layer_uri(uri) for uri in (job.before, job.after)]
    with guard_outputs(outputs, inputs, job.overwrite):
        results = [read_result(uri, job.confidence) for uri in (job.before, job.after)]
        feedback.progress(1, STEP_COUNT)
        projection = create_projection(results[1].table)
        before, after = (Epoch.from_result(result, projection) for result in results)
        _validate_overlap(before, after)
        removals, additions, shift_m = _assess_both_dates(before, after, job.assume_comparable)
        feedback.progress(2, STEP_COUNT)

        # A target that passes the filter on both dates is listed once, as it is on the later one.
        before_mask = before.result.keep_mask & (removals.reasons != "matched")
        after_mask = after.result.keep_mask
        parts = [
            _build_columns(after, before, additions, after_mask, NEW),
            _build_columns(before, after, removals, before_mask, REMOVED),
        ]
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        notes = _build_notes(before, after, columns["reason"])
        crs = after.result.table.crs
        geometries = [
            after.result.table.geometries[after_mask],
            before.result.table.select_rows(before_mask).to_crs(crs).geometries,
        ]
        provenance = _build_provenance(before, after, shift_m, notes, job)
        table = Table(CHANGES_LAYER, np.concatenate(geometries), columns, crs, provenance)
        is_point = table.row_count > 0 and not shapely.area(table.geometries).any()
        style = build_qml("change", CHANGE_LEGEND, is_point)
        write_table(assign_target_ids(table), output_path, CHANGES_LAYER, None, style)
        feedback.progress(STEP_COUNT, STEP_COUNT)

    counts = count_changes(columns["change"], columns["class"])
    return CompareResult(
        summary=" ".join([format_change_counts(counts), *notes]),
        counts=counts,
        shift_m=shift_m,
        notes=notes,
        layer_uri=str(qualify_layer_uri(output_path, CHANGES_LAYER)),
    )


def count_changes(changes: Array, class_names: Array) -> dict[str, dict[str, int]]:
    counts = Counter(zip(changes.tolist(), class_names.tolist(), strict=True))
    return {
        change: {class_name: counts[change, class_name] for class_name in CLASS_NAMES}
        for change in (NEW, REMOVED, UNCHANGED, UNOBSERVED)
    }


def format_change_counts(counts: dict[str, dict[str, int]]) -> str:
    return " ".join(
        f"{CHANGE_LEGEND[change][0]}: "
        f"{format_counts({name: count for name, count in by_class.items() if count}) or 'none'}."
        for change, by_class in counts.items()
    )


def get_acquisition_date(provenance: Provenance) -> str | None:
    """Return the optical date, else the SAR date."""
    dates = (record.get("date") for record in provenance.get("inputs", {}).values())
    return next(filter(None, dates), None)


def _validate_overlap(before: Epoch, after: Epoch) -> None:
    areas = []
    for epoch in (before, after):
        area = epoch.visibility.searched
        if area is None:
            area = shapely.multipoints(epoch.shapes.centers).envelope.buffer(MAX_SHIFT_M)
        areas.append(area)
    if not shapely.intersection(*areas).area:
        raise NoOverlapError(
            f"{before.result.table.name} and {after.result.table.name} do not overlap; compare "
            "two results of the same area."
        )


def _assess_both_dates(
    before: Epoch, after: Epoch, assume_comparable: bool
) -> tuple[Assessment, Assessment, list[float] | None]:
    """Return the assessments of `before` and of `after`, and the median shift in meters."""
    alignment = estimate_alignment(before.shapes, after.shapes)
    offsets, is_measured = alignment.offsets, alignment.is_measured
    moved = before.shapes.translate(offsets)
    pairs = find_pairs(moved, after.shapes, is_measured)
    shift_m, reverse_offsets = None, np.zeros_like(after.shapes.centers)
    if is_measured.any():
        offsets_m = (offsets / moved.scales[:, None])[is_measured]
        shift_m = (np.median(offsets_m, axis=0).round(1) + 0).tolist()
        rows, nearest = shapely.STRtree(shapely.points(moved.centers)).query_nearest(
            shapely.points(after.shapes.centers), all_matches=False
        )
        reverse_offsets[rows] = -offsets[nearest]
    return (
        assess_targets(before, after, pairs, offsets, assume_comparable),
        assess_targets(after, before, pairs.swap(), reverse_offsets, assume_comparable),
        shift_m,
    )


def _build_columns(
    own: Epoch, other: Epoch, assessment: Assessment, mask: Array, changed_value: str
) -> dict[str, Array]:
    """Describe the rows `mask` of `own`, which is the later date if `changed_value` is `NEW`."""
    table = assign_site_ids(own.result.table, own.result.keep_mask).select_rows(mask)
    shapes, counterparts = own.shapes.select_rows(mask), assessment.counterparts[mask]
    own_suffix, other_suffix = ("aft", "bef") if changed_value == NEW else ("bef", "aft")
    # `NO_MATCH` is -1, which selects the appended null.
    other_ids = np.append(get_text_column(other.result.table, "target_id"), np.full(1, None))
    by_date = {
        f"id_{own_suffix}": get_text_column(table, "target_id"),
        f"id_{other_suffix}": other_ids[counterparts],
        f"score_{own_suffix}": own.scores[mask],
        f"score_{other_suffix}": np.append(other.scores, np.nan)[counterparts],
    }
    for suffix, epoch in ((own_suffix, own), (other_suffix, other)):
        date = get_acquisition_date(epoch.result.table.provenance)
        by_date[f"date_{suffix}"] = np.full(table.row_count, date, object)
    lon, lat = get_centers_degrees(table).round(7).T
    return {
        "class": np.array(CLASS_NAMES, object)[shapes.class_ids],
        "change": assessment.get_changes(changed_value)[mask],
        "reason": assessment.reasons[mask],
        "target_id": get_text_column(table, "target_id"),
        "site_id": get_text_column(table, "site_id"),
        **{
            f"{name}_{suffix}": by_date[f"{name}_{suffix}"]
            for name in ("id", "score", "date")
            for suffix in ("bef", "aft")
        },
        "lon": lon,
        "lat": lat,
        "length_m": get_numbers(table, "length_m"),
        "bearing": get_numbers(table, "bearing"),
        "diameter_m": shapes.diameters_m.round(1),
        "area_m2": get_numbers(table, "area_m2"),
        "review": np.full(table.row_count, None, object),
    }


def _build_notes(before: Epoch, after: Epoch, reasons: Array) -> list[str]:
    reason_counts = Counter(reasons.tolist())
    notes = [
        f"{reason_counts[reason]:,} unobserved because {remedy}."
        for reason, remedy in REMEDIES.items()
        if reason_counts[reason]
    ]
    dates = [get_acquisition_date(epoch.result.table.provenance) for epoch in (before, after)]
    if dates[0] and dates[1] and dates[0] > dates[1]:
        notes.append(
            f"The before date, {dates[0]}, is later than the after date, {dates[1]}; check their "
            "order."
        )
    return notes


def _build_provenance(
    before: Epoch, after: Epoch, shift_m: list[float] | None, notes: list[str], job: CompareJob
) -> Provenance:
    return {
        "format_version": FORMAT_VERSION,
        "software": f"DBF-YOLO {__version__}",
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        COMPARISON_KEY: {
            "before": remove_traces(before.result.table.provenance),
            "after": remove_traces(after.result.table.provenance),
            "shift_m": shift_m,
            "confidence": job.confidence,
            "assume_comparable": job.assume_comparable,
            "notes": notes,
        },
    }
