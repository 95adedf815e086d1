"""Compiles plain NumPy functions into fused, vectorised, threaded native code."""

from . import pickling  # noqa: F401  # Registers compiled functions with `pickle`.
from .errors import FallbackWarning, TraceError
from .function import jit
from .ops.builtins import compute

__all__ = ["FallbackWarning", "TraceError", "compute", "jit"]
