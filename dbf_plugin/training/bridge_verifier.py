"""The bridge verifier's loss, and its views with augmentation."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from ..arrays import Array
from ..core.classes import BRIDGE
from ..datasets.annotations import Label
from ..datasets.scene import Scene
from ..geometry.views import VIEW_COUNT, VIEW_PX, compute_view_corners, warp_view
from ..network.bridge_verifier import BridgeVerifierNet
from ..simulation.noise import get_unit_vector, sample_log_uniform
from .augmentation import jitter_color, jitter_sar_scale
from .candidates import Candidate, compute_outcome_loss
from .crops import Crop, apply_random_tone
from .river_augmentation import augment_river, sample_deck_color

SAR_DROPOUT_PROBABILITY = 0.3
WATER_LOSS_WEIGHT = 0.7
# Each pixel center of a view, as fractions of its two edges.
PIXEL_FRACTIONS = (np.indices((VIEW_PX, VIEW_PX))[::-1].transpose(1, 2, 0) + 0.5) / VIEW_PX


def compute_bridge_loss(
    verifier: BridgeVerifierNet, batch: Sequence[Candidate], rng: Generator
) -> Tensor:
    rendered = [render_views(rng, x.scene, x.segment, x.has_simulated_deck) for x in batch]
    views, water_fractions = (torch.from_numpy(np.stack(x)) for x in zip(*rendered, strict=True))
    bridge_logits, water_logits = verifier.compute_training_outputs(views)
    water_targets = functional.adaptive_avg_pool2d(water_fractions, water_logits.shape[-1])
    water_loss = functional.binary_cross_entropy_with_logits(
        water_logits, water_targets.nan_to_num(), water_targets.isfinite().float()
    )
    return compute_outcome_loss(bridge_logits, batch) + WATER_LOSS_WEIGHT * water_loss


def render_views(
    rng: Generator, scene: Scene, segment: Array, has_simulated_deck: bool
) -> tuple[Array, Array]:
    """Return the views, and the water fraction of each of their pixels, which is NaN if unknown."""
    view_corners = _sample_view_corners(rng, segment, scene.pixel_m)
    optical_table, sar_table = scene.brightness_tables
    # The views are stacked into one image, so that both get the same radiometry.
    crop = Crop.create_empty(VIEW_PX, VIEW_COUNT * VIEW_PX)
    water_fractions = np.full((VIEW_COUNT, VIEW_PX, VIEW_PX), np.nan, np.float32)

    def warp_views(image: Array, corners: Array = view_corners) -> Array:
        return np.concatenate([warp_view(image, x) for x in corners])

    if scene.optical is not None and optical_table is not None:
        image = warp_views(scene.optical)
        if scene.water_mask is not None:
            water_mask = warp_views(scene.water_mask)[..., 0]
            water_fractions.flat = water_mask / 255
            image = augment_river(rng, image, water_mask, _project_bridges(scene, view_corners))
        if has_simulated_deck:
            image = _draw_road(rng, image, (view_corners - segment.mean(0)), segment, scene.pixel_m)
        crop.optical = apply_random_tone(rng, image, optical_table, 0.07)
        jitter_color(rng, crop)
    # A bridge under cloud needs its SAR, and a simulated one is absent from it.
    is_optional = scene.optical is not None and scene.cloud_mask is None
    is_dropped = has_simulated_deck or (is_optional and rng.random() < SAR_DROPOUT_PROBABILITY)
    if scene.sar is not None and sar_table is not None and not is_dropped:
        shifted_corners = view_corners + rng.normal(0, 4 / scene.pixel_m, 2)
        crop.sar = apply_random_tone(rng, warp_views(scene.sar, shifted_corners), sar_table, 0)
        if rng.random() < 0.3:
            jitter_sar_scale(rng, crop)
    pixels = cv2.merge([crop.optical, crop.sar])
    return pixels.reshape(VIEW_COUNT, VIEW_PX, VIEW_PX, -1), water_fractions


def _sample_view_corners(rng: Generator, segment: Array, pixel_m: float) -> Array:
    """Perturb the segment like a detector's error, and vary the scale and the mirroring."""
    vector = segment[1] - segment[0]
    angle = np.arctan2(*vector[::-1]) + rng.normal(0, 0.05) + np.pi * rng.integers(2)
    direction = get_unit_vector(angle)
    length = np.hypot(*vector) * np.exp(rng.normal(0, 0.13))
    center = segment.mean(0) + rng.normal(0, 0.07) * length * direction
    center += rng.normal(0, 3 / pixel_m, 2)
    segment = center + np.outer((-0.5, 0.5), length * direction)
    pixel_m *= np.exp(rng.normal(0, 0.17))
    [corners] = compute_view_corners(segment[None], pixel_m)
    mirrored: Array = corners[:, [2, 3, 0, 1]] if rng.random() < 0.5 else corners
    return mirrored


def _project_bridges(scene: Scene, view_corners: Array) -> list[Label]:
    """Return the bridges whose center is in a view, in the pixels of the stacked views."""
    labels = []
    for index, corners in enumerate(view_corners):
        to_view = np.linalg.inv(corners[1:3] - corners[0]) * VIEW_PX
        for label in scene.labels:
            if label.class_id == BRIDGE:
                vertices = (label.vertices - corners[0]) @ to_view
                if (np.abs(vertices.mean(0) - VIEW_PX / 2) < VIEW_PX / 2).all():
                    vertices = vertices.clip(0, VIEW_PX) + (0, index * VIEW_PX)
                    labels.append(replace(label, vertices=vertices))
    return labels


def _draw_road(
    rng: Generator, image: Array, view_corners: Array, segment: Array, pixel_m: float
) -> Array:
    """Draw a road along `segment` that bends and fades beyond its ends, with a shadow.

    `view_corners` are relative to the segment's center.
    """
    vector = segment[1] - segment[0]
    length = np.hypot(*vector)
    to_meters = np.array([vector, vector[::-1] * (-1, 1)]).T * pixel_m / length
    edges = (view_corners[:, 1:3] - view_corners[:, :1]) @ to_meters
    points = (view_corners[:, 0] @ to_meters)[:, None, None] + PIXEL_FRACTIONS @ edges[:, None]
    along, across = np.moveaxis(points.astype(np.float32), -1, 0)
    overhang = np.maximum(np.abs(along) - length * pixel_m / 2 - 10, 0)
    is_first_end = along < 0
    across -= overhang**2 * np.where(is_first_end, *rng.normal(0, 0.0015, 2))
    visibility = np.exp(-overhang / np.where(is_first_end, *np.exp(rng.uniform(3.5, 7, 2))))
    blur_m = np.hypot(rng.uniform(5, 9), np.abs(edges[:, 1, 1, None, None]) / VIEW_PX / 2)
    width_m = sample_log_uniform(rng, 7, 35)

    def compute_coverage(offset_m: float) -> Array:
        left, right = (np.tanh((across - offset_m + x * width_m / 2) / blur_m) for x in (1, -1))
        coverage: Array = ((left - right) / 2 * visibility).reshape(-1, VIEW_PX, 1)
        return coverage

    background = image[VIEW_PX // 2, VIEW_PX // 2].astype(float)
    shaded = image * (1 - rng.uniform(0, 0.5) * compute_coverage(rng.normal(0, 12)))
    drawn = shaded + (sample_deck_color(rng, background) - shaded) * compute_coverage(0)
    output: Array = drawn.clip(1, 255).astype(np.uint8) * (image > 0)
    return output
