"""The building blocks of YOLOv10n."""

import torch
from torch import Tensor, nn

Activation = type[nn.Module]
ACTIVATIONS: dict[str, Activation] = {"relu": nn.ReLU, "silu": nn.SiLU}


class Conv(nn.Sequential):
    """Convolution, batch normalization and activation."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        activation: Activation,
        kernel_size: int = 1,
        stride: int = 1,
        groups: int = 1,
    ) -> None:
        super().__init__(
            nn.Conv2d(
                in_channels,
                out_channels,
                kernel_size,
                stride,
                kernel_size // 2,
                groups=groups,
                bias=False,
            ),
            nn.BatchNorm2d(out_channels, eps=1e-3, momentum=0.03),
            activation(),
        )


def build_depthwise_conv(
    channels: int, activation: Activation, kernel_size: int = 3, stride: int = 1
) -> Conv:
    return Conv(channels, channels, activation, kernel_size, stride, groups=channels)


class Bottleneck(nn.Module):
    def __init__(self, channels: int, activation: Activation, shortcut: bool) -> None:
        super().__init__()
        self.body = nn.Sequential(*(Conv(channels, channels, activation, 3) for _ in range(2)))
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.body(x)
        return x + y if self.shortcut else y


class CompactInvertedBlock(nn.Module):
    """YOLOv10's CIB in its large-kernel form."""

    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        hidden_channels = 2 * channels
        self.expand = nn.Sequential(
            build_depthwise_conv(channels, activation), Conv(channels, hidden_channels, activation)
        )
        self.large = build_depthwise_conv(hidden_channels, nn.Identity, 7)
        self.small = build_depthwise_conv(hidden_channels, nn.Identity, 3)
        self.project = nn.Sequential(
            activation(),
            Conv(hidden_channels, channels, activation),
            build_depthwise_conv(channels, activation),
        )

    def forward(self, x: Tensor) -> Tensor:
        expanded = self.expand(x)
        y: Tensor = self.project(self.large(expanded) + self.small(expanded))
        return x + y


class C2f(nn.Module):
    """Pass half the channels through a chain of blocks, and concatenate every block's output."""

    def __init__(
        self, in_channels: int, out_channels: int, activation: Activation, blocks: list[nn.Module]
    ) -> None:
        super().__init__()
        self.split = Conv(in_channels, out_channels, activation)
        self.blocks = nn.ModuleList(blocks)
        self.join = Conv((2 + len(blocks)) * out_channels // 2, out_channels, activation)

    def forward(self, x: Tensor) -> Tensor:
        bypass, block_input = self.split(x).chunk(2, 1)
        features = [bypass, block_input]
        for block in self.blocks:
            features.append(block(features[-1]))
        y: Tensor = self.join(torch.cat(features, 1))
        return y


def build_c2f(
    in_channels: int,
    out_channels: int,
    activation: Activation,
    depth: int = 1,
    shortcut: bool = True,
) -> C2f:
    blocks: list[nn.Module] = [
        Bottleneck(out_channels // 2, activation, shortcut) for _ in range(depth)
    ]
    return C2f(in_channels, out_channels, activation, blocks)


def build_scdown(in_channels: int, out_channels: int, activation: Activation) -> nn.Sequential:
    """Build YOLOv10's SCDown: a pointwise convolution, then a depthwise one with stride 2."""
    return nn.Sequential(
        Conv(in_channels, out_channels, activation),
        build_depthwise_conv(out_channels, nn.Identity, stride=2),
    )


class SPPF(nn.Module):
    """Fast spatial pyramid pooling: concatenate max pools with kernel sizes 5, 9 and 13."""

    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        self.reduce = Conv(channels, channels // 2, activation)
        self.pool = nn.MaxPool2d(5, 1, 2)
        self.join = Conv(2 * channels, channels, activation)

    def forward(self, x: Tensor) -> Tensor:
        features = [self.reduce(x)]
        for _ in range(3):
            features.append(self.pool(features[-1]))
        y: Tensor = self.join(torch.cat(features, 1))
        return y


class ScaledDotProductAttention(nn.Module):
    """Map packed queries, keys and values to (attention output, values). It has no weights."""

    KEY_DIM = 32
    VALUE_DIM = 64

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.head_count = channels // self.VALUE_DIM
        self.qkv_channels = channels + 2 * self.head_count * self.KEY_DIM

    def forward(self, qkv: Tensor) -> tuple[Tensor, Tensor]:
        split_sizes = [self.KEY_DIM, self.KEY_DIM, self.VALUE_DIM]
        per_head = qkv.reshape(qkv.shape[0], self.head_count, sum(split_sizes), -1)
        query, key, value = torch.split(per_head, split_sizes, 2)
        weights = ((query * self.KEY_DIM**-0.5).transpose(2, 3) @ key).softmax(-1)
        shape = (qkv.shape[0], self.head_count * self.VALUE_DIM, qkv.shape[2], qkv.shape[3])
        attended = (weights @ value.transpose(2, 3)).transpose(2, 3)
        return attended.reshape(shape), value.reshape(shape)


class Attention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.attend = ScaledDotProductAttention(channels)
        self.qkv = Conv(channels, self.attend.qkv_channels, nn.Identity)
        self.position = build_depthwise_conv(channels, nn.Identity)
        self.project = Conv(channels, channels, nn.Identity)

    def forward(self, x: Tensor) -> Tensor:
        attended, value = self.attend(self.qkv(x))
        y: Tensor = self.project(self.position(value) + attended)
        return y


class PSA(nn.Module):
    """Partial self-attention: half the channels attend over the whole tile."""

    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        half_channels = channels // 2
        self.split = Conv(channels, channels, activation)
        self.attention = Attention(half_channels)
        self.feed_forward = nn.Sequential(
            Conv(half_channels, channels, activation), Conv(channels, half_channels, nn.Identity)
        )
        self.join = Conv(channels, channels, activation)

    def forward(self, x: Tensor) -> Tensor:
        bypass, attended = self.split(x).chunk(2, 1)
        attended = attended + self.attention(attended)
        attended = attended + self.feed_forward(attended)
        y: Tensor = self.join(torch.cat([bypass, attended], 1))
        return y
