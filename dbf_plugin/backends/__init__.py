"""Inference backends: ONNX Runtime on the CPU, and torch on a GPU."""
