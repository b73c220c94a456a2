"""Arithmetic on axis-aligned boxes: arrays of (..., 4) as x1, y1, x2, y2, which broadcast."""

import numpy as np

from ..arrays import Array


def compute_box_areas(boxes: Array) -> Array:
    areas: Array = np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(-1)
    return areas


def compute_box_centers(boxes: Array) -> Array:
    centers: Array = (boxes[..., :2] + boxes[..., 2:]) / 2
    return centers


def compute_intersection_areas(first: Array, second: Array) -> Array:
    top_left = np.maximum(first[..., :2], second[..., :2])
    bottom_right = np.minimum(first[..., 2:], second[..., 2:])
    return compute_box_areas(np.concatenate([top_left, bottom_right], -1))


def compute_iou(first: Array, second: Array) -> Array:
    intersection = compute_intersection_areas(first, second)
    iou: Array = intersection / (
        compute_box_areas(first) + compute_box_areas(second) - intersection
    )
    return iou


def compute_containment(first: Array, second: Array) -> Array:
    """Return the intersection as a fraction of the smaller box."""
    smaller_area = np.minimum(compute_box_areas(first), compute_box_areas(second))
    fraction: Array = compute_intersection_areas(first, second) / smaller_area
    return fraction


def contains_boxes(outer: Array, inner: Array) -> Array:
    """Return whether `outer` contains `inner`, borders included. `inner` may be points (..., 2)."""
    is_inside: Array = (outer[..., :2] <= inner[..., :2]) & (inner[..., -2:] <= outer[..., 2:])
    return np.asarray(is_inside.all(-1))


def expand_boxes(boxes: Array, margin: float) -> Array:
    expanded: Array = boxes + np.array([-1, -1, 1, 1]) * margin
    return expanded


def compute_bounding_box(points: Array) -> Array:
    """Return the box around points of shape (..., count, 2)."""
    return np.concatenate([points.min(-2), points.max(-2)], -1)
