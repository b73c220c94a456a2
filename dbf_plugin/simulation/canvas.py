"""An optical and a SAR layer, composited over a background with each sensor's blur and noise."""

import cv2
import numpy as np
from numpy.random import Generator

from ..arrays import Array
from ..datasets.annotations import Label
from ..geometry.polygons import build_strip
from ..preprocessing.radiometry import decode_brightness, encode_brightness
from .noise import (
    apply_speckle,
    compute_relative_texture,
    generate_fractal_noise,
    generate_smooth_noise,
    get_unit_vector,
    sample_log_uniform,
)

PIXEL_M = 5.0
OVERSAMPLING = 2
FRACTION_BITS = 4
MIN_CLIP_LEVEL = 180  # twice as bright as typical land


class Canvas:
    """Colors and backscatter are relative brightness, where 1 is typical land.

    The last channel of each layer is alpha; the other channels are premultiplied by it.
    """

    def __init__(self, rng: Generator, width: int, height: int) -> None:
        self.rng = rng
        self.size = np.array([width, height])
        self.labels: list[Label] = []
        oversampled_shape = (height * OVERSAMPLING, width * OVERSAMPLING)
        self.optical_layer: Array = np.zeros((*oversampled_shape, 4), np.float32)
        self.sar_layer: Array = np.zeros((*oversampled_shape, 2), np.float32)
        self.shadow_offset = get_unit_vector(rng.uniform(0, 2 * np.pi)) * rng.uniform(0.3, 1.6)
        # SAR satellites have near-polar orbits and are side-looking.
        self.radar_direction = get_unit_vector(rng.choice([0, np.pi]) + rng.uniform(-0.3, 0.3))
        # `layover` is the backscatter's offset from a tank's center, as a fraction of its diameter.
        self.tank_backscatter, self.layover = sample_log_uniform(rng, 1.6, 5), rng.uniform(0, 0.5)

    def sample_gray(self, low: float, high: float, tint: float = 0.07) -> Array:
        return sample_log_uniform(self.rng, low, high) * np.exp(self.rng.normal(0, tint, 3))

    def fill_polygon(
        self, polygon: Array, color: Array | None = None, backscatter: float | None = None
    ) -> None:
        points = [_to_fixed_point(polygon)]
        if color is not None:
            cv2.fillPoly(self.optical_layer, points, (*color, 1), shift=FRACTION_BITS)
        if backscatter is not None:
            cv2.fillPoly(self.sar_layer, points, (backscatter, 1), shift=FRACTION_BITS)

    def draw_line(
        self,
        start: Array,
        end: Array,
        width: float,
        color: Array | None = None,
        backscatter: float | None = None,
    ) -> None:
        # fillPoly includes the border pixels, which widens a shape by one oversampled pixel.
        self.fill_polygon(
            build_strip(start, end, max(width - 1 / OVERSAMPLING, 0)), color, backscatter
        )

    def draw_shadow(self, polygon: Array, opacity: float) -> None:
        self.blend_polygon(polygon, np.zeros(3), opacity)

    def blend_polygon(self, polygon: Array, color: Array, opacity: float) -> None:
        """Alpha-blend `color` into the optical layer inside `polygon`."""
        points = _to_fixed_point(polygon)
        x, y = np.maximum(points.min(0) >> FRACTION_BITS, 0)
        right, bottom = np.maximum((points.max(0) >> FRACTION_BITS) + 2, 0)
        region = self.optical_layer[y:bottom, x:right]
        if region.size:
            mask = np.zeros(region.shape[:2], np.uint8)
            cv2.fillPoly(
                mask, [points - (np.array([x, y]) << FRACTION_BITS)], 1, shift=FRACTION_BITS
            )
            blended = cv2.transform(
                region, np.c_[np.eye(4) * (1 - opacity), np.r_[color, 1] * opacity]
            )
            cv2.copyTo(blended, mask, region)

    def set_layers(self, coverage: Array, colors: Array, backscatter: float) -> None:
        """Replace both layers with premultiplied `colors` and uniform `backscatter`."""
        self.optical_layer, self.sar_layer = (
            cv2.resize(np.dstack([foreground, coverage]).astype("f4"), self.sar_layer.shape[1::-1])
            for foreground in (colors, coverage * backscatter)
        )

    def sample_water(self) -> tuple[Array, float]:
        """Return a random (color, backscatter) of water: deep, green or muddy; calm or rough."""
        hues = [(0.5, 1, 1.5), (0.5, 1.1, 1), (1, 1, 1), (1.1, 1.1, 0.9)]
        color = self.sample_gray(0.04, 0.75, 0.15) * hues[self.rng.integers(len(hues))]
        return color, sample_log_uniform(self.rng, 0.05, 0.35)

    def composite(self, optical: Array, sar: Array, is_sharp: bool) -> tuple[Array, Array]:
        """Composite the layers over two network inputs. Nodata pixels remain nodata."""
        rng, shape = self.rng, optical.shape
        if optical.any():
            foreground = self._downsample_and_blur(
                self.optical_layer, rng.uniform(0.3, 0.6) if is_sharp else rng.uniform(0.7, 1.2)
            )
            texture = 1 + rng.uniform(0.02, 0.1) * generate_fractal_noise(rng, shape, 30, 0.8)
            noise = rng.uniform(0, 0.03) * generate_smooth_noise(rng, shape, 2) * foreground[..., 3]
            brightness = foreground[..., :3] * texture[..., None] + noise[..., None]
            brightness += decode_brightness(optical) * (1 - foreground[..., 3:])
            optical = _clip_to_background(optical, encode_brightness(brightness), rng) * (
                optical > 0
            )
        return optical, self.composite_sar(sar)

    def composite_sar(self, sar: Array) -> Array:
        if not sar.any() or not self.sar_layer.any():
            return sar
        rng, background = self.rng, decode_brightness(sar)[..., 0]
        foreground, coverage = cv2.split(
            self._downsample_and_blur(self.sar_layer, rng.uniform(0.9, 2.2))
        )
        # Add real clutter to land, where a uniform value would be distinguishable; not to water.
        clutter = rng.uniform(0.3, 1) * np.clip((foreground - 0.3 * coverage) * 5, 0, 1)
        foreground = foreground * (1 + clutter * (compute_relative_texture(background) - 1))
        backscatter = np.minimum(
            apply_speckle(rng, foreground, coverage), sample_log_uniform(rng, 2, 10)
        )
        backscatter += background * (1 - coverage)
        composite: Array = _clip_to_background(
            sar, encode_brightness(backscatter[..., None]), rng
        ) * (sar > 0)
        return composite

    def _downsample_and_blur(self, layer: Array, sigma: float) -> Array:
        downsampled = cv2.resize(layer, self.size.tolist(), interpolation=cv2.INTER_AREA)
        return cv2.GaussianBlur(downsampled, (0, 0), sigma)


def _clip_to_background(background: Array, composite: Array, rng: Generator) -> Array:
    """Limit `composite` to the maximum of `background`; brighter pixels would leak the label."""
    clip_level = max(background.max(), MIN_CLIP_LEVEL) if rng.random() < 0.6 else 255
    clipped: Array = np.minimum(composite, clip_level)
    return clipped


def _to_fixed_point(polygon: Array) -> Array:
    return np.asarray(((polygon * OVERSAMPLING - 0.5) * 2**FRACTION_BITS).round(), np.int32)
