"""Non-maximum suppression of the duplicates that neighboring cells and overlapping tiles emit."""

from dataclasses import replace

import numpy as np
import shapely

from ..arrays import Array
from ..core.classes import BRIDGE, PORT, TANK
from ..geometry.boxes import (
    compute_bounding_box,
    compute_containment,
    compute_intersection_areas,
    compute_iou,
)
from ..geometry.detections import Detections
from ..geometry.footprints import Decks, decode_outlines

DUPLICATE_IOU = 0.4
# Two boxes are also duplicates when this fraction of the smaller lies inside the larger.
DUPLICATE_CONTAINMENT = 0.7
# In a tight window a part of a terminal can outscore the whole, by up to this ratio.
MAX_PORT_PART_SCORE_RATIO = 1.25
VOTING_IOU = 0.55
TANK_VOTING_IOU = 0.35  # a tank is smaller than a cell, so its cells agree less
# Tanks cannot overlap, so two are one if their centers are within this fraction of their mean
# diameter. Diagonal neighbors at this distance have an IoU of only 0.2.
MIN_TANK_SPACING = 0.6
# Two decks are one if their axes are closer than this fraction of their summed widths, plus an
# angular tolerance in radians, and if this fraction of the shorter lies beside the longer.
DECK_WIDTH_FRACTION, BEARING_TOLERANCE, MIN_DECK_OVERLAP = 0.4, 0.08, 0.15
MIN_EXTENSION_SCORE_RATIO = 0.5
MIN_EXTENSION = 0.15  # as a fraction of the deck's length
MIN_EXTENDED_LENGTH_PX = 60
# In one window, a bridge is a fragment of another below this ratio of its score and above this
# containment. The verifier would confirm it, since it sees the same deck.
FRAGMENT_SCORE_RATIO, FRAGMENT_CONTAINMENT = 0.4, 0.4
# Cells between two parallel bridges predict their mean, with under this ratio of either's score.
INTERPOLATED_SCORE_RATIO = 0.75


def merge_cell_predictions(detections: Detections) -> Detections:
    """Apply per-class NMS to one window's cells, and return the kept ones by descending score.

    Each box and footprint is the score-weighted mean of itself and its duplicates whose IoU with
    it exceeds the class's voting IoU, and a bridge is extended over its duplicates.
    """
    ranked = _rank_by_score(detections)
    higher, lower, iou = _find_duplicates(ranked, is_verified=False)
    keep_mask = _select_greedily(len(ranked), higher, lower)
    min_ious = np.where(ranked.class_ids[lower] == TANK, TANK_VOTING_IOU, VOTING_IOU)
    weights = ranked.scores[lower] * (iou > min_ious)
    totals = ranked.scores + np.bincount(higher, weights, len(ranked))

    def average(values: Array) -> Array:
        sums = values * ranked.scores[:, None]
        np.add.at(sums, higher, values[lower] * weights[:, None])
        means: Array = sums / totals[:, None]
        return means

    voted = replace(
        ranked, boxes_xyxy=average(ranked.boxes_xyxy), footprints=average(ranked.footprints)
    )
    return _extend_bridges(voted, higher[keep_mask[higher]], lower[keep_mask[higher]])[keep_mask]


def non_max_suppression(detections: Detections) -> Detections:
    """Apply per-class NMS across windows, and return the kept detections by descending score.

    A port can take the shape of a larger duplicate.
    """
    ranked = _rank_by_score(detections)
    higher, lower, _ = _find_duplicates(ranked, is_verified=True)
    keep_mask = _select_greedily(len(ranked), higher, lower)
    kept = _complete_ports(ranked, higher[keep_mask[higher]], lower[keep_mask[higher]])[keep_mask]
    # A port that has grown can duplicate another that was kept.
    has_grown = not np.array_equal(kept.boxes_xyxy, ranked.boxes_xyxy[keep_mask])
    return non_max_suppression(kept) if has_grown else kept[~_find_interpolated_bridges(kept)]


def select_new_detections(previous: Detections, detections: Detections) -> Detections:
    """Apply NMS to `detections`, and drop those that duplicate one in `previous`."""
    if not len(detections):
        return detections
    bounds = compute_bounding_box(detections.boxes_xyxy.reshape(-1, 2))
    nearby = previous[compute_intersection_areas(previous.boxes_xyxy, bounds) > 0]
    nearby = replace(nearby, scores=np.full(len(nearby), np.inf))
    kept = non_max_suppression(Detections.concatenate([nearby, detections]))
    return kept[np.isfinite(kept.scores)]


def _rank_by_score(detections: Detections) -> Detections:
    order = np.argsort(-detections.scores, kind="stable")
    return detections[order[detections.box_areas[order] > 0]]


def _find_duplicates(ranked: Detections, is_verified: bool) -> tuple[Array, Array, Array]:
    """Return the higher and lower index of each duplicate pair, and the IoU of its boxes."""
    boxes, polygons = ranked.boxes_xyxy, ranked.to_polygons()
    higher, lower = shapely.STRtree(polygons).query(polygons)
    is_candidate = (higher < lower) & (ranked.class_ids[higher] == ranked.class_ids[lower])
    higher, lower = higher[is_candidate], lower[is_candidate]
    iou = compute_iou(boxes[higher], boxes[lower])
    containment = compute_containment(boxes[higher], boxes[lower])
    is_duplicate = iou > DUPLICATE_IOU
    # The boxes of adjoining ports overlap far more than their outlines do. Outlines are slow to
    # intersect, so only those of ports that survive the IoU test are compared.
    is_port = ranked.has_footprint(PORT)
    is_port &= _select_greedily(len(ranked), higher[is_duplicate], lower[is_duplicate])
    if (
        is_port_pair := is_port[higher] & is_port[lower] & (containment > DUPLICATE_CONTAINMENT)
    ).any():
        containment[is_port_pair] = _compute_outline_containment(
            ranked[higher[is_port_pair]], ranked[lower[is_port_pair]]
        )
    is_duplicate |= containment > DUPLICATE_CONTAINMENT
    has_deck = ranked.has_footprint(BRIDGE)
    if (is_deck_pair := has_deck[higher] & has_deck[lower]).any():
        is_duplicate[is_deck_pair] = _is_same_deck(
            ranked[higher[is_deck_pair]].to_decks(), ranked[lower[is_deck_pair]].to_decks()
        )
    if is_verified:  # before that, a box between two tanks could suppress both
        centers, diameters = ranked.centers, np.sqrt(ranked.box_areas)
        spacings = np.hypot(*(centers[higher] - centers[lower]).T)
        is_close = spacings < MIN_TANK_SPACING * (diameters[higher] + diameters[lower]) / 2
        is_duplicate |= is_close & (ranked.class_ids[higher] == TANK)
    else:
        is_weak = ranked.scores[lower] < FRAGMENT_SCORE_RATIO * ranked.scores[higher]
        is_duplicate |= is_deck_pair & is_weak & (containment > FRAGMENT_CONTAINMENT)
    return higher[is_duplicate], lower[is_duplicate], iou[is_duplicate]


def _compute_outline_containment(first: Detections, second: Detections) -> Array:
    outlines = [
        shapely.polygons(decode_outlines(x.boxes_xyxy, x.footprints)) for x in (first, second)
    ]
    fractions: Array = shapely.area(shapely.intersection(*outlines)) / shapely.area(outlines).min(0)
    return fractions


def _complete_ports(detections: Detections, kept: Array, duplicates: Array) -> Detections:
    """Give a port that is only a part of its duplicate, and scores alike, that one's shape."""
    scores, areas = detections.scores, detections.box_areas
    is_part = detections.has_footprint(PORT)[kept] & (areas[kept] < VOTING_IOU * areas[duplicates])
    is_part &= scores[kept] < MAX_PORT_PART_SCORE_RATIO * scores[duplicates]
    sources = np.arange(len(detections))
    sources[kept[is_part]] = duplicates[is_part]
    return replace(detections[sources], scores=scores)


def _select_greedily(count: int, higher: Array, lower: Array) -> Array:
    keep = [True] * count
    for higher_index, lower_index in zip(higher.tolist(), lower.tolist(), strict=True):
        if keep[higher_index]:  # final, because the pairs are sorted by `higher`
            keep[lower_index] = False
    return np.array(keep, bool)


def _measure_offsets(first: Decks, second: Decks) -> tuple[Array, Array]:
    """Return the offset of the second center along and across the first deck."""
    (x, y), (cos, sin) = (second.centers - first.centers).T, first.directions.T
    return x * cos + y * sin, y * cos - x * sin


def _is_same_deck(first: Decks, second: Decks) -> Array:
    """The boxes of parallel diagonal bridges overlap, but their decks do not."""
    along, across = np.abs(_measure_offsets(first, second))
    tolerance = DECK_WIDTH_FRACTION * (first.widths + second.widths) + BEARING_TOLERANCE * along
    overlap = (first.lengths + second.lengths) / 2 - along
    is_same: Array = (across < tolerance) & (
        overlap > MIN_DECK_OVERLAP * np.minimum(first.lengths, second.lengths)
    )
    return is_same


def _find_interpolated_bridges(detections: Detections) -> Array:
    """Return a mask of the decks whose box overlaps that of a much stronger deck on each side."""
    indices = np.flatnonzero(detections.has_footprint(BRIDGE))
    bridges = detections[indices]
    boxes, polygons = bridges.boxes_xyxy, bridges.to_polygons()
    middle, outer = shapely.STRtree(polygons).query(polygons)
    is_neighbor = compute_iou(boxes[middle], boxes[outer]) > DUPLICATE_IOU
    is_neighbor &= bridges.scores[middle] < INTERPOLATED_SCORE_RATIO * bridges.scores[outer]
    middle, outer = middle[is_neighbor], outer[is_neighbor]
    across = _measure_offsets(bridges[middle].to_decks(), bridges[outer].to_decks())[1]
    mask = np.zeros(len(detections), bool)
    mask[indices[np.intersect1d(middle[across < 0], middle[across > 0])]] = True
    return mask


def _extend_bridges(detections: Detections, kept: Array, duplicates: Array) -> Detections:
    """Cells at either end of a long bridge each predict a part of it; join those parts."""
    is_strong = detections.scores[duplicates] >= MIN_EXTENSION_SCORE_RATIO * detections.scores[kept]
    is_strong &= detections.has_footprint(BRIDGE)[kept]
    if not is_strong.any():
        return detections
    kept, parts = kept[is_strong], detections[duplicates[is_strong]].to_decks()
    decks = detections[kept].to_decks()
    along = _measure_offsets(decks, parts)[0]
    # Smaller overhangs are regression noise, whose maximum would bias every length.
    is_extension = np.abs(along) + parts.lengths / 2 > decks.lengths * (0.5 + MIN_EXTENSION)
    is_extension &= decks.lengths > MIN_EXTENDED_LENGTH_PX
    boxes = detections.boxes_xyxy.copy()
    part_boxes = compute_bounding_box(parts.to_vertices())[is_extension]
    np.minimum.at(boxes[:, :2], kept[is_extension], part_boxes[:, :2])
    np.maximum.at(boxes[:, 2:], kept[is_extension], part_boxes[:, 2:])
    return replace(detections, boxes_xyxy=boxes)
