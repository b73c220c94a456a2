"""Runs blocks of tiles on Dask workers, which need the images and model at the client's paths."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING

import cv2
import numpy as np

from ..arrays import Array
from ..backends.base import Backend
from ..backends.selection import open_backend
from ..core.errors import DeviceUnavailableError, UnusableModelError
from ..core.job import Job
from ..core.model import Model, open_model
from ..core.process_settings import count_usable_cores, retain_freed_memory
from ..core.results import Feedback
from ..detection.pipeline import build_tile_detector
from ..detection.tile_detector import TileResult
from ..geometry.tiles import Tile
from ..preprocessing.imagery import Imagery, open_imagery

if TYPE_CHECKING:
    from distributed import Future

# Each block reopens the images, and reads their margins again.
MIN_TILES_PER_BLOCK, MAX_TILES_PER_BLOCK = 4, 48
MIN_ROUND_COUNT = 2  # a thread whose tiles were quick can then take another's block
CONNECT_TIMEOUT_S, WORKER_TIMEOUT_S, POLL_INTERVAL_S = 10, 120, 2


class DaskCluster:
    name = "a Dask cluster"

    def __init__(self, address: str, resources: ExitStack) -> None:
        try:
            import distributed
        except ModuleNotFoundError as error:
            raise DeviceUnavailableError(
                "scheduler requires Dask, which is not installed; run 'pip install distributed'."
            ) from error
        try:
            self._client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S)
            resources.callback(self._close_client)
            self._client.wait_for_workers(1, CONNECT_TIMEOUT_S)
        except (OSError, ValueError) as error:
            raise DeviceUnavailableError(
                f"No Dask worker is available at {address} ({error}); start 'dask scheduler' and "
                "'dask worker ADDRESS'."
            ) from error
        self._address = address
        self._error_types = (distributed.KilledWorker, distributed.CancelledError, OSError)
        self.thread_count = max(1, sum(self._client.nthreads().values()))

    def detect_tiles(
        self, job: Job, model: Model, imagery: Imagery, tiles: list[Tile]
    ) -> Iterator[TileResult]:
        """Yield the results in the order of `tiles`."""
        blocks = partition_tiles(tiles, self.thread_count)
        sar_offset_m = imagery.sar.offset_m if imagery.sar else None
        function = partial(detect_block, job, model.checksum, sar_offset_m)
        try:
            for future in self._client.map(function, blocks, pure=False):
                yield from self._wait_for_block(future)
        except Exception as error:
            # A disconnected client raises several types, a bare Exception among them.
            if self._is_connected() and not isinstance(error, self._error_types):
                raise
            reason = str(error) if self._is_connected() else "the scheduler was lost"
            raise DeviceUnavailableError(
                f"The Dask cluster at {self._address} failed ({reason}); check its logs, and run "
                "the batch again to resume."
            ) from error

    def _wait_for_block(self, future: "Future[list[TileResult]]") -> list[TileResult]:
        """Poll, because a future never completes once its scheduler or every worker is lost."""
        deadline = time.monotonic() + WORKER_TIMEOUT_S
        while self._is_connected():
            with suppress(TimeoutError):
                results: list[TileResult] = future.result(POLL_INTERVAL_S)
                return results
            if self._client.nthreads():
                deadline = time.monotonic() + WORKER_TIMEOUT_S
            elif time.monotonic() > deadline:
                raise ConnectionError(f"it has had no worker for {WORKER_TIMEOUT_S} s")
        raise ConnectionError

    def _is_connected(self) -> bool:
        return bool(self._client.status == "running")

    def _close_client(self) -> None:
        """Without a scheduler, Dask logs a traceback that adds nothing to the pairs' errors."""
        logger = logging.getLogger("distributed.client")
        was_disabled, logger.disabled = logger.disabled, True
        try:
            with suppress(OSError):
                self._client.close(CONNECT_TIMEOUT_S)
        finally:
            logger.disabled = was_disabled


def partition_tiles(tiles: list[Tile], thread_count: int) -> list[list[Tile]]:
    """Return blocks of equal length, and as many for each thread, so that all finish together."""
    round_count = max(MIN_ROUND_COUNT, math.ceil(len(tiles) / MAX_TILES_PER_BLOCK / thread_count))
    block_count = min(round_count * thread_count, math.ceil(len(tiles) / MIN_TILES_PER_BLOCK))
    edges = np.linspace(0, len(tiles), block_count + 1).round().astype(int)
    return [tiles[start:stop] for start, stop in pairwise(edges)]


def detect_block(
    job: Job, model_checksum: str, sar_offset_m: Array | None, tiles: list[Tile]
) -> list[TileResult]:
    """Run `tiles` in a worker process, with the registration that the client estimated."""
    model, backend = _load_model(str(job.model or ""), model_checksum, job.device)
    with ExitStack() as resources:
        resolution_m = model.description.resolution_m
        imagery = open_imagery(replace(job, align=False), resolution_m, resources, Feedback().note)
        if imagery.sar and sar_offset_m is not None:
            imagery.sar.offset_m = sar_offset_m
        detector = build_tile_detector(job, model, imagery, backend)
        return [detector.detect_tile(tile) for tile in tiles]


@lru_cache(maxsize=1)
def _load_model(model_path: str, expected_checksum: str, device: str) -> tuple[Model, Backend]:
    retain_freed_memory()
    cv2.setNumThreads(1)  # the blocks already occupy every core
    model = open_model(model_path or None)
    if model.checksum != expected_checksum:
        raise UnusableModelError(
            f"A worker's model in {model.directory} differs from the client's; install the same "
            "release on every machine."
        )
    return model, open_backend(model, device, count_usable_cores(), Feedback().note)
