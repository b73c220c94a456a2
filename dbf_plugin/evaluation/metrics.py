"""Average precision by the COCO protocol, and confusion counts at a score threshold."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import shapely
from faster_coco_eval import COCO, COCOeval_faster

from ..arrays import Array
from ..core.classes import TARGET_CLASSES
from ..datasets.annotations import Label
from ..geometry.boxes import (
    compute_box_areas,
    compute_intersection_areas,
    compute_iou,
)
from ..geometry.detections import Detections

RECALL_LEVELS = np.linspace(0, 1, 101)
COCO_IOUS = np.linspace(0.5, 0.95, 10)
# Ignored labels are padded to this size, because the box predicted for an undersized tank is
# about as large as that of the smallest evaluated tank.
MIN_IGNORED_SIZE_M = 36
# An unmatched detection is ignored if at least this fraction of it lies in an ignored label.
MIN_IGNORED_FRACTION = 0.5
# Metrics on fewer instances are reported as indicative.
MIN_RELIABLE_INSTANCE_COUNT = 30


class LabeledScene(Protocol):
    labels: list[Label]
    pixel_m: float

    @property
    def size(self) -> Array: ...


SceneDetections = Sequence[tuple[LabeledScene, Detections]]


class ConfusionCounts(NamedTuple):
    instance_count: int
    true_positives: int
    false_positives: int

    @property
    def false_negatives(self) -> int:
        return self.instance_count - self.true_positives

    @property
    def detection_count(self) -> int:
        return self.true_positives + self.false_positives

    @property
    def recall(self) -> float:
        return self.true_positives / max(self.instance_count, 1)

    @property
    def precision(self) -> float:
        return self.true_positives / max(self.detection_count, 1)

    @property
    def f1(self) -> float:
        return 2 * self.true_positives / max(self.instance_count + self.detection_count, 1)

    @property
    def reliability_suffix(self) -> str:
        return " (indicative)" if self.instance_count < MIN_RELIABLE_INSTANCE_COUNT else ""


class MatchResult(NamedTuple):
    true_positives: Array  # detection indices
    false_positives: Array  # detection indices
    false_negatives: Array  # label indices


def compute_average_precision(
    scene_detections: SceneDetections, class_id: int, ious: Sequence[float] | Array
) -> Array:
    """Return the AP at each of `ious`; NaN if the class has no instances."""
    average_precision: Array = compute_precision_curves(scene_detections, class_id, ious).mean(1)
    return average_precision


def compute_precision_curves(
    scene_detections: SceneDetections, class_id: int, ious: Sequence[float] | Array
) -> Array:
    """Return the precision with one row for each of `ious` and one column per recall level."""
    truth: list[dict[str, Any]] = []
    predictions: list[dict[str, Any]] = []
    for image_id, (scene, detections) in enumerate(scene_detections, 1):
        labels = [label for label in scene.labels if label.class_id == class_id]
        crowd_flags = [int(label.ignored) for label in labels]
        truth += _build_annotations(
            image_id, _get_label_boxes(labels, scene), "iscrowd", crowd_flags
        )
        candidates = detections[detections.class_ids == class_id]
        scores = candidates.scores.tolist()
        predictions += _build_annotations(image_id, candidates.boxes_xyxy, "score", scores)
    if all(annotation["iscrowd"] for annotation in truth):
        return np.full((len(ious), len(RECALL_LEVELS)), np.nan)
    if not predictions:
        return np.zeros((len(ious), len(RECALL_LEVELS)))
    image_count = len(scene_detections)
    evaluator = COCOeval_faster(
        _build_coco_dataset(truth, image_count),
        _build_coco_dataset(predictions, image_count),
        "bbox",
    )
    evaluator.params.iouThrs = np.array(ious)
    evaluator.params.maxDets = [len(predictions)]
    evaluator.params.areaRng, evaluator.params.areaRngLbl = [[0, np.inf]], ["all"]
    evaluator.evaluate()
    evaluator.accumulate()
    precision: Array = evaluator.eval["precision"][:, :, 0, 0, 0]
    return precision


def match_detections(scene: LabeledScene, detections: Detections, class_id: int) -> MatchResult:
    """Greedily match detections to labels, one to one, by descending score.

    A detection's polygon must intersect the label's polygon or point. Unless the label is a point,
    their boxes must also reach the class's `match_iou`, if it has one.
    """
    order = np.argsort(-detections.scores, kind="stable")
    order = order[detections.class_ids[order] == class_id]
    ranked = detections[order]
    label_indices = np.flatnonzero([label.class_id == class_id for label in scene.labels])
    labels = [scene.labels[index] for index in label_indices]
    is_ignored_label = np.array([label.ignored for label in labels], bool)
    label_boxes = _get_label_boxes(labels, scene)
    boxes = ranked.boxes_xyxy[:, None]
    iou = compute_iou(boxes, label_boxes)
    is_point = compute_box_areas(label_boxes) == 0
    can_match = (iou >= (TARGET_CLASSES[class_id].match_iou or 0)) | is_point
    label_geometries = np.array([label.geometry for label in labels], object)
    rows, columns = can_match.nonzero()
    can_match[rows, columns] = shapely.intersects(
        ranked.to_polygons()[rows], label_geometries[columns]
    )

    is_matched, is_unmatched_label = np.zeros(len(ranked), bool), ~is_ignored_label
    for index in np.flatnonzero(can_match.any(1)):
        if (candidates := can_match[index] & is_unmatched_label).any():
            is_matched[index] = True
            is_unmatched_label[((1 + iou[index]) * candidates).argmax()] = False
    intersection_areas = compute_intersection_areas(boxes, label_boxes)
    is_inside = intersection_areas >= MIN_IGNORED_FRACTION * ranked.box_areas[:, None]
    is_ignored = (is_inside & is_ignored_label).any(1)
    return MatchResult(
        order[is_matched], order[~is_matched & ~is_ignored], label_indices[is_unmatched_label]
    )


def count_matches(
    scene_detections: SceneDetections, class_id: int, thresholds: Sequence[float] | Array
) -> list[ConfusionCounts]:
    """Return the counts over all scenes at each of the score `thresholds`."""
    instance_count, true_positive_scores, false_positive_scores = 0, [], []
    for scene, detections in scene_detections:
        matches = match_detections(scene, detections, class_id)
        instance_count += len(matches.true_positives) + len(matches.false_negatives)
        true_positive_scores.append(detections.scores[matches.true_positives])
        false_positive_scores.append(detections.scores[matches.false_positives])
    true_scores = np.concatenate(true_positive_scores)
    false_scores = np.concatenate(false_positive_scores)
    return [
        ConfusionCounts(
            instance_count,
            int((true_scores >= threshold).sum()),
            int((false_scores >= threshold).sum()),
        )
        for threshold in thresholds
    ]


def _get_label_boxes(labels: list[Label], scene: LabeledScene) -> Array:
    """Return each box, padded if the label is ignored, and otherwise clipped to the scene."""
    boxes = np.array([label.box for label in labels]).reshape(-1, 4)
    padding = np.maximum(MIN_IGNORED_SIZE_M / scene.pixel_m - (boxes[:, 2:] - boxes[:, :2]), 0) / 2
    return np.where(
        np.array([label.ignored for label in labels], bool)[:, None],
        boxes + np.hstack([-padding, padding]),
        boxes.clip(0, np.tile(scene.size, 2)),
    )


def _build_annotations(
    image_id: int, boxes_xyxy: Array, field: str, values: list[Any]
) -> list[dict[str, Any]]:
    boxes_xywh = np.hstack([boxes_xyxy[:, :2], boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]]).tolist()
    return [
        {"image_id": image_id, "category_id": 1, "bbox": box, "area": box[2] * box[3], field: value}
        for box, value in zip(boxes_xywh, values, strict=True)
    ]


def _build_coco_dataset(annotations: list[dict[str, Any]], image_count: int) -> COCO:
    return COCO(
        {
            "images": [{"id": index + 1} for index in range(image_count)],
            "categories": [{"id": 1}],
            "annotations": [
                {"id": index + 1, **annotation} for index, annotation in enumerate(annotations)
            ],
        }
    )
