"""Reads a result with its ids, review decisions and filter."""

import sqlite3
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from ..arrays import Array
from ..core.errors import UnusableLayerError
from ..core.formats import TARGETS_LAYER, is_geopackage
from ..core.job import FilePath
from ..core.layer_uri import build_layer_uri
from ..core.provenance import COMPARISON_KEY
from ..core.review import ACCEPTED, REJECTED
from ..geometry.crs import WGS84
from ..vector.attributes import (
    compute_filter_mask,
    get_class_ids,
    get_decision_mask,
    validate_confidence_is_saved,
)
from ..vector.geopackage import list_table_names
from ..vector.table import Table, read_table
from .identifiers import assign_target_ids
from .projection import LocalMercator, get_centers_degrees

MAX_SEGMENT_DEGREES = 0.05


@dataclass(frozen=True)
class FilteredResult:
    table: Table
    class_ids: Array
    keep_mask: Array
    is_accepted: Array
    is_rejected: Array


def read_result(
    uri: FilePath, confidence: float | None = None, accepted_only: bool = False
) -> FilteredResult:
    table = read_table(uri)
    has_fields = all(table.get_column(name) is not None for name in ("class", "score"))
    # Some formats store no fields for a layer without features.
    is_empty_result = table.provenance and not table.row_count
    if COMPARISON_KEY in table.provenance or not (has_fields or is_empty_result):
        raise UnusableLayerError(
            f"{table.name} is not a detection result, which has the fields 'class' and 'score'; "
            "specify the output of a detection."
        )
    validate_confidence_is_saved(table, confidence)
    class_ids = get_class_ids(table)
    is_accepted = get_decision_mask(table, ACCEPTED)
    return FilteredResult(
        assign_target_ids(table),
        class_ids,
        is_accepted if accepted_only else compute_filter_mask(table, class_ids, confidence),
        is_accepted,
        get_decision_mask(table, REJECTED),
    )


def append_hidden_rows(result: FilteredResult, extra: Table) -> FilteredResult:
    """Append the rows of `extra` as rows that do not pass the filter, with null in other fields."""
    table, is_never = result.table, np.zeros(extra.row_count, bool)
    columns = {}
    missing_names = [name for name in extra.columns if table.get_column(name) is None]
    for name in (*table.columns, *missing_names):
        parts = [
            np.full(part.row_count, None) if (values := part.get_column(name)) is None else values
            for part in (table, extra)
        ]
        columns[name] = np.concatenate([values.astype(object) for values in parts])
    geometries = np.concatenate([table.geometries, extra.to_crs(table.crs).geometries])
    return FilteredResult(
        replace(table, geometries=geometries, columns=columns),
        np.concatenate([result.class_ids, get_class_ids(extra)]),
        np.concatenate([result.keep_mask, is_never]),
        np.concatenate([result.is_accepted, is_never]),
        np.concatenate([result.is_rejected, get_decision_mask(extra, REJECTED)]),
    )


def qualify_layer_uri(uri: FilePath, layer_name: str = TARGETS_LAYER) -> FilePath:
    """Name the layer `layer_name` if `uri` is the bare path of a GeoPackage that has it."""
    path = Path(uri)
    with suppress(sqlite3.Error):  # reading the file reports the fault
        if is_geopackage(path) and path.is_file() and layer_name in list_table_names(path):
            return build_layer_uri(path, layer_name)
    return uri


def parse_searched_area(table: Table) -> shapely.Geometry | None:
    """Return the processed area in WGS 84, if the provenance records it."""
    wkt = table.provenance.get("searched")
    return shapely.from_wkt(wkt) if wkt else None


def project_searched_area(table: Table, projection: LocalMercator) -> shapely.Geometry | None:
    if (area := parse_searched_area(table)) is None:
        return None
    return shapely.make_valid(projection.project(area.segmentize(MAX_SEGMENT_DEGREES), WGS84))


def create_projection(table: Table) -> LocalMercator:
    """Center a projection on the targets, or on the processed area if there are none."""
    if not table.row_count and (area := parse_searched_area(table)) is not None:
        return LocalMercator.from_degrees(shapely.get_coordinates(area))
    return LocalMercator.from_degrees(get_centers_degrees(table))
