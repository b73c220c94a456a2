"""Segments across the water of a mask, along which training simulates bridges."""

import numpy as np
from numpy.random import Generator

from ..arrays import Array

ANGLE_COUNT, MAX_BANK_DISTANCE_PX, MIN_LENGTH_PX = 12, 60, 5


def sample_crossings(rng: Generator, water_mask: Array, count: int) -> Array:
    """Return the shortest segments from bank to bank through up to `count` random points."""
    water_points = np.argwhere(water_mask > 127)[:, ::-1]
    points = water_points[rng.permutation(len(water_points))[:count]] + 0.5
    angles = np.linspace(0, np.pi, ANGLE_COUNT, endpoint=False) + rng.random()
    directions = np.stack([np.cos(angles), np.sin(angles)], 1)[:, None] * [[1], [-1]]
    # Indexed by point, angle, side and distance.
    rays = (
        points[:, None, None, None]
        + directions[:, :, None] * np.arange(MAX_BANK_DISTANCE_PX)[:, None]
    )
    x, y = np.moveaxis(rays.astype(int), -1, 0)
    is_inside = (rays >= 0).all(-1) & (rays < water_mask.shape[::-1]).all(-1)
    is_land = is_inside & (water_mask[y * is_inside, x * is_inside] <= 127)
    distances = np.where(is_land.any(3), is_land.argmax(3), np.inf)
    best = distances.sum(2).argmin(1)
    distances = distances[np.arange(len(points)), best]
    is_valid = np.isfinite(distances).all(1) & (distances.sum(1) >= MIN_LENGTH_PX)
    offsets = directions[best[is_valid]] * distances[is_valid, :, None]
    segments: Array = points[is_valid, None] + offsets
    return segments
