"""Compiles plain NumPy functions into fused, vectorised, threaded native code."""

from .errors import FallbackWarning, TraceError
from .function import jit
from .ops.builtins import compute

__all__ = ["FallbackWarning", "TraceError", "compute", "jit"]
