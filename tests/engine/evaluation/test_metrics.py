import numpy as np
import pytest

from dbf_plugin.core.classes import BRIDGE, TANK
from dbf_plugin.datasets.annotations import Label
from dbf_plugin.datasets.scene import Scene
from dbf_plugin.evaluation.metrics import ConfusionCounts, compute_average_precision, count_matches
from dbf_plugin.geometry.detections import Detections
from dbf_plugin.geometry.polygons import build_rectangle, build_strip


def build_scene_detections(class_id, labels, *boxes_and_scores):
    scene = Scene("test", "test", 10, np.zeros((500, 500, 3), np.uint8), None, labels)
    boxes, scores = zip(*boxes_and_scores, strict=True)
    return [(scene, Detections.from_boxes(boxes, scores, [class_id] * len(scores)))]


def test_metrics_handle_duplicates_low_scores_and_ignored_labels():
    labels = [Label(TANK, build_rectangle(x, 0, x + 10, 10)) for x in (0, 20)]
    labels.append(Label(TANK, build_rectangle(100, 100, 200, 200), ignored=True))
    boxes_and_scores = [
        ((150, 150, 160, 160), 0.95),
        ((0, 0, 10, 10), 0.9),
        ((1, 0, 11, 10), 0.8),
        ((20, 0, 30, 7), 0.4),
    ]
    scene_detections = build_scene_detections(TANK, labels, *boxes_and_scores)
    assert count_matches(scene_detections, TANK, [0.85, 0.5, 0.1]) == [
        ConfusionCounts(2, 1, 0),
        ConfusionCounts(2, 1, 1),
        ConfusionCounts(2, 2, 1),
    ]
    # 51 of COCO's 101 recall points have precision 1; the rest have 2/3, or 0 at the stricter IoU.
    assert compute_average_precision(scene_detections, TANK, [0.5, 0.75]) == pytest.approx(
        [(51 + 50 * 2 / 3) / 101, 51 / 101]
    )


def test_bridge_match_requires_deck_intersection():
    labels = [Label(BRIDGE, build_strip(np.array([0, 0]), np.array([100, 100]), 4))]
    assert count_matches(
        build_scene_detections(BRIDGE, labels, ((70, 0, 100, 30), 1)), BRIDGE, [0]
    ) == [ConfusionCounts(1, 0, 1)]
    assert count_matches(
        build_scene_detections(BRIDGE, labels, ((40, 40, 60, 60), 1)), BRIDGE, [0]
    ) == [ConfusionCounts(1, 1, 0)]


def test_average_precision_has_no_detection_limit():
    boxes = [(x, y, x + 8, y + 8) for x in range(0, 200, 10) for y in range(0, 200, 10)]
    scene_detections = build_scene_detections(
        TANK, [Label(TANK, build_rectangle(*box)) for box in boxes], *((box, 0.5) for box in boxes)
    )
    assert compute_average_precision(scene_detections, TANK, [0.5]) == pytest.approx([1])
