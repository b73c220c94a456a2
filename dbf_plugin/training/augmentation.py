"""Degradations that the training imagery lacks: cloud, nodata and radiometric variation."""

import cv2
import numpy as np
from numpy.random import Generator

from ..arrays import Array
from ..preprocessing.radiometry import decode_brightness, encode_brightness
from ..simulation.clouds import add_cloud, generate_cloud_opacity
from ..simulation.noise import generate_smooth_noise, get_unit_vector
from .crops import Crop
from .visibility import ignore_lone_tanks, ignore_occluded_labels


def degrade_crop(rng: Generator, crop: Crop) -> Array:
    """Degrade `crop` in place, and return the optical occlusion per pixel, from 0 to 1."""
    has_optical, has_sar = bool(crop.optical.any()), bool(crop.sar.any())
    opacity = np.zeros(crop.sar.shape[:2], np.float32)
    if has_optical:
        jitter_color(rng, crop)
        if rng.random() < (0.4 if has_sar else 0.08):
            opacity = _sample_cloud_opacity(
                rng, opacity.shape, is_overcast=has_sar and rng.random() < 0.4
            )
            clouded = encode_brightness(add_cloud(rng, decode_brightness(crop.optical), opacity))
            crop.optical = clouded * (crop.optical > 0)
    if crop.cloud_opacity is not None:
        opacity = np.maximum(opacity, crop.cloud_opacity)
    if has_sar and rng.random() < 0.3:
        jitter_sar_scale(rng, crop)
    for image in (crop.optical, crop.sar):
        if rng.random() < 0.06:
            image[_sample_collar_mask(rng, image.shape)] = 0
    opacity[crop.optical[..., 0] == 0] = 1
    occlusion = opacity.copy()
    if has_sar and opacity.any():
        crop.labels = ignore_lone_tanks(crop.labels, occlusion)
    opacity[crop.sar[..., 0] > 0] = 0
    if opacity.any():
        crop.labels = ignore_occluded_labels(crop.labels, opacity)
    return occlusion


def _sample_cloud_opacity(rng: Generator, shape: tuple[int, ...], is_overcast: bool) -> Array:
    if is_overcast:
        return np.maximum(
            generate_cloud_opacity(rng, shape, 1), np.float32(rng.uniform(0.8, 1.2))
        ).clip(0, 1)
    haze = np.float32(max(0, rng.uniform(-0.5, 0.5)))
    return np.maximum(generate_cloud_opacity(rng, shape, rng.uniform(0.1, 0.9)), haze)


def jitter_color(rng: Generator, crop: Crop) -> None:
    saturation = 0 if rng.random() < 0.08 else rng.uniform(0.5, 1.6)
    hue_matrix = np.eye(3) + rng.normal(0, 0.2, (3, 3))
    # Each row sums to 1, which preserves gray.
    color_matrix = saturation * (hue_matrix - hue_matrix.mean(1, keepdims=True)) + 1 / 3
    image = cv2.transform(crop.optical, color_matrix)
    if rng.random() < 0.25:
        strength = rng.uniform(0.3, 1.5)
        image = cv2.addWeighted(
            image, 1 + strength, cv2.GaussianBlur(image, (0, 0), 1.2), -strength, 0
        )
    if rng.random() < 0.2:
        noise = generate_smooth_noise(rng, image.shape, rng.uniform(1, 2)) * rng.uniform(1, 6)
        image = (image + noise[..., None]).clip(0, 255).astype(np.uint8)
    crop.optical = np.maximum(image, 1) * (crop.optical > 0)


def jitter_sar_scale(rng: Generator, crop: Crop) -> None:
    """Simulate 8-bit products with a decibel scale, a clipped stretch or finer speckle."""
    noise = np.exp(rng.uniform(0, 0.3) * generate_smooth_noise(rng, crop.sar.shape, 2))[..., None]
    brightness = (decode_brightness(crop.sar) * noise) ** rng.uniform(0.4, 1.2)
    crop.sar = encode_brightness(np.minimum(brightness, rng.uniform(1.3, 4))) * (crop.sar > 0)


def _sample_collar_mask(rng: Generator, shape: tuple[int, ...]) -> Array:
    normal = get_unit_vector(rng.uniform(0, 2 * np.pi))
    y, x = np.ogrid[: shape[0], : shape[1]]
    distance = (x - shape[1] / 2) * normal[0] + (y - shape[0] / 2) * normal[1]
    collar_mask: Array = distance > rng.uniform(0, 0.4) * shape[0]
    return collar_mask
