"""Sentinel-2 RGB images of ports around the world."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..scene import Scene
from .base import LazyScene, Split, TrainingSource
from .geotiff import read_geotiff

VALIDATION_SCENES = {"gdynia", "busan"}


class SentinelPorts(TrainingSource):
    name = "ports"
    credit = "github.com/ShipDetectionExperts/sen2ships"
    terms = "MIT; modified Copernicus Sentinel data"
    relative_path = "sentinel2-ports"

    def get_split(self, scene_name: str) -> Split:
        return Split.VALIDATION if scene_name in VALIDATION_SCENES else Split.TRAIN

    def iterate_scenes(self) -> Iterator[LazyScene]:
        for path in sorted(self.path.glob("*.tif")):
            yield LazyScene(path.stem, partial(self._read_scene, path))

    def _read_scene(self, path: Path) -> Scene:
        optical, pixel_m = read_geotiff(path)
        return Scene(path.stem, self.name, pixel_m, optical, None)
