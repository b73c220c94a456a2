"""Finds the same target in two results, allowing for the shift between their images."""

from dataclasses import dataclass

import numpy as np
import shapely

from ..arrays import Array
from ..core.classes import TANK
from .shapes import Shapes

MAX_SHIFT_M = 60.0
SHIFT_BIN_M = 5.0
MIN_SHIFT_PAIR_COUNT = 4
MAX_DIAMETER_RATIO = 1.4  # between two detections of one tank
# A merged batch has one shift per scene, so each block of this size gets its own estimate.
SHIFT_BLOCK_M = 20_000.0
MIN_TANK_TOLERANCE_M = 15.0  # between centers
FOOTPRINT_TOLERANCE_M = 20.0  # between the edges of two bridges or ports
UNMEASURED_SHIFT_TOLERANCE_M = 15.0  # added where too few tanks match to measure the shift
NO_MATCH = -1


@dataclass(frozen=True)
class Alignment:
    """Per row of the first result: the (x, y) offset to the second, and whether it was measured."""

    offsets: Array
    is_measured: Array


def estimate_alignment(first: Shapes, second: Shapes) -> Alignment:
    """Vote on the offsets between nearby tanks of similar size; other classes vary too much."""
    first_tanks, second_tanks = (np.flatnonzero(s.class_ids == TANK) for s in (first, second))
    rows, others = shapely.STRtree(second.geometries[second_tanks]).query(
        first.geometries[first_tanks], "dwithin", MAX_SHIFT_M * first.scales[first_tanks]
    )
    rows, others = first_tanks[rows], second_tanks[others]
    radii = np.stack([first.radii[rows], second.radii[others]])
    is_similar = radii.max(0) <= MAX_DIAMETER_RATIO * radii.min(0)
    rows, others = rows[is_similar], others[is_similar]
    pair_offsets_m = (second.centers[others] - first.centers[rows]) / first.scales[rows, None]

    layer_offset_m = _vote_on_offset(pair_offsets_m, len(np.unique(rows)))
    offsets_m = np.zeros_like(first.centers) + (0 if layer_offset_m is None else layer_offset_m)
    is_measured = np.full(len(offsets_m), layer_offset_m is not None)
    cells = np.round(first.centers / SHIFT_BLOCK_M).astype(np.int64)
    block_ids = cells[:, 0] * 2**32 + cells[:, 1]
    rows_by_block = _group_indices(block_ids)
    for block_id, pairs in _group_indices(block_ids[rows]).items():
        block_offsets_m, tank_count = pair_offsets_m[pairs], len(np.unique(rows[pairs]))
        # A slice of a regular farm cannot outvote a layer-wide shift that also fits it.
        if layer_offset_m is not None and (
            _is_inlier(block_offsets_m, layer_offset_m).sum() >= tank_count / 2
        ):
            continue
        if (offset_m := _vote_on_offset(block_offsets_m, tank_count)) is not None:
            block_rows = rows_by_block[block_id]
            offsets_m[block_rows], is_measured[block_rows] = offset_m, True
    return Alignment(offsets_m * first.scales[:, None], is_measured)


def _group_indices(keys: Array) -> dict[int, Array]:
    order = np.argsort(keys, kind="stable")
    unique_keys, starts = np.unique(keys[order], return_index=True)
    return dict(zip(unique_keys.tolist(), np.split(order, starts)[1:], strict=True))


def _vote_on_offset(offsets_m: Array, tank_count: int) -> Array | None:
    """Return the most frequent offset, or None unless half of `tank_count` tanks agree on it."""
    if tank_count < MIN_SHIFT_PAIR_COUNT:
        return None
    edges = np.arange(-MAX_SHIFT_M - 1.5 * SHIFT_BIN_M, MAX_SHIFT_M + 2 * SHIFT_BIN_M, SHIFT_BIN_M)
    histogram = np.histogram2d(offsets_m[:, 0], offsets_m[:, 1], edges)[0]
    votes = np.lib.stride_tricks.sliding_window_view(histogram, (3, 3)).sum((2, 3))
    if votes.max() < max(MIN_SHIFT_PAIR_COUNT, tank_count / 2):
        return None
    # A regular tank farm also matches itself one row over, so a tie goes to the smaller shift.
    peaks_m = edges[np.argwhere(votes == votes.max()) + 1] + SHIFT_BIN_M / 2
    peak_m = peaks_m[np.hypot(*peaks_m.T).argmin()]
    offset_m: Array = np.median(offsets_m[_is_inlier(offsets_m, peak_m)], axis=0)
    return offset_m


def _is_inlier(offsets_m: Array, expected_m: Array) -> Array:
    mask: Array = np.abs(offsets_m - expected_m).max(1) <= 1.5 * SHIFT_BIN_M
    return mask


@dataclass(frozen=True)
class Pairs:
    """Rows of two results that may be one target, by ascending distance between their centers."""

    first: Array
    second: Array

    def select(self, mask: Array) -> "Pairs":
        return Pairs(self.first[mask], self.second[mask])

    def swap(self) -> "Pairs":
        return Pairs(self.second, self.first)

    def find_nearest(self, row_count: int, second_mask: Array) -> Array:
        """Return each first row's nearest second row within `second_mask`, or `NO_MATCH`."""
        pairs = self.select(second_mask[self.second])
        rows, indices = np.unique(pairs.first, return_index=True)
        nearest = np.full(row_count, NO_MATCH)
        nearest[rows] = pairs.second[indices]
        return nearest

    def select_one_to_one(self) -> "Pairs":
        """Keep the nearest pairs that share no row."""
        used_first: set[int] = set()
        used_second: set[int] = set()
        keep_mask = np.zeros(len(self.first), bool)
        rows = zip(self.first.tolist(), self.second.tolist(), strict=True)
        for index, (first, second) in enumerate(rows):
            if first not in used_first and second not in used_second:
                used_first.add(first)
                used_second.add(second)
                keep_mask[index] = True
        return self.select(keep_mask)


def find_pairs(first: Shapes, second: Shapes, is_aligned: Array) -> Pairs:
    """Pair rows of any class. `is_aligned` marks the rows of `first` whose shift is corrected.

    A row may be in several pairs, since a port or a long bridge is split differently on each date.
    """
    extra_m = np.where(is_aligned, 0, UNMEASURED_SHIFT_TOLERANCE_M)
    base_m = np.where(first.class_ids == TANK, MIN_TANK_TOLERANCE_M, FOOTPRINT_TOLERANCE_M)
    tolerances = (base_m + extra_m) * first.scales
    # Either tank may contain the other's center, so each result is queried with its own radii.
    forward = shapely.STRtree(second.geometries).query(
        first.geometries, "dwithin", np.maximum(tolerances, first.radii)
    )
    backward = shapely.STRtree(first.geometries).query(second.geometries, "dwithin", second.radii)
    rows, others = np.concatenate([forward, backward[::-1]], axis=1)
    order = np.argsort(np.hypot(*(first.centers[rows] - second.centers[others]).T), kind="stable")
    return Pairs(rows[order], others[order])
