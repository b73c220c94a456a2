"""Training samples for the cloud network: real cloud, clear land, and bright ground."""

import cv2
import numpy as np
from numpy.random import Generator

from ..arrays import Array
from ..datasets.scene import CLEAR, CLOUD, UNCERTAIN, Scene
from ..preprocessing.radiometry import encode_brightness, estimate_stretch, split_into_blocks
from ..simulation.clouds import add_cloud, generate_cloud_opacity
from ..simulation.noise import generate_fractal_noise, sample_log_uniform

CROP_PX = 128
STRATUS_PROBABILITY = 0.4


class CloudSampler:
    """Scenes with a `cloud_mask` hold reflectance; those without one must be free of cloud."""

    def __init__(self, scenes: list[Scene]) -> None:
        self._images = [scene.optical for scene in scenes if scene.optical is not None]
        self._masks = [scene.cloud_mask for scene in scenes if scene.optical is not None]
        self._stretches = [estimate_stretch(split_into_blocks(image)) for image in self._images]
        self._masked = [index for index, mask in enumerate(self._masks) if mask is not None]
        self._unmasked = [index for index, mask in enumerate(self._masks) if mask is None]
        weights = np.sqrt([np.mean(self._masks[index] == CLOUD) for index in self._masked])
        self._cloud_weights = weights / weights.sum()

    def sample(self, rng: Generator) -> tuple[Array, Array]:
        """Return network input (CROP_PX, CROP_PX, 3) at about 10 m, and its mask."""
        draw = rng.random()
        if draw < 0.22:
            brightness, mask = self._sample_cloud(rng)
        elif draw < 0.34:
            brightness, mask = self._crop(rng, int(rng.choice(self._masked)), rng.uniform(0.7, 1.5))
        else:
            brightness, mask = self._crop(
                rng, int(rng.choice(self._unmasked)), rng.uniform(0.7, 1.5)
            )
            if draw < 0.39:
                brightness = _simulate_snow(rng, brightness)
            elif draw < 0.44:
                opacity = generate_cloud_opacity(rng, mask.shape, rng.uniform(0.1, 1))
                brightness, mask = add_cloud(rng, brightness, opacity), _classify_opacity(opacity)
            elif draw < 0.62:
                brightness, mask = _simulate_flat_cloud(rng, brightness)
            elif draw < 0.76:
                brightness, mask = self._overlay_cloud(rng, brightness)
        image = encode_brightness(_vary_tone(rng, brightness))
        if rng.random() < 0.1:
            width = rng.integers(CROP_PX // 2)
            image[:, :width], mask[:, :width] = 0, UNCERTAIN
        turns = int(rng.integers(4))
        return np.rot90(image, turns), np.rot90(mask, turns)

    def _sample_cloud(self, rng: Generator) -> tuple[Array, Array]:
        """In a large scene the stretch comes from clear land, and in a small one from the cloud."""
        index = int(rng.choice(self._masked, p=self._cloud_weights))
        stretch_index = int(rng.choice(self._masked)) if rng.random() < 0.5 else index
        return self._crop(rng, index, sample_log_uniform(rng, 0.6, 2.2), stretch_index)

    def _overlay_cloud(self, rng: Generator, brightness: Array) -> tuple[Array, Array]:
        """The real cloud lies over few kinds of ground, so it is also placed over others."""
        index = int(rng.choice(self._masked, p=self._cloud_weights))
        cloud, mask = self._crop(rng, index, sample_log_uniform(rng, 0.5, 1.5))
        is_cloud = mask == CLOUD
        if not is_cloud.any():
            return brightness, np.full_like(mask, CLEAR)
        cloud = cloud * (sample_log_uniform(rng, 1.5, 8) / max(cloud[is_cloud].mean(), 0.5))
        cloud = cv2.addWeighted(cloud, 0.3, cloud.mean(2, keepdims=True).repeat(3, 2), 0.7, 0)
        opacity = cv2.GaussianBlur(is_cloud.astype(np.float32), (0, 0), rng.uniform(2, 5))
        opacity = np.minimum(opacity * 1.3, rng.uniform(0.8, 1.2)).clip(0, 1)
        blended = brightness + opacity[..., None] * (np.maximum(cloud, 1.3) - brightness)
        return blended, _classify_opacity(opacity)

    def _crop(
        self, rng: Generator, index: int, zoom: float, stretch_index: int | None = None
    ) -> tuple[Array, Array]:
        image, mask = self._images[index], self._masks[index]
        size = min(round(CROP_PX / zoom), *image.shape[:2])
        top, left = (rng.integers(extent - size + 1) for extent in image.shape[:2])
        window, shape = np.s_[top : top + size, left : left + size], (CROP_PX, CROP_PX)
        stretch = self._stretches[index if stretch_index is None else stretch_index]
        brightness = cv2.resize(stretch.to_brightness(image[window]), shape)
        if mask is None:
            return brightness, np.full(shape, CLEAR, np.uint8)
        return brightness, cv2.resize(mask[window], shape, interpolation=cv2.INTER_NEAREST)


def _classify_opacity(opacity: Array) -> Array:
    return np.select([opacity > 0.75, opacity > 0.2], [CLOUD, UNCERTAIN], CLEAR).astype(np.uint8)


def _simulate_flat_cloud(rng: Generator, brightness: Array) -> tuple[Array, Array]:
    """Featureless cloud, which in an 8-bit product is no brighter than white roofs."""
    if rng.random() < STRATUS_PROBABILITY:
        field = generate_fractal_noise(rng, brightness.shape, 150, 0.25) + rng.uniform(-0.3, 2.5)
        opacity = np.clip(field * sample_log_uniform(rng, 1.5, 30), 0, 1)
    else:  # cumulus, of the size of a warehouse and up
        scale_px, decay = sample_log_uniform(rng, 15, 80), rng.uniform(0.3, 0.6)
        field = generate_fractal_noise(rng, brightness.shape, scale_px, decay) - rng.uniform(0, 1.2)
        opacity = np.clip(field * sample_log_uniform(rng, 1.2, 8), 0, 1)
    texture = rng.uniform(0, 0.1) * generate_fractal_noise(rng, brightness.shape, 100, 0.3)
    texture += rng.uniform(0, 0.035) * rng.standard_normal(texture.shape, np.float32)
    color = (1.2 + sample_log_uniform(rng, 0.1, 5)) * np.exp(rng.normal(0, 0.05, 3))
    cloud = (1 + texture[..., None]) * color.astype(np.float32)
    return brightness + opacity[..., None] * (cloud - brightness), _classify_opacity(opacity)


def _simulate_snow(rng: Generator, brightness: Array) -> Array:
    """Open ground turns white, while woods, water and shadows keep their sharp, dark detail."""
    gray = brightness.mean(2) + rng.uniform(0.1, 0.5) * generate_fractal_noise(
        rng, brightness.shape, rng.uniform(2.5, 7), 0.7
    )
    cover = np.clip((gray - np.quantile(gray, rng.uniform(0.15, 0.6))) * rng.uniform(2, 10), 0, 1)
    relief = 1 + rng.uniform(0.05, 0.2) * generate_fractal_noise(rng, brightness.shape, 4, 0.8)
    snowy: Array = brightness + (cover * relief * sample_log_uniform(rng, 1.5, 8))[..., None]
    return snowy / snowy.mean() if rng.random() < 0.4 else snowy


def _vary_tone(rng: Generator, brightness: Array) -> Array:
    if rng.random() < 0.06:
        brightness = brightness.mean(2, keepdims=True).repeat(3, 2)
    brightness = np.maximum(brightness + rng.normal(0.02, 0.06), 0) ** rng.uniform(0.7, 1.25)
    gains = np.exp(rng.normal(0, 0.18) + rng.normal(0, 0.06, 3)).astype(np.float32)
    if rng.random() < 0.3:  # 8-bit products saturate
        brightness = np.minimum(brightness, rng.uniform(1.7, 4))
    varied: Array = brightness * gains
    return varied
