"""The SAR gradient enhancement module (paper, equations 1 to 10)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

LEE_WINDOW = 5
# A constant, since an estimate per tile would make results depend on the tiling.
NOISE_VARIANCE = 0.005
# Below this magnitude the direction is rounding noise, so it is attenuated to zero.
MIN_GRADIENT_MAGNITUDE = 0.02
# Keeps exactly horizontal edges on one side of the arctangent's branch cut in every runtime.
BRANCH_CUT_OFFSET = 1.7e-5


def _apply_separable_filter(
    image: Tensor, kernel_x: tuple[int, int, int], kernel_y: tuple[int, int, int]
) -> Tensor:
    """Correlate with a 3x3 kernel by shifted sums, which is faster than conv2d on a CPU."""
    padded = functional.pad(image, (1, 1, 1, 1), mode="replicate")
    row_filtered = _compute_weighted_sum(
        kernel_x, (padded[..., :-2], padded[..., 1:-1], padded[..., 2:])
    )
    return _compute_weighted_sum(
        kernel_y, (row_filtered[:, :, :-2], row_filtered[:, :, 1:-1], row_filtered[:, :, 2:])
    )


def _compute_weighted_sum(weights: tuple[int, ...], terms: tuple[Tensor, ...]) -> Tensor:
    first, *rest = (t if w == 1 else t * w for w, t in zip(weights, terms, strict=True) if w)
    return sum(rest, first)


def _compute_local_mean(image: Tensor) -> Tensor:
    padded = functional.pad(image, (LEE_WINDOW // 2,) * 4, mode="replicate")
    row_filtered = functional.avg_pool2d(padded, (1, LEE_WINDOW), 1)
    return functional.avg_pool2d(row_filtered, (LEE_WINDOW, 1), 1)


class SGM(nn.Module):
    """Map one SAR channel to Lee-filtered intensity, gradient magnitude and direction / pi."""

    def forward(self, sar: Tensor) -> Tensor:
        mean = _compute_local_mean(sar)
        variance = (_compute_local_mean(sar * sar) - mean * mean).clamp(min=0)
        denoised = mean + variance / (variance + NOISE_VARIANCE) * (sar - mean)
        smoothed = _apply_separable_filter(denoised, (1, 2, 1), (1, 2, 1)) / 16
        gx = _apply_separable_filter(smoothed, (-1, 0, 1), (1, 2, 1))
        gy = _apply_separable_filter(smoothed, (1, 2, 1), (-1, 0, 1))
        magnitude = (gx * gx + gy * gy).sqrt()
        attenuation = (magnitude / MIN_GRADIENT_MAGNITUDE).clamp(max=1)
        # Equals atan2(gx, gy) / pi, whose ONNX form is slower than the rest of this module.
        gx = gx + BRANCH_CUT_OFFSET
        direction = ((gx * 1e12).clamp(-0.5, 0.5) - (gy / gx).atan() / math.pi) * attenuation
        return torch.cat([denoised, magnitude, direction], 1)
