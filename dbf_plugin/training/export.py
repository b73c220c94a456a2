"""Saves a model directory in which torch and ONNX Runtime share one copy of the weights."""

import copy
import json
from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
from safetensors.torch import save
from torch import nn

from ..core.model import (
    GRAPH_FILE,
    INT8_GRAPH_FILE,
    OPTIONAL_FILES,
    SCREEN_GRAPH_FILE,
    VERIFIER_GRAPH_FILES,
    WEIGHTS_FILE,
    ModelDescription,
    write_description,
)
from ..core.staging import stage_files
from ..geometry.views import VIEW_SHAPES
from ..network.detector import DbfYolo
from ..network.onnx_export import export_onnx
from ..quantization.lowering import quantize_network, quantize_screen

HEADER_LENGTH_BYTES = 8


def save_model(
    network: DbfYolo,
    description: ModelDescription,
    directory: Path,
    calibration_batches: Sequence[torch.Tensor] = (),
) -> None:
    """Save `network`. Without `calibration_batches` of pixels, it has no optional graphs."""
    # Kernels dominate the file size; batch normalization statistics need the range of float32.
    weights = save(
        {
            name: (tensor.half() if tensor.ndim == 4 else tensor).cpu().contiguous()
            for name, tensor in network.state_dict().items()
        }
    )
    graph = _trace_graph(description)
    _link_external_weights(graph.graph, weights)
    directory.mkdir(parents=True, exist_ok=True)
    with stage_files(directory, [directory / name for name in OPTIONAL_FILES]) as staging_directory:
        (staging_directory / WEIGHTS_FILE).write_bytes(weights)
        (staging_directory / GRAPH_FILE).write_bytes(graph.SerializeToString())
        if calibration_batches:
            for class_id, verifier in network.verifiers.items():
                (staging_directory / VERIFIER_GRAPH_FILES[class_id]).write_bytes(
                    _export_verifier(verifier, VIEW_SHAPES[class_id])
                )
            (staging_directory / INT8_GRAPH_FILE).write_bytes(
                quantize_network(network, calibration_batches).SerializeToString()
            )
        if calibration_batches and description.screening_threshold:
            (staging_directory / SCREEN_GRAPH_FILE).write_bytes(
                quantize_screen(network, calibration_batches).SerializeToString()
            )
        write_description(staging_directory, description)


def export_context_net(network: nn.Module) -> bytes:
    """Return a graph from uint8 "pixels" (1, H, W, 4) to "probability" (1, 1, rows, columns)."""
    graph = export_onnx(
        _PixelsToProbability(copy.deepcopy(network).cpu()).eval(),
        {"pixels": torch.ones(1, 64, 96, 4, dtype=torch.uint8)},
        output_names=["probability"],
        dynamic_axes={
            "pixels": {1: "height", 2: "width"},
            "probability": {2: "rows", 3: "columns"},
        },
    )
    return bytes(graph.SerializeToString())


def _export_verifier(verifier: nn.Module, view_shape: tuple[int, ...]) -> bytes:
    graph = export_onnx(
        copy.deepcopy(verifier).cpu().eval(),
        {"views": torch.ones(2, *view_shape, dtype=torch.uint8)},
        output_names=["logits"],
        dynamic_axes={"views": {0: "batch"}, "logits": {0: "batch"}},
    )
    return bytes(graph.SerializeToString())


class _PixelsToProbability(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        planes = pixels.permute(0, 3, 1, 2)[:, :3]
        return torch.sigmoid(self.network(planes.float() * (1 / 255)))


def _trace_graph(description: ModelDescription) -> onnx.ModelProto:
    network = DbfYolo(description.architecture, len(description.classes)).eval()
    with torch.random.fork_rng(devices=[]):
        for tensor in network.state_dict().values():
            if tensor.is_floating_point():
                tensor.uniform_()  # the exporter would deduplicate equal tensors
    image_axes = {0: "batch", 2: "height", 3: "width"}
    cell_axes = {0: "batch", 2: "cells"}
    return export_onnx(
        network,
        {"optical": torch.ones(1, 3, 64, 96), "sar": torch.ones(1, 1, 64, 96)},
        output_names=list(description.architecture.output_names),
        dynamic_axes={
            "optical": image_axes,
            "sar": image_axes,
            "boxes": cell_axes,
            "scores": cell_axes,
            "footprints": cell_axes,
            "sar_share": {0: "batch", 2: "rows", 3: "columns"},
        },
        do_constant_folding=False,  # keeps the weights' names and values
    )


def _link_external_weights(graph: onnx.GraphProto, weights: bytes) -> None:
    data_start = HEADER_LENGTH_BYTES + int.from_bytes(weights[:HEADER_LENGTH_BYTES], "little")
    header = json.loads(weights[HEADER_LENGTH_BYTES:data_start])
    for tensor in graph.initializer:
        entry = header[tensor.name]
        begin, end = entry["data_offsets"]
        tensor.ClearField("raw_data")
        tensor.data_location = onnx.TensorProto.EXTERNAL
        external_data = {
            "location": WEIGHTS_FILE,
            "offset": data_start + begin,
            "length": end - begin,
        }
        for key, value in external_data.items():
            tensor.external_data.add(key=key, value=str(value))
        if entry["dtype"] == "F16":
            float16_name = f"{tensor.name}.half"
            cast_node = onnx.helper.make_node(
                "Cast", [float16_name], [tensor.name], to=onnx.TensorProto.FLOAT
            )
            graph.node.insert(0, cast_node)
            tensor.name, tensor.data_type = float16_name, onnx.TensorProto.FLOAT16
