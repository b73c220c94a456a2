"""Marks labels as ignored where the target is not detectable in the sample."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..core.classes import BRIDGE, TANK
from ..datasets.annotations import Label
from ..geometry.polygons import CIRCLE_VERTEX_COUNT

# A tank smaller than this after scaling is ignored.
MIN_TANK_PX = 5.2
MAX_TANK_ASPECT = 1.25
MIN_DECK_CONTRAST = 16
MAX_MEAN_OCCLUSION = 0.65
MIN_FARM_TANK_COUNT, FARM_RADIUS_PX = 4, 45


def ignore_low_contrast_bridge(label: Label, optical: Array) -> Label:
    """Ignore a simulated bridge whose contrast with the water is below `MIN_DECK_CONTRAST`."""
    if label.class_id != BRIDGE or not optical.any():
        return label
    center, width_vector = label.vertices.mean(0), label.vertices[0] - label.vertices[3]
    steps = np.linspace(-0.7, 0.7, 15)[:, None]
    x, y = (
        np.clip(center + steps * width_vector, 0, np.array(optical.shape[1::-1]) - 1).astype(int).T
    )
    return replace(label, ignored=bool(np.ptp(optical[y, x].mean(1)) < MIN_DECK_CONTRAST))


def ignore_distorted_tank(label: Label) -> Label:
    """Ignore a tank smaller than `MIN_TANK_PX` or more elongated than `MAX_TANK_ASPECT`."""
    if label.class_id != TANK or label.ignored:
        return label
    radii = np.hypot(*(label.vertices - label.vertices.mean(0)).T)
    is_oval = len(radii) == CIRCLE_VERTEX_COUNT and radii.max() > MAX_TANK_ASPECT * radii.min()
    return replace(label, ignored=is_oval or np.ptp(label.vertices, axis=0).max() < MIN_TANK_PX)


def ignore_lone_tanks(labels: list[Label], occlusion: Array) -> list[Label]:
    """Ignore occluded tanks outside a farm: in SAR, one tank resembles any other building."""
    tank_centers = np.array([t.vertices.mean(0) for t in labels if t.class_id == TANK]).reshape(
        -1, 2
    )

    def is_undetectable(label: Label) -> bool:
        is_neighbor = np.abs(tank_centers - label.vertices.mean(0)).max(1) < FARM_RADIUS_PX
        return is_neighbor.sum() < MIN_FARM_TANK_COUNT and _is_occluded(label, occlusion)

    return [
        replace(t, ignored=True) if t.class_id == TANK and is_undetectable(t) else t for t in labels
    ]


def ignore_occluded_labels(labels: list[Label], occlusion: Array) -> list[Label]:
    return [replace(t, ignored=True) if _is_occluded(t, occlusion) else t for t in labels]


def _is_occluded(label: Label, occlusion: Array) -> bool:
    x1, y1, x2, y2 = np.maximum(label.box, 0).astype(int)
    region = occlusion[y1 : y2 + 1, x1 : x2 + 1]
    return not region.size or bool(region.mean() > MAX_MEAN_OCCLUSION)
