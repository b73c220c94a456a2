"""Splits a large evaluation into independent partitions, because matching is quadratic."""

from dataclasses import dataclass, field

import numpy as np
import shapely

from ..arrays import Array
from ..datasets.annotations import Label
from ..geometry.boxes import expand_boxes
from ..geometry.detections import Detections
from .metrics import MIN_IGNORED_SIZE_M, SceneDetections

COMPONENTS_PER_PARTITION = 64
# Gives the box of a point label an area, for the spatial index.
LABEL_MARGIN_M = 0.18


@dataclass
class Partition:
    """A `LabeledScene` in meters, whose labels intersect no detection of another partition."""

    labels: list[Label]
    pixel_m: float = 1
    size: Array = field(default_factory=lambda: np.full(2, np.inf))


def split_into_partitions(labels: list[Label], detections: Detections) -> SceneDetections:
    """Group the connected components of intersecting boxes. Coordinates are in meters."""
    label_boxes = [
        expand_boxes(label.box, MIN_IGNORED_SIZE_M / 2 if label.ignored else LABEL_MARGIN_M)
        for label in labels
    ]
    component_ids = _label_connected_components(
        np.concatenate([label_boxes, detections.boxes_xyxy])
    )
    partition_ids = component_ids // COMPONENTS_PER_PARTITION
    order = partition_ids.argsort(kind="stable")
    label_count = len(labels)
    return [
        (
            Partition([labels[index] for index in indices[indices < label_count]]),
            detections[indices[indices >= label_count] - label_count],
        )
        for indices in np.split(order, np.flatnonzero(np.diff(partition_ids[order])) + 1)
    ]


def _label_connected_components(boxes_xyxy: Array) -> Array:
    """Return consecutive component ids, by vectorized union-find with path compression."""
    polygons = shapely.box(*boxes_xyxy.T)
    first, second = shapely.STRtree(polygons).query(polygons)
    roots = np.arange(len(polygons))
    while (roots[first] != roots[second]).any():
        np.minimum.at(roots, roots[first], roots[second])
        while (roots != roots[roots]).any():
            roots = roots[roots]
    return np.unique(roots, return_inverse=True)[1]
