"""Estimates the black and land levels at each location from the similar land around it.

Cell statistics are pooled at nodes, and each cell blends the nearby nodes of its own brightness,
so that a seam or a snow line stays sharp. Every lattice starts at the image's first pixel, which
makes the result independent of the windows that are requested.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from ..arrays import Array
from .cell_statistics import (
    CELL_SIZE_PX,
    EPSILON,
    CellStatistics,
    compute_cell_statistics,
    compute_ramp,
)
from .chunked_array import ChunkedArray

# Distances are in cells.
CHUNK_CELLS = 16
NODE_SPACING = 4
POOLING_RADIUS = 10
DENSE_RADIUS = 3
GUIDE_RADIUS = 2
BLENDING_RADIUS = 6
# Below the median, because cloud and snow, which should not represent land, are bright.
GUIDE_QUANTILE = 0.4
# Of 8.6 where every cell is land. Isolated cells are ships or wind streaks.
GUIDE_WEIGHT_RANGE = (1.5, 3.5)
BLACK_QUANTILE = 0.05
# As a fraction of the span to the land level. It keeps water that is darker than any land visible.
BLACK_MARGIN = 0.1
# The quantile of structure from which a cell has full weight, and the quantile of the land level.
LOCAL_QUANTILES = (0.7, 0.5)
# Lower, because distant cells are not filtered by brightness and so include the edges of cloud.
DISTANT_QUANTILES = (0.4, 0.4)
# Two areas share a stretch up to the second brightness ratio, and are independent from the first.
BRIGHTNESS_RATIO_RANGE = (2.3, 1.7)
# Relative to the strongest structure nearby; weaker structure is waves or sediment.
WATER_STRUCTURE_RANGE = (0.05, 0.13)
# With fewer land cells than this around it, a node takes the stretch of distant land.
LAND_CELL_COUNT_RANGE = (5, 20)
# Distant land is sought in square lattices of chunks, each with this spacing and radius.
SEARCH_LATTICES = ((1, 1), (1, 2), (2, 2), (4, 2))
# The search ends once this fraction of the valid cells is certainly land.
MIN_LAND_FRACTION = 0.05
MIN_DISTANT_CELL_COUNT = 3

# Returns the linear values and the valid mask from `start` to `stop` (row, column).
WindowReader = Callable[[Array, Array], tuple[Array, Array]]


class StretchField:
    """The stretch of an image of `shape` (height, width, bands). Reads are thread-safe.

    `estimate_default` returns the black and land levels to use where no land is found.
    """

    def __init__(
        self,
        read_window: WindowReader,
        shape: tuple[int, ...],
        estimate_default: Callable[[], tuple[Array, Array]],
    ) -> None:
        self._read_window, self._estimate_default = read_window, estimate_default
        self._size, self._band_count = np.array(shape[:2]), shape[2]
        self._cell_counts = -(-self._size // CELL_SIZE_PX)
        self._cells = ChunkedArray(self._compute_cell_chunk, CHUNK_CELLS)
        self._nodes = ChunkedArray(self._compute_node_chunk, CHUNK_CELLS // NODE_SPACING)
        self._default: Array | None = None

    def read_cells(self, start: Array, stop: Array) -> tuple[Array, Array]:
        """Return the black level and the gain of the cells from `start` to `stop` (row, column).

        A cell outside the image repeats the nearest one inside.
        """
        rows, columns = (
            np.arange(first, last).clip(0, count - 1)
            for first, last, count in zip(start, stop, self._cell_counts, strict=True)
        )
        start, stop = np.array([rows[0], columns[0]]), np.array([rows[-1], columns[-1]]) + 1
        cells = self._cells.read_window(start - GUIDE_RADIUS, stop + GUIDE_RADIUS)
        guide, guide_weight = (
            array[np.ix_(rows - start[0], columns - start[1])][..., None]
            for array in _compute_guide(CellStatistics.from_array(cells))
        )
        nodes, weights = self._gather_nodes(rows, columns)
        node_guide, origin = nodes[..., 0], nodes[..., 1]
        black, land = np.split(nodes[..., 2:], 2, -1)
        similarity = _compute_similarity(guide, node_guide, origin)
        weights *= 1.001 - guide_weight * (1 - similarity)
        weights /= weights.sum(2, keepdims=True)
        # Gains are averaged rather than spans, so that the darker side of a seam stays visible.
        gains = weights[..., None] / (land - black)
        gain = gains.sum(2)
        return (black * gains).sum(2) / gain, gain

    def _gather_nodes(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        """Return the nodes around each cell, as (rows, columns, nodes, fields), and weights."""
        indices, weights = [], []
        for cells, cell_count in zip((rows, columns), self._cell_counts, strict=True):
            first = (cells[:, None] - BLENDING_RADIUS) // NODE_SPACING + 1
            nodes = first + np.arange(2 * BLENDING_RADIUS // NODE_SPACING)
            distances = np.abs(nodes * NODE_SPACING - cells[:, None]).astype(np.float32)
            weights.append(compute_ramp(distances, BLENDING_RADIUS, 0))
            indices.append(nodes.clip(0, (cell_count - 1) // NODE_SPACING))
        start = np.array([index.min() for index in indices])
        nodes = self._nodes.read_window(start, np.array([index.max() + 1 for index in indices]))
        nodes = nodes[indices[0][:, None, :, None] - start[0], indices[1][:, None] - start[1]]
        shape = len(rows), len(columns), -1
        return (
            nodes.reshape(*shape, nodes.shape[-1]),
            (weights[0][:, None, :, None] * weights[1][:, None]).reshape(shape),
        )

    def _compute_cell_chunk(self, index: Array) -> Array:
        chunk = np.zeros((CHUNK_CELLS, CHUNK_CELLS, 3 + 2 * self._band_count), np.float32)
        start = index * CHUNK_CELLS * CELL_SIZE_PX
        stop = np.minimum(start + CHUNK_CELLS * CELL_SIZE_PX, self._size)
        if (start >= 0).all() and (start < stop).all():
            values, valid_mask = self._read_window(start, stop)
            if valid_mask.any():
                statistics = compute_cell_statistics(values, valid_mask)
                chunk[: statistics.shape[0], : statistics.shape[1]] = statistics
        return chunk

    def _compute_node_chunk(self, index: Array) -> Array:
        """Return each node's guide level, the origin of brightness ratios, black and land."""
        margin = POOLING_RADIUS + GUIDE_RADIUS
        start = index * CHUNK_CELLS
        array = self._cells.read_window(
            start - margin, start + CHUNK_CELLS - NODE_SPACING + 1 + margin
        )
        guide_fields = _compute_guide(CellStatistics.from_array(array))
        array = np.dstack([*guide_fields, array[(slice(GUIDE_RADIUS, -GUIDE_RADIUS),) * 2]])
        windows = np.moveaxis(
            _POOLING_NEIGHBORHOOD.gather(array.transpose(2, 0, 1), NODE_SPACING), 0, -1
        )
        guide, guide_weight = windows[..., 0], windows[..., 1]
        cells = CellStatistics.from_array(windows[..., 2:])

        _, _, distances, areas = _POOLING_NEIGHBORHOOD
        weights = _suppress_water(cells) * guide_weight
        weights *= areas * compute_ramp(distances, 1.3 * POOLING_RADIUS, 0.7 * POOLING_RADIUS)
        node_guide = _compute_quantile(guide, weights / (2 + distances**2) ** 2, GUIDE_QUANTILE)
        # Ratios are taken from just below black, so that they do not depend on the source's offset.
        darkest = _compute_quantile(cells.minimum.mean(-1), weights, BLACK_QUANTILE)
        origin = darkest - 0.25 * np.abs(node_guide - darkest)
        weights *= _compute_similarity(node_guide, guide, origin)
        # Cells that straddle the edge of a cloud or a seam are bright and strongly structured.
        weights *= _compute_similarity(node_guide, np.maximum(cells.gray_level, node_guide), origin)
        local_fraction = compute_ramp(weights.sum(-1, keepdims=True), *LAND_CELL_COUNT_RANGE)
        levels = _pool_levels(cells, weights, *LOCAL_QUANTILES)
        if (local_fraction < 1).any():
            distant_levels = self._find_distant_levels(index)
            levels = local_fraction * levels + (1 - local_fraction) * distant_levels
        black, land = np.split(levels, 2, -1)
        land = np.where(land > black, land, black + np.maximum(np.abs(black), 1))
        return np.dstack([node_guide, origin, black, land]).astype(np.float32)

    def _find_distant_levels(self, index: Array) -> Array:
        chunks: dict[tuple[int, int], Array] = {}
        for stride, radius in SEARCH_LATTICES:
            # Neighboring chunks search the same lattice, which bounds the additional reads.
            center = (index + stride // 2) // stride * stride
            for key in product(*(center[:, None] + stride * np.arange(-radius, radius + 1))):
                chunks[key] = self._cells.get_chunk(*key)
            array = np.vstack(list(chunks.values()))
            cells = CellStatistics.from_array(array)
            valid_count = np.count_nonzero(cells.gray_level)
            if (cells.land_weight == 1).sum() > MIN_LAND_FRACTION * valid_count:
                break
        if cells.land_weight.sum() >= MIN_DISTANT_CELL_COUNT:
            cells = CellStatistics.from_array(array[cells.land_weight > 0])
            return _pool_levels(cells, _suppress_water(cells), *DISTANT_QUANTILES)
        if self._default is None:
            self._default = np.concatenate(self._estimate_default())
        return self._default


class _Neighborhood(NamedTuple):
    """The cells of a disk, of which only every second one is sampled in its outer part."""

    radius: int
    offsets: Array  # (2, n): row and column
    distances: Array
    areas: Array  # the number of cells that each stands for

    @classmethod
    def from_radius(cls, radius: int) -> Self:
        offsets = np.indices((2 * radius + 1,) * 2).reshape(2, -1) - radius
        distances = np.hypot(*offsets).astype(np.float32)
        areas = np.where(distances < DENSE_RADIUS, 1, 2 * (offsets.sum(0) % 2)).astype(np.float32)
        keep_mask = (areas > 0) & (distances < radius + 0.5)
        return cls(radius, offsets[:, keep_mask], distances[keep_mask], areas[keep_mask])

    def gather(self, planes: Array, step: int = 1) -> Array:
        """Return the neighbors of every `step`-th interior cell of (..., rows, columns)."""
        height, width = planes.shape[-2:]
        rows, columns = (np.arange(self.radius, n - self.radius, step) for n in (height, width))
        indices = (rows[:, None] * width + columns)[..., None] + (width, 1) @ self.offsets
        return np.asarray(planes.reshape(*planes.shape[:-2], -1).take(indices, -1))


_GUIDE_NEIGHBORHOOD = _Neighborhood.from_radius(GUIDE_RADIUS)
_POOLING_NEIGHBORHOOD = _Neighborhood.from_radius(POOLING_RADIUS)


def _compute_guide(cells: CellStatistics) -> tuple[Array, Array]:
    """Return the median brightness of the land around each interior cell, and its weight to 1.

    A median keeps the edge of a wide area and ignores a small one, such as a tank farm.
    """
    weights = _GUIDE_NEIGHBORHOOD.gather(cells.land_weight)
    weights /= 1 + _GUIDE_NEIGHBORHOOD.distances**2 / 2
    levels = _GUIDE_NEIGHBORHOOD.gather(cells.gray_level)
    guide = _compute_quantile(levels, weights, GUIDE_QUANTILE)[..., 0]
    return guide, compute_ramp(weights.sum(-1), *GUIDE_WEIGHT_RANGE)


def _compute_similarity(first: Array, second: Array, origin: Array) -> Array:
    brighter, darker = np.maximum(first, second) - origin, np.minimum(first, second) - origin
    ratio = brighter / np.maximum(darker, np.abs(brighter) / 100 + EPSILON)
    return compute_ramp(ratio, *BRIGHTNESS_RATIO_RANGE)


def _suppress_water(cells: CellStatistics) -> Array:
    strongest = _compute_quantile(cells.structure, cells.land_weight, 0.9)
    relative_structure = np.minimum(cells.structure, strongest) / (strongest + EPSILON)
    weights: Array = cells.land_weight * compute_ramp(relative_structure, *WATER_STRUCTURE_RANGE)
    return weights


def _pool_levels(
    cells: CellStatistics, weights: Array, structure_quantile: float, land_quantile: float
) -> Array:
    """Return the black levels, then the land levels, of the cells along the last axis."""
    strong_structure = _compute_quantile(cells.structure, weights, structure_quantile)
    relative_structure = np.minimum(cells.structure, strong_structure) / (
        strong_structure + EPSILON
    )
    black, land = (
        _compute_quantile(values.swapaxes(-1, -2), cell_weights[..., None, :], quantile)[..., 0]
        for values, cell_weights, quantile in (
            (cells.minimum, weights, BLACK_QUANTILE),
            (cells.level, weights * relative_structure**2, land_quantile),
        )
    )
    return np.concatenate([black - BLACK_MARGIN * (land - black), land], -1)


def _compute_quantile(values: Array, weights: Array, quantile: float) -> Array:
    """Return the weighted quantile along the last axis, which is kept with length 1.

    `np.quantile` loops over rows in Python when it has weights.
    """
    count = values.shape[-1]
    values = np.ascontiguousarray(values, np.float32)
    # Sorting integers whose low bits hold the index is several times faster than `argsort`.
    bits = values.view(np.int32).reshape(-1, count)
    index_mask = 2 ** count.bit_length() - 1
    keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)) & ~index_mask | np.arange(count, dtype=np.int32)
    keys.sort()
    row_starts = np.arange(0, keys.size, count)
    order = (keys & index_mask) + row_starts[:, None]
    cumulative = np.broadcast_to(weights, values.shape).take(order).cumsum(1)
    ranks = (cumulative >= quantile * cumulative[:, -1:]).argmax(1)
    quantiles: Array = values.take(order.take(row_starts + ranks))
    return quantiles.reshape(*values.shape[:-1], 1)
