"""Transcendental functions on f32 and f64 values of any lane count, within 4 ULP of the exact result.

On one target, a lane's result depends neither on the other lanes nor on how many there are.
"""

from collections.abc import Callable

from ..builder import Value
from .exponential import cosh, erf, exp, exp2, expm1, sinh, tanh
from .logarithm import arccosh, arcsinh, arctanh, log, log1p, log2, log10
from .powers import cbrt, hypot, power
from .trigonometric import arccos, arcsin, arctan, arctan2, cos, sin, tan

_ALL: tuple[Callable[..., Value], ...] = (
    *(exp, exp2, expm1, log, log2, log10, log1p, power, cbrt, hypot, erf),
    *(sin, cos, tan, arcsin, arccos, arctan, arctan2),
    *(sinh, cosh, tanh, arcsinh, arccosh, arctanh),
)
FUNCTIONS = {function.__name__: function for function in _ALL}
