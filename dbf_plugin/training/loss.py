"""The detection loss (paper, equations 19 to 23)."""

import torch
from torch import Tensor
from torch.nn import functional

from ..core.classes import TARGET_CLASSES
from ..geometry.footprints import AXIS, LOG_WIDTH, RADII
from ..network.head import BIN_COUNT, BIN_OFFSET, Prediction
from .assigner import BatchBoxes, assign_targets, compute_candidate_mask, compute_ciou

BOX_GAIN, CLASS_GAIN, DFL_GAIN = 7.5, 0.5, 1.5
AXIS_GAIN, WIDTH_GAIN, RADIUS_GAIN = 1.5, 1.0, 0.4
ONE_TO_MANY_TOP_K = 10
CLASS_WEIGHTS = tuple(target_class.loss_weight for target_class in TARGET_CLASSES)
# Bounds on a gate's SAR weight: under cloud, in clear sky, and without SAR.
MIN_OCCLUDED_GATE, MAX_CLEAR_GATE, MAX_NO_SAR_GATE = 0.9, 0.35, 0.2


def compute_head_loss(
    prediction: Prediction, ground_truth: BatchBoxes, ignored: BatchBoxes, top_k: int
) -> Tensor:
    """Return the weighted box, class, distribution and footprint terms of one head.

    Inside an ignored box, the logits of its class receive no gradient.
    """
    boxes = prediction.decode_boxes()
    target_indices, cell_indices, weights = assign_targets(prediction, boxes, ground_truth, top_k)
    image_indices, class_ids, boxes_xyxy, footprints = (
        values[target_indices] for values in ground_truth
    )

    target_scores = torch.zeros_like(prediction.class_logits)
    target_scores[image_indices, class_ids, cell_indices] = weights
    ignore_counts = torch.zeros_like(target_scores).index_put(
        (ignored.image_indices, ignored.class_ids),
        compute_candidate_mask(ignored.boxes_xyxy, prediction).float(),
        accumulate=True,
    )
    cell_weights = ((ignore_counts == 0) | (target_scores > 0)).float()
    class_weights = weights.new_tensor(CLASS_WEIGHTS)
    cell_weights, weights = (
        cell_weights * class_weights[:, None],
        weights * class_weights[class_ids],
    )
    class_term = functional.binary_cross_entropy_with_logits(
        prediction.class_logits, target_scores, cell_weights, reduction="sum"
    )

    box_term = (
        weights * (1 - compute_ciou(boxes[image_indices, :, cell_indices], boxes_xyxy))
    ).sum()

    centers = prediction.centers[:, cell_indices].T
    ltrb_distances = torch.cat([centers - boxes_xyxy[:, :2], boxes_xyxy[:, 2:] - centers], 1)
    positions = ltrb_distances / prediction.strides[cell_indices, None] + BIN_OFFSET
    distance_losses = compute_distribution_focal_loss(
        prediction.ltrb_logits[image_indices, :, :, cell_indices], positions
    )
    dfl_term = (weights * distance_losses.mean(1)).sum()

    footprint_term = weights.new_zeros(())
    if prediction.footprints is not None:
        predicted = prediction.footprints[image_indices, :, cell_indices]
        footprint_term = (weights * _compute_footprint_losses(predicted, footprints)).sum()

    terms = [BOX_GAIN * box_term, CLASS_GAIN * class_term, DFL_GAIN * dfl_term, footprint_term]
    return torch.stack(terms) / weights.sum().clamp(min=1)


def _compute_footprint_losses(predicted: Tensor, expected: Tensor) -> Tensor:
    """Return the smooth L1 loss of each row, over the parameters that are not NaN."""
    errors = functional.smooth_l1_loss(
        predicted, expected.nan_to_num(), reduction="none", beta=0.05
    )
    errors = errors * ~expected.isnan()
    return (
        AXIS_GAIN * errors[:, AXIS].sum(1)
        + WIDTH_GAIN * errors[:, LOG_WIDTH]
        + RADIUS_GAIN * errors[:, RADII].sum(1)
    )


def compute_distribution_focal_loss(logits: Tensor, positions: Tensor) -> Tensor:
    """Return the cross-entropy with the two bins around each position, weighted linearly."""
    positions = positions.clamp(0, BIN_COUNT - 1.01)[..., None]
    left_bin = positions.long()
    left_weight = left_bin + 1 - positions
    negative_log_probabilities = -logits.log_softmax(-1)
    left_loss: Tensor = negative_log_probabilities.gather(-1, left_bin) * left_weight
    return (left_loss + negative_log_probabilities.gather(-1, left_bin + 1) * (1 - left_weight))[
        ..., 0
    ]


def compute_detection_loss(
    heads: list[Prediction], ground_truth: BatchBoxes, ignored: BatchBoxes
) -> Tensor:
    """Return the terms of `compute_head_loss`, summed over the heads."""
    heads_with_top_k = zip(heads, (ONE_TO_MANY_TOP_K, 1), strict=False)
    return torch.stack(
        [compute_head_loss(head, ground_truth, ignored, top_k) for head, top_k in heads_with_top_k]
    ).sum(0)


def compute_gate_loss(gates: list[Tensor], occlusion: Tensor, sar: Tensor) -> Tensor:
    """Return the L1 distance of AGD's gates from the bounds that `occlusion` (0 to 1) implies.

    Without this term the coarser gates stay near 0.5 regardless of cloud, and do not measure
    reliance on SAR.
    """
    has_sar = (sar > 0).float()
    min_gate = MIN_OCCLUDED_GATE * occlusion * has_sar
    max_gate = torch.lerp(
        torch.full_like(occlusion, MAX_NO_SAR_GATE), occlusion.clamp(min=MAX_CLEAR_GATE), has_sar
    )
    bounds, total = torch.cat([min_gate, max_gate], 1), occlusion.new_zeros(())
    for gate in gates:
        low, high = functional.avg_pool2d(bounds, bounds.shape[2] // gate.shape[2]).chunk(2, 1)
        total = total + (gate - gate.float().clamp(low, high).detach()).abs().mean()
    return total
