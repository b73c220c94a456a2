"""EuroSAT: Sentinel-2 RGB chips named by land cover and number, such as River_12."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from zipfile import ZipFile

from ..images import decode_image
from ..scene import Scene
from .base import SENTINEL_PIXEL_M, LazyScene, Split, TrainingSource

# Every fourth chip of the other land covers is in neither split: the weights that the bundled model
# started from were trained on those.
VALIDATION_LAND_COVERS = {"Forest", "Highway", "Industrial", "Pasture", "Residential", "River"}
VALIDATION_INTERVAL = 4


class EuroSat(TrainingSource):
    name = "eurosat"
    credit = "EuroSAT, by Helber, Bischke, Dengel and Borth"
    terms = "MIT; modified Copernicus Sentinel data"
    relative_path = "eurosat.zip"

    def get_split(self, scene_name: str) -> Split:
        land_cover, _, chip_number = scene_name.partition("_")
        if int(chip_number) % VALIDATION_INTERVAL:
            return Split.TRAIN
        return Split.VALIDATION if land_cover in VALIDATION_LAND_COVERS else Split.EXCLUDED

    def iterate_scenes(self) -> Iterator[LazyScene]:
        with ZipFile(self.path) as archive:
            for member in sorted(archive.namelist()):
                scene_name = Path(member).stem
                yield LazyScene(scene_name, partial(self._read_scene, scene_name, archive, member))

    def _read_scene(self, scene_name: str, archive: ZipFile, member: str) -> Scene:
        optical = decode_image(archive.read(member), 3, member)
        return Scene(scene_name, self.name, SENTINEL_PIXEL_M, optical, None)
