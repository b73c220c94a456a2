"""A 2-D array of vectors, whose square chunks are computed on first use and cached."""

import threading
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from ..arrays import Array


class ChunkedArray:
    """Reads are thread-safe. `compute_chunk` receives a chunk's index (row, column)."""

    def __init__(
        self,
        compute_chunk: Callable[[Array], Array],
        chunk_size: int,
        max_chunk_count: int | None = None,
    ) -> None:
        self._chunk_size = chunk_size
        self._compute_once = lru_cache(max_chunk_count)(lambda key: compute_chunk(np.array(key)))
        self._locks: dict[tuple[int, int], threading.Lock] = {}

    def get_chunk(self, row: int, column: int) -> Array:
        with self._locks.setdefault((row, column), threading.Lock()):
            return self._compute_once((row, column))

    def clear_cache(self) -> None:
        self._compute_once.cache_clear()

    def read_window(self, start: Array, stop: Array) -> Array:
        """Return a copy of the elements from `start` to `stop` (row, column)."""
        size = self._chunk_size
        rows, columns = (
            [
                (index, slice(max(first - index * size, 0), last - index * size))
                for index in range(first // size, (last - 1) // size + 1)
            ]
            for first, last in zip(start.tolist(), stop.tolist(), strict=True)
        )
        return np.vstack(
            [
                np.hstack([self.get_chunk(row, column)[y, x] for column, x in columns])
                for row, y in rows
            ]
        )
