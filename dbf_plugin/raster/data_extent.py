"""Finds the parts of a large mosaic that can hold data, from its metadata."""

import re

import numpy as np
import rasterio
from rasterio.errors import RasterioError

from ..arrays import Array
from .uris import is_remote

# A smaller raster is read faster than it is analyzed.
MIN_PIXEL_COUNT = 4096**2
MAX_BLOCK_COUNT = 2**20
VRT_RECTANGLE_PATTERN = re.compile(
    r'<DstRect xOff="(\S+)" yOff="(\S+)" xSize="(\S+)" ySize="([^"]+)"'
)


def find_data_boxes(dataset: rasterio.DatasetReader, band_index: int = 1) -> Array | None:
    """Return (n, 4) pixel boxes outside which the band is nodata, or None if that is unknown."""
    if dataset.width * dataset.height < MIN_PIXEL_COUNT or is_remote(dataset.name):
        return None
    if dataset.driver == "VRT":
        sources = dataset.tags(band_index, ns="vrt_sources").values()
        matches = [VRT_RECTANGLE_PATTERN.search(source) for source in sources]
        if not matches or not all(matches):
            return None
        boxes = np.array([match.groups() for match in matches if match], float)
        boxes[:, 2:] += boxes[:, :2]
    elif dataset.driver == "GTiff":
        stored_mask = _find_stored_blocks(dataset, band_index)
        if stored_mask is None or stored_mask.all() or not stored_mask.any():
            return None
        # One box for each run of stored blocks in a row.
        edges = np.argwhere(np.diff(stored_mask, prepend=False, append=False))[:, ::-1]
        block_size = dataset.block_shapes[band_index - 1][::-1]
        boxes = np.hstack([edges[::2] * block_size, (edges[1::2] + np.array([0, 1])) * block_size])
    else:
        return None
    return np.asarray(boxes.clip(0, [dataset.width, dataset.height] * 2))


def _find_stored_blocks(dataset: rasterio.DatasetReader, band_index: int) -> Array | None:
    """Mask the blocks that are neither omitted (a sparse file) nor compressed nodata."""
    shape = np.ceil(np.divide(dataset.shape, dataset.block_shapes[band_index - 1])).astype(int)
    if shape.prod() > MAX_BLOCK_COUNT:
        return None
    byte_counts = np.array(
        [
            int(dataset.get_tag_item(f"BLOCK_SIZE_{column}_{row}", "TIFF", bidx=band_index) or 0)
            for row, column in np.ndindex(*shape)
        ]
    ).reshape(shape)
    stored_mask: Array = byte_counts > 0
    sizes, counts = np.unique(byte_counts[stored_mask], return_counts=True)
    if not dataset.compression or not len(sizes):
        return stored_mask
    # Empty blocks all compress to one size, which is far too small to hold an image.
    common_size = sizes[counts.argmax()]
    if common_size > np.prod(dataset.block_shapes[band_index - 1]) / 16:
        return stored_mask
    row, column = np.argwhere(byte_counts == common_size)[0].tolist()
    try:
        block = dataset.read(window=dataset.block_window(band_index, row, column), masked=True)
    except RasterioError:  # reported when the block is read for detection
        return None
    return stored_mask if block.filled(0).any() else stored_mask & (byte_counts != common_size)
