"""Reads a band of class values, such as a cloud mask, at points in any CRS."""

import threading
from contextlib import ExitStack

import numpy as np
from pyproj import CRS
from rasterio.errors import RasterioError
from rasterio.windows import Window

from ..arrays import Array
from ..geometry.crs import Projection
from .files import Band, build_read_error, open_dataset
from .georeference import Georeference
from .uris import format_uri

# Points are grouped by square blocks of this size, which bounds the memory of one read.
BLOCK_PX = 1024


class ClassReader:
    """Values are never interpolated, and overviews, which may be, are not used. Thread-safe."""

    def __init__(self, band: Band, crs: CRS, resources: ExitStack) -> None:
        # A separate handle, because other threads read the image bands of `band.dataset`.
        self.dataset = resources.enter_context(open_dataset(band.uri))
        self.name = format_uri(band.uri)
        self.nodata: float | None = band.dataset.nodatavals[band.index - 1]
        self.georeference = Georeference(self.name, self.dataset)
        self._band_index = band.index
        self._projection = Projection(crs, self.georeference.crs)
        self._lock = threading.Lock()

    def to_pixels(self, points: Array) -> Array:
        return self.georeference.to_pixels(self._projection.forward(points))

    def read_points(self, points: Array) -> Array:
        """Return the stored value at each of the (n, 2) `points`, or NaN outside the raster."""
        pixels = self.to_pixels(points)
        indices = np.flatnonzero(((pixels >= 0) & (pixels < self.georeference.size)).all(1))
        pixels = pixels[indices].astype(np.int64)
        block_ids = pixels // BLOCK_PX @ (1, self.dataset.width)
        values = np.full(len(points), np.nan)
        for block_id in np.unique(block_ids):
            block_mask = block_ids == block_id
            block_pixels = pixels[block_mask]
            start = block_pixels.min(0)
            columns, rows = (block_pixels - start).T
            block = self.read_window(start, block_pixels.max(0) + 1)
            values[indices[block_mask]] = block[rows, columns]
        return values

    def read_window(self, start: Array, stop: Array) -> Array:
        window = Window(*start, *(stop - start))
        try:
            with self._lock:
                return np.asarray(self.dataset.read(self._band_index, window=window))
        except RasterioError as error:
            raise build_read_error(self.name, error) from error
