"""Writes the files of a fetched directory."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import rasterio
from affine import Affine

from ..arrays import Array
from ..raster.dates import DATE_INDEX_BAND, SOURCE_DATES_TAG
from ..raster.stac_item import SCL_BAND
from .acquisitions import Acquisition
from .area import PixelGrid
from .clouds import Composite
from .mosaic import SCL_ENCODING, Encoding

OPTICAL_FILE_NAME = "optical.tif"
SAR_FILE_NAME = "sar.tif"
PAIR_LIST_FILE_NAME = "pairs.csv"

NamedBand = tuple[str, Array, Encoding]


def write_optical(directory: Path, composite: Composite) -> None:
    bands: list[NamedBand] = list(
        zip(composite.encodings, composite.pixels, composite.encodings.values(), strict=True)
    )
    tags = _build_tags(composite.acquisitions)
    if composite.scl.any():
        bands.append((SCL_BAND.upper(), composite.scl, SCL_ENCODING))
    if len(composite.acquisitions) > 1:
        bands.append((DATE_INDEX_BAND, composite.date_indexes, SCL_ENCODING))
        tags[SOURCE_DATES_TAG] = ",".join(str(source.date) for source in composite.acquisitions)
    valid_mask = composite.date_indexes > 0
    _write_geotiff(directory / OPTICAL_FILE_NAME, composite.grid, bands, valid_mask, tags)


def write_sar(directory: Path, acquisition: Acquisition, grid: PixelGrid, band: NamedBand) -> None:
    _, pixels, encoding = band
    valid_mask = encoding.compute_valid_mask(pixels)
    _write_geotiff(directory / SAR_FILE_NAME, grid, [band], valid_mask, _build_tags([acquisition]))


def write_pair_list(directory: Path, pair_id: str, has_sar: bool) -> None:
    row = f"{pair_id},{OPTICAL_FILE_NAME},{SAR_FILE_NAME if has_sar else ''}"
    (directory / PAIR_LIST_FILE_NAME).write_text(f"name,optical,sar\n{row}\n", "utf-8")


def _build_tags(acquisitions: Sequence[Acquisition]) -> dict[str, str]:
    return {
        "ACQUISITION_DATE": str(acquisitions[0].date),
        "STAC_ITEMS": ",".join(item.id for source in acquisitions for item in source.items),
    }


def _write_geotiff(
    path: Path, grid: PixelGrid, bands: list[NamedBand], valid_mask: Array, tags: dict[str, str]
) -> None:
    """Write the bounding rectangle of `valid_mask`, in the first band's data type."""
    names, layers, encodings = zip(*bands, strict=True)
    left, top, width, height = cv2.boundingRect(valid_mask.astype(np.uint8))
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=width,
        height=height,
        count=len(bands),
        crs=grid.crs,
        transform=grid.transform @ Affine.translation(left, top),
        dtype=encodings[0].dtype,
        nodata=encodings[0].nodata,
        photometric="RGB" if len(bands) > 1 else "MINISBLACK",
        interleave="band",
        tiled=True,
        compress="deflate",
        predictor=3 if np.issubdtype(encodings[0].dtype, np.floating) else 2,
    ) as dataset:
        dataset.descriptions = names
        dataset.scales = [encoding.scale for encoding in encodings]
        dataset.offsets = [encoding.offset for encoding in encodings]
        dataset.update_tags(**tags)
        for band_index, layer in enumerate(layers, 1):
            cropped = layer[top : top + height, left : left + width]
            dataset.write(cropped.astype(encodings[0].dtype), band_index)
