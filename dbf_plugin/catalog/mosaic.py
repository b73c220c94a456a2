"""Mosaics the items of one acquisition on a grid, downloading only the blocks that it needs."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.transform import GCPTransformer
from rasterio.warp import Resampling, reproject
from rasterio.windows import Window

from ..arrays import Array
from ..geometry.crs import Projection
from ..raster.stac_item import SCL_BAND, StacAsset, StacItem
from .area import PIXEL_TOLERANCE, PixelGrid, apply_transform
from .download import Block, Cog, Downloader, MissingAssetError, map_in_threads

# Required pixels are mapped to source blocks in square cells of this size.
CELL_SIZE_PX = 32
INTERPOLATION_MARGIN_PX = 2
# reproject changes the global warning filters, which is not thread-safe.
WARP_LOCK = threading.Lock()


@dataclass(frozen=True)
class Encoding:
    """How a band is stored: value = stored value * scale + offset."""

    dtype: str
    scale: float
    offset: float
    nodata: float

    @classmethod
    def from_asset(cls, asset: StacAsset, cog: Cog) -> "Encoding":
        """The item takes precedence over the file. Sentinel's implicit nodata value is 0."""
        return cls(
            cog.dtype,
            cog.scales[asset.band_index - 1] if asset.scale is None else asset.scale,
            cog.offsets[asset.band_index - 1] if asset.offset is None else asset.offset,
            (cog.nodata or 0) if asset.nodata is None else asset.nodata,
        )

    def compute_valid_mask(self, values: Array) -> Array:
        mask: Array = (values != self.nodata) & np.isfinite(values)
        return mask

    def convert_values(self, values: Array, target: "Encoding") -> Array:
        if self == target:
            return values
        converted = (values * np.float32(self.scale) + (self.offset - target.offset)) / target.scale
        if np.issubdtype(target.dtype, np.integer):
            limits = np.iinfo(target.dtype)
            converted = converted.round().clip(
                limits.min + (target.nodata == limits.min),
                limits.max - (target.nodata == limits.max),
            )
        is_valid = self.compute_valid_mask(values)
        filled: Array = np.where(is_valid, converted, target.nodata)
        return filled.astype(target.dtype)


SCL_ENCODING = Encoding("uint8", 1, 0, 0)


def read_mosaic(
    downloader: Downloader,
    items: Sequence[StacItem],
    encodings: dict[str, Encoding],
    grid: PixelGrid,
    required_mask: Array,
) -> tuple[Array, Array]:
    """Return the (bands, height, width) pixels of `required_mask`, and the mask of those read.

    An item is read only where the previous ones have no data, so an overlap is downloaded once.
    An item without files is skipped: catalogues keep the items of some reprocessed scenes.
    """
    first_encoding = next(iter(encodings.values()))
    pixels = np.full((len(encodings), *grid.shape), first_encoding.nodata, first_encoding.dtype)
    missing_mask = required_mask.copy()
    for item in items:
        if not missing_mask.any() or not encodings.keys() <= item.assets.keys():
            continue
        try:
            cogs = map_in_threads(partial(downloader.read_header, item), encodings)
        except MissingAssetError:
            continue
        cell_corners = _get_cell_corners(missing_mask, grid)
        selections = [_select_blocks(cog, grid, cell_corners) for cog in cogs]
        if not all(blocks for _, blocks in selections):
            continue
        downloader.download_blocks(block for _, blocks in selections for block in blocks)
        layers, copy_mask = [], missing_mask.copy()
        for (band, encoding), (window, blocks) in zip(encodings.items(), selections, strict=True):
            layers.append(_warp_blocks(downloader, blocks, window, band, grid, encoding))
            copy_mask &= encoding.compute_valid_mask(layers[-1])
        for destination, layer in zip(pixels, layers, strict=True):
            np.copyto(destination, layer, where=copy_mask)
        missing_mask &= ~copy_mask
    return pixels, required_mask & ~missing_mask


def _get_cell_corners(mask: Array, grid: PixelGrid) -> Array:
    """Return the (4 * cells, 2) map coordinates of the cells that contain a pixel of `mask`."""
    for axis, size in enumerate(grid.shape):
        mask = np.logical_or.reduceat(mask, np.arange(0, size, CELL_SIZE_PX), axis)
    cells = np.argwhere(mask)[:, None, ::-1] + np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
    corners_px = np.minimum(cells.reshape(-1, 2) * CELL_SIZE_PX, grid.shape[::-1])
    return apply_transform(grid.transform, corners_px)


def _is_aligned(cog: Cog, grid: PixelGrid) -> bool:
    relative = ~cog.transform @ grid.transform
    shift = Affine.translation(round(relative.c), round(relative.f))
    return not cog.gcps and cog.crs == grid.crs and relative.almost_equals(shift)


def _project_gcps(cog: Cog, grid: PixelGrid, window: Window) -> list[GroundControlPoint]:
    """Return the control points in the grid's CRS and in pixels of `window`."""
    points = Projection(cog.crs, grid.crs).forward(np.array([(p.x, p.y) for p in cog.gcps]))
    return [
        GroundControlPoint(gcp.row - window.row_off, gcp.col - window.col_off, x, y)
        for gcp, (x, y) in zip(cog.gcps, points, strict=True)
    ]


def _select_blocks(cog: Cog, grid: PixelGrid, cell_corners: Array) -> tuple[Window, list[Block]]:
    """Return the source window of the cells, and the blocks that they intersect."""
    empty_window = Window(0, 0, 0, 0)
    if cog.gcps:
        with GCPTransformer(_project_gcps(cog, grid, empty_window), tps=True) as transformer:
            corners = np.column_stack(transformer.rowcol(*cell_corners.T, op=np.positive))
    else:
        points = Projection(grid.crs, cog.crs).forward(cell_corners)
        corners = apply_transform(~cog.transform, points)[:, ::-1]
    corners = corners.reshape(-1, 4, 2)
    margin = -PIXEL_TOLERANCE if _is_aligned(cog, grid) else INTERPOLATION_MARGIN_PX
    starts = np.floor(corners.min(1) - margin).clip(0, cog.shape).astype(int)
    stops = np.ceil(corners.max(1) + margin).clip(0, cog.shape).astype(int)
    is_inside = (starts < stops).all(1)
    if not is_inside.any():
        return empty_window, []
    starts, stops = starts[is_inside], stops[is_inside]
    block_ranges = np.hstack([starts // cog.block_shape, (stops - 1) // cog.block_shape + 1])
    indexes = {
        index
        for top, left, bottom, right in np.unique(block_ranges, axis=0).tolist()
        for index in product(range(top, bottom), range(left, right))
    }
    window = Window.from_slices(*zip(starts.min(0).tolist(), stops.max(0).tolist(), strict=True))
    return window, [Block(cog, *index) for index in sorted(indexes)]


def _warp_blocks(
    downloader: Downloader,
    blocks: list[Block],
    window: Window,
    band: str,
    grid: PixelGrid,
    encoding: Encoding,
) -> Array:
    cog = blocks[0].cog
    asset = cog.item.assets[band]
    source_encoding = Encoding.from_asset(asset, cog)
    source = np.full((window.height, window.width), source_encoding.nodata, cog.dtype)
    for block in blocks:
        overlap = block.window.intersection(window)
        block_pixels = downloader.load_block(block)[asset.band_index - 1]
        source[_get_slices(overlap, window)] = block_pixels[_get_slices(overlap, block.window)]
    georeference = (
        {"gcps": _project_gcps(cog, grid, window), "src_crs": grid.crs, "SRC_METHOD": "GCP_TPS"}
        if cog.gcps
        else {
            "src_transform": cog.transform @ Affine.translation(window.col_off, window.row_off),
            "src_crs": cog.crs,
        }
    )
    is_interpolated = band != SCL_BAND and not _is_aligned(cog, grid)
    destination = np.empty(grid.shape, encoding.dtype)
    with WARP_LOCK:
        reproject(
            source_encoding.convert_values(source, encoding),
            destination,
            src_nodata=encoding.nodata,
            dst_nodata=encoding.nodata,
            dst_transform=grid.transform,
            dst_crs=grid.crs,
            resampling=Resampling.bilinear if is_interpolated else Resampling.nearest,
            **georeference,
        )
    return destination


def _get_slices(window: Window, parent: Window) -> tuple[slice, slice]:
    top, left = window.row_off - parent.row_off, window.col_off - parent.col_off
    return slice(top, top + window.height), slice(left, left + window.width)
