"""Stores a run's traces in its provenance: the detections that do not pass its filter.

A comparison needs them to rule out that a target is still there. In the provenance they reach
every format and copy of a result without adding a layer or a file.
"""

import base64
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import shapely

from ..arrays import Array
from ..core.classes import CLASS_NAMES, TANK
from ..core.errors import UnusableLayerError
from ..core.provenance import Provenance
from ..core.review import REJECTED
from ..geometry.crs import WGS84
from .attributes import (
    get_class_ids,
    get_decision_mask,
    get_detected_class_ids,
    get_numbers,
    get_saved_score_floors,
    get_scores,
)
from .table import Table

TRACES_KEY = "traces"
# Stored as integers: scores to four decimals, diameters to 0.1 m and positions to about 0.1 m.
SCORE_SCALE, DIAMETER_SCALE, DEGREE_SCALE = 1e4, 10, 1e6
ROW_DTYPE = np.dtype([("class_id", "u1"), ("is_rejected", "?"), ("score", "<u2"), ("size", "<u4")])


@dataclass(frozen=True)
class Traces:
    """Complete from `min_scores` up to `max_scores`, both by class id."""

    rows: Array  # of `ROW_DTYPE`; `size` is a tank's diameter
    geometries: Array  # in WGS 84; a tank is its center
    min_scores: Array
    max_scores: Array

    @classmethod
    def from_table(cls, table: Table, min_scores: Array, max_scores: Array) -> Self:
        """Every row of `table` must have a score."""
        rows = np.zeros(table.row_count, ROW_DTYPE)
        rows["class_id"] = get_detected_class_ids(table)
        is_reclassified = rows["class_id"] != get_class_ids(table)
        rows["is_rejected"] = get_decision_mask(table, REJECTED) | is_reclassified
        rows["score"] = (get_scores(table).clip(0, 1) * SCORE_SCALE).round()
        is_tank = rows["class_id"] == TANK
        extents_m = (get_numbers(table, "width_m") + get_numbers(table, "height_m")) / 2
        rows["size"] = (np.nan_to_num(extents_m).clip(0) * is_tank * DIAMETER_SCALE).round()
        geometries = table.to_crs(WGS84).geometries.copy()
        is_multipart = shapely.get_type_id(geometries) != shapely.GeometryType.POLYGON
        geometries[is_multipart] = shapely.convex_hull(geometries[is_multipart])
        is_point = is_tank | (shapely.area(geometries) == 0)
        geometries[is_point] = shapely.centroid(geometries[is_point])
        return cls(rows, geometries, min_scores, max_scores)

    @classmethod
    def concatenate(cls, parts: Sequence[Self], min_scores: Array, max_scores: Array) -> Self:
        rows = np.concatenate([part.rows for part in parts], dtype=ROW_DTYPE)
        geometries = np.concatenate([part.geometries for part in parts])
        return cls(rows, geometries, min_scores, max_scores)

    @property
    def scores(self) -> Array:
        scores: Array = self.rows["score"] / SCORE_SCALE
        return scores

    def select_rows(self, mask: Array) -> Self:
        return type(self)(self.rows[mask], self.geometries[mask], self.min_scores, self.max_scores)

    def to_table(self) -> Table:
        columns = {
            "class": np.array(CLASS_NAMES, object)[self.rows["class_id"]],
            "score": self.scores,
            "diameter_m": self.rows["size"] / DIAMETER_SCALE,
            "review": np.array([None, REJECTED])[self.rows["is_rejected"].astype(int)],
        }
        return Table(TRACES_KEY, self.geometries, columns, WGS84)

    def to_record(self) -> dict[str, Any]:
        rings = shapely.get_exterior_ring(self.geometries)
        outlines = np.where(shapely.is_missing(rings), self.geometries, rings)
        vertices = (shapely.get_coordinates(outlines) * DEGREE_SCALE).round()
        return {
            "min_scores": dict(zip(CLASS_NAMES, self.min_scores.tolist(), strict=True)),
            "max_scores": dict(zip(CLASS_NAMES, self.max_scores.tolist(), strict=True)),
            "rows": _encode_array(self.rows),
            "vertex_counts": _encode_array(shapely.get_num_coordinates(outlines).astype("<i4")),
            "vertex_deltas": _encode_array(np.diff(vertices, axis=0, prepend=0).astype("<i4")),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        rows = _decode_array(record["rows"], ROW_DTYPE)
        counts = _decode_array(record["vertex_counts"], np.dtype("<i4"))
        deltas = _decode_array(record["vertex_deltas"], np.dtype("<i4")).reshape(-1, 2)
        vertices = deltas.cumsum(0) / DEGREE_SCALE
        geometries = shapely.points(vertices[counts.cumsum() - 1])
        if (is_polygon := counts > 1).any():
            indices = np.arange(is_polygon.sum()).repeat(counts[is_polygon])
            rings = shapely.linearrings(vertices[is_polygon.repeat(counts)], indices=indices)
            geometries[is_polygon] = shapely.polygons(rings)
        min_scores, max_scores = (
            np.array([record[key][name] for name in CLASS_NAMES], float)
            for key in ("min_scores", "max_scores")
        )
        return cls(rows, geometries, min_scores, max_scores)


def read_traces(table: Table) -> Traces | None:
    """Return the traces that `table` has no row for, or None without provenance.

    Together with the rows of `table`, they are complete from their `min_scores`.
    """
    if (floors := get_saved_score_floors(table)) is None:
        return None
    if not (record := table.provenance.get(TRACES_KEY)):
        return Traces(np.zeros(0, ROW_DTYPE), np.zeros(0, object), floors, floors)
    try:
        traces = Traces.from_record(record)
        is_missing = traces.scores < floors[traces.rows["class_id"]]
    except (ValueError, LookupError, TypeError, zlib.error) as error:
        raise UnusableLayerError(
            f"The provenance of {table.name} is corrupt ({error}); copy or export it again."
        ) from error
    traces = traces.select_rows(is_missing | traces.rows["is_rejected"])
    min_scores = np.where(traces.max_scores >= floors, traces.min_scores, floors)
    return Traces(traces.rows, traces.geometries, min_scores, floors)


def collect_traces(table: Table, keep_mask: Array, thresholds: Array) -> Traces | None:
    """Return the traces of `table`, plus its detections outside `keep_mask`."""
    if (stored := read_traces(table)) is None:
        return None
    omitted = table.select_rows(~keep_mask & ~np.isnan(get_scores(table)))
    bounds = stored.min_scores, np.maximum(stored.max_scores, thresholds)
    return Traces.concatenate([stored, Traces.from_table(omitted, *bounds)], *bounds)


def remove_traces(provenance: Provenance) -> Provenance:
    return {key: value for key, value in provenance.items() if key != TRACES_KEY}


def _encode_array(values: Array) -> str:
    return base64.b64encode(zlib.compress(values.tobytes())).decode()


def _decode_array(text: str, dtype: np.dtype[Any]) -> Array:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)
