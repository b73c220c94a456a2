"""Removes the channels that training has switched off."""

import torch
from torch import nn

# A channel is inactive if its ReLU needs a value this many standard deviations from the mean.
MIN_INACTIVE_DEVIATIONS = 4
# The fast int8 kernels write this many channels at a time.
CHANNEL_MULTIPLE = 16


@torch.no_grad()
def prune_inactive_channels(producer: nn.Module, consumer: nn.Module) -> None:
    """Prune in place the channels between a `Conv` with ReLU and the `Conv2d` that reads it."""
    convolution, batch_norm, _ = producer.children()
    assert isinstance(convolution, nn.Conv2d) and isinstance(batch_norm, nn.BatchNorm2d)
    assert isinstance(consumer, nn.Conv2d)
    maxima = batch_norm.bias + MIN_INACTIVE_DEVIATIONS * batch_norm.weight.abs()
    count = -(-max(int((maxima > 0).sum()), 1) // CHANNEL_MULTIPLE) * CHANNEL_MULTIPLE
    indices = maxima.topk(count).indices.sort().values
    for tensor in (convolution.weight, *batch_norm.parameters(), *batch_norm.buffers()):
        if tensor.ndim:
            tensor.data = tensor[indices]
    consumer.weight.data = consumer.weight[:, indices]
    convolution.out_channels = batch_norm.num_features = consumer.in_channels = count
