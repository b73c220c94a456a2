"""Writes an image as a GeoTIFF with synthetic georeferencing, as input for the pipeline."""

from pathlib import Path

import rasterio
from affine import Affine

from ..arrays import Array

# Open ocean on a UTM zone's central meridian, aligned with the network's cells.
CRS = "EPSG:32626"
WEST, NORTH = 500_000, 3_200_000


def write_geotiff(path: Path, image: Array, pixel_m: float) -> Path:
    height, width, band_count = image.shape
    transform = Affine(pixel_m, 0, WEST, 0, -pixel_m, NORTH)
    with rasterio.open(
        path, "w", "GTiff", width, height, band_count, CRS, transform, image.dtype
    ) as dataset:
        dataset.write(image.transpose(2, 0, 1))
    return path
