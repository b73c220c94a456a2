"""The tank verifier, which scores each of the detector's tanks again from optical views."""

import torch
from torch import Tensor, nn

from ..geometry.views import TANK_VIEW_PX, VIEW_COUNT
from .blocks import Conv
from .verifier_layers import TOWER_STRIDE, add_contrast_planes, average_rotations

TOWER_CHANNELS, HIDDEN_CHANNELS = 48, 64


class TankVerifierNet(nn.Module):
    """Much smaller than the other verifiers, because a tank farm has hundreds of candidates."""

    def __init__(self) -> None:
        super().__init__()
        self.towers = nn.ModuleList(_build_tower() for _ in range(VIEW_COUNT))
        self.classify = nn.Sequential(
            nn.Conv2d(VIEW_COUNT * TOWER_CHANNELS, HIDDEN_CHANNELS, TANK_VIEW_PX // TOWER_STRIDE),
            nn.ReLU(),
            nn.Conv2d(HIDDEN_CHANNELS, 1, 1),
            nn.Flatten(0),
        )

    def forward(self, views: Tensor) -> Tensor:
        """Map uint8 (batch, VIEW_COUNT, TANK_VIEW_PX, TANK_VIEW_PX, RGB) to one logit per tank."""
        return average_rotations(self.compute_logits, views)

    def compute_logits(self, views: Tensor) -> Tensor:
        features = [tower(add_contrast_planes(views[:, i])) for i, tower in enumerate(self.towers)]
        logits: Tensor = self.classify(torch.cat(features, 1))
        return logits


def _build_tower() -> nn.Sequential:
    relu = nn.ReLU
    return nn.Sequential(
        Conv(6, 32, relu, 3, 2),
        Conv(32, 32, relu, 3),
        Conv(32, TOWER_CHANNELS, relu, 3, 2),
        Conv(TOWER_CHANNELS, TOWER_CHANNELS, relu, 3),
        Conv(TOWER_CHANNELS, TOWER_CHANNELS, relu, 3, 2),
    )
