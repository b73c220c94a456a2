"""Task-aligned assignment of positive cells, and their weights, to targets."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..geometry.footprints import AXIS, LOG_WIDTH
from ..network.head import BIN_OFFSET, STRIDES, Prediction

SCORE_POWER = 0.5
IOU_POWER = 6.0
EPSILON = 1e-9
# Cells within this many strides of a box center are candidates, however thin the box.
MIN_RADIUS_STRIDES = 0.75 * BIN_OFFSET


class BatchBoxes(NamedTuple):
    """The labeled boxes of a batch, one row per box."""

    image_indices: Tensor
    class_ids: Tensor
    boxes_xyxy: Tensor  # n, 4 (x1, y1, x2, y2)
    footprints: Tensor  # n, PARAMETER_COUNT; NaN where unknown


class Assignment(NamedTuple):
    """One row per positive cell."""

    target_indices: Tensor
    cell_indices: Tensor
    weights: Tensor


def compute_ciou(first: Tensor, second: Tensor) -> Tensor:
    """Return the complete IoU of paired boxes, each of shape (n, 4)."""
    first_size, second_size = ((box[:, 2:] - box[:, :2]).clamp(min=1e-3) for box in (first, second))
    intersection_area = (
        (first[:, 2:].minimum(second[:, 2:]) - first[:, :2].maximum(second[:, :2]))
        .clamp(min=0)
        .prod(1)
    )
    iou = intersection_area / (first_size.prod(1) + second_size.prod(1) - intersection_area)
    squared_diagonal = (
        (first[:, 2:].maximum(second[:, 2:]) - first[:, :2].minimum(second[:, :2])).square().sum(1)
    )
    squared_distance = (
        ((first[:, :2] + first[:, 2:] - second[:, :2] - second[:, 2:]) / 2).square().sum(1)
    )
    first_angle, second_angle = (
        (size[:, 0] / size[:, 1]).atan() for size in (first_size, second_size)
    )
    aspect = 4 / math.pi**2 * (first_angle - second_angle).square()
    aspect_weight = (aspect / (1 - iou + aspect + 1e-7)).detach()
    ciou: Tensor = iou - squared_distance / (squared_diagonal + EPSILON) - aspect_weight * aspect
    return ciou


def compute_candidate_mask(boxes_xyxy: Tensor, prediction: Prediction) -> Tensor:
    """Return a (boxes, cells) mask of the cell centers inside each box.

    Thin boxes are widened: a long bridge is thinner than the coarse cells, and only those can
    regress its length.
    """
    centers = (boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2
    half_sizes = (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]) / 2
    max_strides = (half_sizes.amax(1) / 2).clamp(min=STRIDES[0])[:, None, None]
    radii = half_sizes[..., None].maximum(
        MIN_RADIUS_STRIDES * prediction.strides.minimum(max_strides)
    )
    return ((prediction.centers - centers[..., None]).abs() < radii).all(1)


@torch.no_grad()
def assign_targets(
    prediction: Prediction, boxes: Tensor, ground_truth: BatchBoxes, top_k: int
) -> Assignment:
    """Select each target's `top_k` best-aligned cells; the highest IoU wins a shared cell."""
    target_indices, cell_indices = (
        compute_candidate_mask(ground_truth.boxes_xyxy, prediction).nonzero().unbind(1)
    )
    is_on_deck = compute_deck_mask(
        ground_truth,
        target_indices,
        prediction.centers[:, cell_indices],
        prediction.strides[cell_indices],
    )
    target_indices, cell_indices = target_indices[is_on_deck], cell_indices[is_on_deck]
    image_indices = ground_truth.image_indices[target_indices]
    # The lower bound gives a nonzero weight to a target that no prediction overlaps.
    iou = compute_ciou(
        boxes[image_indices, :, cell_indices], ground_truth.boxes_xyxy[target_indices]
    ).clamp(min=0.01)
    score = prediction.class_logits[
        image_indices, ground_truth.class_ids[target_indices], cell_indices
    ].sigmoid()
    alignment = score.clamp(min=EPSILON) ** SCORE_POWER * iou**IOU_POWER

    keep_mask = _rank_within_groups(target_indices, alignment) < top_k
    batch_cell_indices = image_indices * boxes.shape[2] + cell_indices
    keep_mask &= _rank_within_groups(batch_cell_indices, iou * keep_mask) == 0
    target_indices, cell_indices, iou, alignment = (
        v[keep_mask] for v in (target_indices, cell_indices, iou, alignment)
    )

    def compute_target_max(values: Tensor) -> Tensor:
        maxima = values.new_zeros(len(ground_truth.image_indices)).scatter_reduce(
            0, target_indices, values, "amax"
        )
        return maxima[target_indices]

    weights = alignment / compute_target_max(alignment) * compute_target_max(iou)
    return Assignment(target_indices, cell_indices, weights)


def compute_deck_mask(
    ground_truth: BatchBoxes, target_indices: Tensor, centers: Tensor, strides: Tensor
) -> Tensor:
    """Exclude cells far from a bridge's axis, since its box may contain a parallel bridge."""
    boxes = ground_truth.boxes_xyxy[target_indices]
    parameters = ground_truth.footprints[target_indices]
    cos_double, sin_double = parameters[:, AXIS].unbind(1)
    angles = torch.atan2(sin_double, cos_double) / 2
    x, y = centers - (boxes[:, :2] + boxes[:, 2:]).T / 2
    distances = (y * angles.cos() - x * angles.sin()).abs()
    radii = parameters[:, LOG_WIDTH].exp() / 2 + MIN_RADIUS_STRIDES * strides
    return torch.logical_not(distances > radii)  # NaN, for other targets, compares as false


def _rank_within_groups(groups: Tensor, values: Tensor) -> Tensor:
    """Return each value's rank in its group, 0 for the largest."""
    order = values.argsort(descending=True, stable=True)
    order = order[groups[order].argsort(stable=True)]
    sorted_groups = groups[order]
    ranks = torch.arange(len(order), device=order.device)
    ranks -= torch.searchsorted(sorted_groups, sorted_groups)
    return torch.empty_like(ranks).scatter(0, order, ranks)
