"""Fine-tuning: pseudo-labels against forgetting, and scores before and after."""

from statistics import mean
from typing import NamedTuple

import numpy as np

from ..backends.selection import open_backend
from ..core.appearance import CLASS_TITLES
from ..core.model import Model
from ..core.task_results import TrainResult
from ..datasets.annotations import Label
from ..datasets.scene import Scene
from ..evaluation.metrics import compute_average_precision, count_matches
from ..evaluation.predictions import detect_in_scene
from ..geometry.boxes import contains_boxes
from ..geometry.polygons import build_rectangle

MIN_PSEUDO_LABEL_SCORE = 0.1
MAX_DETECTED_FRACTION = 0.5


def add_pseudo_labels(scenes: list[Scene], model: Model, device: str) -> list[str]:
    """Label the classes absent from `scenes` with `model`'s detections, and return their names.

    Otherwise a dataset of only tanks would train every bridge as background.
    """
    classes, thresholds = model.description.classes, model.description.thresholds
    labeled_ids = {
        label.class_id for scene in scenes for label in scene.labels if not label.ignored
    }
    if not (missing_ids := sorted(set(range(len(classes))) - labeled_ids)):
        return []
    backend = open_backend(model, device, 1, lambda _: None)
    for scene in scenes:
        hard_negatives = np.array(
            [focus.reshape(-1, 2).mean(0) for focus in scene.hard_negatives]
        ).reshape(-1, 2)
        detections = detect_in_scene(scene, model, backend)
        for box, score, class_id in zip(
            detections.boxes_xyxy, detections.scores, detections.class_ids.tolist(), strict=True
        ):
            is_rejected = contains_boxes(box, hard_negatives).any()
            if class_id in missing_ids and score >= MIN_PSEUDO_LABEL_SCORE and not is_rejected:
                scene.boxes_only = True
                is_ignored = bool(score < thresholds[class_id])
                scene.labels.append(Label(class_id, build_rectangle(*box), is_ignored, is_box=True))
    return [classes[class_id] for class_id in missing_ids]


class HeldOutScore(NamedTuple):
    ap50_by_class: dict[str, float]  # of the classes that have labels
    false_negatives: int
    false_positives: int


def score_model(scenes: list[Scene], model: Model, device: str) -> HeldOutScore:
    backend = open_backend(model, device, 1, lambda _: None)
    scene_detections = [(scene, detect_in_scene(scene, model, backend)) for scene in scenes]
    ap50_by_class, counts = {}, []
    for class_id, name in enumerate(model.description.classes):
        ap50 = float(compute_average_precision(scene_detections, class_id, [0.5])[0])
        if not np.isnan(ap50):
            ap50_by_class[name] = ap50
            threshold = model.description.thresholds[class_id]
            counts += count_matches(scene_detections, class_id, [threshold])
    return HeldOutScore(
        ap50_by_class,
        sum(count.false_negatives for count in counts),
        sum(count.false_positives for count in counts),
    )


def compare_scores(
    before: HeldOutScore, after: HeldOutScore, detected_fraction: float
) -> TrainResult:
    """`detected_fraction` of the held-out labels are a model's own boxes, which inflate its AP."""
    summary = (
        f"On the held-out part: misses {before.false_negatives} to {after.false_negatives}, "
        f"false positives {before.false_positives} to {after.false_positives}."
    )
    if detected_fraction > MAX_DETECTED_FRACTION:
        summary += (
            f" AP50 is omitted, because {detected_fraction:.0%} of the held-out targets are "
            "detections that were accepted unedited."
        )
        is_better = sum(after[1:]) < sum(before[1:])
        means: list[float] = []
    else:
        changes = ", ".join(
            f"{CLASS_TITLES[name].lower()} {ap50:.3f} to {after.ap50_by_class[name]:.3f}"
            for name, ap50 in before.ap50_by_class.items()
        )
        summary += f" AP50 on the held-out part: {changes}."
        means = [mean(score.ap50_by_class.values()) for score in (before, after)]
        is_better = means[1] > means[0]
    advice = "" if is_better else " The model did not improve; keep the previous model."
    return TrainResult(summary + advice, *means)
