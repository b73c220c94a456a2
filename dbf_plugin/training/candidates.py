"""The verifiers' training candidates: labels, and what the detector finds on the same scenes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from ..arrays import Array
from ..backends.base import Backend
from ..core.classes import BRIDGE, PORT, TANK
from ..datasets.scene import UNCERTAIN, Scene
from ..detection.decoding import decode_detections
from ..evaluation.metrics import match_detections
from ..geometry.boxes import compute_iou
from ..geometry.detections import Detections
from ..geometry.footprints import decode_decks
from ..geometry.tiles import split_into_tiles
from ..preprocessing.patch import read_network_input
from ..simulation.noise import get_unit_vector

AUGMENTED_SOURCE = "augmented"  # of the detector's own training samples
POSITIVE_FRACTION = 0.4
LABEL_SMOOTHING = 0.01
# Above the first IoU with a label, a false positive is a duplicate or a part, not background.
MAX_NEGATIVE_IOU, MIN_POSITIVE_IOU = {BRIDGE: 0.3, PORT: 0.1, TANK: 0.1}, 0.3
# Higher-scoring false positives are the ones that reach a result.
NEGATIVE_SCORE_EXPONENT = 0.7
# A source's share grows less than its size, so that none dominates.
SOURCE_SIZE_EXPONENT = 0.6
# Relative to a real label, and to the same false positive without a simulated deck.
CROSSING_WEIGHT, SIMULATED_ROAD_WEIGHT = 0.3, 0.5
CROSSING_RADIUS_PX = 3
# The range is in diameters, and the weight is that of a false positive with a score of 0.1.
DISPLACEMENT_RANGE, MAX_DISPLACED_IOU, DISPLACED_WEIGHT = (0.45, 0.8), 0.35, 0.2
DECK_DISPLACEMENT_RANGE_M, MIN_DECK_CLEARANCE_M, DISPLACED_DECK_WEIGHT = (35, 80), 15, 0.1


class Candidate(NamedTuple):
    scene: Scene  # network input, with only the sensors that the detector ran on
    segment: Array  # a bridge's center line, or the diagonal of another target's box
    is_target: bool
    weight: float
    has_simulated_deck: bool = False


def iterate_sensor_variants(scene: Scene) -> Iterator[Scene]:
    """Yield `scene` as network input, and a pair with SAR alone too."""
    yield (scene := scene.to_network_input())
    if scene.optical is not None and scene.sar is not None:
        yield replace(scene, optical=None)


def detect_candidates(backend: Backend, scene: Scene, resolution_m: float) -> Detections:
    """Return the detector's unverified detections, in the scene's pixels."""
    optical, sar, bounds = scene.create_readers(resolution_m)
    parts = []
    for window, _ in split_into_tiles(bounds):
        output = backend(read_network_input(optical, sar, window))
        parts.append(decode_detections(output, window.width, window.height).translate(window[:2]))
    return Detections.concatenate(parts).scale(scene.size / bounds[2:])


def label_candidates(scene: Scene, detections: Detections, class_id: int) -> Iterator[Candidate]:
    """Yield the false positives, the true positives and the labels of one class."""
    is_bridge = class_id == BRIDGE

    def to_segments(boxes: Array, footprints: Array) -> Array:
        return (
            decode_decks(boxes, footprints).to_segments() if is_bridge else boxes.reshape(-1, 2, 2)
        )

    detections = detections[detections.class_ids == class_id]
    segments = to_segments(detections.boxes_xyxy, detections.footprints)
    matches = match_detections(scene, detections, class_id)
    labels = [label for label in scene.labels if label.class_id == class_id]
    label_boxes = np.reshape([label.box for label in labels], (-1, 4))
    iou = compute_iou(detections.boxes_xyxy[:, None], label_boxes).max(1, initial=0)
    is_background = iou[matches.false_positives] <= MAX_NEGATIVE_IOU[class_id]
    for index in matches.false_positives[is_background]:
        weight = detections.scores[index] ** NEGATIVE_SCORE_EXPONENT
        yield Candidate(scene, segments[index], False, weight)
    if class_id != TANK:  # its box repeats its label's, and would only favor the easy tanks
        for index in matches.true_positives[iou[matches.true_positives] > MIN_POSITIVE_IOU]:
            yield Candidate(scene, segments[index], True, 1)
    for label in labels:
        if not label.ignored and not (is_bridge and label.is_box):  # such a box has no direction
            [segment] = to_segments(label.box[None], label.encode_footprint()[None])
            yield Candidate(scene, segment, True, 1)


def list_visible_tanks(scene: Scene, detections: Detections, rng: Generator) -> list[Candidate]:
    """The tank verifier reads only the optical image, so it cannot learn from hidden ground."""

    def is_visible(candidate: Candidate) -> bool:
        x, y = candidate.segment.mean(0).clip(0, scene.size - 1).astype(int)
        return scene.cloud_mask is None or bool(scene.cloud_mask[y, x] < UNCERTAIN)

    if scene.optical is None:
        return []
    candidates = [*label_candidates(scene, detections, TANK), *_displace_tanks(scene, rng)]
    return list(filter(is_visible, candidates))


def _displace_tanks(scene: Scene, rng: Generator) -> Iterator[Candidate]:
    """Yield boxes on the rim of a tank, which the detector also emits in a dense farm."""
    labels = [label for label in scene.labels if label.class_id == TANK]
    boxes = np.reshape([label.box for label in labels], (-1, 4))
    for box in boxes[[not label.ignored for label in labels]]:
        distance = rng.uniform(*DISPLACEMENT_RANGE) * (box[2] - box[0])
        displaced = box + np.tile(distance * get_unit_vector(rng.uniform(0, 2 * np.pi)), 2)
        if compute_iou(displaced, boxes).max() < MAX_DISPLACED_IOU:
            yield Candidate(scene, displaced.reshape(2, 2), False, DISPLACED_WEIGHT)


def list_displaced_bridges(scene: Scene, rng: Generator) -> list[Candidate]:
    """Return decks beside each bridge, which the detector also emits between two parallel ones."""
    decks = [label.geometry for label in scene.labels if label.class_id == BRIDGE]
    candidates = []
    for bridge in label_candidates(scene, Detections.create_empty(), BRIDGE):
        x, y = bridge.segment[1] - bridge.segment[0]
        distance = rng.choice([-1, 1]) * rng.uniform(*DECK_DISPLACEMENT_RANGE_M) / scene.pixel_m
        segment = bridge.segment + np.array([-y, x]) * distance / np.hypot(x, y)
        distances = shapely.distance(shapely.linestrings(segment), decks)
        if distances.min() * scene.pixel_m > MIN_DECK_CLEARANCE_M:
            candidates.append(Candidate(scene, segment, False, DISPLACED_DECK_WEIGHT))
    return candidates


def list_simulated_roads(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Draw the deck of `list_simulated_bridges` on land too, so that it is no evidence itself."""
    return [
        x._replace(weight=SIMULATED_ROAD_WEIGHT * x.weight, has_simulated_deck=True)
        for x in candidates
        if not x.is_target and _is_on_land(x.scene, x.segment)
    ]


def list_simulated_bridges(scene: Scene) -> list[Candidate]:
    """Real bridges alone show too few kinds of water."""
    crossings = [] if scene.optical is None else scene.crossings
    return [Candidate(scene, segment, True, CROSSING_WEIGHT, True) for segment in crossings]


def _is_on_land(scene: Scene, segment: Array) -> bool:
    """A water mask omits canals, so a segment that meets a labeled crossing is on water too."""
    if scene.water_mask is None:
        return False
    x, y = np.linspace(segment[0], segment[1], 5).clip(0, scene.size - 1).astype(int).T
    if scene.water_mask[y, x].any():
        return False
    crossings = shapely.linestrings(np.reshape(scene.crossings, (-1, 2, 2)))
    return not shapely.dwithin(crossings, shapely.linestrings(segment), CROSSING_RADIUS_PX).any()


def compute_outcome_loss(logits: Tensor, candidates: Sequence[Candidate]) -> Tensor:
    targets = logits.new_tensor([candidate.is_target for candidate in candidates])
    smoothed = targets.clamp(LABEL_SMOOTHING, 1 - LABEL_SMOOTHING)
    return functional.binary_cross_entropy_with_logits(logits, smoothed)


class CandidatePool:
    """Balances the outcomes, and the sources within each outcome."""

    def __init__(self, candidates: Iterable[Candidate]) -> None:
        self._candidates = list(candidates)
        weights = np.array([x.weight * x.scene.sampling_weight for x in self._candidates], float)
        sources = np.array([x.scene.source for x in self._candidates])
        outcomes = np.array([x.is_target for x in self._candidates])
        for is_target in np.unique(outcomes):
            mask = outcomes == is_target
            for source in np.unique(sources[mask]):
                group_mask = mask & (sources == source)
                weights[group_mask] *= weights[group_mask].sum() ** (SOURCE_SIZE_EXPONENT - 1)
            fraction = POSITIVE_FRACTION if is_target else 1 - POSITIVE_FRACTION
            weights[mask] *= fraction / weights[mask].sum()
        self._cumulative_weights = weights.cumsum()

    def draw_candidates(self, rng: Generator, count: int) -> list[Candidate]:
        quantiles = rng.random(count) * self._cumulative_weights[-1]
        return [self._candidates[i] for i in self._cumulative_weights.searchsorted(quantiles)]
