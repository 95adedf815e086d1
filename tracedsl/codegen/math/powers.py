"""Powers and roots. `power` and `cbrt` carry enough bits for results such as 3**20 and cbrt(27) to be exact."""

from __future__ import annotations

import math
from fractions import Fraction

from ..builder import Value
from ..floats import FORMATS, absolute, copysign, except_where, from_bits, like, rounded, to_bits
from . import avx512, coefficients
from .exponential import exp2, exponent_limit, exponential
from .parts import (
    LN2,
    by_width,
    clamped,
    decomposed,
    has_fma,
    head_and_tail,
    horner,
    multiply_add,
    nearest,
    polynomial,
    power_of_two,
)


def power(x: Value, y: Value) -> Value:
    builder = x.builder
    if x.element == "double" and not has_fma(x):
        # Double-length arithmetic without FMA is slower than the C library.
        x, y = builder.alike(x, y)
        return except_where(builder.constant("i1", True, x.lanes), "pow", x, x, y)
    # An infinite exponent acts as any huge even number does, and 0 times a finite one is not NaN.
    y = clamped(y, -(2.0**100), 2.0**100)
    size = _single_power(absolute(x), y) if x.element == "float" else _double_power(absolute(x), y)
    whole = rounded("trunc", y).equals(y)
    odd = whole & rounded("trunc", y * 0.5).differs(y * 0.5)
    sign = builder.select(odd, like(to_bits(y), FORMATS[x.element].sign_bit), 0)
    result = from_bits(to_bits(size) | (to_bits(x) & sign))
    result = builder.select((x < 0) & (x > -math.inf) & ~whole, math.nan, result)
    return builder.select(y.equals(0) | x.equals(1), 1, result)


def _single_power(x: Value, y: Value) -> Value:
    """In f64, where short polynomials leave bits to spare."""
    builder = x.builder
    m, e, y = (builder.convert("fpext", value, "double") for value in (*decomposed(x), y))
    r = (m - 1) / multiply_add(m, 0.5, 0.5)
    series = horner(r * r, [c / float(LN2) for c in (1, *coefficients.SHORT_ATANH["double"])])
    return builder.convert("fptrunc", exp2(y * multiply_add(r, series, e), coefficients.SHORT_EXP2), "float")


def _double_power(x: Value, y: Value) -> Value:
    logarithm, logarithm_rest = _long_log(x)
    product = y * logarithm
    rest = multiply_add(y, logarithm_rest, multiply_add(y, logarithm, -product))
    if not avx512.available(x):
        rest = x.builder.select(absolute(product) < exponent_limit(x), rest, 0)
    head, tail = head_and_tail(x, LN2)

    def remainder(product: Value, count: Value) -> Value:
        return multiply_add(count, -head, product) + multiply_add(count, -tail, rest)

    return exponential(product, float(1 / LN2), coefficients.LONG_EXP, remainder)


def _long_log(x: Value) -> tuple[Value, Value]:
    """log(x) to about 64 bits as a sum of two f64, since exp magnifies its error up to 745 times. Needs FMA.

    It is e log(2) + r + r**3 w, where r = 2 (m - 1) / (m + 1). Each `_rest` is what its namesake lost in rounding.
    """
    m, e = decomposed(x)
    f = m - 1
    half = f * 0.5
    reciprocal = 1 / (half + 1)
    r = f * reciprocal
    r_rest = multiply_add(-r, half, f - r) * reciprocal
    z = r * r
    cube = z * r
    cube_rest = multiply_add(multiply_add(r, r, -z), r, multiply_add(z, r, -cube))
    series, twelfth = polynomial(z, coefficients.LONG_ATANH), 1 / 12
    w = multiply_add(z, series, twelfth)
    w_rest = multiply_add(z, series, twelfth - w) + float(Fraction(1, 12) - Fraction(twelfth))

    head, tail = head_and_tail(x, LN2)
    leading = multiply_add(e, head, r)
    total = multiply_add(cube, w, leading)
    rest = multiply_add(cube, w, leading - total) + (multiply_add(e, head, -leading) + r)
    rest = multiply_add(cube, w_rest, multiply_add(cube_rest, w, rest))
    # The slope in r is 1 / (1 - z / 4), and this line stays within 0.03% of it.
    rest = multiply_add(r_rest, multiply_add(z, 0.2586, 1), rest)
    return total, multiply_add(e, tail, rest)


def cbrt(x: Value) -> Value:
    size = absolute(x)
    m, e = decomposed(size)
    third, biased = nearest(e, 1 / 3, FORMATS[x.element].bias)
    # What is left of the exponent is -1, 0 or 1, so a parabola gives any function of it.
    left = multiply_add(third, -3, e)

    def to_the_left(base: float) -> Value:
        return horner(left, [1, (base - 1 / base) / 2, (base + 1 / base) / 2 - 1])

    cube = m * to_the_left(2)
    inverse = polynomial(m, coefficients.INVERSE_CBRT) * to_the_left(2 ** (-1 / 3))
    if x.element == "double":
        inverse = multiply_add(inverse * (1 / 3), multiply_add(inverse * inverse, -(inverse * cube), 1), inverse)
    slope = inverse * inverse
    root = cube * slope
    root = multiply_add(multiply_add(root * root, -root, cube), slope * (1 / 3), root)
    return x.builder.select(absolute(e) < math.inf, copysign(root * power_of_two(biased), x), x)


def hypot(x: Value, y: Value) -> Value:
    builder, squares = x.builder, multiply_add(x, x, y * y)
    underflows = (squares < by_width(x, 2.0**-120, 2.0**-1010)) & (x.differs(0) | y.differs(0))
    # A NaN goes to the C library too, since an infinity beside it wins.
    return except_where(underflows | ~(squares < math.inf), "hypot", builder.intrinsic("sqrt", squares), x, y)
