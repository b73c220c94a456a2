"""Turns the network's output for one window into detections."""

from dataclasses import replace

import numpy as np

from ..backends.base import NetworkOutput
from ..core.model import MIN_SCORE
from ..geometry.detections import Detections
from .nms import merge_cell_predictions


def decode_detections(output: NetworkOutput, width: int, height: int) -> Detections:
    """Return the detections after NMS, in the pixels of the window."""
    class_ids, cell_indices = np.nonzero(output.scores >= MIN_SCORE)
    limits = (width, height) * 2
    boxes = output.boxes_xyxy[:, cell_indices].T.clip(0, limits)
    detections = Detections.from_boxes(boxes, output.scores[class_ids, cell_indices], class_ids)
    if output.footprints is not None:
        detections = replace(detections, footprints=output.footprints.T[cell_indices].astype(float))
    detections = merge_cell_predictions(detections)
    # An extended bridge can reach past the window.
    return replace(detections, boxes_xyxy=detections.boxes_xyxy.clip(0, limits))
