"""Replays recent batches, flipped, while the GPU would otherwise wait for the loader."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from .batches import Batch

# No transposition, which would rotate the SAR range direction.
FLIP_AXES = ((0,), (1,), (0, 1))
REPLAY_BUFFER_BATCHES = 32


def interleave_replays(
    new_batches: Iterator[Batch], device: torch.device, seed: int
) -> Iterator[Batch]:
    """Yield a new batch whenever one is ready, else a flip that has not been yielded yet."""
    rng = np.random.default_rng(seed)
    replay_buffer: deque[tuple[Batch, tuple[int, ...]]] = deque(
        maxlen=REPLAY_BUFFER_BATCHES * len(FLIP_AXES)
    )
    with ThreadPoolExecutor(1) as executor:
        pending = executor.submit(next, new_batches)
        while True:
            if pending.done() or not replay_buffer:
                batch = pending.result().to(device)
                pending = executor.submit(next, new_batches)
                replay_buffer.extend((batch, axes) for axes in FLIP_AXES)
                yield batch
            else:
                batch, axes = replay_buffer[index := int(rng.integers(len(replay_buffer)))]
                del replay_buffer[index]
                yield batch.flip_axes(axes)
