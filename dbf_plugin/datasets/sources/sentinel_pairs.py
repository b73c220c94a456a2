"""Sentinel-2 RGB and Sentinel-1 pairs, with OpenStreetMap's round buildings as tank labels."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
import shapely
from pyproj import Transformer

from ...core.job import Job
from ...core.model import ModelDescription
from ...core.results import Feedback
from ...geometry.crs import WGS84
from ...preprocessing.imagery import open_imagery
from ...preprocessing.registration import estimate_offset
from ..label_files import build_tank_label
from ..scene import Scene
from .base import LazyScene, Split, TrainingSource
from .geotiff import read_geotiff

VALIDATION_SCENES = {"073", "199", "213", "216", "262", "270"}


class SentinelPairs(TrainingSource):
    name = "pairs"
    credit = "github.com/VolkovVl/Optical-SAR-dataset; © OpenStreetMap contributors"
    terms = "Modified Copernicus Sentinel data 2020, free to use and redistribute; buildings ODbL"
    relative_path = "sentinel-pairs"

    def get_split(self, scene_name: str) -> Split:
        return Split.VALIDATION if scene_name in VALIDATION_SCENES else Split.TRAIN

    def iterate_scenes(self) -> Iterator[LazyScene]:
        for optical_path in sorted(self.path.glob("*_optical.tif")):
            scene_name = optical_path.name.partition("_")[0]
            yield LazyScene(scene_name, partial(self._read_scene, scene_name, optical_path))

    @cached_property
    def _buildings(self) -> Any:
        return json.loads((self.path / "mapped/round_buildings.geojson").read_bytes())["features"]

    def _read_scene(self, scene_name: str, optical_path: Path) -> Scene:
        sar_path = self.path / f"{scene_name}_sar.tif"
        optical, pixel_m = read_geotiff(optical_path)
        scene = Scene(scene_name, self.name, pixel_m, optical, read_geotiff(sar_path)[0])
        # The detection pipeline co-registers validation pairs, as it does users' rasters.
        if self.get_split(scene_name) is Split.TRAIN:
            _align_sar(scene, Job(optical_path, sar_path, align=False))
        self._add_tank_labels(scene, optical_path)
        return scene

    def _add_tank_labels(self, scene: Scene, optical_path: Path) -> None:
        with rasterio.open(optical_path) as raster:
            to_pixels = ~raster.transform
            to_map = Transformer.from_crs(WGS84, raster.crs, always_xy=True)
        for building in self._buildings:
            if scene.name in building["properties"]["pairs"].split():
                ring = shapely.get_coordinates(shapely.geometry.shape(building["geometry"]))
                vertices = np.array(to_pixels @ to_map.transform(*ring.T))
                center = (vertices.min(1) + vertices.max(1)) / 2
                diameter_px = building["properties"]["diameter_m"] / scene.pixel_m
                scene.labels.append(build_tank_label(center, diameter_px, scene.pixel_m))


def _align_sar(scene: Scene, job: Job) -> None:
    """Shift SAR onto the optical image; the published pairs are misregistered by up to 50 m."""
    with ExitStack() as resources:
        imagery = open_imagery(job, ModelDescription.resolution_m, resources, Feedback().note)
        assert imagery.optical and imagery.sar and scene.sar is not None
        offset = estimate_offset(imagery.optical, imagery.sar, imagery.layout.overlap)
    if offset is not None:
        east, north = np.round(offset / scene.pixel_m)
        matrix = np.array([[1, 0, -east], [0, 1, north]])
        aligned = cv2.warpAffine(
            scene.sar, matrix, scene.size.tolist(), borderMode=cv2.BORDER_REFLECT
        )
        scene.sar = np.atleast_3d(aligned)
