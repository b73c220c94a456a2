"""Reads one sensor's raster as normalized patches on the common grid."""

from collections.abc import Callable
from dataclasses import astuple

import numpy as np

from ..arrays import Array
from ..geometry.crs import Projection
from ..geometry.grid import CELL_PX, Grid, Window
from ..raster.reader import Raster
from .cell_statistics import compute_sample_step
from .chunked_array import ChunkedArray
from .patch import Patch
from .radiometry import encode_brightness, estimate_stretch, normalize_window, split_into_blocks
from .stretch_field import StretchField

CUBIC_KERNEL_RADIUS_PX = 3
# Margins, refinement and verification read the same ground again. The cache holds the chunks of a
# row of tiles across a Sentinel-2 product.
CHUNK_PX, MAX_CHUNK_COUNT = 512, 72


class SensorReader:
    """`blocks` sample the raster, and set the stretch only where no land is found nearby."""

    def __init__(
        self, raster: Raster, grid: Grid, blocks: Array, linearize: Callable[[Array], Array]
    ) -> None:
        self.raster, self.grid = raster, grid
        self.offset_m = np.zeros(2)  # the raster's registration error (east, north)
        self._linearize = linearize
        self._sample_step = compute_sample_step(raster.georeference.pixel_m.mean())
        width, height = np.maximum(raster.georeference.size // self._sample_step, 1)
        self._stretch_field = StretchField(
            self._read_sample,
            (height, width, blocks.shape[3]),
            lambda: astuple(estimate_stretch(linearize(blocks))),
        )
        self._network_image = ChunkedArray(self._read_chunk, CHUNK_PX, MAX_CHUNK_COUNT)
        self._projection = Projection(grid.crs, raster.georeference.crs)

    def read_patch(
        self, window: Window, reduction: int = 1, *, single_stretch: bool = False
    ) -> Patch | None:
        """Return the patch for `window`, downsampled by `reduction`; None if all is nodata.

        With `single_stretch`, the window's own pixels set the stretch and nothing else is read.
        Such a patch suits registration, but is not the network's input.
        """
        mesh = self._compute_mesh(window)
        step = self._compute_step(reduction)
        size = self.raster.georeference.size // step
        start = np.clip(mesh.min((0, 1)) // step - CUBIC_KERNEL_RADIUS_PX, 0, size).astype(int)
        stop = np.clip(mesh.max((0, 1)) // step + CUBIC_KERNEL_RADIUS_PX, 0, size).astype(int)
        if (stop <= start).any() or not self.raster.may_contain_data(start * step, stop * step):
            return None
        if reduction == 1 and not single_stretch:
            image = self._network_image.read_window(start[::-1], stop[::-1])
        else:
            image = self._read_image(start, stop, step, single_stretch)
        return Patch(image, mesh / step - start, CELL_PX // reduction) if image.any() else None

    def clear_cache(self) -> None:
        """The cache is in a reference cycle, so it would outlive the reader in a batch."""
        self._network_image.clear_cache()

    def _compute_step(self, reduction: int) -> int:
        """Return the number of source pixels that are averaged into one, along each axis."""
        pixel_m: float = self.raster.georeference.pixel_m.max()
        return max(1, round(self.grid.resolution_m * reduction / pixel_m))

    def _read_chunk(self, index: Array) -> Array:
        step, start = self._compute_step(1), index[::-1] * CHUNK_PX
        stop = np.minimum(start + CHUNK_PX, self.raster.georeference.size // step)
        return self._read_image(start, stop, step, single_stretch=False)

    def _read_image(self, start: Array, stop: Array, step: int, single_stretch: bool) -> Array:
        """Return normalized pixels from `start` to `stop` (x, y), in units of `step`."""
        values, valid_mask = self.raster.read_window(start * step, stop * step, step)
        if valid_mask.any():
            values = self._linearize(values)
            if not single_stretch:
                scale = step / self._sample_step
                return normalize_window(values, valid_mask, self._stretch_field, start[::-1], scale)
            if len(blocks := split_into_blocks(values, valid_mask)):
                image = encode_brightness(estimate_stretch(blocks).to_brightness(values))
                image[~valid_mask] = 0
                return image
        return np.zeros(values.shape, np.uint8)

    def _read_sample(self, start: Array, stop: Array) -> tuple[Array, Array]:
        step, size = self._sample_step, self.raster.georeference.size
        values, valid_mask = self.raster.read_window(
            start[::-1] * step, np.minimum(stop[::-1] * step, size), step
        )
        return self._linearize(values), valid_mask

    def _compute_mesh(self, window: Window) -> Array:
        """Return the source position of each cell center of `window`, padded by one cell."""
        columns = np.arange(window.left - CELL_PX / 2, window.right + CELL_PX, CELL_PX)
        rows = np.arange(window.top - CELL_PX / 2, window.bottom + CELL_PX, CELL_PX)
        map_points = self.grid.to_map(np.stack(np.meshgrid(columns, rows), 2).reshape(-1, 2))
        pixels = self.raster.georeference.to_pixels(
            self._projection.forward(map_points + self.offset_m)
        )
        return pixels.reshape(len(rows), len(columns), 2)
