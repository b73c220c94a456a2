"""Splits an area into overlapping tiles whose cores partition it."""

import math
from itertools import pairwise
from typing import NamedTuple

from .grid import CELL_PX, Window

TILE_PX = 1024
MARGIN_PX = 32


class Tile(NamedTuple):
    """Inference runs on `window`, and the detections centered in `core` are kept."""

    window: Window
    core: Window


def split_into_tiles(bounds: Window, size: int = TILE_PX) -> list[Tile]:
    """Return tiles in row-major order. Interior tiles have equal size, for GPU batching."""
    cores = [
        Window(left, top, right, bottom)
        for top, bottom in pairwise(_compute_core_edges(bounds.top, bounds.bottom, size))
        for left, right in pairwise(_compute_core_edges(bounds.left, bounds.right, size))
    ]
    return [Tile(expand_window(core, MARGIN_PX, bounds), core) for core in cores]


def expand_window(window: Window, margin: int, bounds: Window) -> Window:
    return Window(
        max(window.left - margin, bounds.left),
        max(window.top - margin, bounds.top),
        min(window.right + margin, bounds.right),
        min(window.bottom + margin, bounds.bottom),
    )


def _compute_core_edges(start: int, stop: int, size: int) -> list[int]:
    tile_count = 1 if stop - start <= size else math.ceil((stop - start) / (size - 2 * MARGIN_PX))
    step = math.ceil((stop - start) / tile_count / CELL_PX) * CELL_PX
    # The excess is trimmed equally from the two outer tiles, so that neither is very narrow.
    origin = start - (tile_count * step - (stop - start)) // CELL_PX // 2 * CELL_PX
    return [start, *range(origin + step, stop, step), stop]
