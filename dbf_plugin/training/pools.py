"""Weighted pools of the scene locations to sample, by category."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from ..arrays import Array
from ..core.classes import TANK, TARGET_CLASSES
from ..datasets.scene import Scene

# Categories other than the target classes, whose category is their class id.
HARD_NEGATIVE, BACKGROUND, CROSSING = range(len(TARGET_CLASSES), len(TARGET_CLASSES) + 3)


class LocationPool:
    """Locations with sampling weights. A focus of None means a random point of the scene."""

    def __init__(self, locations: list[tuple[Scene, Array | None]], weights: list[float]) -> None:
        self.locations = locations
        self.cumulative_weights = np.cumsum(weights)

    def draw_location(self, rng: Generator) -> tuple[Scene, Array]:
        scene, focus = self.locations[
            self.cumulative_weights.searchsorted(rng.random() * self.cumulative_weights[-1])
        ]
        return scene, rng.random(2) * scene.size if focus is None else focus


def build_pool(scenes: list[Scene], category: int) -> LocationPool:
    locations: list[tuple[Scene, Array | None]] = []
    weights: list[float] = []
    source_totals: defaultdict[str, float] = defaultdict(float)
    for scene in scenes:
        focus_regions = _list_focus_regions(scene, category)
        if not focus_regions:
            continue
        if category == BACKGROUND:
            weight = float(scene.size.prod())
        else:  # one crop of a tank farm contains many of its tanks
            weight = len(focus_regions) ** (-0.5 if category == TANK else -0.2)
        locations += [(scene, focus) for focus in focus_regions]
        weights += [weight * scene.sampling_weight] * len(focus_regions)
        source_totals[scene.source] += weights[-1] * len(focus_regions)
    # A source's share grows less than its size, so that none dominates.
    exponent = -0.5 if category in (BACKGROUND, CROSSING) else -0.3
    return LocationPool(
        locations,
        [
            weight * source_totals[scene.source] ** exponent
            for weight, (scene, _) in zip(weights, locations, strict=True)
        ],
    )


def _list_focus_regions(scene: Scene, category: int) -> Sequence[Array | None]:
    if category == BACKGROUND:
        return [None]
    if category == CROSSING:
        return scene.crossings
    if category == HARD_NEGATIVE:
        return scene.hard_negatives
    return [label.box for label in scene.labels if label.class_id == category and not label.ignored]
