"""Distills the screening head from the detector, and calibrates its threshold."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..core.classes import BRIDGE, PORT, TARGET_CLASSES
from ..geometry.footprints import PARAMETER_COUNT
from ..network.detector import DbfYolo, compute_valid_cells, split_sensors
from ..network.head import STRIDES, Prediction, build_cell_table
from ..network.screen import Screen, build_screen_input, decode_marks
from .assigner import BatchBoxes, compute_deck_mask
from .batches import Batch
from .optimizer import Optimizer

# A detection whose score equals its threshold has a target of sigmoid(TARGET_LOGIT_OFFSET).
TARGET_LOGIT_OFFSET, TARGET_LOGIT_GAIN = 1.0, 2.0
MIN_TEACHER_SCORE = 0.03
LABEL_TARGETS = (0.9, 0.0, 0.0)  # by class id
# Cells this close to a box's center are part of it, however small it is.
MIN_RADIUS_PX = 6
# The rim of a port's box is ordinary land or sea, so only its middle is a target.
PORT_SIZE_FRACTION = 0.4
# By class id. A missed target costs more than a needless window, but a port has many cells, of
# which one suffices.
POSITIVE_WEIGHTS = (4.0, 2.0, 4.0)
LEARNING_RATE_FACTOR = 4  # relative to the detector's
STEPS_PER_EXAMPLE = 3
MISSED_FRACTION = 0.01
MAX_STORED_BYTES = 2 * 2**30


class ScreeningExample(NamedTuple):
    """The screen's inputs, and its targets of shape (B, classes, H / 8, W / 8)."""

    pixels: Tensor
    p3: Tensor
    p4: Tensor
    p5: Tensor
    targets: Tensor


@torch.no_grad()
def build_example(
    batch: Batch,
    optical_levels: list[Tensor],
    prediction: Prediction,
    thresholds: Sequence[float],
) -> ScreeningExample:
    """The example is in float16, to save memory."""
    planes = build_screen_input(*split_sensors(batch.pixels))
    targets = _rasterize_boxes(*_list_teacher_boxes(prediction, thresholds), optical_levels[0])
    # The verifier raises many true bridges that the detector scores low.
    truth = batch.ground_truth
    label_values = targets.new_tensor(LABEL_TARGETS)[truth.class_ids]
    targets = targets.maximum(_rasterize_boxes(truth, label_values, optical_levels[0]))
    # The screen does not decide on ground without optical data.
    has_optical = planes[:, 0].flatten(1).any(1)
    return ScreeningExample(
        *(
            tensor[has_optical].to(torch.half, memory_format=torch.channels_last)
            for tensor in (planes, *optical_levels, targets)
        )
    )


def _list_teacher_boxes(
    prediction: Prediction, thresholds: Sequence[float]
) -> tuple[BatchBoxes, Tensor]:
    """Return the predicted boxes, and for each a target that rises with its score."""
    logits = prediction.class_logits
    image_indices, class_ids, cells = (logits.sigmoid() > MIN_TEACHER_SCORE).nonzero().unbind(1)
    boxes = prediction.decode_boxes()[image_indices, :, cells]
    footprints = boxes.new_full((len(boxes), PARAMETER_COUNT), torch.nan)
    if prediction.footprints is not None:
        is_bridge = class_ids == BRIDGE
        footprints[is_bridge] = prediction.footprints[image_indices, :, cells][is_bridge]
    margins = logits - logits.new_tensor(thresholds).logit(1e-3)[:, None]
    target_logits = TARGET_LOGIT_GAIN * margins[image_indices, class_ids, cells]
    return (
        BatchBoxes(image_indices, class_ids, boxes, footprints),
        (target_logits + TARGET_LOGIT_OFFSET).sigmoid(),
    )


def _rasterize_boxes(boxes: BatchBoxes, values: Tensor, p3: Tensor) -> Tensor:
    """Fill each box or deck with its value, in the plane of its class."""
    image_indices, class_ids, boxes_xyxy, _ = boxes
    table = build_cell_table(p3, STRIDES[0])
    size_fractions = torch.where(class_ids == PORT, PORT_SIZE_FRACTION, 1)[:, None]
    radii = size_fractions * (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]) / 2
    offsets = table[:2] - (boxes_xyxy[:, :2] + boxes_xyxy[:, 2:])[..., None] / 2
    is_inside = offsets.abs() < radii.clamp(min=MIN_RADIUS_PX)[..., None]
    rows, cells = is_inside.all(1).nonzero().unbind(1)
    is_on_deck = compute_deck_mask(boxes, rows, table[:2, cells], table[2, cells])
    rows, cells = rows[is_on_deck], cells[is_on_deck]
    targets = values.new_zeros(len(p3), len(TARGET_CLASSES), *p3.shape[2:])
    plane_indices = image_indices * len(TARGET_CLASSES) + class_ids
    indices = plane_indices[rows] * table.shape[1] + cells
    targets.view(-1).scatter_reduce_(0, indices, values[rows], "amax")
    return targets


def compute_screening_loss(logits: Tensor, targets: Tensor) -> Tensor:
    weights = logits.new_tensor(POSITIVE_WEIGHTS)[:, None, None]
    loss = functional.binary_cross_entropy_with_logits(
        logits, targets, reduction="sum", pos_weight=weights
    )
    return loss / len(logits)


class ScreenTrainer:
    """Trains on the detector's own training batches, whose features cost nothing more."""

    def __init__(self, screen: Screen) -> None:
        self._screen, self._optimizer = screen, Optimizer(screen, torch.float32)
        self._examples: list[ScreeningExample] = []
        self._rng = np.random.default_rng(0)

    def train_on_example(self, example: ScreeningExample, learning_rate: float) -> None:
        """Store `example`, and take `STEPS_PER_EXAMPLE` steps on random stored ones."""
        if not len(example.pixels):
            return
        self._examples.append(example)
        del self._examples[: -MAX_STORED_BYTES // sum(tensor.nbytes for tensor in example)]
        for index in self._rng.integers(len(self._examples), size=STEPS_PER_EXAMPLE):
            *inputs, targets = (tensor.float() for tensor in self._examples[index])
            loss = compute_screening_loss(self._screen(*inputs), targets)
            gradients = torch.autograd.grad(loss, self._optimizer.parameters)
            self._optimizer.step([gradients], LEARNING_RATE_FACTOR * learning_rate)


@torch.no_grad()
def calibrate_screening_threshold(
    network: DbfYolo, thresholds: Sequence[float], batches: Iterable[Tensor]
) -> float:
    """Return the threshold that skips `MISSED_FRACTION` of the detections of the worst class.

    Without detections the result is 0, which skips nothing.
    """
    assert network.screen is not None
    probabilities: defaultdict[int, list[float]] = defaultdict(list)
    for pixels in batches:
        optical, sar = split_sensors(pixels)
        (*_, prediction), _gates, optical_levels = network.compute_training_outputs(optical, sar)
        logits = network.screen(build_screen_input(optical, sar), *optical_levels)
        # A target is kept if any cell near its center is marked.
        marks = functional.max_pool2d(decode_marks(logits), 3, 1, 1)
        is_detected = prediction.class_logits.sigmoid() >= logits.new_tensor(thresholds)[:, None]
        image_indices, class_ids, cells = is_detected.nonzero().unbind(1)
        boxes = prediction.decode_boxes()[image_indices, :, cells]
        centers = (boxes[:, :2] + boxes[:, 2:]) / 2 / STRIDES[0]
        columns, rows = centers.long().clamp(0, marks.shape[2] - 1).unbind(1)
        has_optical = compute_valid_cells(optical)[image_indices, 0, rows, columns] > 0
        for class_id in class_ids[has_optical].unique().tolist():
            mask = has_optical & (class_ids == class_id)
            probabilities[class_id] += marks[image_indices, 0, rows, columns][mask].tolist()
    quantiles = (np.quantile(values, MISSED_FRACTION) for values in probabilities.values())
    return float(min(quantiles, default=0))
