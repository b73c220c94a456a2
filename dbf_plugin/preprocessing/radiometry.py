"""Normalizes source values to the network's 8-bit input, identically in training and detection."""

from dataclasses import astuple, dataclass
from itertools import pairwise

import cv2
import numpy as np

from ..arrays import Array
from .cell_statistics import CELL_SIZE_PX, compute_sample_step
from .stretch_field import StretchField

BLOCK_SIZE_PX = 8
BLACK_PERCENTILE = 0.5
# The tone curve is nearly linear up to this multiple of the land's brightness.
TONE_CURVE_KNEE = 2.0


@dataclass(frozen=True)
class Stretch:
    """The per-band source values that map to brightness 0 (`black`) and 1 (typical `land`)."""

    black: Array
    land: Array

    def to_brightness(self, values: Array) -> Array:
        scaled: Array = (values.astype(np.float32) - self.black) / (self.land - self.black)
        return scaled


def normalize_image(values: Array, valid_mask: Array, pixel_m: float) -> Array:
    """Return the network's input for linear `values` (height, width, bands), as detection does."""
    if not valid_mask.any():
        return np.zeros(values.shape, np.uint8)
    values = values.astype(np.float32)
    values[~valid_mask] = 0
    step = min(compute_sample_step(pixel_m), *valid_mask.shape)
    sample, sample_mask = values, valid_mask
    if step > 1:
        height, width = (size // step for size in valid_mask.shape)
        sample, valid_fraction = (
            cv2.resize(
                image[: height * step, : width * step],
                (width, height),
                interpolation=cv2.INTER_AREA,
            )
            for image in (values, valid_mask.astype(np.float32))
        )
        sample, sample_mask = np.atleast_3d(sample), valid_fraction > 0.999

    def read_window(start: Array, stop: Array) -> tuple[Array, Array]:
        window = tuple(map(slice, start, stop))
        return sample[window], sample_mask[window]

    def estimate_default() -> tuple[Array, Array]:
        blocks = split_into_blocks(sample, sample_mask)
        if not len(blocks):
            pixels = values[valid_mask]
            return pixels.min(0), np.median(pixels, 0)
        return astuple(estimate_stretch(blocks))

    field = StretchField(read_window, sample.shape, estimate_default)
    return normalize_window(values, valid_mask, field, np.zeros(2), 1 / step)


def normalize_window(
    values: Array, valid_mask: Array, field: StretchField, start: Array, scale: float
) -> Array:
    """Stretch and encode a window of linear `values`, with 0 for nodata.

    The window starts at pixel `start` (row, column) of the image at the window's own resolution,
    and each of its pixels spans `scale` pixels of `field`.
    """
    rows, columns = (
        (first + np.arange(size) + 0.5) * scale / CELL_SIZE_PX - 0.5
        for first, size in zip(start, valid_mask.shape, strict=True)
    )
    row_cells, column_cells = np.floor(rows).astype(int), np.floor(columns).astype(int)
    first_cell = np.array([row_cells[0], column_cells[0]])
    black, gain = field.read_cells(first_cell, np.array([row_cells[-1], column_cells[-1]]) + 2)
    # The coefficients of `brightness = values * gain + offset`, interpolated along each row.
    coefficients = np.stack([gain, -black * gain], 1)
    left, right = (coefficients.take(column_cells - first_cell[1] + n, 2) for n in (0, 1))
    fractions = (columns % 1).astype(np.float32).repeat(values.shape[2])
    left, right = (side.reshape(len(side), 2, 1, -1) for side in (left, right))
    coefficients = left + (right - left) * fractions

    # One row of cells at a time, which keeps the intermediate arrays in the CPU's cache.
    image: Array = np.empty(values.shape, np.uint8)
    row_fractions = (rows % 1).astype(np.float32)[:, None]
    boundaries = [0, *np.flatnonzero(np.diff(row_cells)) + 1, len(rows)]
    buffer = np.empty((2, np.diff(boundaries).max(), len(fractions)), np.float32)
    for top, bottom in pairwise(boundaries):
        upper, lower = coefficients[row_cells[top] - first_cell[0] :][:2]
        interpolated = buffer[:, : bottom - top]
        np.multiply(lower - upper, row_fractions[top:bottom], out=interpolated)
        interpolated += upper
        brightness, offset = interpolated
        brightness *= values[top:bottom].reshape(bottom - top, -1)
        brightness += offset
        image[top:bottom] = encode_brightness(brightness).reshape(-1, *values.shape[1:])
    if not valid_mask.all():
        image = cv2.copyTo(image, valid_mask.astype(np.uint8)).reshape(values.shape)
    return image


def build_identity_table(band_count: int) -> Array:
    """Return the values 0 to 255 as a lookup table of shape (256, 1, band_count)."""
    return np.arange(256, dtype=np.float32)[:, None, None].repeat(band_count, 2)


def encode_brightness(brightness: Array) -> Array:
    """Apply the tone curve to `brightness`, which is 0 for black and 1 for typical land.

    The curve is asymptotic, which preserves contrast in bright roofs. 0 is reserved for nodata.
    """
    levels = np.clip(brightness, 0, 1000).astype(np.float32, copy=False).reshape(1, -1)
    knee = np.full_like(levels, TONE_CURVE_KNEE)
    image = cv2.divide(levels, cv2.magnitude(levels, knee), scale=254, dtype=cv2.CV_8U)
    image += 1
    return image.reshape(brightness.shape)


def decode_brightness(image: Array) -> Array:
    """Invert `encode_brightness`."""
    levels = np.arange(-1, 255, dtype=np.float32).clip(0, 253.5) / 254
    return cv2.LUT(image, TONE_CURVE_KNEE * levels / np.sqrt(1 - levels * levels)).reshape(
        image.shape
    )


def split_into_blocks(values: Array, valid_mask: Array | None = None) -> Array:
    """Return the fully valid blocks of (height, width, bands) as (n, size, size, bands)."""

    def split_image(image: Array) -> Array:
        row_count, column_count = image.shape[0] // BLOCK_SIZE_PX, image.shape[1] // BLOCK_SIZE_PX
        cropped = image[: row_count * BLOCK_SIZE_PX, : column_count * BLOCK_SIZE_PX]
        block_grid = cropped.reshape(
            row_count, BLOCK_SIZE_PX, column_count, BLOCK_SIZE_PX, image.shape[2]
        ).swapaxes(1, 2)
        return block_grid.reshape(-1, BLOCK_SIZE_PX, BLOCK_SIZE_PX, image.shape[2])

    blocks = split_image(values)
    return (
        blocks if valid_mask is None else blocks[split_image(valid_mask[..., None]).all((1, 2, 3))]
    )


def estimate_stretch(blocks: Array) -> Stretch:
    """Estimate a stretch whose output is invariant to the source's gain and offset.

    Blocks are weighted by high-frequency texture, which is present on land but not sea or cloud.
    """
    blocks = blocks.astype(np.float32)
    # einsum, because numpy's mean is slow over short axes.
    weights = _compute_land_weights(np.einsum("nyxb->nyx", blocks) / blocks.shape[3])
    land = _compute_weighted_percentile(
        np.einsum("nyxb->nb", blocks) / BLOCK_SIZE_PX**2, weights, 50
    )
    pixels = blocks[:, ::4, ::4].reshape(-1, blocks.shape[3])
    land_black = _compute_weighted_percentile(
        pixels, weights.repeat(len(pixels) // len(blocks)), BLACK_PERCENTILE
    )
    black = np.minimum(np.percentile(pixels, BLACK_PERCENTILE, axis=0), land_black)
    land = np.where(land > black, land, black + 1)
    return Stretch(black.astype(np.float32), land.astype(np.float32))


def _compute_land_weights(gray_blocks: Array) -> Array:
    texture = (
        np.abs(np.diff(gray_blocks, 2, 1)).mean((1, 2))
        + np.abs(np.diff(gray_blocks, 2, 2)).mean((1, 2))
    ).astype(float)
    median, p99, p999 = np.percentile(texture, [50, 99, 99.9])
    # Subtracting the noise floor isolates land even if it covers only 1% of the scene.
    noise = min(2 * median, 0.15 * p999)
    weights: Array = np.clip(texture - noise, 0, max(0.3 * p99, 0.15 * p999)) ** 3
    return weights if weights.any() else np.ones_like(weights)


def _compute_weighted_percentile(values: Array, weights: Array, percent: float) -> Array:
    """Return the weighted percentile of each column of `values`."""
    percentiles: Array = np.percentile(
        values, percent, axis=0, weights=weights, method="inverted_cdf"
    )
    return percentiles
