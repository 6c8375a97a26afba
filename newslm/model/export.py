"""The documented import path of `export_onnx`."""

from newslm.serialization.onnx_export import export_onnx

__all__ = ["export_onnx"]
