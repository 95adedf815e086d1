"""A row for each ufunc that is generated for real operands.

A row takes arrays in the dtypes of NumPy's loop, with f16 widened to f32. Its caller casts the result.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..graph.scalar_ops import SCALAR_OPS
from ..graph.types import BOOL
from ..trace.array import Array
from ..trace.primitives import apply, cast
from ..trace.registry import Unfused
from .powers import c_power, power
from .promotion import choose, filled

Row = Callable[..., Any]

_ON_BOOLS = {
    **dict.fromkeys(("add", "maximum", "fmax"), "bitwise_or"),
    **dict.fromkeys(("multiply", "minimum", "fmin"), "bitwise_and"),
}
_ON_INTEGERS = {"fmax": "maximum", "fmin": "minimum"}


def scalar_op(name: str, dtype: np.dtype) -> str:
    """The scalar op that does what the ufunc of this name does on the dtype."""
    if dtype == BOOL:
        return _ON_BOOLS.get(name, name.replace("logical", "bitwise"))
    return _ON_INTEGERS.get(name, name) if dtype.kind in "iu" else name


def _direct(name: str, *operands: Array) -> Array:
    return apply(scalar_op(name, operands[0].dtype), *operands)


def _unless_exact(name: str, kinds: str, x: Array) -> Array:
    return x if x.dtype.kind in kinds else apply(name, x)


def logical(name: str, *operands: Array) -> Array:
    return apply(name, *(cast(x, BOOL) for x in operands))


def _float_test(test: Row, otherwise: bool, x: Array) -> Array:
    return test(x) if x.dtype.kind == "f" else filled(x, otherwise, BOOL)


def _sign(x: Array) -> Array:
    sign = cast(x > 0, x.dtype) - cast(x < 0, x.dtype)
    return choose(x != x, x, sign) if x.dtype.kind == "f" else sign


def _reciprocal(x: Array) -> Array:
    if x.dtype.kind != "f":
        raise Unfused  # What NumPy gives for an integer 0 depends on the processor.
    return 1 / x


def _rescale(numerator: float, denominator: float, x: Array) -> Array:
    return x * (x.dtype.type(numerator) / x.dtype.type(denominator))


def _log_of_sum(exponential: np.ufunc, log_of_e: float, log_of_two: float, x: Array, y: Array) -> Array:
    # Equal infinities have no difference.
    return choose(x == y, x + log_of_two, np.maximum(x, y) + log_of_e * np.log1p(exponential(-abs(x - y))))


def _modf(x: Array) -> tuple[Array, Array]:
    whole = apply("trunc", x)
    return apply("copysign", choose(np.isinf(x), 0, x - whole), x), whole


REAL: dict[np.ufunc, Row] = {
    **{getattr(np, name): partial(_direct, name) for name in SCALAR_OPS if type(getattr(np, name, 0)) is np.ufunc},
    **{getattr(np, name): partial(_unless_exact, name, "biu") for name in ("floor", "ceil", "trunc")},
    np.absolute: partial(_unless_exact, "absolute", "bu"),
    np.fabs: partial(apply, "absolute"),
    np.positive: lambda x: x,
    np.conjugate: lambda x: x,
    np.square: lambda x: apply("multiply", x, x),
    np.reciprocal: _reciprocal,
    np.sign: _sign,
    np.power: power,
    np.float_power: c_power,
    np.divmod: lambda x, y: (x // y, x % y),
    np.modf: _modf,
    np.greater: lambda x, y: apply("less", y, x),
    np.greater_equal: lambda x, y: apply("less_equal", y, x),
    np.logical_and: partial(logical, "bitwise_and"),
    np.logical_or: partial(logical, "bitwise_or"),
    np.logical_xor: partial(logical, "bitwise_xor"),
    np.logical_not: partial(logical, "invert"),
    np.isnan: partial(_float_test, lambda x: x != x, False),
    np.isinf: partial(_float_test, lambda x: abs(x) == np.inf, False),
    np.isfinite: partial(_float_test, lambda x: abs(x) < np.inf, True),
    **dict.fromkeys((np.degrees, np.rad2deg), partial(_rescale, 180, math.pi)),
    **dict.fromkeys((np.radians, np.deg2rad), partial(_rescale, math.pi, 180)),
    np.logaddexp: partial(_log_of_sum, np.exp, 1.0, math.log(2)),
    np.logaddexp2: partial(_log_of_sum, np.exp2, math.log2(math.e), 1.0),
    np.heaviside: lambda x, at_zero: choose(x == 0, at_zero, choose(x != x, x, cast(x > 0, x.dtype))),
}

# By their names in `scipy.special`, which is never imported here.
SPECIAL: dict[str, Row] = {
    "erf": partial(apply, "erf"),
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "xlogy": lambda x, y: choose((x == 0) & (y == y), 0, x * np.log(y)),
    "xlog1py": lambda x, y: choose((x == 0) & (y == y), 0, x * np.log1p(y)),
}
