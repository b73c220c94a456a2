"""The detection head, and the decoding of its output into boxes."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..geometry.footprints import LOG_WIDTH, PARAMETER_COUNT, RADII
from .blocks import Activation, Conv, build_depthwise_conv

STRIDES = (8, 16, 32)
BIN_COUNT = 16
# Bin 0 represents a distance of -1 cell. A 30 m tank is smaller than a cell, so the center of
# the cell that predicts it may lie outside its box.
BIN_OFFSET = 1
HIDDEN_CHANNELS = 64
FOOTPRINT_CHANNELS = 32


class Prediction(NamedTuple):
    """A head's output for every cell of every pyramid level, finest level first."""

    ltrb_logits: Tensor  # batch, 4 (left, top, right, bottom), BIN_COUNT, cells
    class_logits: Tensor  # batch, classes, cells
    centers: Tensor  # 2 (x, y), cells; pixels
    strides: Tensor  # cells
    footprints: Tensor | None = None  # batch, PARAMETER_COUNT, cells

    def decode_boxes(self) -> Tensor:
        """Decode the boxes as (batch, 4, cells): x1, y1, x2, y2 in pixels."""
        bins = torch.arange(BIN_COUNT, device=self.strides.device, dtype=torch.float32) - BIN_OFFSET
        ltrb_distances = (self.ltrb_logits.softmax(2) * bins[:, None]).sum(2) * self.strides
        return torch.cat(
            [self.centers - ltrb_distances[:, :2], self.centers + ltrb_distances[:, 2:]], 1
        )


class Head(nn.Module):
    def __init__(
        self,
        channels: tuple[int, ...],
        class_count: int,
        activation: Activation,
        with_footprints: bool,
    ) -> None:
        super().__init__()
        self.sides = nn.ModuleList(_build_box_branch(count, activation) for count in channels)
        self.classes = nn.ModuleList(
            _build_class_branch(count, class_count, activation) for count in channels
        )
        self.footprints = nn.ModuleList(
            _build_footprint_branch(count, activation) for count in channels if with_footprints
        )

    def forward(self, features: list[Tensor]) -> Prediction:
        def run_branches(branches: nn.ModuleList) -> Tensor:
            outputs = [
                branch(feature).flatten(2)
                for branch, feature in zip(branches, features, strict=True)
            ]
            return torch.cat(outputs, 2).float()

        cells = torch.cat(
            [
                build_cell_table(feature, stride)
                for feature, stride in zip(features, STRIDES, strict=True)
            ],
            1,
        )
        ltrb_logits = torch.unflatten(run_branches(self.sides), 1, (4, BIN_COUNT))
        footprints = run_branches(self.footprints) if self.footprints else None
        return Prediction(ltrb_logits, run_branches(self.classes), cells[:2], cells[2], footprints)


def build_cell_table(feature: Tensor, stride: int) -> Tensor:
    """Return (3, cells): each cell's center x, center y and stride, in pixels."""
    center_y, center_x = (
        (torch.arange(size, device=feature.device).float() + 0.5) * stride
        for size in feature.shape[2:]
    )
    y, x = torch.meshgrid(center_y, center_x, indexing="ij")
    return torch.stack([x, y, torch.full_like(x, stride)]).flatten(1)


def _build_box_branch(channels: int, activation: Activation) -> nn.Sequential:
    output = nn.Conv2d(HIDDEN_CHANNELS, 4 * BIN_COUNT, 1)
    # Initialize to small boxes: the assigner weights by IoU, and tanks are small.
    prior = -0.8 * (torch.arange(BIN_COUNT) - BIN_OFFSET - 0.5).abs()
    output.bias = nn.Parameter(prior.repeat(4))
    return nn.Sequential(
        Conv(channels, HIDDEN_CHANNELS, activation, 3),
        Conv(HIDDEN_CHANNELS, HIDDEN_CHANNELS, activation, 3),
        output,
    )


def _build_footprint_branch(channels: int, activation: Activation) -> nn.Sequential:
    output = nn.Conv2d(FOOTPRINT_CHANNELS, PARAMETER_COUNT, 1)
    prior = torch.zeros(PARAMETER_COUNT)
    prior[LOG_WIDTH], prior[RADII] = 2.0, 0.8  # a deck of 7 pixels; an outline near its box
    output.bias = nn.Parameter(prior)
    return nn.Sequential(
        Conv(channels, FOOTPRINT_CHANNELS, activation, 3),
        Conv(FOOTPRINT_CHANNELS, FOOTPRINT_CHANNELS, activation, 3),
        output,
    )


def _build_class_branch(channels: int, class_count: int, activation: Activation) -> nn.Sequential:
    output = nn.Conv2d(HIDDEN_CHANNELS, class_count, 1)
    output.bias = nn.Parameter(torch.full((class_count,), -6.0))  # nearly every cell is background
    return nn.Sequential(
        build_depthwise_conv(channels, activation),
        Conv(channels, HIDDEN_CHANNELS, activation),
        build_depthwise_conv(HIDDEN_CHANNELS, activation),
        Conv(HIDDEN_CHANNELS, HIDDEN_CHANNELS, activation),
        output,
    )
