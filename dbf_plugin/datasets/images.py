"""Image decoding without GDAL."""

import cv2
import numpy as np

from ..arrays import Array
from ..core.errors import UnusableTrainingDataError


def decode_image(content: bytes, band_count: int, name: str) -> Array:
    """Return uint8 pixels of shape (height, width, `band_count`), RGB or grayscale."""
    mode = cv2.IMREAD_COLOR_RGB if band_count == 3 else cv2.IMREAD_GRAYSCALE
    image = cv2.imdecode(np.frombuffer(content, np.uint8), mode) if content else None
    if image is None:
        raise UnusableTrainingDataError(f"{name} is not a readable image; replace or remove it.")
    return np.atleast_3d(image)
