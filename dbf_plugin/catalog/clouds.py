"""Measures cloud over the area from Sentinel-2's SCL band, and fills it from other dates."""

from dataclasses import dataclass

import cv2
import numpy as np

from ..arrays import Array
from ..preprocessing.cloud_mask import SCL_CLOUD_CLASSES
from ..raster.stac_item import SCL_BAND
from .acquisitions import Acquisition
from .area import Area, PixelGrid
from .download import Downloader
from .mosaic import SCL_ENCODING, Encoding, read_mosaic

# Dark area, vegetation, bare soil, water, unclassified and snow; not shadow or cirrus.
FILL_SOURCE_CLASSES = (2, 4, 5, 6, 7, 11)
SHADOW_CLASS = 3
SCL_PIXEL_SIZE_M = 20
MAX_SAMPLE_SIZE_PX = 256
# SCL labels white tank roofs as cloud; replacing them would put a seam around each.
MIN_CLOUD_SIZE_PX = 11
CLOUD_MARGIN_PX = 5
MAX_DATE_COUNT = 255  # the range of a uint8 date index


@dataclass(frozen=True)
class CloudCover:
    fraction: float | None
    is_measured: bool  # over the area; otherwise the item states it for the whole tile


@dataclass
class Composite:
    """`date_indexes` holds 1-based indexes of `acquisitions`, and 0 where there is no data."""

    grid: PixelGrid
    encodings: dict[str, Encoding]
    pixels: Array
    scl: Array
    date_indexes: Array
    acquisitions: list[Acquisition]


def read_scl(
    downloader: Downloader, acquisition: Acquisition, grid: PixelGrid, required_mask: Array
) -> Array:
    """Return the scene classes; 0 where they are unknown."""
    encodings = {SCL_BAND: SCL_ENCODING}
    pixels, _ = read_mosaic(downloader, acquisition.items, encodings, grid, required_mask)
    scl: Array = pixels[0]
    return scl


def measure_cloud_cover(downloader: Downloader, area: Area, acquisition: Acquisition) -> CloudCover:
    pixel_size_m = max(SCL_PIXEL_SIZE_M, max(area.compute_size_km()) * 1000 / MAX_SAMPLE_SIZE_PX)
    grid = area.build_utm_grid(pixel_size_m)
    scl = read_scl(downloader, acquisition, grid, area.rasterize_polygon(grid))
    if scl.any():
        return CloudCover(float(np.isin(scl[scl > 0], SCL_CLOUD_CLASSES).mean()), True)
    percentage = acquisition.items[0].properties.get("eo:cloud_cover")
    return CloudCover(None if percentage is None else percentage / 100, False)


def fill_clouds(downloader: Downloader, composite: Composite, optical: list[Acquisition]) -> None:
    """Replace cloud, its shadow and nodata in place, each pixel from the nearest clear date."""
    primary, grid = composite.acquisitions[0], composite.grid
    obscured: Array = np.isin(composite.scl, (*SCL_CLOUD_CLASSES, SHADOW_CLASS)).astype(np.uint8)
    obscured = cv2.erode(obscured, np.ones((MIN_CLOUD_SIZE_PX,) * 2, np.uint8))
    obscured = cv2.dilate(
        obscured, np.ones((MIN_CLOUD_SIZE_PX + 2 * CLOUD_MARGIN_PX,) * 2, np.uint8)
    )
    missing_mask = (obscured > 0) | (composite.date_indexes == 0)
    for candidate in sorted(optical, key=lambda other: abs(other.time - primary.time)):
        if not missing_mask.any() or len(composite.acquisitions) == MAX_DATE_COUNT:
            return
        if candidate.id == primary.id:
            continue
        scl = read_scl(downloader, candidate, grid, missing_mask)
        clear_mask = np.isin(scl, FILL_SOURCE_CLASSES)
        pixels, filled_mask = read_mosaic(
            downloader, candidate.items, composite.encodings, grid, clear_mask
        )
        if filled_mask.any():
            composite.acquisitions.append(candidate)
            np.copyto(composite.pixels, pixels, where=filled_mask)
            np.copyto(composite.scl, scl, where=filled_mask)
            composite.date_indexes[filled_mask] = len(composite.acquisitions)
            missing_mask &= ~filled_mask
