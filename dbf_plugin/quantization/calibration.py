"""Activation statistics of each node of a traced network."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx

from ..arrays import Array
from ..core.model import FEATURE_NAMES
from ..network.detector import CHANNELS, compute_valid_cells, split_sensors
from ..network.screen import build_screen_input

# Percentile of the per-batch extremes. Clipping rare outliers gives a smaller quantization scale.
RANGE_PERCENTILE = 75


class Calibration(fx.Interpreter):
    @torch.no_grad()
    def __init__(self, traced: fx.GraphModule, batches: Iterable[Tensor]) -> None:
        """Each batch is uint8 (batch, height, width, RGB + SAR)."""
        super().__init__(traced)
        self.examples: dict[fx.Node, Tensor] = {}
        self._negated_minima: dict[fx.Node, list[float]] = defaultdict(list)
        self._channel_maxima: dict[fx.Node, list[Array]] = defaultdict(list)
        self._channel_means: dict[fx.Node, list[Array]] = defaultdict(list)
        for pixels in batches:
            optical, sar = split_sensors(pixels)
            inputs = {
                "optical": optical,
                "sar": sar,
                "optical_seen": compute_valid_cells(optical),
                "sar_seen": compute_valid_cells(sar),
                "pixels": build_screen_input(optical, sar),
            } | {
                name: torch.zeros(1, channels, 1, 1)
                for name, channels in zip(FEATURE_NAMES, CHANNELS, strict=True)
            }
            self.run(*(inputs[node.name] for node in traced.graph.find_nodes(op="placeholder")))

    def run_node(self, node: fx.Node) -> Any:
        value = super().run_node(node)
        if isinstance(value, Tensor):
            self.examples[node] = value.new_ones(()).expand(value.shape)
            if self.is_feature_map(node):
                self._negated_minima[node].append(-value.min().item())
                self._channel_maxima[node].append(value.amax((0, 2, 3)).numpy())
                self._channel_means[node].append(value.mean((0, 2, 3)).numpy())
        return value

    def is_feature_map(self, node: fx.Node) -> bool:
        return node in self.examples and self.examples[node].ndim == 4

    def compute_range(self, node: fx.Node) -> tuple[float, float]:
        maxima = np.max(self._channel_maxima[node], 1)
        negated_minimum, maximum = np.percentile(
            [self._negated_minima[node], maxima], RANGE_PERCENTILE, axis=1
        )
        return -negated_minimum, maximum

    def compute_channel_maxima(self, node: fx.Node) -> Array:
        maxima: Array = np.max(self._channel_maxima[node], 0)
        return maxima

    def compute_channel_means(self, node: fx.Node) -> Array:
        means: Array = np.mean(self._channel_means[node], 0)
        return means
