"""Refinement passes, which complete the boxes that a window's edge truncates.

They run after all tiles, because up to four tiles each report a part of one target.
"""

from collections.abc import Callable, Iterable

import numpy as np
import shapely

from ..arrays import Array
from ..geometry.boxes import compute_box_areas, compute_containment, contains_boxes
from ..geometry.detections import Detections
from ..geometry.grid import Window
from ..geometry.tiles import TILE_PX, Tile, expand_window

# A box is truncated where it is this close to an edge of its window.
TRUNCATION_MARGIN_PX = 12
# A pass extends a box by these margins.
TRUNCATED_SIDE_MARGIN_PX, COMPLETE_SIDE_MARGIN_PX = 144, 40
# The parts of a target share a window, so this spans 2 km. More would only shift a port's box.
MAX_REFINEMENT_PASSES = 2
# A box shares another's window if that has this fraction of its margins.
MIN_MARGIN_FRACTION = 0.5
# Independent of the user's threshold, which must filter detections without changing them.
MIN_REFINEMENT_SCORE = 0.15
# A refined box matches a truncated box of its class above this containment.
MATCH_CONTAINMENT = 0.3
# A truncated box is kept too if its largest match has less than this fraction of its area.
MIN_REFINED_AREA_FRACTION = 0.5
OUTWARD = np.array([-1, -1, 1, 1])

TileRunner = Callable[[list[Tile]], Iterable[Detections]]


def find_truncated_sides(boxes: Array, window: Window, bounds: Window) -> Array:
    """Return a mask of the sides, like `boxes`, beyond which a wider window could see more."""
    is_near_edge: Array = (np.array(window) - boxes) * OUTWARD < TRUNCATION_MARGIN_PX
    return is_near_edge & np.not_equal(window, bounds)


def refine_boxes(detections: Detections, run_tiles: TileRunner, bounds: Window) -> Detections:
    """Return `detections`, with each truncated one replaced by its matches in a wider window."""
    complete = []
    for _ in range(MAX_REFINEMENT_PASSES):
        needs_pass = detections.truncated_sides.any(1) & (detections.scores >= MIN_REFINEMENT_SCORE)
        if not needs_pass.any():
            break
        complete.append(detections[~needs_pass])
        truncated, matches = detections[needs_pass], []
        indices_by_window = _assign_windows(truncated, bounds)
        results = run_tiles([Tile(window, window) for window in indices_by_window])
        for indices, candidates in zip(indices_by_window.values(), results, strict=True):
            originals = truncated[np.array(indices)]
            containment = compute_containment(originals.boxes_xyxy[:, None], candidates.boxes_xyxy)
            is_same_class = originals.class_ids[:, None] == candidates.class_ids
            is_match = is_same_class & (containment > MATCH_CONTAINMENT)
            # Following every truncated match would lead from one port to its neighbors.
            scores = is_match * candidates.scores
            is_best = scores == scores.max(1, keepdims=True, initial=0)
            is_match &= is_best | ~candidates.truncated_sides.any(1)
            matches.append(candidates[is_match.any(0)])
            # A wider window can yield a shorter box of a long bridge; NMS then chooses.
            fractions = (is_match * candidates.box_areas).max(1, initial=0) / originals.box_areas
            complete.append(originals[(fractions > 0) & (fractions < MIN_REFINED_AREA_FRACTION)])
        detections = Detections.concatenate(matches)
    return Detections.concatenate([*complete, detections])


def _assign_windows(truncated: Detections, bounds: Window) -> dict[Window, list[int]]:
    """Return the indices of the detections that each window serves, from top to bottom."""
    margins = np.where(truncated.truncated_sides, TRUNCATED_SIDE_MARGIN_PX, COMPLETE_SIDE_MARGIN_PX)

    def expand_by_margins(fraction: float) -> Array:
        boxes = truncated.boxes_xyxy + fraction * OUTWARD * margins
        return np.array([expand_window(Window.from_box(box), 0, bounds) for box in boxes])

    boxes, min_boxes = expand_by_margins(1), expand_by_margins(MIN_MARGIN_FRACTION)
    tree, areas = shapely.STRtree(shapely.box(*boxes.T)), compute_box_areas(boxes)
    is_pending = np.ones(len(boxes), bool)
    indices_by_window = {}
    for first in np.argsort(-areas, kind="stable"):
        if not is_pending[first]:
            continue
        box, indices = boxes[first], []
        while True:
            nearby = tree.query(shapely.box(*box))
            nearby = nearby[is_pending[nearby]]
            is_served = contains_boxes(box, min_boxes[nearby])
            indices += nearby[is_served].tolist()
            is_pending[indices] = False
            if (grown := _grow_box(box, boxes[nearby[~is_served]])) is None:
                break
            box = grown
        indices_by_window[Window(*box.tolist())] = indices
    # In this order, neighbors share the readers' cached chunks.
    return dict(sorted(indices_by_window.items(), key=lambda item: item[0].top))


def _grow_box(box: Array, others: Array) -> Array | None:
    """Return the union with one of `others` that saves the most area, or None if none saves any."""
    unions = np.hstack([np.minimum(box[:2], others[:, :2]), np.maximum(box[2:], others[:, 2:])])
    savings = compute_box_areas(box) + compute_box_areas(others) - compute_box_areas(unions)
    savings[(unions[:, 2:] - unions[:, :2] > TILE_PX).any(1)] = 0
    return unions[savings.argmax()] if savings.max(initial=0) > 0 else None
