"""A row for each ufunc that is generated for complex operands, with C99's answers at zeros, infinities and NaNs."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from ..trace.array import Array
from ..trace.primitives import apply
from ..trace.registry import Unfused
from .powers import known_exponent, repeated_product
from .promotion import choose, parts
from .real_ufuncs import REAL, Row

_complex = partial(apply, "complex")


def _on_each_part(ufunc: np.ufunc, join: Row, *operands: Array) -> Array:
    return join(*(ufunc(*same) for same in zip(*map(parts, operands))))


def _multiply(z: Array, w: Array) -> Array:
    (a, b), (c, d) = parts(z), parts(w)
    return _complex(a * c - b * d, a * d + b * c)


def _scaled_divisor(w: Array) -> tuple[Array, Array, Array]:
    """Smith's method, which squares nothing: whether the real part leads, the parts' ratio, and the divisor."""
    c, d = parts(w)
    real_leads = abs(c) >= abs(d)
    large, small = choose(real_leads, c, d), choose(real_leads, d, c)
    ratio = small / large
    return real_leads, ratio, large + small * ratio


def _divide(z: Array, w: Array) -> Array:
    (a, b), (real_leads, ratio, divisor) = parts(z), _scaled_divisor(w)
    by_zero = w == 0
    scale = choose(by_zero, np.inf, 1 / divisor)
    real = choose(by_zero, a, choose(real_leads, a + b * ratio, a * ratio + b))
    imag = choose(by_zero, b, choose(real_leads, b - a * ratio, b * ratio - a))
    return _complex(real * scale, imag * scale)


def _exp(z: Array) -> Array:
    a, b = parts(z)
    # exp(a) may overflow although its product with a cosine does not, so a large one is applied in two halves.
    large = a > math.floor(math.log(np.finfo(a.dtype).max))
    first = np.exp(choose(large, a * 0.5, a))
    second = choose(large, first, 1)
    real, imag = first * np.cos(b) * second, first * np.sin(b) * second
    no_angle = np.isinf(a) & ~np.isfinite(b)
    return _complex(choose(no_angle, first, real), choose(b == 0, b, choose(no_angle & (a < 0), 0, imag)))


def _sqrt(z: Array) -> Array:
    a, b = parts(z)
    limits, size = np.finfo(a.dtype), np.maximum(abs(a), abs(b))
    lift = a.dtype.type(2.0 ** (limits.nmant + 2))
    scale = choose(size > limits.max / 4, 0.5, np.where(size < limits.tiny * 4, lift, 1))
    x, y = a * (scale * scale), b * (scale * scale)
    large = np.sqrt((abs(x) + np.hypot(x, y)) * 0.5) / scale
    small = choose(size == 0, 0, abs(b) / (2 * large))
    real, imag = (choose(np.isinf(b), np.inf, choose(a >= 0, *pair)) for pair in ((large, small), (small, large)))
    return _complex(real, apply("copysign", imag, b))


def _power(z: Array, w: Array) -> Array:
    exponent = known_exponent(w)
    if exponent not in range(1, 9):
        raise Unfused
    return choose(z == 0, 0, repeated_product(z, int(exponent.real)))  # type: ignore[union-attr]


def _ordered(strictly: np.ufunc, on_tie: np.ufunc, z: Array, w: Array) -> Any:
    (a, b), (c, d) = parts(z), parts(w)
    return (strictly(a, c) & (b == b) & (d == d)) | ((a == c) & on_tie(b, d))


COMPLEX: dict[np.ufunc, Row] = {
    **{ufunc: partial(_on_each_part, ufunc, _complex) for ufunc in (np.add, np.subtract, np.negative, np.rint)},
    **{ufunc: partial(_on_each_part, ufunc, np.bitwise_or) for ufunc in (np.not_equal, np.isnan, np.isinf)},
    **{ufunc: partial(_on_each_part, ufunc, np.bitwise_and) for ufunc in (np.equal, np.isfinite)},
    **{ufunc: REAL[ufunc] for ufunc in (np.positive, np.logical_and, np.logical_or, np.logical_xor, np.logical_not)},
    **{ufunc: partial(_ordered, np.less, ufunc) for ufunc in (np.less, np.less_equal)},
    **{ufunc: partial(_ordered, np.greater, ufunc) for ufunc in (np.greater, np.greater_equal)},
    np.conjugate: lambda z: _complex(apply("real", z), -apply("imag", z)),
    np.absolute: lambda z: apply("hypot", *parts(z)),
    np.multiply: _multiply,
    np.square: lambda z: _multiply(z, z),
    np.divide: _divide,
    np.exp: _exp,
    np.sqrt: _sqrt,
    np.power: _power,
}
