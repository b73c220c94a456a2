"""The cloud mask: the user's or the product's where there is one, and otherwise the network's."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..arrays import Array
from ..backends.context_backend import ContextBackend
from ..geometry.grid import Window
from ..preprocessing.imagery import CloudMaskReader

MIN_CLOUD_PROBABILITY, MIN_STATED_FRACTION = 0.55, 0.5
# The network is least certain at a cloud's edge, so its mask is buffered by one cell.
BUFFER_KERNEL = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class CloudDetector:
    backend: ContextBackend
    mask_reader: CloudMaskReader | None = None

    def detect_clouds(self, pixels: Array, window: Window) -> Array:
        """Return a mask of the finest cells. `pixels` show `window` at half resolution."""
        stated = self.mask_reader.read_cells(window) if self.mask_reader else np.array(np.nan)
        is_unknown = np.isnan(stated)
        if is_unknown.any():
            probabilities = self.backend(pixels=pixels[None])[0][0, 0]
            predicted = cv2.dilate(probabilities, BUFFER_KERNEL) >= MIN_CLOUD_PROBABILITY
            stated = np.where(is_unknown, predicted, stated)
        return np.asarray(stated >= MIN_STATED_FRACTION)
