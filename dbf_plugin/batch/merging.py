"""Merges the results of pairs, which may overlap, into one result in WGS 84."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from ..arrays import Array
from ..core.classes import BRIDGE, CLASS_NAMES, PORT
from ..core.formats import REVIEW_FIELDS, TARGET_FIELDS, TARGETS_LAYER
from ..core.provenance import Provenance
from ..core.review import ACCEPTED, REJECTED
from ..core.sensors import MODALITIES
from ..geometry.crs import WGS84
from ..vector.attributes import (
    compute_filter_mask,
    get_class_ids,
    get_decision_mask,
    get_detected_class_ids,
    get_saved_score_floors,
    get_scores,
    get_thresholds,
)
from ..vector.coverage import read_coverage
from ..vector.table import Table, read_table
from ..vector.traces import TRACES_KEY, Traces, collect_traces
from .duplicates import select_distinct_targets, trim_overlaps
from .merged_coverage import (
    measure_merged_observation,
    merge_coverage,
    parse_processed_area,
    union_regions,
)

# The priorities of reviewed targets, above every model score.
SUPPRESSOR_SCORE, ACCEPTED_SCORE = 2, 3


def merge_results(result_paths: list[Path], keep_low_scores: bool = False) -> tuple[Table, Table]:
    """Return each target once, and the coverage.

    Among duplicates, a review decision overrides the highest score.
    """
    tables = [read_table(path) for path in result_paths]
    coverages = [read_coverage(table) for table in tables]
    coverage = merge_coverage([item for item in coverages if item is not None])
    provenance = _merge_provenance(tables, coverage, keep_low_scores)
    if provenance and (traces := _merge_traces(tables)):
        provenance[TRACES_KEY] = traces.to_record()
    if not keep_low_scores:
        tables = [
            table.select_rows(
                compute_filter_mask(table, get_class_ids(table))
                | get_decision_mask(table, REJECTED)
            )
            for table in tables
        ]
    pair_ids = np.arange(len(tables)).repeat([table.row_count for table in tables])
    columns = _concatenate_columns(tables)
    columns["pair"] = np.array([path.stem for path in result_paths], object)[pair_ids]
    geometries = np.concatenate([table.to_crs(WGS84).geometries for table in tables])
    merged = Table(TARGETS_LAYER, _wrap_longitudes(geometries), columns, WGS84, provenance)
    return _separate_ports(_suppress_duplicates(merged, pair_ids)), coverage


def _merge_traces(tables: list[Table]) -> Traces | None:
    """Rejected targets become traces too, because the merged layer omits them."""
    parts = []
    for table in tables:
        keep_mask = compute_filter_mask(table, get_class_ids(table))
        if (traces := collect_traces(table, keep_mask, get_thresholds(table))) is None:
            return None
        parts.append(traces)
    min_scores = np.max([part.min_scores for part in parts], 0)
    return Traces.concatenate(parts, min_scores, np.max([part.max_scores for part in parts], 0))


def _concatenate_columns(tables: list[Table]) -> dict[str, Array]:
    """A field that a table lacks, as one from an earlier release does, is null in its rows."""
    is_reviewed = any(table.get_column("review") is not None for table in tables)
    columns = {}
    for name, is_text in (*TARGET_FIELDS, *(REVIEW_FIELDS if is_reviewed else ())):
        parts = [
            np.full(table.row_count, None) if (values := table.get_column(name)) is None else values
            for table in tables
        ]
        columns[name] = np.concatenate(
            [part.astype(object if is_text else float) for part in parts]
        )
    return columns


def _wrap_longitudes(geometries: Array) -> Array:
    """Shift each geometry by whole turns, so that its center lies within ±180 degrees."""
    points, row_indices = shapely.get_coordinates(geometries, return_index=True)
    turn_counts = (shapely.get_x(shapely.centroid(geometries)) / 360).round()
    points[:, 0] -= 360 * turn_counts[row_indices]
    wrapped: Array = shapely.set_coordinates(geometries.copy(), points)
    return wrapped


def _suppress_duplicates(table: Table, pair_ids: Array) -> Table:
    """Return the distinct targets that are not rejected, by descending priority."""
    class_ids, detected_class_ids = get_class_ids(table), get_detected_class_ids(table)
    is_rejected = get_decision_mask(table, REJECTED)
    scores = np.nan_to_num(get_scores(table), nan=1)
    scores = np.where(get_decision_mask(table, ACCEPTED), ACCEPTED_SCORE, scores)
    candidates = np.flatnonzero(~is_rejected)
    # A rejected or reclassified detection suppresses its duplicates of the detected class.
    suppressors = np.flatnonzero(is_rejected | (detected_class_ids != class_ids))
    priorities = np.concatenate([scores[candidates], np.full(len(suppressors), SUPPRESSOR_SCORE)])
    order = np.argsort(-priorities, kind="stable")
    rows = np.concatenate([candidates, suppressors])[order]
    is_candidate = order < len(candidates)
    row_class_ids = np.where(is_candidate, class_ids[rows], detected_class_ids[rows])
    is_deck = (row_class_ids == BRIDGE) & np.isfinite(table.columns["bearing"][rows])
    keep_mask = select_distinct_targets(
        table.geometries[rows], row_class_ids, pair_ids[rows], is_deck
    )
    return table.select_rows(rows[keep_mask & is_candidate])


def _separate_ports(table: Table) -> Table:
    is_port = get_class_ids(table) == PORT
    is_port &= shapely.area(table.geometries) > 0
    geometries, areas_m2 = table.geometries.copy(), table.columns["area_m2"].copy()
    geometries[is_port] = trim_overlaps(geometries[is_port])
    fractions = shapely.area(geometries[is_port]) / shapely.area(table.geometries[is_port])
    areas_m2[is_port] = (areas_m2[is_port] * fractions).round()
    table = replace(table, geometries=geometries, columns=table.columns | {"area_m2": areas_m2})
    return table.select_rows(~shapely.is_empty(geometries))


def _merge_provenance(tables: list[Table], coverage: Table, keep_low_scores: bool) -> Provenance:
    """The model and the settings are those of the latest run."""
    records = [table.provenance for table in tables if table.provenance]
    if not records:
        return {}
    latest = max(records, key=lambda record: str(record["created"]))
    processed_area = union_regions(map(parse_processed_area, records))
    thresholds = np.array([get_thresholds(table) for table in tables])
    floors = [get_saved_score_floors(table) if keep_low_scores else None for table in tables]
    min_scores = [
        row if floor is None else floor for row, floor in zip(thresholds, floors, strict=True)
    ]
    provenance = {
        **{key: latest[key] for key in ("format_version", "software", "created", "model")},
        "inputs": {
            modality: _merge_inputs(inputs)
            for modality in MODALITIES
            if (inputs := [r["inputs"][modality] for r in records if modality in r["inputs"]])
        },
        "settings": latest["settings"],
        "thresholds": dict(zip(CLASS_NAMES, thresholds.min(0).tolist(), strict=True)),
        "min_scores": dict(zip(CLASS_NAMES, np.max(min_scores, 0).tolist(), strict=True)),
        "notes": [f"Merged from the pairs {', '.join(Path(t.name).stem for t in tables)}."],
        "searched": shapely.to_wkt(processed_area, 7),
        "partial": any(record.get("partial") for record in records),
    }
    if len(records) == 1:
        provenance = latest | provenance  # keeps the reference to its imagery
    if all("observation" in table.provenance for table in tables):
        nodata_km2 = sum(record["observation"]["nodata_km2"] for record in records)
        observation = measure_merged_observation(coverage, processed_area, nodata_km2)
        provenance["observation"] = asdict(observation)
    return provenance


def _merge_inputs(inputs: list[dict[str, Any]]) -> dict[str, Any]:
    """Several images have no common files, and a date only if they all share it."""
    if len(inputs) == 1:
        return inputs[0]
    dates = {item["date"] for item in inputs}
    known_dates = sorted(filter(None, dates))
    span = f", {known_dates[0]} to {known_dates[-1]}" if len(known_dates) > 1 else ""
    return {
        "name": f"{len(inputs):,} images{span}",
        "files": [],
        "date": dates.pop() if len(dates) == 1 else None,
    }
