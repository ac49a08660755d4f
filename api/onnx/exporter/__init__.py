"""Writing a net as an ONNX model."""
