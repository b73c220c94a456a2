"""The tank verifier's loss, and its views with augmentation."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..arrays import Array
from ..geometry.views import TANK_VIEW_PX, VIEW_COUNT, compute_tank_corners, warp_view
from ..network.tank_verifier import TankVerifierNet
from .augmentation import jitter_color
from .candidates import AUGMENTED_SOURCE, Candidate, compute_outcome_loss
from .crops import Crop, apply_random_tone, build_rotation

# The detector's error, as fractions of the diameter, and the variation of the pixel size.
CENTER_SIGMA, DIAMETER_SIGMA, SCALE_SIGMA = 0.09, 0.11, 0.12
# A sample of the detector's has had its tone varied once already.
AUGMENTED_TONE_PROBABILITY, COLOR_JITTER_PROBABILITY = 0.4, 0.6


def compute_tank_loss(
    verifier: TankVerifierNet, batch: Sequence[Candidate], rng: Generator
) -> Tensor:
    views = np.stack([render_tank_views(rng, candidate) for candidate in batch])
    return compute_outcome_loss(verifier.compute_logits(torch.from_numpy(views)), batch)


def render_tank_views(rng: Generator, candidate: Candidate) -> Array:
    scene, table = candidate.scene, candidate.scene.brightness_tables[0]
    assert scene.optical is not None and table is not None
    corners = _sample_corners(rng, candidate.segment, scene.pixel_m)
    # The views are stacked into one image, so that both get the same radiometry.
    image = np.concatenate([warp_view(scene.optical, x, TANK_VIEW_PX) for x in corners])
    crop = Crop(image, image, [])
    if scene.source != AUGMENTED_SOURCE or rng.random() < AUGMENTED_TONE_PROBABILITY:
        crop.optical = apply_random_tone(rng, image, table, 0.07)
        if rng.random() < COLOR_JITTER_PROBABILITY:
            jitter_color(rng, crop)
    return crop.optical.reshape(VIEW_COUNT, TANK_VIEW_PX, TANK_VIEW_PX, -1)


def _sample_corners(rng: Generator, diagonal: Array, pixel_m: float) -> Array:
    """Perturb the box like a detector's error, and rotate and mirror it."""
    diameter = (diagonal[1] - diagonal[0]).mean() * np.exp(rng.normal(0, DIAMETER_SIGMA))
    center = diagonal.mean(0) + rng.normal(0, CENTER_SIGMA, 2) * diameter
    box = np.array([[-1, -1, 1, 1]]) * diameter / 2
    [offsets] = compute_tank_corners(box, pixel_m * np.exp(rng.normal(0, SCALE_SIGMA)))
    orientation = build_rotation(rng.uniform(0, 2 * np.pi)) * (rng.choice([-1, 1]), 1)
    corners: Array = center + offsets @ orientation
    return corners
