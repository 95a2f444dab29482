"""A model as an ONNX graph. Importing this imports onnx, which is optional."""

from dmmi.export._onnx.model import write_onnx

__all__ = ["write_onnx"]
