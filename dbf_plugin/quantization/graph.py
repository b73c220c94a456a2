"""A builder of ONNX Runtime's quantized operators, on NHWC tensors."""

from typing import Any, NamedTuple, Self

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from ..arrays import Array
from ..network.onnx_export import OPSET, export_onnx

RUNTIME_DOMAIN = "com.microsoft"
# With 8-bit weights, a CPU without VNNI would overflow its 16-bit sums of two products.
MAX_WEIGHT = 64
# The fast kernels read four input channels at a time.
CHANNEL_ALIGNMENT = 4


class Quantization(NamedTuple):
    """real = (uint8 - zero_point) * scale. Both may be per-channel for a convolution's input."""

    scale: Array
    zero_point: Array

    @classmethod
    def from_range(cls, low: float, high: float) -> Self:
        scale = max(max(high, 0) - min(low, 0), 1e-6) / 255
        return cls(np.array(scale, np.float32), np.array(round(-min(low, 0) / scale), np.uint8))


class QuantizedTensor(NamedTuple):
    name: str
    quantization: Quantization
    channels: int


class GraphBuilder:
    def __init__(self) -> None:
        self._graph = helper.make_graph([], "eight_bit", [], [])
        self._constant_names: dict[tuple[str, tuple[int, ...], bytes], str] = {}

    def build_model(self, outputs: dict[str, QuantizedTensor | str]) -> onnx.ModelProto:
        for name, x in outputs.items():
            source, dtype = (
                (x, TensorProto.FLOAT) if isinstance(x, str) else (x.name, TensorProto.UINT8)
            )
            self._graph.node.append(helper.make_node("Identity", [source], [name]))
            self._graph.output.append(helper.make_tensor_value_info(name, dtype, None))
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=8)

    def add_input(self, name: str, channels: int, is_optional: bool) -> QuantizedTensor:
        """Add a uint8 input that represents 0 to 1. An optional one defaults to one pixel of 0."""
        channels += _count_padding_channels(channels)
        if is_optional:
            default = np.zeros((1, 1, 1, channels), np.uint8)
            self._graph.initializer.append(numpy_helper.from_array(default, name))
        shape: list[int | str] = [1, f"{name}_height", f"{name}_width", channels]
        self._graph.input.append(helper.make_tensor_value_info(name, TensorProto.UINT8, shape))
        return QuantizedTensor(name, Quantization.from_range(0, 1), channels)

    def add_convolution(
        self, x: QuantizedTensor, layer: nn.Conv2d, input_means: Array, quantization: Quantization
    ) -> QuantizedTensor:
        """Add `layer`, using per-channel `input_means` to correct the weight rounding bias."""
        weight = layer.weight.detach().double().numpy()
        bias = 0 if layer.bias is None else layer.bias.detach().double().numpy()

        def broadcast_to_inputs(values: Array) -> Array:
            per_channel = np.broadcast_to(values, layer.in_channels).astype(float)
            return per_channel.reshape(layer.groups, -1, 1, 1)

        scaled_weight = weight * broadcast_to_inputs(x.quantization.scale)
        scales = np.maximum(np.abs(scaled_weight).max((1, 2, 3)) / MAX_WEIGHT, np.abs(bias) / 2**28)
        scales = np.maximum(scales, 1e-20)
        scaled_weight /= scales[:, None, None, None]
        rounded_weight = scaled_weight.round()
        # QLinearConv takes one zero point; the bias compensates for a concatenation's others.
        zero_point = x.quantization.zero_point.min()
        bias_corrections = (scaled_weight - rounded_weight) * broadcast_to_inputs(
            input_means / x.quantization.scale
        )
        bias_corrections -= rounded_weight * broadcast_to_inputs(
            x.quantization.zero_point - zero_point
        )
        padding_channels = x.channels - layer.in_channels
        name = self._add_node(
            "QLinearConv",
            [
                *(x.name, np.float32(1), zero_point),
                np.pad(rounded_weight, [(0, 0), (0, padding_channels), (0, 0), (0, 0)]).astype(
                    np.int8
                ),
                *(
                    (scales / quantization.scale).astype(np.float32),
                    np.int8(0),
                    np.float32(1),
                    quantization.zero_point,
                ),
                (bias / scales + bias_corrections.sum((1, 2, 3))).round().astype(np.int32),
            ],
            domain=RUNTIME_DOMAIN,
            channels_last=1,
            strides=layer.stride,
            pads=layer.padding * 2,
            group=layer.groups,
        )
        return QuantizedTensor(name, quantization, layer.out_channels)

    def add_elementwise(
        self, operator: str, operands: list[QuantizedTensor], quantization: Quantization
    ) -> QuantizedTensor:
        """Add the elementwise operator QLinear<operator>."""
        inputs = [value for x in operands for value in (x.name, *x.quantization)]
        name = self._add_node(f"QLinear{operator}", [*inputs, *quantization], domain=RUNTIME_DOMAIN)
        return QuantizedTensor(name, quantization, operands[0].channels)

    def add_selection(
        self, image: QuantizedTensor, computed: QuantizedTensor, provided: QuantizedTensor
    ) -> QuantizedTensor:
        """Select `computed` if `image` has several rows. `provided` must share its quantization."""
        height = self._add_node("Shape", [image.name], start=1, end=2)
        is_computed = self._add_node("Greater", [height, np.array([1])])
        branches = {
            f"{branch}_branch": helper.make_graph(
                [helper.make_node("Identity", [x.name], [f"{x.name}.selected"])],
                branch,
                [],
                [helper.make_tensor_value_info(f"{x.name}.selected", TensorProto.UINT8, None)],
            )
            for branch, x in (("then", computed), ("else", provided))
        }
        return computed._replace(name=self._add_node("If", [is_computed], **branches))

    def add_concat(self, parts: list[QuantizedTensor]) -> QuantizedTensor:
        """Concatenate channels. Only a convolution may follow: its weights absorb the scales."""
        counts = [part.channels for part in parts]
        scales = np.concatenate([np.broadcast_to(p.quantization.scale, p.channels) for p in parts])
        quantization = Quantization(
            scales, np.repeat([part.quantization.zero_point for part in parts], counts)
        )
        return QuantizedTensor(
            self._add_node("Concat", [p.name for p in parts], axis=3), quantization, sum(counts)
        )

    def add_channel_half(self, x: QuantizedTensor, half_index: int) -> QuantizedTensor:
        count = x.channels // 2
        bounds = [np.array([n]) for n in (half_index * count, (half_index + 1) * count, 3)]
        return QuantizedTensor(self._add_node("Slice", [x.name, *bounds]), x.quantization, count)

    def add_max_pool(self, x: QuantizedTensor, kernel_size: int) -> QuantizedTensor:
        window = {"kernel_shape": [kernel_size] * 2, "pads": [kernel_size // 2] * 4}
        return x._replace(
            name=self._add_node("NhwcMaxPool", [x.name], domain=RUNTIME_DOMAIN, **window)
        )

    def add_upsample(self, x: QuantizedTensor) -> QuantizedTensor:
        """Upsample 2x by repeating pixels, then rows; several times faster than Resize."""
        name = x.name
        for axis in (3, 2):
            name = self._add_node("Concat", [name, name], axis=axis)
        shape = self._add_node("Mul", [self._add_node("Shape", [x.name]), np.array([1, 2, 2, 1])])
        return x._replace(name=self._add_node("Reshape", [name, shape]))

    def add_gather(self, x: QuantizedTensor, indices: str) -> QuantizedTensor:
        """Gather pixels by their row-major `indices`."""
        pixels = self._add_node("Reshape", [x.name, np.array([-1, x.channels])])
        return x._replace(name=self._add_node("Gather", [pixels, indices]))

    def add_float_module(
        self, layer: nn.Module, operands: list[QuantizedTensor | str], examples: list[Tensor]
    ) -> list[str]:
        """Inline `layer` as torch exports it, in float32 on NCHW tensors."""
        names = [x if isinstance(x, str) else self._add_dequantize(x) for x in operands]
        inputs = {f"input{index}": example for index, example in enumerate(examples)}
        axes = {
            name: {axis: f"{name}_{axis}" for axis in ((0, 2, 3) if example.ndim == 4 else (1,))}
            for name, example in inputs.items()
        }
        subgraph = export_onnx(layer, inputs, dynamic_axes=axes).graph
        subgraph = onnx.compose.add_prefix_graph(subgraph, f"{len(self._graph.node)}_")
        for name, subgraph_input in zip(names, subgraph.input, strict=True):
            self._graph.node.append(helper.make_node("Identity", [name], [subgraph_input.name]))
        self._graph.node.extend(subgraph.node)
        self._graph.initializer.extend(subgraph.initializer)
        return [output.name for output in subgraph.output]

    def add_quantize(self, name: str, channels: int, quantization: Quantization) -> QuantizedTensor:
        name = self._add_node("QuantizeLinear", [name, *quantization])
        if padding_channels := _count_padding_channels(channels):
            name = self._add_node("Pad", [name, np.array([0, 0, 0, 0, 0, padding_channels, 0, 0])])
        return QuantizedTensor(
            self._add_node("Transpose", [name], perm=[0, 2, 3, 1]),
            quantization,
            channels + padding_channels,
        )

    def _add_dequantize(self, x: QuantizedTensor) -> str:
        channels_first = self._add_node("Transpose", [x.name], perm=[0, 3, 1, 2])
        return self._add_node("DequantizeLinear", [channels_first, *x.quantization])

    def _add_node(self, operator: str, inputs: list[Any], **attributes: Any) -> str:
        output = f"{operator}_{len(self._graph.node)}"
        names = [x if isinstance(x, str) else self._add_constant(np.array(x)) for x in inputs]
        self._graph.node.append(helper.make_node(operator, names, [output], output, **attributes))
        return output

    def _add_constant(self, value: Array) -> str:
        """Equal constants share an initializer, whose count sets the time to load the graph."""
        key = (value.dtype.str, value.shape, value.tobytes())
        if key not in self._constant_names:
            self._constant_names[key] = name = f"constant_{len(self._constant_names)}"
            self._graph.initializer.append(numpy_helper.from_array(value, name))
        return self._constant_names[key]


def _count_padding_channels(channels: int) -> int:
    return 0 if channels == 1 else -channels % CHANNEL_ALIGNMENT
