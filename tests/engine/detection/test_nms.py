from itertools import combinations

import numpy as np
import shapely
from box_strategies import draw_detections
from hypothesis import given

from dbf_plugin.detection.nms import DUPLICATE_IOU, non_max_suppression
from dbf_plugin.geometry.detections import Detections


@given(draw_detections())
def test_nms_is_idempotent_and_leaves_no_duplicates(detections):
    kept = non_max_suppression(detections)
    np.testing.assert_equal(vars(non_max_suppression(kept)), vars(kept))
    for class_id in set(kept.class_ids):
        for first, second in combinations(kept[kept.class_ids == class_id].to_polygons(), 2):
            assert (first & second).area / (first | second).area <= DUPLICATE_IOU


@given(draw_detections())
def test_nms_drops_only_boxes_that_overlap_a_higher_scored_box(detections):
    kept = non_max_suppression(detections)
    rows = zip(detections.to_polygons(), detections.scores, detections.class_ids, strict=True)
    for polygon, score, class_id in rows:
        candidates = kept[(kept.class_ids == class_id) & (kept.scores >= score)]
        assert shapely.area(shapely.intersection(candidates.to_polygons(), polygon)).any()


def test_nms_keeps_50_000_adjacent_tanks():
    boxes = [(x, y, x + 7, y + 7) for x in range(0, 1500, 6) for y in range(0, 1200, 6)]
    detections = Detections.from_boxes(boxes, np.full(len(boxes), 0.5), np.full(len(boxes), 2))
    assert len(non_max_suppression(detections)) == 50_000
