"""Dual-polarization Sentinel-1 chips of coasts, from a ship detection dataset."""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning

from ...arrays import Array
from ..scene import Scene
from .base import LazyScene, Split, TrainingSource

FIRST_TRAINING_CHIP = 190
# These show validation sites on other dates.
EXCLUDED_CHIPS = {*range(730, 756), *range(848, 950), 976, 977}
PIXEL_M = 12.0
POWER_BANDS = {"VH": 1, "VV": 4}
# Only chips with land were labeled.
MIN_LAND_AMPLITUDE, MIN_LAND_FRACTION = 0.085, 0.015
SHIP_FILTER_PX = 15
MIN_POWER = 1e-6


class Dssdd(TrainingSource):
    name = "dssdd"
    credit = "github.com/liyiniiecas/A_Dual-polarimetric_SAR_Ship_Detection_Dataset"
    terms = "Modified Copernicus Sentinel data; not redistributed"
    relative_path = "A_Dual-polarimetric_SAR_Ship_Detection_Dataset"

    def get_split(self, scene_name: str) -> Split:
        chip_number = int(scene_name.removeprefix("dssdd-"))
        if chip_number in EXCLUDED_CHIPS:
            return Split.EXCLUDED
        return Split.VALIDATION if chip_number < FIRST_TRAINING_CHIP else Split.TRAIN

    def iterate_scenes(self) -> Iterator[LazyScene]:
        """Yield each chip once per polarization."""
        for path in sorted(self.path.glob("originalTIF/*/[0-9]*.tif"), key=lambda path: path.name):
            scene_name = f"dssdd-{int(path.stem):04}"
            for polarization in POWER_BANDS:
                yield LazyScene(
                    scene_name, partial(self._read_scene, scene_name, path, polarization)
                )

    def _read_scene(self, scene_name: str, path: Path, polarization: str) -> Scene | None:
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            rasterio.open(path) as raster,
        ):
            if not _contains_land(raster.read(POWER_BANDS["VH"])):
                return None
            power = raster.read(POWER_BANDS[polarization])
        return Scene(
            scene_name,
            self.name,
            PIXEL_M,
            None,
            10 * np.log10(np.maximum(power, MIN_POWER))[..., None],
            polarization=polarization,
            sampling_weight=1 / len(POWER_BANDS),
        )


def _contains_land(vh_power: Array) -> bool:
    is_bright = (vh_power > MIN_LAND_AMPLITUDE**2).astype(np.uint8)
    return bool(cv2.medianBlur(is_bright, SHIP_FILTER_PX).mean() >= MIN_LAND_FRACTION)
