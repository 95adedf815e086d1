"""ONNX's operators in NumPy, a file per topic. Importing them fills `registry.OPERATORS`."""

from . import (
    control,
    elementwise,
    indexing,
    layers,
    quantized,
    recurrent,
    reductions,
    sampling,
    shapes,
    signals,
    windows,
)

__all__ = ["control", "elementwise", "indexing", "layers", "quantized", "recurrent", "reductions", "sampling"]
__all__ += ["shapes", "signals", "windows"]
