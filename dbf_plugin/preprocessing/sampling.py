"""Draws a bounded sample of a raster for recognizing its values."""

import numpy as np

from ..arrays import Array
from ..core.errors import UnusableRasterError
from ..raster.reader import Raster
from .cell_statistics import compute_sample_step
from .radiometry import BLOCK_SIZE_PX, split_into_blocks

WINDOW_PX = 160
# The sample becomes denser while it is mostly nodata.
WINDOWS_PER_AXIS = (4, 13)
MIN_BLOCK_COUNT = 4 * (WINDOW_PX // BLOCK_SIZE_PX) ** 2
OVERVIEW_PIXELS_PER_WINDOW = 4


def sample_blocks(raster: Raster, start: Array, stop: Array) -> Array:
    """Return blocks of valid pixels, evenly distributed between `start` and `stop` (x, y)."""
    step = compute_sample_step(raster.georeference.pixel_m.mean())
    cell_px = WINDOW_PX * step
    cell_counts = np.ceil((stop - start) / cell_px).astype(int)

    def read_blocks(cells: Array) -> Array:
        windows = (
            raster.read_window(origin, np.minimum(origin + cell_px, stop), step)
            for origin in start + cells * cell_px
        )
        return np.concatenate([split_into_blocks(*window) for window in windows])

    stored_cells = _list_stored_cells(raster, start, cell_counts, cell_px)
    for axis_count in WINDOWS_PER_AXIS:
        if stored_cells is None:
            cells = _select_lattice_cells(cell_counts, axis_count)
            is_complete = len(cells) == cell_counts.prod()
        else:
            cells = stored_cells[select_spaced_indices(len(stored_cells), axis_count**2)]
            is_complete = len(cells) == len(stored_cells)
        blocks = read_blocks(cells)
        if is_complete or len(blocks) >= MIN_BLOCK_COUNT:
            break
    else:
        if stored_cells is None or not len(blocks):
            overview = raster.read_window(start, stop, cell_px // OVERVIEW_PIXELS_PER_WINDOW)
            pixels = np.argwhere(overview.valid_mask & overview.values.any(2))[:, ::-1]
            cells = np.unique(pixels // OVERVIEW_PIXELS_PER_WINDOW, axis=0)
            if len(cells):
                blocks = read_blocks(cells[select_spaced_indices(len(cells), axis_count**2)])
    if not len(blocks):
        raise UnusableRasterError(
            f"{raster.name} contains no image data, or under {BLOCK_SIZE_PX} x {BLOCK_SIZE_PX} "
            "valid pixels; check its nodata value and its extent."
        )
    return blocks


def _select_lattice_cells(cell_counts: Array, axis_count: int) -> Array:
    # In a narrow raster, windows unused on the short axis are allocated to the long axis.
    max_counts = axis_count**2 // np.minimum(cell_counts[::-1], axis_count)
    columns, rows = map(select_spaced_indices, cell_counts, max_counts)
    return np.stack(np.meshgrid(columns, rows), 2).reshape(-1, 2)


def _list_stored_cells(
    raster: Raster, start: Array, cell_counts: Array, cell_px: int
) -> Array | None:
    """Return the cells (x, y) in which a sparse raster stores data, or None if that is unknown."""
    if raster.data_boxes is None:
        return None
    stored_mask = np.zeros(cell_counts, bool)
    for first, last in (raster.data_boxes.reshape(-1, 2, 2) - start).clip(0) / cell_px:
        stored_mask[tuple(map(slice, first.astype(int), np.ceil(last).astype(int)))] = True
    return np.argwhere(stored_mask) if stored_mask.any() else None


def select_spaced_indices(count: int, max_count: int) -> Array:
    """Return up to `max_count` evenly spaced indices below `count`."""
    selected_count = min(count, max_count)
    return ((np.arange(selected_count) + 0.5) * count / selected_count).astype(int)
