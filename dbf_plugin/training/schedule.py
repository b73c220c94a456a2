"""The time or step budget of a training stage, and its learning rate."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

WARMUP_STEPS = 60


@dataclass(frozen=True)
class Schedule:
    """Training ends when either `minutes` or `steps` is reached."""

    minutes: float
    steps: int | None
    batch_size: int
    learning_rate: float
    simulate: bool
    seed: int
    # Statistics of one site would shift every layer, and so undo what the model knows.
    freeze_batch_norm: bool = False

    def scale_minutes(self, fraction: float) -> Self:
        return replace(self, minutes=fraction * self.minutes)

    def iterate_steps(self) -> Iterator[tuple[int, float]]:
        """Yield each step's index, and the fraction of the budget that is spent."""
        start_time = time.monotonic()
        for step in itertools.count():
            time_fraction = (time.monotonic() - start_time) / (60 * self.minutes)
            progress = max(time_fraction, step / self.steps if self.steps else 0)
            if progress >= 1:
                return
            yield step, progress

    def compute_learning_rate(self, step: int, progress: float) -> float:
        return self.learning_rate * min((step + 1) / WARMUP_STEPS, 1, 0.02 + (1 - progress) / 0.7)
