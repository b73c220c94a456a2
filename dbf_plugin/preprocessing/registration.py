"""Estimates the translation between the SAR and optical images by cross-correlation.

Intensity differs between the modalities, so gradient orientation is correlated instead.
"""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import shapely

from ..arrays import Array
from ..geometry.grid import CELL_PX, Window
from .sampling import select_spaced_indices
from .sensor import SensorReader

MAX_SHIFT_M = 200
# The network tolerates smaller offsets, and SAR layover alone can cause them.
MIN_SHIFT_M = 20
DOWNSAMPLING_FACTOR = 2
WINDOW_PX = 448
MAX_WINDOW_COUNT = 16
THREAD_COUNT = 4
# On real pairs, spurious peaks measure 3 to 5.5 standard deviations, and true ones over 8.
MIN_PROMINENCE = 6.5
# Terrain displaces SAR in range, so local offsets in a well-registered pair differ by this much.
MAX_DISAGREEMENT_PX = 4.5


def estimate_offset(
    optical: SensorReader, sar: SensorReader, overlap: shapely.Geometry
) -> Array | None:
    """Return the SAR image's displacement (east, north) in meters, or None if unreliable."""
    pixel_m = optical.grid.resolution_m * DOWNSAMPLING_FACTOR
    radius_px = round(1.3 * MAX_SHIFT_M / pixel_m)

    def correlate_window(window: Window) -> Array | None:
        optical_patch, sar_patch = (
            sensor.read_patch(window, DOWNSAMPLING_FACTOR, single_stretch=True)
            for sensor in (optical, sar)
        )
        if not (optical_patch and sar_patch):
            return None
        return _cross_correlate(optical_patch.resample(3), sar_patch.resample(1), radius_px)

    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        surfaces = [
            s for s in pool.map(correlate_window, _select_windows(overlap)) if s is not None
        ]
    if len(surfaces) < 2:
        return None
    peak, prominence = _find_peak(np.sum(surfaces, 0))
    # Two disjoint subsets of the windows must yield the same peak.
    subset_peaks = [_find_peak(np.sum(surfaces[start::2], 0))[0] for start in range(2)]
    disagreement_px = np.hypot(*(subset_peaks[0] - subset_peaks[1]))
    if prominence < MIN_PROMINENCE or disagreement_px > MAX_DISAGREEMENT_PX:
        return None
    offset_m: Array = (peak - radius_px) * (pixel_m, -pixel_m)
    return offset_m


def _select_windows(overlap: shapely.Geometry) -> list[Window]:
    bounds = Window.from_box(np.array(overlap.bounds))
    half_extent_px = max(bounds.width, bounds.height) // 2 // CELL_PX * CELL_PX
    size = int(np.clip(half_extent_px, 4 * CELL_PX, WINDOW_PX))
    x, y = np.meshgrid(
        np.arange(bounds.left, bounds.right, size), np.arange(bounds.top, bounds.bottom, size)
    )
    origins = np.stack([x, y], 2)[shapely.contains_xy(overlap, x + size / 2, y + size / 2)]
    indices = select_spaced_indices(len(origins), MAX_WINDOW_COUNT)
    return [Window(*origin, *(origin + size)) for origin in origins[indices]]


def _compute_orientation_field(image: Array) -> Array:
    """Return gradients as complex numbers with doubled angles, which removes their polarity."""
    gray = cv2.GaussianBlur(
        np.einsum("yxb->yx", image, dtype=np.float32) / image.shape[2], (0, 0), 1
    )
    gradient = cv2.Sobel(gray, -1, 1, 0) + 1j * cv2.Sobel(gray, -1, 0, 1)
    interior_mask = cv2.erode(image[..., 0], np.ones((9, 9), np.uint8)) > 0
    magnitude = np.abs(gradient)
    field: Array = (
        gradient**2 / (magnitude + 1) / (cv2.blur(magnitude, (15, 15)) + 20) * interior_mask
    )
    return field


def _cross_correlate(optical: Array, sar: Array, radius_px: int) -> Array:
    size = [cv2.getOptimalDFTSize(n + radius_px) for n in optical.shape[:2]]
    optical_spectrum, sar_spectrum = (
        np.fft.fft2(_compute_orientation_field(image), size) for image in (optical, sar)
    )
    surface = np.fft.ifft2(sar_spectrum * optical_spectrum.conj()).real
    cropped = np.roll(surface, (radius_px, radius_px), (0, 1))[
        : 2 * radius_px + 1, : 2 * radius_px + 1
    ]
    # A street grid correlates at every shift; only a sharp peak means a match.
    high_pass: Array = cropped - cv2.GaussianBlur(cropped, (0, 0), 4)
    return high_pass


def _find_peak(surface: Array) -> tuple[Array, float]:
    """Return the peak's subpixel position (x, y), and its height in standard deviations."""
    row, column = np.unravel_index(surface.argmax(), surface.shape)
    y, x = np.indices(surface.shape)
    peak_mask = np.hypot(x - column, y - row) < 2.5
    weights = np.maximum(surface - surface.max() / 2, 0) * peak_mask + 1e-12 * peak_mask
    position = np.array([np.average(x, weights=weights), np.average(y, weights=weights)])
    return position, float(surface.max() / (surface[~peak_mask].std() + 1e-12))
