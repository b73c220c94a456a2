"""Tracing of the network, and lowering of each layer to int8 operators."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor, fx, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from ..core.model import FEATURE_NAMES, OUTPUT_NAMES
from ..network.blocks import Conv, ScaledDotProductAttention
from ..network.detector import DbfYolo
from ..network.sgm import SGM
from .calibration import Calibration
from .graph import GraphBuilder, Quantization
from .screen_graph import MarkDecoder, ScreeningNetwork
from .sparse_head import (
    CandidateSelector,
    FeatureSelector,
    MaskPyramid,
    NeighborhoodGather,
    OutputDecoder,
    SparseDetection,
)

# These have no weights and require float32.
FLOAT_LAYERS = (
    SGM,
    ScaledDotProductAttention,
    MaskPyramid,
    CandidateSelector,
    OutputDecoder,
    MarkDecoder,
)
# At 1, the precision that the activations gain is lost in the next layer's weights.
EQUALIZATION_EXPONENT = 0.5


def quantize_network(network: DbfYolo, batches: Iterable[Tensor]) -> onnx.ModelProto:
    """Return the int8 graph, calibrated on `batches` of representative uint8 pixels."""
    return _quantize_module(SparseDetection(network), batches, OUTPUT_NAMES)


def quantize_screen(network: DbfYolo, batches: Iterable[Tensor]) -> onnx.ModelProto:
    return _quantize_module(ScreeningNetwork(network), batches, ["probability", *FEATURE_NAMES])


def _quantize_module(
    module: nn.Module, batches: Iterable[Tensor], output_names: Sequence[str]
) -> onnx.ModelProto:
    traced = fx.GraphModule(module.eval(), _Tracer().trace(module))
    return _Lowering(traced, Calibration(traced, batches)).build_model(output_names)


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        is_custom_leaf = isinstance(
            module, (Conv, FeatureSelector, NeighborhoodGather, *FLOAT_LAYERS)
        )
        return is_custom_leaf or super().is_leaf_module(module, name)


class _Lowering:
    def __init__(self, traced: fx.GraphModule, calibration: Calibration) -> None:
        self.traced, self.calibration, self.graph = traced, calibration, GraphBuilder()

    def build_model(self, output_names: Sequence[str]) -> onnx.ModelProto:
        values: dict[Any, Any] = {}
        *nodes, output = self.traced.graph.nodes
        for node in nodes:
            value = self._lower_node(node, *fx.map_arg(node.args, values.__getitem__))
            if (
                isinstance(value, str)
                and self.calibration.is_feature_map(node)
                and output not in node.users
            ):
                value = self.graph.add_quantize(
                    value, self._get_channel_count(node), self._compute_quantization(node)
                )
            values[node] = value
        outputs: Any = fx.map_arg(output.args[0], values.__getitem__)
        return self.graph.build_model(dict(zip(output_names, outputs, strict=False)))

    def _lower_node(self, node: fx.Node, *arguments: Any) -> Any:
        """Return a `QuantizedTensor`, the name of an unquantized tensor, or a list of either."""
        graph, layer = self.graph, self._get_layer(node)
        if node.op == "placeholder":
            is_optional = node.name in FEATURE_NAMES
            return graph.add_input(node.name, self._get_channel_count(node), is_optional)
        if isinstance(layer, FLOAT_LAYERS):
            examples = [self.calibration.examples[source] for source in node.all_input_nodes]
            outputs = graph.add_float_module(layer, list(arguments), examples)
            return outputs if len(outputs) > 1 else outputs[0]
        x = arguments[0]
        if self._is_clamp(node) or isinstance(layer, nn.Identity):
            return x
        if isinstance(layer, Conv):
            convolution, batch_norm, _ = layer
            layer = fuse_conv_bn_eval(convolution, batch_norm)  # type: ignore[arg-type, type-var]
        elif layer == "mean":
            layer = nn.Conv2d(x.channels, 1, 1, bias=False)
            nn.init.constant_(layer.weight, 1 / x.channels)
        match layer:
            case nn.Conv2d():
                means = self.calibration.compute_channel_means(node.all_input_nodes[0])
                return graph.add_convolution(x, layer, means, self._equalize_channels(node))
            case nn.MaxPool2d(kernel_size=int(kernel_size)):
                return graph.add_max_pool(x, kernel_size)
            case nn.Upsample():
                return graph.add_upsample(x)
            case NeighborhoodGather():
                return graph.add_gather(*arguments)
            case "chunk":
                return [graph.add_channel_half(x, half_index) for half_index in range(2)]
            case "sigmoid":
                return graph.add_elementwise("Sigmoid", [x], Quantization.from_range(0, 1))
            case torch.cat:
                return graph.add_concat(x)
            case FeatureSelector():
                return graph.add_selection(*arguments)
            case operator.getitem:
                return x[arguments[1]]
            case operator.mul:
                return graph.add_elementwise(
                    "Mul", list(arguments), self._compute_quantization(node)
                )
            case operator.add:
                return graph.add_elementwise(
                    "Add", list(arguments), self._compute_quantization(node)
                )
            case operator.sub:
                scale, zero_point = arguments[1].quantization
                negated = arguments[1]._replace(quantization=Quantization(-scale, zero_point))
                return graph.add_elementwise("Add", [x, negated], self._compute_quantization(node))
        raise NotImplementedError(f"layer {layer} has no int8 lowering")

    def _get_layer(self, node: fx.Node) -> object:
        is_module = node.op == "call_module"
        return self.traced.get_submodule(str(node.target)) if is_module else node.target

    def _get_channel_count(self, node: fx.Node) -> int:
        return self.calibration.examples[node].shape[1]

    def _is_clamp(self, node: fx.Node) -> bool:
        """A clamp needs no operator: the preceding layer takes its range and saturates."""
        return isinstance(self._get_layer(node), nn.ReLU) or node.target == "clamp"

    def _equalize_channels(self, node: fx.Node) -> Quantization:
        """Give low-range channels a smaller scale, if every consumer can absorb it."""
        quantization = self._compute_quantization(node)
        consumers = [self._get_layer(user) for user in node.users]
        if quantization.zero_point or not all(
            consumer is torch.cat or isinstance(consumer, Conv | nn.Conv2d)
            for consumer in consumers
        ):
            return quantization
        range_fractions = (
            self.calibration.compute_channel_maxima(node) / (255 * quantization.scale)
        ).clip(0.02, 1)
        return Quantization(
            quantization.scale * range_fractions**EQUALIZATION_EXPONENT, quantization.zero_point
        )

    def _compute_quantization(self, node: fx.Node) -> Quantization:
        range_node = next(filter(self._is_clamp, node.users), node)
        value_range: Any = (
            range_node.args[1:]
            if range_node.target == "clamp"
            else self.calibration.compute_range(range_node)
        )
        return Quantization.from_range(*value_range)
