"""Functions built on x = m * 2**e, with m near 1: the logarithms and the inverse hyperbolic functions."""

from __future__ import annotations

import decimal
import functools
import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from ..builder import Value
from ..floats import absolute, copysign, is_nan, like
from . import avx512, coefficients
from .parts import LN2, LN10, by_width, decomposed, head_and_tail, horner, multiply_add, nearest, polynomial

# For m in [0.75, 1.5), the whole number nearest 21 m is one of the sixteen from 16 to 31.
_STEPS = 21


@functools.cache
def _tables(element: str, unit: Fraction) -> tuple[list[float], list[float]]:
    """A reciprocal of each step, and minus its logarithm in the given unit."""
    reciprocals = [float(np.float32(_STEPS / k)) if element == "float" else _STEPS / k for k in range(16, 32)]
    context = decimal.Context(prec=30)
    return reciprocals, [float(-Fraction(context.ln(decimal.Decimal.from_float(c))) / unit) for c in reciprocals]


def _by_series(m: Value) -> Value:
    """log(m) within an ULP, as 2 atanh(r / 2), rearranged so that the rounding of r touches only small terms."""
    f = m - 1
    half = f * 0.5
    r = f / (half + 1)
    z = r * r
    return multiply_add(r, multiply_add(z, polynomial(z, coefficients.ATANH), -half), f)


def _by_table(m: Value, unit: Fraction, plus: Callable[[Value], Value]) -> Value:
    """`plus(log(m) / unit)` without a division, where `plus` adds something."""
    reciprocals, logarithms = _tables(m.element, unit)
    _, step = nearest(m, _STEPS)
    r = multiply_add(m, avx512.lookup(reciprocals, step), -1)
    series = horner(r, [float(Fraction(c) / unit) for c in (1, *coefficients.LOG1P[m.element])])
    return multiply_add(r, series, plus(avx512.lookup(logarithms, step)))


def _precise_log(x: Value) -> Value:
    m, e = decomposed(x)
    return multiply_add(e, float(LN2), _by_series(m))


def log(x: Value) -> Value:
    if not avx512.available(x):
        return _precise_log(x)
    m, e = decomposed(x)
    return _by_table(m, Fraction(1), lambda rest: multiply_add(e, float(LN2), rest))


def log2(x: Value) -> Value:
    m, e = decomposed(x)
    if avx512.available(x):
        return _by_table(m, LN2, lambda rest: e + rest)
    return multiply_add(_by_series(m), float(1 / LN2), e)


def log10(x: Value) -> Value:
    """The large term is exact and added last, so that a power of ten gives a whole number."""
    m, e = decomposed(x)
    head, tail = head_and_tail(x, LN2 / LN10)
    return multiply_add(e, head, multiply_add(_by_series(m), float(1 / LN10), e * tail))


def _log_of_one_plus(x: Value, logarithm: Callable[[Value], Value] = _precise_log) -> Value:
    total = x + 1
    # What the sum lost, times the logarithm's slope. It is NaN where the logarithm is infinite.
    correction = (x - (total - 1)) / total
    return logarithm(total) + x.builder.select(is_nan(correction), 0, correction)


def log1p(x: Value) -> Value:
    return copysign(_log_of_one_plus(x, log), x)


def _log_of_twice_if_large(size: Value, excess: Value) -> Value:
    """log1p(excess), or log(2 size) where `size` is so large that they agree and `excess` may have overflowed."""
    builder, large = size.builder, size > by_width(size, 2.0**30, 2.0**60)
    return _log_of_one_plus(builder.select(large, size, excess)) + builder.select(large, like(size, float(LN2)), 0)


def arcsinh(x: Value) -> Value:
    size = absolute(x)
    root = x.builder.intrinsic("sqrt", multiply_add(x, x, 1))
    return copysign(_log_of_twice_if_large(size, multiply_add(size, size / (root + 1), size)), x)


def arccosh(x: Value) -> Value:
    above = x.builder.select(x < 1, math.nan, x - 1)
    return _log_of_twice_if_large(x, above + x.builder.intrinsic("sqrt", multiply_add(above, above, above + above)))


def arctanh(x: Value) -> Value:
    size = absolute(x)
    return copysign(_log_of_one_plus((size + size) / (1 - size)) * 0.5, x)
