"""Detection on one tile: cloud, screening, inference, verification and coverage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np

from ..arrays import Array
from ..backends.base import Backend
from ..core.model import MIN_SCORE
from ..core.sensors import Sensors
from ..geometry.detections import Detections
from ..geometry.grid import FINEST_CELL_PX, Window
from ..geometry.tiles import Tile, expand_window
from ..preprocessing.patch import NetworkInput, PatchReader, read_network_input
from .calibration import ScoreCalibration
from .clouds import CloudDetector
from .coverage import encode_conditions, trace_coverage
from .decoding import decode_detections
from .refinement import find_truncated_sides
from .screening import Screener
from .verification import InputReader, TargetVerifier

# The receptive radius of the cloud network, which makes it independent of tiling.
CONTEXT_MARGIN_PX = 96
# Two tiles can predict one center on opposite sides of their seam. Both keep it, and NMS decides.
# NMS prefers the higher score, which is less reliable near an edge, so small boxes get less.
SEAM_TOLERANCE_PX, SEAM_TOLERANCE_FRACTION = 8, 0.3
# Above one half, which is the valid fraction of a false positive on the edge of a nodata collar.
MIN_VALID_FRACTION = 0.7


class TileResult(NamedTuple):
    detections: Detections
    coverage: Array  # one geometry per entry of `CONDITIONS`


@dataclass(frozen=True)
class TileDetector:
    optical: PatchReader | None
    sar: PatchReader | None
    backend: Backend
    thresholds: Array  # by class id
    bounds: Window
    cloud_detector: CloudDetector | None = None
    screener: Screener | None = None
    calibration: ScoreCalibration | None = None
    verifiers: Sequence[TargetVerifier] = ()

    def detect_tile(self, tile: Tile) -> TileResult:
        """Return the detections centered in `tile.core`, and its coverage, in grid pixels."""
        context = expand_window(tile.core, CONTEXT_MARGIN_PX, self.bounds)
        context_input = read_network_input(self.optical, self.sar, context)
        pixels = context_input.to_half_resolution()
        optical_cells, sar_cells = context_input.sample_valid_cells()
        cloud_cells = np.zeros_like(optical_cells)
        if self.cloud_detector and context_input.optical:
            cloud_cells = self.cloud_detector.detect_clouds(pixels, context)
        conditions = encode_conditions(optical_cells, sar_cells, cloud_cells)

        subtiles, tile_input = [tile], context_input.crop(context, tile.window)
        if self.screener:
            is_sar_only = sar_cells & (cloud_cells | ~optical_cells)
            subtiles, tile_input = self.screener.select_subtiles(
                tile,
                tile_input,
                pixels[context.get_slices(tile.window, 2)],
                is_sar_only[context.get_slices(tile.window, FINEST_CELL_PX)],
            )

        def read_input(window: Window) -> NetworkInput:
            if tile.window.contains(window):  # and so can reuse the screen's features
                return tile_input.crop(tile.window, window)
            return read_network_input(self.optical, self.sar, window)

        detections = Detections.concatenate(self._detect_in_core(x, read_input) for x in subtiles)
        cells = (detections.centers - context[:2]) // FINEST_CELL_PX
        columns, rows = cells.clip(0, np.subtract(conditions.shape[::-1], 1)).astype(int).T
        is_hidden = cloud_cells[rows, columns] & (detections.sensors == Sensors.BOTH)
        observers = np.where(is_hidden, Sensors.SAR, detections.sensors)
        for verifier in self.verifiers:
            detections = verifier.rescore_detections(detections, observers, read_input, self.bounds)
        if self.calibration:
            detections = self.calibration.rescale_scores(detections, observers)
        # Rounded before thresholding, so that filtering the saved scores gives the same set.
        detections = replace(detections, scores=detections.scores.round(4))
        return TileResult(
            detections.filter_by_score(np.maximum(self.thresholds, MIN_SCORE)),
            trace_coverage(conditions[context.get_slices(tile.core, FINEST_CELL_PX)], tile.core),
        )

    def _detect_in_core(self, tile: Tile, read_input: InputReader) -> Detections:
        window, core = tile
        detections = self._run_inference_pass(window, read_input)
        centers, boxes = detections.centers, detections.boxes_xyxy
        tolerances = SEAM_TOLERANCE_FRACTION * (boxes[:, 2:] - boxes[:, :2]).max(1)
        distances = np.abs(centers - centers.clip(core[:2], core[2:])).max(1)
        is_in_core = distances <= np.minimum(tolerances, SEAM_TOLERANCE_PX)
        truncated_sides = find_truncated_sides(boxes, window, self.bounds)
        return replace(detections, truncated_sides=truncated_sides)[is_in_core]

    def _run_inference_pass(self, window: Window, read_input: InputReader) -> Detections:
        """Return the detections in `window` that lie on valid data, in grid pixels."""
        network_input = read_input(window)
        if not network_input.optical and not network_input.sar:
            return Detections.create_empty()
        output = self.backend(network_input)
        detections = decode_detections(output, window.width, window.height).translate(window[:2])
        boxes = detections.boxes_xyxy - window[:2] * 2
        sensors = _compute_sensor_bitmasks(network_input, boxes)
        fused_weights = _compute_box_means(output.sar_weights[0], boxes / FINEST_CELL_PX)
        sar_weights = np.where(sensors == Sensors.BOTH, fused_weights, sensors == Sensors.SAR)
        detections = replace(detections, sensors=sensors, sar_weights=sar_weights.astype(float))
        return detections[sensors != Sensors.NONE]


def _compute_box_means(image: Array, boxes: Array) -> Array:
    """Return the mean of `image` over the pixels that each box intersects."""
    if not any(image.strides):  # a broadcast scalar
        return np.full(len(boxes), float(image[0, 0]))
    table = cv2.integral(image.view(np.uint8) if image.dtype == bool else image)
    (left, top), (right, bottom) = boxes.T[:2].astype(int), np.ceil(boxes.T[2:]).astype(int)
    sums = table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]
    means: Array = sums / ((right - left) * (bottom - top))
    return means


def _compute_sensor_bitmasks(network_input: NetworkInput, boxes: Array) -> Array:
    """Return the sensors that are valid over `MIN_VALID_FRACTION` of each box.

    If only the union of both masks reaches it, return the sensor with the larger fraction.
    """
    optical_mask, sar_mask = network_input.get_valid_masks()
    fractions = np.stack([_compute_box_means(mask, boxes) for mask in (optical_mask, sar_mask)], 1)
    max_fractions = fractions.max(1)
    is_valid = fractions >= np.minimum(max_fractions, MIN_VALID_FRACTION)[:, None]
    bitmasks: Array = is_valid @ np.array([Sensors.OPTICAL, Sensors.SAR], int)
    if (max_fractions < MIN_VALID_FRACTION).any():
        union_fractions = _compute_box_means(optical_mask | sar_mask, boxes)
        bitmasks[union_fractions < MIN_VALID_FRACTION] = Sensors.NONE
    return bitmasks
