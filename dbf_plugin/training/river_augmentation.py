"""Augmentation of real rivers with the conditions in which bridges are hardest to detect."""

import cv2
import numpy as np
from numpy.random import Generator

from ..arrays import Array
from ..core.classes import BRIDGE
from ..datasets.annotations import Label
from ..simulation.noise import generate_smooth_noise

TURBIDITY_PROBABILITY, SANDBANK_PROBABILITY, REPAINTED_DECK_PROBABILITY = 0.4, 0.4, 0.4
SHADOW_PROBABILITY = 0.3
# Distances between 8-bit colors.
MIN_DECK_CONTRAST, MIN_SEPARABLE_CONTRAST = 30, 15


def augment_river(rng: Generator, optical: Array, water_mask: Array, labels: list[Label]) -> Array:
    """Return `optical` with random turbidity, sandbanks and deck colors. Nodata stays 0.

    A narrow deck's pixels mix its color with the water's, so each part is recolored separately.
    """
    is_turbid, has_sandbanks, is_repainted = rng.random(3) < (
        TURBIDITY_PROBABILITY,
        SANDBANK_PROBABILITY,
        REPAINTED_DECK_PROBABILITY,
    )
    is_water = water_mask > 127
    if not (is_turbid or has_sandbanks or is_repainted) or not is_water.any():
        return optical
    deck_mask = np.zeros_like(water_mask)
    for label in labels:
        if label.class_id == BRIDGE and not label.ignored:
            cv2.fillPoly(deck_mask, [(label.vertices - 0.5).round().astype(np.int32)], 255)
    image = optical.astype(np.float32)
    water_color = np.median(optical[is_water], 0).astype(np.float32)
    contrast = np.linalg.norm(image - water_color, axis=2, keepdims=True)
    deck_contrast = np.median(contrast[deck_mask > 0]) if deck_mask.any() else 0
    deck_fraction = np.minimum(contrast / max(1.5 * deck_contrast, MIN_SEPARABLE_CONTRAST), 1)
    deck_fraction *= _to_coverage(deck_mask)
    water_fraction = _to_coverage(np.maximum(water_mask, deck_mask)) * (1 - deck_fraction)

    if is_turbid:
        yellowness = rng.uniform(-0.3, 1) * np.array([0.14, 0, -0.28])
        new_color = rng.uniform(50, 250) * (1 + yellowness + rng.normal(0, 0.04, 3))
        image += water_fraction * (new_color - water_color).astype(np.float32)
        water_color = new_color
    if is_turbid or is_repainted:
        image += (sample_deck_color(rng, water_color) - image) * deck_fraction
    if has_sandbanks:
        depth = generate_smooth_noise(rng, image.shape, rng.uniform(3, 20))
        sand = rng.uniform(130, 240) * np.array([1, rng.uniform(0.9, 1), rng.uniform(0.75, 0.95)])
        shallows = (0.12 * (depth + 1)).clip(0) * rng.random()
        sandbanks = ((depth - rng.uniform(0.6, 2)) * rng.uniform(1, 5)).clip(0, 1)
        # Weed and gravel mottle shallow water.
        mottling = generate_smooth_noise(rng, image.shape, rng.uniform(1.5, 6))[..., None]
        image += water_fraction * mottling * (rng.uniform(0, 12) + rng.normal(0, 3, 3))
        opacity = np.maximum(shallows, sandbanks)[..., None] * water_fraction
        image += (sand.astype(np.float32) - image) * opacity
    augmented: Array = image.clip(1, 255).astype(np.uint8) * (optical > 0)
    return augmented


def sample_deck_color(rng: Generator, background: Array) -> Array:
    """Return a gray, or the shadow on bright water, that differs visibly from `background`."""
    while True:
        color = rng.uniform(55, 230) * (1 + rng.normal((0, -0.02, 0.03), 0.04))
        if rng.random() < SHADOW_PROBABILITY:
            color = background * rng.uniform(0.4, 0.85) ** (1 + rng.random() * np.arange(3))
        if np.linalg.norm(color - background) > MIN_DECK_CONTRAST:
            return color.astype(np.float32)


def _to_coverage(mask: Array) -> Array:
    coverage: Array = cv2.GaussianBlur(mask, (0, 0), 0.7)[..., None] / np.float32(255)
    return coverage
