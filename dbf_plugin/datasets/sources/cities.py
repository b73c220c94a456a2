"""Sentinel-2 images of cities; most have time-averaged Sentinel-1 VV from several orbits."""

import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ...arrays import Array
from ..images import decode_image
from ..scene import Scene
from .base import SENTINEL_PIXEL_M, LazyScene, Split, TrainingSource
from .geotiff import read_geotiff

VALIDATION_SCENES = {"bordeaux", "calais"}
PNG_PIXEL_M = {"qingdao": 8.1}
SAR_NODATA, DECIBEL_STEP = -32768, 0.1
# The standard deviation and correlation length of speckle in a Sentinel-1 GRD product.
SPECKLE_DB, SPECKLE_SIGMA_PX = 2.0, 0.7


class Cities(TrainingSource):
    name = "cities"
    credit = (
        "The Onera change detection imagery, by Daudt et al., 2018; "
        "github.com/SebastianHafner/DS_UNet; github.com/MichelDeudon/sentinel2-xcube-boat-detection"
    )
    terms = "Modified Copernicus Sentinel data"
    relative_path = "cities"

    def get_split(self, scene_name: str) -> Split:
        return Split.VALIDATION if scene_name in VALIDATION_SCENES else Split.TRAIN

    def iterate_scenes(self) -> Iterator[LazyScene]:
        """Yield the second date, which is the labeled one; for training, once per orbit."""
        for path in sorted(self.path.glob("*.png")):
            yield LazyScene(path.stem, partial(self._read_normalized_scene, path))
        for path in sorted(self.path.glob("*_optical_t2.tif")):
            city = path.name.partition("_")[0]
            sar_paths = sorted(self.path.glob(f"{city}_sar_o*_t2.tif"))
            sar_paths = sar_paths[:1] if city in VALIDATION_SCENES else sar_paths
            for sar_path in sar_paths:
                yield LazyScene(
                    city, partial(self._read_pair, city, path, sar_path, 1 / len(sar_paths))
                )

    def _read_normalized_scene(self, path: Path) -> Scene:
        optical = decode_image(path.read_bytes(), 3, str(path))
        pixel_m = PNG_PIXEL_M.get(path.stem, SENTINEL_PIXEL_M)
        return Scene(path.stem, self.name, pixel_m, optical, None, is_network_input=True)

    def _read_pair(self, city: str, optical_path: Path, sar_path: Path, weight: float) -> Scene:
        stored = read_geotiff(sar_path)[0]
        decibels = np.where(stored == SAR_NODATA, np.nan, stored * DECIBEL_STEP).astype(np.float32)
        if self.get_split(city) is Split.TRAIN:
            decibels += _generate_speckle(decibels.shape[:2], zlib.crc32(sar_path.name.encode()))
        return Scene(
            city,
            self.name,
            SENTINEL_PIXEL_M,
            read_geotiff(optical_path)[0],
            decibels,
            polarization="VV",
            sampling_weight=weight,
        )


def _generate_speckle(shape: tuple[int, ...], seed: int) -> Array:
    noise: Array = np.random.default_rng(seed).standard_normal(shape, np.float32)
    noise = cv2.GaussianBlur(noise, (0, 0), SPECKLE_SIGMA_PX)
    speckle: Array = (noise * SPECKLE_DB / noise.std())[..., None]
    return speckle
