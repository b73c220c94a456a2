"""Synthetic SAR for optical-only scenes, so that the SAR branch trains on real coastlines."""

import cv2
import numpy as np
from numpy.random import Generator

from ..arrays import Array
from ..core.classes import BRIDGE
from ..datasets.annotations import Label
from ..preprocessing.radiometry import decode_brightness, encode_brightness
from .canvas import Canvas
from .noise import (
    apply_speckle,
    compute_relative_texture,
    generate_smooth_noise,
    generate_speckle,
    sample_log_uniform,
)
from .rivers import draw_deck_backscatter
from .tank_farms import draw_tank_backscatter


def synthesize_sar(
    rng: Generator, optical: Array, water_mask: Array, labels: list[Label], texture_sar: Array
) -> Array:
    """Return SAR network input. `texture_sar` is real SAR of any area, used for land texture."""
    shape = water_mask.shape
    gray = cv2.cvtColor(decode_brightness(optical), cv2.COLOR_RGB2GRAY).clip(0, 3)
    contrast = np.abs(cv2.GaussianBlur(gray, (0, 0), 1) - cv2.GaussianBlur(gray, (0, 0), 3))
    water_fraction = water_mask.astype(np.float32) / 255
    # A shoreline is a strong optical edge, but only quays and ships backscatter there.
    contrast *= 1 - rng.random() * cv2.blur(water_fraction, (7, 7))
    edge_backscatter = contrast * np.exp(
        rng.uniform(0.4, 0.9) * generate_smooth_noise(rng, shape, 4)
    )
    field_backscatter = np.exp(rng.uniform(-0.5, 0.2) * (cv2.blur(gray, (5, 5)) - 1))
    land = (
        rng.uniform(0.45, 0.9) * field_backscatter
        + sample_log_uniform(rng, 1.5, 6) * edge_backscatter
    )
    sea = sample_log_uniform(rng, 0.03, 0.3) * np.exp(0.2 * generate_smooth_noise(rng, shape, 80))
    sigma = rng.uniform(0.9, 2)
    land = cv2.GaussianBlur(land * (1 - water_fraction), (0, 0), sigma)
    sea *= cv2.GaussianBlur(water_fraction, (0, 0), sigma)
    texture = compute_relative_texture(decode_brightness(texture_sar)[..., 0])
    backscatter = land * texture * generate_speckle(rng, shape) ** 0.4 + apply_speckle(
        rng, sea, water_fraction
    )
    sar = encode_brightness(np.minimum(backscatter, sample_log_uniform(rng, 2, 10))[..., None])

    canvas = Canvas(rng, shape[1], shape[0])
    for label in labels:
        if label.is_round_tank:
            width, height = np.ptp(label.vertices, axis=0)
            draw_tank_backscatter(canvas, label.vertices.mean(0), max(width, height, 3))
        elif label.class_id == BRIDGE and not label.ignored:
            _draw_labeled_deck(canvas, label.vertices)
    return canvas.composite_sar(sar * (optical[..., :1] > 0))


def _draw_labeled_deck(canvas: Canvas, polygon: Array) -> None:
    vertices = cv2.boxPoints(cv2.minAreaRect(polygon.astype(np.float32))).astype(float)
    edge_lengths = np.linalg.norm(vertices[1:3] - vertices[:2], axis=1)
    vertices = np.roll(vertices, edge_lengths.argmax(), 0)
    start, end = vertices[:2].mean(0), vertices[2:].mean(0)
    if edge_lengths.min() < edge_lengths.max() and edge_lengths.max() > 4:
        draw_deck_backscatter(canvas, start, end, max(edge_lengths.min() - 3, 1.5))
