"""SGM and AGD compared with a NumPy implementation of the paper's equations."""

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

from dbf_plugin.network import sgm
from dbf_plugin.network.fusion import AGD


def get_sliding_windows(image, size, mode="edge"):
    padding = [(0, 0)] * (image.ndim - 2) + [(size // 2,) * 2] * 2
    return sliding_window_view(np.pad(image, padding, mode), (size, size), (-2, -1))


def test_sgm_follows_equations_1_to_10():
    image = np.random.default_rng(0).random((20, 24))
    neighborhoods = get_sliding_windows(image, sgm.LEE_WINDOW)
    mean, variance = neighborhoods.mean((2, 3)), neighborhoods.var((2, 3))
    denoised = mean + variance / (variance + sgm.NOISE_VARIANCE) * (image - mean)
    gaussian = np.array([[1, 2, 1], [2, 4, 2], [1, 2, 1]]) / 16
    sobel = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    smooth = get_sliding_windows((get_sliding_windows(denoised, 3) * gaussian).sum((2, 3)), 3)
    gx, gy = (smooth * sobel).sum((2, 3)), (smooth * sobel.T).sum((2, 3))

    actual = sgm.SGM()(torch.tensor(image)[None, None])[0].numpy()

    np.testing.assert_allclose(actual[0], denoised, atol=1e-9)
    np.testing.assert_allclose(actual[1], np.hypot(gx, gy), atol=1e-9)
    has_direction = np.hypot(gx, gy) > sgm.MIN_GRADIENT_MAGNITUDE
    assert has_direction.mean() > 0.95
    np.testing.assert_allclose(
        actual[2][has_direction] * np.pi, np.arctan2(gx, gy)[has_direction], atol=1e-3
    )


@pytest.mark.parametrize("level", [0, 0.37])
def test_sgm_gradient_is_zero_for_a_constant_image(level):
    assert sgm.SGM()(torch.full((1, 1, 9, 9), float(level)))[0, 1:].abs().max() < 1e-4


def test_sgm_is_invariant_to_tiling():
    image = torch.rand(1, 1, 40, 40, generator=torch.manual_seed(0))
    torch.testing.assert_close(
        sgm.SGM()(image)[..., :16, :16], sgm.SGM()(image[..., :20, :20])[..., :16, :16]
    )


def apply_convolution(layer, x):
    weight = layer.weight.numpy()
    patches = get_sliding_windows(x, weight.shape[-1], "constant")
    if layer.groups > 1:
        return np.einsum("chwij,cij->chw", patches, weight[:, 0])
    bias = 0 if layer.bias is None else layer.bias.numpy()[:, None, None]
    return np.einsum("chwij,ocij->ohw", patches, weight) + bias


def apply_conv_block(block, x):
    norm = block[1]
    mean, variance, gain, bias = (
        t.numpy()[:, None, None]
        for t in (norm.running_mean, norm.running_var, norm.weight, norm.bias)
    )
    return np.maximum(
        (apply_convolution(block[0], x) - mean) / np.sqrt(variance + norm.eps) * gain + bias, 0
    )


@torch.no_grad()
def test_agd_follows_equations_11_to_18():
    torch.manual_seed(0)
    agd = AGD(8, torch.nn.ReLU).double().eval()
    for name, tensor in agd.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(0.5 if "running_var" in name else -1, 1)
    optical, sar = np.random.default_rng(0).normal(size=(2, 8, 5, 6))

    optical_aligned = apply_conv_block(agd.align_optical, optical)
    sar_aligned = apply_conv_block(agd.align_sar, sar)
    concatenated = np.concatenate([optical_aligned, sar_aligned])
    logits = apply_convolution(
        agd.gate[2], apply_conv_block(agd.gate[1], apply_conv_block(agd.gate[0], concatenated))
    )
    gate = 1 / (1 + np.exp(-logits))
    fused = gate * sar_aligned + (1 - gate) * optical_aligned
    expected = apply_convolution(
        agd.refine[1], apply_conv_block(agd.refine[0], fused)
    ) + apply_convolution(agd.residual, concatenated)

    features, sar_weight = agd(torch.tensor(optical[None]), torch.tensor(sar[None]))
    np.testing.assert_allclose(features[0], expected, atol=1e-9)
    np.testing.assert_allclose(sar_weight[0, 0], gate.mean(0), atol=1e-9)
