"""CPU inference with ONNX Runtime, on the float32 or the int8 graph."""

import threading
from collections.abc import Container
from pathlib import Path

import numpy as np
import onnxruntime

from ..arrays import Array
from ..core.model import FEATURE_NAMES
from ..core.process_settings import count_usable_cores
from ..core.sensors import MODALITIES
from ..geometry.grid import FINEST_CELL_PX
from ..preprocessing.patch import NetworkInput
from .base import NetworkOutput


def open_session(
    graph_path: Path, thread_count: int, is_int8: bool
) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.enable_mem_pattern = False  # it would retain a buffer for each tile shape
    if is_int8:  # it is already lowered; optimizing it only triples the time to load it
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph_path, options, ["CPUExecutionProvider"])


class Float32Backend:
    name = "CPU (ONNX Runtime, float32)"
    # Each stream holds one tile's activations, so this bounds the memory use.
    MAX_STREAM_COUNT = 3
    IS_INT8 = False

    def __init__(self, graph_path: Path, tile_count: int = 1) -> None:
        self.stream_count = min(self.MAX_STREAM_COUNT, count_usable_cores(), tile_count)
        self._stream_semaphore = threading.Semaphore(self.stream_count)
        # The streams share one intra-op pool, and each calling thread also works in it.
        self.thread_count = count_usable_cores() - self.stream_count + 1
        self._session = open_session(graph_path, self.thread_count, self.IS_INT8)

    def __call__(self, network_input: NetworkInput) -> NetworkOutput:
        with self._stream_semaphore:
            return self.infer(self.build_inputs(network_input))

    def infer(self, inputs: dict[str, Array]) -> NetworkOutput:
        return NetworkOutput(*(batch[0] for batch in self._session.run(None, inputs)))

    def build_inputs(self, network_input: NetworkInput) -> dict[str, Array]:
        """Return NCHW tensors scaled to 0-1, by graph input name."""
        pixels = network_input.to_pixels().transpose(2, 0, 1)[None]
        planes = np.divide(pixels, 255, dtype=np.float32, order="C")
        return {"optical": planes[:, :3], "sar": planes[:, 3:]}


class Int8Backend(Float32Backend):
    name = "CPU (ONNX Runtime, int8)"
    MAX_STREAM_COUNT = 8
    IS_INT8 = True

    def build_inputs(self, network_input: NetworkInput) -> dict[str, Array]:
        return build_int8_inputs(network_input, MODALITIES)


def build_int8_inputs(network_input: NetworkInput, modalities: Container[str]) -> dict[str, Array]:
    """Return an NHWC uint8 image and cell mask per modality; an unneeded image is 1 by 1."""
    inputs = dict(zip(FEATURE_NAMES, network_input.optical_features, strict=False))
    patches = (network_input.optical, network_input.sar)
    for modality, patch, band_count, valid_mask in zip(
        MODALITIES, patches, (4, 1), network_input.get_valid_masks(), strict=True
    ):
        if modality in modalities:
            image = np.zeros((1, 1, band_count), np.uint8)
            if patch and not (modality == "optical" and network_input.optical_features):
                image = patch.resample(band_count)
            inputs[modality] = image[None]
            valid_cells = _compute_valid_cells(valid_mask)
            inputs[f"{modality}_seen"] = valid_cells[None, ..., None] * np.uint8(255)
    return inputs


def _compute_valid_cells(valid_mask: Array) -> Array:
    """Return whether each cell of `FINEST_CELL_PX` contains a valid pixel."""
    row_count, column_count = (size // FINEST_CELL_PX for size in valid_mask.shape)
    if not any(valid_mask.strides):  # a broadcast scalar
        return valid_mask[:row_count, :column_count]
    cells: Array = valid_mask.reshape(row_count, -1, column_count, FINEST_CELL_PX).max(1).max(2)
    return cells
