"""Reading pretrained models: ONNX files, and ResNets in safetensors."""
