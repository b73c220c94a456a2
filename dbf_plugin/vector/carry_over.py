"""Copies the review decisions of a previous result into a new one."""

from dataclasses import replace

import numpy as np
import shapely

from ..arrays import Array
from ..core.carry_over import COPIED_FIELDS, Decision, Overlap, match_decisions
from ..core.classes import CLASS_NAMES
from ..core.formats import REVIEW_FIELDS, TARGET_FIELDS
from ..core.review import ACCEPTED, REJECTED
from ..geometry.crs import WGS84
from .attributes import (
    get_class_ids,
    get_decision_mask,
    get_detected_class_ids,
    get_numbers,
    get_scores,
)
from .boxes import build_upright_boxes
from .table import Table

# Above this IoU, two shapes differ only by a format's rounding of coordinates.
SAME_SHAPE_IOU = 0.99


def select_decisions(table: Table) -> Table:
    return table.select_rows(
        get_decision_mask(table, ACCEPTED) | get_decision_mask(table, REJECTED)
    )


def carry_over_decisions(
    table: Table, previous: Table, area: shapely.Geometry
) -> tuple[Table, int]:
    """Return `table` with the decisions of `previous`, and their count.

    Rows keep their order. Accepted targets that were not detected again are appended if they lie
    in `area`, which is in `table.crs`. Fields that the user added travel with the decisions.
    """
    decided = select_decisions(previous).to_crs(table.crs)
    if not decided.row_count:
        return table, 0
    decided = _normalize_decisions(decided)
    matches, additions = _match_tables(table, decided)
    additions = [
        index for index in additions if area.intersects(decided.geometries[index].centroid)
    ]
    row_count = table.row_count + len(additions)
    matched_rows, matched_indices = np.array(list(matches.items()), int).reshape(-1, 2).T
    added_rows = np.arange(table.row_count, row_count)

    columns = {}
    for name, template in (table.columns | decided.columns).items():
        is_numeric = template.dtype.kind in "biuf"
        values = np.full(row_count, np.nan) if is_numeric else np.full(row_count, None)
        if name in table.columns:
            values[: table.row_count] = table.columns[name]
        if name in decided.columns:
            if name in COPIED_FIELDS or name not in table.columns:
                values[matched_rows] = decided.columns[name][matched_indices]
            values[added_rows] = decided.columns[name][additions]
        columns[name] = values
    # This run did not detect the added targets.
    columns["score"][added_rows] = np.nan
    columns["found_as"][added_rows] = columns["found_box"][added_rows] = None
    columns["found_as"][matched_rows] = table.columns["class"][matched_rows]
    detected, reviewed = table.select_rows(matched_rows), decided.geometries[matched_indices]
    columns["found_box"][matched_rows] = _format_detected_boxes(detected, reviewed)
    geometries = np.concatenate([table.geometries, decided.geometries[additions]])
    geometries[matched_rows] = reviewed
    table = replace(table, geometries=geometries, columns=columns, field_types=decided.field_types)
    return table, len(matches) + len(additions)


def _normalize_decisions(decided: Table) -> Table:
    """Restore the standard fields and shapes, which an export or an editor may have changed."""
    class_names = np.array(CLASS_NAMES, object)
    columns: dict[str, Array] = {}
    for name, is_text in TARGET_FIELDS + REVIEW_FIELDS:
        if (values := decided.get_column(name)) is None:
            if (name, is_text) in REVIEW_FIELDS or name in COPIED_FIELDS:
                columns[name] = np.full(decided.row_count, None if is_text else np.nan)
        else:
            columns[name] = values.astype(object) if is_text else get_numbers(decided, name)
    columns["class"] = class_names[get_class_ids(decided)]
    columns["found_as"] = class_names[get_detected_class_ids(decided)]
    columns["found_as"][np.isnan(get_scores(decided))] = None
    columns |= {
        name: values
        for name, values in decided.columns.items()
        if name.lower() not in (*columns, "fid")
    }
    has_area = shapely.area(decided.geometries) > 0
    geometries = np.where(has_area, decided.geometries, build_upright_boxes(decided))
    field_types = {
        name: field_type
        for name, field_type in decided.field_types.items()
        if name not in dict(TARGET_FIELDS)
    }
    decided = replace(decided, geometries=geometries, columns=columns, field_types=field_types)
    return decided.select_rows(shapely.area(geometries) > 0)


def _match_tables(table: Table, decided: Table) -> tuple[dict[int, int], list[int]]:
    tree = shapely.STRtree(table.geometries)

    def list_overlaps(index: int) -> list[Overlap]:
        geometry = decided.geometries[index]
        return [
            Overlap(row, table.columns["class"][row], target.area, (target & geometry).area)
            for row in sorted(tree.query(geometry).tolist())
            for target in [shapely.make_valid(table.geometries[row])]
        ]

    decisions = map(
        Decision,
        decided.columns["class"],
        decided.columns["found_as"],
        get_decision_mask(decided, ACCEPTED),
        map(bool, decided.columns["found_box"]),
        shapely.area(decided.geometries),
    )
    return match_decisions(list(decisions), list_overlaps)


def _format_detected_boxes(detected: Table, reviewed_geometries: Array) -> Array:
    """Return `found_box` for each row: None unless the reviewed shape differs from it."""
    pair = (shapely.make_valid(detected.geometries), reviewed_geometries)
    ious = shapely.area(shapely.intersection(*pair)) / shapely.area(shapely.union(*pair))
    boxes = replace(detected, geometries=build_upright_boxes(detected)).to_crs(WGS84).geometries
    wkts: Array = shapely.to_wkt(boxes, 7)
    wkts[~(ious < SAME_SHAPE_IOU)] = None
    return wkts
