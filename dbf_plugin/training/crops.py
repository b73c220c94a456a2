"""Randomly transformed crops of a scene, normalized as network input."""

from dataclasses import dataclass, field, replace
from itertools import compress

import cv2
import numpy as np
from numpy.random import Generator

from ..arrays import Array
from ..datasets.annotations import Label, clip_labels
from ..datasets.scene import Scene
from ..geometry.polygons import build_rectangle
from ..preprocessing.radiometry import encode_brightness
from ..simulation.noise import sample_log_uniform
from .river_augmentation import augment_river

AXIS_ALIGNED_PROBABILITY = 0.4
IDENTITY_TABLE = np.arange(256, dtype=np.uint8)


@dataclass
class Crop:
    """Network input, 0 where a sensor has no data."""

    optical: Array
    sar: Array
    labels: list[Label]
    focus: Array = field(default_factory=lambda: np.empty((0, 2)))
    water_mask: Array | None = None
    cloud_opacity: Array | None = None  # of real cloud, from 0 to 1

    @classmethod
    def create_empty(cls, width: int, height: int) -> "Crop":
        return cls(
            np.zeros((height, width, 3), np.uint8), np.zeros((height, width, 1), np.uint8), []
        )


def sample_crop(
    rng: Generator,
    scene: Scene,
    focus: Array,
    size: Array,
    zoom: float,
    with_sar: bool,
    anisotropy: float = 1,
    preserve_range_direction: bool = False,
    water_mask: Array | None = None,
) -> Crop:
    """Return a crop of `size` that contains `focus`, which is one or two points.

    The crop lies inside the scene, except that the corners of a rotated chip are nodata.
    """
    stretch_axes = build_rotation(rng.uniform(0, np.pi))
    linear = (
        zoom
        * _sample_orientation(rng, preserve_range_direction)
        @ (stretch_axes * (anisotropy, 1 / anisotropy))
        @ stretch_axes.T
    )
    half_extent = np.abs(np.linalg.inv(linear)) @ size / 2
    exceeds_scene = (2 * half_extent > scene.size).any()
    if scene.boxes_only or (
        exceeds_scene and (preserve_range_direction or rng.random() < AXIS_ALIGNED_PROBABILITY)
    ):
        exceeds_scene = False
        axes = np.eye(2) if abs(linear[0, 0]) > abs(linear[0, 1]) else np.eye(2)[::-1]
        linear = zoom * np.sign(linear) * axes
        half_extent = np.abs(np.linalg.inv(linear)) @ size / 2
    transformed_focus = focus.reshape(-1, 2) @ linear.T
    max_offset = np.maximum(size - np.ptp(transformed_focus, axis=0), 0) / 2
    center = np.linalg.solve(
        linear, transformed_focus.mean(0) + rng.uniform(-0.9, 0.9, 2) * max_offset
    )
    half_extent = np.minimum(half_extent, scene.size * (0.35 if exceeds_scene else 0.5))
    translation = size / 2 - linear @ np.clip(center, half_extent, scene.size - half_extent)

    crop = Crop.create_empty(*size)
    crop.focus = transformed_focus + translation
    optical_table, sar_table = scene.brightness_tables
    has_nodata = scene.is_network_input
    if scene.optical is not None and optical_table is not None:
        table = sample_tone_table(rng, optical_table, 0.07)
        crop.optical = _warp_image(rng, scene.optical, table, linear, translation, size, has_nodata)
    if with_sar and scene.sar is not None and sar_table is not None:
        sar_shift = translation + rng.normal(0, 1.2, 2)
        table = sample_tone_table(rng, sar_table, 0)
        crop.sar = _warp_image(rng, scene.sar, table, linear, sar_shift, size, has_nodata)

    def warp_mask(mask: Array) -> Array:
        return _warp_image(rng, mask, IDENTITY_TABLE, linear, translation, size, False)[..., 0]

    if water_mask is not None:
        crop.water_mask = warp_mask(water_mask)
    if scene.cloud_mask is not None and scene.cloud_mask.any():
        crop.cloud_opacity = (warp_mask(scene.cloud_mask) - 1) / np.float32(254)
    if exceeds_scene:
        valid_mask = np.zeros_like(crop.sar)
        cv2.fillConvexPoly(
            valid_mask, (build_rectangle(0, 0, *scene.size) @ linear.T + translation).astype(int), 1
        )
        crop.optical, crop.sar = crop.optical * valid_mask, crop.sar * valid_mask
    centers, radii = scene.label_bounding_circles
    distances = np.abs(centers @ linear.T + translation - size / 2)
    is_near = (distances < size / 2 + radii * np.linalg.norm(linear, 2)).all(1)
    transformed_labels = [
        replace(
            label,
            vertices=label.vertices @ linear.T + translation,
        )
        for label in compress(scene.labels, is_near)
    ]
    crop.labels = clip_labels(transformed_labels, size)
    if scene.water_mask is not None:
        river_mask = warp_mask(scene.water_mask) if crop.water_mask is None else crop.water_mask
        crop.optical = augment_river(rng, crop.optical, river_mask, crop.labels)
    return crop


def _sample_orientation(rng: Generator, preserve_range_direction: bool) -> Array:
    """Return a rotation with flips. Free rotation would lose the direction of SAR layover."""
    angle = (
        rng.uniform(-0.25, 0.25)
        if preserve_range_direction and rng.random() < 0.85
        else rng.uniform(-np.pi, np.pi)
    )
    orientation: Array = build_rotation(angle) * rng.choice([-1, 1], 2)
    return orientation


def build_rotation(angle: float) -> Array:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def sample_tone_table(rng: Generator, brightness: Array, color_sigma: float) -> Array:
    """Return a lookup table of the scene's stretch, with random offset, gamma and gain."""
    band_count = brightness.shape[2]
    brightness = np.maximum(brightness + rng.normal(0.03, 0.07), 0) ** sample_log_uniform(
        rng, 0.7, 1.5
    )
    brightness *= np.exp(rng.normal(0, 0.22) + rng.normal(0, color_sigma, band_count))
    if rng.random() < 0.4:  # training images are clipped, unlike users' rasters
        brightness[-24:] *= np.linspace(1, rng.uniform(1, 3), 24)[:, None, None]
    elif rng.random() < 0.2:
        brightness = np.minimum(brightness, rng.uniform(1.7, 3))
    return encode_brightness(brightness)


def apply_random_tone(rng: Generator, image: Array, brightness: Array, color_sigma: float) -> Array:
    """Return `image` through a table from `sample_tone_table`. Nodata stays 0."""
    toned = cv2.LUT(image, sample_tone_table(rng, brightness, color_sigma))
    masked: Array = np.atleast_3d(toned) * (image > 0)
    return masked


def _warp_image(
    rng: Generator,
    image: Array,
    table: Array,
    linear: Array,
    translation: Array,
    size: Array,
    has_nodata: bool,
) -> Array:
    vertices = (build_rectangle(0, 0, *size) - translation) @ np.linalg.inv(linear).T
    x, y = np.maximum(vertices.min(0).astype(int) - 3, 0)
    right, bottom = vertices.max(0).astype(int) + 4
    region = source_region = image[y:bottom, x:right]
    if rng.random() < 0.1:  # simulates a coarser sensor
        region = cv2.GaussianBlur(region, (0, 0), rng.uniform(0.4, 0.9))
    # OpenCV's origin is a pixel center; that of label vertices is a pixel corner.
    matrix = np.column_stack([linear, translation + linear @ (x + 0.5, y + 0.5) - 0.5])
    warped = cv2.warpAffine(
        cv2.LUT(region, table),
        matrix,
        size.tolist(),
        flags=cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_REPLICATE,
    )
    output = np.atleast_3d(np.maximum(warped, 1))
    if has_nodata:
        nearest = cv2.warpAffine(
            source_region,
            matrix,
            size.tolist(),
            flags=cv2.INTER_NEAREST,
            borderMode=cv2.BORDER_REPLICATE,
        )
        output[np.atleast_3d(nearest) == 0] = 0
    return output
