import torch
from torch import nn

from dbf_plugin.network.blocks import Conv
from dbf_plugin.quantization.pruning import prune_inactive_channels


@torch.no_grad()
def test_pruning_removes_inactive_channels_and_preserves_the_output():
    torch.manual_seed(0)
    layers = nn.Sequential(Conv(8, 64, nn.ReLU, 3), nn.Conv2d(64, 8, 1)).eval()
    layers[0][1].bias[torch.arange(64) % 3 > 0] = -10
    features = torch.randn(2, 8, 9, 9)
    expected = layers(features)
    prune_inactive_channels(*layers)
    assert layers[1].in_channels == 32  # 22 active channels, rounded up
    torch.testing.assert_close(layers(features), expected)
