"""Selects the parts of a tile that the detector runs on."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ..arrays import Array
from ..backends.context_backend import ContextBackend
from ..backends.onnx_backend import build_int8_inputs
from ..geometry.grid import CELL_PX, FINEST_CELL_PX, Window
from ..geometry.tiles import MARGIN_PX, Tile, expand_window
from ..preprocessing.patch import NetworkInput

# A smaller scene is detected in less time than the screen takes to load and run.
MIN_SCREENED_AREA_PX = 512**2
# The fixed cost of one inference call, as the number of pixels that takes as long.
CALL_OVERHEAD_PX = 96**2
# The expected cost of refinement for each marked cell along a cut.
SEAM_COST_PX = 128**2
# Above this fraction of the tile's cost, the whole tile runs, which needs fewer refinement passes.
MAX_COST_FRACTION = 0.85
# Smaller patches of cloud are mostly bright roofs, which the screen handles.
SAR_ONLY_KERNEL = np.ones((9, 9), np.uint8)


@dataclass(frozen=True)
class Screener:
    backend: ContextBackend
    threshold: float

    def select_subtiles(
        self, tile: Tile, network_input: NetworkInput, pixels: Array, is_sar_only: Array
    ) -> tuple[list[Tile], NetworkInput]:
        """Return the subtiles, and `network_input` with the features that the screen computed.

        All inputs show `tile.window`: `pixels` at half resolution, `is_sar_only` by finest cell.
        The screen relies on optical features, so ground that only SAR observes is never skipped.
        """
        is_marked = (
            cv2.morphologyEx(is_sar_only.view(np.uint8), cv2.MORPH_OPEN, SAR_ONLY_KERNEL) > 0
        )
        if is_marked.mean() > MAX_COST_FRACTION or not network_input.optical:
            return [tile], network_input
        inputs = build_int8_inputs(network_input, ["optical"])
        probabilities, *features = self.backend(pixels=pixels[None], **inputs)
        is_marked |= probabilities[0, 0] >= self.threshold
        core_mask = is_marked[tile.window.get_slices(tile.core, FINEST_CELL_PX)]
        factor = CELL_PX // FINEST_CELL_PX
        cell_mask = core_mask.reshape(len(core_mask) // factor, factor, -1, factor).any((1, 3))
        return pack_cells(cell_mask, tile), replace(network_input, optical_features=tuple(features))


def pack_cells(cell_mask: Array, tile: Tile) -> list[Tile]:
    """Cover the nonzero cells of `tile.core` with disjoint cores, at a low total cost."""
    cores = [
        Window(*(np.array(box) * CELL_PX + tile.core[:2] * 2).tolist())
        for box in _split_cells(cell_mask, 0, 0)[1]
    ]
    subtiles = [Tile(expand_window(core, MARGIN_PX, tile.window), core) for core in cores]
    cost = sum(window.width * window.height + CALL_OVERHEAD_PX for window, _ in subtiles)
    return subtiles if cost < MAX_COST_FRACTION * tile.window.width * tile.window.height else [tile]


def _split_cells(mask: Array, left: int, top: int) -> tuple[int, list[tuple[int, int, int, int]]]:
    """Return the cost and the boxes of a recursive split at the cut that saves the most area."""
    rows, columns = np.nonzero(mask)
    if not len(rows):
        return 0, []
    mask = mask[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    left, top = left + int(columns.min()), top + int(rows.min())
    height, width = mask.shape
    whole = int(_estimate_cost(height, width)), [(left, top, left + width, top + height)]
    if whole[0] < 2 * _estimate_cost(1, 1) or mask.mean() > MAX_COST_FRACTION:
        return whole
    (row_cost, row), (column_cost, column) = _find_cut(mask), _find_cut(mask.T)
    if row_cost <= column_cost:
        parts = [_split_cells(mask[:row], left, top), _split_cells(mask[row:], left, top + row)]
        seam = mask[row - 1 : row + 1]
    else:
        parts = [
            _split_cells(mask[:, :column], left, top),
            _split_cells(mask[:, column:], left + column, top),
        ]
        seam = mask.T[column - 1 : column + 1]
    cost = parts[0][0] + parts[1][0] + SEAM_COST_PX * int(np.sum(seam[0] & seam[1]))
    return (cost, parts[0][1] + parts[1][1]) if cost < whole[0] else whole


def _find_cut(mask: Array) -> tuple[float, int]:
    """Return the cost of the best cut between two rows, and the row below it."""
    rows = np.flatnonzero(mask.any(1))
    if len(rows) < 2:
        return np.inf, 0
    starts, stops = mask[rows].argmax(1), mask.shape[1] - mask[rows, ::-1].argmax(1)

    def estimate_prefix_costs(step: int) -> Array:
        widths = np.maximum.accumulate(stops[::step]) - np.minimum.accumulate(starts[::step])
        return _estimate_cost(np.abs(rows[::step] - rows[::step][0]) + 1, widths)[::step]

    costs = estimate_prefix_costs(1)[:-1] + estimate_prefix_costs(-1)[1:]
    costs += SEAM_COST_PX * (mask[rows[1:] - 1] & mask[rows[1:]]).sum(1)
    return float(costs.min()), int(rows[costs.argmin() + 1])


def _estimate_cost(row_count: Array | int, column_count: Array | int) -> Array:
    height, width = (count * CELL_PX + 2 * MARGIN_PX for count in (row_count, column_count))
    return np.asarray(height * width + CALL_OVERHEAD_PX)
