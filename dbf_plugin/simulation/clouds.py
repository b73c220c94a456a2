"""Cloud, cloud shadow and haze, which occlude only the optical image."""

import numpy as np
from numpy.random import Generator

from ..arrays import Array
from .noise import generate_fractal_noise, sample_log_uniform


def generate_cloud_opacity(rng: Generator, shape: tuple[int, ...], cloud_fraction: float) -> Array:
    """Return per-pixel opacity in 0..1, nonzero in about `cloud_fraction` of the pixels."""
    noise = generate_fractal_noise(rng, shape, sample_log_uniform(rng, 25, 200))
    threshold = np.quantile(noise[::4, ::4], 1 - cloud_fraction)
    opacity: Array = np.clip(
        (noise - threshold) * np.float32(sample_log_uniform(rng, 0.7, 5)), 0, 1
    )
    return opacity.astype(np.float32)


def add_cloud(rng: Generator, brightness: Array, opacity: Array) -> Array:
    shadow = np.roll(opacity, rng.integers(-60, 60, 2).tolist(), (0, 1)) * rng.uniform(0, 0.7)
    texture = 1 + rng.uniform(0.02, 0.15) * generate_fractal_noise(rng, opacity.shape, 50)
    cloud = sample_log_uniform(rng, 1.5, 6) * texture * opacity
    clouded: Array = brightness * ((1 - shadow) * (1 - opacity))[..., None] + cloud[..., None]
    return clouded
