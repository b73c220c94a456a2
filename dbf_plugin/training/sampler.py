"""Training samples: mosaics of real targets, hard negatives, background and simulation."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from ..arrays import Array
from ..core.classes import BRIDGE, PORT, TANK
from ..datasets.annotations import clip_labels
from ..datasets.scene import Scene
from ..simulation.canvas import Canvas
from ..simulation.harbors import draw_coast
from ..simulation.noise import sample_log_uniform
from ..simulation.rivers import draw_river, draw_water_crossing
from ..simulation.sar import synthesize_sar
from ..simulation.tank_farms import draw_sheds, draw_tank_farm
from ..simulation.treatment_plants import draw_treatment_plant
from ..simulation.vegetation import draw_vegetation
from ..simulation.water import segment_water
from .augmentation import degrade_crop
from .crops import Crop, sample_crop
from .pools import BACKGROUND, CROSSING, HARD_NEGATIVE, LocationPool, build_pool
from .visibility import ignore_distorted_tank, ignore_low_contrast_bridge

OPTICAL_ONLY_FRACTION, SAR_ONLY_FRACTION = 0.42, 0.17
# Sampling weights by category. Few real targets have SAR, so SAR crops are simulated more often.
OPTICAL_CATEGORY_WEIGHTS = {
    BRIDGE: 0.19,
    CROSSING: 0.04,
    PORT: 0.16,
    TANK: 0.2,
    HARD_NEGATIVE: 0.24,
    BACKGROUND: 0.17,
}
SAR_CATEGORY_WEIGHTS = {
    BRIDGE: 0.16,
    CROSSING: 0.07,
    PORT: 0.13,
    TANK: 0.21,
    HARD_NEGATIVE: 0.18,
    BACKGROUND: 0.25,
}
# Applies to every category; otherwise crop size alone would predict a port.
FULL_SIZE_PROBABILITY = 0.22
# Samples of this size are unbroken and seldom show a port, like the tiles of a real scene.
MIN_TILE_SAMPLE_PX = 640
# Among crops with SAR. The network soon overfits the few real ports and bridges that have SAR.
SYNTHETIC_SAR_PROBABILITY = 0.36
# Anisotropic scaling varies the few real bridges and ports; background gets the same.
DISTORTION_PROBABILITY = 0.55
# Nodata between crops; a sea crop adjacent to an urban crop would resemble a quay.
GUTTER_PX = 2


class Sampler:
    def __init__(self, scenes: list[Scene], resolution_m: float, simulate: bool) -> None:
        self.resolution_m = resolution_m
        self.simulate = simulate
        self.pools = {
            False: self._build_pools([scene for scene in scenes if scene.optical is not None]),
            True: self._build_pools([scene for scene in scenes if scene.sar is not None]),
        }
        # SAR synthesis needs polygon labels: axis-aligned boxes do not locate a deck.
        optical_only_scenes = [s for s in scenes if simulate and s.sar is None and not s.boxes_only]
        self.synthetic_sar_pools = self._build_pools(optical_only_scenes)
        self._water_masks: dict[int, Array] = {}

    def _build_pools(self, scenes: list[Scene]) -> dict[int, LocationPool]:
        categories = [
            category
            for category in OPTICAL_CATEGORY_WEIGHTS
            if self.simulate or category != CROSSING
        ]
        pools = {category: build_pool(scenes, category) for category in categories}
        return {category: pool for category, pool in pools.items() if pool.locations}

    def draw_sample(
        self, rng: Generator, size: int, modality_quantile: float
    ) -> tuple[Crop, Array]:
        """Return a mosaic and its optical occlusion per pixel.

        `modality_quantile`, from 0 to 1, selects optical only, both modalities or SAR only.
        """
        with_sar = bool(self.pools[True]) and (
            modality_quantile >= OPTICAL_ONLY_FRACTION or not self.pools[False]
        )
        sample = Crop.create_empty(size, size)
        self._fill_mosaic(rng, sample, np.zeros(2, int), np.array([size, size]), with_sar)
        if with_sar and modality_quantile > 1 - SAR_ONLY_FRACTION:
            sample.optical[:] = 0
        return sample, degrade_crop(rng, sample)

    def _fill_mosaic(
        self, rng: Generator, sample: Crop, origin: Array, available_size: Array, with_sar: bool
    ) -> None:
        """Paste one crop at `origin`, then fill the area to its right and below it recursively."""
        if available_size.min() <= 0:
            return
        crop = self._sample_mosaic_crop(rng, available_size, with_sar)
        (x, y), (height, width) = origin, crop.optical.shape[:2]
        sample.optical[y : y + height, x : x + width] = crop.optical
        sample.sar[y : y + height, x : x + width] = crop.sar
        if crop.cloud_opacity is not None:
            if sample.cloud_opacity is None:
                sample.cloud_opacity = np.zeros(sample.sar.shape[:2], np.float32)
            sample.cloud_opacity[y : y + height, x : x + width] = crop.cloud_opacity
        sample.labels += [replace(label, vertices=label.vertices + origin) for label in crop.labels]
        for offset, remaining_size in (
            ((width + GUTTER_PX, 0), (available_size[0] - width - GUTTER_PX, height)),
            ((0, height + GUTTER_PX), available_size - (0, height + GUTTER_PX)),
        ):
            if min(remaining_size) >= 24:
                self._fill_mosaic(rng, sample, origin + offset, np.array(remaining_size), with_sar)

    def _sample_mosaic_crop(self, rng: Generator, available_size: Array, with_sar: bool) -> Crop:
        pools, category_weights = (
            self.pools[with_sar],
            SAR_CATEGORY_WEIGHTS if with_sar else OPTICAL_CATEGORY_WEIGHTS,
        )
        simulation_probability = 0.22 if with_sar else 0.18
        is_simulated = (
            self.simulate and available_size.min() >= 64 and rng.random() < simulation_probability
        )
        if (
            with_sar
            and self.synthetic_sar_pools
            and not is_simulated
            and rng.random() < SYNTHETIC_SAR_PROBABILITY
        ):
            pools, category_weights = self.synthetic_sar_pools, OPTICAL_CATEGORY_WEIGHTS
        # Ports are sampled less often where `available_size` would truncate them.
        weights = np.array(
            [
                category_weights[s] * (_get_port_weight(available_size) if s == PORT else 1)
                for s in pools
            ]
        )
        category = (
            BACKGROUND if is_simulated else int(rng.choice(list(pools), p=weights / weights.sum()))
        )
        scene, focus = pools[category].draw_location(rng)

        # Downscaling simulates sensors of finer resolution.
        is_downscaled = rng.random() < (0.5 if is_simulated else 0.15)
        scale = (
            sample_log_uniform(rng, 0.5, 0.8)
            if is_downscaled
            else sample_log_uniform(rng, 0.8, 1.35)
        )
        zoom = scale * scene.pixel_m / self.resolution_m
        requested_size = rng.uniform(110, 300 if is_simulated else 190, 2)
        if rng.random() < FULL_SIZE_PROBABILITY or (
            available_size.min() >= MIN_TILE_SAMPLE_PX and not is_simulated
        ):
            requested_size = available_size
        elif category in (BRIDGE, PORT, CROSSING, HARD_NEGATIVE):
            requested_size = np.maximum(
                requested_size, np.hypot(*np.ptp(focus.reshape(-1, 2), axis=0)) * zoom * 1.5
            )
        size = np.where(
            requested_size > available_size - 64, available_size, requested_size
        ).astype(int)
        scene_size_px = int(scene.size.min() * zoom)
        if scene_size_px < size.max() < 1.3 * scene_size_px:
            zoom *= size.max() / scene_size_px
        else:
            size = np.minimum(size, scene_size_px)
        is_distorted = (
            category != TANK and not is_simulated and rng.random() < DISTORTION_PROBABILITY
        )
        anisotropy = np.exp(rng.uniform(-1, 1) * (0.3 if is_distorted else 0.04))
        preserve_range_direction = (
            with_sar and scene.sar is not None and category not in (BRIDGE, PORT, CROSSING)
        )
        water_mask = self._get_water_mask(scene) if pools is self.synthetic_sar_pools else None
        crop = sample_crop(
            rng,
            scene,
            focus,
            size,
            zoom,
            with_sar,
            anisotropy,
            preserve_range_direction,
            water_mask,
        )
        crop.labels = [ignore_distorted_tank(label) for label in crop.labels]
        if crop.water_mask is not None:
            sar_texture = self._sample_sar_texture(rng, size)
            crop.sar = synthesize_sar(rng, crop.optical, crop.water_mask, crop.labels, sar_texture)
        if category == CROSSING or (is_simulated and not crop.labels and size.min() >= 64):
            canvas = Canvas(rng, *size)
            if category == CROSSING:
                draw_water_crossing(canvas, *crop.focus)
            else:
                _draw_random_content(canvas)
            crop.optical, crop.sar = canvas.composite(crop.optical, crop.sar, is_downscaled)
            crop.labels += clip_labels(
                [ignore_low_contrast_bridge(label, crop.optical) for label in canvas.labels], size
            )
        return crop

    def _get_water_mask(self, scene: Scene) -> Array:
        if scene.water_mask is not None:
            return scene.water_mask
        if id(scene) not in self._water_masks:
            self._water_masks[id(scene)] = segment_water(scene)
        return self._water_masks[id(scene)]

    def _sample_sar_texture(self, rng: Generator, size: Array) -> Array:
        scene, focus = self.pools[True][BACKGROUND].draw_location(rng)
        zoom = max(sample_log_uniform(rng, 1.4, 2.2), size.max() / scene.size.min())
        return sample_crop(rng, scene, focus, size, zoom, True, preserve_range_direction=True).sar


def _get_port_weight(available_size: Array) -> float:
    return 1.8 if 200 <= available_size.min() < MIN_TILE_SAMPLE_PX else 0.3


def _draw_random_content(canvas: Canvas) -> None:
    rng = canvas.rng
    is_vegetation = rng.random() < 0.2
    if is_vegetation:
        draw_vegetation(canvas)
    if rng.random() < 0.25:
        draw_sheds(canvas)
    if not is_vegetation:
        _draw_targets(canvas)


def _draw_targets(canvas: Canvas) -> None:
    rng = canvas.rng
    choice = rng.random()
    if choice < 0.425:
        draw_river(canvas, int(rng.choice([0, 1, 1, 2, 3, 4])), is_dry=rng.random() < 0.1)
    elif choice < 0.6 and canvas.size.min() >= 100:
        draw_coast(canvas, int(rng.choice([0, 1, 1, 1, 2])))
    elif choice < 0.68:
        draw_treatment_plant(canvas)
    else:
        draw_tank_farm(canvas, rng.choice([1, 1, 1, 0.7, 0.4, 0, 0]))
