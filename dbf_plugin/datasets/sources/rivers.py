"""Sentinel-2 views of 14 large rivers, with water masks and without georeferencing."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ...geometry.crossings import sample_crossings
from ..images import decode_image
from ..scene import Scene
from .base import LazyScene, Split, TrainingSource

# Views recur, shifted and mirrored, so the splits are whole rivers.
VALIDATION_VIEWS = {*range(392, 439), *range(886, 955), *range(2827, 2983)}
# Views 929 to 942 appear to show Nantes, which is reserved.
EXCLUDED_VIEWS = {*range(376, 392), 439, *range(929, 943), *range(1885, 2041)}
# The true pixel size is unknown, and estimated at 9 to 17 m.
PIXEL_M = {Split.TRAIN: 10.5, Split.VALIDATION: 11.0}
CROSSINGS_PER_VIEW = 8
SAMPLING_WEIGHT = 0.35  # each location is in about three views


class Rivers(TrainingSource):
    name = "rivers"
    credit = "github.com/radekszostak/sentinel-river-segmentation-dataset"
    terms = "Modified Copernicus Sentinel data; not redistributed"
    relative_path = "sentinel-river-segmentation-dataset"

    def get_split(self, scene_name: str) -> Split:
        view_number = int(scene_name.removeprefix("rivers-"))
        if view_number in EXCLUDED_VIEWS:
            return Split.EXCLUDED
        return Split.VALIDATION if view_number in VALIDATION_VIEWS else Split.TRAIN

    def iterate_scenes(self) -> Iterator[LazyScene]:
        for path in sorted(self.path.glob("x_*/[0-9]*.jpg"), key=lambda path: int(path.stem)):
            scene_name = f"rivers-{path.stem}"
            yield LazyScene(scene_name, partial(self._read_scene, scene_name, path))

    def _read_scene(self, scene_name: str, path: Path) -> Scene:
        mask_path = self.path / path.parent.name.replace("x_", "y_") / f"{path.stem}.png"
        # The files hold 0 and 1.
        is_water = decode_image(mask_path.read_bytes(), 1, str(mask_path))[..., 0] > 0
        water_mask = is_water * np.uint8(255)
        rng = np.random.default_rng(int(path.stem))
        return Scene(
            scene_name,
            self.name,
            PIXEL_M[self.get_split(scene_name)],
            decode_image(path.read_bytes(), 3, str(path)),
            None,
            crossings=list(sample_crossings(rng, water_mask, CROSSINGS_PER_VIEW)),
            water_mask=water_mask,
            sampling_weight=SAMPLING_WEIGHT,
        )
