"""Random fields and sampling helpers."""

import cv2
import numpy as np
from numpy.random import Generator

from ..arrays import Array


def generate_smooth_noise(rng: Generator, shape: tuple[int, ...], scale_px: float) -> Array:
    """Return approximately standard normal noise with a correlation length of `scale_px`."""
    coarse = rng.standard_normal([int(n / scale_px) + 2 for n in shape[:2]], dtype=np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def generate_fractal_noise(
    rng: Generator, shape: tuple[int, ...], scale_px: float, decay: float = 0.4
) -> Array:
    noise = generate_smooth_noise(rng, shape, scale_px)
    for octave in (1, 2, 3):
        noise += decay**octave * generate_smooth_noise(rng, shape, max(scale_px / 2.7**octave, 1.5))
    return noise


def generate_speckle(rng: Generator, shape: tuple[int, ...]) -> Array:
    """Return multiplicative amplitude noise like that of a multilooked ground-range product."""
    factor: Array = np.exp(
        rng.uniform(0.15, 0.35) * generate_smooth_noise(rng, shape, rng.uniform(2, 4.5))
    )
    return factor


def apply_speckle(rng: Generator, backscatter: Array, coverage: Array) -> Array:
    """Apply speckle before subtracting a noise floor, which increases its contrast on water."""
    noise_floor = rng.uniform(0.05, 0.35) * coverage
    noisy: Array = (backscatter + noise_floor) * generate_speckle(
        rng, backscatter.shape
    ) - noise_floor
    return noisy


def compute_relative_texture(brightness: Array) -> Array:
    """Return the high-frequency detail of `brightness` as a factor around 1."""
    texture: Array = (brightness + 0.1) / (cv2.blur(brightness, (15, 15)) + 0.1)
    return texture


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def get_unit_vector(angle: float | Array) -> Array:
    return np.array([np.cos(angle), np.sin(angle)])
