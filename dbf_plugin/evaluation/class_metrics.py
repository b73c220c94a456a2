"""The metrics that a layer evaluation reports for one class."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..core.appearance import METRIC_TITLES
from ..geometry.boxes import compute_box_areas
from .metrics import (
    COCO_IOUS,
    ConfusionCounts,
    SceneDetections,
    compute_precision_curves,
    count_matches,
)

CANDIDATE_THRESHOLDS = np.arange(5, 100) / 100


@dataclass(frozen=True)
class ClassMetrics:
    counts: ConfusionCounts
    threshold: float
    precision_curves: Array | None  # one row for each of `COCO_IOUS`; None if AP is undefined
    best_threshold: float  # of the highest F1
    best_f1: float
    min_saved_score: float
    unobserved_count: int  # undetected truth where the class was not observable; not in `counts`

    def to_dict(self) -> dict[str, float | None]:
        """Return the values by the keys of `METRIC_TITLES`."""
        if not self.counts.instance_count:
            return dict.fromkeys(METRIC_TITLES)
        curves = self.precision_curves
        return {
            "precision": self.counts.precision,
            "recall": self.counts.recall,
            "f1": self.counts.f1,
            "ap50": None if curves is None else float(curves[0].mean()),
            "ap50_95": None if curves is None else float(curves.mean()),
        }

    def format_summary(self) -> str:
        values = ", ".join(
            f"{METRIC_TITLES[name]} {value:.3f}"
            for name, value in self.to_dict().items()
            if value is not None
        )
        summary = (
            f"{values} on {self.counts.instance_count:,}{self.counts.reliability_suffix}"
            if values
            else f"no truth to evaluate; false alarms: {self.counts.false_positives:,}"
        )
        if self.unobserved_count:
            summary += f"; {self.unobserved_count:,} not observable, and not counted as missed"
        return summary


def compute_class_metrics(
    scene_detections: SceneDetections,
    class_id: int,
    threshold: float,
    min_saved_score: float,
    unobserved_count: int,
) -> ClassMetrics:
    """AP is computed only if every label of the class has an area, which points do not."""
    # Sorted, so that the best threshold is the one nearest to `threshold` among equals.
    thresholds = sorted(
        [threshold, *CANDIDATE_THRESHOLDS[min_saved_score <= CANDIDATE_THRESHOLDS]],
        key=lambda candidate: abs(candidate - threshold),
    )
    all_counts = count_matches(scene_detections, class_id, thresholds)
    counts, best_index = all_counts[0], int(np.argmax([item.f1 for item in all_counts]))
    label_boxes = [
        label.box
        for scene, _ in scene_detections
        for label in scene.labels
        if label.class_id == class_id
    ]
    has_ap = counts.instance_count and compute_box_areas(np.array(label_boxes)).all()
    curves = compute_precision_curves(scene_detections, class_id, COCO_IOUS) if has_ap else None
    return ClassMetrics(
        counts,
        float(threshold),
        curves,
        float(thresholds[best_index]),
        all_counts[best_index].f1,
        float(min_saved_score),
        unobserved_count,
    )
