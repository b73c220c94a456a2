"""Converts images and geometries to inline SVG."""

import base64

import cv2
import numpy as np
import shapely

from ..arrays import Array
from ..core.classes import Color

JPEG_QUALITY = 85


def format_color(color: Color) -> str:
    return f"#{bytes(color).hex()}"


def render_image(image: Array, width: float, height: float) -> str:
    """Embed an 8-bit RGB or grayscale (height, width, band) `image`."""
    _, jpeg = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])
    return (
        f'<image width="{width:g}" height="{height:g}" preserveAspectRatio="none" '
        f'href="data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"/>'
    )


def build_path_data(geometries: Array) -> str:
    """Trace the rings of the polygons in `geometries`, which are in SVG units."""
    rings = shapely.get_rings(shapely.get_parts(shapely.get_parts(geometries)))
    points, indices = shapely.get_coordinates(rings, return_index=True)
    commands = np.where(np.diff(indices, prepend=-1), "M", "L").tolist()
    return "".join(
        f"{command}{x:.1f} {y:.1f}"
        for command, (x, y) in zip(commands, points.tolist(), strict=True)
    )


def round_scale_length(max_length_m: float) -> float:
    """Return the largest of 1, 2 or 5 times a power of ten that is at most `max_length_m`."""
    power = 10 ** np.floor(np.log10(max_length_m))
    return float(max(step * power for step in (1, 2, 5) if step * power <= max_length_m))


def format_length(length_m: float) -> str:
    return f"{length_m / 1000:,g} km" if length_m >= 1000 else f"{length_m:g} m"
