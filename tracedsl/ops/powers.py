"""Powers of real numbers. A constant exponent becomes multiplications wherever that stays within 4 ULP."""

from __future__ import annotations

import numpy as np

from ..graph.sizes import product
from ..graph.types import F32, F64
from ..trace.array import Array
from ..trace.number import check, of_size
from ..trace.primitives import apply, broadcast_shapes, cast, constant_value
from .promotion import choose, filled


def known_exponent(exponent: Array) -> float | complex | None:
    value = None if exponent.ndim else constant_value(exponent)
    return None if value is None else value.item()


def repeated_product(base: Array, count: int) -> Array:
    """`base ** count` for a count of at least 1, with at most `count - 1` roundings' worth of error."""
    result = base
    for bit in f"{count:b}"[1:]:
        result = result * result * base if bit == "1" else result * result
    return result


def _by_constant(x: Array, exponent: float) -> Array | None:
    if exponent == 0:
        return filled(x, 1, x.dtype)
    if exponent in (1, 2, 3, 4, 5, -1, -2):
        # The reciprocal comes first, so that nothing overflows on the way to a subnormal result.
        return repeated_product(x if exponent > 0 else 1 / x, int(abs(exponent)))
    if exponent in (0.5, 1.5, 2.5, -0.5, -1.5):
        # C's pow takes -0.0 and -inf to a fractional power as if they were positive.
        root = abs(apply("sqrt", choose(x == -np.inf, np.inf, x)))
        if exponent < 0:
            return (1 if exponent == -0.5 else 1 / abs(x)) / root
        return root if exponent == 0.5 else repeated_product(abs(x), int(exponent)) * root
    if x.dtype == F32 and exponent.is_integer() and abs(exponent) <= 64:
        wide = repeated_product(cast(x, F64), int(abs(exponent)))
        return cast(wide if exponent > 0 else 1 / wide, F32)
    return None


def c_power(x: Array, y: Array) -> Array:
    """C's `pow` on floats."""
    exponent = known_exponent(y)
    result = _by_constant(x, exponent) if isinstance(exponent, float) else None
    return apply("power", x, y) if result is None else result


def _negative_power() -> Exception:
    return ValueError("Integers to negative integer powers are not allowed.")


def power(x: Array, y: Array) -> Array:
    """`np.power`, whose loop takes a square root when the exponent is one number and that number is 0.5."""
    exponent = known_exponent(y)
    if x.dtype.kind == "f":
        if y.ndim or exponent not in (None, 0.5):
            return c_power(x, y)
        return apply("sqrt", x) if exponent == 0.5 else apply("power_by_scalar", x, y)
    if x.dtype.kind == "i" and not (isinstance(exponent, int) and exponent >= 0):
        count = of_size(product(broadcast_shapes(x.dims, y.dims)))
        check(np.all(y >= 0) | (count == 0), _negative_power)
    return apply("power", x, y)
