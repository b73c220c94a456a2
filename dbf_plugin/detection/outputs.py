"""Converts a result to tables, assigns its ids, and writes it to the job's output paths."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from ..core.classes import CLASS_NAMES
from ..core.errors import UnusableLayerError
from ..core.formats import (
    COVERAGE_FIELDS,
    COVERAGE_LAYER,
    TARGET_FIELDS,
    TARGETS_LAYER,
    is_geopackage,
)
from ..core.job import FilePath, Job, to_path_list
from ..core.layer_uri import build_layer_uri, is_local_file, parse_layer_uri
from ..core.provenance import Provenance
from ..core.results import Result
from ..geometry.detections import Detections
from ..geometry.grid import Grid
from ..inventory.identifiers import assign_target_ids
from ..inventory.sites import assign_site_ids
from ..vector.attributes import get_class_ids
from ..vector.carry_over import carry_over_decisions, select_decisions
from ..vector.guard import LayerOutput, guard_outputs
from ..vector.ogr_reader import select_layer_name
from ..vector.table import Table, read_table
from ..vector.traces import Traces
from ..vector.writer import Layer, build_coverage_layer, write_layers
from .footprints import build_footprints


def build_target_table(result: Result, optical_dates: Sequence[date | None] = ()) -> Table:
    """Build one column per `TARGET_FIELDS` entry, by default from the `Target` attribute.

    `optical_dates` has each target's date in a composite, or None for the raster's date.
    """
    targets, inputs = result.targets, result.provenance["inputs"]
    derived = {"class": [target.kind for target in targets]}
    for prefix, modality in (("opt", "optical"), ("sar", "sar")):
        for suffix, key in (("layer", "name"), ("date", "date")):
            derived[f"{prefix}_{suffix}"] = [inputs.get(modality, {}).get(key)] * len(targets)
    for index, optical_date in enumerate(optical_dates):
        if optical_date:
            derived["opt_date"][index] = optical_date.isoformat()
    columns = {
        name: np.array(
            derived[name] if name in derived else [getattr(target, name) for target in targets],
            object if is_text else float,
        )
        for name, is_text in TARGET_FIELDS
    }
    rings = [target.footprint for target in targets]
    vertices = np.array(list(chain.from_iterable(rings))).reshape(-1, 2)
    indices = np.arange(len(rings)).repeat(np.fromiter(map(len, rings), int))
    polygons = shapely.polygons(shapely.linearrings(vertices, indices=indices))
    return Table(TARGETS_LAYER, polygons, columns, CRS(result.crs), result.provenance)


def build_coverage_table(result: Result) -> Table:
    regions = result.coverage_regions
    columns = {
        name: np.array([getattr(region, name) for region in regions], object if is_text else float)
        for name, is_text in COVERAGE_FIELDS
    }
    geometries = shapely.from_wkt([region.wkt for region in regions])
    return Table(COVERAGE_LAYER, geometries, columns, CRS(result.crs))


def build_trace_record(
    detections: Detections, grid: Grid, floors: dict[str, float], thresholds: dict[str, float]
) -> dict[str, Any]:
    """Encode the detections below `thresholds`, which are complete from `floors`."""
    min_scores, max_scores = (
        np.array([scores[name] for name in CLASS_NAMES]) for scores in (floors, thresholds)
    )
    low = detections[detections.scores < max_scores[detections.class_ids]]
    polygons = shapely.transform(build_footprints(low, grid.resolution_m).polygons, grid.to_map)
    widths_m, heights_m = (low.boxes_xyxy[:, 2:] - low.boxes_xyxy[:, :2]).T * grid.resolution_m
    columns = {
        "class": np.array(CLASS_NAMES, object)[low.class_ids],
        "score": low.scores,
        "width_m": widths_m,
        "height_m": heights_m,
    }
    table = Table(TARGETS_LAYER, polygons, columns, grid.crs)
    table = table.select_rows(~shapely.is_empty(polygons))
    return Traces.from_table(table, min_scores, max_scores).to_record()


def guard_job_outputs(job: Job) -> AbstractContextManager[None]:
    """The lock on `job.output` also protects its journal."""
    outputs = [LayerOutput(job.output, has_coverage=True)] if job.output else []
    if job.coverage:
        outputs.append(LayerOutput(job.coverage, COVERAGE_LAYER))
    inputs: list[FilePath | None] = [job.cloud_mask, _qualify_aoi(job.aoi)]
    inputs += [*to_path_list(job.optical or []), *to_path_list(job.sar or [])]
    return guard_outputs(outputs, inputs, job.overwrite)


def save_result(
    result: Result, job: Job, optical_dates: Sequence[date | None], note: Callable[[str], None]
) -> Result:
    """Write the job's outputs, if it has any, and return `result` with its ids.

    Ids and review decisions are carried over from the result that `job.output` replaces.
    """
    table, coverage = build_target_table(result, optical_dates), build_coverage_table(result)
    previous = _read_previous_result(Path(job.output)) if job.output else None
    if previous is not None:
        table = _apply_previous_review(table, previous, coverage, note)
    table = assign_site_ids(assign_target_ids(table, previous))
    # The result is written last, so that its presence marks a finished run.
    if job.coverage and not (job.output and Path(job.coverage) == Path(job.output)):
        write_layers([build_coverage_layer(coverage, Path(job.coverage))])
    if job.output:
        write_layers([Layer(table, Path(job.output))], coverage)
    ids = zip(result.targets, table.columns["target_id"], table.columns["site_id"], strict=False)
    targets = [
        replace(target, target_id=target_id, site_id=site_id) for target, target_id, site_id in ids
    ]
    return replace(result, targets=targets)


def _qualify_aoi(aoi: FilePath | None) -> FilePath | None:
    """Name the AOI's layer in a GeoPackage, whose other layers may be outputs."""
    if aoi and is_local_file((uri := parse_layer_uri(aoi)).path) and is_geopackage(Path(uri.path)):
        return build_layer_uri(uri.path, select_layer_name(uri, is_aoi=True))
    return aoi


def _read_previous_result(path: Path) -> Table | None:
    """Return None unless `path` holds targets."""
    if path.is_file():
        with suppress(UnusableLayerError):
            table = read_table(
                build_layer_uri(path, TARGETS_LAYER if is_geopackage(path) else None)
            )
            get_class_ids(table)
            return table
    return None


def _apply_previous_review(
    table: Table, previous: Table, coverage: Table, note: Callable[[str], None]
) -> Table:
    if not (decision_count := select_decisions(previous).row_count):
        return table
    if not _is_same_imagery(table.provenance, previous.provenance):
        note(f"Review decisions not carried over, as they are on other imagery: {decision_count}.")
        return table
    area = shapely.union_all(shapely.make_valid(coverage.geometries))
    table, carried_count = carry_over_decisions(table, previous, area)
    note(f"Review decisions carried over: {carried_count} of {decision_count}.")
    return table


def _is_same_imagery(provenance: Provenance, previous: Provenance) -> bool:
    """Compare the first sensor of both runs: a decision does not hold for another date."""
    if not (previous_inputs := previous.get("inputs")):
        return True
    for modality, source in provenance["inputs"].items():
        if previous_source := previous_inputs.get(modality):
            if source["date"] and previous_source.get("date"):
                return bool(source["date"] == previous_source["date"])
            return bool(source["files"] == previous_source.get("files"))
    return False
