"""Builds simple polygons as arrays of (n, 2) vertices."""

import numpy as np

from ..arrays import Array

CIRCLE_VERTEX_COUNT = 24


def build_circle(center: Array, diameter: float) -> Array:
    angles = np.linspace(0, 2 * np.pi, CIRCLE_VERTEX_COUNT, endpoint=False)
    vertices: Array = center + diameter / 2 * np.stack([np.cos(angles), np.sin(angles)], 1)
    return vertices


def build_strip(start: Array, end: Array, width: float, margin: float = 0) -> Array:
    """Return the rectangle of `width` along the line from `start` to `end`, plus `margin`."""
    direction = (end - start) / np.hypot(*(end - start))
    normal = np.array([-direction[1], direction[0]]) * (width / 2 + margin)
    start, end = start - direction * margin, end + direction * margin
    return np.stack([start + normal, end + normal, end - normal, start - normal])


def build_rectangle(x1: float, y1: float, x2: float, y2: float) -> Array:
    return np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]], dtype=float)
