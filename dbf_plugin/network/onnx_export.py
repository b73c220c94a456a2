"""Export of a torch module to ONNX by tracing."""

import io
import warnings
from typing import Any

import onnx
import torch
from torch import Tensor, nn

OPSET = 17


def export_onnx(
    module: nn.Module, example_inputs: dict[str, Tensor], **options: Any
) -> onnx.ModelProto:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(example_inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(example_inputs),
            opset_version=OPSET,
            dynamo=False,
            **options,
        )
    return onnx.load_from_string(buffer.getvalue())
