"""The model file, its migrations, and ONNX export."""
