"""Compiles ONNX models: `load` makes a compiled function of one, and `Backend` is the `onnx.backend` interface."""

try:
    import onnx  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "onnx":
        raise
    raise ModuleNotFoundError(
        "tracedsl.onnx needs the `onnx` package. Install it with: pip install 'tracedsl[onnx]'", name="onnx"
    ) from None

from .backend import Backend
from .model import load
from .registry import InvalidModel, UnsupportedModel

__all__ = ["Backend", "InvalidModel", "UnsupportedModel", "load"]
