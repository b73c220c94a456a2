"""The port verifier, which scores each of the detector's ports again from one sensor's view."""

import torch
from torch import Tensor, nn

from ..core.sensors import MODALITIES
from .blocks import Bottleneck, Conv
from .verifier_layers import average_rotations

FEATURE_CHANNELS, STRIDE = 128, 16


class PortVerifierNet(nn.Module):
    """`encoder` is distilled from a general image model; a few hundred ports cannot train it."""

    def __init__(self) -> None:
        super().__init__()
        relu = nn.ReLU
        self.encoder = nn.Sequential(
            Conv(3, 24, relu, 3, 2),
            Conv(24, 48, relu, 3, 2),
            Conv(48, 48, relu, 3),
            Conv(48, 80, relu, 3, 2),
            Bottleneck(80, relu, shortcut=True),
            Conv(80, FEATURE_CHANNELS, relu, 3, 2),
            Bottleneck(FEATURE_CHANNELS, relu, shortcut=True),
        )
        self.classify = nn.Linear(2 * FEATURE_CHANNELS, len(MODALITIES))

    def forward(self, views: Tensor) -> Tensor:
        """Map uint8 (batch, PORT_VIEW_PX, PORT_VIEW_PX, 3) to a logit for each of `MODALITIES`.

        A SAR view has three equal bands. The logits are averaged with a rotation by 180 degrees.
        """
        return average_rotations(
            lambda x: self.classify(pool_features(self.encode_views(x))), views
        )

    def encode_views(self, views: Tensor) -> Tensor:
        features: Tensor = self.encoder(views.permute(0, 3, 1, 2).float() * (4 / 255) - 2)
        return features


def pool_features(features: Tensor) -> Tensor:
    """Return the mean over the cells of the port's box, and the mean over the whole view."""
    return torch.cat([features[..., 1:-1, 1:-1].mean((2, 3)), features.mean((2, 3))], 1)
