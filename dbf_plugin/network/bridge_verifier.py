"""The bridge verifier, which scores each of the detector's bridges again from aligned views."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..geometry.views import VIEW_COUNT, VIEW_PX
from .blocks import Conv
from .verifier_layers import TOWER_STRIDE, add_contrast_planes, average_rotations

TOWER_CHANNELS, HIDDEN_CHANNELS = 24, 96
# Each tower also learns a water mask, at twice its resolution; one label per view teaches slowly.
WATER_UPSCALE_FACTOR = 2


class BridgeVerifierNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.towers = nn.ModuleList(_build_tower() for _ in range(VIEW_COUNT))
        self.segment_water = nn.ModuleList(
            nn.Conv2d(TOWER_CHANNELS, WATER_UPSCALE_FACTOR**2, 1) for _ in range(VIEW_COUNT)
        )
        # Not pooled: in an aligned view, position distinguishes a bank from the water.
        cell_count = VIEW_PX // TOWER_STRIDE
        self.classify = nn.Sequential(
            nn.Conv2d(VIEW_COUNT * TOWER_CHANNELS, HIDDEN_CHANNELS, cell_count),
            nn.ReLU(),
            nn.Dropout(0.2),
            nn.Conv2d(HIDDEN_CHANNELS, 1, 1),
            nn.Flatten(0),
        )

    def forward(self, views: Tensor) -> Tensor:
        """Map uint8 (batch, VIEW_COUNT, VIEW_PX, VIEW_PX, RGB + SAR) to one logit per bridge."""
        return average_rotations(lambda x: self.compute_training_outputs(x)[0], views)

    def compute_training_outputs(self, views: Tensor) -> tuple[Tensor, Tensor]:
        """Return the bridge logits, and water logits (batch, VIEW_COUNT, rows, columns)."""
        features = [tower(add_contrast_planes(views[:, i])) for i, tower in enumerate(self.towers)]
        water = [layer(x) for layer, x in zip(self.segment_water, features, strict=True)]
        return (
            self.classify(torch.cat(features, 1)),
            functional.pixel_shuffle(torch.cat(water, 1), WATER_UPSCALE_FACTOR),
        )


def _build_tower() -> nn.Sequential:
    relu = nn.ReLU
    return nn.Sequential(
        Conv(8, 32, relu, 3, 2),
        Conv(32, 48, relu, 3, 2),
        Conv(48, 48, relu, 3),
        Conv(48, 64, relu, 3, 2),
        Conv(64, 64, relu, 3),
        Conv(64, TOWER_CHANNELS, relu),
    )
