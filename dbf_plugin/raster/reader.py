"""Reads windows of a raster's selected bands, with their valid mask."""

import threading
from functools import cached_property
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from rasterio.enums import ColorInterp, Resampling
from rasterio.errors import RasterioError
from rasterio.windows import Window

from ..arrays import Array
from .data_extent import find_data_boxes
from .files import Band, build_read_error
from .georeference import Georeference
from .nodata import compute_context_px, detect_untagged_nodata, has_reliable_mask
from .source import RasterSource

# The size of the blocks that are remembered to be free of fill.
BLOCK_SIZE_PX = 512


class MaskedPixels(NamedTuple):
    values: Array  # (height, width, bands), 0 where invalid
    valid_mask: Array  # (height, width)


class Raster:
    """The open bands of a `RasterSource`. Reads are thread-safe."""

    def __init__(self, source: RasterSource, bands: list[Band]) -> None:
        self.source, self.bands = source, bands
        self.name = source.name  # identifies the raster in error messages
        self.georeference = Georeference(self.name, bands[0].dataset)
        self._lock = threading.Lock()
        self._blocks_without_fill: set[tuple[int, ...]] = set()  # (step, column, row)
        is_paletted = bands[0].color_interpretation == ColorInterp.palette
        self._palette = _read_palette(bands[0]) if is_paletted else None
        # Fail early on a truncated file, which lacks its last block.
        self._read_planes(self.georeference.size - 1, self.georeference.size, np.ones(2, int))

    @cached_property
    def data_boxes(self) -> Array | None:
        """The pixel boxes (n, 4) outside which all is nodata, or None if that is unknown."""
        with self._lock:
            return find_data_boxes(self.bands[0].dataset, self.bands[0].index)

    def may_contain_data(self, start: Array, stop: Array) -> bool:
        """Return False for a window (x, y) that the file's metadata shows to be empty."""
        boxes = self.data_boxes
        return boxes is None or bool(((boxes[:, :2] < stop) & (boxes[:, 2:] > start)).all(1).any())

    def read_window(self, start: Array, stop: Array, step: int = 1) -> MaskedPixels:
        """Read from `start` to `stop` (x, y), downsampled by `step` using any overviews."""
        size = np.maximum((stop - start) // step, 1)
        stop = np.minimum(start + size * step, stop)
        block_px = BLOCK_SIZE_PX * step
        blocks = set(product([step], *map(range, start // block_px, -(-stop // block_px))))
        if blocks <= self._blocks_without_fill:
            planes, masks = self._read_planes(start, stop, size)
            valid_mask = np.ones(size[::-1], bool)
        else:
            planes, masks, valid_mask = self._read_and_detect_fill(start, stop, size, step)
            if valid_mask.all():
                is_at_border = stop + step > self.georeference.size
                last = np.where(is_at_border, -(-stop // block_px), stop // block_px)
                self._blocks_without_fill.update(
                    product([step], *map(range, -(-start // block_px), last))
                )
        for mask in masks:
            valid_mask &= mask > 0
        values = _interleave_planes(planes)
        if not valid_mask.all():
            values[~valid_mask] = 0
        return MaskedPixels(values, valid_mask)

    def _read_and_detect_fill(
        self, start: Array, stop: Array, size: Array, step: int
    ) -> tuple[list[Array], list[Array], Array]:
        """Return the result of `_read_planes`, and the mask of the pixels that are not fill."""
        pixel_m = step * self.georeference.pixel_m.mean()
        # Fill is recognized by its size, which requires the pixels around the window.
        context_px = compute_context_px(pixel_m) + 1
        before = np.minimum(start // step, context_px)
        after = np.minimum((self.georeference.size - stop) // step, context_px)
        planes, masks = self._read_planes(
            start - before * step, stop + after * step, before + size + after
        )
        nodata_mask = detect_untagged_nodata(planes, pixel_m)
        if step > 1 and nodata_mask.any():  # averaging mixes the fill into the adjacent pixels
            nodata_mask = cv2.dilate(nodata_mask.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
        window = tuple(map(slice, before[::-1], (before + size)[::-1]))
        return (
            [plane[window] for plane in planes],
            [mask[window] for mask in masks],
            ~nodata_mask[window],
        )

    def _read_planes(
        self, start: Array, stop: Array, size: Array
    ) -> tuple[list[Array], list[Array]]:
        """Return the bands resampled to `size` (x, y), and the masks that their tags define."""
        options = {"window": Window(*start, *(stop - start)), "out_shape": tuple(size[::-1])}
        resampling = Resampling.average if self._palette is None else Resampling.nearest
        try:
            with self._lock:
                planes = [
                    band.dataset.read(band.index, resampling=resampling, **options)
                    for band in self.bands
                ]
                masks = [
                    band.dataset.read_masks(band.index, **options)
                    for band in self.bands
                    if has_reliable_mask(band)
                ]
                masks += [
                    dataset.read(index, **options)
                    for dataset, index in {(band.dataset, band.mask_index) for band in self.bands}
                    if index is not None
                ]
        except RasterioError as error:
            raise build_read_error(self.name, error) from error
        if self._palette is not None:
            *planes, alpha = self._palette.take(planes[0], 0, mode="clip").transpose(2, 0, 1)
            masks.append(alpha)
        elif np.iscomplexobj(planes[0]):
            planes = [np.abs(plane) for plane in planes]
        # Band files can differ in data type.
        dtype = np.result_type(*planes)
        return [plane.astype(dtype, copy=False) for plane in planes], masks


def _interleave_planes(planes: list[Array]) -> Array:
    if len(planes) > 1 and planes[0].dtype in (np.uint8, np.uint16, np.int16, np.float32):
        return cv2.merge(planes)  # several times faster than NumPy
    return np.stack(planes, 2)


def _read_palette(band: Band) -> Array:
    """Return one RGBA row per palette entry, or (gray, alpha) rows for a grayscale palette."""
    colormap = band.dataset.colormap(band.index)
    palette = np.array([colormap[index] for index in range(len(colormap))], np.uint8)
    return palette[:, 2:] if (palette[:, :3] == palette[:, :1]).all() else palette
