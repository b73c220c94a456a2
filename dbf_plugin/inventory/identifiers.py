"""Ids that follow from a target's class and position, or from its match in a previous result."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from ..arrays import Array
from ..vector.attributes import get_class_ids, get_scores
from ..vector.table import Table
from .matching import estimate_alignment, find_pairs
from .projection import LocalMercator, get_centers_degrees
from .shapes import Shapes, get_text_column, set_column

TARGET_ID_PREFIXES = ("B", "P", "T")  # by class id
GEOHASH_ALPHABET = np.array(list("0123456789BCDEFGHJKMNPQRSTUVWXYZ"))
GEOHASH_LENGTH = 8  # a cell of at most 38 by 19 m, which rarely holds two targets


def encode_geohashes(points_degrees: Array) -> list[str]:
    bit_count = GEOHASH_LENGTH * 5 // 2
    cells = ((points_degrees + (180, 90)) / (360, 180) * 2**bit_count).astype(np.int64)
    bits = (cells[:, None, :] >> np.arange(bit_count)[::-1, None]) & 1
    digits = bits.reshape(-1, GEOHASH_LENGTH, 5) @ (16, 8, 4, 2, 1)
    geohashes: list[str] = GEOHASH_ALPHABET[digits].view(f"U{GEOHASH_LENGTH}").ravel().tolist()
    return geohashes


def build_unique_ids(
    prefixes: Sequence[str], points_degrees: Array, reserved_ids: Iterable[str | None]
) -> list[str]:
    """Return PREFIX-GEOHASH for each point, with a counter appended where that id is in use."""
    used_ids, new_ids = set(reserved_ids), []
    counters: Counter[str] = Counter()
    for prefix, geohash in zip(prefixes, encode_geohashes(points_degrees), strict=True):
        new_id = base_id = f"{prefix}-{geohash}"
        while new_id in used_ids:
            counters[base_id] += 1
            new_id = f"{base_id}-{counters[base_id] + 1}"
        used_ids.add(new_id)
        new_ids.append(new_id)
    return new_ids


def assign_target_ids(table: Table, previous: Table | None = None) -> Table:
    """Fill `target_id` where it is empty or repeated.

    A target that matches one in `previous` takes its `target_id` and `site_id` instead.
    """
    ids = get_text_column(table, "target_id")
    reserved_ids: list[str | None] = []
    if previous is not None and previous.row_count and table.row_count:
        previous = assign_target_ids(previous)
        rows, previous_rows = _match_rows(table, previous)
        previous_ids = get_text_column(previous, "target_id")
        reserved_ids = previous_ids.tolist()  # an unmatched id must not name another target
        ids[:] = None
        ids[rows] = previous_ids[previous_rows]
        site_ids = np.full(table.row_count, None, object)
        site_ids[rows] = get_text_column(previous, "site_id")[previous_rows]
        table = set_column(set_column(table, "target_id", ids), "site_id", site_ids)

    # By descending score, so that saving lower scores does not change the other ids.
    order = np.argsort(-get_scores(table), kind="stable")
    used_ids: set[str | None] = {None}
    missing_rows = []
    for row, target_id in zip(order.tolist(), ids[order].tolist(), strict=True):
        if target_id in used_ids:
            missing_rows.append(row)
        used_ids.add(target_id)
    if missing_rows:
        missing = table.select_rows(np.array(missing_rows))
        ids[missing_rows] = build_unique_ids(
            [TARGET_ID_PREFIXES[class_id] for class_id in get_class_ids(missing)],
            get_centers_degrees(missing),
            [*used_ids, *reserved_ids],
        )
    return set_column(table, "target_id", ids)


def _match_rows(table: Table, previous: Table) -> tuple[Array, Array]:
    projection = LocalMercator.from_degrees(get_centers_degrees(table))
    shapes, previous_shapes = (Shapes.from_table(t, projection) for t in (table, previous))
    alignment = estimate_alignment(shapes, previous_shapes)
    pairs = find_pairs(shapes.translate(alignment.offsets), previous_shapes, alignment.is_measured)
    is_same_class = shapes.class_ids[pairs.first] == previous_shapes.class_ids[pairs.second]
    pairs = pairs.select(is_same_class).select_one_to_one()
    return pairs.first, pairs.second
