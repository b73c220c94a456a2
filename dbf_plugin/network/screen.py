"""The screening head, which predicts where the detector will find a target."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .blocks import Conv

BACKGROUND_LOGIT = -4.0
# By class id. A bridge scores too high in a tight window, and only a port's middle is marked.
CONTEXT_RADII_CELLS = (3, 8, 0)


class Screen(nn.Module):
    """Reads the optical backbone's features, so that its errors correlate with the detector's."""

    def __init__(self, class_count: int) -> None:
        super().__init__()
        relu = nn.ReLU
        self.upsample = nn.Upsample(scale_factor=2)
        self.stem = nn.Sequential(Conv(4, 16, relu, 3, 2), Conv(16, 16, relu, 3, 2))
        self.reduce = Conv(128, 64, relu)
        self.coarse = nn.Sequential(Conv(256, 64, relu), Conv(64, 64, relu, 3))
        self.middle = nn.Sequential(Conv(128, 64, relu), Conv(64, 48, relu, 3))
        output = nn.Conv2d(32, class_count, 1)
        output.bias = nn.Parameter(torch.full((class_count,), BACKGROUND_LOGIT))
        self.fine = nn.Sequential(Conv(128, 32, relu), Conv(32, 32, relu, 3), output)

    def forward(self, pixels: Tensor, p3: Tensor, p4: Tensor, p5: Tensor) -> Tensor:
        """Return a logit per class and P3 cell. `pixels` are RGB + SAR at half resolution."""
        middle = self.middle(torch.cat([self.reduce(p4), self.upsample(self.coarse(p5))], 1))
        logits: Tensor = self.fine(torch.cat([p3, self.upsample(middle), self.stem(pixels)], 1))
        return logits


def decode_marks(logits: Tensor) -> Tensor:
    """Return (B, 1, rows, columns): the probability that the detector has to run on each cell."""
    marks = []
    for class_id, radius in enumerate(CONTEXT_RADII_CELLS):
        size, plane = 2 * radius + 1, logits[:, class_id : class_id + 1]
        plane = functional.max_pool2d(plane, (1, size), 1, (0, radius))
        marks.append(functional.max_pool2d(plane, (size, 1), 1, (radius, 0)))
    return torch.cat(marks, 1).amax(1, keepdim=True).sigmoid()


def build_screen_input(optical: Tensor, sar: Tensor) -> Tensor:
    """Return RGB + SAR at half resolution."""
    return functional.avg_pool2d(torch.cat([optical, sar], 1), 2)
