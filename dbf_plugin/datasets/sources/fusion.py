"""Sentinel-2 L1C and Sentinel-1 VV and VH pairs of 2.6 km, many with real cloud."""

import math
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio

from ...arrays import Array
from ..scene import CLEAR, CLOUD, UNCERTAIN, Scene
from .base import SENTINEL_PIXEL_M, LazyScene, Split, TrainingSource

VALIDATION_SCENES = {
    *(f"fusion-city_{number}" for number in range(50, 70)),
    *(f"fusion-coastline_{number}" for number in range(10, 20)),
}
EXCLUDED_SCENES = {
    "fusion-city_3",
    "fusion-city_5",
    *(f"fusion-river_{number}" for number in range(40, 50)),
}
# s2cloudless takes their salt and snow for cloud.
CLOUDLESS_SCENES = {"lake_0", "lake_4", "vegetation_31", "vegetation_32", "vegetation_35"}
POLARIZATIONS = ("VV", "VH")
SPECTRAL_BAND_COUNT, RGB_INDICES, BLUE_INDEX = 13, [3, 2, 1], 1
REFLECTANCE_SCALE = 10_000
CLOUD_CELL_PX = 4
# Cirrus also has a high probability, but is dark, and leaves the ground visible.
MIN_THICK_PROBABILITY, MIN_THICK_BLUE_REFLECTANCE = 0.8, 0.22
MAX_CLEAR_PROBABILITY = 0.45


class Fusion(TrainingSource):
    name = "fusion"
    credit = "github.com/alessandrosebastianelli/S1-S2-DataFusion"
    terms = "Modified Copernicus Sentinel data; not redistributed"
    relative_path = "S1-S2-DataFusion"

    def get_split(self, scene_name: str) -> Split:
        if scene_name in EXCLUDED_SCENES:
            return Split.EXCLUDED
        return Split.VALIDATION if scene_name in VALIDATION_SCENES else Split.TRAIN

    def iterate_scenes(self) -> Iterator[LazyScene]:
        """Yield each pair once per polarization."""
        for path in sorted(self.path.glob("dataset/*/sentinel2/*/s2_*.tif")):
            scene_name = f"fusion-{path.stem.removeprefix('s2_')}"
            for polarization in POLARIZATIONS:
                yield LazyScene(
                    scene_name, partial(self._read_scene, scene_name, path, polarization)
                )

    def _read_scene(self, scene_name: str, optical_path: Path, polarization: str) -> Scene:
        sar_directory = optical_path.parents[2] / "sentinel1" / optical_path.parent.name
        sar_planes = _read_square_pixels(sar_directory / optical_path.name.replace("s2_", "s1_"))
        optical, cloud_mask = _read_optical(optical_path)
        return Scene(
            scene_name,
            self.name,
            SENTINEL_PIXEL_M,
            optical,
            sar_planes[POLARIZATIONS.index(polarization)][..., None],
            cloud_mask=cloud_mask,
            polarization=polarization,
            sampling_weight=1 / len(POLARIZATIONS),
        )


def _read_square_pixels(path: Path) -> list[Array]:
    """Resample the columns of a geographic grid to the rows' ground size."""
    with rasterio.open(path) as raster:
        size = (round(raster.width * math.cos(math.radians(raster.bounds.top))), raster.height)
        planes = np.nan_to_num(raster.read(out_dtype="float32"))
    return [cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in planes]


@lru_cache(maxsize=1)
def _read_optical(path: Path) -> tuple[Array, Array]:
    """Return RGB reflectance and the cloud mask."""
    planes = _read_square_pixels(path)[:SPECTRAL_BAND_COUNT]
    rgb = np.dstack([planes[index] for index in RGB_INDICES]).astype(np.uint16)
    if path.stem.removeprefix("s2_") in CLOUDLESS_SCENES:
        return rgb, np.full(rgb.shape[:2], CLEAR, np.uint8)
    return rgb, _label_clouds(planes)


def _label_clouds(planes: list[Array]) -> Array:
    height, width = planes[0].shape
    size = (width // CLOUD_CELL_PX, height // CLOUD_CELL_PX)
    cells = np.dstack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in planes])
    reflectance = cells / REFLECTANCE_SCALE
    probability = _load_cloud_detector().get_cloud_probability_maps(reflectance[None])[0]
    is_thick = probability > MIN_THICK_PROBABILITY
    is_thick &= reflectance[..., BLUE_INDEX] > MIN_THICK_BLUE_REFLECTANCE
    kernel = np.ones((3, 3), np.uint8)
    thick = cv2.morphologyEx(is_thick.astype(np.uint8), cv2.MORPH_OPEN, kernel)  # drops white roofs
    is_uncertain = cv2.blur(probability, (5, 5)) > MAX_CLEAR_PROBABILITY
    is_uncertain |= cv2.dilate(thick, kernel) > 0
    mask = np.select([thick > 0, is_uncertain], [CLOUD, UNCERTAIN], CLEAR).astype(np.uint8)
    return cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST)


@lru_cache(maxsize=1)
def _load_cloud_detector() -> Any:
    from s2cloudless.cloud_detector import S2PixelCloudDetector  # only this source requires it

    return S2PixelCloudDetector(all_bands=True)
