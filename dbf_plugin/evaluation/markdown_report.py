"""Formats metrics as the rows of a Markdown table."""

from ..core.model import ModelDescription
from .metrics import COCO_IOUS, SceneDetections, compute_average_precision, count_matches

TABLE_HEADER = (
    "| Case | Instances | Recall | Precision | AP10 | AP30 | AP50 | AP50-95 |\n"
    "|---|---|---|---|---|---|---|---|"
)


def format_score_row(
    case_name: str, scene_detections: SceneDetections, class_id: int, description: ModelDescription
) -> str:
    """Recall and precision are at the model's default threshold for `class_id`."""
    [counts] = count_matches(scene_detections, class_id, [description.thresholds[class_id]])
    if not counts.instance_count:
        return f"| {case_name} | 0 | | | | | | |"
    ap_by_iou = compute_average_precision(scene_detections, class_id, [0.1, 0.3, *COCO_IOUS])
    values = (counts.recall, counts.precision, *ap_by_iou[:3], ap_by_iou[2:].mean())
    cells = " | ".join(f"{value:.3f}" for value in values)
    return f"| {case_name} | {counts.instance_count}{counts.reliability_suffix} | {cells} |"
