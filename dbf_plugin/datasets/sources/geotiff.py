"""Reads the georeferenced images of a training source."""

from pathlib import Path

import numpy as np
import rasterio
from pyproj import Transformer

from ...arrays import Array
from ...geometry.crs import WGS84, WGS84_ELLIPSOID


def read_geotiff(path: Path) -> tuple[Array, float]:
    """Return pixels of shape (height, width, bands), and the central pixel's width in meters."""
    with rasterio.open(path) as raster:
        row, column = raster.height // 2, raster.width // 2
        to_degrees = Transformer.from_crs(raster.crs, WGS84, always_xy=True)
        endpoints = to_degrees.transform(*raster.xy([row, row], [column, column + 1]))
        pixels = np.ascontiguousarray(raster.read().transpose(1, 2, 0))
        return pixels, WGS84_ELLIPSOID.line_length(*endpoints)
