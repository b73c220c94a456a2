"""Exports the targets that pass the filter, with their ids, style, provenance and coverage."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from ..arrays import Array
from ..core.appearance import CLASS_COLORS, CLASS_LEGEND, build_qml
from ..core.classes import CLASS_NAMES
from ..core.errors import InvalidSettingError
from ..core.formats import REVIEW_FIELDS, TARGETS_LAYER, get_per_class_destination
from ..core.layer_uri import build_layer_uri, split_layer_uri
from ..core.provenance import Provenance, get_observation
from ..core.results import Feedback, format_counts
from ..core.review import ACCEPTED
from ..core.task_jobs import ExportJob
from ..core.task_results import ExportResult
from ..geometry.crs import WGS84
from ..inventory.identifiers import assign_target_ids
from ..inventory.sites import assign_site_ids
from ..vector.attributes import (
    compute_filter_mask,
    get_class_ids,
    get_decision_mask,
    get_saved_score_floors,
    get_thresholds,
    validate_confidence_is_saved,
)
from ..vector.boxes import build_upright_boxes
from ..vector.coverage import read_coverage
from ..vector.crs_setting import parse_crs_setting
from ..vector.guard import LayerOutput, guard_outputs
from ..vector.table import Table, read_table
from ..vector.traces import TRACES_KEY, collect_traces
from ..vector.writer import Layer, get_vector_format, infer_geometry_type, write_layers

INTERNAL_FIELDS = ("fid", "review_id", "found_box")


def export_targets(job: ExportJob, feedback: Feedback) -> ExportResult:
    output_path = Path(job.output)
    if job.per_class:
        destinations = {
            get_per_class_destination(output_path, class_name): [class_name]
            for class_name in job.classes
        }
    else:
        destinations = {(output_path, TARGETS_LAYER): list(job.classes)}
    outputs = [LayerOutput(path, name, has_coverage=True) for path, name in destinations]
    with guard_outputs(outputs, [split_layer_uri(job.targets)[0]], job.overwrite):
        source = read_table(job.targets)
        table, coverage = _build_output_table(source, job), read_coverage(source)
        if job.crs:
            table = _reproject_output_table(table, job.crs, output_path)
            coverage = coverage and coverage.to_crs(table.crs)
        class_names = table.columns["class"]
        geometry_type = "Point" if job.points else infer_geometry_type(table.geometries)
        layers = []
        for (path, layer_name), layer_classes in destinations.items():
            legend = {class_name: CLASS_LEGEND[class_name] for class_name in layer_classes}
            style = build_qml("class", legend, "Point" in geometry_type)
            layer_table = table.select_rows(np.isin(class_names, layer_classes))
            layers.append(Layer(layer_table, path, layer_name, geometry_type, style))
        write_layers(layers, coverage)
    counts = {class_name: int((class_names == class_name).sum()) for class_name in job.classes}
    file_names = ", ".join(dict.fromkeys(path.name for path, _ in destinations))
    return ExportResult(
        summary=_format_summary(counts, file_names, table.provenance),
        target_count=table.row_count,
        layer_uris=[build_layer_uri(path, layer_name) for path, layer_name in destinations],
    )


def _format_summary(counts: dict[str, int], file_names: str, provenance: Provenance) -> str:
    """A class that could not be observed anywhere is stated as such, and not as a count of 0."""
    sentences = []
    if observation := get_observation(provenance):
        unobserved_km2 = {name: observation.unobserved_km2.get(name, 0) for name in counts}
        sentences = replace(observation, unobserved_km2=unobserved_km2).format_sentences()
        counts = {
            class_name: count
            for class_name, count in counts.items()
            if count or not observation.is_fully_unobserved(class_name)
        }
    elif provenance:
        sentences = ["The result does not record how much of its area was observable."]
    if provenance.get("partial"):
        sentences.append("Its run was stopped before it finished.")
    return " ".join([f"Exported {format_counts(counts) or 'nothing'} to {file_names}.", *sentences])


def _build_output_table(table: Table, job: ExportJob) -> Table:
    """Apply the filter, assign missing ids, and drop internal and empty review fields."""
    class_ids = get_class_ids(table)
    if job.accepted_only:
        keep_mask = get_decision_mask(table, ACCEPTED)
    else:
        validate_confidence_is_saved(table, job.confidence, job.classes)
        keep_mask = compute_filter_mask(table, class_ids, job.confidence)
    class_names = np.array(CLASS_NAMES, object)[class_ids]
    keep_mask = keep_mask & np.isin(class_names, job.classes)
    provenance = table.provenance and _build_provenance(table, job)
    table = assign_site_ids(assign_target_ids(table), keep_mask).select_rows(keep_mask)
    columns = {"class": class_names[keep_mask]} | {
        name: values
        for name, values in table.columns.items()
        if name.lower() not in ("class", *INTERNAL_FIELDS)
        and (name not in dict(REVIEW_FIELDS) or values.astype(bool).any())
    }
    if Path(job.output).suffix.lower() == ".kml":  # GDAL converts OGR_STYLE to KML styles
        styles = {
            class_name: f"PEN(c:#{bytes(rgb).hex()},w:2px);BRUSH(fc:#00000000)"
            for class_name, rgb in CLASS_COLORS.items()
        }
        columns["OGR_STYLE"] = np.array([styles[name] for name in columns["class"]], object)
    return replace(
        table,
        geometries=_build_geometries(table, job),
        columns=columns,
        provenance=provenance,
        field_types={name: value for name, value in table.field_types.items() if name != "class"},
    )


def _build_geometries(table: Table, job: ExportJob) -> Array:
    if not (job.points or job.boxes):
        return table.geometries
    boxes = build_upright_boxes(table)
    geometries: Array = shapely.centroid(boxes) if job.points else boxes
    return geometries


def _build_provenance(table: Table, job: ExportJob) -> Provenance:
    thresholds, floors = get_thresholds(table, job.confidence), get_saved_score_floors(table)
    min_scores = thresholds if floors is None else np.maximum(thresholds, floors)
    previous = table.provenance.get("exported", {})
    filter_mask = compute_filter_mask(table, get_class_ids(table), job.confidence)
    trace_entry = {}
    if traces := collect_traces(table, filter_mask, thresholds):
        is_exported = np.isin(CLASS_NAMES, job.classes)[traces.rows["class_id"]]
        trace_entry[TRACES_KEY] = traces.select_rows(is_exported).to_record()
    return {
        **table.provenance,
        "thresholds": dict(zip(CLASS_NAMES, thresholds.tolist(), strict=True)),
        "min_scores": dict(zip(CLASS_NAMES, min_scores.tolist(), strict=True)),
        "exported": {
            "classes": [name for name in job.classes if name in previous.get("classes", [name])],
            "accepted_only": job.accepted_only or previous.get("accepted_only", False),
            **({"per_class": True} if job.per_class or previous.get("per_class") else {}),
        },
        **trace_entry,
    }


def _reproject_output_table(table: Table, crs_setting: str, output_path: Path) -> Table:
    crs = parse_crs_setting("crs", crs_setting)
    is_wgs84 = crs.equals(WGS84, ignore_axis_order=True)
    if get_vector_format(output_path).requires_wgs84 and not is_wgs84:
        raise InvalidSettingError(
            f"The format of {output_path} is always WGS 84, but crs is {crs_setting!r}; omit crs, "
            "or choose a shapefile, GeoPackage or FlatGeobuf."
        )
    table = table.to_crs(crs)
    if not np.isfinite(shapely.get_coordinates(table.geometries)).all():
        raise InvalidSettingError(
            f"The targets lie outside the domain of {crs.name}; choose another CRS."
        )
    return table
