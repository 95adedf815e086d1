"""Transcendental functions on f32 and f64 values of any lane count."""

from __future__ import annotations

from collections.abc import Callable

from ..builder import Value
from ..floats import except_where


def _library(name: str) -> Callable[..., Value]:
    def emit(*operands: Value) -> Value:
        builder = operands[0].builder
        first = builder.alike(*operands)[0]
        return except_where(builder.constant("i1", True, first.lanes), name, first, *operands)

    return emit


_NAMES = "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh cbrt erf hypot"
_INVERSES = "arcsin arccos arctan arctan2 arcsinh arccosh arctanh"
FUNCTIONS = {name: _library(name.replace("arc", "a")) for name in f"{_NAMES} {_INVERSES}".split()}
FUNCTIONS["power"] = _library("pow")
