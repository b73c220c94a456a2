"""The parts that the verifiers share."""

from collections.abc import Callable

import torch
from torch import Tensor

TOWER_STRIDE = 8
MIN_VARIANCE = 0.03**2


def average_rotations(compute_logits: Callable[[Tensor], Tensor], views: Tensor) -> Tensor:
    """Average the logits of `views` (batch, ..., rows, columns, bands) at 0 and 180 degrees.

    That gains as much as all four mirrorings do. Beside nodata, the two logits can differ by 4.
    """
    logits = compute_logits(torch.cat([views, views.flip(views.ndim - 3, views.ndim - 2)]))
    return logits.reshape(2, -1, *logits.shape[1:]).mean(0)


def add_contrast_planes(pixels: Tensor) -> Tensor:
    """Append a standardized copy of each band, in which a faint deck is as clear as any other."""
    planes = pixels.permute(0, 3, 1, 2).float().contiguous() * (1 / 255)
    valid_mask = planes.sign()
    counts = valid_mask.sum((2, 3), keepdim=True) + 1
    centered = (planes - planes.sum((2, 3), keepdim=True) / counts) * valid_mask
    variances = (centered * centered).sum((2, 3), keepdim=True) / counts
    stacked = torch.cat([4 * planes - 2, centered / (variances + MIN_VARIANCE).sqrt()], 1)
    return stacked.contiguous(memory_format=torch.channels_last)
