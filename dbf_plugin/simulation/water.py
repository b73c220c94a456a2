"""Water segmentation of a labeled scene, seeded from its labels."""

import cv2
import numpy as np

from ..arrays import Array
from ..core.classes import BRIDGE, PORT
from ..datasets.scene import Scene

# In relative brightness, where typical land is 1.
WATER_TOLERANCE = 0.22
MAX_WATER_ROUGHNESS = 0.024
OPEN_WATER_PX = 11


def segment_water(scene: Scene) -> Array:
    """Return 0 (land) to 255 (water), by color similarity to nearby seed pixels."""
    lookup_table = scene.brightness_tables[0]
    assert scene.optical is not None and lookup_table is not None
    brightness = cv2.LUT(scene.optical, lookup_table)
    seed_mask = _find_water_seeds(scene, brightness).astype(np.float32)
    if not seed_mask.any():
        return np.zeros(seed_mask.shape, np.uint8)
    weighted = np.dstack([brightness * seed_mask[..., None], seed_mask])
    local_sums = cv2.blur(weighted, (21, 21)) + 1e-2 * cv2.blur(weighted, (121, 121))
    local_sums += 1e-4 * weighted.mean((0, 1))
    difference = np.linalg.norm(brightness - local_sums[..., :3] / local_sums[..., 3:], axis=2)
    water_fraction = np.clip(1.5 - difference / (2 * WATER_TOLERANCE), 0, 1)
    # Shadows and dark fields have the same color, but are not connected to a seed.
    _, components = cv2.connectedComponents((water_fraction > 0.9).astype(np.uint8), connectivity=4)
    is_connected = np.isin(components, components[seed_mask > 0]) & (components > 0)
    water: Array = (
        255 * water_fraction * cv2.dilate(is_connected.astype(np.uint8), np.ones((5, 5)))
    ).astype("u1")
    return water


def _find_water_seeds(scene: Scene, brightness: Array) -> Array:
    seed_mask: Array = np.zeros(brightness.shape[:2], np.uint8)
    if any(label.class_id == PORT for label in scene.labels):
        gray = brightness.mean(2)
        roughness = cv2.blur(np.abs(gray - cv2.blur(gray, (5, 5))), (3, 3))
        is_smooth = ((roughness < MAX_WATER_ROUGHNESS) & (gray < 0.9)).astype(np.uint8)
        seed_mask = cv2.erode(is_smooth, np.ones((OPEN_WATER_PX, OPEN_WATER_PX)))
    segments = list(scene.crossings)
    for label in scene.labels:
        if label.class_id == BRIDGE and not label.ignored:
            left, right = label.vertices[:2], label.vertices[:1:-1]
            outward_offset = 1.5 * (left[0] - right[0]) / np.hypot(*(left[0] - right[0]))
            segments += [left + outward_offset, right - outward_offset]
    for start, end in segments:
        endpoints = [
            (start + fraction * (end - start)).astype(int).tolist() for fraction in (0.4, 0.6)
        ]
        cv2.line(seed_mask, endpoints[0], endpoints[1], 1)
    return seed_mask
