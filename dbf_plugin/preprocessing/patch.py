"""A sensor's source pixels for one window, and their resampling to the network's grid."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import cv2
import numpy as np

from ..arrays import Array
from ..geometry.grid import CELL_PX, FINEST_CELL_PX, Window

# Positions within this distance of whole pixels require no interpolation.
ALIGNMENT_TOLERANCE_PX = 0.02
# Linear interpolation causes negligible blur when its input is oversampled by this factor.
MIN_OVERSAMPLING = 1.4
# A mesh this close to an affine map is treated as one, which needs no coordinate for each pixel.
AFFINE_TOLERANCE_PX = 0.1
MAX_UPSAMPLING_FACTOR = 8
CUBIC_RADIUS_PX = 3


class Patch:
    """`image` is 8-bit (height, width, 1 or 3), with 0 for nodata.

    `mesh` holds the position (x, y) in `image`, from its top-left corner, of each cell center of
    the window, padded by one cell. Positions between cell centers are interpolated.
    """

    def __init__(self, image: Array, mesh: Array, cell_px: int = CELL_PX) -> None:
        self.image, self.mesh, self.cell_px = image, mesh, cell_px

    @classmethod
    def from_image(cls, image: Array, width: int, height: int) -> Self:
        """Create a patch that scales `image` to a window of `width` by `height` pixels."""
        x, y = (
            np.arange(-CELL_PX / 2, size + CELL_PX, CELL_PX) * image_size / size
            for size, image_size in ((width, image.shape[1]), (height, image.shape[0]))
        )
        return cls(image, np.stack(np.meshgrid(x, y), 2))

    @property
    def shape(self) -> tuple[int, int]:
        """The window's height and width."""
        row_count, column_count = self.mesh.shape[:2]
        return (row_count - 2) * self.cell_px, (column_count - 2) * self.cell_px

    def crop(self, rows: slice, columns: slice) -> "Patch | None":
        """Return the patch of a range of cells, or None if it has no valid data."""
        mesh = self.mesh[rows.start : rows.stop + 2, columns.start : columns.stop + 2]
        left, top = np.maximum(mesh.min((0, 1)).astype(int) - CUBIC_RADIUS_PX, 0)
        right, bottom = np.maximum(mesh.max((0, 1)).astype(int) + CUBIC_RADIUS_PX, 0)
        image = np.ascontiguousarray(self.image[top:bottom, left:right])
        return Patch(image, mesh - (left, top), self.cell_px) if image.any() else None

    def to_image(self, points: Array) -> Array:
        """Map points (..., xy) of the window to `image`, extrapolating outside the mesh."""
        positions = points / self.cell_px + 0.5
        cells = positions.astype(int).clip(0, np.subtract(self.mesh.shape[1::-1], 2))
        (x, y), (column, row) = np.moveaxis(positions - cells, -1, 0), np.moveaxis(cells, -1, 0)
        upper, lower = (
            self.mesh[i, column] * (1 - x[..., None]) + self.mesh[i, column + 1] * x[..., None]
            for i in (row, row + 1)
        )
        mapped: Array = upper + (lower - upper) * y[..., None]
        return mapped

    def downsample(self, factor: int, interpolation: int = cv2.INTER_LINEAR) -> Array:
        """Sample the window at pixels `factor` times as large, without an anti-aliasing filter."""
        reduced = Patch(self.image, self.mesh, self.cell_px // factor)
        return np.atleast_3d(reduced._warp_image(self.image, 1, interpolation))

    @cached_property
    def valid_mask(self) -> Array | None:
        """The window's per-pixel valid mask, or None if every pixel is valid."""
        vertices = cv2.blur(self.mesh, (2, 2))[1:, 1:]
        inside_mask = (vertices > -ALIGNMENT_TOLERANCE_PX) & (
            vertices - ALIGNMENT_TOLERANCE_PX < self.image.shape[1::-1]
        )
        if inside_mask.all() and self.image.min():
            return None
        first_band = cv2.extractChannel(self.image, 0)
        return self._warp_image(first_band, 1, cv2.INTER_NEAREST) > 0

    def resample(self, band_count: int) -> Array:
        """Return 8-bit (height, width, band_count), with 0 for nodata. A fourth band is padding.

        A cubic resize followed by a linear warp approximates a cubic warp, which is ten times
        slower than the resize.
        """
        image = self.image
        if band_count > 1:  # OpenCV is faster on four bands than on three
            image = cv2.cvtColor(
                image, cv2.COLOR_RGB2RGBA if image.shape[2] > 1 else cv2.COLOR_GRAY2RGBA
            )
        zoom = self.cell_px / np.hypot(*(self.mesh[0, 1] - self.mesh[0, 0]))
        factor = min(round(zoom), MAX_UPSAMPLING_FACTOR)
        if (origin := self._find_aligned_origin(factor)) is None:
            factor = min(max(2, math.ceil(MIN_OVERSAMPLING * zoom)), MAX_UPSAMPLING_FACTOR)
        image = cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
        height, width = self.shape
        if origin is None:
            image = self._warp_image(image, factor, cv2.INTER_LINEAR, cv2.BORDER_REPLICATE)
        elif self.valid_mask is None:
            image = image[origin[1] : origin[1] + height, origin[0] : origin[0] + width]
        else:
            translation = np.column_stack([np.eye(2), -origin])
            image = cv2.warpAffine(image, translation, (width, height), flags=cv2.INTER_NEAREST)
        image = cv2.max(image, (1, 1, 1, 1))
        if self.valid_mask is not None:
            image = cv2.copyTo(image, self.valid_mask.view(np.uint8))
        return np.atleast_3d(image)[..., :band_count]

    def _compute_cell_centers(self) -> Array:
        """Return the position (x, y) in the window of each entry of `mesh`."""
        indices = np.indices(self.mesh.shape[:2])[::-1].transpose(1, 2, 0)
        centers: Array = (indices - 0.5) * self.cell_px
        return centers

    def _find_aligned_origin(self, factor: int) -> Array | None:
        """Return the window's origin in the image upsampled by `factor`, or None if unaligned."""
        origins = self.mesh * factor - self._compute_cell_centers()
        origin: Array = origins[0, 0].round().astype(int)
        return origin if np.abs(origins - origin).max() < ALIGNMENT_TOLERANCE_PX else None

    def _warp_image(
        self, image: Array, factor: int, interpolation: int, border: int = cv2.BORDER_CONSTANT
    ) -> Array:
        """Sample the window's pixels from `image`, which is upsampled by `factor`."""
        cell_px = self.cell_px
        mesh = self.mesh * factor - 0.5  # OpenCV's origin is the first pixel's center
        cell_centers = self._compute_cell_centers().reshape(-1, 2) - 0.5
        design = np.column_stack([cell_centers, np.ones(len(cell_centers))])
        matrix = np.linalg.solve(design.T @ design, design.T @ mesh.reshape(-1, 2))
        if np.abs(design @ matrix - mesh.reshape(-1, 2)).max() < AFFINE_TOLERANCE_PX * factor:
            flags = interpolation | cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(image, matrix.T, self.shape[::-1], flags=flags, borderMode=border)
        x, y = (
            cv2.resize(axis, None, fx=cell_px, fy=cell_px)[cell_px:-cell_px, cell_px:-cell_px]
            for axis in cv2.split(mesh.astype(np.float32))
        )
        return cv2.remap(image, x, y, interpolation, borderMode=border)


@dataclass(frozen=True)
class NetworkInput:
    """The network's input for one window. A sensor without valid data in it is None."""

    optical: Patch | None
    sar: Patch | None
    shape: tuple[int, int]
    # NHWC maps of the window that screening has computed; the int8 backend need not repeat them.
    optical_features: tuple[Array, ...] = ()

    def crop(self, window: Window, inner: Window) -> "NetworkInput":
        """Return the input of `inner`, given that this is the input of `window`."""
        cells = window.get_slices(inner, CELL_PX)
        optical, sar = (patch and patch.crop(*cells) for patch in (self.optical, self.sar))
        features = tuple(
            level[(slice(None), *window.get_slices(inner, window.height // level.shape[1]))]
            for level in self.optical_features
        )
        return NetworkInput(optical, sar, (inner.height, inner.width), features)

    def to_half_resolution(self) -> Array:
        """Return 8-bit (height / 2, width / 2, RGB + SAR), for the cloud and screening networks."""
        blank = np.zeros((self.shape[0] // 2, self.shape[1] // 2), np.uint8)
        colors = list(cv2.split(self.optical.downsample(2))) if self.optical else [blank]
        sar = self.sar.downsample(2)[..., 0] if self.sar else blank
        return cv2.merge([*colors, *colors[:1] * (3 - len(colors)), sar])

    def sample_valid_cells(self) -> list[Array]:
        """Return the optical and SAR validity at the center of each of the finest cells."""
        shape = (self.shape[0] // FINEST_CELL_PX, self.shape[1] // FINEST_CELL_PX)
        return [
            patch.downsample(FINEST_CELL_PX, cv2.INTER_NEAREST)[..., 0] > 0
            if patch
            else np.zeros(shape, bool)
            for patch in (self.optical, self.sar)
        ]

    def to_pixels(self) -> Array:
        """Return 8-bit (height, width, RGB + SAR), with 0 for nodata."""
        pixels = self.optical.resample(4) if self.optical else np.zeros((*self.shape, 4), np.uint8)
        pixels[..., 3:] = self.sar.resample(1) if self.sar else 0
        return pixels

    def get_valid_masks(self) -> list[Array]:
        """Return the optical and SAR per-pixel valid masks."""
        return [
            np.broadcast_to(patch is not None, self.shape)
            if patch is None or patch.valid_mask is None
            else patch.valid_mask
            for patch in (self.optical, self.sar)
        ]


class PatchReader(Protocol):
    def read_patch(self, window: Window) -> Patch | None: ...


def read_network_input(
    optical: PatchReader | None, sar: PatchReader | None, window: Window
) -> NetworkInput:
    optical_patch, sar_patch = (
        sensor.read_patch(window) if sensor else None for sensor in (optical, sar)
    )
    return NetworkInput(optical_patch, sar_patch, (window.height, window.width))
