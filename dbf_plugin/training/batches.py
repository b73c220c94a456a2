"""Collation of samples into batches of tensors."""

import itertools
import sys
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..datasets.scene import Scene
from ..geometry.footprints import PARAMETER_COUNT, get_mirror_mapping
from ..simulation.demo_scene import build_demo_scene
from .assigner import BatchBoxes
from .crops import Crop
from .sampler import Sampler

REFERENCE_SIZE_PX = 256
# Large samples contain whole ports. Varying the size keeps pooling and attention valid at any tile
# size.
SAMPLE_SIZES_PX = (256, 256, 448, 448, 256, 128, 320, 448, 704, 256, 704)
CALIBRATION_BATCH_COUNT = 16


class Batch(NamedTuple):
    pixels: Tensor  # batch, height, width, 4 (red, green, blue, SAR)
    ground_truth: BatchBoxes
    ignored: BatchBoxes
    occlusion: Tensor  # batch, 1, height, width; 255 where the optical image is occluded

    def to(self, device: torch.device) -> "Batch":
        ground_truth, ignored = (
            BatchBoxes(*(t.to(device) for t in b)) for b in (self.ground_truth, self.ignored)
        )
        pixels, occlusion = (t.to(device, non_blocking=True) for t in (self.pixels, self.occlusion))
        return Batch(pixels, ground_truth, ignored, occlusion)

    def flip_axes(self, axes: tuple[int, ...]) -> "Batch":
        """Return a copy flipped along `axes`, where 0 is x and 1 is y."""

        def flip_boxes(boxes: BatchBoxes) -> BatchBoxes:
            boxes_xyxy, footprints = boxes.boxes_xyxy.clone(), boxes.footprints
            for axis in axes:
                order, signs = get_mirror_mapping(axis)
                footprints = footprints[:, order] * footprints.new_tensor(signs)
                boxes_xyxy[:, axis::2] = self.pixels.shape[2 - axis] - boxes_xyxy[:, axis::2].flip(
                    1
                )
            return boxes._replace(boxes_xyxy=boxes_xyxy, footprints=footprints)

        pixels = self.pixels.flip([2 - axis for axis in axes])
        occlusion = self.occlusion.flip([3 - axis for axis in axes])
        return Batch(pixels, flip_boxes(self.ground_truth), flip_boxes(self.ignored), occlusion)


class BatchDataset(Dataset[Batch]):
    """An infinite dataset in which each batch depends only on `seed` and its index."""

    def __init__(self, sampler: Sampler, batch_size: int, seed: int) -> None:
        self.sampler, self.batch_size, self.seed = sampler, batch_size, seed

    def __getitem__(self, index: int) -> Batch:
        rng = np.random.default_rng([self.seed, index])
        size_px = SAMPLE_SIZES_PX[index % len(SAMPLE_SIZES_PX)]
        sample_count = max(2, round(self.batch_size * (REFERENCE_SIZE_PX / size_px) ** 2))
        pairs = [
            self.sampler.draw_sample(rng, size_px, (i + 0.5) / sample_count)
            for i in range(sample_count)
        ]
        samples = [sample for sample, _ in pairs]
        masks = [cv2.convertScaleAbs(mask, alpha=255) for _, mask in pairs]
        occlusion = torch.from_numpy(np.stack(masks)[:, None])
        pixels = np.stack([cv2.merge([sample.optical, sample.sar]) for sample in samples])
        return Batch(
            torch.from_numpy(pixels),
            _collate_boxes(samples, False),
            _collate_boxes(samples, True),
            occlusion,
        )

    def create_loader(self, worker_count: int, pin_memory: bool) -> Iterator[Batch]:
        return iter(
            DataLoader(
                self,
                batch_size=None,
                sampler=itertools.count(),
                num_workers=worker_count,
                pin_memory=pin_memory,
                # Forked workers share the scenes' memory; spawned ones each receive a copy.
                multiprocessing_context="fork" if sys.platform == "linux" else None,
                worker_init_fn=_disable_opencv_threads,
            )
        )


def build_calibration_batches(scenes: list[Scene], resolution_m: float) -> list[Tensor]:
    """Return int8 calibration input. The demo scene covers any modality that `scenes` lack."""
    batches = BatchDataset(
        Sampler([*scenes, build_demo_scene()], resolution_m, simulate=True), 12, seed=0
    )
    return [batches[index].pixels for index in range(CALIBRATION_BATCH_COUNT)]


def _disable_opencv_threads(_worker_id: int) -> None:
    cv2.setNumThreads(0)


def _collate_boxes(samples: list[Crop], ignored: bool) -> BatchBoxes:
    rows = [
        (image_index, label.class_id, *label.box, *label.encode_footprint())
        for image_index, sample in enumerate(samples)
        for label in sample.labels
        if label.ignored == ignored
    ]
    table = torch.from_numpy(np.array(rows, np.float32).reshape(-1, 6 + PARAMETER_COUNT))
    return BatchBoxes(table[:, 0].long(), table[:, 1].long(), table[:, 2:6], table[:, 6:])
