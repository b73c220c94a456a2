"""Scores each target again, from views that are centered on it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..arrays import Array
from ..backends.context_backend import ContextBackend, open_verifier_backend
from ..core.classes import BRIDGE, PORT, TANK
from ..core.model import Model
from ..core.sensors import Sensors
from ..geometry.boxes import compute_bounding_box
from ..geometry.detections import Detections
from ..geometry.grid import Window
from ..geometry.tiles import expand_window
from ..geometry.views import (
    PORT_VIEW_PX,
    TANK_VIEW_PX,
    VIEW_PX,
    compute_port_corners,
    compute_tank_corners,
    compute_view_corners,
    warp_view,
)
from ..preprocessing.patch import NetworkInput, Patch

InputReader = Callable[[Window], NetworkInput]

MAX_SCORE = 0.9999  # keeps the logit finite
# Weaker candidates are many, and their verifier seldom raises one to a threshold.
MIN_PORT_SCORE, MIN_TANK_SCORE = 0.08, 0.03


@dataclass(frozen=True)
class TargetVerifier(ABC):
    backend: ContextBackend
    resolution_m: float
    LOGIT_WEIGHT: ClassVar[float]  # the verifier's; the detector's logit has the rest

    def rescore_detections(
        self, detections: Detections, observers: Array, read_input: InputReader, bounds: Window
    ) -> Detections:
        """Average the logits of the detector and the verifier. Coordinates are grid pixels.

        `observers` are each detection's `Sensors`, without the optical one under cloud.
        """
        is_sar_only = observers == Sensors.SAR
        is_candidate = self.select_candidates(detections, is_sar_only)
        if not is_candidate.any():
            return detections
        candidates = detections[is_candidate]
        corners = self.compute_corners(candidates)
        box = compute_bounding_box(corners.reshape(-1, 2))
        window = expand_window(Window.from_box(box), 0, bounds)
        logits = self.compute_logits(
            read_input(window), corners - window[:2], is_sar_only[is_candidate]
        )
        detector_odds = 1 / (1 - np.minimum(candidates.scores, MAX_SCORE)) - 1
        odds = detector_odds ** (1 - self.LOGIT_WEIGHT) * np.exp(self.LOGIT_WEIGHT * logits)
        scores = detections.scores.copy()
        scores[is_candidate] = odds / (1 + odds)
        return replace(detections, scores=scores)

    @abstractmethod
    def select_candidates(self, detections: Detections, is_sar_only: Array) -> Array:
        """Return a mask."""

    @abstractmethod
    def compute_corners(self, candidates: Detections) -> Array: ...

    @abstractmethod
    def compute_logits(
        self, network_input: NetworkInput, corners: Array, is_sar_only: Array
    ) -> Array: ...


class BridgeVerifier(TargetVerifier):
    LOGIT_WEIGHT = 0.5

    def select_candidates(self, detections: Detections, is_sar_only: Array) -> Array:
        return detections.has_footprint(BRIDGE)

    def compute_corners(self, candidates: Detections) -> Array:
        return compute_view_corners(candidates.to_decks().to_segments(), self.resolution_m)

    def compute_logits(
        self, network_input: NetworkInput, corners: Array, is_sar_only: Array
    ) -> Array:
        optical = _render_views(network_input.optical, corners, VIEW_PX, 3)
        sar = _render_views(network_input.sar, corners, VIEW_PX, 1)
        return self.backend(views=np.concatenate([optical, sar], -1))[0]


class PortVerifier(TargetVerifier):
    LOGIT_WEIGHT = 0.35
    MAX_LOGIT = 2.0  # inside a large harbor it would confirm any box

    def select_candidates(self, detections: Detections, is_sar_only: Array) -> Array:
        mask: Array = (detections.class_ids == PORT) & (detections.scores >= MIN_PORT_SCORE)
        return mask

    def compute_corners(self, candidates: Detections) -> Array:
        return compute_port_corners(candidates.boxes_xyxy, self.resolution_m)

    def compute_logits(
        self, network_input: NetworkInput, corners: Array, is_sar_only: Array
    ) -> Array:
        views = np.empty((len(corners), PORT_VIEW_PX, PORT_VIEW_PX, 3), np.uint8)
        for patch, mask in (network_input.optical, ~is_sar_only), (network_input.sar, is_sar_only):
            views[mask] = _render_views(patch, corners[mask], PORT_VIEW_PX, 3)
        optical_logits, sar_logits = self.backend(views=views)[0].T
        logits: Array = np.where(is_sar_only, sar_logits, optical_logits)
        return logits.clip(max=self.MAX_LOGIT)


class TankVerifier(TargetVerifier):
    LOGIT_WEIGHT = 0.4

    def select_candidates(self, detections: Detections, is_sar_only: Array) -> Array:
        mask: Array = (detections.class_ids == TANK) & (detections.scores >= MIN_TANK_SCORE)
        return mask & ~is_sar_only

    def compute_corners(self, candidates: Detections) -> Array:
        return compute_tank_corners(candidates.boxes_xyxy, self.resolution_m)

    def compute_logits(
        self, network_input: NetworkInput, corners: Array, is_sar_only: Array
    ) -> Array:
        return self.backend(views=_render_views(network_input.optical, corners, TANK_VIEW_PX, 3))[0]


def _render_views(patch: Patch | None, corners: Array, view_px: int, band_count: int) -> Array:
    """Map corners (..., 4, xy) to views (..., view_px, view_px, band_count); 0 without `patch`."""
    views = np.zeros((*corners.shape[:-2], view_px, view_px, band_count), np.uint8)
    if patch:
        image_corners = patch.to_image(corners)
        for index in np.ndindex(corners.shape[:-2]):
            views[index] = warp_view(patch.image, image_corners[index], view_px)
    return views


def open_verifiers(model: Model) -> list[TargetVerifier]:
    factories: list[Callable[[ContextBackend, float], TargetVerifier]]
    factories = [BridgeVerifier, PortVerifier, TankVerifier]
    return [
        create_verifier(open_verifier_backend(model, path), model.description.resolution_m)
        for create_verifier, path in zip(factories, model.verifier_graph_paths, strict=True)
        if path
    ]
