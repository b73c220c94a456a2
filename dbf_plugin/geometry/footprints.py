"""The parameters that give a target its shape within its upright box.

A row holds cos 2θ and sin 2θ of a bridge's axis, the log of its width in pixels, and the radii of a
port's outline. A radius is a fraction of the distance from the box's center to its border, along
one of `RAY_COUNT` fixed directions. A row of NaN means that only the box is known.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .boxes import compute_bounding_box, compute_box_centers

RAY_COUNT = 16
AXIS, LOG_WIDTH, RADII = slice(0, 2), 2, slice(3, 3 + RAY_COUNT)
PARAMETER_COUNT = 3 + RAY_COUNT
MIN_RADIUS = 0.1

_RAY_ANGLES = np.arange(RAY_COUNT) * 2 * np.pi / RAY_COUNT
_RAY_DIRECTIONS = np.stack([np.cos(_RAY_ANGLES), np.sin(_RAY_ANGLES)], 1)
# Each ray ends on the border of the square from -1 to 1.
RAYS = _RAY_DIRECTIONS / np.abs(_RAY_DIRECTIONS).max(1, keepdims=True)


class Decks(NamedTuple):
    """Oriented rectangles."""

    centers: Array
    directions: Array  # unit vectors
    lengths: Array
    widths: Array

    def to_segments(self) -> Array:
        """Return the center lines, as (count, 2 endpoints, xy)."""
        along = self.directions * self.lengths[:, None] / 2
        return np.stack([self.centers - along, self.centers + along], 1)

    def to_vertices(self) -> Array:
        """Return (count, 4, 2)."""
        along = self.directions * self.lengths[:, None] / 2
        across = self.directions[:, ::-1] * (-1, 1) * self.widths[:, None] / 2
        offsets = np.stack([-along - across, -along + across, along + across, along - across], 1)
        vertices: Array = self.centers[:, None] + offsets
        return vertices


def create_unknown_parameters(count: int) -> Array:
    return np.full((count, PARAMETER_COUNT), np.nan)


def encode_deck(direction: Array, width: float) -> Array:
    parameters: Array = create_unknown_parameters(1)[0]
    angle = 2 * np.arctan2(direction[1], direction[0])
    parameters[AXIS], parameters[LOG_WIDTH] = (np.cos(angle), np.sin(angle)), np.log(max(width, 1))
    return parameters


def encode_outline(vertices: Array) -> Array:
    """Take the farthest crossing of each ray with the polygon."""
    box = compute_bounding_box(vertices)
    starts = (vertices - compute_box_centers(box)) / np.maximum((box[2:] - box[:2]) / 2, 1e-6)
    edges = np.roll(starts, -1, 0) - starts
    with np.errstate(divide="ignore", invalid="ignore"):
        determinants = _cross(RAYS[:, None], edges)
        radii = _cross(starts, edges) / determinants
        edge_fractions = _cross(starts, RAYS[:, None]) / determinants
    parameters: Array = create_unknown_parameters(1)[0]
    is_crossing = np.abs(edge_fractions - 0.5) <= 0.5 + 1e-6
    parameters[RADII] = np.where(is_crossing, radii, 0).max(1).clip(MIN_RADIUS, 1)
    return parameters


def decode_decks(boxes: Array, parameters: Array) -> Decks:
    """Fit into each box the rectangle of the given axis and width."""
    angles = np.arctan2(*parameters[:, AXIS].T[::-1]) / 2
    axes = np.stack([np.cos(angles), np.sin(angles)], 1)
    sizes = boxes[:, 2:] - boxes[:, :2]
    widths = np.minimum(np.exp(parameters[:, LOG_WIDTH]), sizes.min(1))
    # The box less the deck's width spans the center line, which fixes a long deck's direction
    # more precisely than the regressed axis does.
    spans = np.maximum(sizes - widths[:, None] * np.abs(axes[:, ::-1]), 0)
    directions = np.copysign(spans, axes) + 2 * widths[:, None] * axes
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    cosines = np.abs(directions)
    lengths = (sizes * cosines).sum(1) - 2 * widths * cosines.prod(1)
    return Decks(compute_box_centers(boxes), directions, np.maximum(lengths, widths), widths)


def decode_outlines(boxes: Array, parameters: Array) -> Array:
    """Return (count, RAY_COUNT, 2). The polygons are star-shaped, so they are always valid."""
    offsets = parameters[:, RADII, None].clip(MIN_RADIUS, 1) * RAYS
    half_sizes = (boxes[:, None, 2:] - boxes[:, None, :2]) / 2
    vertices: Array = compute_box_centers(boxes)[:, None] + offsets * half_sizes
    return vertices


def get_mirror_mapping(axis: int) -> tuple[Array, Array]:
    """Return `order` and `signs`, so that `parameters[:, order] * signs` mirrors x (0) or y (1)."""
    order, signs = np.arange(PARAMETER_COUNT), np.ones(PARAMETER_COUNT)
    mirrored_rays = (RAY_COUNT // 2 * (1 - axis) - np.arange(RAY_COUNT)) % RAY_COUNT
    order[RADII], signs[1] = RADII.start + mirrored_rays, -1
    return order, signs


def _cross(first: Array, second: Array) -> Array:
    product: Array = first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
    return product
