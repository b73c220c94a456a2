"""Summarizes an image as cells of about 320 m, and rates how much each looks like land."""

from typing import NamedTuple, Self

import cv2
import numpy as np

from ..arrays import Array

# Texture is compared at approximately Sentinel's resolution, whatever the source's.
SAMPLE_PIXEL_M = 8
CELL_SIZE_PX = 32
FINE_PIXEL_PX = 2
COARSE_PIXEL_PX = 4
COARSE_PIXELS_PER_CELL = CELL_SIZE_PX // COARSE_PIXEL_PX
MIN_VALID_FRACTION = 0.25
# Each range is a ramp from 0 to 1. The ratio of texture at 8 pixels to texture at 2 pixels is about
# 0.55 for speckle and sensor noise, 1 for land, and 2 or more for cloud, whose edges are soft.
NOISE_RATIO = 0.55
NOISE_RATIO_RANGE = (0.68, 0.85)
CLOUD_RATIO_RANGE = (1.4, 1.9)
# Fine texture as a fraction of brightness.
CLOUD_TEXTURE_RANGE = (0.22, 0.15)
LAND_TEXTURE_RANGE = (0.03, 0.06)
EPSILON = np.float32(1e-20)
_LAPLACIAN = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]], np.float32)
_WIDE_LAPLACIAN = np.kron(_LAPLACIAN, np.full((2, 2), 0.25, np.float32))


class CellStatistics(NamedTuple):
    """Views of an array whose last axis holds these fields in order. All are 0 for nodata."""

    land_weight: Array  # 0 for water, cloud and nodata, to 1 for textured land
    structure: Array  # coarse texture in excess of what noise explains
    gray_level: Array
    level: Array  # per band, weighted towards textured pixels
    minimum: Array  # per band

    @classmethod
    def from_array(cls, array: Array) -> Self:
        level, minimum = np.split(array[..., 3:], 2, -1)
        return cls(array[..., 0], array[..., 1], array[..., 2], level, minimum)


def compute_sample_step(pixel_m: float) -> int:
    """Return the downsampling factor at which statistics are computed."""
    return max(1, round(SAMPLE_PIXEL_M / pixel_m))


def compute_ramp(values: Array, zero_at: float, one_at: float) -> Array:
    ramp: Array = np.minimum(np.maximum((values - zero_at) / (one_at - zero_at), 0), 1)
    return ramp


def compute_cell_statistics(values: Array, valid_mask: Array) -> Array:
    """Return the `CellStatistics` array of linear `values` (height, width, bands)."""
    values = np.ascontiguousarray(values, np.float32)
    bottom, right = (-size % CELL_SIZE_PX for size in valid_mask.shape)
    if bottom or right:
        values = np.pad(values, ((0, bottom), (0, right), (0, 0)), "edge")
        valid_mask = np.pad(valid_mask, ((0, bottom), (0, right)))
    # Texture at the scale of one pixel depends more on the resampling than on the ground.
    fine_values = np.atleast_3d(_downsample(values, FINE_PIXEL_PX))
    coarse_values = np.atleast_3d(_downsample(fine_values, COARSE_PIXEL_PX // FINE_PIXEL_PX))
    fine = _downsample(_compute_texture(fine_values, _LAPLACIAN), COARSE_PIXEL_PX // FINE_PIXEL_PX)
    coarse = _compute_texture(coarse_values, _WIDE_LAPLACIAN)

    # Texture next to nodata measures the nodata's edge.
    is_usable: Array = np.ones(fine.shape, np.float32)
    if not valid_mask.all():
        is_valid = _downsample(valid_mask.astype(np.float32), COARSE_PIXEL_PX) == 1
        is_usable = cv2.erode(is_valid.astype(np.float32), np.ones(_WIDE_LAPLACIAN.shape, np.uint8))
    usable_fraction = _downsample(is_usable, COARSE_PIXELS_PER_CELL)
    fine *= is_usable
    fine_mean, coarse_mean = (
        _downsample(texture, COARSE_PIXELS_PER_CELL) / (usable_fraction + EPSILON)
        for texture in (fine, coarse * is_usable)
    )
    weights = np.atleast_3d(cv2.merge([fine] * values.shape[2]))
    level = np.atleast_3d(_downsample(coarse_values * weights, COARSE_PIXELS_PER_CELL)) / (
        np.atleast_3d(_downsample(fine, COARSE_PIXELS_PER_CELL)) + EPSILON
    )
    gray_level = level.mean(2)

    land_weight = usable_fraction * _rate_land(
        coarse_mean / (fine_mean + EPSILON), fine_mean / (np.abs(gray_level) + EPSILON)
    )
    minimum = _compute_cell_minima(values, is_usable > 0)
    structure = np.maximum(coarse_mean - NOISE_RATIO * fine_mean, 0)
    statistics = np.dstack([land_weight, structure, gray_level, level, minimum])
    statistics[usable_fraction < MIN_VALID_FRACTION] = 0
    return statistics


def _rate_land(texture_ratio: Array, relative_texture: Array) -> Array:
    # Without the median, ships and outliers of speckle would count as land.
    padded_ratio = cv2.copyMakeBorder(texture_ratio, 1, 1, 1, 1, cv2.BORDER_REFLECT_101)
    median_ratio = cv2.medianBlur(padded_ratio, 3)[1:-1, 1:-1]
    cloud_weight = compute_ramp(np.maximum(texture_ratio, median_ratio), *CLOUD_RATIO_RANGE)
    cloud_weight *= compute_ramp(relative_texture, *CLOUD_TEXTURE_RANGE)
    land_weight = compute_ramp(np.minimum(texture_ratio, median_ratio), *NOISE_RATIO_RANGE)
    land_weight *= compute_ramp(relative_texture, *LAND_TEXTURE_RANGE) * (1 - cloud_weight)
    return land_weight


def _downsample(image: Array, factor: int) -> Array:
    size = (image.shape[1] // factor, image.shape[0] // factor)
    # At a factor of 2 both give the mean, and linear interpolation is faster on three bands.
    interpolation = cv2.INTER_LINEAR_EXACT if factor == 2 else cv2.INTER_AREA
    return cv2.resize(image, size, interpolation=interpolation)


def _compute_texture(values: Array, kernel: Array) -> Array:
    band_count = values.shape[2]
    band_weights = np.full((1, band_count), 1 / band_count, np.float32)
    gray = cv2.transform(values, band_weights) if band_count > 1 else values
    texture: Array = cv2.filter2D(gray, -1, kernel)
    return np.abs(texture, out=texture)


def _compute_cell_minima(values: Array, is_usable: Array) -> Array:
    """Return the minimum of one pixel per coarse pixel, which is about the second percentile."""
    size = is_usable.shape[::-1]
    samples = np.atleast_3d(cv2.resize(values, size, interpolation=cv2.INTER_NEAREST))
    if not is_usable.all():
        samples[~is_usable] = np.inf
    kernel = np.ones((COARSE_PIXELS_PER_CELL,) * 2, np.uint8)
    minima = np.atleast_3d(cv2.erode(samples, kernel, anchor=(0, 0)))
    return minima[::COARSE_PIXELS_PER_CELL, ::COARSE_PIXELS_PER_CELL]
