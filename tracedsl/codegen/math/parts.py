"""The steps that the functions share: polynomials, range reduction, and taking exponents off and putting them on."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

from ..builder import Operand, Value
from ..floats import FORMATS, at_least, at_most, from_bits, like, to_bits
from . import avx512

LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680009")
LN10 = Fraction("2.302585092994045684017991454684364207601101488628772976033327901")
PI = Fraction("3.141592653589793238462643383279502884197169399375105820974944592")


def has_fma(x: Value) -> bool:
    return "fma" in x.builder.target.features


def by_width(x: Value, single: float, double: float) -> float:
    return single if x.element == "float" else double


def multiply_add(a: Value, b: Operand, c: Operand) -> Value:
    """a * b + c, rounded once where the target can."""
    return a.builder.intrinsic("fmuladd", a, b, c)


def horner(x: Value, coefficients: Sequence[Operand]) -> Value:
    """A polynomial of degree 1 or more, lowest power first."""
    total = multiply_add(x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = multiply_add(x, total, coefficient)
    return total


def polynomial(x: Value, fitted: Mapping[str, Sequence[float]], *leading: float) -> Value:
    """The fit for `x`'s element, after any `leading` coefficients."""
    return horner(x, [*leading, *fitted[x.element]])


@functools.cache
def pieces(number: Fraction, *precisions: int) -> tuple[float, ...]:
    """Positive floats of so many bits each that add up to a positive number, but for what the last one drops."""
    found = []
    for bits in precisions:
        unit = Fraction(2) ** (math.frexp(number)[1] - bits)
        found.append(float(number // unit * unit))
        number %= unit
    return tuple(found)


def head_and_tail(x: Value, number: Fraction) -> tuple[float, ...]:
    """The number in two pieces, of which the first times any exponent of `x`'s type is exact."""
    return pieces(number, 16, 24) if x.element == "float" else pieces(number, 42, 53)


def minus_multiple(x: Value, count: Value, step: Sequence[float]) -> Value:
    """x - count * sum(step), a piece at a time."""
    for piece in step:
        x = multiply_add(count, -piece, x)
    return x


def nearest(x: Value, factor: float = 1.0, offset: int = 0) -> tuple[Value, Value]:
    """The whole number nearest x * factor: as a float, and plus `offset` in the low bits of an integer."""
    # Floats of this size are one apart, so adding it rounds.
    shift = 1.5 * 2.0 ** FORMATS[x.element].fraction + offset
    shifted = x + shift if factor == 1 else multiply_add(x, factor, shift)
    return shifted - shift, to_bits(shifted)


def power_of_two(biased: Value) -> Value:
    """The float whose exponent field is the low bits of `biased`."""
    return from_bits(biased << (23 if biased.element == "i32" else 52))


def clamped(x: Value, low: float, high: float) -> Value:
    """NaN stays NaN."""
    return at_least(at_most(x, high), low)


def decomposed(x: Value) -> tuple[Value, Value]:
    """m in [0.7, 1.5) and a whole e with x = m * 2**e.

    For zero and infinity, e is -inf and inf. For NaN and below zero, one of the two is NaN.
    """
    if avx512.available(x):
        m = avx512.significand(x)
        return m, avx512.exponent(x) - avx512.exponent(m)
    builder, form = x.builder, FORMATS[x.element]
    tiny = x < form.smallest_normal
    # Counting from 0.703125 makes the exponent field step up at twice that.
    start = ((form.bias - 1) << form.fraction) | (13 << (form.fraction - 5))
    bits = to_bits(builder.select(tiny, x * 2.0**form.width, x)) + ((form.bias << form.fraction) - start)
    significand = (bits & ((1 << form.fraction) - 1)) + start
    # Placed in the low bits of 2**fraction, the exponent field becomes a float without a conversion.
    whole = 2.0**form.fraction
    biased = from_bits(builder.binary("lshr", bits, form.fraction) | ((form.bias + form.fraction) << form.fraction))
    exponent = biased - (builder.select(tiny, like(x, form.width), 0) + (whole + form.bias))
    exponent = builder.select(x.equals(0), -math.inf, builder.select(x < math.inf, exponent, x))
    # All ones is a NaN.
    return from_bits(significand | builder.convert("sext", x < 0, form.integer)), exponent
