"""Post-training quantization of the network to an int8 graph for ONNX Runtime."""
