"""Detects nodata where a raster's tags are missing, or also match valid pixels.

Fill is a region of one exact value that is too large to be ground. Each pixel's outcome depends
only on the pixels within `compute_context_px` of it, so it is the same in every window.
"""

from typing import NamedTuple, Self

import cv2
import numpy as np
from rasterio.enums import MaskFlags

from ..arrays import Array
from .files import Band

# Fill contains a square of one of these sizes, in pixels of `REFERENCE_PIXEL_M` or coarser.
EXTREME_SQUARE_PX = 13
WHITE_SQUARE_PX = 41  # in 8-bit images, entire roofs saturate
OTHER_SQUARE_PX = 33
OTHER_8_BIT_SQUARE_PX = 65  # calm water can quantize to one value
# Or a line of an extreme value: a slight rotation leaves slivers that bias the black level.
SLIVER_PX = 65
REFERENCE_PIXEL_M = 10
MAX_SIZE_FACTOR = 2
# Extends fill into its acute corners, which contain no square.
GROWTH_PX = 16
# No reflectance or backscatter stays at or below this over an area.
MAX_NEGATIVE_EXTREME = -99
# These are nodata even as single pixels.
COMMON_FILL_VALUES = (-9999, -32768)
MAX_VALID_MAGNITUDE = 1e30


class _Kernel(NamedTuple):
    height: int
    width: int

    def scale(self, pixel_m: float) -> Self:
        """Keep the ground size on finer pixels. Sizes are odd, so that the kernel is centered."""
        factor = np.clip(REFERENCE_PIXEL_M / pixel_m, 1, MAX_SIZE_FACTOR)
        return type(self)(*(2 * round(size // 2 * factor) + 1 for size in self))


def has_reliable_mask(band: Band) -> bool:
    """Return whether GDAL's mask of `band` should be applied.

    An 8-bit nodata value of 0 or 255 also matches shadows and white tanks, so those pixels are
    left to `detect_untagged_nodata`.
    """
    flags = band.dataset.mask_flag_enums[band.index - 1]
    if MaskFlags.nodata in flags and band.dtype == "uint8":
        return band.dataset.nodatavals[band.index - 1] not in (0, 255)
    return MaskFlags.all_valid not in flags


def compute_context_px(pixel_m: float) -> int:
    """Return the margin that `detect_untagged_nodata` requires around a window."""
    return _Kernel(1, max(SLIVER_PX, OTHER_8_BIT_SQUARE_PX)).scale(pixel_m).width + GROWTH_PX


def detect_untagged_nodata(planes: list[Array], pixel_m: float) -> Array:
    """Return a mask of fill and of non-finite values."""
    dtype = planes[0].dtype
    nodata_mask = np.zeros(planes[0].shape, bool)
    for fill in _list_candidate_fills(planes):
        nodata_mask |= _find_constant_regions(
            planes, fill, [kernel.scale(pixel_m) for kernel in _select_kernels(fill)]
        )
    if dtype.kind == "u" or dtype.itemsize == 1:
        return nodata_mask
    for plane in planes:
        if (
            not max(COMMON_FILL_VALUES)
            < float(plane.min())
            <= float(plane.max())
            < (MAX_VALID_MAGNITUDE)
        ):
            nodata_mask |= np.isin(plane, COMMON_FILL_VALUES)
            nodata_mask |= ~(np.abs(plane) < MAX_VALID_MAGNITUDE)
    return nodata_mask


def _is_extreme(values: Array) -> Array:
    """Return which values are 0, strongly negative, or the maximum of a type wider than 8 bits."""
    is_extreme: Array = values == 0
    if values.dtype.kind != "u":
        is_extreme |= values <= MAX_NEGATIVE_EXTREME
    if values.dtype.kind != "f" and values.dtype.itemsize > 1:
        is_extreme |= values == np.iinfo(values.dtype).max
    return is_extreme


def _select_kernels(fill: Array) -> list[_Kernel]:
    if _is_extreme(fill).all():
        return [
            _Kernel(EXTREME_SQUARE_PX, EXTREME_SQUARE_PX),
            _Kernel(1, SLIVER_PX),
            _Kernel(SLIVER_PX, 1),
        ]
    size_px = OTHER_SQUARE_PX
    if fill.dtype.itemsize == 1:
        size_px = WHITE_SQUARE_PX if (fill == 255).all() else OTHER_8_BIT_SQUARE_PX
    return [_Kernel(size_px, size_px)]


def _list_candidate_fills(planes: list[Array]) -> Array:
    """Return every value (n, bands) that could be fill, from a sparse lattice of the pixels.

    The lattices are dense enough for kernels that the image's border cuts to half their size.
    """
    square_px = WHITE_SQUARE_PX if planes[0].dtype.itemsize == 1 else OTHER_SQUARE_PX
    square_step, small_step, line_step = square_px // 8, EXTREME_SQUARE_PX // 4, SLIVER_PX // 8
    candidates = [_list_constant_values(planes, (square_step, square_step), _Kernel(4, 4))]
    if (extreme_mask := _is_extreme(planes[0])).any():
        candidates += [
            _list_constant_values(planes, steps, kernel, extreme_mask)
            for steps, kernel in (
                ((small_step, small_step), _Kernel(2, 2)),
                ((1, line_step), _Kernel(1, 4)),
                ((line_step, 1), _Kernel(4, 1)),
            )
        ]
    fills = np.concatenate(candidates)
    return np.unique(fills, axis=0) if len(fills) else fills


def _list_constant_values(
    planes: list[Array], steps: tuple[int, int], kernel: _Kernel, mask: Array | None = None
) -> Array:
    """Return the values in `mask` that fill `kernel` on the lattice with `steps` (row, column)."""
    lattice_index = np.s_[:: steps[0], :: steps[1]]
    lattices = [plane[lattice_index] for plane in planes]
    height, width = np.maximum(np.subtract(lattices[0].shape, kernel) + 1, 0)
    is_constant = np.ones((height, width), bool)
    if mask is not None:
        is_constant &= mask[lattice_index][:height, :width]
    for strided_lattice in lattices:
        if not is_constant.any():
            return np.empty((0, len(planes)), planes[0].dtype)
        lattice = np.ascontiguousarray(strided_lattice)
        for row, column in np.ndindex(kernel):
            shifted = lattice[row : row + height, column : column + width]
            is_constant &= lattice[:height, :width] == shifted
    # Adjacent matches overlap and so have the same value; one of them suffices.
    if kernel.width > 1:
        is_constant[:, 1:] &= ~is_constant[:, :-1]
    if kernel.height > 1:
        is_constant[1:] &= ~is_constant[:-1]
    rows, columns = np.divmod(np.flatnonzero(is_constant), max(width, 1))
    return np.stack([lattice[rows, columns] for lattice in lattices], 1)


def _find_constant_regions(planes: list[Array], fill: Array, kernels: list[_Kernel]) -> Array:
    """Mask the pixels equal to `fill` that lie in a kernel of such pixels, or next to one."""
    value_mask = np.all([plane == value for plane, value in zip(planes, fill, strict=True)], 0)
    if value_mask.all():
        return np.asarray(value_mask)
    value_mask = value_mask.view(np.uint8)
    region_mask = np.zeros_like(value_mask)
    for kernel in kernels:
        # Erosion treats pixels outside the image as set, so a thin collar along the border matches.
        element = np.ones(kernel, np.uint8)
        if (seed_mask := cv2.erode(value_mask, element)).any():
            region_mask |= cv2.dilate(seed_mask, element)
    if region_mask.any():
        cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
        for _ in range(GROWTH_PX):
            region_mask = cv2.dilate(region_mask, cross) & value_mask
    return np.asarray(region_mask.view(bool))
