"""A very small fully convolutional network, for the cloud mask."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .blocks import Conv


class ContextNet(nn.Module):
    """Maps (B, inputs, H, W) to logits (B, outputs, H / 4, W / 4). H and W are multiples of 16.

    It has no global operator, and its receptive field has a radius of under 48 pixels, so with that
    margin its output does not depend on the window.
    """

    def __init__(self, inputs: int, outputs: int, widths: tuple[int, int, int, int]) -> None:
        super().__init__()
        stem, fine, middle, coarse = widths
        self.fine = nn.Sequential(
            Conv(inputs, stem, nn.ReLU, 3, 2), Conv(stem, fine, nn.ReLU, 3, 2)
        )
        self.middle = nn.Sequential(
            Conv(fine, middle, nn.ReLU, 3, 2), Conv(middle, middle, nn.ReLU, 3)
        )
        self.coarse = nn.Sequential(
            Conv(middle, coarse, nn.ReLU, 3, 2),
            Conv(coarse, coarse, nn.ReLU, 3),
            Conv(coarse, middle, nn.ReLU),
        )
        self.merge = Conv(middle, fine, nn.ReLU)
        self.output = nn.Sequential(Conv(fine, fine, nn.ReLU), nn.Conv2d(fine, outputs, 1))

    def forward(self, image: Tensor) -> Tensor:
        fine = self.fine(image.contiguous(memory_format=torch.channels_last))
        middle = self.middle(fine)
        middle = middle + functional.interpolate(self.coarse(middle), scale_factor=2)
        logits: Tensor = self.output(
            fine + functional.interpolate(self.merge(middle), scale_factor=2)
        )
        return logits
