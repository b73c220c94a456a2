"""SEN1-2: Sentinel-1 and Sentinel-2 chip pairs, mostly background."""

from collections.abc import Iterator
from functools import partial
from zipfile import ZipFile

from ..images import decode_image
from ..scene import Scene
from .base import SENTINEL_PIXEL_M, LazyScene, Split, TrainingSource

OPTICAL_SUFFIX, SAR_SUFFIX = "_optical.jpg", "_sar.jpg"


class Sen12(TrainingSource):
    name = "sen1-2"
    credit = "SEN1-2, by Schmitt, Hughes and Zhu, 2018"
    terms = "CC BY 4.0 according to third parties"
    relative_path = "sen1-2.zip"

    def get_split(self, scene_name: str) -> Split:
        """Adjacent chips overlap, so none is independent enough for validation."""
        return Split.TRAIN

    def iterate_scenes(self) -> Iterator[LazyScene]:
        with ZipFile(self.path) as archive:
            for member in sorted(archive.namelist()):
                if member.endswith(OPTICAL_SUFFIX):
                    stem = member.removesuffix(OPTICAL_SUFFIX)
                    name = stem.replace("/", "-")
                    yield LazyScene(name, partial(self._read_scene, name, archive, stem))

    def _read_scene(self, scene_name: str, archive: ZipFile, stem: str) -> Scene:
        optical, sar = (
            decode_image(archive.read(stem + suffix), band_count, stem + suffix)
            for suffix, band_count in ((OPTICAL_SUFFIX, 3), (SAR_SUFFIX, 1))
        )
        return Scene(scene_name, self.name, SENTINEL_PIXEL_M, optical, sar)
