"""Trains the cloud network: python -m dbf_plugin.training.cloud_network DATA OUTPUT.onnx."""

import sys
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from ..datasets.scene import CLOUD, UNCERTAIN, Scene
from ..datasets.sources.base import Split
from ..network.context_net import ContextNet
from .cloud_samples import CloudSampler
from .export import export_context_net
from .optimizer import minimize_loss
from .schedule import Schedule

WIDTHS = (8, 16, 24, 32)
SCHEDULE = Schedule(
    minutes=60, steps=16_000, batch_size=24, learning_rate=0.003, simulate=True, seed=0
)
# Unmarked cloud misleads an analyst more than marked clear ground does.
POSITIVE_WEIGHT = 3.0
# The sources whose cloud is either masked or absent.
SOURCE_NAMES = ("fusion", "pairs", "ports", "cities", "rivers")
RIVER_VIEW_INTERVAL = 6


def select_cloud_scenes(scenes: list[Scene]) -> list[Scene]:
    """Keep each optical image once, and so few river views that they do not outnumber the towns."""
    unique = {
        scene.name: scene
        for scene in scenes
        if scene.source in SOURCE_NAMES and not scene.is_network_input
    }
    return [
        scene
        for index, scene in enumerate(unique.values())
        if scene.source != "rivers" or index % RIVER_VIEW_INTERVAL == 0
    ]


def train_cloud_network(network: ContextNet, scenes: list[Scene], schedule: Schedule) -> None:
    sampler, rng = CloudSampler(select_cloud_scenes(scenes)), np.random.default_rng(schedule.seed)

    def compute_loss() -> torch.Tensor:
        samples = [sampler.sample(rng) for _ in range(schedule.batch_size)]
        images, masks = (torch.from_numpy(np.stack(part)) for part in zip(*samples, strict=True))
        cells = masks[:, None, 2::4, 2::4]
        return functional.binary_cross_entropy_with_logits(
            network(images.permute(0, 3, 1, 2) / 255),
            (cells == CLOUD).float(),
            (cells != UNCERTAIN).float(),
            pos_weight=torch.tensor(POSITIVE_WEIGHT),
        )

    minimize_loss(network, compute_loss, schedule)


def main(data_directory: Path, output: Path) -> None:
    from ..datasets.open_data import list_present_sources  # imports GDAL

    sources = [s for s in list_present_sources(data_directory) if s.name in SOURCE_NAMES]
    network = ContextNet(3, 1, WIDTHS)
    scenes = [scene for source in sources for scene in source.read_scenes(Split.TRAIN)]
    train_cloud_network(network, scenes, SCHEDULE)
    output.write_bytes(export_context_net(network))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
