"""Muon for the convolutions' weights, AdamW for everything else."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from .schedule import Schedule

MOMENTUM = 0.9
WEIGHT_DECAY = 0.05
MAX_GRADIENT_NORM = 10
# The quintic iteration published with Muon; it drives every singular value towards 1.
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)


class Optimizer:
    """Batches kernels of equal shape; torch's Muon accepts only matrices, one at a time.

    The network must be in channels-last layout, so that a kernel can be viewed as a matrix.
    """

    def __init__(self, network: nn.Module, precision: torch.dtype) -> None:
        self.precision = precision
        self.parameters = [
            parameter for parameter in network.parameters() if parameter.requires_grad
        ]
        self.gradients = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.kernels: dict[torch.Size, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        adam_parameters = []
        for parameter, gradient in zip(self.parameters, self.gradients, strict=True):
            parameter.grad = gradient
            if parameter.ndim == 4 and min(parameter.shape[:2]) >= 16:
                matrix = _view_as_matrix(parameter)
                self.kernels[matrix.shape].append((matrix, _view_as_matrix(gradient)))
            else:
                adam_parameters.append(parameter)
        self.velocity = {
            shape: self.gradients[0].new_zeros(len(group), *shape)
            for shape, group in self.kernels.items()
        }
        self.adam = torch.optim.AdamW(
            adam_parameters, betas=(MOMENTUM, 0.99), weight_decay=0, fused=True
        )

    @torch.no_grad()
    def step(self, stream_gradients: Sequence[Sequence[Tensor]], learning_rate: float) -> None:
        """Apply the sum of `stream_gradients`, each of which has one gradient per parameter."""
        torch._foreach_copy_(self.gradients, list(stream_gradients[0]))
        for stream in stream_gradients[1:]:
            torch._foreach_add_(self.gradients, list(stream))
        torch.nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM)
        self.adam.param_groups[0]["lr"] = learning_rate
        self.adam.step()
        for shape, group in self.kernels.items():
            weights, gradients = zip(*group, strict=True)
            stacked = torch.stack(gradients)
            velocity = self.velocity[shape].lerp_(stacked, 1 - MOMENTUM)
            updates = orthogonalize_matrices(stacked.lerp_(velocity, MOMENTUM).to(self.precision))
            # Match the RMS of an Adam update, so that both share one learning rate.
            scale = 0.2 * max(shape) ** 0.5
            torch._foreach_mul_(weights, 1 - learning_rate * WEIGHT_DECAY)
            torch._foreach_add_(
                weights, stacked.copy_(updates).unbind(), alpha=-learning_rate * scale
            )


def start_training(network: nn.Module, device: torch.device, schedule: Schedule) -> None:
    """Set the layout that `Optimizer` requires, and each layer's mode."""
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.train(not schedule.freeze_batch_norm)


def minimize_loss(
    network: nn.Module, compute_loss: Callable[[], Tensor], schedule: Schedule
) -> None:
    """Train a small network on the CPU, and leave it in evaluation mode."""
    start_training(network, torch.device("cpu"), schedule)
    optimizer = Optimizer(network, torch.float32)
    for step, progress in schedule.iterate_steps():
        gradients = torch.autograd.grad(compute_loss(), optimizer.parameters)
        optimizer.step([gradients], schedule.compute_learning_rate(step, progress))
    network.eval()


def _view_as_matrix(kernel: Tensor) -> Tensor:
    return kernel.detach().permute(0, 2, 3, 1).view(len(kernel), -1)


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalize_matrices(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    x: Tensor = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
