"""Upsamples patches on the torch device, which saves CPU time and 75% of the transfer."""

import torch
from torch import Tensor
from torch.nn import functional

from ..arrays import Array
from ..preprocessing.patch import NetworkInput, Patch


def resample_on_device(device: torch.device, network_input: NetworkInput) -> Tensor:
    """Return the equivalent of `NetworkInput.to_pixels`; on MPS it stays on the host."""
    if device.type == "mps":  # MPS has no bicubic grid_sample, and is not thread-safe
        return torch.from_numpy(network_input.to_pixels())
    pixels = torch.zeros(*network_input.shape, 4, dtype=torch.uint8, device=device)
    for patch, bands in ((network_input.optical, slice(3)), (network_input.sar, slice(3, 4))):
        if patch:
            pixels[..., bands] = _resample_patch(device, patch)
    return pixels


def _resample_patch(device: torch.device, patch: Patch) -> Tensor:
    def upload_array(array: Array) -> Tensor:
        tensor = torch.from_numpy(array)
        tensor = tensor.pin_memory() if device.type == "cuda" else tensor
        return tensor.to(device, non_blocking=True).permute(2, 0, 1)[None].float()

    image, cell_px = upload_array(patch.image), patch.cell_px
    mesh = upload_array(2 * patch.mesh / patch.image.shape[1::-1] - 1)
    positions = functional.interpolate(mesh, scale_factor=cell_px, mode="bilinear")
    positions = positions[..., cell_px:-cell_px, cell_px:-cell_px].permute(0, 2, 3, 1)
    values = functional.grid_sample(image, positions, "bicubic", "border", align_corners=False)
    nearest = functional.grid_sample(image[:, :1], positions, "nearest", align_corners=False)
    valid_mask = nearest.sign()  # 0 is nodata
    return (values.round().clamp(1, 255) * valid_mask)[0].permute(1, 2, 0)
