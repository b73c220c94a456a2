"""Modules that fuse the optical and SAR features of one pyramid level."""

import torch
from torch import Tensor, nn

from .blocks import Activation, Conv, build_depthwise_conv


class AGD(nn.Module):
    """Adaptive gated dual-modal fusion (paper, equations 11 to 18)."""

    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        self.align_optical = Conv(channels, channels, activation)
        self.align_sar = Conv(channels, channels, activation)
        self.gate = nn.Sequential(
            build_depthwise_conv(2 * channels, activation),
            Conv(2 * channels, channels // 4, activation),
            nn.Conv2d(channels // 4, channels, 1),
        )
        self.refine = nn.Sequential(
            Conv(channels, channels, activation, 3), nn.Conv2d(channels, channels, 1)
        )
        self.residual = nn.Conv2d(2 * channels, channels, 1, bias=False)

    def forward(self, optical: Tensor, sar: Tensor) -> tuple[Tensor, Tensor]:
        """Return the fused features, and the gate's SAR weight averaged over the channels."""
        optical, sar = self.align_optical(optical), self.align_sar(sar)
        concatenated = torch.cat([optical, sar], 1)
        sar_weight = self.gate(concatenated).sigmoid()
        fused: Tensor = self.refine(optical + sar_weight * (sar - optical)) + self.residual(
            concatenated
        )
        return fused, sar_weight.mean(1, keepdim=True)


class ConcatFusion(nn.Module):
    """Concatenation and a pointwise convolution, which replace AGD in the ablation."""

    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        self.join = Conv(2 * channels, channels, activation)

    def forward(self, optical: Tensor, sar: Tensor) -> tuple[Tensor, Tensor]:
        """Return the fused features, and a SAR weight of NaN because there is no gate."""
        return self.join(torch.cat([optical, sar], 1)), torch.full_like(sar[:, :1], torch.nan)
