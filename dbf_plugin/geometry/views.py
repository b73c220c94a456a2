"""The views that the verifiers see: the detail and context of a bridge or tank, and a port's site.

A view scales with its target and is aligned with a deck, so a verifier need not learn either.
"""

import cv2
import numpy as np

from ..arrays import Array
from ..core.classes import BRIDGE, PORT, TANK
from .boxes import compute_box_centers

VIEW_PX, VIEW_COUNT = 40, 2
# A view's extent is a multiple of the deck's length, plus a margin. Both tables have a row for each
# view, and the columns along and across the deck.
LENGTH_FACTORS = np.array([(1.4, 0.4), (3, 3)])
MARGINS_M = np.array([(130, 170), (500, 500)])
PORT_VIEW_PX = 80
# A port's view is a multiple of each side of its box, and of the longer side, plus a margin.
PORT_SIDE_FACTOR, PORT_LONGER_SIDE_FACTOR, PORT_MARGIN_M = 1.0, 0.5, 200
TANK_VIEW_PX = 24
# A tank's view is a multiple of its diameter, plus a margin; one entry for each view.
TANK_DIAMETER_FACTORS, TANK_MARGINS_M = np.array([1.5, 3]), np.array([70, 250])
VIEW_SHAPES = {
    BRIDGE: (VIEW_COUNT, VIEW_PX, VIEW_PX, 4),
    PORT: (PORT_VIEW_PX, PORT_VIEW_PX, 3),
    TANK: (VIEW_COUNT, TANK_VIEW_PX, TANK_VIEW_PX, 3),
}
UNIT_CORNERS = np.array([(-1, -1), (1, -1), (-1, 1), (1, 1)]) / 2
# Reduces aliasing without an image pyramid, whose phase would depend on the tile.
SUPERSAMPLING_FACTOR = 2


def compute_view_corners(segments: Array, pixel_m: float) -> Array:
    """Map center lines (count, 2, xy) to corners (count, VIEW_COUNT, 4, xy), in row-major order."""
    vectors = segments[:, 1] - segments[:, 0]
    lengths = np.hypot(*vectors.T)[:, None, None]
    angles = np.arctan2(vectors[:, 1], vectors[:, 0])
    cos, sin = np.cos(angles), np.sin(angles)
    axes = np.stack([cos, sin, -sin, cos], 1).reshape(-1, 1, 2, 2)
    extents = LENGTH_FACTORS * lengths + MARGINS_M / pixel_m
    corners: Array = segments.mean(1)[:, None, None] + UNIT_CORNERS @ (extents[..., None] * axes)
    return corners


def compute_port_corners(boxes: Array, pixel_m: float) -> Array:
    """Map boxes (count, 4) to corners (count, 4, xy), in row-major order."""
    sizes = boxes[:, None, 2:] - boxes[:, None, :2]
    extents = PORT_SIDE_FACTOR * sizes + PORT_LONGER_SIDE_FACTOR * sizes.max(2, keepdims=True)
    offsets = UNIT_CORNERS * (extents + PORT_MARGIN_M / pixel_m)
    corners: Array = compute_box_centers(boxes)[:, None] + offsets
    return corners


def compute_tank_corners(boxes: Array, pixel_m: float) -> Array:
    """Map boxes (count, 4) to corners (count, VIEW_COUNT, 4, xy), in row-major order."""
    diameters = (boxes[:, 2:] - boxes[:, :2]).mean(1, keepdims=True)
    extents = TANK_DIAMETER_FACTORS * diameters + TANK_MARGINS_M / pixel_m
    offsets = UNIT_CORNERS * extents[..., None, None]
    corners: Array = compute_box_centers(boxes)[:, None, None] + offsets
    return corners


def warp_view(image: Array, corners: Array, view_px: int = VIEW_PX) -> Array:
    """Return (view_px, view_px, bands), with 0 outside `image`."""
    size_px = view_px * SUPERSAMPLING_FACTOR
    linear = (corners[1:3] - corners[0]).T / size_px
    # OpenCV's origin is a pixel center; that of `corners` is a pixel corner.
    matrix = np.column_stack([linear, corners[0] + linear.sum(1) / 2 - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    view = cv2.warpAffine(image, matrix, (size_px, size_px), flags=flags)
    return np.atleast_3d(cv2.resize(view, (view_px, view_px), interpolation=cv2.INTER_AREA))
