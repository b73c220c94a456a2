"""Rate-limited previews of a running detection."""

import time
from collections.abc import Callable, Sequence

from ..arrays import Array
from ..geometry.detections import Detections
from .nms import select_new_detections
from .tile_detector import TileResult

# The interval between previews is this fraction of the elapsed time, so the first are immediate.
INTERVAL_FRACTION = 0.25
MAX_INTERVAL_S = 3


class PreviewThrottle:
    """Buffers tile results, and passes the new detections and the coverage to `emit_preview`."""

    def __init__(self, emit_preview: Callable[[Detections, Sequence[Array]], None]) -> None:
        self._emit_preview = emit_preview
        self._emitted = Detections.create_empty()
        self._pending: list[TileResult] = []
        self._start_time = self._next_flush_time = time.monotonic()

    def add_tile(self, result: TileResult) -> None:
        self._pending.append(result)
        if (now := time.monotonic()) >= self._next_flush_time:
            interval_s = min(INTERVAL_FRACTION * (now - self._start_time), MAX_INTERVAL_S)
            self._next_flush_time = now + interval_s
            self.flush()

    def flush(self) -> None:
        if self._pending:
            detections, coverages = zip(*self._pending, strict=True)
            added = select_new_detections(self._emitted, Detections.concatenate(detections))
            self._emitted, self._pending = Detections.concatenate([self._emitted, added]), []
            self._emit_preview(added, coverages)
