"""Runs the detection pipeline on labeled scenes."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ..arrays import Array
from ..backends.base import Backend
from ..core.classes import CLASS_NAMES
from ..core.job import Job
from ..core.model import Model
from ..core.results import Feedback, Result, Target
from ..datasets.scene import Scene
from ..detection.calibration import ScoreCalibration
from ..detection.nms import non_max_suppression
from ..detection.pipeline import run_detection
from ..detection.tile_detector import TileDetector
from ..detection.verification import open_verifiers
from ..geometry.boxes import compute_bounding_box, expand_boxes
from ..geometry.detections import Detections
from ..geometry.tiles import Tile
from ..raster.geotiff import NORTH, WEST, write_geotiff
from ..simulation.clouds import generate_cloud_opacity
from ..simulation.noise import generate_fractal_noise

CLOUD_MARGIN_M = 150
CLOUD_FRACTION = 1 / 3
CLOUD_BRIGHTNESS, CLOUD_REFLECTANCE = 250, 6000  # in uint8 and in uint16 images


def detect_in_scene(scene: Scene, model: Model, backend: Backend) -> Detections:
    """Return the detections in the scene's pixels, with no score threshold."""
    if scene.is_network_input:
        return _detect_in_chip(scene, model, backend)
    return convert_targets(run_on_scene(scene, model, backend, confidence=0).targets, scene)


def convert_targets(targets: list[Target], scene: Scene) -> Detections:
    """Return the upright boxes of a result of `run_on_scene`, in the scene's pixels."""
    vertices = np.array([target.corners for target in targets]).reshape(-1, 4, 2)
    return Detections.from_boxes(
        compute_bounding_box(to_scene_pixels(vertices, scene)),
        [target.score for target in targets],
        [CLASS_NAMES.index(target.kind) for target in targets],
    )


def run_on_scene(scene: Scene, model: Model, backend: Backend, **settings: Any) -> Result:
    """Run the pipeline on the scene's images as files. `settings` are fields of `Job`."""
    with tempfile.TemporaryDirectory() as temp_directory:
        optical, sar = (
            None
            if image is None
            else write_geotiff(Path(temp_directory, file_name), image, scene.pixel_m)
            for file_name, image in (("optical.tif", scene.optical), ("sar.tif", scene.sar))
        )
        # The dataset states each image's modality; explicit bands skip the swapped-input check.
        job = Job(optical, sar, optical_bands=(1, 2, 3), allow_coarse=True, **settings)
        return run_detection(job, Feedback(), (model, backend))


def to_scene_pixels(points: Array, scene: Scene) -> Array:
    """Convert map coordinates of a result of `run_on_scene`."""
    pixels: Array = (points - (WEST, NORTH)) / (scene.pixel_m, -scene.pixel_m)
    return pixels


def _detect_in_chip(chip: Scene, model: Model, backend: Backend) -> Detections:
    """Skip preprocessing, because a chip already has the normalization of its source scene."""
    optical, sar, window = chip.create_readers(model.description.resolution_m)
    thresholds = np.zeros(len(model.description.classes))
    detector = TileDetector(
        optical,
        sar,
        backend,
        thresholds,
        window,
        calibration=ScoreCalibration.from_description(model.description),
        verifiers=open_verifiers(model),
    )
    detections = non_max_suppression(detector.detect_tile(Tile(window, window)).detections)
    return detections.scale(chip.size / window[2:])


def add_simulated_cloud(scene: Scene) -> Scene:
    """Cover `CLOUD_FRACTION` of the optical image with cloud, and every label with opaque cloud."""
    assert scene.optical is not None
    label_mask = np.zeros(scene.optical.shape[:2], np.float32)
    margin_px = CLOUD_MARGIN_M / scene.pixel_m
    for label in scene.labels:
        left, top, right, bottom = np.maximum(expand_boxes(label.box, margin_px), 0).astype(int)
        label_mask[top:bottom, left:right] = 1
    blurred_mask = 2 * cv2.GaussianBlur(label_mask, (0, 0), margin_px)
    random_opacity = generate_cloud_opacity(
        np.random.default_rng(0), label_mask.shape, CLOUD_FRACTION
    )
    opacity = np.max([label_mask, blurred_mask, random_opacity], 0).clip(0, 1)[..., None]
    brightness = CLOUD_BRIGHTNESS if scene.optical.dtype == np.uint8 else CLOUD_REFLECTANCE
    # Exactly constant cloud would be taken for fill.
    billows = 0.9 + 0.03 * generate_fractal_noise(np.random.default_rng(1), label_mask.shape, 40)
    cloud = brightness * np.minimum(billows, 1)[..., None]
    optical = scene.optical * (1 - opacity) + cloud * opacity
    return replace(scene, optical=optical.astype(scene.optical.dtype), cloud_mask=None)
