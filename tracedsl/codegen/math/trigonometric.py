"""The circular functions and their inverses."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction

from ..builder import Value
from ..floats import FORMATS, absolute, at_least, at_most, copysign, except_where, from_bits, like, to_bits
from . import coefficients, large_angles
from .parts import PI, clamped, has_fma, minus_multiple, multiply_add, nearest, pieces, polynomial


def _unless_large(fallback: Callable[[Value], Value], result: Value, x: Value) -> Value:
    """`result`, in the lanes for which `_reduced` has enough digits of pi."""
    if x.element == "float":
        return except_where(absolute(x) > 2.0**18, fallback.__name__, result, x)
    large = absolute(x) > (2.0**40 if has_fma(x) else 2.0**20)
    return except_where(large, fallback.__name__, result, x, instead=fallback)


def _reduced(x: Value, count: Value, step: Fraction) -> Value:
    """x - count * step with a small relative error, however much cancels."""
    builder, bits = x.builder, FORMATS[x.element].fraction + 1
    if has_fma(x):
        return minus_multiple(x, count, pieces(step, bits, bits, bits))
    # The pieces are short, so that their products with the count are exact.
    if x.element == "float":
        x, count = (builder.convert("fpext", value, "double") for value in (x, count))
        return builder.convert("fptrunc", minus_multiple(x, count, pieces(step, 33, 53)), "float")
    return minus_multiple(x, count, pieces(step, 33, 33, 33, 53))


def _sine(r: Value, half_turns: Value) -> Value:
    """sin(r + pi * half_turns), for r up to a little over pi / 2."""
    r = from_bits(to_bits(r) ^ (half_turns << (FORMATS[r.element].width - 1)))
    # The polynomial errs upwards at its peak, so that the clamp makes cos(2 pi) exactly 1.
    return clamped(r * polynomial(r * r, coefficients.SIN, 1), -1, 1)


def sin(x: Value) -> Value:
    count, half_turns = nearest(x, 1 / math.pi)
    return _unless_large(large_angles.sin, _sine(_reduced(x, count, PI), half_turns), x)


def cos(x: Value) -> Value:
    size = absolute(x)
    count, half_turns = nearest(multiply_add(size, 1 / math.pi, 0.5))
    return _unless_large(large_angles.cos, _sine(_reduced(size, count - 0.5, PI), half_turns), x)


def tan(x: Value) -> Value:
    builder = x.builder
    count, quarter_turns = nearest(x, 2 / math.pi)
    r = _reduced(x, count, PI / 2)
    c = polynomial(r * r, coefficients.COT, 1)
    even = (quarter_turns & 1).equals(0)
    return _unless_large(large_angles.tan, builder.select(even, r, -c) / builder.select(even, c, r), x)


def _folded_arcsin(x: Value) -> tuple[Value, Value]:
    """Whether |x| > 1/2, and the arcsine of sqrt((1 - |x|) / 2) if so and of |x| if not."""
    builder, size = x.builder, absolute(x)
    folded = size > 0.5
    z = at_most(x * x, multiply_add(size, -0.5, 0.5))
    r = builder.select(folded, builder.intrinsic("sqrt", z), size)
    return folded, multiply_add(r * z, polynomial(z, coefficients.ARCSIN), r)


def arcsin(x: Value) -> Value:
    folded, angle = _folded_arcsin(x)
    return copysign(x.builder.select(folded, multiply_add(angle, -2, math.pi / 2), angle), x)


def arccos(x: Value) -> Value:
    folded, angle = _folded_arcsin(x)
    builder, angle = x.builder, copysign(angle, x)
    end = builder.select(x < 0, like(x, math.pi), 0)
    return builder.select(folded, multiply_add(angle, 2, end), math.pi / 2 - angle)


def _first_quadrant(ratio: Value, steep: Value) -> Value:
    """The arctangent of a ratio in [0, 1], or of its reciprocal where `steep`."""
    z = ratio * ratio
    angle = multiply_add(ratio * z, polynomial(z, coefficients.ARCTAN), ratio)
    return ratio.builder.select(steep, math.pi / 2 - angle, angle)


def arctan(x: Value) -> Value:
    size = absolute(x)
    return copysign(_first_quadrant(at_most(size, 1 / size), size > 1), x)


def arctan2(y: Value, x: Value) -> Value:
    builder, rise, run = x.builder, absolute(y), absolute(x)
    # A NaN in either operand reaches one side of the division.
    ratio = at_most(rise, run) / at_least(run, rise)
    # Two infinities or two zeros.
    ratio = builder.select(rise.equals(run), builder.select(run > 0, like(x, 1), 0), ratio)
    angle = _first_quadrant(ratio, rise > run)
    return copysign(builder.select(to_bits(x) < 0, math.pi - angle, angle), y)
